import itertools

import numpy as np
import pytest

import gibbsflow as gf
from gibbsflow._preparing import parts
from gibbsflow._training import capacity, config, merging, monitor
from knowing import KEPT, known_documents

TOPICS, WORDS_EACH = 5, 20


def planted_documents(count, seed, length=40):
    """Topic t owns the words `t0` to `t19`, with `t` a letter. A document mixes a few topics."""
    rng = np.random.default_rng(seed)
    names = np.array([f"{'abcde'[t]}{w}" for t in range(TOPICS) for w in range(WORDS_EACH)])
    within = 1 / np.arange(2, WORDS_EACH + 2)
    mixes = rng.dirichlet([0.3, 0.2, 0.2, 0.1, 0.1], count)
    chances = np.einsum("dt,w->dtw", mixes, within / within.sum()).reshape(count, -1)
    return [rng.choice(names, rng.integers(0, 2 * length), p=row).tolist() for row in chances]


@pytest.fixture(scope="session")
def planted():
    return planted_documents


@pytest.fixture(scope="session")
def prepare(client, tmp_path_factory):
    def make(documents, **settings):
        settings = {"min_df": 0, "max_df": 1.0, "stop_words": "none"} | settings
        return gf.prepare(documents, tmp_path_factory.mktemp("corpus") / "corpus", client=client, **settings)

    return make


@pytest.fixture(scope="session")
def corpus(prepare):
    return prepare(planted_documents(600, 0))


@pytest.fixture(scope="session")
def in_parts(prepare):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PART_TOKENS", 3000)
        corpus = prepare(planted_documents(500, 1))
    assert len(corpus._stored.parts) > 5
    return corpus


@pytest.fixture(scope="session")
def known(prepare):
    """A corpus in several parts, with covariates, labels and vectors."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PART_TOKENS", 2000)
        return prepare(known_documents(400), keep_column=KEPT)


@pytest.fixture(params=["waiting", "lagging"])
def schedule(request, monkeypatch):
    """The second is how a large corpus trains: with late changes, and in several slabs."""
    if request.param == "lagging":
        monkeypatch.setattr(config, "LAGGING_TOKENS", 0)
        monkeypatch.setattr(capacity, "_SLAB_TOKENS", {"cpu": 8000, "gpu": 8000})


@pytest.fixture
def early_learning(monkeypatch):
    """Priors are learned, and held-out documents scored, after every 4 iterations, so runs can be short."""
    monkeypatch.setattr(config, "LEARN_FROM", 4)
    monkeypatch.setattr(config, "CHECK_EVERY", 4)
    monkeypatch.setattr(monitor, "CHECK_EVERY", 4)


@pytest.fixture
def early_merging(monkeypatch):
    """A chain starts with twice its topics and merges three times, so 9 iterations are enough."""
    for name, value in {"START_FACTOR": 2, "SMOOTH_UNTIL": 2, "ROUNDS": range(3, 6), "SETTLING": 4}.items():
        monkeypatch.setattr(merging, name, value)


@pytest.fixture
def train(client, corpus, tmp_path):
    """Trains on one worker, into a new folder, unless told otherwise."""
    numbers = itertools.count()

    def run(source=corpus, output=None, **settings):
        settings = {"topics": TOPICS, "iterations": 30, "seed": 1, "workers": 1, "device": "cpu"} | settings
        return gf.train(source, tmp_path / (output or f"model-{next(numbers)}"), client=client, **settings)

    return run


@pytest.fixture(scope="session")
def same():
    """Asserts that two models have the same counts, priors and mixtures."""
    import pyarrow.parquet as pq

    def check(one, other):
        for name in "word_topic.parquet", "document_topics", "assignments":
            assert pq.read_table(one.path / name).equals(pq.read_table(other.path / name)), name
        assert one._stored.manifest.priors == other._stored.manifest.priors

    return check
