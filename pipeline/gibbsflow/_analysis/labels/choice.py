"""Choosing each topic's label: its best three terms that share no word, or two if they are long.

Larger topics choose first, and no two get the same label. If nothing else tells them apart, the number does.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from gibbsflow._analysis.labels.fillers import are_fillers, mostly_fillers
from gibbsflow._analysis.labels.spellings import SCHEMA
from gibbsflow._analysis.ranking import best_of_rows, row_numbers
from gibbsflow._store.manifests import TextSettings
from gibbsflow._store.model import NO_WORDS

_TERMS, _CANDIDATES = 3, 12
_LONGEST = 48
"""A label takes no third term that would make it longer than this."""
_PHRASE_BONUS = 2.5
"""So a phrase comes before its commonest word if it has a sixth of that word's uses."""
_WEAK_PENALTY = 0.2
"""For a filler, and for a word of one or two characters that is not written in capitals."""
_TAKEN_PENALTY = 0.4
"""For each label that has the term already."""


class _Term(NamedTuple):
    text: str
    score: float
    words: list[str]


def choose_labels(
    topics: pa.Table, counts: csr_array, vocabulary: pa.Table, text: TextSettings, spellings: pa.Table | None
) -> list[str]:
    """For the rows of `topics`. `counts` is (words, topics). Without `spellings`, labels have only words."""
    words = vocabulary["word"].combine_chunks()
    plain = pc.replace_substring(words, "_", " ") if text.phrases else words
    candidates = _candidates(topics, counts, words, plain, spellings or SCHEMA.empty_table())
    labels, numbers = [NO_WORDS] * len(topics), topics["topic"].to_pylist()
    uses: Counter[str] = Counter()
    taken: set[frozenset[str]] = set()
    for row in np.argsort(-topics["share"].to_numpy(), kind="stable"):
        ranked = sorted(candidates[row], key=lambda term: -term.score * _TAKEN_PENALTY ** uses[term.text])
        others = _unlike_each_other(ranked)  # It is slow, and most labels need only its first terms.
        texts = list(islice(others, _TERMS))
        if not texts:
            continue
        size = _TERMS - (len(", ".join(texts)) > _LONGEST)
        options = chain([texts[:size]], ([*texts[: size - 1], last] for last in chain(texts[size:], others)))
        free = next((each for each in options if frozenset(each) not in taken), None)
        labels[row] = ", ".join(free) if free else f"{', '.join(texts[:size])} ({numbers[row]})"
        taken.add(frozenset(free or ()))
        uses.update(free or ())
    return labels


def _candidates(
    topics: pa.Table, counts: csr_array, vocabulary: pa.Array, plain: pa.Array, spellings: pa.Table
) -> list[list[_Term]]:
    """Each topic's best terms: its listed words, and the phrases whose rarest word is one of those.

    score = sqrt(the term's uses * its commonest word's uses * the topic's share of its most exclusive word)

    `plain` has the texts of the words that have no spelling.
    """
    size, listed = len(vocabulary), topics["words"].combine_chunks()
    ids = pc.index_in(listed.flatten(), vocabulary).to_numpy()
    is_listed = csr_array((np.ones(len(ids)), (listed.value_parent_indices(), ids)), (len(topics), size))

    # The terms are the vocabulary's words, followed by the phrases.
    is_phrase = pc.greater(pc.list_value_length(spellings["words"]), 1)
    phrases, spelled = spellings.filter(is_phrase), spellings.filter(pc.invert(is_phrase))
    places = pc.index_in(pa.array(np.arange(size, dtype=np.int32)), pc.list_flatten(spelled["words"]))
    texts = pa.chunked_array(
        [*pc.coalesce(spelled["text"].take(places), plain).chunks, *phrases["text"].chunks]
    ).combine_chunks()
    alone = pa.ListArray.from_arrays(np.arange(size + 1, dtype=np.int32), np.arange(size, dtype=np.int32))
    words = pa.concat_arrays([alone, phrases["words"].combine_chunks().cast(alone.type)])
    shares = np.append(np.ones(size), phrases["share"].to_numpy())
    rarest = pc.list_element(words, 0).to_numpy()
    pairs = is_listed @ csr_array((shares, (rarest, np.arange(len(words)))), (size, len(words)))
    if not pairs.nnz:
        return [[] for _ in range(len(topics))]
    pairs.sort_indices()

    members = words.take(pairs.indices)
    word, starts = members.values.to_numpy(), members.offsets.to_numpy()[:-1]
    topic = topics["topic"].to_numpy()[row_numbers(pairs)][members.value_parent_indices()]
    inside = counts[word, topic].astype(float)
    uses = np.minimum(inside[starts] * pairs.data, np.minimum.reduceat(inside, starts))
    exclusivity = np.maximum.reduceat(inside / counts.sum(axis=1)[word].clip(1), starts)
    is_filler = are_fillers(vocabulary)
    is_short = np.array(pc.match_substring_regex(texts, r"^(?:[a-z0-9]{1,2}|\pL)$"))
    is_weak = np.logical_and.reduceat(is_filler[word], starts) | is_short[pairs.indices]
    is_weak &= ~mostly_fillers(listed)[row_numbers(pairs)]  # Other words would misrepresent such a topic.
    pairs.data = np.sqrt(uses * np.maximum.reduceat(inside, starts) * exclusivity)
    pairs.data[is_weak] *= _WEAK_PENALTY
    pairs.data[pairs.indices >= size] *= _PHRASE_BONUS

    best = best_of_rows(pairs, _CANDIDATES)
    chosen = words.take(best.indices)
    named = pa.ListArray.from_arrays(chosen.offsets, vocabulary.take(chosen.values)).to_pylist()
    terms = list(map(_Term, texts.take(best.indices).to_pylist(), best.data.tolist(), named))
    return [terms[start:stop] for start, stop in zip(best.indptr, best.indptr[1:], strict=False)]


def _unlike_each_other(ranked: list[_Term]) -> Iterator[str]:
    """A term is passed over if a better one has one of its words, in any form."""
    seen: list[str] = []
    for term in ranked:
        words = [part for word in term.words for part in word.split("_") if part]
        if not any(_are_akin(word, other) for word in words for other in seen if word[0] == other[0]):
            seen += words
            yield term.text


def _are_akin(first: str, second: str) -> bool:
    """As "game" and "games" are, or "Israel" and "Israeli". No stemmer is needed for any language."""
    shorter, shared = min(len(first), len(second)), len(commonprefix([first, second]))
    return first == second or (shared >= 3 and shared == shorter) or shared >= max(5, shorter - 2)
