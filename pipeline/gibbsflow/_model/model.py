"""A trained model on disk."""

import operator
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from gibbsflow._errors import InputError
from gibbsflow._model import documents as rows
from gibbsflow._model.cells import as_matrix, from_columns
from gibbsflow._storage.files import Location, locate, read_manifest, read_table
from gibbsflow_kernels.layout import Cells
from gibbsflow_kernels.priors import Priors

if TYPE_CHECKING:
    from gibbsflow._corpus.encode import Encoder
    from gibbsflow._inference.scorer import Scorer


def load(path: Location) -> "Model":
    """Open the model that `train` wrote at `path`."""
    return Model(path)


def as_model(model: "Model | Location") -> "Model":
    return model if isinstance(model, Model) else Model(model)


class Model:
    """Topics and the mixtures of the training documents, read from disk as they are needed.

    Tables are Arrow's, and `.to_pandas()` converts them. Where a topic is asked for, its name will do.
    """

    def __init__(self, path: Location) -> None:
        self.path = locate(path)
        self._manifest = read_manifest(self.path, "model")

    def __repr__(self) -> str:
        sizes = ", ".join(f"{self._manifest[name]:,} {name}" for name in ("topics", "words", "documents"))
        return f"<Model at {self.path}: {sizes}>"

    def _repr_html_(self) -> str:
        from gibbsflow._report.summary import notebook_html

        return notebook_html(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_manifest": self._manifest}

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
    def document_topics(self) -> pa.Table:
        """`id`, `tokens`, `top_topic`, `topics`, `weights` and kept columns, a row for each document."""
        return pa.concat_tables(self._document_parts())

    @property
    def word_topic(self) -> csr_array:
        """How many tokens of each word each topic holds: (words, topics)."""
        return as_matrix(self._cells(), self._size).astype(np.int64)

    @property
    def word_probabilities(self) -> np.ndarray:
        """Each topic's distribution over the words: (topics, words)."""
        weights = self.word_topic.T.toarray(order="C") + self._priors.beta
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    @property
    def mixtures(self) -> csr_array:
        """The training documents' weights: (documents, topics). An empty document has a row of zeros."""
        parts = self._document_parts(["topics", "weights"])
        return vstack([rows.weights(part, self._size) for part in parts], format="csr").sorted_indices()

    def top_words(self, topic: int | str, n: int = 10, *, relevance: float = 1.0) -> pa.Table:
        """`word`, `count` and `probability` of a topic's best words.

        `relevance` is LDAvis's lambda: 1 ranks by probability, and less favours the topic's own words.
        """
        if not 0 <= relevance <= 1:
            raise InputError(f"relevance cannot be {relevance}: it should be from 0 to 1.")
        everything, beta = self.word_topic, self._priors.beta
        column = everything[:, [self._number(topic)]].tocoo()
        ids, counts = column.row, column.data
        probability = (counts + beta) / (counts.sum() + everything.shape[0] * beta)
        scores = np.log(probability) - (1 - relevance) * np.log(everything.sum(axis=1)[ids])
        best = np.argsort(-scores, kind="stable")[: _count(n)]
        words = self.vocabulary["word"].take(ids[best])
        return pa.table({"word": words, "count": counts[best], "probability": probability[best]})

    def top_documents(self, topic: int | str, n: int = 10) -> pa.Table:
        """The rows of `document_topics` in which a topic weighs most, with that `weight`."""
        wanted = np.arange(self._size) == self._number(topic)
        return rows.heaviest(self._document_parts(), wanted, _count(n))

    def neighbours(self, document: Any, n: int = 10) -> pa.Table:
        """The rows of `document_topics` nearest to a document, with their Hellinger `distance`.

        `document` is the id of a training document, which is then left out, or a mixture from `infer`.
        """
        if np.ndim(document):
            own, mixture = -1, rows.checked_mixture(document, self._size)
        else:
            own, mixture = rows.find(self._document_parts(["id", "topics", "weights"]), document, self._size)
        return rows.nearest(self._document_parts(), mixture, _count(n), own)

    def infer(self, documents: Any) -> np.ndarray:
        """The mixtures of new documents, (documents, topics), worked out in this process.

        `documents` are texts, lists of tokens, a table or a sparse matrix of counts. A document with no
        known word gets a row of zeros.
        """
        return self._scorer.dense(self._encoder.encode(documents))

    @cached_property
    def _encoder(self) -> "Encoder":
        from gibbsflow._corpus.encode import Encoder

        return Encoder(self.path, self._manifest["text"])

    @cached_property
    def _scorer(self) -> "Scorer":
        from gibbsflow._inference.scorer import Scorer

        return Scorer.of(self, "cpu")

    @property
    def _size(self) -> int:
        return self._manifest["topics"]

    @property
    def _priors(self) -> Priors:
        return Priors(np.array(self._manifest["priors"]["alpha"]), self._manifest["priors"]["beta"])

    def _number(self, topic: int | str) -> int:
        if isinstance(topic, str):
            names = self.topics["name"].to_pylist()
            if (found := names.count(topic)) != 1:
                raise InputError(f"{found or 'No'} topics are named {topic!r}. Give the topic's number.")
            return names.index(topic)
        if not 0 <= operator.index(topic) < self._size:
            raise InputError(f"There is no topic {topic}: they count from 0 to {self._size - 1}.")
        return int(topic)

    def _cells(self) -> Cells:
        """The word-topic counts, a row for each word. Checked, because the kernels trust them."""
        path, words, size = self.path / "word_topic.parquet", self._manifest["words"], self._size
        word, topic, count = (column.to_numpy() for column in read_table(path, ["word_id", "topic", "count"]))
        self._check_unchanged()
        inside = (word >= 0) & (word < words) & (topic >= 0) & (topic < size) & (count > 0)
        if not (inside.all() and (np.diff(word.astype(np.int64) * size + topic) > 0).all()):
            raise InputError(f"{path} does not match {self.path / 'model.json'}. Restore it, or train again.")
        return from_columns(word, topic, count, words)

    def _document_parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        for part in self._manifest["parts"]:
            self._check_unchanged()
            yield read_table(self.path / "document_topics" / part["name"], columns)

    def _check_unchanged(self) -> None:
        """A scheduled job may replace the folder, and one model's counts do not go with another's priors."""
        if read_manifest(self.path, "model")["fingerprint"] != self._manifest["fingerprint"]:
            raise InputError(f"The model at {self.path} was replaced after it was opened. Load it again.")


def _count(n: int) -> int:
    if operator.index(n) < 1:
        raise InputError(f"n cannot be {n}: it should be 1 or more.")
    return n
