"""Adding a night's files to a corpus, as new parts. They are treated as the corpus's own documents were."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions, run_one
from gibbsflow._errors import InputError
from gibbsflow._logs import noting_warnings
from gibbsflow._monitoring.announcer import Announcer
from gibbsflow._monitoring.runs import PREPARING
from gibbsflow._preparing.account import with_batches
from gibbsflow._preparing.arrange import arrange
from gibbsflow._preparing.column_types import conforming
from gibbsflow._preparing.duplicates import sort_out_copies
from gibbsflow._preparing.first_pass import FirstPass, Tokenized, tokenize_all
from gibbsflow._preparing.growth import Growth, grow_vocabulary
from gibbsflow._preparing.ids import warn_of_repeats
from gibbsflow._preparing.network import Network
from gibbsflow._preparing.parts import write_corpus_parts
from gibbsflow._preparing.phrases import join_stored_phrases
from gibbsflow._preparing.records import record_inputs
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._preparing.vectors import with_vectors
from gibbsflow._preparing.vocabulary import VocabularyRules, count_vocabulary
from gibbsflow._readers.limits import MAX_DOCUMENTS, check_limit
from gibbsflow._settings.arrangement import Arrangement
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.words import Words
from gibbsflow._sources import Input
from gibbsflow._store.corpus import Part, StoredCorpus, read_part_words
from gibbsflow._store.files import fingerprint, make_folder, read_schema
from gibbsflow._store.from_cluster import publish_from_cluster
from gibbsflow._store.inputs import InputFile, write_inputs
from gibbsflow._store.manifests import Addition, CorpusManifest, NewWord, PartEntry
from gibbsflow._store.swap import remove
from gibbsflow._version import __version__
from gibbsflow_kernels.layout import offsets

logger = logging.getLogger("gibbsflow")

_EXAMPLES = 2


class _NoDocuments(Exception):
    """Leaves the corpus unpublished."""


@dataclass(frozen=True)
class Appending:
    corpus: StoredCorpus
    seen: list[InputFile]
    input: Input
    reading: Reading
    words: Words
    arrangement: Arrangement
    machine: Machine

    def carry_out(self, client: Client | None, check: Callable[[Client, list[Part]], object]) -> StoredCorpus:
        """`check` sees the new parts before they are published, as a night cannot be taken back."""
        output, kept = self.corpus.path, self.corpus.manifest.files
        if embedder := self.corpus.manifest.embedder:
            Network.stored(embedder, "cpu")  # One that is gone or has changed is refused before any reading.
        announcer = Announcer.of_stage(output, PREPARING)
        first_file = (self.input.files or [])[:1]
        result = publish_from_cluster(output, "corpus", self.machine, client, announcer, first_file, kept)
        try:
            with result as (folder, connected), noting_warnings() as warnings:
                self.corpus.check_unchanged()
                manifest = self._build(connected, folder)
                check(connected, StoredCorpus(folder, manifest).parts[len(self.corpus.parts) :])
                manifest.model_copy(update={"warnings": list(dict.fromkeys(warnings))}).write(folder)
        except _NoDocuments:
            sampled = " that --sample keeps" if self.arrangement.sample < 1 else ""
            logger.warning("The new files hold no documents%s, so nothing is added.", sampled)
        return StoredCorpus.open(output)

    def _build(self, client: Client, folder: UPath) -> CorpusManifest:
        corpus, before, work = self.corpus, self.corpus.manifest, folder / "work"
        make_folder(work)
        treatment = Treatment.load(corpus.path / "text", before.text)
        if callable(self.words.tokenizer):
            treatment = replace(treatment, function=self.words.tokenizer)
        batches, types = self._read(client, treatment, work)
        first_row = before.dropped.documents_read
        spills, _ = arrange(
            client, [batch.spill for batch in batches], self.arrangement, treatment, types, work, first_row
        )
        if not spills:
            raise _NoDocuments
        spills, originals, duplicates = sort_out_copies(client, spills, self.arrangement.dedupe, work)
        if treatment.phrases:
            spills, originals = (
                map_partitions(client, join_stored_phrases, [(each, corpus.path, work) for each in side])
                for side in (spills, originals)
            )

        counted = originals or spills
        rules = VocabularyRules(self.words, treatment, sum(each.documents for each in counted), None, None)
        totals = count_vocabulary(client, counted, treatment, work)
        growth = run_one(client, grow_vocabulary, *totals, rules, corpus, folder)
        if before.embedder:
            spills = with_vectors(client, spills, before.embedder, self.machine, work)
        entries = write_corpus_parts(
            client, spills, treatment, types, folder, first_row, before.parts[-1].number + 1
        )
        manifest = self._manifest(entries, growth, batches, duplicates)
        new_parts = StoredCorpus(folder, manifest).parts[len(before.parts) :]
        if "id" in types:
            warn_of_repeats(client, corpus, [part.path for part in new_parts], folder, work)
        with self.input.unchanged():
            write_inputs(
                folder, self.seen + record_inputs(client, self.input, len(manifest.parts), digests=True)
            )
        remove(work)

        new_words = _with_examples(client, growth, new_parts, len(before.parts))
        addition = Addition(previous=before.fingerprint, first_part=len(before.parts), new_words=new_words)
        _log_growth(before, manifest, growth)
        return manifest.model_copy(update={"addition": addition})

    def _read(
        self, client: Client, treatment: Treatment, work: UPath
    ) -> tuple[list[Tokenized], dict[str, pa.DataType]]:
        """The batches, and the types that their columns are to have."""
        source, before = self.input.source, self.corpus.manifest
        excerpts = not self.arrangement.no_excerpts
        first_pass = FirstPass(
            treatment, self.reading.keep_column, source.untyped, excerpts, None, work, bool(before.embedder)
        )
        with self.input.unchanged():
            batches = tokenize_all(client, list(source.partitions), first_pass)
        if not batches:
            raise _NoDocuments
        read = before.dropped.documents_read + sum(batch.spill.documents for batch in batches)
        check_limit("The corpus", read, MAX_DOCUMENTS, "documents")
        schema = read_schema(self.corpus.parts[-1].path)
        types, stored_id = conforming([batch.types for batch in batches], schema), schema.field("id").type
        had_ids = before.has_ids if before.has_ids is not None else "id" in types or stored_id != pa.int64()
        if had_ids != ("id" in types):
            earlier, new = ("an", "none") if had_ids else ("no", "one")
            raise InputError(
                f"The earlier files had {earlier} id column, and the new ones have {new}. "
                "Give all of them one, or none."
            )
        return batches, types

    def _manifest(
        self, entries: list[PartEntry], growth: Growth, batches: Sequence[Tokenized], duplicates: int
    ) -> CorpusManifest:
        before = self.corpus.manifest
        dropped = {
            "documents_read": before.dropped.documents_read + sum(batch.spill.documents for batch in batches),
            "stop_word_tokens": before.dropped.stop_word_tokens + sum(batch.stopped for batch in batches),
            "duplicates": (before.dropped.duplicates or 0) + duplicates,
            "cleaning": before.dropped.cleaning and with_batches(before.dropped.cleaning, batches),
        }
        changes = {
            "documents": before.documents + sum(entry.documents for entry in entries),
            "tokens": before.tokens + sum(entry.tokens for entry in entries),
            "words": growth.words,
            "release": __version__,
            "fingerprint": fingerprint(__version__, before.fingerprint, self.input.identity()),
            "dropped": before.dropped.model_copy(update=dropped),
            "has_ids": "id" in batches[0].types,
            "parts": before.parts + entries,
        }
        return before.model_copy(update=changes)


def _with_examples(client: Client, growth: Growth, parts: list[Part], first_part: int) -> list[NewWord]:
    """A word's examples are the documents in which it comes soonest, as an excerpt is only their start."""
    ids = list(growth.new_words)
    calls = [(part, place, ids, growth.words) for place, part in enumerate(parts, first_part)] if ids else []
    found = map_partitions(client, find_examples, calls)
    return [
        word.model_copy(
            update={
                "examples": [
                    each[1:] for each in sorted(each for some in found for each in some[at])[:_EXAMPLES]
                ]
            }
        )
        for at, word in enumerate(growth.new_words.values())
    ]


def find_examples(part: Part, place: int, ids: list[int], words: int) -> list[list[tuple[int, int, int]]]:
    """For each word, its position in some documents, with the part's place and their rows."""
    lengths, tokens = read_part_words(part, words)
    starts, examples = offsets(lengths), []
    for word in ids:
        hits = np.flatnonzero(tokens == word)
        rows, first = np.unique(np.searchsorted(starts, hits, side="right") - 1, return_index=True)
        positions = hits[first] - starts[rows]
        soonest = np.argsort(positions, kind="stable")[:_EXAMPLES]
        examples.append([(int(positions[at]), place, int(rows[at])) for at in soonest])
    return examples


def _log_growth(before: CorpusManifest, after: CorpusManifest, growth: Growth) -> None:
    added = {name: getattr(after, name) - getattr(before, name) for name in ("documents", "tokens", "words")}
    logger.info(
        "Added %s documents, %s tokens and %s words to the corpus.",
        *(f"{value:,}" for value in added.values()),
        extra={"fields": added},
    )
    if growth.turned_away:
        logger.warning(
            "The vocabulary is full (--max-words), so %s new words are left out. Raise it to let them in.",
            f"{growth.turned_away:,}",
        )
