"""Raw documents to a corpus: tokenise, count, choose a vocabulary, write."""

import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client
from upath import UPath

import gibbsflow
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.survey import check_paths
from gibbsflow._corpus import spelling, subwords
from gibbsflow._corpus.arrange import arrange, check_added_columns
from gibbsflow._corpus.column_types import agree
from gibbsflow._corpus.corpus import Corpus, copy_vocabulary
from gibbsflow._corpus.first_pass import Recipe, tokenize_all
from gibbsflow._corpus.limits import MAX_DOCUMENTS, check_limit
from gibbsflow._corpus.parts import write_corpus_parts
from gibbsflow._corpus.phrases import find_phrases, join_stored_phrases
from gibbsflow._corpus.readers import Partition
from gibbsflow._corpus.readers.columns import unpack
from gibbsflow._corpus.sources import Input, open_input
from gibbsflow._corpus.spill import Spill
from gibbsflow._corpus.tasks import run_task, run_tasks
from gibbsflow._corpus.treatment import Treatment
from gibbsflow._corpus.vocabulary import Chosen, Rules, choose_vocabulary, count_keys, sum_tables
from gibbsflow._errors import InputError
from gibbsflow._settings.base import refuse_unknown
from gibbsflow._settings.documents import Documents
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import PREPARE_GROUPS, Reading
from gibbsflow._settings.words import Words
from gibbsflow._storage.files import Location, fingerprint, locate, make_folder, write_manifest
from gibbsflow._storage.publish import check_output, existing, publish

logger = logging.getLogger("gibbsflow")


def prepare(source: Any, output: Location, *, client: Client | None = None, **settings: Any) -> Corpus:
    """Turn documents into a corpus at `output`, unless the one there is already up to date.

    `source` is a path, glob or URL, or a list of them; a list of texts or of token lists; a pandas,
    Arrow or Dask table; or a sparse matrix of counts. `settings` are the flags of `gibbsflow prepare`,
    with underscores. Without a `client`, a local cluster lasts for the call.
    """
    refuse_unknown(settings, *PREPARE_GROUPS, Machine)
    return plan(source, output, settings).carry_out(client)


@dataclass(frozen=True)
class Plan:
    """A checked job. Making one reads only names and headers."""

    input: Input
    output: UPath
    reading: Reading
    words: Words
    documents: Documents
    machine: Machine
    treatment: Treatment
    fingerprint: str
    current: bool

    def carry_out(self, client: Client | None = None) -> Corpus:
        if self.current:
            logger.info("The corpus at %s is up to date.", self.output)
            return Corpus(self.output)
        with publish(self.output, "corpus") as folder, connect(self.machine, client) as connected:
            check_paths(connected, (self.input.files or [])[:1])
            _build(connected, self, folder)
        return Corpus(self.output)


def plan(source: Any, output: Location, settings: Mapping[str, Any]) -> Plan:
    """Settings of other stages are ignored."""
    reading, words, documents = Reading.take(settings), Words.take(settings), Documents.take(settings)
    machine, folder = Machine.take(settings), locate(output)
    check_added_columns(documents, reading.keep_column)
    given = open_input(source, reading)
    if not given.source.partitions:
        raise InputError("The input holds no documents.")
    treatment = Treatment.choose(given.kind, words, given.names is not None)
    if treatment.tokenizer == "bpe":
        subwords.library()
    if given.kind != "ids" and given.names is not None:
        _check_distinct(spelling.fold(given.names, treatment.lower_case))
    digest = fingerprint(
        gibbsflow.__version__,
        given.identity(),
        _recorded(reading, words, documents),
        treatment.stop_words,
        treatment.subwords,
        treatment.function and uuid.uuid4().hex,  # What a function does cannot be compared.
    )
    current = (existing(folder, "corpus") or {}).get("fingerprint") == digest and not machine.force
    if not current:
        check_output(folder, "corpus")
    return Plan(given, folder, reading, words, documents, machine, treatment, digest, current)


def _check_distinct(words: pa.Array) -> None:
    repeats = pc.value_counts(words)
    if repeated := repeats.filter(pc.greater(repeats.field("counts"), 1)).to_pylist():
        raise InputError(
            f"The vocabulary (--vocabulary) lists {repeated[0]['values']!r} more than once. "
            "Remove the repeats; if they differ in letter case, add --keep-case."
        )


def _recorded(*groups: Any) -> dict[str, Any]:
    """The settings as JSON. Lists of words are stored in files of their own."""
    values = {name: value for group in groups for name, value in group}
    lists = {name: "list" for name in ("vocabulary", "stop_words") if isinstance(values[name], tuple)}
    return values | lists | ({"tokenizer": "function"} if callable(values["tokenizer"]) else {})


