"""The one sequence that turns documents into a corpus, for a first corpus and for a night."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from distributed import Client
from upath import UPath

from gibbsflow._cluster.local import on_enough_processes
from gibbsflow._cluster.partitions import run_one
from gibbsflow._errors import InputError
from gibbsflow._logs import noting_warnings
from gibbsflow._preparing.arrange import arrange
from gibbsflow._preparing.copied import write_copied
from gibbsflow._preparing.duplicates import count_copies, find_copies, separate_copies, write_hashes
from gibbsflow._preparing.growth import add_losses, describe_addition, grow_vocabulary
from gibbsflow._preparing.ids import warn_of_repeats, warn_of_repeats_within
from gibbsflow._preparing.parts import write_corpus_parts
from gibbsflow._preparing.phrases import find_phrases, join_phrases
from gibbsflow._preparing.preparation import Preparation
from gibbsflow._preparing.records import record_inputs
from gibbsflow._preparing.spill import Spill
from gibbsflow._preparing.summary import log_summary
from gibbsflow._preparing.tokenize import TokenizedInput, tokenize_input
from gibbsflow._preparing.vectors import with_vectors
from gibbsflow._preparing.vocabulary import (
    ChosenVocabulary,
    VocabularyRules,
    choose_vocabulary,
    count_vocabulary,
)
from gibbsflow._store.corpus import StoredCorpus, copy_vocabulary
from gibbsflow._store.files import fingerprint, make_folder
from gibbsflow._store.inputs import write_inputs
from gibbsflow._store.manifests import CorpusManifest, Dropped, PartEntry
from gibbsflow._store.swap import remove
from gibbsflow._version import __version__

_PROCESSES_FROM = 64
"""Partitions, or about a gigabyte. Less is done in the time that worker processes would take to start."""
_WORK = "work"
"""The subfolder that holds the batches between the steps."""


class _Batches(NamedTuple):
    train: list[Spill]
    test: list[Spill]
    originals: list[Spill]
    """`train` without its copies. It is empty unless --dedupe found some."""

    @property
    def counted(self) -> list[Spill]:
        """The batches that the phrases and the vocabulary are learned from."""
        return self.originals or self.train

    def uncounted_tokens(self) -> int:
        return _tokens(self.train + self.test) - _tokens(self.counted)


def build_corpus(client: Client, job: Preparation, folder: UPath) -> CorpusManifest:
    """Fill `folder` with the corpus, and return its manifest for the caller to write.

    For a night, `folder` gets only the files that are new or changed, and the manifest covers all nights.
    Raises `NoDocuments` if the input, or what --sample keeps of it, is empty.
    """
    work, arrangement, earlier = folder / _WORK, job.settings.arrangement, job.earlier
    make_folder(work)
    processes = on_enough_processes(client) if _suits_processes(job, folder) else nullcontext()
    with noting_warnings() as warnings, processes:
        read = tokenize_input(client, job, work)
        train, test = arrange(
            client, read.spills, arrangement, read.analyzer, read.types, work, job.first_row
        )
        repeats = find_copies(client, train, job, work) if arrangement.dedupe else np.zeros((0, 2), int)
        duplicates = len(repeats) if arrangement.dedupe else count_copies(client, train, work)
        batches = _Batches(train, test, originals=[])
        if len(repeats):
            marked, originals = separate_copies(client, train, repeats[:, 0] - job.first_document, work)
            batches = _Batches(marked, test, originals)
        if read.analyzer.phrases:
            batches = _with_phrases(client, job, batches, folder)
        vocabulary = _write_vocabulary(client, job, read, batches.counted, folder)
        parts = _write_parts(client, job, read, batches.train, folder, work)
        unfiltered = batches.uncounted_tokens() - sum(part.copy_tokens for part in parts)
        all_parts = _record_copies(client, job, train, repeats, parts, folder)
        manifest = _manifest(job, read, vocabulary, all_parts, duplicates, unfiltered)
        if batches.test:
            manifest = _write_test_set(client, job, read, batches.test, manifest, folder)
        if earlier:
            addition = describe_addition(client, earlier, StoredCorpus(folder, manifest), vocabulary)
            manifest = manifest.model_copy(update={"addition": addition})
        _record_ids_and_files(client, job, StoredCorpus(folder, manifest), parts)
        log_summary(manifest, earlier.manifest if earlier else None, vocabulary, read.types)
    _remove_batches(work)
    return manifest.model_copy(update={"warnings": list(dict.fromkeys([*job.warnings, *warnings]))})


def _remove_batches(work: UPath) -> None:
    """One thread would take seconds to free a large input's gigabytes."""
    if not work.protocol:
        paths = [entry.path for entry in os.scandir(work.path)]
        with ThreadPoolExecutor() as pool:
            wait([pool.submit(os.unlink, path) for path in paths])
    remove(work)


