"""The first pass, with a treatment that has first learned the corpus's boilerplate and languages.

Those come from a sample of the whole input, so it is read twice. Clean text needs only one reading: it is
tokenised by a guess while the sample is drawn, and each partition's result stands if the sample bears the
guess out. A large input makes one guess, from a few of its partitions. Otherwise each makes its own.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import FAN_IN, map_reduce, run_one
from gibbsflow._preparing.boilerplate import commonest_boilerplate, learn_boilerplate
from gibbsflow._preparing.first_pass import (
    FirstPass,
    Tokenized,
    map_tables,
    on_threads,
    tokenize_all,
    tokenize_table,
    tokenize_tables,
)
from gibbsflow._preparing.languages import find_languages, seems_english
from gibbsflow._preparing.quotes import quotes_are_answered
from gibbsflow._preparing.sample import FEWEST_TEXTS, draw_sample, merge_samples
from gibbsflow._preparing.spill import load_table, save_table
from gibbsflow._preparing.treatment import Treatment
from gibbsflow._readers import Partition
from gibbsflow._readers.columns import unpack
from gibbsflow._readers.memory import schedulable
from gibbsflow._store.manifests import BoilerplateExample

_EXAMPLES = 10
_LARGE, _GUESSED_FROM = 64, 8  # partitions


class Learned(NamedTuple):
    treatment: Treatment
    languages: dict[str, float] | None = None  # with their shares of the text, if they were looked for
    examples: tuple[BoilerplateExample, ...] = ()


class _Sampled(NamedTuple):
    """What the first reading made of a partition."""

    samples: list[UPath]
    guess: Treatment | None
    batches: list[Tokenized]  # by that guess


def learn_and_tokenize(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> tuple[Learned, list[Tokenized]]:
    unlearned = first_pass.treatment
    if not unlearned.seeks_language and "boilerplate" not in unlearned.strip:
        return Learned(unlearned), tokenize_all(client, partitions, first_pass)
    if first_pass.limit:
        learned = _learn(client, _sample_the_start(client, partitions, first_pass, seed), first_pass)
        return learned, tokenize_all(client, partitions, first_pass._replace(treatment=learned.treatment))

    guess = _guess_for_all(client, partitions, first_pass, seed)
    sampled = map_tables(client, partitions, partial(_sample_tables, seed, guess), first_pass)
    learned = _learn(client, [path for each in sampled for path in each.samples], first_pass)
    batches = [each.batches for each in sampled]
    if wrong := [n for n, each in enumerate(sampled) if each.samples and each.guess != learned.treatment]:
        first_pass = first_pass._replace(treatment=learned.treatment)
        redone = map_tables(client, [partitions[n] for n in wrong], tokenize_tables, first_pass)
        for n, tables in zip(wrong, redone, strict=True):
            batches[n] = tables
    return learned, list(chain(*batches))


def _guess_for_all(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> Treatment | None:
    """There is none for text with boilerplate, of which no two samples teach quite the same."""
    if len(partitions) < _LARGE:
        return None
    spread = partitions[:: math.ceil(len(partitions) / _GUESSED_FROM)]
    samples = map_tables(client, spread, partial(_sample_first_table, seed), first_pass)
    guess = _learn(client, list(chain(*samples)), first_pass).treatment
    return None if guess.boilerplate.hashes else guess


def _learn(client: Client, paths: list[UPath], first_pass: FirstPass) -> Learned:
    """`paths` are the samples of the tables."""
    if not paths:
        return Learned(first_pass.treatment)
    if len(paths) > FAN_IN:
        merge = partial(merge_samples, first_pass.work)
        groups = [(paths[start : start + FAN_IN],) for start in range(0, len(paths), FAN_IN)]
        paths = [map_reduce(client, merge, groups, merge)]
    return run_one(client, learn_from_sample, paths, first_pass)


def learn_from_sample(paths: list[UPath], first_pass: FirstPass) -> Learned:
    sample = load_table(merge_samples(first_pass.work, paths))["text"].combine_chunks()
    treatment = _judge_quotes(sample, first_pass.treatment)
    stripped, examples = treatment.clean(sample)[0], []
    if "boilerplate" in treatment.strip and (found := learn_boilerplate(stripped)).hashes:
        treatment = replace(treatment, boilerplate=found)
        examples = commonest_boilerplate(stripped, found, _EXAMPLES) if first_pass.excerpts else []
        stripped = treatment.clean(sample)[0]
    if not treatment.seeks_language:
        return Learned(treatment, None, tuple(examples))
    languages = find_languages(stripped)
    return Learned(treatment.in_languages(tuple(languages) or ("en",)), languages, tuple(examples))


def _judge_quotes(sample: pa.Array, treatment: Treatment) -> Treatment:
    """In a discussion, what is quoted and who is answered both tell the subject."""
    if treatment.judges_quotes and quotes_are_answered(sample):
        others = (kind for kind in treatment.strip if kind not in ("quotes", "emails"))
        treatment = replace(treatment, strip=(*others, "domains"))
    return replace(treatment, judges_quotes=False)


def _sample_of(table: pa.Table, first_pass: FirstPass, seed: int) -> pa.Table:
    return draw_sample(unpack(table, first_pass.keep, "text")[1], seed)


def _sample_first_table(seed: int, tables: Iterator[pa.Table], first_pass: FirstPass, _: int) -> list[UPath]:
    return [save_table(_sample_of(table, first_pass, seed), first_pass.work) for table in islice(tables, 1)]


def _sample_tables(
    seed: int, guess: Treatment | None, tables: Iterator[pa.Table], first_pass: FirstPass, threads: int
) -> _Sampled:
    """Without a `guess`, the first table makes one for all: any wrong one has the partition read again."""

    def sample_and_tokenize(table: pa.Table) -> tuple[UPath, Tokenized | None]:
        table = table.combine_chunks()
        path = save_table(_sample_of(table, first_pass, seed), first_pass.work)
        return path, tokenize_table(table, first_pass._replace(treatment=guess)) if guess else None

    if guess is None and (first := next(tables, None)) is not None:
        guess = _guess(_sample_of(first, first_pass, seed)["text"].combine_chunks(), first_pass.treatment)
        tables = chain([first], tables)
    done = on_threads(sample_and_tokenize, tables, threads)
    return _Sampled([path for path, _ in done], guess, [batch for _, batch in done if batch])


def _guess(texts: pa.Array, treatment: Treatment) -> Treatment | None:
    """What the whole sample is likely to teach, if these texts are clean English."""
    treatment = _judge_quotes(texts, treatment)
    texts = treatment.clean(texts[:FEWEST_TEXTS])[0]
    if treatment.seeks_language and not seems_english(texts, 0.2):
        return None
    if "boilerplate" in treatment.strip and learn_boilerplate(texts).hashes:
        return None
    return replace(treatment, seeks_language=False)


def _sample_the_start(
    client: Client, partitions: list[Partition], first_pass: FirstPass, seed: int
) -> list[UPath]:
    """Under --limit, the sample is of exactly the documents that are kept."""
    sampled, wanted = [], first_pass.limit or 0
    for partition in partitions:
        paths, wanted = run_one(client, sample_first_rows, schedulable(partition), wanted, first_pass, seed)
        sampled += paths
        if not wanted:
            break
    return sampled


def sample_first_rows(
    partition: Partition, wanted: int, first_pass: FirstPass, seed: int
) -> tuple[list[UPath], int]:
    """The samples of the partition's first rows, and how many rows are still wanted."""
    paths = []
    for table in filter(len, partition()):
        texts = unpack(table[:wanted], first_pass.keep, "text")[1]
        paths.append(save_table(draw_sample(texts, seed), first_pass.work))
        if not (wanted := wanted - len(texts)):
            break
    return paths, wanted
