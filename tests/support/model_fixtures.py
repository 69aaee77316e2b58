"""Planted corpora, and one model that many tests only read."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import families
import gibbsflow as gf
from gibbsflow._cli import main

THEMES = ["fruit", "war", "money"]
WORDS = [f"{theme}{letter}" for theme in THEMES for letter in "abcdefghijkl"]
ODD_IDS = ["=1+1", "007", "two words", "@cmd", "'=x", "plain"]


@pytest.fixture(scope="session")
def draw():
    """Counts from LDA's own story: (documents, words), with topics that overlap a little."""

    def counts(topics, documents=600, words=300, length=60, seed=0):
        random = np.random.default_rng(seed)
        phi = random.dirichlet(np.full(words, 0.05), topics)
        return random.multinomial(length, random.dirichlet(np.full(topics, 0.1), documents) @ phi)

    return counts


@pytest.fixture(scope="session")
def planted(client, tmp_path_factory):
    """Themes with 10, 60 and 30% of the tokens, in three files. Row 5 is empty, and a fifth is held out."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    themes = random.permutation(np.repeat([0, 1, 2], [30, 180, 90]))
    zipf = 1 / np.arange(1, 13) / (1 / np.arange(1, 13)).sum()
    texts = []
    for theme in themes:
        owners = np.where(random.random(30) < 0.1 * random.integers(2), random.choice(themes), theme)
        texts.append(" ".join(WORDS[word] for word in 12 * owners + random.choice(12, 30, p=zipf)))
    texts[5] = "the of"
    ids = ODD_IDS + [f"d{row}" for row in range(len(ODD_IDS), 300)]
    table = pa.table({"id": ids, "text": texts, "theme": np.take(THEMES, themes), "-n": -np.arange(300)})
    for part in range(3):
        pq.write_table(table[100 * part : 100 * part + 100], folder / f"in-{part}.parquet")
    source = str(folder / "in-*.parquet")
    corpus = gf.prepare(source, folder / "corpus", client=client, keep_column=["theme", "-n"], max_df=1.0)
    seeds = {"=fruit": ["fruita"], "war": ["wara"], "2": ["moneya"]}
    settings = {"topics": 3, "iterations": 40, "held_out": 0.2, "seed_words": seeds, "workers": 1}
    model = gf.train(corpus, folder / "model", client=client, **settings)
    return SimpleNamespace(model=model, corpus=corpus, source=source, table=table, texts=texts, themes=themes)


@pytest.fixture
def altered(planted, tmp_path):
    """A copy of the planted model, with other counts (words, topics) or fields of its manifest."""

    def copy(counts=None, **manifest):
        folder = tmp_path / "copy" / "model"
        shutil.copytree(planted.model.path, folder)
        if counts is not None:
            words, topics = np.nonzero(counts)
            cells = {"word_id": words, "topic": topics, "count": counts[words, topics]}
            columns = {name: column.astype(np.int32) for name, column in cells.items()}
            pq.write_table(pa.table(columns), folder / "word_topic.parquet")
        (folder / "model.json").write_text(json.dumps(planted.model._stored.manifest.as_json() | manifest))
        return folder

    return copy


@pytest.fixture
def command(client, capsys):
    """Run the command line in this process, on the shared cluster, and return its standard output."""

    def run(*arguments, status=0):
        cluster = (
            []
            if arguments[0] in ("edit", "explain", "export", "methods", "name", "topics")
            else ["--scheduler", client.scheduler.address]
        )
        capsys.readouterr()
        assert main([*map(str, arguments), *cluster]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture(scope="session")
def data_of():
    """What a report's page is drawn from."""

    def read(path):
        return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"), re.DOTALL)[1])

    return read


@pytest.fixture(scope="session")
def divided_original(client, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("divided"), {"time_column": "date", "group_column": "kind"}
    source = families.write_families(folder / "inbox", 1)
    gf.run(source, folder / "out", client=client, workers=1, **families.SETTINGS, **settings)
    return folder


@pytest.fixture
def divided(divided_original, tmp_path):
    """The folder of a run with three topics of two sub-topics each. Its input is in `inbox`, beside it."""
    return shutil.copytree(divided_original, tmp_path / "divided") / "out"
