"""Real NCCL among worker processes. Where there are fewer GPUs than workers, they share."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import dask
import psutil
import pytest

import gibbsflow as gf
from forked import runs_held
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.gpus import free_memory, open_gpu
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._jobs.resolve import resolve
from gibbsflow._jobs.train import train_model
from gibbsflow._locations import locate
from gibbsflow._settings.machine import Machine
from gibbsflow._training import capacity
from knowing import SOURCES
from sampling import need_gpu

pytestmark = pytest.mark.gpu

SPEECHES = files("gibbsflow._api.demo") / "sotu.csv.gz"
SETTINGS = {"topics": 200, "iterations": 23, "seed": 1, "held_out": 0.1, "seed_words": {0: ["war"]}}
OVER_NCCL = SETTINGS | {"device": "gpu", "exchange": "nccl"}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    need_gpu()


@pytest.fixture(scope="module")
def speeches(client, tmp_path_factory):
    return gf.prepare(str(SPEECHES), tmp_path_factory.mktemp("speeches"), text_column="text", client=client)


@pytest.fixture(scope="module")
def cluster():
    """Three workers. A nanny replaces one that dies, or that has been silent for ten seconds."""
    with (
        dask.config.set({"distributed.scheduler.worker-ttl": "10s"}),
        connect(Machine(device="gpu", workers=3)) as client,
    ):
        yield client


@pytest.fixture
def train_on_gpus(cluster, speeches, tmp_path, caplog):
    def run(name="nccl", on_iteration=None, **settings):
        job = resolve(OVER_NCCL | {"workers": 3} | settings)
        with Runtime(job.machine, cluster, on_iteration=on_iteration) as runtime:
            train_model(runtime, speeches._stored, locate(tmp_path / name), job)
        model = gf.load(tmp_path / name)
        assert model._stored.manifest.hardware.exchange == "nccl"
        return model

    caplog.set_level(logging.INFO)
    cluster.wait_for_workers(3)
    yield run
    assert not any(cluster.run(runs_held).values())


def command(*arguments, **environment):
    line = [sys.executable, "-m", "gibbsflow", *map(str, arguments), "--json"]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()]
    return done.stdout + done.stderr


@pytest.mark.parametrize(("workers", "exchange"), [(2, "nccl"), (4, "auto")])
def test_from_raw_text_to_the_report(workers, exchange, train, speeches, same, tmp_path):
    """The local cluster stays on loopback even if the environment names another interface."""
    flags = "--text-column", "text", "-k", 20, "--iterations", 30, "--seed", 1
    machine = "--workers", workers, "--exchange", exchange
    environment = {"NCCL_SOCKET_IFNAME": "none", "NCCL_DEBUG": "VERSION"}
    said = command("run", SPEECHES, "-o", tmp_path / "out", *flags, *machine, **environment)
    assert "NCCL version" in said  # And not among the JSON.
    assert f"{workers} workers exchange their counts over NCCL" in said
    assert (tmp_path / "out" / "report.html").exists()
    same(gf.load(tmp_path / "out" / "model"), train(speeches, topics=20))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_prior_for_each_document(cluster, train, known, same, source, tmp_path):
    settings = {"topics": 6, "iterations": 33, "seed": 1, "workers": 3, **source}
    on_gpus = gf.train(known, tmp_path / "nccl", device="gpu", exchange="nccl", client=cluster, **settings)
    assert on_gpus._stored.manifest.hardware.exchange == "nccl"
    same(on_gpus, train(known, **settings))


def test_in_stages(train_on_gpus, train, speeches, same, schedule):
    train_on_gpus(iterations=21, workers=2)
    same(train_on_gpus(checkpoint_every=1), train(speeches, **SETTINGS))


def test_through_merges(early_merging, train_on_gpus, train, speeches, same, schedule):
    merged = train_on_gpus(checkpoint_every=4)
    assert merged._stored.manifest.merged_from == 400
    same(merged, train(speeches, **SETTINGS))


def test_streamed(train_on_gpus, train, speeches, same, schedule, monkeypatch, caplog):
    monkeypatch.setattr(capacity, "_room", lambda *_: 200_000)
    streamed = train_on_gpus()
    assert "Streaming" in caplog.text
    same(streamed, train(speeches, **SETTINGS))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_dies_or_freezes(fate, cluster, train_on_gpus, train, speeches, same, schedule, caplog):
    victims = [max(cluster.run(os.getpid).values())]

    def strike(row):
        if row["iteration"] == 11 and victims:
            os.kill(victims.pop(), fate)

    with dask.config.set({"gibbsflow.exchange-wait": "8s"}):
        model = train_on_gpus(on_iteration=strike, iterations=60, checkpoint_every=10)
    assert "Going back to the last checkpoint" in caplog.text and "Resuming from iteration" in caplog.text
    same(model, train(speeches, **SETTINGS | {"iterations": 60}))


def stall_once(step):
    """This worker stays alive, but comes to that step's collectives too late."""
    from gibbsflow._training.shard import Shard

    sample = Shard.sample

    def stalling(shard, now):
        if now == step:
            Shard.sample = sample
            time.sleep(9)
        return sample(shard, now)

    Shard.sample = stalling


def test_the_last_collective_times_out(cluster, train_on_gpus, train, speeches, same, caplog):
    cluster.run(stall_once, 2 * 23 - 1, workers=[max(cluster.nthreads())])
    with dask.config.set({"gibbsflow.exchange-wait": "6s"}):
        model = train_on_gpus(checkpoint_every=20)
    assert "because the workers made no progress for 6 s" in caplog.text
    same(model, train(speeches, **SETTINGS))


def test_two_runs_take_turns(train_on_gpus, train, speeches, same, caplog):
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(train_on_gpus, "ab"))
    assert "Going back" not in caplog.text
    for model in models:
        same(model, train(speeches, **SETTINGS))


def test_every_socket_is_on_loopback(cluster, train_on_gpus):
    workers, hosts = [psutil.Process(pid) for pid in cluster.run(os.getpid).values()], set()

    def look(_):
        hosts.update(each.laddr.ip for worker in workers for each in worker.net_connections())

    train_on_gpus(on_iteration=look, iterations=2)
    assert hosts and hosts <= {"127.0.0.1", "::1"}


def test_doctor_tries_it(cluster):
    cluster.wait_for_workers(3)
    said = command("doctor", "--scheduler", cluster.scheduler.address)
    (found,) = [line for line in map(json.loads, said.splitlines()) if "nccl" in line]
    assert found["nccl"].startswith("2.") and "over NCCL" in found["cluster"]["exchange"]


def test_a_gpu_is_known_by_its_uuid(tmp_path):
    """CUDA and NVML agree on it, and its short form picks the GPU."""
    gpu = open_gpu()
    assert f"GPU-{gpu.uuid}" in free_memory() and gpu.multiprocessors > 1
    flags = "--text-column", "text", "-k", 5, "--iterations", 3, "--device", "gpu"
    command("run", SPEECHES, "-o", tmp_path / "out", *flags, CUDA_VISIBLE_DEVICES=f"GPU-{gpu.uuid[:8]}")
