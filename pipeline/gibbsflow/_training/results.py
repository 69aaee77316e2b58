"""A model's tables of words and topics, which one worker writes, and its manifest."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._inference.scorer import Scorer
from gibbsflow._priors.covariates import Covariates
from gibbsflow._steering.identity import digest_of, named_fingerprint, unnamed_fingerprint
from gibbsflow._steering.origin import Origin
from gibbsflow._store.cells import write_cells
from gibbsflow._store.corpus import copy_vocabulary
from gibbsflow._store.files import read_table, write_table
from gibbsflow._store.manifests import CorpusOrigin, Hardware, ModelManifest, StoredPriors
from gibbsflow._store.state import State
from gibbsflow._store.top_words import listed_words
from gibbsflow._training.job import Job
from gibbsflow._training.snapshot import Snapshot
from gibbsflow._version import __version__
from gibbsflow_kernels.priors import Priors


@dataclass
class Finished:
    """All that one worker holds once it has trained."""

    scorer: Scorer
    priors: Priors
    unsaved: Snapshot | None


def write_topics(
    finished: Finished,
    folder: UPath,
    corpus: UPath,
    names: list[str | None],
    origin: Origin | None,
) -> str:
    """Returns the digest of the counts."""
    scorer, priors = finished.scorer, finished.priors
    cells, size = scorer.table.cells(), scorer.table.size
    copy_vocabulary(corpus, folder)
    digest = digest_of(write_cells(folder / "word_topic.parquet", cells))

    vocabulary = read_table(corpus / "vocabulary.parquet", ["word"])
    totals = np.bincount(cells.topics, cells.counts, size)
    topics = {
        "topic": np.arange(size, dtype=np.int32),
        "share": totals / totals.sum(),
        "alpha": priors.alpha,
        "words": listed_words(cells, np.arange(size), vocabulary),
        "name": pa.array(names, pa.string()),
        "moved": origin.distances_moved(cells, size) if origin else pa.nulls(size, pa.float64()),
    }
    write_table(folder / "topics.parquet", pa.table(topics))
    if isinstance(scorer.source, Covariates):
        write_table(folder / "coefficients.parquet", scorer.source.coefficients(priors.weights))
    return digest


def write_manifest(
    folder: UPath, job: Job, final: State, counts: str, trained_tokens: int, hardware: Hardware
) -> None:
    job.corpus.check_unchanged()
    corpus = job.corpus.manifest
    unnamed = unnamed_fingerprint(job.identity, final, counts)
    ModelManifest(
        release=__version__,
        fingerprint=named_fingerprint(unnamed, job.names),
        unnamed_fingerprint=unnamed,
        identity=job.identity,
        started_from=job.started_from,
        overrides_beta=job.overrides_beta,
        seeded=job.seeded,
        settings=job.training.model_dump(mode="json"),
        text=corpus.text,
        corpus=CorpusOrigin(
            path=str(job.corpus.path),
            fingerprint=corpus.fingerprint,
            settings=corpus.settings,
            dropped=corpus.dropped,
            warnings=corpus.warnings,
        ),
        documents=corpus.documents,
        tokens=corpus.tokens,
        trained_tokens=trained_tokens,
        words=corpus.words,
        topics=job.recipe.topics,
        hardware=hardware,
        parts=corpus.parts,
        iterations=final.iteration,
        priors=StoredPriors.of(final.priors),
        assignments=list(final.files),
        source=source.stored if (source := job.recipe.source) else None,
    ).write(folder)