def _tokens(spills: list[Spill]) -> int:
    return sum(spill.tokens for spill in spills)


def _suits_processes(job: Preparation, folder: UPath) -> bool:
    """Another process may lack a GPU, a function's module, or the credentials of a store."""
    files = job.input.files
    if not files or job.embedder or job.analyzer.function:
        return False
    is_local = not any(path.protocol for path in (*files, folder))
    return is_local and len(job.input.source.partitions) >= _PROCESSES_FROM


def _with_phrases(client: Client, job: Preparation, batches: _Batches, folder: UPath) -> _Batches:
    """A first corpus finds its phrases, and a night joins those that the first found."""
    work, stored_in = folder / _WORK, job.earlier.path if job.earlier else folder
    if not job.earlier:
        find_phrases(client, batches.counted, job.settings.words.phrase_score, folder, work)
    return _Batches(*(join_phrases(client, spills, stored_in, work) for spills in batches))


def _write_vocabulary(
    client: Client, job: Preparation, read: TokenizedInput, spills: list[Spill], folder: UPath
) -> ChosenVocabulary:
    """Count the words of `spills`. A first corpus chooses among them, and a night adds its new ones."""
    totals = count_vocabulary(client, spills, read.analyzer, folder / _WORK)
    documents = sum(spill.documents for spill in spills)
    rules = VocabularyRules(
        job.settings.words, read.analyzer, documents, job.input.names, job.input.source.words
    )
    if job.earlier:
        if read.analyzer.languages != job.analyzer.languages:
            read.analyzer.save(folder / "text")
        return run_one(client, grow_vocabulary, *totals, rules, job.earlier, folder)
    vocabulary = run_one(client, choose_vocabulary, *totals, rules, folder)
    if not vocabulary.tokens:
        raise _why_empty(vocabulary, read)
    read.analyzer.save(folder / "text")
    return vocabulary


def _why_empty(vocabulary: ChosenVocabulary, read: TokenizedInput) -> InputError:
    if filters := [loss.filter for loss in vocabulary.dropped if loss.tokens]:
        reason, advice = f"{' and '.join(filters)} dropped every word", "Loosen or remove that."
    elif read.stop_word_tokens:
        reason, advice = "every word is a stop word", "Try --stop-words none."
    elif read.cleaning and read.cleaning.stripped:
        reason, advice = "no word is left once the text is stripped", "Try --strip none."
    else:
        reason, advice = "the documents hold no words", "Check --text-column and --tokenizer."
    return InputError(f"The corpus is empty: {reason}.", advice)


def _write_parts(
    client: Client, job: Preparation, read: TokenizedInput, spills: list[Spill], folder: UPath, work: UPath
) -> list[PartEntry]:
    if job.embedder:
        spills = with_vectors(client, spills, job.embedder, job.settings.machine, work)
    first_part = job.earlier.manifest.parts[-1].number + 1 if job.earlier else 0
    return write_corpus_parts(client, spills, read.analyzer, read.types, folder, job.first_row, first_part)


