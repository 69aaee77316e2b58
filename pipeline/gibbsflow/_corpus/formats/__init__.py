"""Other tools' corpus files. A format is one module, with a line here and one in `readers.FORMATS`.

The module has the `read` that `readers` describes, and `write(corpus, output, drafts)`, which opens
its files through `drafts`, the main one first.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gibbsflow._errors import InputError

if TYPE_CHECKING:  # The command line lists the formats, and must stay instant.
    from upath import UPath

    from gibbsflow._corpus.corpus import Corpus

CORPUS_FORMATS = {
    "culda-text": "culda_text",
    "culda": "culda",
    "flyvec": "flyvec",
    "bin": "gavin",
    "uci": "uci",
    "ldac": "ldac",
    "mm": "matrix_market",
    "npz": "npz",
    "mallet": "mallet",
}


def export_corpus(corpus: "Corpus", format: str, output: "UPath") -> "list[UPath]":
    """Write the corpus for another tool, and return the files written, the main one first.

    `output` is the main file; for culda it is a prefix, and for flyvec a folder.
    """
    from gibbsflow._corpus.formats.drafts import drafting

    if format not in CORPUS_FORMATS:
        raise InputError(
            f"A corpus cannot be written as {format!r}. Choose from {', '.join(CORPUS_FORMATS)}."
        )
    with drafting() as drafts:
        import_module(f"{__name__}.{CORPUS_FORMATS[format]}").write(corpus, output, drafts)
    return drafts.outputs
