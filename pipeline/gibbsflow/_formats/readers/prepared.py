"""A gibbsflow corpus, as the input of another corpus or of inference."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from upath import UPath

from gibbsflow._formats.readers import InputSource, each_file
from gibbsflow._formats.readers.columns import Columns, choose_columns
from gibbsflow._settings.reading import Reading
from gibbsflow._store.corpus import Part, StoredCorpus, read_encoded


@each_file
def read(path: UPath, reading: Reading) -> InputSource:
    corpus = StoredCorpus.open(path)
    first = next(corpus.read_rows(range(1)))
    columns = choose_columns(
        first.schema, lambda: first, reading.model_copy(update={"text_column": "words"}), path
    )
    partitions = [partial(_read_part, part, columns) for part in corpus.parts]
    words = corpus.vocabulary["word"].to_pylist()
    return InputSource(partitions, words, len(words), [path / "corpus.json"], kind="ids")


def _read_part(part: Part, columns: Columns) -> Iterator[pa.Table]:
    table = read_encoded(part, columns.names)
    yield columns.select(table).append_column("unknown", table["unknown"])
