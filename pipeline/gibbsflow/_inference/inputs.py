"""Any input that `prepare` takes, as pieces in a model's word ids."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._columns.column_types import TypeCandidates, agree, candidates
from gibbsflow._columns.names import kept_name
from gibbsflow._errors import InputError
from gibbsflow._formats.readers import Partition
from gibbsflow._formats.readers.columns import kept_for, unpack
from gibbsflow._formats.sources import Input, open_input
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._preparing.encode import Contents, Encoder
from gibbsflow._preparing.text.sentence_encoder import are_alike
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import StoredCorpus, read_encoded
from gibbsflow._store.manifests import TextSettings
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
            return [partial(read_encoded, part) for part in self.corpus.parts]
        texts = prior_of(model).embedder is not None
        with naming_prior_columns(model):
            return encoded_partitions(
                self.input, model.folder, model.manifest.text, self.reading, client, texts
            )


def open_documents(model: StoredModel, source: Any, reading: Reading) -> NewDocuments:
    """Make every check that needs no cluster."""
    as_given = reading.model_dump() == Reading.take({"format": reading.format}).model_dump()
    with naming_prior_columns(model):
        reading = with_model_columns(model, reading)
        given = open_input(source, reading)
    Encoder(model.folder, model.manifest.text).check(given)
    named = (given.files or []) if given.source.vocabulary is not None else []
    corpora = [StoredCorpus.open(path.parent) for path in named if path.name == "corpus.json"]
    for corpus in corpora:
        _check_vocabulary(model, corpus)
        _check_embedder(model, corpus)
    as_it_is = len(corpora) == 1 and as_given
    return NewDocuments(reading, given, corpora[0] if as_it_is else None)


def _input_columns(model: StoredModel) -> list[str]:
    """The columns that the input must have for its documents' priors. Vectors from --embed are computed."""
    prior = prior_of(model)
    return [] if prior.embedder else [name for name in prior.new_columns if name != "id"]


def with_model_columns(model: StoredModel, reading: Reading) -> Reading:
    """Keep the columns that the prior needs, and prefer the text and id columns of the model's corpus."""
    reading = reading.preferring(model.manifest.corpus.settings)
    wanted = [name for name in _input_columns(model) if name not in map(kept_name, reading.keep_column)]
    return reading.model_copy(update={"keep_column": (*reading.keep_column, *wanted)}) if wanted else reading


def naming_prior_columns(model: StoredModel) -> AbstractContextManager[None]:
    """An error about such a column must not blame a flag that the user never gave."""
    if not (columns := _input_columns(model)):
        return nullcontext()
    flag = Training.flags(prior_of(model).setting)[-1]
    advice = (
        f"The model was trained with {flag}, which needs that column. "
        "`infer --words-only` and `explain --words-only` do without, as does words_only=True in Python."
    )
    return kept_for(dict.fromkeys(columns), advice)


def _check_vocabulary(model: StoredModel, corpus: StoredCorpus) -> None:
    """Its own pruning has already dropped words that the model knows, so matching by name would mislead."""
    if not corpus.vocabulary["word"].equals(model.vocabulary["word"]):
        raise InputError(
            f"The corpus {corpus.path} was built on another vocabulary than the model {model.path}. "
            "Give its raw documents instead: they are treated as the model's own were."
        )


def _check_embedder(model: StoredModel, corpus: StoredCorpus) -> None:
    if (embedder := prior_of(model).embedder) and not are_alike(embedder, corpus.manifest.embedder):
        raise InputError(
            f"The corpus {corpus.path} lacks the vectors of {embedder.model}, which the model {model.path} "
            "was trained with. Give its raw documents instead."
        )


def encoded_partitions(
    given: Input,
    folder: UPath,
    text_settings: TextSettings,
    reading: Reading,
    client: Client | None = None,
    texts: bool = False,
) -> list[Callable[[], pa.Table]]:
    """Picklable pieces, none empty, that give `Encoder`'s table for an input that it has checked.

    The input is read once here, by `client` or else by threads, to number the rows and settle the types.
    """
    partitions = given.source.partitions
    calls = [(partition, given.kind, reading.keep_column, given.source.untyped) for partition in partitions]
    surveys = map_partitions(client, survey_partition, calls)
    types = agree(batch for _, batches in surveys for batch in batches)
    pieces: list[Callable[[], pa.Table]] = []
    first = 0
    for partition, (rows, _) in zip(partitions, surveys, strict=True):
        if rows:
            details = (Contents.of(given, reading), first, types)
            pieces.append(partial(_encode_partition, folder, text_settings, texts, partition, details))
        first += rows
    if not pieces:
        raise InputError("The input holds no documents.")
    return pieces


def survey_partition(
    partition: Partition, kind: str, keep: tuple[str, ...], untyped: bool
) -> tuple[int, list[TypeCandidates]]:
    rows, found = 0, []
    for table in filter(len, partition()):
        rows += len(table)
        found.append(candidates(unpack(table, keep, kind)[2], untyped))
    return rows, found


def _encode_partition(
    folder: UPath, text_settings: TextSettings, texts: bool, partition: Partition, details: tuple[Any, ...]
) -> pa.Table:
    return Encoder(folder, text_settings, texts).encode_tables(partition(), *details)
