"""Any input that `prepare` takes, as pieces in a model's word ids."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._preparing.encode import Encoder
from gibbsflow._preparing.encode_partitions import encoded_partitions
from gibbsflow._preparing.network import are_alike
from gibbsflow._priors.stored import embedder_of, for_new_documents, source_of
from gibbsflow._readers.columns import kept_for
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.training import Training
from gibbsflow._sources import Input, open_input
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.model import StoredModel

EncodedPartition = Callable[[], pa.Table]
"""Gives `id`, `words`, `unknown` and the kept columns."""


class NewDocuments(NamedTuple):
    reading: Reading
    input: Input
    corpus: StoredCorpus | None
    """The input, if it is one prepared corpus whose files can be used as they are."""

    @property
    def paths(self) -> list[UPath]:
        """Enough to tell whether a worker sees the input."""
        return (self.input.files or [])[:1]

    def pieces(self, model: StoredModel, client: Client) -> list[EncodedPartition]:
        if self.corpus is not None:
            return [partial(read_piece, part) for part in self.corpus.parts]
        texts = embedder_of(model) is not None
        with naming_prior_columns(model):
            return encoded_partitions(
                self.input, model.folder, model.manifest.text, self.reading, client, texts
            )


def open_documents(model: StoredModel, source: Any, reading: Reading) -> NewDocuments:
    """Make every check that needs no cluster."""
    as_given = reading == Reading.take({"format": reading.format})
    with naming_prior_columns(model):
        reading = with_prior_columns(model, reading)
        given = open_input(source, reading)
    Encoder(model.folder, model.manifest.text).check(given)
    named = (given.files or []) if given.source.vocabulary is not None else []
    corpora = [StoredCorpus.open(path.parent) for path in named if path.name == "corpus.json"]
    for corpus in corpora:
        _check_vocabulary(model, corpus)
        _check_embedder(model, corpus)
    as_it_is = len(corpora) == 1 and as_given
    return NewDocuments(reading, given, corpora[0] if as_it_is else None)


def prior_columns(model: StoredModel) -> list[str]:
    """The columns that a new document's own prior is made from."""
    source = for_new_documents(source_of(model))
    return list(source.columns) if source else []


def with_prior_columns(model: StoredModel, reading: Reading) -> Reading:
    if embedder_of(model):  # The scorer computes that column.
        return reading
    wanted = [name for name in prior_columns(model) if name not in ("id", *reading.keep_column)]
    return reading.model_copy(update={"keep_column": (*reading.keep_column, *wanted)}) if wanted else reading


def naming_prior_columns(model: StoredModel) -> AbstractContextManager[None]:
    """An error about such a column must not blame a flag that the user never gave."""
    source = source_of(model)
    if source is None or embedder_of(model):
        return nullcontext()
    reason = f"the model was trained with {Training.flags(source.setting)[-1]}"
    return kept_for(dict.fromkeys(set(prior_columns(model)) - {"id"}, reason))


def read_piece(part: Part, columns: list[str] | None = None) -> pa.Table:
    """A corpus in the model's own vocabulary has no unknown words."""
    table = read_part(part, columns)
    return table.add_column(min(2, table.num_columns), "unknown", pa.array(np.zeros(len(table), np.int32)))


def _check_vocabulary(model: StoredModel, corpus: StoredCorpus) -> None:
    """Its own pruning has already dropped words that the model knows, so matching by name would mislead."""
    if not corpus.vocabulary["word"].equals(model.vocabulary["word"]):
        raise InputError(
            f"The corpus {corpus.path} was built on another vocabulary than the model {model.path}. "
            "Give its raw documents instead: they are treated as the model's own were."
        )


def _check_embedder(model: StoredModel, corpus: StoredCorpus) -> None:
    if (embedder := embedder_of(model)) and not are_alike(embedder, corpus.manifest.embedder):
        raise InputError(
            f"The corpus {corpus.path} lacks the vectors of {embedder.model}, which the model {model.path} "
            "was trained with. Give its raw documents instead."
        )
