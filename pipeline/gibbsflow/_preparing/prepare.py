"""Raw documents to a corpus: tokenise, count, choose a vocabulary, write."""

import logging
import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

from gibbsflow._cluster.more_processes import on_enough_processes
from gibbsflow._cluster.partitions import map_partitions, run_one
from gibbsflow._errors import InputError
from gibbsflow._locations import Location, locate
from gibbsflow._logs import noting_warnings
from gibbsflow._monitoring.announcer import Announcer
from gibbsflow._monitoring.runs import PREPARING
from gibbsflow._preparing import spelling, subwords
from gibbsflow._preparing.account import account_for
from gibbsflow._preparing.arrange import arrange, check_added_columns
from gibbsflow._preparing.column_types import agree
from gibbsflow._preparing.duplicates import sort_out_copies
from gibbsflow._preparing.first_pass import FirstPass
from gibbsflow._preparing.ids import warn_of_repeats
from gibbsflow._preparing.learning import learn_and_tokenize
from gibbsflow._preparing.network import folder_facts, full_name
from gibbsflow._preparing.parts import write_corpus_parts
from gibbsflow._preparing.phrases import find_phrases, join_stored_phrases
from gibbsflow._preparing.records import record_inputs
from gibbsflow._preparing.spill import Spill
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._preparing.vectors import check_embeddable, try_model, with_vectors
from gibbsflow._preparing.vocabulary import (
    ChosenVocabulary,
    VocabularyRules,
    choose_vocabulary,
    count_vocabulary,
)
from gibbsflow._readers import Partition
from gibbsflow._readers.columns import unpack
from gibbsflow._readers.limits import MAX_DOCUMENTS, check_limit
from gibbsflow._settings.arrangement import Arrangement
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.nightly import Nightly
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.words import Words
from gibbsflow._sources import Input, open_input
from gibbsflow._store.corpus import StoredCorpus, copy_vocabulary
from gibbsflow._store.files import fingerprint, holds_vectors, make_folder
from gibbsflow._store.from_cluster import publish_from_cluster
from gibbsflow._store.inputs import write_inputs
from gibbsflow._store.manifests import CorpusManifest, Dropped, Embedder, FilterLoss
from gibbsflow._store.publish import check_output, existing
from gibbsflow._version import __version__

logger = logging.getLogger("gibbsflow")

_SHORT_DOCUMENT = 20
"""With fewer tokens than this, a document says little about which words go together."""

_PROCESSES_FROM = 64
"""Partitions, or about a gigabyte. Less is done in the time that worker processes would take to start."""

_UNSPLIT = (
    "Many of the tokens hold spaces, and each became one word. If they are sentences or whole texts, give "
    "each document as one string, and not as a list."
)


@dataclass(frozen=True)
class PreparePlan:
    """A checked job. Making one reads only names and headers."""

    input: Input
    output: UPath
    reading: Reading
    words: Words
    arrangement: Arrangement
    machine: Machine
    treatment: Treatment
    fingerprint: str
    current: bool
    warnings: list[str]  # those that were logged while the job was checked
    incremental: bool  # whether later nights are to add to the corpus
    embedder: Embedder | None

    def carry_out(self, client: Client | None = None) -> StoredCorpus:
        if self.current:
            logger.info("The corpus at %s is up to date.", self.output)
            return StoredCorpus.open(self.output)
        first_file = (self.input.files or [])[:1]
        announcer = Announcer.of_stage(self.output, PREPARING)
        # Only --embed has a use for a GPU's process.
        machine = self.machine if self.embedder else self.machine.model_copy(update={"device": "cpu"})
        result = publish_from_cluster(self.output, "corpus", machine, client, announcer, first_file)
        with result as (folder, connected), noting_warnings() as later_warnings:
            with on_enough_processes(connected) if self._suits_processes() else nullcontext():
                manifest = _build(connected, self, folder)
            warnings = list(dict.fromkeys(self.warnings + later_warnings))
            manifest.model_copy(update={"warnings": warnings}).write(folder)
        return StoredCorpus.open(self.output)

    def _suits_processes(self) -> bool:
        """Another process may lack a GPU, a function's module, or the credentials of a store."""
        files = self.input.files
        if not files or self.embedder or self.treatment.function:
            return False
        is_local = not any(path.protocol for path in (*files, self.output))
        return is_local and len(self.input.source.partitions) >= _PROCESSES_FROM


