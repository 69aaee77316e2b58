"""The documents' mean `fit`, and the documents that the model explains worst."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import Client
from upath import UPath

from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._output.report.typical import ShownDocument, describe_documents
from gibbsflow._store.files import FIT, has_fit, read_schema, read_table

SHOWN = 10
_UNITS = 10_000  # Whole numbers have the same sum however the rows are cut into parts.


class Fits(NamedTuple):
    total: int
    """In `_UNITS`."""
    documents: int
    worst: list[ShownDocument]
    """The worst first. Of documents with equal fits, as copies have, only the earliest is listed."""

    @classmethod
    def of(
        cls, client: Client | None, parts: Sequence[UPath], excerpts: UPath | None, columns: list[str]
    ) -> Self:
        """`columns` go beside each id."""
        totals, counts, lowest = zip(
            *map_partitions(client, sum_fits, [(part,) for part in parts]), strict=True
        )
        by_part = defaultdict(list)
        for each in _worst(each | {"part": part} for part, own in enumerate(lowest) for each in own):
            by_part[each["part"]].append(each)
        calls = [(parts[part], excerpts, own, columns) for part, own in by_part.items()]
        worst = chain.from_iterable(map_partitions(client, describe_fits, calls))
        return cls(sum(totals), sum(counts), _worst(worst))

    def plus(self, later: Self) -> Self:
        worst = _worst(self.worst + later.worst)
        return type(self)(self.total + later.total, self.documents + later.documents, worst)

    def for_the_page(self) -> dict[str, Any] | None:
        return {"mean": self.total / self.documents / _UNITS, "worst": self.worst} if self.documents else None


def sum_fits(part: UPath) -> tuple[int, int, list[dict[str, Any]]]:
    """The total and the number of a part's fits, and the first row of each of the lowest."""
    if not has_fit(read_schema(part).names):
        return 0, 0, []
    fits = read_table(part, [FIT])[FIT].to_numpy()
    rows = np.flatnonzero(~np.isnan(fits))
    values, firsts = np.unique(fits[rows], return_index=True)
    lowest = zip(values[:SHOWN].tolist(), rows[firsts[:SHOWN]].tolist(), strict=True)
    total = int(np.rint(fits[rows] * _UNITS).astype(np.int64).sum())
    return total, len(rows), [{FIT: fit, "row": row} for fit, row in lowest]


def describe_fits(
    part: UPath, excerpts: UPath | None, found: list[dict[str, Any]], columns: list[str]
) -> list[ShownDocument]:
    documents = describe_documents(part, excerpts, np.array([each["row"] for each in found]), columns)
    return [document | {FIT: each[FIT]} for document, each in zip(documents, found, strict=True)]


def _worst(documents: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    earliest = {each[FIT]: each for each in reversed(list(documents))}
    return [earliest[fit] for fit in sorted(earliest)[:SHOWN]]
