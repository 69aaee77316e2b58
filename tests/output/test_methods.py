"""The methods paragraph says what was done to each kind of model, and nothing that was not."""

from pathlib import Path

import pytest

import gibbsflow as gf
from nights import SETTINGS, THEMES, write_night

ROOT = Path(__file__).parents[2]
SAID = {
    "format-1/model": [
        "20 documents",
        "stemmer 'english'",
        "beyond the commonest 60",
        "260 tokens, and a vocabulary of 60 words",
        "gibbsflow 0.1.0 and the seed 0.",
        "It made 25 sweeps",
        "topic proportions by Gibbs sampling.",
        "20% of the documents were held out of training. So the topics rest on 220",
        "(beta) was learned, and ended at 0.268",
    ],
    "format-1-run/model": ["(alpha) was fixed at 0.1 for each topic"],  # 12 sweeps end before any learning.
    "format-2/covariates": ["given as tokens", "covariates group + bs(x, df=4)"],
    "format-2/embeddings": ["embedding in the column 'vector'"],
    "format-2/labels": ["5 labels", "merged topics 1 and 0, and dropped topic 2, which left 4 topics"],
    "format-3/model": ["and boilerplate, put in lower case", "English list", "Only one copy"],
}


@pytest.mark.parametrize("stored", SAID)
def test_the_models_of_every_release(stored):
    paragraph = gf.methods(ROOT / "tests/fixtures" / stored)
    assert [each for each in SAID[stored] if each not in paragraph] == []
    others = {each for name in SAID.keys() - {stored} for each in SAID[name][-1:]}
    assert [each for each in others if each in paragraph] == []


def test_choices_of_documents_and_words_are_given_without_paths(client, command, tmp_path):
    (tmp_path / "secret.txt").write_text("any1\n")
    settings = {"sample": 0.9, "sample_seed": 4, "passage_length": 20, "min_df": 0.05, "max_df": 20}
    settings |= {"stop_words": tmp_path / "secret.txt", "tokenizer": "whitespace", "keep_case": True}
    settings |= {"seed": 7, "fixed_priors": True, "alpha": 0.3, "seed_words": {"Pears": ["fruit1", "fruit2"]}}
    settings |= {"incremental": False, "workers": 1}
    model = gf.run(write_night(tmp_path, 1), tmp_path / "out", client=client, **SETTINGS | settings)
    rows = model.document_topics.to_pandas()
    assert (
        command("methods", tmp_path / "out").strip()
        == gf.methods(model)
        == (
            "We took a random 90% of the input and cut the documents into passages of at most 20 tokens "
            "(seed 4). "
            f"The corpus has {len(rows)} passages. The text was split at white space. "
            "We removed the stop words of a list that we chose. "
            "We dropped the words that were in fewer than 5% of the documents, or in more than 20 documents. "
            f"That left {rows.tokens.sum():,} tokens, and a vocabulary of {len(model.vocabulary)} words. "
            "We fitted latent Dirichlet allocation (LDA) with 3 topics by collapsed Gibbs sampling, "
            f"using gibbsflow {gf.__version__} and the seed 7. "
            "The sampler is data-parallel, and so approximate: it updates the counts in batches. "
            "It made 12 sweeps over the corpus. "
            "Seed words steered 1 of the topics. The documents' Dirichlet prior (alpha) was fixed at 0.3 for "
            "each topic. The words' Dirichlet prior (beta) was fixed at 0.01. "
            "With the topics fixed, we then estimated each document's topic proportions by collapsed "
            "variational inference (CVB0; Asuncion et al., 2009)."
        )
    )
    assert command("methods", model.path, "--json") == {"methods": gf.methods(model)}


def test_nights_a_window_and_a_warm_start(client, tmp_path):
    settings = SETTINGS | {"window": "6d", "time_column": "date", "add_topics": 1, "min_df": 3, "workers": 1}
    for night in range(1, 5):
        write_night(tmp_path / "inbox", night, THEMES * 50 + ["moon"] * 25 * (night == 4), days=2)
        model = gf.run(tmp_path / "inbox", tmp_path / "out", client=client, **settings)
    paragraph = gf.methods(model)
    assert "with 4 topics" in paragraph and "The updates added 1 of the topics." in paragraph
    assert f"3 incremental updates. The last made {len(model.history)} sweeps" in paragraph
    assert (
        f"window of 6d, from 2024-01-04, counted. So the topics rest on {model.word_topic.sum():,}"
        in paragraph
    )

    again = {"start_from": model, "iterations": 5, "workers": 1}
    paragraph = gf.methods(gf.train(tmp_path / "out/corpus", tmp_path / "warm", client=client, **again))
    assert "an earlier model. It made 5 sweeps" in paragraph and "window" not in paragraph
    names = iter("ABCD")
    gf.name(model, llm=lambda _: f'{{"name": "{next(names)}", "description": "Words."}}')
    assert gf.methods(gf.edit(model.path, name={0: "Mine"})).endswith(
        "A language model named 3 of the topics."
    )


def test_the_citation_is_of_this_release():
    assert f"\nversion: {gf.__version__}\n" in (ROOT / "CITATION.cff").read_text()
