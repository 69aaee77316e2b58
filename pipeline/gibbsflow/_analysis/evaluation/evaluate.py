"""A model's perplexity, coherence and diversity, summed over the partitions of some documents."""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._analysis.evaluation.coherence import coherence, count_together, word_grid
from gibbsflow._analysis.evaluation.completion import complete
from gibbsflow._analysis.evaluation.quality import topic_quality
from gibbsflow._analysis.ranking import best_of_rows
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._inference.held_out import held_out_in
from gibbsflow._inference.inputs import EncodedPartition, open_documents
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._inference.worker_model import WorkerModel, map_with_model
from gibbsflow._logs import logger
from gibbsflow._settings.evaluation import Evaluation
from gibbsflow._settings.reading import Reading
from gibbsflow._store.corpus import Part, StoredCorpus, emptied, read_encoded, unpack_words, without_copies
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.inference import mean_log


class EvaluatedPart(NamedTuple):
    """One task's documents, and what they are used for."""

    piece: EncodedPartition
    reference: bool
    """Whether they count towards coherence."""
    scored: str | None
    """Which of them count towards perplexity: all, held-out or none."""
    stored: Part | None = None
    """Their file in the training corpus."""


class PartScores(NamedTuple):
    documents: int
    """How many count towards coherence."""
    together: Any
    """The result of `count_together` for those, or 0 if there are none."""
    score: np.ndarray
    """The result of `complete`."""
    unknown: int
    """The scored documents' unknown tokens."""
    assumed: int
    """How many of the scored documents lack what their own prior needs."""


def run_evaluation(
    runtime: Runtime, model: StoredModel, source: Any, reading: Reading, wanted: Evaluation
) -> dict[str, Any]:
    """Judge a model on `source`, or on its own corpus if that is None."""
    given = None if source is None else open_documents(model, source, reading)
    corpus = model.training_corpus() if given is None else given.corpus
    grid = word_grid(best_of_rows(model.topic_word, wanted.top_words), wanted.top_words)
    if given is None and corpus is None:
        logger.warning(
            "The model's corpus is no longer at %s. Give some documents, for perplexity and coherence.",
            model.manifest.corpus.path,
        )
        return _result(model, grid, [], None)
    if model.edits.regroups:
        logger.info("Perplexity is that of the topics as they were trained, before any merge or drop.")
    with given.input.unchanged() if given else nullcontext():
        if corpus is not None and model.trained_on(corpus):
            parts, scored = _own_parts(model, corpus)
            paths = [corpus.path]
        else:
            assert given is not None
            parts = [EvaluatedPart(piece, True, "all") for piece in given.pieces(model, runtime.client())]
            scored, paths = "input", given.paths
        sums = map_with_model(runtime, model, evaluate_part, [(part, grid) for part in parts], paths)
    prior_of(model).warn(sum(each.assumed for each in sums))
    return _result(model, grid, sums, scored)


def _own_parts(model: StoredModel, corpus: StoredCorpus) -> tuple[list[EvaluatedPart], str]:
    """The tasks for a model's own corpus, and which documents they score: if possible, unseen ones."""
    if corpus.test is not None:
        name, scored = "test", None
    elif _has_held_out(model, corpus):
        name = scored = "held-out"
    else:
        name, scored = "training", "all"
        logger.warning(
            "Perplexity on training documents flatters a model. Give new ones, or train with --held-out."
        )
    columns = ["words", *prior_of(model).new_columns]
    parts = [
        EvaluatedPart(partial(read_encoded, stored, columns), True, scored, stored) for stored in corpus.parts
    ]
    if corpus.test is not None:
        parts += _scored_parts(model, corpus.test)
    return parts, name


def _scored_parts(model: StoredModel, corpus: StoredCorpus) -> list[EvaluatedPart]:
    columns = ["words", *prior_of(model).new_columns]
    return [EvaluatedPart(partial(read_encoded, stored, columns), False, "all") for stored in corpus.parts]


def common_perplexity(runtime: Runtime, model: StoredModel, corpus: StoredCorpus) -> float | None:
    """On the corpus's test documents, or else on all of it. Each seed holds out other documents."""
    calls = [(part, np.empty((0, 0))) for part in _scored_parts(model, corpus.test or corpus)]
    return _perplexity(map_with_model(runtime, model, evaluate_part, calls, [corpus.path]))


def _perplexity(sums: list[PartScores]) -> float | None:
    logarithm = mean_log([each.score for each in sums])
    return None if logarithm is None else math.exp(-logarithm)


def _has_held_out(model: StoredModel, corpus: StoredCorpus) -> bool:
    """A small --held-out may have drawn no document of a small corpus."""
    copy_tokens = sum(part.copy_tokens for part in corpus.manifest.parts)
    some_untrained = model.manifest.trained_tokens + copy_tokens < model.manifest.tokens
    return some_untrained and bool(model.manifest.settings.get("held_out"))


def evaluate_part(loaded: WorkerModel, part: EvaluatedPart, grid: np.ndarray) -> PartScores:
    table = part.piece()
    vocabulary = loaded.model.manifest.words
    lengths, words = unpack_words(table["words"], vocabulary, "The input")
    if part.stored is not None:
        lengths, words = without_copies(part.stored, lengths, words)
    together = count_together(grid, lengths, words, vocabulary) if part.reference else 0
    numbers = None if part.stored is None else part.stored.first + np.arange(len(lengths))
    unknown = table["unknown"].to_numpy() * bool(part.scored)
    if part.scored == "held-out" and part.stored is not None:
        settings = loaded.model.manifest.settings
        trained = ~held_out_in(part.stored, settings["seed"], settings["held_out"])
        lengths, words = emptied(trained, lengths, words)
        unknown = unknown[~trained]
    score, assumed = np.zeros(2, np.int64), 0
    if part.scored:
        features = loaded.scorer().features(table)
        score = complete(loaded.scorer(), lengths, words, numbers, features.values)
        assumed = int(features.assumed[lengths > 0].sum())
    return PartScores(len(table) if part.reference else 0, together, score, int(unknown.sum()), assumed)


def _result(
    model: StoredModel, grid: np.ndarray, sums: list[PartScores], scored: str | None
) -> dict[str, Any]:
    topics, quality = model.topics, topic_quality(model)
    live = np.array(["dead" not in flags for flags in quality["flags"].to_pylist()])
    documents = sum(each.documents for each in sums)
    together = sum((each.together for each in sums), np.zeros(1, np.int64))
    scores = coherence(grid, together, documents) if documents else {}
    columns = {
        **{name: topics[name] for name in ("topic", "name", "share")},
        **{name: scores.get(name, pa.nulls(len(grid), pa.float64())) for name in ("npmi", "umass")},
        **{name: quality[name] for name in ("exclusivity", "flags", "duplicate_of", "remedy")},
        "words": pc.list_slice(topics["words"], 0, grid.shape[1]),
    }
    listed = grid[live][grid[live] >= 0]
    return {
        "perplexity": _perplexity(sums),
        "perplexity_on": scored,
        "scored_tokens": sum(int(each.score[1]) for each in sums),
        "unknown_tokens": sum(each.unknown for each in sums),
        **{name: float(scores[name][live].mean()) if scores else None for name in ("npmi", "umass")},
        "reference_documents": documents,
        "diversity": len(np.unique(listed)) / len(listed),
        "topics": pa.table(columns),
    }
