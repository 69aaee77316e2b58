"""What the word-topic counts alone say about each topic. docs/judging.md lists the flags."""

import shlex
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, tril

from gibbsflow._analysis.labels.fillers import FILLERS, mostly_fillers
from gibbsflow._analysis.leading import documents_of
from gibbsflow._analysis.ranking import best_of_rows, row_means, row_numbers, unit_rows
from gibbsflow._logs import logger
from gibbsflow._preparing.text.languages import names, stop_words_of
from gibbsflow._preparing.text.sample import word_hashes
from gibbsflow._store.manifests import StoredLabels
from gibbsflow._store.model import StoredModel
from gibbsflow._training.seed_words import lost_seeds

TOP_WORDS, COMPARED_WORDS = 10, 100
DEAD_BELOW = 0.02  # of the mean topic's tokens
DUPLICATE_FROM = 0.9  # cosine
BACKGROUND_BELOW = 0.2  # of the greatest divergence that the topic's share allows
_TOPICS_AT_ONCE = 64
_NAMED = 8  # topics of each flag, in the log
FILLER_FROM = 0.7  # of the top words
CODES_FROM = 0.5  # of the top words
MARKUP_FROM = 0.3  # of the top words
REPEATED_FROM = 0.5  # of the top words
BURSTY_FROM = 4  # times as many uses in a document as the median top word has
_MARKUP = r"^(?:https?|www|com|href|mailto|utm_\w+|nbsp|amp|quot|lt|gt|br|td|\d+px)$"


def topic_quality(model: StoredModel) -> pa.Table:
    """`topic`, `exclusivity`, `flags` (such as dead or junk), `duplicate_of` and `remedy`."""
    counts = model.topic_word
    totals, numbers = counts.sum(axis=1), model.mapping.numbers.astype(np.int32)
    compared = best_of_rows(counts, COMPARED_WORDS)
    top = best_of_rows(compared, TOP_WORDS)
    dead = _dead(totals) & ~_leads_copies(model)
    original = _duplicates(compared, totals)
    junk, remedies = _find_junk(model, top, _background(counts, totals) & ~_dead(totals))
    repeated = _repeated(model, top) & ~dead
    junk &= ~dead
    without_repeats = "--strip " + ",".join([*model.manifest.text.strip, "repeats"])
    drifted = np.isin(numbers, list(lost_seeds(model)))
    flags = {"dead": dead, "duplicate": original >= 0, "junk": junk, "repeated": repeated, "drifted": drifted}
    listed = [[name for name, raised in flags.items() if raised[row]] for row in range(len(numbers))]
    return pa.table(
        {
            "topic": numbers,
            "exclusivity": _exclusivity(counts, top, totals, model.priors.beta),
            "flags": pa.array(listed, pa.list_(pa.string())),
            "duplicate_of": pa.array(numbers[original], mask=original < 0),
            "remedy": pc.if_else(
                repeated, without_repeats, pc.if_else(junk, pa.array(remedies, pa.string()), None)
            ),
        }
    )


def topics_that_would_do(model: StoredModel, rows: list[dict[str, Any]]) -> int:
    """How many topics are neither dead nor duplicates, by `topic_quality`'s rows. A label needs its own."""
    source = model.manifest.source
    labelled = source.topics.values() if isinstance(source, StoredLabels) else ()
    return len({*labelled, *(row["topic"] for row in rows if {"dead", "duplicate"}.isdisjoint(row["flags"]))})


