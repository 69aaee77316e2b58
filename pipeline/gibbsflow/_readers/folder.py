"""One document a file. Its id is its path below the folder that holds them all."""

import posixpath
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._readers import BATCH_BYTES, Source
from gibbsflow._readers.columns import folder_values
from gibbsflow._readers.limits import MAX_RECORD_BYTES, check_limit
from gibbsflow._readers.lines import check_is_prose
from gibbsflow._readers.streams import check_text, stream_blocks
from gibbsflow._settings.reading import Reading
from gibbsflow._unicode import mended

FILES_A_PARTITION = 1000


def read(paths: list[UPath], reading: Reading, among: list[UPath]) -> Source:
    """`among` are all the input's files, of which a night reads only the new ones."""
    check_is_prose(paths[0], reading, "files")
    unknown = set(reading.keep_column) - {"folder", *folder_values(paths[0])}
    if reading.text_column or reading.id_column or unknown:
        raise InputError(
            f"{paths[0]} is read as one document. Its id is its name, and the only column to keep is "
            "'folder'. If it is a table, name its --format."
        )
    root = posixpath.commonpath([posixpath.dirname(path.as_posix()) for path in among])
    named = [(mended(posixpath.relpath(path.as_posix(), root)), path) for path in paths]
    starts = range(0, len(paths), FILES_A_PARTITION)
    return Source([partial(_read, named[at : at + FILES_A_PARTITION], reading) for at in starts], kind="text")


def _read(named: list[tuple[str, UPath]], reading: Reading) -> Iterator[pa.Table]:
    rows, size = [], 0
    for number, (name, path) in enumerate(named, 1):
        text = _text(path, reading.encoding)
        values = {key: value.cast(pa.string()).as_py() for key, value in folder_values(path).items()}
        values["folder"] = posixpath.dirname(name)
        rows.append({"text": text, "id": name} | {key: values.get(key) for key in reading.keep_column})
        if (size := size + len(text)) >= BATCH_BYTES or number == len(named):
            yield pa.Table.from_pylist(rows)
            rows, size = [], 0


def _text(path: UPath, encoding: str) -> str:
    pieces = []
    for block in stream_blocks(path, encoding):
        check_limit(path, block.offset + len(block.data), MAX_RECORD_BYTES, "bytes in one document")
        pieces.append(check_text(block).text()[0].as_py())
    return "".join(pieces)
