"""All that a report needs of the documents' rows. A nightly job keeps it, so as to read only the new rows."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._analysis.clusters import cluster_along
from gibbsflow._analysis.mixture_sums import SumRequest, sum_mixtures
from gibbsflow._analysis.shares import ShareSums
from gibbsflow._columns.axes import Axis, AxisSummary
from gibbsflow._columns.date_formats import DateSummary, FormatTrial
from gibbsflow._errors import InputError
from gibbsflow._output.report.fits import Fits
from gibbsflow._output.report.typical import ShownDocument, most_typical, typical_documents
from gibbsflow._settings.report import Reporting
from gibbsflow._store.files import fingerprint, kept_columns, read_table, write_table
from gibbsflow._store.manifests import PartEntry
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import publish_file
from gibbsflow._version import __version__

_LAYOUT = 7
"""A digest of another layout counts as missing, and is made again from the rows."""


class Digest(NamedTuple):
    """`leading` and `shares` are those of `MixtureSums`."""

    summary: AxisSummary
    leading: np.ndarray
    shares: list[ShareSums]
    typical: dict[int, list[ShownDocument]]
    clusters: list[str | None]
    """For each axis, the column by which its `shares` are clustered."""
    fits: Fits

    def write(self, path: UPath, key: str) -> None:
        """One row of Parquet: a list for each array and each column of the groups, and the rest as JSON."""
        name, groups = self.summary.groups or (None, pa.table({}))
        shapes = [[array.shape for array in sums.arrays()] for sums in self.shares]
        rest = [
            key,
            self.summary._replace(groups=None),
            name,
            self.leading,
            shapes,
            self.typical,
            self.clusters,
            self.fits,
        ]
        arrays = {column: groups[column].combine_chunks() for column in groups.column_names}
        for axis, sums in enumerate(self.shares):
            arrays |= {
                f"{axis}/{number}": pa.array(array.ravel()) for number, array in enumerate(sums.arrays())
            }
        lists = {column: pa.ListArray.from_arrays([0, len(array)], array) for column, array in arrays.items()}
        with publish_file(path) as draft:
            write_table(draft, pa.table({"json": [json.dumps(rest, default=np.ndarray.tolist)], **lists}))

    @classmethod
    def read(cls, path: UPath, key: str) -> Self | None:
        """None if the file is missing or damaged, or was made from other rows or settings."""
        with suppress(InputError):
            table = read_table(path)
            found, *values = json.loads(table["json"][0].as_py())
            return cls._from_json(table, *values) if found == key else None
        return None

    @classmethod
    def _from_json(cls, table: pa.Table, summary: Any, group_column: str | None, *sums: Any) -> Self:
        (size, dates, _), (leading, shapes, typical, clusters, fits) = summary, sums
        arrays = {name: table[name][0].values for name in table.column_names[1:]}
        if dates:
            column, present, trials = dates
            trials = {
                name: FormatTrial(np.reshape(years, (-1, 4)), *rest)
                for name, (years, *rest) in trials.items()
            }
            dates = DateSummary(column, present, trials)
        groups = None
        if group_column:
            groups = group_column, pa.table({name: arrays[name] for name in ("values", "counts")})
        shares = [
            ShareSums.from_arrays(
                [arrays[f"{axis}/{number}"].to_numpy().reshape(shape) for number, shape in enumerate(own)]
            )
            for axis, own in enumerate(shapes)
        ]
        shown = {int(topic): documents for topic, documents in typical.items()}
        return cls(AxisSummary(size, dates, groups), np.array(leading), shares, shown, clusters, Fits(*fits))


def digest_key(model: str | None, wanted: Reporting, has_excerpts: bool) -> str:
    """`model` is an edited fingerprint, which leaves out the names."""
    columns = wanted.time_column, wanted.date_order, wanted.group_column
    return fingerprint(__version__, _LAYOUT, model, columns, has_excerpts)


class DigestBuilder:
    """Reads a model's `document_topics` into the digest of one report."""

    def __init__(
        self, client: Client | None, model: StoredModel, wanted: Reporting, excerpts: UPath | None
    ) -> None:
        self._client, self._model, self._wanted, self._excerpts = client, model, wanted, excerpts
        self._shown = int(np.clip(5120 // model.size, 2, 8))
        self.columns = list(kept_columns(self.path(0)))

    def path(self, part: int) -> UPath:
        return self._model.part_file(self._model.manifest.parts[part])

    def shown_columns(self, axes: Sequence[Axis]) -> list[str]:
        """The columns that are shown beside a document's id."""
        return [
            name
            for name in dict.fromkeys([*(axis.column for axis in axes), "passage"])
            if name in self.columns
        ]

    def digest(self, earlier: Digest | None) -> tuple[Digest, Digest | None]:
        """The digest of all the rows, and that of the last night's.

        `earlier` is the digest of the rows before that night, if it was kept.
        """
        manifest, order = self._model.manifest, self._wanted.date_order
        first_new = manifest.nights.first_part if manifest.nights else 0
        old, new = range(first_new), range(first_new, len(manifest.parts))
        if not (old and new):
            every = range(len(manifest.parts))
            summary = self._summarized(every)
            return self._summed(every, summary, self._clusters(summary)), None
        summary = (earlier.summary if earlier else self._summarized(old)).joined(self._summarized(new))
        clusters, before = self._clusters(summary), None
        if earlier and earlier.clusters == clusters:
            before = _regrouped(earlier, earlier.summary.axes(order), summary.axes(order))
        tonight = self._summed(new, summary, clusters)
        return self._joined(before or self._summed(old, summary, clusters), tonight), tonight

    def _clusters(self, summary: AxisSummary) -> list[str | None]:
        axes = summary.axes(self._wanted.date_order)
        return [cluster_along(self._client, self._model, axis) for axis in axes]

    def _entries(self, numbers: range) -> list[PartEntry]:
        return self._model.manifest.parts[numbers.start : numbers.stop]

    def _summarized(self, numbers: range) -> AxisSummary:
        documents = sum(entry.documents for entry in self._entries(numbers))
        return AxisSummary.of(self._client, list(map(self.path, numbers)), documents, self._wanted)

    def _summed(self, numbers: range, summary: AxisSummary, clusters: list[str | None]) -> Digest:
        manifest, axes = self._model.manifest, summary.axes(self._wanted.date_order)
        # Scores must stay comparable from night to night, so a nightly job goes by its first part.
        sizes = manifest.parts[0] if manifest.nights else manifest
        short = min(max(sizes.tokens, 1) / sizes.documents / 2, 50)
        paths, level = list(map(self.path, numbers)), self._model.level
        parts = [(path, entry.documents) for path, entry in zip(paths, self._entries(numbers), strict=True)]
        sums = sum_mixtures(
            self._client,
            parts,
            SumRequest(manifest.topics, tuple(axes), clusters, 3 * self._shown, short, level),
        )
        typical = typical_documents(
            self._client, paths, self._excerpts, sums.candidates, self.shown_columns(axes), self._shown, level
        )
        fits = Fits.of(self._client, paths, self._excerpts, self.shown_columns(axes))
        return Digest(summary, sums.leading, sums.shares, typical, clusters, fits)

    def _joined(self, before: Digest, tonight: Digest) -> Digest:
        added = len(tonight.leading) - len(before.leading)
        return Digest(
            tonight.summary,
            np.pad(before.leading, (0, added)) + tonight.leading,
            [old.plus(new) for old, new in zip(before.shares, tonight.shares, strict=True)],
            {
                topic: most_typical(
                    before.typical.get(topic, []) + tonight.typical.get(topic, []), self._shown
                )
                for topic in sorted(before.typical | tonight.typical)
            },
            tonight.clusters,
            before.fits.plus(tonight.fits),
        )


def _regrouped(digest: Digest, old: Sequence[Any], new: Sequence[Any]) -> Digest | None:
    """The digest's sums along the `new` axes, or None if they do not follow from those along the `old`."""
    new_numbers = [axis.numbers_of(earlier) for axis, earlier in zip(new, old, strict=True)]
    if any(each is None for each in new_numbers):
        return None
    moved = [
        sums.moved(numbers, len(axis) + 1)
        for sums, numbers, axis in zip(digest.shares, new_numbers, new, strict=True)
    ]
    return digest._replace(shares=moved)
