"""How well sub-topics agree with the finer labels of bills' titles, beside a flat model of as many topics.

    python benchmarks/subtopics.py [--seeds 3] [-o subtopics.json]

The figure is the NMI of each title's top topic, or top sub-topic, with its label. Settings are the defaults.
"""

import logging
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
from sklearn.metrics import normalized_mutual_info_score

import gibbsflow as gf
from common import SHARED, Record, print_table
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine

TOPICS, EACH = 12, 11


def nmi(rows: pa.Table, found: str, label: str) -> float:
    """Titles without a topic count as one more cluster."""
    return normalized_mutual_info_score(rows[label].to_pylist(), rows[found].fill_null(-1))


@click.command(help=__doc__)
@click.option("--seeds", default=3)
@click.option("-o", "output", default="subtopics.json")
def main(seeds: int, output: str) -> None:
    logging.disable(logging.INFO)
    record, found = Record(output), []
    with tempfile.TemporaryDirectory() as name, connect(Machine()) as client:
        titles, scratch = SHARED / "data/labelled/bills_titles.parquet", Path(name)
        corpus = gf.prepare(titles, scratch / "corpus", keep_column=["label", "sublabel"], client=client)
        for seed in range(1, seeds + 1):
            common = {"seed": seed, "client": client}
            tree = gf.train(corpus, scratch / f"tree-{seed}", topics=TOPICS, subtopics=EACH, **common)
            flat = gf.train(corpus, scratch / f"flat-{seed}", topics=TOPICS * EACH, **common)
            figures = {
                "Topics, by label": nmi(tree.document_topics, "top_topic", "label"),
                "Sub-topics, by sublabel": nmi(tree.document_topics, "top_subtopic", "sublabel"),
                "Flat, by sublabel": nmi(flat.document_topics, "top_topic", "sublabel"),
            }
            record.add(f"seed {seed}", **figures)
            found.append(list(figures.values()))
    print_table(list(figures), [[f"{mean:.3f}" for mean in np.mean(found, axis=0)]])


if __name__ == "__main__":
    main()
