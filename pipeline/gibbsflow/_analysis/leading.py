"""How many documents each topic leads: those in which it weighs most."""

from collections.abc import Callable

import numpy as np
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._store.corpus import Part, read_part
from gibbsflow._store.manifests import ModelManifest, PartAge, PartEntry, Window
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopics import SUBTOPICS
from gibbsflow._training.window import find_expired


def count_leading(
    client: Client | None, manifest: ModelManifest, file_of: Callable[[PartEntry], UPath], first_part: int = 0
) -> np.ndarray:
    """In the parts from `first_part` on, and inside any window: for each topic, and then each sub-topic."""
    nights, sizes = manifest.nights, {"top_topic": manifest.topics}
    if manifest.subtopics:
        sizes[SUBTOPICS.top] = len(manifest.subtopics.parents)
    ages = nights.ages if nights else [PartAge(sampled=1)] * len(manifest.parts)
    calls = [
        (Part(file_of(entry), entry.documents, entry.tokens), age, nights and nights.window, sizes)
        for entry, age in zip(manifest.parts[first_part:], ages[first_part:], strict=True)
        if not age.expired
    ]
    return map_reduce(client, leading_in_part, calls, add_up) if calls else np.zeros(sum(sizes.values()), int)


def leading_in_part(part: Part, age: PartAge, window: Window | None, sizes: dict[str, int]) -> np.ndarray:
    tops = read_part(part, list(sizes))
    expired = find_expired(part, age, window)[0] if window else None
    tops = tops if expired is None else tops.filter(~expired)
    return np.concatenate([np.bincount(tops[name].drop_null(), minlength=sizes[name]) for name in sizes])


def documents_of(model: StoredModel) -> np.ndarray:
    """The column `documents` of the model's `topics`. Those of an earlier release are counted now."""
    if not model.topics["documents"].null_count:
        return model.topics["documents"].to_numpy()
    with model.reading(names=False):
        return count_leading(None, model.manifest, model.part_file)[model.mapping.numbers]
