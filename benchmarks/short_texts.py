"""How well topics agree with the labels of short texts, with and without embeddings.

    python benchmarks/short_texts.py [SET ...] [--vectors FOLDER] [-o short_texts.json]

The figure is the NMI of each document's top topic with its label, as the mean of three seeds. There are as
many topics as labels, and every other setting has its default. Documents without a topic count as one more
cluster. k-means is scikit-learn's, on the same vectors.
"""

import logging
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import gibbsflow as gf
from common import SHARED, Record, print_table
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine

SETS = "google_news", "search_snippets", "stackoverflow", "20news"
SEEDS = 1, 2, 3
POSTS = 3000


def labelled_texts(name: str) -> pa.Table:
    """A whole set of short texts, or a sample of 20 Newsgroups."""
    if name != "20news":
        return pq.read_table(SHARED / "data" / "short" / f"{name}.parquet", columns=["text", "label"])
    posts = pq.read_table(SHARED / "data" / "20news.parquet", columns=["text", "label"])
    return posts.take(np.sort(np.random.default_rng(0).choice(len(posts), POSTS, replace=False)))


def with_vectors(name: str, model: str, cache: Path, scratch: Path, client: Client) -> pa.Table:
    """`text`, `label`, and the `vector` that --embed gives."""
    path = cache / f"{name}.parquet"
    if not path.exists():
        texts = labelled_texts(name)
        corpus = gf.prepare(texts, scratch / "embedded", embed=model, client=client)
        vectors = pq.read_table(corpus.path / "documents")["embedding"]
        cache.mkdir(parents=True, exist_ok=True)
        pq.write_table(texts.append_column("vector", vectors), path)
    return pq.read_table(path)


def compare(table: pa.Table, scratch: Path, client: Client) -> dict[str, list[float]]:
    """For each method, the NMI with each seed."""
    labels = table["label"].to_pylist()
    size = len(set(labels))
    vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    corpus = gf.prepare(table, scratch / "corpus", keep_column="vector", client=client)

    def top_topics(seed: int, **settings: str) -> np.ndarray:
        model = gf.train(corpus, scratch / "model", topics=size, seed=seed, client=client, **settings)
        rows = pq.read_table(model.path / "document_topics", columns=["top_topic"])
        return rows["top_topic"].fill_null(-1).to_numpy()

    methods = {
        "Plain LDA": top_topics,
        "k-means": lambda seed: KMeans(size, random_state=seed).fit_predict(vectors),
        "With embeddings": lambda seed: top_topics(seed, embedding_column="vector"),
    }
    return {
        name: [normalized_mutual_info_score(labels, method(seed)) for seed in SEEDS]
        for name, method in methods.items()
    }


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, type=click.Choice(SETS))
@click.option("--model", default="all-MiniLM-L6-v2", show_default=True, help="The embedding model.")
@click.option("--vectors", type=Path, help="Folder that keeps that model's vectors from run to run.")
@click.option("-o", "--output", default="short_texts.json", show_default=True)
def main(sets: tuple[str, ...], model: str, vectors: Path | None, output: str) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    record, rows = Record(output), []
    with tempfile.TemporaryDirectory() as folder, connect(Machine.take({})) as client:
        scratch = Path(folder)
        for name in sets or SETS:
            scores = compare(with_vectors(name, model, vectors or scratch, scratch, client), scratch, client)
            record.add(name, model=model, **scores)
            rows.append([name, *(f"{np.mean(each):.3f}" for each in scores.values())])
    print_table(["Texts", *scores], rows)


if __name__ == "__main__":
    main()
