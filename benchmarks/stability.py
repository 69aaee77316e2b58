"""Whether other seeds find the same topics, as a Markdown table: merging down, the plain chain, and peers.

    python benchmarks/stability.py [20news] [sotu] ... [--tool merged] [--device gpu] [-o stability.json]

All tools get the same word ids, and learn their priors. `recur` is the share of topics whose partner in
another seed has a cosine above 0.9. `ari` compares two seeds' top topics of the documents, and `nmi` compares
those with the labels. `perplexity` is the yardstick's, on documents that are held out. `seconds` is
a median, and the others are means.
"""

import logging
from functools import partial
from itertools import combinations
from typing import Any

import click
import numpy as np
from dask.system import CPU_COUNT
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

from common import SHARED, Record, print_table, yardstick
from threads import gibbsflow_run, split_corpus, tomotopy_run, topica_run

CORPORA = {  # Each one's file, its number of topics, and its column of labels.
    "20news": ("20news.parquet", 20, "label"),
    "web_pages": ("labelled/web_pages.parquet", 23, "label"),
    "stackoverflow": ("short/stackoverflow.parquet", 20, "label"),
    "sotu": ("sotu.csv.gz", 20, None),
    "wiki": (None, 100, None),
}
FORMATS = {"recur": ".2f", "ari": ".2f", "nmi": ".3f", "perplexity": ",.0f", "seconds": ".2f"}


def load(file: str | None, label: str | None) -> tuple[csr_matrix, Any, np.ndarray | None]:
    """The tokens, the yardstick's test corpus, and the labels of the documents that have words."""
    if file is None:
        train, test = yardstick().wiki(1)
        shape = len(train.starts) - 1, train.vocabulary_size
        return csr_matrix((np.ones(len(train.words), np.int32), train.words, train.starts), shape), test, None
    tokens, test, kept = split_corpus(SHARED / "data" / file, keep_column=[label] if label else [])
    return tokens, test, kept[label].to_numpy()[np.diff(tokens.indptr) > 0] if label else None


def recurring(one: np.ndarray, other: np.ndarray) -> float:
    """Both are (topics, words), with rows of length 1."""
    cosines = one @ other.T
    return np.mean(cosines[linear_sum_assignment(cosines, maximize=True)] > 0.9)


def measure(run: Any, seeds: int, test: Any, labels: np.ndarray | None) -> dict[str, float | None]:
    topics, tops, perplexities, seconds = [], [], [], []
    for seed in range(1, seeds + 1):
        fit = run(seed)
        topics.append(normalize(np.rint(fit.counts.T)))
        tops.append(fit.top_topics())
        perplexities.append(fit.perplexity(test))
        seconds.append(fit.seconds)
    figures = {
        "recur": [recurring(*pair) for pair in combinations(topics, 2)],
        "ari": [adjusted_rand_score(*pair) for pair in combinations(tops, 2)],
        "nmi": [normalized_mutual_info_score(labels, top) for top in tops if labels is not None],
        "perplexity": perplexities,
        "seconds": [np.median(seconds)],  # The first run compiles.
    }
    return {name: float(np.mean(values)) if values else None for name, values in figures.items()}


@click.command(help=__doc__)
@click.argument("corpora", nargs=-1, type=click.Choice(list(CORPORA)))
@click.option("--tool", "tools", multiple=True, type=click.Choice(["merged", "plain", "tomotopy", "topica"]))
@click.option("--device", default="auto", type=click.Choice(["auto", "cpu", "gpu"]), help="For gibbsflow.")
@click.option("--seeds", default=6, type=click.IntRange(2), show_default=True)
@click.option("--sweeps", default=500, show_default=True)
@click.option("--threads", default=CPU_COUNT, show_default=True)
@click.option("-o", "--output", default="stability.json", show_default=True)
def main(
    corpora: list[str], tools: list[str], device: str, seeds: int, sweeps: int, threads: int, output: str
) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    runs = {
        "merged": partial(gibbsflow_run, no_merge=False, device=device),
        "plain": partial(gibbsflow_run, no_merge=True, device=device),
        "tomotopy": tomotopy_run,
        "topica": topica_run,
    }
    record, rows = Record(output), []
    for name in corpora or CORPORA:
        file, topics, label = CORPORA[name]
        tokens, test, labels = load(file, label)
        for tool in tools or runs:
            figures = measure(partial(runs[tool], tokens, topics, sweeps, threads), seeds, test, labels)
            record.add(tool, corpus=name, topics=topics, seeds=seeds, sweeps=sweeps, **figures)
            cells = (
                "" if figures[each] is None else format(figures[each], FORMATS[each]) for each in FORMATS
            )
            rows.append([f"`{name}`, {topics}", tool, *cells])
    print_table(["Corpus, topics", "Tool", "Recur", "ARI", "NMI", "Perplexity", "Seconds"], rows)


if __name__ == "__main__":
    main()
