"""Topic quality on 20 Newsgroups, beside tomotopy, MALLET, gensim and scikit-learn. Writes JSON.

Every tool gets the tokens of `gf.prepare`, unstripped, and keeps its own default priors. `nmi` compares
each document's top topic with its newsgroup, leaving out empty documents. `npmi` is the mean over the pairs
of each topic's ten top words, counted by document in the same corpus. MALLET must be on the PATH.
"""

import json
import shutil
import subprocess
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_array
from sklearn.metrics import normalized_mutual_info_score

import gibbsflow as gf
from common import SHARED, context

TOPICS, TOP_WORDS, SWEEPS, PASSES = 20, 10, 500, 20


class Data:
    """The documents that have any token, in the forms that the tools take."""

    def __init__(self, source: Path, folder: Path, min_df: int | None):
        self.folder, self.corpus = (
            folder,
            gf.prepare(
                source, folder / "corpus", text_column="text", min_df=min_df, strip="none", language="en"
            ),
        )
        everything = list(self.corpus)
        self.filled = np.flatnonzero([len(words) for words in everything])
        self.documents = [everything[row] for row in self.filled]
        self.labels = pq.read_table(source, columns=["label"])["label"].take(self.filled).to_pylist()
        ids, starts = np.concatenate(self.documents), np.cumsum([0, *map(len, self.documents)])
        self.counts = csr_array(
            (np.ones(len(ids)), ids, starts), (len(self.filled), len(self.corpus.vocabulary))
        )
        self.counts.sum_duplicates()


# Each tool returns the documents' top topics, and weights of shape (topics, words).


def run_gibbsflow(data, seed, **settings):
    model = gf.train(data.corpus, data.folder / "model", topics=TOPICS, seed=seed, **settings)
    top = pq.read_table(model.path / "document_topics")["top_topic"].take(data.filled)
    return top.to_numpy(), model.word_topic.T.toarray()


def run_tomotopy(data, seed, **attributes):
    import tomotopy

    model = tomotopy.LDAModel(k=TOPICS, seed=seed)
    for name, value in attributes.items():
        setattr(model, name, value)
    for words in data.documents:
        model.add_doc(words.astype(str).tolist())
    model.train(SWEEPS, workers=1)
    weights = np.zeros((TOPICS, data.counts.shape[1]))
    weights[:, np.array(list(model.used_vocabs), int)] = [model.get_topic_word_dist(k) for k in range(TOPICS)]
    return [document.get_topic_dist().argmax() for document in model.docs], weights


def run_mallet(data, seed):
    lines = (f"{row} - {' '.join(words.astype(str))}\n" for row, words in enumerate(data.documents))
    (data.folder / "tokens.txt").write_text("".join(lines))
    for arguments in (
        r"import-file --input tokens.txt --output tokens.mallet --keep-sequence --token-regex \d+",
        f"train-topics --input tokens.mallet --num-topics {TOPICS} --num-iterations {SWEEPS} "
        f"--random-seed {seed} --output-doc-topics mixtures.txt --word-topic-counts-file counts.txt",
    ):
        subprocess.run(["mallet", *arguments.split()], cwd=data.folder, check=True, capture_output=True)
    weights = np.zeros((TOPICS, data.counts.shape[1]))
    for line in (data.folder / "counts.txt").read_text().splitlines():
        _, word, *cells = line.split()
        for topic, count in (cell.split(":") for cell in cells):
            weights[int(topic), int(word)] = int(count)
    return np.loadtxt(data.folder / "mixtures.txt")[:, 2:].argmax(axis=1), weights


def run_gensim(data, seed):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    bags = list(Sparse2Corpus(data.counts, documents_columns=False))
    model = LdaModel(bags, num_topics=TOPICS, passes=PASSES, random_state=seed, eval_every=None)
    return model.inference(bags)[0].argmax(axis=1), model.get_topics()


def run_scikit_learn(data, seed):
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(TOPICS, max_iter=PASSES, random_state=seed)
    return model.fit_transform(data.counts).argmax(axis=1), model.components_


