"""Covariates and labels on CPU cores, beside tomotopy's DMR and Labeled LDA and beside naive Bayes.

    python benchmarks/priors.py [covariates] [labels] [-o priors.json]

Every tool gets the tokens of gibbsflow's corpus. A time is that of the whole call, once compiled, and
tomotopy has its best thread count. `gpu.py covariates` has the GPU's speed.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tomotopy
from dask.system import CPU_COUNT
from distributed import Client
from scipy.sparse import csr_array
from sklearn.naive_bayes import MultinomialNB

import gibbsflow as gf
from common import SHARED, Record
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine

TOPICS, SWEEPS = 20, 500
FEW_LABELS = 400


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def word_ids(table: pa.Table, model: gf.Model) -> list[np.ndarray]:
    return [np.array(ids, int) for ids in model._encoder.encode(table.select(["text"]))["words"].to_pylist()]


def spelled(ids: np.ndarray) -> list[str]:
    return ids.astype(str).tolist()


def completion_perplexity(documents: list[np.ndarray], phi: np.ndarray, alphas: np.ndarray) -> float:
    """The study's yardstick with an alpha for each document: half of its words predict the other half."""
    rng, total, scored = np.random.default_rng(0), 0.0, 0
    for words, alpha in zip(documents, alphas, strict=True):
        seen = rng.random(len(words)) < 0.5
        columns, theta = phi[:, words[seen]], alpha / alpha.sum()
        for _ in range(30):
            expected = alpha + theta * (columns @ (1 / (theta @ columns)))
            theta = expected / expected.sum()
        total, scored = total + np.log(theta @ phi[:, words[~seen]]).sum(), scored + (~seen).sum()
    return float(np.exp(-total / scored))


def covariates(client: Client, folder: Path, record: Record) -> None:
    """The blog is the covariate, as tomotopy's DMR takes no numbers. Every tenth post is held out."""
    posts = pq.read_table(SHARED / "data/covariates/poliblog5k.parquet")
    is_test = np.arange(len(posts)) % 10 == 0
    train, test = posts.filter(~is_test), posts.filter(is_test)
    corpus = gf.prepare(train, folder / "blogs", keep_column=["blog"], stop_words="none", client=client)
    settings = {"topics": TOPICS, "iterations": SWEEPS, "no_merge": True, "device": "cpu", "client": client}
    gf.train(corpus, folder / "compiling", **settings | {"iterations": 21}, covariates="blog")

    plain, seconds = timed(gf.train, corpus, folder / "plain", **settings)
    unseen = word_ids(test, plain)
    alphas = np.tile(plain.topics["alpha"], (len(test), 1))
    record.add(
        "plain LDA",
        seconds=seconds,
        perplexity=completion_perplexity(unseen, plain.word_probabilities, alphas),
    )

    for sweeps in 100, 200, SWEEPS:
        options = settings | {"iterations": sweeps, "covariates": "blog"}
        model, seconds = timed(gf.train, corpus, folder / f"dmr-{sweeps}", **options)
        alphas = np.exp(model._scorer.features(test).values @ model._stored.priors.weights)
        perplexity = completion_perplexity(unseen, model.word_probabilities, alphas)
        record.add("covariates", sweeps=sweeps, seconds=seconds, perplexity=perplexity)

    for threads in sorted({min(each, CPU_COUNT) for each in (8, 16)}):
        peer = tomotopy.DMRModel(k=TOPICS, seed=1)
        for ids, blog in zip(word_ids(train, model), train["blog"].to_pylist(), strict=True):
            peer.add_doc(spelled(ids), metadata=blog)
        seconds = timed(peer.train, SWEEPS, workers=threads)[1]
        phi = np.zeros_like(model.word_probabilities)
        phi[:, np.array(list(peer.used_vocabs), int)] = [peer.get_topic_word_dist(k) for k in range(TOPICS)]
        alphas = np.array([peer.get_topic_prior(blog) for blog in test["blog"].to_pylist()])
        record.add(
            "tomotopy DMR",
            threads=threads,
            seconds=seconds,
            perplexity=completion_perplexity(unseen, phi, alphas),
        )


def labels(client: Client, folder: Path, record: Record) -> None:
    """Accuracy on the test split of 20 Newsgroups, from all the training labels and from a few hundred."""
    posts = pq.read_table(SHARED / "data/20news.parquet")
    train, test = (posts.filter(pc.field("split") == split) for split in ("train", "test"))
    truth, every_label = test["label"].to_numpy(), train["label"].to_numpy()
    is_coded = np.random.default_rng(0).permutation(len(train)) < FEW_LABELS
    train = train.append_column("few", pa.array(every_label, pa.string(), mask=~is_coded))
    corpus = gf.prepare(train, folder / "news", keep_column=["label", "few"], client=client)

    for column, known in ("label", np.ones(len(train), bool)), ("few", is_coded):
        predicted = {}
        for name, size in ("gibbsflow", {}), ("gibbsflow, no spare topics", {"topics": TOPICS}):
            place = folder / f"{column}-{len(predicted)}"
            model = gf.train(corpus, place, label_column=column, device="cpu", client=client, **size)
            predicted[name] = model.topics["name"].to_numpy()[model.infer(test).argmax(axis=1)]
        seen, unseen = word_ids(train, model), word_ids(test, model)

        def counts(documents: list[np.ndarray]) -> csr_array:
            rows = np.repeat(np.arange(len(documents)), [len(ids) for ids in documents])
            cells = rows.astype("i4"), np.concatenate(documents).astype("i4")
            return csr_array((np.ones(len(rows)), cells), (len(documents), len(corpus.vocabulary)))

        bayes = MultinomialNB(alpha=0.1).fit(counts(seen)[known], every_label[known])
        predicted["naive Bayes"] = bayes.predict(counts(unseen))

        peer = tomotopy.LLDAModel(k=TOPICS, seed=1)
        for ids, label, is_known in zip(seen, every_label, known, strict=True):
            peer.add_doc(spelled(ids), labels=[label] if is_known else [])
        peer.train(SWEEPS)
        mixtures = peer.infer([peer.make_doc(spelled(ids) or ["?"]) for ids in unseen])[0]
        predicted["tomotopy LLDA"] = np.array(list(peer.topic_label_dict))[np.argmax(mixtures, axis=1)]
        record.add(
            "accuracy",
            labelled=int(known.sum()),
            **{name: float(np.mean(each == truth)) for name, each in predicted.items()},
        )


CASES = {case.__name__: case for case in (covariates, labels)}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("-o", "--output", default="priors.json", show_default=True)
def main(cases: tuple[str, ...], output: str) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    record = Record(output)
    with tempfile.TemporaryDirectory() as folder, connect(Machine(device="cpu")) as client:
        for name in cases or CASES:
            CASES[name](client, Path(folder), record)


if __name__ == "__main__":
    main()
