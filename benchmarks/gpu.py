"""The GPU table: training through `gf.train` on a LocalCUDACluster, each speed with its perplexity.

    python benchmarks/gpu.py [CASE]... [-o gpu.json]

wiki(5) is five copies of the study's Wikipedia passages, 99.8 M tokens. Alpha is 50/K, beta 0.01, both fixed.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import click
import numpy as np
import pyarrow.parquet as pq
from distributed import Client

import gibbsflow as gf
from common import Record, benchmark_priors, perplexity, prepare_ids, repeat, yardstick
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.survey import survey
from gibbsflow._inference.scorer import Scorer
from gibbsflow._jobs.plan import plan_training
from gibbsflow._jobs.resolve import resolve
from gibbsflow._jobs.train import sampler_input
from gibbsflow._settings.machine import Machine
from gibbsflow._training import capacity, config
from gibbsflow._training.exchange_choice import form_group

CULDA_PERPLEXITY = 3078


class Bench:
    def __init__(self, client: Client, folder: Path, record: Record, sweeps: int) -> None:
        self.client, self.folder, self.record, self.sweeps = client, folder, record, sweeps
        self.passages, self.test = yardstick().wiki(1)
        self.once = self.prepare("wiki", self.passages.starts, self.passages.words)

    def prepare(self, name: str, starts: np.ndarray, words: np.ndarray, size: int | None = None) -> Path:
        return prepare_ids(self.folder / name, starts, words, size or self.test.vocabulary_size, self.client)

    def train(
        self, corpus: Path, topics: int, go_on: bool = False, **more: Any
    ) -> tuple[gf.Model, dict[str, Any]]:
        if not go_on:
            shutil.rmtree(self.folder / "model", ignore_errors=True)
        settings = {"iterations": self.sweeps, "device": "gpu", "client": self.client} | more
        started = time.perf_counter()
        model = gf.train(corpus, self.folder / "model", **benchmark_priors(topics) | settings)
        whole, history = time.perf_counter() - started, model.history
        worker = [event for _, event in self.client.get_events("gibbsflow") if "workers" in event][-1][
            "workers"
        ][0]
        seconds = history["seconds"][-1].as_py()
        return model, {
            "topics": topics,
            "tokens": model._stored.manifest.trained_tokens,
            "sweeps": len(history),
            "tokens_per_second": model._stored.manifest.trained_tokens * len(history) / seconds,
            "training_seconds": seconds,
            "call_seconds": whole,
            "share_not_sampling": worker["exchange"] / (worker["exchange"] + worker["sampling"]),
            "gpu_bytes": worker["gpu_memory"],
        }

    def measure(self, case: str, corpus: Path, topics: int, **more: Any) -> gf.Model:
        model, figures = self.train(corpus, topics, **more)
        self.record.add(case, **figures, perplexity=perplexity(model, self.test))
        return model


def topics(bench: Bench) -> None:
    for size in 1024, 128, 10_000:
        bench.measure("topics", repeat(bench.once, 5), size)


def curve(bench: Bench) -> None:
    """Perplexity against time. The times are one run's; the same seed then stops to be scored."""
    corpus = repeat(bench.once, 5)
    seconds = bench.train(corpus, 1024)[0].history["seconds"].to_pylist()
    points = [each for each in (10, 20, 30, 48, 70, 120, 200) if each <= bench.sweeps]
    scores = [
        perplexity(bench.train(corpus, 1024, go_on=each > points[0], iterations=each)[0], bench.test)
        for each in points
    ]
    times = [seconds[each - 1] for each in points]
    reached = next(
        (when for when, score in zip(times, scores, strict=True) if score <= CULDA_PERPLEXITY), None
    )
    bench.record.add("curve", sweeps=points, seconds=times, perplexity=scores, seconds_to_3078=reached)


def late(bench: Bench) -> None:
    """wiki(5) on the schedule of a large corpus, whose changes arrive a wave late."""
    with mock.patch.object(config, "LAGGING_TOKENS", 0):
        for sweeps in 50, bench.sweeps:
            bench.measure("late", repeat(bench.once, 5), 1024, iterations=sweeps)


