"""A model or a corpus in another tool's format."""

from importlib import import_module

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._formats.corpora.drafts import Drafts
from gibbsflow._formats.registry import CORPUS_FORMATS, FORMATS
from gibbsflow._output.export import MODEL_FORMATS
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.model import StoredModel, model_folder
from gibbsflow._store.publish import check_outside
from gibbsflow._store.subtopic_view import SubtopicView


def write_export(
    opened: StoredModel | StoredCorpus, target: UPath, format: str, subtopics: bool = False
) -> list[UPath]:
    """Write a model or a corpus for another tool, and return the files written, the main one first.

    For a corpus, `target` is the main file; for culda it is a prefix, and for flyvec a folder.
    """
    check_outside(target, opened.path)
    is_model = isinstance(opened, StoredModel)
    kind, formats = ("model", MODEL_FORMATS) if is_model else ("corpus", CORPUS_FORMATS)
    if format not in formats:
        raise InputError(f"A {kind} cannot be written as {format!r}.", f"Choose from {', '.join(formats)}.")
    if subtopics:
        if not isinstance(opened, StoredModel):
            raise InputError(f"{opened.path} is a corpus, which has no sub-topics.", setting="subtopics")
        opened = SubtopicView.of(opened, "subtopics")
    if is_model:
        return import_module(f"{__package__}.{MODEL_FORMATS[format]}").write(opened, target)
    with Drafts() as drafts:
        FORMATS[format].load().write(opened, target, drafts)
    return drafts.outputs


def open_either(folder: UPath) -> StoredModel | StoredCorpus:
    if (model_folder(folder) / "model.json").exists():
        return StoredModel.open(folder)
    if (folder / "corpus.json").exists():
        return StoredCorpus.open(folder)
    raise InputError(f"{folder} is neither a gibbsflow model nor a corpus.")
