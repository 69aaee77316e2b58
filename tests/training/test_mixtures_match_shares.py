"""The documents' mixtures, weighted by their tokens, add up to the topics' shares."""

from functools import cache
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import gibbsflow as gf
from sampling import zipf_words

THEMES, WORDS_EACH, COMMON_WORDS = 6, 15, 10
SHAPES = {"short": (600, 8), "long": (200, 100)}
PRIORS = {
    "common": {},
    "covariates": {"covariates": "group"},
    "labels": {"label_column": "label"},
    "embeddings": {"embedding_column": "vector"},
}


def planted_table(shape, is_pure, seed=0):
    """A tenth of the tokens are words that all themes share. Some documents of two themes have labels."""
    rng, (count, length) = np.random.default_rng(seed), SHAPES[shape]
    owned = np.kron(np.eye(THEMES), rng.dirichlet(np.full(WORDS_EACH, 3.0)))
    phi = np.hstack([0.9 * owned, np.full((THEMES, COMMON_WORDS), 0.1 / COMMON_WORDS)])
    theta = rng.dirichlet(np.full(THEMES, 0.1), count)
    leading = theta.argmax(axis=1)
    theta = np.eye(THEMES)[leading] if is_pure else theta
    words = np.char.add("w", np.arange(phi.shape[1]).astype(str))
    is_labelled = (leading < 2) & (rng.random(count) < 0.3)
    return pa.table(
        {
            "text": [rng.choice(words, 1 + rng.poisson(length - 1), p=row).tolist() for row in theta @ phi],
            "group": np.where(rng.random(count) < 0.2 + 0.1 * leading, "treated", "control"),
            "label": pa.array(np.char.add("t", leading.astype(str)), mask=~is_labelled),
            "vector": (theta + rng.normal(0, 0.2, theta.shape)).tolist(),
        }
    )


@pytest.fixture(scope="module")
def planted_corpus(prepare):
    @cache
    def make(shape, is_pure):
        table = planted_table(shape, is_pure)
        return table, prepare(table, keep_column=["group", "label", "vector"])

    return make


def check(model, mixtures):
    shares, tokens = model.topics["share"].to_numpy(), model.document_topics["tokens"].to_numpy()
    assert np.abs(tokens @ mixtures / tokens.sum() - shares).sum() / 2 < 0.05
    assert not mixtures[:, shares == 0].any()


def cases():
    """The quick ones are plain LDA's, and the hardest one for each other prior."""
    for case in product(PRIORS, SHAPES, ["pure", "mixed"], [3, 40]):
        is_quick = case[0] == "common" or case[1:] == ("short", "pure", 40)
        yield pytest.param(*case, marks=[pytest.mark.slow] * (not is_quick))


@pytest.mark.parametrize(("prior", "shape", "purity", "topics"), list(cases()))
def test_with_too_few_topics_and_too_many(planted_corpus, train, prior, shape, purity, topics):
    table, corpus = planted_corpus(shape, purity == "pure")
    model = train(corpus, topics=topics, iterations=300, **PRIORS[prior])
    check(model, model.mixtures.toarray())
    check(model, model.infer(table))


@pytest.mark.parametrize("topics", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_tickets_of_which_many_are_alike(shared, client, tmp_path, topics):
    model = gf.run(shared / "data" / "tickets.csv.gz", tmp_path, topics=topics, client=client, workers=1)
    check(model, model.mixtures.toarray())


@pytest.mark.parametrize("shape", SHAPES)
def test_a_tiny_fixed_alpha_that_says_nothing_of_the_shares(planted_corpus, train, shape):
    model = train(planted_corpus(shape, True)[1], topics=40, iterations=300, alpha=0.001, fixed_priors=True)
    check(model, model.mixtures.toarray())


def repeated_texts(name):
    rng, words = np.random.default_rng(0), np.char.add("w", np.arange(200).astype(str))
    if name == "five texts":
        return rng.choice(words, (5, 12)).tolist() * 400
    return words[zipf_words([2000], 30), None].tolist()


@pytest.mark.parametrize("name", ["five texts", "one-word answers"])
@pytest.mark.parametrize("topics", [20, pytest.param(50, marks=pytest.mark.slow)])
def test_texts_that_are_repeated_hundreds_of_times(prepare, train, name, topics):
    model = train(prepare(pa.table({"text": repeated_texts(name)})), topics=topics, iterations=300)
    check(model, model.mixtures.toarray())


@pytest.mark.parametrize("topics", [20, pytest.param(50, marks=pytest.mark.slow)])
def test_contracts_from_a_few_templates(shared, client, tmp_path, topics):
    model = gf.run(
        shared / "data" / "faults" / "contracts.csv", tmp_path, topics=topics, client=client, workers=1
    )
    check(model, model.mixtures.toarray())


def test_a_warm_start_finds_the_topics_of_short_documents(planted_corpus, train):
    corpus = planted_corpus("short", True)[1]
    earlier = train(corpus, topics=40, iterations=300)
    later = train(corpus, topics=40, iterations=1, start_from=earlier.path)
    assert np.abs(earlier.topics["share"].to_numpy() - later.topics["share"].to_numpy()).sum() / 2 < 0.15
