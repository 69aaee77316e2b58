"""A model or a corpus in another tool's format."""

from importlib import import_module

from upath import UPath

from gibbsflow._corpus.corpus import Corpus
from gibbsflow._corpus.formats import export_corpus
from gibbsflow._errors import InputError
from gibbsflow._export import MODEL_FORMATS
from gibbsflow._model.model import Model
from gibbsflow._storage.files import Location, locate


def export(source: Model | Corpus | Location, output: Location, *, format: str) -> list[UPath]:
    """Write a model or a corpus for another tool, and return the files written.

    A model becomes a folder of `csv` or of `mallet` files, or one `pyldavis` JSON file. A corpus takes the
    formats that `gibbsflow export --help` lists.
    """
    opened, target = source if isinstance(source, Model | Corpus) else _open(locate(source)), locate(output)
    if opened.path in (target, *target.parents):
        raise InputError(
            f"{target} is inside {opened.path}, which a later run replaces. Choose another output."
        )
    if isinstance(opened, Corpus):
        return export_corpus(opened, format, target)
    if format not in MODEL_FORMATS:
        raise InputError(f"A model cannot be written as {format!r}. Choose from {', '.join(MODEL_FORMATS)}.")
    return import_module(f"{__package__}.{MODEL_FORMATS[format]}").write(opened, target)


def _open(folder: UPath) -> Model | Corpus:
    if (folder / "model.json").exists():
        return Model(folder)
    if (folder / "corpus.json").exists():
        return Corpus(folder)
    hint = f" Did you mean {folder / 'model'}?" if (folder / "model" / "model.json").exists() else ""
    raise InputError(f"{folder} is neither a gibbsflow model nor a corpus.{hint}")