def log_flagged_topics(model: StoredModel, earlier: StoredModel | None) -> None:
    """Name the flagged topics and their remedies, unless the `earlier` model was the same."""
    if earlier and earlier.unnamed_fingerprint == model.unnamed_fingerprint:
        return
    rows, edit = topic_quality(model).to_pylist(), f"gibbsflow edit {shlex.quote(str(model.path))}"
    dead, duplicate, junk, repeated = (
        [row for row in rows if flag in row["flags"]] for flag in ("dead", "duplicate", "junk", "repeated")
    )
    if dead:
        logger.info("Empty or nearly empty: %s.", _listed(dead, "{topic}"))
    if duplicate:
        logger.info(
            "Duplicates: %s. You can merge topics, as in `%s --merge %s`.",
            _listed(duplicate, "{topic} (like {duplicate_of})"),
            edit,
            "{duplicate_of},{topic}".format(**duplicate[0]),
        )
    if (enough := topics_that_would_do(model, rows)) < len(rows):
        logger.info(
            "Only %d of the %d topics are distinct, so --topics %d would do.", enough, len(rows), enough
        )
    if junk:
        remedy = next((f", or prepare the text with {row['remedy']}" for row in junk if row["remedy"]), "")
        drop = f"{edit} --drop {junk[0]['topic']}"
        logger.info("Junk: %s. You can drop topics, as in `%s`%s.", _listed(junk, "{topic}"), drop, remedy)
    if repeated:
        logger.info(
            "Mostly repeated text: %s. If that is noise, prepare the text with %s.",
            _listed(repeated, "{topic}"),
            repeated[0]["remedy"],
        )


def _listed(rows: list[dict[str, Any]], form: str) -> str:
    listed, others = ", ".join(form.format(**row) for row in rows[:_NAMED]), len(rows) - _NAMED
    listed = f"{'topics' if len(rows) > 1 else 'topic'} {listed}"
    return f"{listed} and {others:,} more, which `gibbsflow evaluate` flags" if others > 0 else listed


def _exclusivity(counts: csr_array, top: csr_array, totals: np.ndarray, beta: float) -> np.ndarray:
    # The mean over the top words of phi_kw / sum_j phi_jw, where phi_kw = (n_kw + beta) / (n_k + V beta).
    # Empty topics stay out of the sum, as their even phi would seem to claim a part of every word.
    scales = (totals > 0) / (totals + counts.shape[1] * beta)
    everywhere = scales @ counts + beta * scales.sum()
    return row_means(top, (top.data + beta) * scales[row_numbers(top)] / everywhere[top.indices])


def _dead(totals: np.ndarray) -> np.ndarray:
    return totals < DEAD_BELOW * totals.mean()


def _leads_copies(model: StoredModel) -> np.ndarray:
    """Under --dedupe, a topic of one text has few tokens, however many documents repeat that text."""
    if not any(part.copy_tokens for part in model.manifest.parts):
        return np.zeros(len(model.mapping.numbers), bool)
    documents = documents_of(model)
    return documents > max(DEAD_BELOW * documents.mean(), 1)


def duplicates_of(counts: csr_array) -> np.ndarray:
    """For each row of (topics, words), the row of a larger topic that it repeats, or -1."""
    return _duplicates(best_of_rows(counts, COMPARED_WORDS), counts.sum(axis=1))


def _duplicates(top: csr_array, totals: np.ndarray) -> np.ndarray:
    """For each live topic, the larger one that it repeats, or -1. Of equals, the first is the larger."""
    order = np.argsort(-totals, kind="stable")[: (~_dead(totals)).sum()]
    unit = unit_rows(top)[order]
    original = np.full(len(totals), -1, np.int32)
    by_word = unit.T.tocsr()
    for first in range(0, len(order), _TOPICS_AT_ONCE):
        cosines = unit[first : first + _TOPICS_AT_ONCE] @ by_word
        cosines.data[cosines.data < DUPLICATE_FROM] = 0
        cosines.eliminate_zeros()
        larger = tril(cosines, first - 1, format="csr")
        found = np.flatnonzero(np.diff(larger.indptr))
        original[order[first + found]] = order[larger.argmax(axis=1)[found]]
    return original


def _background(counts: csr_array, totals: np.ndarray) -> np.ndarray:
    # KL(topic || corpus) is -log(share) for a topic that has its words to itself, and 0 for a random sample.
    rows, shares = row_numbers(counts), totals.clip(1) / totals.sum()
    inside, overall = counts.data / totals[rows], counts.sum(axis=0)[counts.indices] / totals.sum()
    divergence = np.bincount(rows, inside * np.log(inside / overall), len(totals))
    return (shares < 1) & (divergence < BACKGROUND_BELOW * -np.log(shares))