def _record_copies(
    client: Client,
    job: Preparation,
    spills: list[Spill],
    repeats: np.ndarray,
    parts: list[PartEntry],
    folder: UPath,
) -> list[PartEntry]:
    """For --dedupe, write `hashes/` and `copied/`. Returns the earlier nights' parts, and then these."""
    all_parts = [*(job.earlier.manifest.parts if job.earlier else ()), *parts]
    if not job.settings.arrangement.dedupe:
        return all_parts
    write_hashes(client, spills, repeats[:, 0] - job.first_document, parts, folder)
    return write_copied(client, all_parts, repeats, folder, job.earlier, folder / _WORK)


def _record_ids_and_files(
    client: Client, job: Preparation, corpus: StoredCorpus, new: list[PartEntry]
) -> None:
    """Warn of repeated ids, and list the input files. Later nights need the ids, and the files' digests."""
    folder, manifest, incremental = corpus.path, corpus.manifest, job.settings.nightly.incremental
    if incremental and manifest.has_ids:
        paths = [folder / "documents" / part.name for part in new]
        warn_of_repeats(client, job.earlier, paths, folder, folder / _WORK)
    elif manifest.has_ids:
        warn_of_repeats_within(client, corpus, folder / _WORK)
    if job.input.files:
        files = record_inputs(client, job.input, len(manifest.parts), digests=incremental)
        write_inputs(folder, [*job.earlier_inputs, *files])


def _manifest(
    job: Preparation,
    read: TokenizedInput,
    vocabulary: ChosenVocabulary,
    parts: list[PartEntry],
    duplicates: int,
    unfiltered: int,
) -> CorpusManifest:
    """`parts` and the totals are all nights'. The text settings are the first's, but for new languages."""
    if job.earlier:
        stored = job.earlier.manifest
        text = stored.text.model_copy(update={"languages": list(read.analyzer.languages)})
        before = stored.dropped
        filters = add_losses(before.filters, vocabulary.dropped)
        unknown_fields = stored.model_extra or {}
    else:
        text = read.analyzer.describe(vocabulary.width, named=job.input.names is not None)
        before = Dropped(documents_read=0, stop_word_tokens=0, filters=[])
        filters = vocabulary.dropped
        unknown_fields = {}
    return CorpusManifest(
        documents=sum(part.documents for part in parts),
        tokens=sum(part.tokens for part in parts),
        words=vocabulary.words,
        text=text,
        settings=job.recorded,
        release=__version__,
        fingerprint=job.fingerprint,
        test_documents=job.earlier.manifest.test_documents if job.earlier else 0,
        dropped=Dropped(
            documents_read=before.documents_read + read.documents,
            stop_word_tokens=before.stop_word_tokens + read.stop_word_tokens,
            non_word_tokens=before.non_word_tokens + read.non_word_tokens,
            filters=filters,
            unfiltered_tokens=before.unfiltered_tokens + unfiltered,
            duplicates=(before.duplicates or 0) + duplicates,
            cleaning=read.cleaning,
        ),
        has_ids="id" in read.types,
        date_order=job.earlier.manifest.date_order if job.earlier else None,
        embedder=job.embedder,
        parts=parts,
        **unknown_fields,
    )


def _write_test_set(
    client: Client,
    job: Preparation,
    read: TokenizedInput,
    spills: list[Spill],
    manifest: CorpusManifest,
    folder: UPath,
) -> CorpusManifest:
    """Write `test/`, a corpus with the same words. Returns `manifest` with the test documents counted."""
    copy_vocabulary(folder, folder / "test")
    parts = _write_parts(client, job, read, spills, folder / "test", folder / _WORK)
    documents = sum(part.documents for part in parts)
    differences = {
        "documents": documents,
        "tokens": sum(part.tokens for part in parts),
        "fingerprint": fingerprint(job.fingerprint),
        "dropped": Dropped(documents_read=documents, stop_word_tokens=0, filters=[]),
        "parts": parts,
    }
    manifest.model_copy(update=differences).write(folder / "test")
    return manifest.model_copy(update={"test_documents": documents})
