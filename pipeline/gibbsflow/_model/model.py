"""A trained model on disk."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from gibbsflow._errors import InputError
from gibbsflow._storage.files import Location, locate, read_manifest, read_table
from gibbsflow_kernels.layout import Cells, offsets
from gibbsflow_kernels.priors import Priors

if TYPE_CHECKING:
    from gibbsflow._inference.scorer import Scorer


def load(path: Location) -> "Model":
    """Open the model that `train` wrote at `path`."""
    return Model(path)


class Model:
    """Topics and the mixtures of the training documents, read from disk as they are needed."""

    def __init__(self, path: Location) -> None:
        self.path = locate(path)
        self._manifest = read_manifest(self.path, "model")

    @property
    def topics(self) -> pa.Table:
        """`topic`, `share`, `alpha`, `words` (best first), `name` and `moved`, a row for each topic."""
        return read_table(self.path / "topics.parquet")

    @property
    def vocabulary(self) -> pa.Table:
        """`word_id`, `word`, `count` and `documents`, a row for each word, in id order."""
        return read_table(self.path / "vocabulary.parquet")

    @property
    def history(self) -> pa.Table:
        """A row for each iteration of training."""
        return read_table(self.path / "history.parquet")

    @property
    def word_topic(self) -> csr_array:
        """How many tokens of each word each topic holds: (words, topics)."""
        lengths, topics, counts = self._cells()
        parts = counts.astype(np.int64), topics.astype(np.int32), offsets(lengths)
        return csr_array(parts, (len(lengths), self._manifest["topics"]))

    def infer(self, documents: Any) -> np.ndarray:
        """The mixtures of new documents, (documents, topics), worked out in this process.

        `documents` are texts, lists of tokens, a table or a sparse matrix of counts. A document with no
        known word gets a row of zeros.
        """
        return self._scorer.dense(self._scorer.encoder.encode(documents))

    @cached_property
    def _scorer(self) -> "Scorer":
        from gibbsflow._inference.scorer import Scorer

        return Scorer.of(self, "cpu")

    @property
    def _priors(self) -> Priors:
        return Priors(np.array(self._manifest["priors"]["alpha"]), self._manifest["priors"]["beta"])

    def _cells(self) -> Cells:
        """The word-topic counts, a row for each word. Checked, because the kernels trust them."""
        path, words, size = (
            self.path / "word_topic.parquet",
            self._manifest["words"],
            self._manifest["topics"],
        )
        word, topic, count = (column.to_numpy() for column in read_table(path, ["word_id", "topic", "count"]))
        inside = (word >= 0) & (word < words) & (topic >= 0) & (topic < size) & (count > 0)
        if not (inside.all() and (np.diff(word.astype(np.int64) * size + topic) > 0).all()):
            raise InputError(f"{path} does not match {self.path / 'model.json'}. Restore it, or train again.")
        return Cells(np.bincount(word, minlength=words).astype(np.int32), topic.astype(np.uint16), count)