def plan(source: Any, output: Location, settings: Mapping[str, Any]) -> PreparePlan:
    """Check the job, and find out whether its output is up to date. Other stages' settings are ignored."""
    reading = Reading.take(settings)
    words = Words.take(settings)
    arrangement = Arrangement.take(settings)
    machine = Machine.take(settings)
    folder = locate(output)
    check_added_columns(arrangement, reading.keep_column)
    with noting_warnings() as warnings:
        given = open_input(source, reading)
        if not given.source.partitions:
            raise InputError("The input holds no documents.")
        treatment = Treatment.choose(given.kind, words, given.names is not None)
    if treatment.tokenizer == "bpe":
        subwords.library()
    if words.embed:
        check_embeddable(given.kind, reading.keep_column)
    if (incremental := Nightly.take(settings).incremental) and given.kind == "ids":
        raise InputError("--incremental needs text or tokens, and the input holds word ids.")
    if given.kind != "ids" and given.names is not None:
        _check_distinct(spelling.fold(given.names, treatment.lower_case))
    digest = fingerprint(
        __version__,
        given.identity(),
        recorded_settings(reading, words, arrangement),
        treatment.stop_words,
        treatment.subwords,
        treatment.function and uuid.uuid4().hex,  # A function may have changed, so it is never up to date.
        *folder_facts(words.embed or ""),
    )
    there = existing(folder, CorpusManifest)
    current = there is not None and there.fingerprint == digest and not machine.force
    if not current:
        check_output(folder, "corpus")
    embedder = try_model(full_name(words.embed)) if words.embed and not current else None
    return PreparePlan(
        given,
        folder,
        reading,
        words,
        arrangement,
        machine,
        treatment,
        digest,
        current,
        warnings,
        incremental,
        embedder,
    )


def _check_distinct(words: pa.Array) -> None:
    repeats = pc.value_counts(words)
    if repeated := repeats.filter(pc.greater(repeats.field("counts"), 1)).to_pylist():
        raise InputError(
            f"The vocabulary (--vocabulary) lists {repeated[0]['values']!r} more than once. "
            "Remove the repeats; if they differ in letter case, add --keep-case."
        )


def recorded_settings(*groups: Any) -> dict[str, Any]:
    """The settings as JSON. Lists of words are stored in files of their own."""
    values = {name: value for group in groups for name, value in group}
    lists = {name: "list" for name in ("vocabulary", "stop_words") if isinstance(values[name], tuple)}
    values["embed"] = values["embed"] and full_name(values["embed"])
    return values | lists | ({"tokenizer": "function"} if callable(values["tokenizer"]) else {})


def _build(client: Client, job: PreparePlan, folder: UPath) -> CorpusManifest:
    """Write the corpus, all but its manifest."""
    source, arrangement, treatment = job.input.source, job.arrangement, job.treatment
    work = folder / "work"
    make_folder(work)
    if treatment.tokenizer == "bpe" and not treatment.subwords:
        with job.input.unchanged():
            treatment = replace(treatment, subwords=_train_subwords(list(source.partitions), job))

    # Reading may stop early only if the documents that are kept are the first ones.
    from_the_start = arrangement.sample == 1 and not arrangement.shuffle
    limit = arrangement.limit * arrangement.group if arrangement.limit and from_the_start else None
    first_pass = FirstPass(
        treatment,
        job.reading.keep_column,
        source.untyped,
        not arrangement.no_excerpts,
        limit,
        work,
        bool(job.embedder),
    )
    with job.input.unchanged():
        learned, batches = learn_and_tokenize(
            client, list(source.partitions), first_pass, arrangement.sample_seed
        )
    treatment = learned.treatment
    read = sum(batch.spill.documents for batch in batches)
    if not read:
        raise InputError("The input holds no documents.")
    check_limit("The input", read, MAX_DOCUMENTS, "documents")
    cleaning = account_for(job.treatment, learned, batches)
    types = agree(batch.types for batch in batches)
    train, test = arrange(client, [batch.spill for batch in batches], arrangement, treatment, types, work)
    train, originals, duplicates = sort_out_copies(client, train, arrangement.dedupe, work)

    if treatment.phrases:
        find_phrases(client, originals or train, job.words.phrase_score, folder, work)
        train, test, originals = (
            map_partitions(client, join_stored_phrases, [(s, folder, work) for s in side])
            for side in (train, test, originals)
        )
    chosen = _vocabulary(client, originals or train, job, treatment, folder)
    stopped = sum(batch.stopped for batch in batches)
    _refuse_empty(chosen, stopped, bool(cleaning and cleaning.stripped))
    treatment.save(folder / "text")

    def write_parts(
        spills: list[Spill], target: UPath, digest: str, set_aside: int, dropped: Dropped
    ) -> CorpusManifest:
        if job.embedder:
            spills = with_vectors(client, spills, job.embedder, job.machine, work)
        parts = write_corpus_parts(client, spills, treatment, types, target)
        return CorpusManifest(
            documents=sum(part.documents for part in parts),
            tokens=sum(part.tokens for part in parts),
            words=chosen.words,
            text=treatment.describe(chosen.width, named=job.input.names is not None),
            settings=recorded_settings(job.reading, job.words, arrangement),
            release=__version__,
            fingerprint=digest,
            test_documents=set_aside,
            dropped=dropped,
            has_ids="id" in types,
            embedder=job.embedder,
            parts=parts,
        )

    test_documents = sum(stored.documents for stored in test)
    filters = [
        FilterLoss(filter=name, words=words, tokens=tokens)
        for name, (words, tokens) in chosen.dropped.items()
    ]
    dropped = Dropped(
        documents_read=read,
        stop_word_tokens=stopped,
        filters=filters,
        duplicates=duplicates,
        cleaning=cleaning,
    )
    manifest = write_parts(train, folder, job.fingerprint, test_documents, dropped)
    if test:
        copy_vocabulary(folder, folder / "test")
        nothing = Dropped(documents_read=test_documents, stop_word_tokens=0, filters=[])
        write_parts(test, folder / "test", fingerprint(job.fingerprint), 0, nothing).write(folder / "test")
    if job.input.files:
        with job.input.unchanged():
            write_inputs(
                folder, record_inputs(client, job.input, len(manifest.parts), digests=job.incremental)
            )
    if job.incremental and manifest.has_ids:
        warn_of_repeats(
            client, None, [folder / "documents" / part.name for part in manifest.parts], folder, work
        )
    work.fs.rm(work.path, recursive=True)
    _log_summary(manifest)
    _suggest_embedding(manifest, types)
    if chosen.unsplit:
        logger.warning(_UNSPLIT)
    return manifest