TOOLS = {  # How to run it, its package, and how it differs from its defaults.
    "gibbsflow": (run_gibbsflow, "gibbsflow", "defaults"),
    **{
        f"gibbsflow-{name}": (partial(run_gibbsflow, **settings), "gibbsflow", str(settings))
        for name, settings in {
            "plain": {"no_merge": True},
            "fixed": {"fixed_priors": True},
            "alpha-2.5": {"fixed_priors": True, "alpha": 2.5},
            "short": {"iterations": 200},
        }.items()
    },
    "tomotopy": (run_tomotopy, "tomotopy", f"{SWEEPS} sweeps"),
    "tomotopy-fixed": (
        lambda data, seed: run_tomotopy(data, seed, optim_interval=0),
        "tomotopy",
        f"{SWEEPS} sweeps, priors not learned",
    ),
    "mallet": (run_mallet, None, f"{SWEEPS} sweeps"),
    "scikit-learn": (run_scikit_learn, "scikit-learn", f"{PASSES} passes"),
    "gensim": (run_gensim, "gensim", f"{PASSES} passes"),
}


def npmi(counts: csr_array, weights: np.ndarray) -> float:
    """As gensim's c_npmi, with the whole document for a window."""
    present, scores = (counts > 0).astype(float).tocsc(), []
    for words in np.argsort(-weights, axis=1, kind="stable")[:, :TOP_WORDS]:
        joint = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        pairs = np.log((joint + 1e-12) / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(
            joint + 1e-12
        )
        scores.append(pairs[np.triu_indices(TOP_WORDS, 1)].mean())
    return float(np.mean(scores))


def measure(tool: str, data: Data, seeds: int) -> dict:
    (run, package, settings), runs = TOOLS[tool], []
    for seed in range(1, seeds + 1):
        started = time.perf_counter()
        top, weights = run(data, seed)
        seconds, nmi = time.perf_counter() - started, normalized_mutual_info_score(data.labels, top)
        runs.append({"seed": seed, "nmi": nmi, "npmi": npmi(data.counts, weights), "seconds": seconds})
        click.echo(f"{tool}: {runs[-1]}", err=True)
    return {name: np.mean([each[name] for each in runs]) for name in ("nmi", "npmi")} | {
        "version": package and version(package),
        "settings": settings,
        "runs": runs,
        **context(),
    }


@click.command(help=__doc__)
@click.option("-o", "--output", type=Path, required=True, help="Other tools' results in this file are kept.")
@click.option("--tool", "tools", type=click.Choice(list(TOOLS)), multiple=True, help="Default: all.")
@click.option("--seeds", default=3, show_default=True)
@click.option("--source", type=Path, default=SHARED / "data" / "20news.parquet", help="Has text and label.")
@click.option("--min-df", type=int, help="Other pruning than the default.")
def main(output, tools, seeds, source, min_df):
    if "mallet" in (tools or TOOLS) and not shutil.which("mallet"):
        raise click.UsageError("mallet is not on the PATH. Install it, or choose the others with --tool.")
    with TemporaryDirectory() as folder:
        data = Data(source, Path(folder), min_df)
        sizes = {"documents": len(data.filled), "words": data.counts.shape[1], "tokens": data.corpus.tokens}
        results = {"topics": TOPICS, "corpus": sizes, "tools": {}}
        if output.exists() and json.loads(output.read_text())["corpus"] != sizes:
            raise click.UsageError(f"{output} was measured on other tokens. Choose a new file.")
        for tool in tools or TOOLS:
            measured = measure(tool, data, seeds)
            results = json.loads(output.read_text()) if output.exists() else results
            results["tools"][tool] = measured
            output.write_text(json.dumps(results, indent=1) + "\n")
    for tool, measured in results["tools"].items():
        click.echo(f"{tool:15} NMI {measured['nmi']:.3f}  NPMI {measured['npmi']:.3f}")


if __name__ == "__main__":
    main()