def _repeated(model: StoredModel, top: csr_array) -> np.ndarray:
    """The topics that are made of recurring passages. Only the user can tell if those are the subject."""
    dropped = model.manifest.corpus.dropped
    if not (dropped and dropped.cleaning and dropped.cleaning.repeated_words):
        return np.zeros(top.shape[0], bool)
    words = model.vocabulary["word"].take(top.indices).combine_chunks()
    if model.manifest.text.phrases:
        words = pc.replace_substring_regex(words, "_.*", "")
    return row_means(top, np.isin(word_hashes(words), dropped.cleaning.repeated_words)) >= REPEATED_FROM


def _find_junk(
    model: StoredModel, top: csr_array, background: np.ndarray
) -> tuple[np.ndarray, list[str | None]]:
    """The topics whose top words are not content, and for each the flag of `prepare` that removes them.

    `top` has the topics' top words, and `background` flags those that are like the whole corpus.
    """
    text = model.manifest.text
    if text.input == "ids" and not text.named:
        return background, [None] * len(background)
    entries = model.vocabulary.take(top.indices)
    words = entries["word"].combine_chunks()
    lower = pc.utf8_lower(words)
    encoded = row_means(top, _codes(entries)) >= CODES_FROM
    markup = row_means(top, np.array(pc.match_substring_regex(lower, _MARKUP))) >= MARKUP_FROM
    language = _filler_languages(top, lower)
    everyday = mostly_fillers(pa.ListArray.from_arrays(top.indptr, words))
    junk = background | encoded | markup | everyday | (language != "")

    settings = model.manifest.corpus.settings
    remedies: list[str | None] = [None] * len(junk)
    for topic in np.flatnonzero(junk):
        own = words[top.indptr[topic] : top.indptr[topic + 1]].to_pylist()
        if everyday[topic]:  # The few other words may be the subject of other topics.
            own = [word for word in own if word.lower() in FILLERS]
        is_listed = language[topic] and not stop_words_of(language[topic]).isdisjoint(own)
        kinds = {"encoded"} if encoded[topic] else {"html", "links"} if markup[topic] else set()
        if text.input == "text" and not kinds <= set(text.strip):
            remedies[topic] = "--strip all"
        elif is_listed and language[topic] not in text.languages and settings.get("stop_words") is None:
            remedies[topic] = "--language " + ",".join([*text.languages, language[topic]])
        else:
            remedies[topic] = "--extra-stop-words " + shlex.quote(",".join(own))
    return junk, remedies


def _codes(entries: pa.Table) -> np.ndarray:
    """Which of these words look like pieces of encoded data, such as the "ax" and "g9v" of an attachment.

    They are short or have a digit, as the names of genes do too. But they also come in bursts: a document
    that has one repeats it far more often than documents repeat the other topics' top words.
    """
    uses = entries["count"].to_numpy() / entries["documents"].to_numpy().clip(1)
    bursty = uses >= BURSTY_FROM * np.quantile(uses, 0.5, method="lower")
    return bursty & pc.match_substring_regex(entries["word"], r"^[A-Za-z]{1,3}$|[0-9]").to_numpy()


def _filler_languages(top: csr_array, words: pa.Array) -> np.ndarray:
    """For each topic that is mostly one language's stop words, its code. A number is on every list."""
    no_letter = ~np.array(pc.match_substring_regex(words, r"\pL"))
    codes = list(dict.fromkeys(["en", *names()]))
    listed = (np.array(pc.is_in(words, pa.array(list(stop_words_of(code))))) for code in codes)
    shares = np.array([row_means(top, on_list | no_letter) for on_list in listed])
    return np.where(shares.max(axis=0) >= FILLER_FROM, np.array(codes)[shares.argmax(axis=0)], "")