def _build(client: Client, job: Plan, folder: UPath) -> None:
    source, shape, treatment = job.input.source, job.documents, job.treatment
    work = folder / "work"
    make_folder(work)
    if treatment.tokenizer == "bpe" and not treatment.subwords:
        treatment = replace(treatment, subwords=_train_subwords(list(source.partitions), job))

    limit = shape.limit * shape.group if shape.limit and shape.sample == 1 and not shape.shuffle else None
    recipe = Recipe(treatment, job.reading.keep_column, source.untyped, not shape.no_excerpts, limit, work)
    batches = tokenize_all(client, list(source.partitions), recipe)
    read = sum(batch.spill.documents for batch in batches)
    if not read:
        raise InputError("The input holds no documents.")
    check_limit("The input", read, MAX_DOCUMENTS, "documents")
    types = agree(batch.types for batch in batches)
    train, test = arrange(client, [batch.spill for batch in batches], shape, types, work)

    if treatment.phrases:
        find_phrases(client, train, job.words.phrase_score, folder, work)
        train, test = (
            run_tasks(client, join_stored_phrases, [(s, folder, work) for s in side])
            for side in (train, test)
        )
    chosen = _vocabulary(client, train, job, treatment, folder)
    stopped = sum(batch.stopped for batch in batches)
    _refuse_empty(chosen, stopped)
    treatment.save(folder / "text")

    shared = {
        "words": chosen.words,
        "text": treatment.describe() | {"word_ids": chosen.width, "named": job.input.names is not None},
        "settings": _recorded(job.reading, job.words, shape),
        "release": gibbsflow.__version__,
    }
    filters = [{"filter": name, "words": n, "tokens": lost} for name, (n, lost) in chosen.dropped.items()]
    own = {
        "fingerprint": job.fingerprint,
        "test_documents": sum(stored.documents for stored in test),
        "dropped": {"documents_read": read, "stop_word_tokens": stopped, "filters": filters},
    }
    manifest = _write(client, train, treatment, types, folder, shared | own)
    if test:
        copy_vocabulary(folder, folder / "test")
        own = {
            "fingerprint": fingerprint(job.fingerprint),
            "test_documents": 0,
            "dropped": {"documents_read": own["test_documents"], "stop_word_tokens": 0, "filters": []},
        }
        _write(client, test, treatment, types, folder / "test", shared | own)
    work.fs.rm(work.path, recursive=True)
    _report(manifest)
    if chosen.unspaced and treatment.tokenizer == "default":
        logger.warning(
            "Much of the text is in a script without spaces, such as Chinese, Japanese or Thai, so whole "
            "clauses became words. Use --tokenizer bpe, or segment it first (in Python: tokenizer=function)."
        )


def _train_subwords(partitions: list[Partition], job: Plan) -> str:
    tables = (table for partition in partitions for table in partition())
    contents = (unpack(table, job.reading.keep_column, "text")[1] for table in tables)
    texts = (text for content in contents for text in content.drop_null().to_pylist())
    return subwords.train_tokenizer(texts, job.words.max_words, job.treatment.lower_case)


def _vocabulary(
    client: Client, spills: list[Spill], job: Plan, treatment: Treatment, folder: UPath
) -> Chosen:
    work = folder / "work"
    totals = forms = sum_tables(client, [stored.forms for stored in spills], work)
    if treatment.merges_forms:
        totals = sum_tables(
            client, run_tasks(client, count_keys, [(s, treatment, work) for s in spills]), work
        )
    documents = sum(stored.documents for stored in spills)
    rules = Rules(job.words, treatment, documents, job.input.names, job.input.source.words)
    return run_task(client, choose_vocabulary, totals, forms, rules, folder)


def _refuse_empty(chosen: Chosen, stopped: int) -> None:
    if chosen.tokens:
        return
    filters = [reason for reason, (_, tokens) in chosen.dropped.items() if tokens]
    if filters:
        raise InputError(
            f"The corpus is empty: {' and '.join(filters)} dropped every word. Loosen or remove that."
        )
    if stopped:
        raise InputError("The corpus is empty: every word is a stop word. Try --stop-words none.")
    raise InputError("The corpus is empty: the documents hold no words. Check --text-column and --tokenizer.")


def _write(
    client: Client,
    spills: list[Spill],
    treatment: Treatment,
    types: dict[str, pa.DataType],
    folder: UPath,
    fields: dict[str, Any],
) -> dict[str, Any]:
    parts = write_corpus_parts(client, spills, treatment, types, folder)
    sizes = {name: sum(part[name] for part in parts) for name in ("documents", "tokens")}
    manifest = sizes | fields | {"parts": parts}
    write_manifest(folder, "corpus", manifest)
    return manifest


def _report(manifest: dict[str, Any]) -> None:
    facts = {name: manifest[name] for name in ("documents", "tokens", "words", "test_documents", "dropped")}
    documents, tokens, words, test, dropped = facts.values()
    read, stopped = dropped["documents_read"], dropped["stop_word_tokens"]
    losses = [f"{stopped:,} stop-word tokens"] * bool(stopped)
    losses += [
        "{words:,} words ({tokens:,} tokens) by {filter}".format(**each) for each in dropped["filters"]
    ]
    logger.info(
        "Kept %s documents%s, %s tokens and %s words. Dropped %s.%s",
        f"{documents:,}",
        f" (of {read:,} read)" if read != documents else "",
        f"{tokens:,}",
        f"{words:,}",
        "; ".join(losses) or "no words",
        f" Set aside {test:,} test documents." if test else "",
        extra={"fields": facts},
    )
