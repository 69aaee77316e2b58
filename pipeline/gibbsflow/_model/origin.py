"""The corpus that a model was trained on, and the topics that its tokens were left with."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._corpus.corpus import Corpus
from gibbsflow._errors import InputError
from gibbsflow._model.model import Model
from gibbsflow._storage.files import locate, read_table
from gibbsflow._training.checkpoint import File


def trained_on(model: Model, corpus: Corpus) -> bool:
    return corpus._manifest["fingerprint"] == model._manifest["corpus"]["fingerprint"]


def training_corpus(model: Model) -> Corpus | None:
    """Beside the model, as `run` leaves it, or where it was. None if it has gone or changed."""
    for path in (model.path.parent / "corpus", model._manifest["corpus"]["path"]):
        try:
            if trained_on(model, corpus := Corpus(locate(path))):
                return corpus
        except InputError:
            continue
    return None


def assignments(model: Model, first: int, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the documents from `first` on were trained on, and the topics of those ones' tokens."""
    chunks = [
        read_table(file.path(model.path))["topics"][
            max(first - file.first, 0) : first + len(lengths) - file.first
        ]
        for file in map(File._make, model._manifest["assignments"])
        if first - file.documents < file.first < first + len(lengths)
    ]
    lists = pa.chunked_array([array for chunk in chunks for array in chunk.chunks], pa.list_(pa.uint16()))
    sizes = pc.list_value_length(lists).to_numpy()
    if len(sizes) != len(lengths) or ((sizes != lengths) & (sizes > 0)).any():
        raise InputError(
            f"{model.path / 'assignments'} does not match the corpus. Restore it, or train again."
        )
    return sizes > 0, pc.list_flatten(lists).to_numpy()
