"""A trained model as users see it."""

import operator
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from gibbsflow._analysis import document_search as rows
from gibbsflow._analysis.ranking import best_words
from gibbsflow._errors import InputError
from gibbsflow._locations import Location, locate
from gibbsflow._output.explanation import explanation
from gibbsflow._output.notebook import readable
from gibbsflow._output.report.page import notebook_html
from gibbsflow._settings.reading import Reading
from gibbsflow._store.files import read_table
from gibbsflow._store.manifests import ModelManifest
from gibbsflow._store.mixtures import weights
from gibbsflow._store.model import StoredModel
from gibbsflow._store.subtopic_view import SubtopicView

if TYPE_CHECKING:  # These load Numba and Dask, which a model that is only read does not need.
    from distributed import Client

    from gibbsflow._inference.scorer import Scorer
    from gibbsflow._inference.subtopics import SubtopicScorer
    from gibbsflow._preparing.encode import Encoder


def load(path: Location) -> "Model":
    """Open the model that `train` wrote at `path`, or the one in the folder of a `run`."""
    return Model(path)


class Model:
    """Topics and the mixtures of the training documents, read from disk as they are needed.

    Tables are Arrow's, and `.to_pandas()` converts them. Where a topic is asked for, its name will do.
    A topic that `edit` merged away or dropped has no row in a table, and zeros at its number in a matrix.

    It stays one model if a later run replaces its folder: it answers from what it has read, and raises
    InputError for the rest.
    """

    __module__ = "gibbsflow"  # A pickle then names it as users do, wherever this file lies.

    def __init__(self, path: Location | StoredModel) -> None:
        self._stored = path if isinstance(path, StoredModel) else StoredModel.open(path)
        self.path = self._stored.path
        # Read the small tables now, so that they still answer after a later run replaces the folder.
        for table in ("topics", "unedited_topics", "subtopics", "vocabulary", "history"):
            getattr(self._stored, table)

    def __repr__(self) -> str:
        manifest, topics = self._stored.manifest, len(self._stored.mapping.numbers)
        sizes = f"{topics:,} topics, {manifest.words:,} words, {manifest.documents:,} documents"
        return f"<Model at {self.path}: {sizes}>"

    def _repr_html_(self) -> str:
        return notebook_html(self._stored)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_manifest": self._stored.manifest.as_json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.path = state["path"]
        manifest = ModelManifest.from_json(state["_manifest"], self.path / "model.json")
        self._stored = StoredModel(self.path, manifest)

    @property
    def topics(self) -> pa.Table:
        """`topic`, `share`, `alpha`, `words`, `name`, `moved`, `documents`, `label` and `description`."""
        return readable(self._stored.topics)

    @property
    def subtopics(self) -> pa.Table:
        """`subtopic`, its `topic`, `share`, `words`, `name`, `documents`, `label` and `description`."""
        if self._stored.subtopics is None:
            raise AttributeError(f"The model at {self.path} was trained without subtopics.")
        return readable(self._stored.subtopics, self._stored.topics)

    @property
    def vocabulary(self) -> pa.Table:
        """`word_id`, `word`, `count` and `documents`, a row for each word, in id order."""
        return readable(self._stored.vocabulary)

    @property
    def history(self) -> pa.Table:
        """A row for each iteration of training."""
        return readable(self._stored.history)

    @property
    def document_topics(self) -> pa.Table:
        """`id`, `tokens`, `top_topic`, `topics`, `weights` and kept columns, a row for each document."""
        return readable(pa.concat_tables(self._stored.document_parts()))

    @property
    def coefficients(self) -> pa.Table:
        """`topic`, `term` and `coefficient`: how the covariates move the logarithm of a document's alpha.

        A merged topic has none, as its alpha is a sum.
        """
        if "coefficients.parquet" not in self._stored.manifest.files:
            raise AttributeError(f"The model at {self.path} was trained without covariates.")
        with self._stored.reading(names=False):
            table = read_table(self._stored.folder / "coefficients.parquet")
        members = self._stored.mapping.summed(np.ones(self._stored.size))
        return readable(table.filter(members[table["topic"].to_numpy()] == 1))

    @property
    def word_topic(self) -> csr_array:
        """How many tokens of each word each topic holds: (words, topics)."""
        return self._stored.word_topic

    @property
    def word_probabilities(self) -> np.ndarray:
        """Each topic's distribution over the words: (topics, words)."""
        smoothed = self.word_topic.T.toarray(order="C") + self._stored.priors.beta
        smoothed /= smoothed.sum(axis=1, keepdims=True)
        smoothed[np.setdiff1d(np.arange(len(smoothed)), self._stored.mapping.numbers)] = 0
        return smoothed

    @property
    def mixtures(self) -> csr_array:
        """The training documents' weights: (documents, topics). An empty document has a row of zeros."""
        parts = self._stored.document_parts(["topics", "weights"])
        return vstack([weights(part, self._stored.size) for part in parts], format="csr").sorted_indices()

    def top_words(
        self,
        topic: int | str | None = None,
        n: int = 10,
        *,
        relevance: float = 1.0,
        by: str | None = None,
        date_order: str | None = None,
        client: "Client | None" = None,
    ) -> pa.Table:
        """`word`, `count` and `probability` of a topic's best words, or of each `topic` if none is given.

        `relevance` is LDAvis's lambda: 1 ranks by probability, and less favours the topic's own words.

        `by` is a kept column. Each of its groups or periods then has its own best words, and a low
        `relevance` favours those that the others use less in this topic. That reads the model's corpus, on
        the `client`'s cluster if there is one. `date_order` is by default the one that the job was given.
        """
        if not 0 <= relevance <= 1:
            raise InputError(f"relevance cannot be {relevance}: it should be from 0 to 1.")
        stored, most = self._stored, _count(n)
        numbers = stored.mapping.numbers if topic is None else np.array([self._number(topic)])
        keys = pa.table({"topic": numbers.astype(np.int32)})
        if by is None:
            counts = stored.word_topic.T.tocsr()[numbers]
            overall = stored.word_topic.sum(axis=1)[counts.indices]
        else:
            from gibbsflow._analysis.words_by_group import count_by
            from gibbsflow._jobs.date_order import date_order_of

            keys, counts, overall = count_by(stored, numbers, by, date_order or date_order_of(stored), client)
        found = best_words(stored, keys, counts, overall, relevance, most)
        return readable(found if topic is None else found.drop_columns("topic"))

    def top_documents(
        self, topic: int | str | None = None, n: int = 10, *, subtopic: int | str | None = None
    ) -> pa.Table:
        """The rows of `document_topics` in which a topic, or a sub-topic, weighs most, with that `weight`."""
        model, given = (self, topic) if subtopic is None else (self._subtopic_view, subtopic)
        if given is None or None not in (topic, subtopic):
            raise InputError("Give either a topic or a subtopic.")
        wanted = np.arange(model._stored.size) == model._number(given)
        return readable(rows.heaviest(self._stored.document_parts(), wanted, _count(n), model._stored.level))

    def neighbours(self, document: Any, n: int = 10) -> pa.Table:
        """The rows of `document_topics` nearest to a document, with their Hellinger `distance`.

        `document` is the id of a training document, which is then left out, or a mixture from `infer`.
        """
        if np.ndim(document):
            own, mixture = -1, rows.checked_mixture(document, self._stored.size)
        else:
            own, mixture = rows.find(
                self._stored.document_parts(["id", "topics", "weights"]), document, self._stored.size
            )
        return readable(rows.nearest(self._stored.document_parts(), mixture, _count(n), own))

    def infer(self, documents: Any, *, words_only: bool = False, subtopics: bool = False) -> np.ndarray:
        """The mixtures of new documents, (documents, topics), worked out in this process.

        `documents` are texts, lists of tokens, a table or a sparse matrix of counts. A document with no
        known word gets a row of zeros. With covariates or an embedding column, give a table that has them.
        With `words_only`, neither those nor the vectors of `embed` are needed or used.
        With `subtopics`, the columns are the sub-topics.
        """
        model, mapping = self._by_words if words_only else self, self._stored.mapping
        encoded = model._encoded(documents)
        unedited = model._scorer.dense(encoded)
        mixtures = mapping.mixtures(unedited)
        if not subtopics:
            return mixtures
        # Rows store their weights as float32, and the same document must get the same sub-topics.
        listed = csr_array(unedited.astype(np.float32))
        shares = self._subtopic_scorer.weights(listed, encoded["words"], "The input")
        return mapping.subtopic_mixtures(shares.toarray(), mixtures.any(axis=1))

    def explain(self, text: str | list[str], *, words_only: bool = False) -> pa.Table:
        """`word`, its likeliest `topic` in this text, and that topic's `probability`, a row for each token.

        `text` is one text, or its list of tokens. Stop words have no row. An unknown word has nulls, and one
        of a dropped topic has a null `topic`. A notebook shows the words in colour, with the text's mixture.
        """
        from gibbsflow._inference.word_topics import likeliest_topics

        if not (isinstance(text, str | list) and all(isinstance(each, str) for each in text)):
            raise InputError("explain takes one text, or its list of tokens.")
        model, stored = self._by_words if words_only else self, self._stored
        unedited = model._scorer.dense(model._encoded([text]))
        words, ids = model._encoder.tokens(text)
        known = ids.drop_null().to_numpy()
        found = likeliest_topics(stored, csr_array(unedited), np.zeros_like(known), known)
        [mixture] = stored.mapping.mixtures(unedited)
        table = explanation(words, np.array(ids.is_valid()), *found, mixture)
        return readable(table, stored.topics.filter(mixture[stored.mapping.numbers] > 0))

    def save(self, output: Location, *, force: bool = False) -> "Model":
        """Copy the model, its corpus and its report to the folder `output`, laid out as `run` leaves them.

        Returns the copy, which `load(output)` opens too. Earlier results in that folder are replaced, but
        their names, edits and nights only with `force`.
        """
        from gibbsflow._jobs.save import save_job

        return Model(save_job(self._stored, locate(output), force))

    def _encoded(self, documents: Any) -> pa.Table:
        from gibbsflow._inference.inputs import naming_prior_columns, with_model_columns

        with naming_prior_columns(self._stored):
            return self._encoder.encode(documents, with_model_columns(self._stored, Reading()))

    @cached_property
    def _subtopic_view(self) -> "Model":
        return Model(SubtopicView.of(self._stored))

    @cached_property
    def _subtopic_scorer(self) -> "SubtopicScorer":
        from gibbsflow._inference.subtopics import SubtopicScorer

        return SubtopicScorer(self._stored, "cpu", os.cpu_count() or 1)

    @cached_property
    def _by_words(self) -> "Model":
        from gibbsflow._inference.priors.kinds import with_words_only

        stored = with_words_only(self._stored)
        return self if stored is self._stored else Model(stored)

    @cached_property
    def _encoder(self) -> "Encoder":
        from gibbsflow._inference.priors.kinds import prior_of
        from gibbsflow._preparing.encode import Encoder

        with self._stored.reading(names=False):
            texts = prior_of(self._stored).embedder is not None
            return Encoder(self._stored.folder, self._stored.manifest.text, texts)

    @cached_property
    def _scorer(self) -> "Scorer":
        from gibbsflow._inference.scorer import Scorer

        return Scorer.of(self._stored, "cpu")

    def _number(self, topic: int | str) -> int:
        if isinstance(topic, str):
            names = self.topics["name"].to_pylist()
            if (found := names.count(topic)) != 1:
                noun = self._stored.level.noun
                raise InputError(f"{found or 'No'} {noun}s are named {topic!r}. Give the {noun}'s number.")
            return int(self._stored.mapping.numbers[names.index(topic)])
        self._stored.check_topic(operator.index(topic))
        return int(topic)


def stored_model(model: Model | Location) -> StoredModel:
    """A `Model` stays the one that was opened, so a folder that has since been replaced is noticed."""
    return model._stored if isinstance(model, Model) else StoredModel.open(model)


def _count(n: int) -> int:
    if operator.index(n) < 1:
        raise InputError(f"n cannot be {n}: it should be 1 or more.")
    return n