def _train_subwords(partitions: list[Partition], job: PreparePlan) -> str:
    tables = (table for partition in partitions for table in partition())
    contents = (unpack(table, job.reading.keep_column, "text")[1] for table in tables)
    texts = (text for content in contents for text in job.treatment.clean(content)[0].drop_null().to_pylist())
    return subwords.train_tokenizer(texts, job.words.max_words, job.treatment.lower_case)


def _vocabulary(
    client: Client, spills: list[Spill], job: PreparePlan, treatment: Treatment, folder: UPath
) -> ChosenVocabulary:
    totals, forms = count_vocabulary(client, spills, treatment, folder / "work")
    documents = sum(stored.documents for stored in spills)
    rules = VocabularyRules(job.words, treatment, documents, job.input.names, job.input.source.words)
    return run_one(client, choose_vocabulary, totals, forms, rules, folder)


def _refuse_empty(chosen: ChosenVocabulary, stopped: int, stripped: bool) -> None:
    if chosen.tokens:
        return
    filters = [reason for reason, (_, tokens) in chosen.dropped.items() if tokens]
    if filters:
        raise InputError(
            f"The corpus is empty: {' and '.join(filters)} dropped every word. Loosen or remove that."
        )
    if stopped:
        raise InputError("The corpus is empty: every word is a stop word. Try --stop-words none.")
    if stripped:
        raise InputError("The corpus is empty: no word is left once the text is stripped. Try --strip none.")
    raise InputError("The corpus is empty: the documents hold no words. Check --text-column and --tokenizer.")


def _suggest_embedding(manifest: CorpusManifest, types: dict[str, pa.DataType]) -> None:
    has_vectors = manifest.embedder or any(map(holds_vectors, types.values()))
    mean_length = manifest.tokens / manifest.documents
    if manifest.text.input == "text" and mean_length < _SHORT_DOCUMENT and not has_vectors:
        is_english = manifest.text.languages in ([], ["en"])
        logger.info(
            "The documents have only %.1f tokens on average. Short texts get better topics with --embed %s.",
            mean_length,
            "all-MiniLM-L6-v2" if is_english else "paraphrase-multilingual-MiniLM-L12-v2",
        )


def _log_summary(manifest: CorpusManifest) -> None:
    dropped = manifest.dropped
    losses = [f"{each.words:,} words ({each.tokens:,} tokens) by {each.filter}" for each in dropped.filters]
    if dropped.stop_word_tokens:
        losses.insert(0, f"{dropped.stop_word_tokens:,} stop-word tokens")
    facts = manifest.model_dump(include={"documents", "tokens", "words", "test_documents", "dropped"})
    logger.info(
        "Kept %s documents%s, %s tokens and %s words. Dropped %s.%s",
        f"{manifest.documents:,}",
        f" (of {dropped.documents_read:,} read)" if dropped.documents_read != manifest.documents else "",
        f"{manifest.tokens:,}",
        f"{manifest.words:,}",
        "; ".join(losses) or "no words",
        f" Set aside {manifest.test_documents:,} test documents." if manifest.test_documents else "",
        extra={"fields": facts},
    )
    if dropped.duplicates:
        logger.info(
            "%s of the documents (%.1f%%) repeat the words of an earlier one. %s",
            f"{dropped.duplicates:,}",
            100 * dropped.duplicates / manifest.documents,
            "They keep their rows, and are left out of training."
            if manifest.settings["dedupe"]
            else "To train on each text once, add --dedupe.",
        )