def command(bench: Bench) -> None:
    """The whole `gibbsflow train`, start to exit: with nothing compiled yet, and then again."""
    flags = ["-k", "1024", "--iterations", str(bench.sweeps), "--alpha", str(50 / 1024), "--fixed-priors"]
    flags.append("--no-merge")
    for cache in "cold", "warm":
        output, started = bench.folder / f"command-{cache}", time.perf_counter()
        line = [sys.executable, "-m", "gibbsflow", "train", repeat(bench.once, 5), "-o", output, *flags]
        caches = {"CUPY_CACHE_DIR": str(bench.folder / "cupy"), "CUDA_CACHE_PATH": str(bench.folder / "cuda")}
        subprocess.run(line, check=True, capture_output=True, env=os.environ | caches)
        seconds = time.perf_counter() - started
        bench.record.add(
            "command", cache=cache, seconds=seconds, perplexity=perplexity(gf.load(output), bench.test)
        )


def defaults(bench: Bench) -> None:
    """Learned priors, as users get them."""
    model, figures = bench.train(repeat(bench.once, 5), 1024, alpha=None, fixed_priors=False)
    bench.record.add("learned priors", **figures, perplexity=perplexity(model, bench.test))


def covariates(bench: Bench) -> None:
    """Twenty numbers for each passage, beside plain LDA with learned and with fixed priors."""
    names, folder = [f"x{number}" for number in range(20)], bench.folder / "covariates" / "corpus"
    shutil.copytree(bench.once, folder)
    rng = np.random.default_rng(0)
    for path in sorted((folder / "documents").iterdir()):
        table = pq.read_table(path)
        for name in names:
            table = table.append_column(name, [rng.normal(size=len(table))])
        pq.write_table(table, path)
    corpus, learned = repeat(folder, 5), {"alpha": None, "fixed_priors": False}
    bench.train(corpus, 128, iterations=21, covariates=" + ".join(names), **learned)  # It compiles.
    bench.measure("plain, fixed", corpus, 128)
    bench.measure("plain, learned", corpus, 128, **learned)
    bench.measure("covariates", corpus, 128, covariates=" + ".join(names), **learned)


def shapes(bench: Bench) -> None:
    """The same tokens, cut into ten-word posts, and then with three million-token books among those."""
    words = np.tile(bench.passages.words, 5)
    posts = np.append(np.arange(0, len(words), 10), len(words))
    for name, starts in ("posts", posts), ("posts and books", posts[(posts > 3e6) | (posts % 10**6 == 0)]):
        bench.measure(name, bench.prepare(name, starts, words), 1024)


def vocabulary(bench: Bench) -> None:
    """Each tenth of wiki(5) gets words of its own. The yardstick's dense table would not fit, so perplexity
    is the product's own, on documents that it holds out."""
    (passages, _), size = yardstick().wiki(5), bench.test.vocabulary_size
    tenths = np.repeat(np.arange(len(passages.starts) - 1, dtype=np.int32) % 10, np.diff(passages.starts))
    corpus = bench.prepare("million", passages.starts, passages.words + size * tenths, 10 * size)
    model, figures = bench.train(corpus, 10_000, iterations=min(bench.sweeps, 50), held_out=0.001)
    bench.record.add(
        "vocabulary", words=10 * size, **figures, perplexity=model.history["held_out_perplexity"][-1].as_py()
    )


def growth(bench: Bench) -> None:
    """Ten times the tokens, over 50 sweeps."""
    for copies in 5, 50:
        bench.measure("growth", repeat(bench.once, copies), 1024, iterations=min(bench.sweeps, 50))


def billions(bench: Bench) -> None:
    """Past 2^31 tokens: resident, and then streamed under a cap of a quarter of the corpus's bytes."""
    corpus, sweeps = repeat(bench.once, 151), min(bench.sweeps, 50)
    resident = bench.measure("billions", corpus, 1024, iterations=sweeps).word_topic
    cap = gf.Corpus(corpus).tokens * 6 // 4
    capped = bench.measure("streamed", corpus, 1024, iterations=sweeps, gpu_memory=cap).word_topic
    same = (resident != capped).nnz == 0
    bench.record.add("streamed", cap_bytes=cap, counted=int(capped.sum()), same_model=same)


