"""Small corpora on 1 to 16 threads, as a Markdown table: `gf.LDA` beside tomotopy and topica.

    python benchmarks/threads.py [sotu] [20news] [-k 20] [--sweeps 100] [--threads 4] [-o threads.json]

All run a plain chain on the same word ids, and learn their priors. A tenth of the documents is held out.
The times of gibbsflow are of the whole `fit`, once compiled. The peers' leave out adding the documents.
"""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix

import gibbsflow as gf
from common import SHARED, Record, print_table, yardstick
from cpu import THREADS, add_documents, bagged, seconds_of, spelled, tomotopy_counts

CORPORA = {"sotu": "sotu.csv.gz", "20news": "20news.parquet"}


def tokens_of(corpus: gf.Corpus) -> csr_matrix:
    """An entry for each token, in its place."""
    documents = list(corpus)
    starts, words = np.cumsum([0, *map(len, documents)]), np.concatenate(documents)
    return csr_matrix(
        (np.ones(len(words), np.int32), words, starts), (len(documents), len(corpus.vocabulary))
    )


def split_corpus(source: Path, **settings: Any) -> tuple[csr_matrix, Any, pa.Table]:
    """The training tokens, the yardstick's corpus of the tenth that is held out, and the kept columns."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = gf.prepare(source, Path(folder, "corpus"), text_column="text", test_fraction=0.1, **settings)
        tokens, held_out = tokens_of(corpus), tokens_of(gf.Corpus(corpus.path / "test"))
        kept = pq.read_table(Path(folder, "corpus/documents")).drop_columns("words")
    return (
        tokens,
        yardstick().Corpus(held_out.indptr.astype(np.int64), held_out.indices, tokens.shape[1]),
        kept,
    )


class Fit(NamedTuple):
    seconds: float
    counts: np.ndarray
    """(words, topics)"""
    alpha: float
    beta: float
    top_topics: Callable[[], np.ndarray]
    """Those of the documents that have words."""

    def perplexity(self, test: Any) -> float:
        counts = np.ascontiguousarray(np.rint(self.counts), np.int32)
        return yardstick().held_out_perplexity(test, counts, float(self.alpha), float(self.beta))


def gibbsflow_run(
    tokens: csr_matrix,
    topics: int,
    sweeps: int,
    threads: int,
    seed: int = 0,
    no_merge: bool = True,
    device: str = "cpu",
) -> Fit:
    model = gf.LDA(
        topics, max_iter=sweeps, no_merge=no_merge, n_jobs=threads, random_state=seed, device=device
    )
    bags = bagged(tokens)
    seconds = seconds_of(lambda: model.fit(bags))
    alpha, beta, has_words = model.doc_topic_prior_.mean(), model.topic_word_prior_, np.diff(bags.indptr) > 0
    return Fit(
        seconds, model.components_.T - beta, alpha, beta, lambda: model.transform(bags)[has_words].argmax(1)
    )


def tomotopy_run(tokens: csr_matrix, topics: int, sweeps: int, threads: int, seed: int = 1) -> Fit:
    import tomotopy

    def top_topics() -> np.ndarray:
        return np.array([document.get_topic_dist().argmax() for document in model.docs])

    model = tomotopy.LDAModel(k=topics, seed=seed)
    add_documents(model, tokens)
    seconds = seconds_of(lambda: model.train(sweeps, workers=threads))
    return Fit(seconds, tomotopy_counts(model, tokens.shape[1]), np.mean(model.alpha), model.eta, top_topics)


def topica_run(tokens: csr_matrix, topics: int, sweeps: int, threads: int, seed: int = 13) -> Fit:
    """By default it would learn no priors in its first 200 sweeps, and make 125 more to average them."""
    import topica

    corpus = topica.Corpus.from_documents(list(spelled(tokens)))
    model = topica.LDA(topics, optimize_interval=10, burn_in=0, num_threads=threads, seed=seed)
    only_sweeps = {"num_samples": 1, "sample_interval": 0, "keep_theta_draws": False, "check_every": 0}
    seconds = seconds_of(lambda: model.fit(corpus, iters=sweeps, progress=False, **only_sweeps))
    # It gives only smoothed probabilities, from which the counts follow.
    alpha, words = np.array(model.alpha), np.array(model.vocabulary, int)
    totals = (model.doc_topic * (np.array(model.doc_lengths)[:, None] + alpha.sum()) - alpha).sum(axis=0)
    counts = np.zeros((tokens.shape[1], topics))
    counts[words] = model.topic_word.T * (totals + len(words) * model.beta) - model.beta
    return Fit(seconds, counts, alpha.mean(), model.beta, lambda: model.doc_topic.argmax(1))


TOOLS = {"gibbsflow": gibbsflow_run, "tomotopy": tomotopy_run, "topica": topica_run}


def table_row(corpus: str, tool: str, speeds: list[float], scores: list[float]) -> list[str]:
    """The best speed is in bold."""
    cells = [("**{:.1f}**" if each == max(speeds) else "{:.1f}").format(each / 1e6) for each in speeds]
    extremes = dict.fromkeys(f"{score:,.0f}" for score in (min(scores), max(scores)))
    return [corpus, tool, *cells, " to ".join(extremes)]


@click.command(help=__doc__)
@click.argument("corpora", nargs=-1, type=click.Choice(list(CORPORA)))
@click.option("-k", "--topics", default=20, show_default=True)
@click.option("--sweeps", default=100, show_default=True)
@click.option("--threads", multiple=True, default=THREADS, show_default=True)
@click.option("--tool", "tools", multiple=True, default=list(TOOLS), type=click.Choice(list(TOOLS)))
@click.option("-o", "--output", default="threads.json", show_default=True)
def main(
    corpora: list[str], topics: int, sweeps: int, threads: list[int], tools: list[str], output: str
) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    record, rows = Record(output), []
    for name in corpora or CORPORA:
        tokens, test, _ = split_corpus(SHARED / "data" / CORPORA[name])
        gibbsflow_run(tokens[:500], topics, 30, max(threads))
        for tool in tools:
            speeds, scores = [], []
            for each in threads:
                fit = TOOLS[tool](tokens, topics, sweeps, each)
                speed, score = tokens.nnz * sweeps / fit.seconds, fit.perplexity(test)
                record.add(
                    tool, corpus=name, topics=topics, threads=each, tokens_per_second=speed, perplexity=score
                )
                speeds.append(speed)
                scores.append(score)
            rows.append(table_row(name, tool, speeds, scores))
    print_table(["M tokens/s, by threads", "Tool", *map(str, threads), "Perplexity"], rows)


if __name__ == "__main__":
    main()
