"""What the benchmarks share: the corpus, the yardstick, and the record of a run."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from dask.system import CPU_COUNT
from distributed import Client

import gibbsflow as gf
from gibbsflow._cluster.gpus import find_driver
from gibbsflow._cluster.survey import processor_name
from gibbsflow._store.files import part_name
from gibbsflow._training.config import WAVES
from gibbsflow_kernels.backends import open_device
from gibbsflow_kernels.batch import Batch
from gibbsflow_kernels.layout import Chunk, sweep_key
from gibbsflow_kernels.priors import Priors
from gibbsflow_kernels.table import LiveTable

SHARED = Path(os.environ.get("GIBBSFLOW_SHARED", Path(__file__).parents[2] / "shared")).resolve()
WEB_PAGES = SHARED / "data/labelled/web_pages.parquet"


def yardstick() -> Any:
    """The study's corpus loader and quality measure, by which every sampler is scored."""
    sys.path.append(str(SHARED / "study"))
    return import_module("yardstick")


def context() -> dict[str, Any]:
    """The commit and the hardware. GIBBSFLOW_COMMIT names the commit where there is no checkout."""
    git = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    commit = os.environ.get("GIBBSFLOW_COMMIT") or subprocess.run(git, capture_output=True, text=True).stdout
    gpus = [gpu.name for gpu in driver.gpus] if (driver := find_driver()) else []
    return {
        "commit": commit.strip() or None,
        "hardware": {"cpu": processor_name(), "cores": CPU_COUNT, "gpus": gpus},
    }


class Record:
    """Results are printed and saved as they come."""

    def __init__(self, path: str) -> None:
        self._path, self._all = Path(path), context() | {"results": []}

    def add(self, case: str, **figures: Any) -> None:
        self._all["results"].append({"case": case} | figures)
        self._path.write_text(json.dumps(self._all, indent=1) + "\n")
        shown = {
            name: float(f"{value:.4g}") if isinstance(value, float) else value
            for name, value in figures.items()
        }
        print(case, shown, flush=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """In Markdown, as the docs have it."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    print("", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n")


def prepare_ids(
    folder: Path, starts: np.ndarray, words: np.ndarray, size: int, client: Client | None
) -> Path:
    """A corpus of these word ids, which keep their numbers."""
    folder.mkdir(parents=True)
    np.save(folder / "encodings.npy", words.astype(np.int32))
    np.save(folder / "offsets.npy", starts.astype(np.uint64))
    names = tuple(map(str, range(size)))
    gf.prepare(folder / "encodings.npy", folder / "corpus", format="flyvec", vocabulary=names, client=client)
    return folder / "corpus"


def repeat(corpus: Path, copies: int) -> Path:
    """The corpus so many times over, made of links to its files."""
    folder = corpus.with_name(f"times-{copies}")
    if folder.exists():
        return folder
    (folder / "documents").mkdir(parents=True)
    (folder / "text").symlink_to(corpus / "text")
    manifest = json.loads((corpus / "corpus.json").read_text())
    parts = []
    for number, part in enumerate(manifest["parts"] * copies):
        os.link(corpus / "documents" / part["name"], folder / "documents" / part_name(number))
        parts.append(part | {"name": part_name(number)})
    vocabulary = pq.read_table(corpus / "vocabulary.parquet").to_pydict()
    counts = {name: pc.multiply(vocabulary[name], copies) for name in ("count", "documents")}
    pq.write_table(pa.table(vocabulary | counts), folder / "vocabulary.parquet")
    sizes = {name: manifest[name] * copies for name in ("documents", "tokens")}
    manifest |= sizes | {"parts": parts, "fingerprint": f"{manifest['fingerprint']}-{copies}"}
    (folder / "corpus.json").write_text(json.dumps(manifest))
    return folder


def shards_of(file: Path, folder: Path, count: int) -> Path:
    """A folder of so many shards, which are links to one copy of the file."""
    folder.mkdir()
    first, *others = (folder / f"{number:05}{''.join(file.suffixes)}" for number in range(count))
    first.write_bytes(file.read_bytes())
    for other in others:
        os.link(first, other)
    return folder


def benchmark_priors(topics: int) -> dict[str, Any]:
    """A plain chain with fixed priors, as the samplers that it is compared with run."""
    return {"topics": topics, "alpha": 50 / topics, "beta": 0.01, "fixed_priors": True, "no_merge": True}


def perplexity(model: gf.Model, test: Any) -> float:
    """By the yardstick. It takes one alpha for all topics, so learned ones are averaged."""
    counts = model.word_topic.astype(np.int32).toarray()
    return yardstick().held_out_perplexity(
        test, counts, float(model._stored.priors.alpha.mean()), model._stored.priors.beta
    )


class Chain:
    """So many copies of wiki(1) on a device, stepped by hand."""

    TOPICS = 1024
    PRIORS = Priors(np.full(TOPICS, 50 / TOPICS), 0.01)

    def __init__(self, kind: str, copies: int) -> None:
        self.device, passages = open_device(kind, 1), yardstick().wiki(1)[0]
        self.word_counts = copies * np.bincount(passages.words, minlength=passages.vocabulary_size)
        self.table = LiveTable(self.device, self.word_counts, self.TOPICS)
        self.changes = self.table.new_changes()
        self.waves: list[list[Chunk]] = [[] for _ in range(WAVES)]
        lengths = np.diff(passages.starts)
        for first in range(0, copies, 5):
            times = min(5, copies - first)
            numbers = first * len(lengths) + np.arange(times * len(lengths))
            batch = Batch(
                self.device, np.tile(lengths, times), [passages.words] * times, numbers, numbers % WAVES
            )
            for chunk, wave in zip(batch.chunks, batch.groups, strict=True):
                self.device.randomise(chunk, self.TOPICS, sweep_key(0, 0))
                self.device.add_tokens(chunk, self.changes)
                self.waves[wave].append(chunk)

    def step(self, number: int) -> None:
        self.table.merge(self.changes)
        self.table.build(self.PRIORS)
        key = sweep_key(0, 1 + number // WAVES)
        self.device.sample(self.waves[number % WAVES], self.table.rows, key, self.changes)