def streamed(bench: Bench) -> None:
    """300 M tokens, most of which a cap leaves in host memory, beside the time that the bus needs."""
    corpus, sweeps = repeat(bench.once, 15), min(bench.sweeps, 50)
    resident = bench.train(corpus, 1024, iterations=sweeps)[1]
    with mock.patch.object(capacity.logger, "info") as told:
        figures = bench.train(corpus, 1024, iterations=sweeps, gpu_memory="1.6GB")[1]
    share = next(call.args[1] for call in told.call_args_list if "Streaming" in call.args[0]) / 100

    bench.record.add(
        "streamed",
        share=share,
        seconds=figures["training_seconds"],
        resident_seconds=resident["training_seconds"],
        bus_seconds=share * figures["tokens"] * sweeps * bus_seconds(6, 2),
        bus_seconds_inwards=share * figures["tokens"] * sweeps * bus_seconds(6, 0),
        gpu_bytes=figures["gpu_bytes"],
    )


def bus_seconds(inwards: int, outwards: int) -> float:
    """The least that a token takes, if so many of its bytes go to the GPU while so many come back."""
    import cupy
    import cupyx

    def copy() -> None:
        arriving.set(sent, streams[0])
        leaving.get(streams[1], out=received, blocking=False)
        cupy.cuda.Device().synchronize()

    tokens, streams = 1 << 27, [cupy.cuda.Stream(), cupy.cuda.Stream()]
    sent, received = (cupyx.zeros_pinned(size * tokens + 1, np.uint8) for size in (inwards, outwards))
    arriving, leaving = cupy.asarray(sent), cupy.asarray(received)
    return min(timeit.repeat(copy, number=1)) / tokens


def sharing(bench: Bench) -> None:
    """Two workers on the one GPU."""
    alone = bench.train(bench.once, 1024, iterations=10)[0].word_topic
    shared = gf.train(
        bench.once, bench.folder / "two", **benchmark_priors(1024), iterations=10, workers=2, device="gpu"
    )
    workers = len(shared._stored.manifest.hardware.workers)
    bench.record.add("sharing", workers=workers, same_model=(alone != shared.word_topic).nnz == 0)


def cores(bench: Bench) -> None:
    """One-thread CPU workers go on for a few iterations with a model that the GPU has trained."""
    corpus, seconds = gf.Corpus(repeat(bench.once, 5)), {}
    model = bench.train(corpus.path, 128)[0]
    with connect(Machine(device="cpu", workers=8)) as client:
        pool = survey(client, Machine(device="cpu"), [])
        pool = replace(pool, workers=[replace(worker, threads=1) for worker in pool.workers])
        for count, more in (8, 8), (1, 3):
            last = bench.sweeps + more
            settings = resolve(benchmark_priors(128) | {"iterations": last, "workers": count})
            with Runtime(settings.machine, client) as runtime:
                plan = plan_training(runtime, corpus._stored, model.path, settings)
                job = sampler_input(runtime, plan, corpus._stored.parts, settings, model.path)
            with closing(form_group(client, settings.machine, job, pool, distrust_nccl=False)) as group:
                group.start(job.start, score_all=False)
                ends = [reports[0].seconds for reports in group.iterate(last, lambda: True)]
            seconds[count] = float(np.diff(ends).mean())
    speeds = {f"tokens_per_second_on_{count}": corpus.tokens / each for count, each in seconds.items()}
    bench.record.add(
        "cores", **speeds, speed_up=seconds[1] / seconds[8], perplexity=perplexity(model, bench.test)
    )


def inference(bench: Bench) -> None:
    """Word ids in host memory to mixtures in host memory, in this process."""
    scorer = Scorer.of(bench.train(bench.once, 128)[0]._stored, "gpu")
    passages = yardstick().wiki(5)[0]
    lengths, seconds = np.diff(passages.starts), []
    for _ in range(3):
        started = time.perf_counter()
        scorer.weights(lengths, passages.words)
        seconds.append(time.perf_counter() - started)
    bench.record.add("inference", topics=128, documents_per_second=len(lengths) / float(np.median(seconds)))


CASES: dict[str, Callable[[Bench], None]] = {
    case.__name__: case
    for case in (
        topics,
        curve,
        late,
        command,
        defaults,
        covariates,
        streamed,
        shapes,
        vocabulary,
        growth,
        billions,
        sharing,
        cores,
        inference,
    )
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("-o", "--output", default="gpu.json", show_default=True)
@click.option("--sweeps", default=200, show_default=True)
def main(cases: tuple[str, ...], output: str, sweeps: int) -> None:
    logging.getLogger("gibbsflow").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, connect(Machine(device="gpu", workers=1)) as client:
        bench = Bench(client, Path(folder), Record(output), sweeps)
        for name in cases or CASES:
            CASES[name](bench)


if __name__ == "__main__":
    main()
