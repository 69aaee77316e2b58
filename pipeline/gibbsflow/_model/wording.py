"""How each group or period words a topic: the stored assignments, counted by a kept column."""

import logging

import numpy as np
import pyarrow as pa
from distributed import Client
from scipy.sparse import csr_array

from gibbsflow._cluster.partitions import add_up, map_reduce
from gibbsflow._errors import InputError
from gibbsflow._evaluation.ranking import row_numbers
from gibbsflow._report.axes import Axis, Surveys, kept_field
from gibbsflow._report.dates import PLAIN, SPREADSHEET, readings
from gibbsflow._report.groups import MOST_GROUPS, TRACKED, Groups, survey_groups
from gibbsflow._report.periods import Periods, survey_periods
from gibbsflow._settings.report import Reporting
from gibbsflow._store.corpus import Part, StoredCorpus, read_part
from gibbsflow._store.files import kept_columns
from gibbsflow._store.model import StoredModel

logger = logging.getLogger("gibbsflow")


def count_by(
    model: StoredModel, topics: np.ndarray, column: str, date_order: str | None, client: Client | None
) -> tuple[pa.Table, csr_array, np.ndarray]:
    """The `keys`, `counts` and `overall` of `best_words`, with a row for each topic and label.

    Each topic's last label is null, for the documents that have no value.
    """
    Reporting.take({"time_column": column, "date_order": date_order})
    corpus = model.needed_corpus("Counting words by a column")
    field = kept_field(kept_columns(corpus.parts[0].path), column, "--by")
    try:
        axis = _axis(client, corpus, field, date_order)
    except InputError as error:  # These checks are the report's too, and name its flags.
        raise InputError(
            str(error).replace("--time-column", "--by").replace("--group-column", "--by")
        ) from None
    labels = pa.array(axis.labels(), pa.string()) if isinstance(axis, Periods) else axis.values
    labels = pa.concat_arrays([labels, pa.nulls(1, labels.type)])
    calls = [(model, part, axis, topics, len(labels)) for part in corpus.parts]
    with model.reading(names=False):
        counts = map_reduce(client, count_part, calls, add_up)
    corpus.check_unchanged()
    counts.sort_indices()

    row_topics, row_labels = np.divmod(np.arange(counts.shape[0]), len(labels))
    name = f"by_{field.name}" if field.name in ("topic", "word", "count", "probability") else field.name
    keys = pa.table({"topic": topics[row_topics].astype(np.int32), name: labels.take(row_labels)})
    return keys, counts, _in_whole_topic(counts, row_topics)


def _in_whole_topic(counts: csr_array, row_topics: np.ndarray) -> np.ndarray:
    """For each entry, its word's count in all the rows of its topic."""
    _, cells = np.unique(
        row_topics[row_numbers(counts)] * counts.shape[1] + counts.indices, return_inverse=True
    )
    return np.bincount(cells, counts.data)[cells]


def _axis(client: Client | None, corpus: StoredCorpus, field: pa.Field, date_order: str | None) -> Axis:
    """Dates become the report's periods, and many different numbers its ranges. All else is a group."""
    paths = [part.path for part in corpus.parts]
    values = survey_groups(client, paths, field)["values"].combine_chunks()
    if len(values) and readings(field.type, date_order):
        present, spans = survey = survey_periods(client, paths, field, date_order)
        if any(2 * span.read >= present for span in spans.values()):
            [periods] = Surveys(corpus.documents, (field.name, survey), None).axes(date_order)
            assert isinstance(periods, Periods)
            if periods.reading not in (PLAIN, SPREADSHEET) or len(values) > MOST_GROUPS:
                _log_reading(periods)
                return periods
    if len(values) >= TRACKED:
        raise InputError(
            f"Column {field.name!r} (--by) has {TRACKED:,} values or more. Choose one of groups or dates."
        )
    return Groups(field.name, values.sort(), None)


def _log_reading(periods: Periods) -> None:
    if periods.reading == SPREADSHEET:
        logger.warning(
            "Column %r is read as a spreadsheet's dates, where 45366 is 15 March 2024.", periods.column
        )
    if undated := periods.unread + periods.remote:
        logger.warning(
            "%s values of column %r are no dates, or lie far from the rest. They count as missing.",
            f"{undated:,}",
            periods.column,
        )


def count_part(model: StoredModel, part: Part, axis: Axis, topics: np.ndarray, places: int) -> csr_array:
    lengths, words, assigned = model.assigned_tokens(part)
    column = read_part(part, [axis.column])[axis.column].combine_chunks()
    token_places = np.repeat(axis.numbers(column).clip(max=places - 1), lengths)
    wanted = np.isin(assigned, topics)
    rows = np.searchsorted(topics, assigned[wanted]) * places + token_places[wanted]
    shape = len(topics) * places, model.manifest.words
    return csr_array((np.ones(len(rows), np.int64), (rows, words[wanted])), shape)
