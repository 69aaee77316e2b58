"""`--add-topics`: finding groups of tonight's documents that the past has nothing like.

Tonight's documents are pooled with a sample of earlier ones. A group starts as tonight's documents with some
word, and is then replaced again and again by those that are most like it. It is a new theme if chance cannot
explain how few earlier documents are as like it as they are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from distributed import Client
from scipy.sparse import csr_array, vstack
from scipy.special import bdtrc

from gibbsflow._cluster.partitions import map_partitions, run_one
from gibbsflow._nightly.pool import Pool
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import Part, emptied, read_part_words
from gibbsflow._store.model import StoredModel
from gibbsflow._training.recipe import held_out_in
from gibbsflow_kernels.layout import offsets, uniform

_MOST_DOCUMENTS = 3000
"""Of a larger night, so many are looked at."""
_PAST_FOR_EACH = 10
_FEWEST_PARTS, _MOST_PARTS = 8, 32
_FEWEST_DOCUMENTS = 10
_MOST_CHANCE = 3e-8
_MOST_KNOWN = 0.5
"""A group is not new if one of the model's topics has its telling words at this share of the group's rate."""
_TELLING_WORDS = 20
_LOST_USES = 4


class Theme(NamedTuple):
    counts: np.ndarray
    """How often its documents have each word."""
    documents: np.ndarray
    """Their numbers in the corpus."""


def find_themes(
    client: Client, model: StoredModel, new: Sequence[Part], old: Sequence[Part], words: int, most: int
) -> list[Theme]:
    training = Training.take(model.manifest.settings)

    def sample(parts: Sequence[Part], wanted: int) -> tuple[csr_array, np.ndarray]:
        needed = math.ceil(wanted / np.mean([part.documents for part in parts]))
        places = np.linspace(0, len(parts) - 1, np.clip(needed, _FEWEST_PARTS, _MOST_PARTS))
        spread = [parts[place] for place in np.unique(places.astype(int))]
        fraction = wanted / sum(part.documents for part in spread)
        calls = [(part, fraction, words, training) for part in spread]
        counts, numbers = zip(*map_partitions(client, sample_counts, calls), strict=True)
        return vstack(counts, format="csr"), np.concatenate(numbers)

    if not (new and old and most):
        return []
    tonight, numbers = sample(new, _MOST_DOCUMENTS)
    past, _ = sample(old, max(_PAST_FOR_EACH * tonight.shape[0], _MOST_DOCUMENTS))
    if min(tonight.shape[0], past.shape[0]) < _FEWEST_DOCUMENTS:
        return []
    return run_one(client, group_documents, tonight, numbers, past, model, most)


def sample_counts(
    part: Part, fraction: float, words: int, training: Training
) -> tuple[csr_array, np.ndarray]:
    """The word counts and the numbers of a fraction of the documents that are trained on."""
    numbers = part.first + np.arange(part.documents)
    is_held_out = held_out_in(part, training.seed, training.held_out)
    lengths, ids = emptied(is_held_out | (uniform(numbers, 1) >= fraction), *read_part_words(part, words))
    numbers, lengths = numbers[lengths > 0], lengths[lengths > 0]
    counts = csr_array((np.ones(len(ids), np.int64), ids, offsets(lengths)), (len(lengths), words))
    counts.sum_duplicates()
    return counts, numbers


def group_documents(
    tonight: csr_array, numbers: np.ndarray, past: csr_array, model: StoredModel, most: int
) -> list[Theme]:
    pool = Pool(tonight, past, _fair_words(tonight, model))
    topics = model.unedited_word_topic
    topics.resize(tonight.shape[1], model.size)

    themes: list[Theme] = []
    used = np.zeros(tonight.shape[0], bool)
    for chance, core in pool.groups():
        if chance > _MOST_CHANCE or len(themes) == most:
            break
        if 4 * used[core].sum() > len(core):
            continue
        members = pool.widened(core)
        members = members[~used[members]]
        used[members] = True
        if not _is_known(tonight[core].sum(axis=0), pool.telling_words(core, _TELLING_WORDS), topics, themes):
            themes.append(Theme(tonight[members].sum(axis=0), numbers[members]))
    return themes


def _fair_words(tonight: csr_array, model: StoredModel) -> np.ndarray:
    """Earlier documents lost their few uses of a word that joined tonight, so a rare one only seems new."""
    documents = np.bincount(tonight.indices, minlength=tonight.shape[1])
    share = tonight.shape[0] / (tonight.shape[0] + model.manifest.documents)
    is_fair = (documents > _LOST_USES) & (bdtrc(documents - 1, documents + _LOST_USES, share) < 0.02)
    is_fair[: model.manifest.words] = True
    return is_fair


def _is_known(counts: np.ndarray, telling: np.ndarray, topics: csr_array, themes: list[Theme]) -> bool:
    """Whether a topic, or a theme that is to become one, is already about a group's telling words."""
    rates = [topics[telling].toarray() / topics.sum(axis=0).clip(1)]
    rates += [theme.counts[telling, None] / theme.counts.sum() for theme in themes]
    own = counts[telling, None] / counts.sum()
    return bool(np.minimum(np.hstack(rates) / own.clip(1e-12), 1).mean(axis=0).max() >= _MOST_KNOWN)
