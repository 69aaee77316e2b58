"""The CPU table: gibbsflow beside tomotopy, gensim and scikit-learn, on the study's Wikipedia passages.

    python benchmarks/cpu.py [--documents 16000] [--sweeps 100] [-k 20 -k 128 -k 1024] [-o cpu.json]

All get the same word ids, alpha 50/K and beta 0.01, both fixed, and are scored by the same yardstick. Each
peer is first tried on every power of two of threads, and keeps its fastest. The common target is
tomotopy's perplexity after --sweeps. gensim and scikit-learn get --patience times as long to reach it.
Times are those of training alone, without loading, compiling or scoring.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np
from dask.system import CPU_COUNT
from scipy.sparse import csr_matrix

import gibbsflow as gf
from common import Record, benchmark_priors, perplexity, prepare_ids, yardstick

BETA = 0.01
THREADS = sorted({CPU_COUNT, *(1 << power for power in range(CPU_COUNT.bit_length()))})

Trainer = tuple[Callable[[], object], Callable[[], np.ndarray]]
"""A call that does some training, and one that gives the (words, topics) counts so far."""


def spelled(counts: csr_matrix) -> Iterator[list[str]]:
    """Each document that has words, with its word ids as strings."""
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    return (names[words].tolist() for words in np.split(counts.indices, counts.indptr[1:-1]) if len(words))


def add_documents(model: Any, counts: csr_matrix) -> None:
    """Give a model of tomotopy's these word ids, and their first topics."""
    for words in spelled(counts):
        model.add_doc(words)
    model.train(0)


def tomotopy_counts(model: Any, words: int) -> np.ndarray:
    table = np.zeros((words, model.k), np.float32)
    weights = [model.get_topic_word_dist(topic, normalize=False) for topic in range(model.k)]
    table[np.array(list(model.used_vocabs), int)] = np.rint(np.transpose(weights) - model.eta)
    return table


def tomotopy_trainer(counts: csr_matrix, topics: int, threads: int, sweeps: int) -> Trainer:
    import tomotopy

    model = tomotopy.LDAModel(k=topics, alpha=50 / topics, eta=BETA, seed=1)
    model.optim_interval = 0
    add_documents(model, counts)
    return lambda: model.train(sweeps, workers=threads), lambda: tomotopy_counts(model, counts.shape[1])


def gensim_trainer(counts: csr_matrix, topics: int, threads: int) -> Trainer:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel, LdaMulticore

    bags, words = list(Sparse2Corpus(bagged(counts), False)), {word: word for word in range(counts.shape[1])}
    options = {"num_topics": topics, "id2word": words, "alpha": 50 / topics, "eta": BETA, "eval_every": None}
    model = LdaMulticore(workers=threads, **options) if threads > 1 else LdaModel(**options)
    return lambda: model.update(bags), lambda: model.state.sstats.T


def scikit_learn_trainer(counts: csr_matrix, topics: int, threads: int) -> Trainer:
    from sklearn.decomposition import LatentDirichletAllocation

    priors = {"doc_topic_prior": min(50 / topics, 1), "topic_word_prior": BETA}  # It allows no more than 1.
    sizes = {"batch_size": 2000, "total_samples": counts.shape[0], "learning_offset": 1.0}
    model, bags = LatentDirichletAllocation(topics, n_jobs=threads, **priors, **sizes), bagged(counts)
    return lambda: model.partial_fit(bags), lambda: np.maximum(model.components_.T - BETA, 0)


def bagged(counts: csr_matrix) -> csr_matrix:
    bags = counts.copy()
    bags.sum_duplicates()
    return bags


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def best_threads(make: Callable[[int], Trainer]) -> int:
    return min(THREADS, key=lambda threads: seconds_of(make(threads)[0]))


def curve(trainer: Trainer, test: Any, topics: int) -> Iterator[tuple[float, float]]:
    """Seconds so far and perplexity, after each stretch of training."""
    seconds = 0.0
    while True:
        seconds += seconds_of(trainer[0])
        yield (
            seconds,
            yardstick().held_out_perplexity(test, np.ascontiguousarray(trainer[1]()), 50 / topics, BETA),
        )


def compare(
    record: Record, corpus: Path, counts: csr_matrix, test: Any, topics: int, sweeps: int, patience: float
) -> None:
    threads = best_threads(lambda each: tomotopy_trainer(counts, topics, each, 3))
    allowed, target = next(curve(tomotopy_trainer(counts, topics, threads, sweeps), test, topics))
    speed = counts.nnz * sweeps / allowed
    shared = {"topics": topics, "tokens": counts.nnz, "target": target}
    record.add(
        "tomotopy",
        **shared,
        threads=threads,
        tokens_per_second=speed,
        perplexity=target,
        seconds_to_target=allowed,
    )

    points = {}
    for iterations in count(sweeps * 6 // 10, max(sweeps // 10, 1)):
        model = gf.train(
            corpus,
            corpus.parent / f"k{topics}",
            **benchmark_priors(topics),
            iterations=iterations,
            device="cpu",
        )
        points[iterations] = model.history["seconds"][-1].as_py(), perplexity(model, test)
        if iterations >= sweeps and (points[iterations][1] <= target or iterations >= 4 * sweeps):
            break
    made = min(each for each in points if each >= sweeps)
    ours = counts.nnz * made / points[made][0]
    reached = next((seconds for seconds, score in points.values() if score <= target), None)
    figures = {"tokens_per_second": ours, "times_tomotopy": ours / speed, "perplexity": points[made][1]}
    record.add("gibbsflow", **shared, threads=CPU_COUNT, **figures, seconds_to_target=reached)

    for name, make in [("gensim", gensim_trainer), ("scikit-learn", scikit_learn_trainer)] * bool(patience):
        threads = best_threads(lambda each, make=make: make(counts[:4000], topics, each))
        for passes, (seconds, score) in enumerate(curve(make(counts, topics, threads), test, topics), 1):
            if score <= target or seconds > patience * allowed:
                figures = {"passes": passes, "seconds": seconds, "perplexity": score}
                record.add(
                    name,
                    **shared,
                    threads=threads,
                    **figures,
                    seconds_to_target=seconds if score <= target else None,
                )
                break


@click.command(help=__doc__)
@click.option("--documents", default=16_000, show_default=True, help="Passages to train on, of 64,633.")
@click.option("--sweeps", default=100, show_default=True)
@click.option("-k", "sizes", multiple=True, type=int, default=[20, 128, 1024], show_default=True)
@click.option("--patience", default=1.0, show_default=True, help="0 leaves gensim and scikit-learn out.")
@click.option("-o", "--output", default="cpu.json", show_default=True)
def main(documents: int, sweeps: int, sizes: tuple[int, ...], patience: float, output: str) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    (train, test), record = yardstick().wiki(1, documents), Record(output)
    # A row lists its tokens in order, so a word may come more than once.
    counts = csr_matrix(
        (np.ones(len(train.words)), train.words, train.starts), (len(train.starts) - 1, train.vocabulary_size)
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = prepare_ids(Path(folder, "wiki"), train.starts, train.words, train.vocabulary_size, None)
        for topics in sizes:
            compare(record, corpus, counts, test, topics, sweeps, patience)


if __name__ == "__main__":
    main()
