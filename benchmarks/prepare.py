"""Time `gf.prepare` on raw text, beside scikit-learn's CountVectorizer in the same run. Prints JSON.

The text is a table's `text` column, repeated up to the size asked for. Each measurement is a new process,
held to so many cores (on Linux). Both tools read the same file, drop English stop words and prune alike.
`seconds` is the call, with the reading, gibbsflow's cluster and its writing; `process_seconds` adds imports.
`second_call_seconds` is all the work again in that process, with Numba and the dashboard already loaded.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from common import SHARED, context

# Arguments: the input, a folder, and the cores.
START = """
import json, os, sys, time
path, folder, cores = sys.argv[1:]
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
import pandas  # CountVectorizer's input is read with it, and Arrow loads it wherever it is installed.
"""
TIMED = """
start, cpu = time.perf_counter(), time.process_time()
documents, words, tokens = work()
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
run = {"seconds": seconds, "cpu_seconds": cpu, "documents": documents, "words": words, "tokens": tokens}
if "gibbsflow" in sys.modules:
    start = time.perf_counter()
    work()
    run["second_call_seconds"] = time.perf_counter() - start
print(json.dumps(run))
"""
TOOLS = {
    "gibbsflow": """
from gibbsflow import prepare
def work():
    corpus = prepare(path, folder, min_df=5, max_df=0.5, device="cpu", force=True)
    return len(corpus), len(corpus.vocabulary), corpus.tokens
""",
    "CountVectorizer": """
from sklearn.feature_extraction.text import CountVectorizer
def work():
    if path.endswith(".txt"):
        texts = open(path, encoding="utf-8")
    elif path.endswith(".jsonl"):
        texts = (json.loads(line)["text"] for line in open(path, encoding="utf-8"))
    else:
        texts = (pandas.read_csv if path.endswith(".csv") else pandas.read_parquet)(path)["text"].fillna("")
    counts = CountVectorizer(stop_words="english", min_df=5, max_df=0.5).fit_transform(texts)
    return *counts.shape, int(counts.sum())
""",
}


def make_input(source: Path, path: Path, megabytes: float) -> int:
    """Write the input, with each run of white space as one space, and return its bytes of text."""
    import numpy as np
    import pandas

    read = pandas.read_parquet if source.suffix == ".parquet" else pandas.read_csv
    texts = [" ".join(text.replace("\0", " ").split()) for text in read(source)["text"].dropna()]
    sizes = np.array([len(text.encode()) for text in texts])
    ends = np.cumsum(np.tile(sizes, int(megabytes * 1e6 // sizes.sum()) + 1))
    rows = int(np.searchsorted(ends, megabytes * 1e6)) + 1
    frame = pandas.DataFrame({"text": [texts[row % len(texts)] for row in range(rows)]})
    if path.suffix == ".txt":
        path.write_text("".join(frame["text"] + "\n"), encoding="utf-8")
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, row_group_size=10_000, use_dictionary=False)
    return int(ends[rows - 1])


def measure(tool: str, path: Path, cores: int) -> dict[str, float]:
    command = [sys.executable, "-c", START + TOOLS[tool] + TIMED, path, path.with_name("corpus"), str(cores)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    run = json.loads(done.stdout)
    return run | {"process_seconds": time.perf_counter() - start - run.get("second_call_seconds", 0)}


@click.command(help=__doc__)
@click.option(
    "--text",
    "source",
    default=SHARED / "data/20news.parquet",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Parquet or CSV file with a `text` column.  [default: the shared 20 Newsgroups]",
)
@click.option("--megabytes", default=300.0, show_default=True, type=click.FloatRange(min=1))
@click.option(
    "--cores", multiple=True, type=click.IntRange(min=1), help="Repeatable.  [default: 1, 2, 4, ...]"
)
@click.option("--format", default="parquet", type=click.Choice(["parquet", "csv", "jsonl", "txt"]))
@click.option("--repeats", default=3, show_default=True, help="Runs of gibbsflow; the median is reported.")
@click.option("--peer/--no-peer", default=True, help="Whether to run CountVectorizer.")
@click.option("-o", "--output", type=click.File("w"), default="-", help="File for the JSON.")
def main(source, megabytes, cores, format, repeats, peer, output):
    result = context()
    present = result["hardware"]["cores"]
    if max(cores, default=0) > present:
        raise click.BadParameter(f"this machine has {present}.", param_hint="--cores")
    cores = cores or sorted({present, *(2**power for power in range(present.bit_length()))})
    with TemporaryDirectory() as folder:
        path = Path(folder, f"input.{format}")
        make_input(source, path, min(megabytes, 5))
        measure("gibbsflow", path, 1)  # Compiles the loops, if this is the first run after installing.
        size = make_input(source, path, megabytes)
        runs = []
        for tool, count, times in [("CountVectorizer", 1, 1)] * peer + [
            ("gibbsflow", n, repeats) for n in cores
        ]:
            tries = sorted((measure(tool, path, count) for _ in range(times)), key=lambda run: run["seconds"])
            run = tries[times // 2]
            run["megabytes_per_second"] = size / 1e6 / run["seconds"]
            if peer:
                run["times_peer"] = (runs[0] if runs else run)["seconds"] / run["seconds"]
            runs.append(
                {"tool": tool, "cores": count} | {name: round(value, 2) for name, value in run.items()}
            )
            click.echo(runs[-1], err=True)
    result |= {"text": source.name, "text_bytes": size, "format": format, "runs": runs}
    click.echo(json.dumps(result, indent=1), output)


if __name__ == "__main__":
    main()
