"""Files of one word a line."""

from upath import UPath

from gibbsflow._corpus.readers.streams import stream_blocks
from gibbsflow._errors import InputError


def read_words(path: UPath, encoding: str = "utf-8") -> list[str]:
    """A word for each line, trimmed. Blank lines keep their place, except at the end."""
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file. Give a file of one word a line.")
    words = [line.strip() for block in stream_blocks(path, encoding) for line in block.lines().to_pylist()]
    while words and not words[-1]:
        words.pop()
    return words
