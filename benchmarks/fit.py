"""How well `fit` tells a corpus's unseen documents from those of other corpora, as an AUC.

    python benchmarks/fit.py [-o fit.json]

Each model has 40 topics and the defaults, and learns from four fifths of its corpus. It then labels 1,000
documents of the other fifth of every corpus. The AUC is the chance that one of its own has the higher fit.
Documents without any word have no fit, and are left out.
"""

import logging
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas
import pyarrow as pa
from sklearn.metrics import roc_auc_score

import gibbsflow as gf
from common import SHARED, Record, print_table
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine

CORPORA = {
    "speeches": "sotu.csv.gz",
    "newsgroups": "20news.parquet",
    "bills": "labelled/bills_titles.parquet",
    "programming": "short/stackoverflow.parquet",
    "headlines": "short/google_news.parquet",
}
TOPICS, LABELLED = 40, 1000


def split(file: str) -> tuple[list[str], list[str]]:
    """The texts to train on, and those to label."""
    read = pandas.read_parquet if file.endswith(".parquet") else pandas.read_csv
    texts = read(SHARED / "data" / file)["text"].sample(frac=1, random_state=0).tolist()
    return texts[len(texts) // 5 :], texts[: len(texts) // 5][:LABELLED]


@click.command(help=__doc__)
@click.option("-o", "--output", default="fit.json", show_default=True)
def main(output: str) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.ERROR)
    record, rows, texts = Record(output), [], {name: split(file) for name, file in CORPORA.items()}
    unseen = pa.concat_tables(
        pa.table({"text": own, "corpus": [name] * len(own)}) for name, (_, own) in texts.items()
    )
    with tempfile.TemporaryDirectory() as scratch, connect(Machine.take({})) as client:
        for name, (training, _) in texts.items():
            model = gf.run(pa.table({"text": training}), Path(scratch, name), topics=TOPICS, client=client)
            gf.infer(model, unseen, Path(scratch, "labels"), keep_column="corpus", client=client)
            fits = pandas.read_parquet(Path(scratch, "labels")).dropna(subset="fit")
            aucs = {}
            for other in texts.keys() - {name}:
                pair = fits[np.isin(fits["corpus"], [name, other])]
                aucs[other] = roc_auc_score(pair["corpus"] == name, pair["fit"])
            record.add(name, **aucs)
            rows.append([name, *(f"{aucs[other]:.3f}" if other in aucs else "" for other in texts)])
    print_table(["Model", *texts], rows)


if __name__ == "__main__":
    main()
