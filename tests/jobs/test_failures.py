"""Real processes, really killed. However a run is cut short, it ends with the same model.

Seeds choose the moments. `-m slow` tries many more of them.
"""

import json
import os
import random
import resource
import signal
import socket
import sys
import time
from functools import cache

import psutil
import pytest
from distributed import Client, LocalCluster

import gibbsflow as gf
from forked import (
    NO_MOUNT,
    STEP,
    Fate,
    break_transfers,
    command,
    dask_command,
    eventually,
    fill_a_small_disk,
    runs_held,
    train_in_python,
    worker,
)
from gibbsflow._locations import locate
from gibbsflow._settings.training import Training
from gibbsflow._store.files import read_table
from gibbsflow._store.swap import files_in
from gibbsflow._training import config, shard
from gibbsflow._training.merging import MergeSchedule
from knowing import KEPT, ONE_QUICKLY, SOURCES, known_documents

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and process groups")

ITERATIONS = 24  # The priors are first learned after 20.
FLAGS = ["-k", 4, "--held-out", 0.1, "--device", "cpu"]
USUAL = [*FLAGS, "--iterations", ITERATIONS, "--checkpoint-every", 7]
ENDLESS = [*FLAGS, "--iterations", 1_000_000]
CHECKPOINT, MODEL = r"\.model\.checkpoint\.partial", r"\.model\.partial"


def seeds(quick, slow):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(slow)]


def essence(model):
    """All of a model that must not depend on how its run went."""
    model = locate(model)
    tables = [name for name in files_in(model) if name.startswith(("word_topic", "topics", "document_"))]
    history = read_table(model / "history.parquet", ["iteration", "log_likelihood"])
    return gf.load(model)._stored.manifest.priors, history, [read_table(model / name) for name in tables]


@pytest.fixture(scope="module")
def undisturbed(corpus, client, tmp_path_factory):
    @cache
    def train(iterations, lagging_tokens):
        settings = {"topics": 4, "held_out": 0.1, "device": "cpu", "iterations": iterations, "workers": 1}
        return essence(gf.train(corpus, tmp_path_factory.mktemp("model"), client=client, **settings).path)

    return lambda iterations=ITERATIONS: train(iterations, config.LAGGING_TOKENS)


@pytest.fixture
def lag(monkeypatch):
    """Call it to train as large corpora do, with changes in flight at every checkpoint."""

    def lag(wanted=True):
        if wanted:
            monkeypatch.setattr(config, "LAGGING_TOKENS", 0)
            monkeypatch.setenv("TEST_LAGGING_TOKENS", "0")

    return lag


@pytest.fixture(scope="module")
def empty_cluster():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(
            n_workers=0, scheduler_kwargs={"dashboard": False}, silence_logs=False, **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(empty_cluster, start):
    """A scheduler in this process. `hire` starts a worker process for each fate, which may be None."""

    class Cluster:
        client, join = empty_cluster, ["--scheduler", empty_cluster.scheduler.address]
        workers = []

        def hire(self, *fates, port=0):
            new = [start(worker, self.join[1], port, fate=fate) for fate in fates]
            self.workers += new
            eventually(lambda: len(self.client.nthreads()) == sum(each.alive() for each in self.workers))
            return new

    eventually(lambda: not empty_cluster.nthreads())
    return Cluster()


def saved_iteration(out):
    path = out / "model.checkpoint" / "checkpoint.json"
    try:
        return json.loads(path.read_text())["iterations"]
    except FileNotFoundError:
        return 0


def resumed(job):
    return [line["resumed"] for line in job.lines() if "resumed" in line]


def assert_finished(job, out, expected):
    assert job.status() == 0, job.output()
    assert essence(out / "model") == expected
    assert {path.name for path in out.iterdir() if path.suffix != ".lock"} == {"model"}


def error(job):
    (line,) = [line for line in job.lines() if line.get("level") == "error"]
    assert job.status() == line["exit_status"] == 1
    return line["message"]


@pytest.mark.parametrize("seed", seeds(4, 48))
def test_a_worker_dies(seed, cluster, start, corpus, tmp_path, undisturbed, lag):
    draw, phase = random.Random(seed), ["sampling", "checkpoint", "results", "loading"][seed % 4]
    lag(draw.random() < 0.5)
    fate = {
        "sampling": Fate(STEP, draw.randrange(18, 40), delay=draw.uniform(0, 0.03)),
        "checkpoint": Fate(CHECKPOINT, draw.randrange(6)),
        "results": Fate(MODEL, draw.randrange(2)),
        "loading": Fate("documents/part"),
    }[phase]
    victim, *_ = cluster.hire(fate, *[None] * draw.choice([1, 2]))
    job = start(command, "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join)
    assert victim.status() == -signal.SIGKILL
    assert_finished(job, tmp_path, undisturbed())
    assert "Going back to the last checkpoint" in job.output()
    assert resumed(job) or phase in ("loading", "checkpoint")
    assert not any(cluster.client.run(runs_held).values())


@pytest.mark.parametrize("source", ONE_QUICKLY, ids=SOURCES)
def test_a_kill_with_a_prior_for_each_document(source, cluster, start, client, tmp_path_factory, tmp_path):
    """It comes after a checkpoint that holds the link's weights. Three workers then go on."""
    folder, [(setting, value)] = tmp_path_factory.mktemp("known"), source.items()
    corpus = gf.prepare(
        known_documents(300), folder / "corpus", keep_column=KEPT, max_df=1.0, client=client
    ).path
    whole = gf.train(corpus, folder / "model", topics=6, iterations=33, device="cpu", client=client, **source)

    flags = "-k", 6, "--iterations", 33, "--device", "cpu", "--checkpoint-every", 11
    train = "train", corpus, "-o", tmp_path / "model", *flags, "--" + setting.replace("_", "-"), value
    assert start(command, *train, fate=Fate(STEP, 55)).status() == -signal.SIGKILL
    cluster.hire(None, None, None)
    job = start(command, *train, *cluster.join)
    assert_finished(job, tmp_path, essence(whole.path))
    assert resumed(job) == [22]


@pytest.mark.parametrize("lags", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_kill_between_merges(lags, start, corpus, tmp_path, undisturbed, lag):
    """The checkpoint has some of the extra topics, and the run is killed just after a further merge."""
    lag(lags)
    schedule = MergeSchedule.of(Training(topics=4))
    *_, saved, killed = schedule.merges
    flags = *FLAGS, "--iterations", 500, "--checkpoint-every", saved + 1
    train = "train", corpus, "-o", tmp_path / "model", *flags
    assert start(command, *train, fate=Fate(STEP, 2 * killed)).status() == -signal.SIGKILL
    checkpoint = json.loads((tmp_path / "model.checkpoint" / "checkpoint.json").read_text())
    assert len(checkpoint["priors"]["alpha"]) == 4 + schedule.merges[killed]
    job = start(command, *train)
    assert_finished(job, tmp_path, undisturbed(500))
    assert resumed(job) == [saved + 1]


@pytest.mark.parametrize(
    ("fate", "workers"),
    [
        (Fate(STEP, 25), 2),  # Between two draws
        *(
            pytest.param(fate, 1, marks=pytest.mark.slow)
            for fate in [Fate("document_topics", 3), *(Fate("-draws-", each) for each in range(0, 24, 4))]
        ),
    ],
)
def test_a_worker_dies_during_effects(fate, workers, cluster, start, client, tmp_path):
    """While it samples, reads the design, writes a draw or regresses one."""
    settings = {"keep_column": ["number"], "topics": 4, "iterations": 13, "device": "cpu", "workers": 1}
    documents = {"text": known_documents(120)["text"], "number": list(range(120))}
    model = gf.run(documents, tmp_path / "out", client=client, **settings)
    expected = gf.effects(model, "number", draws=3, device="cpu", client=client)

    hired, output = cluster.hire(*[fate, None][:workers]), tmp_path / "effects.parquet"
    flags = "--formula", "number", "--draws", 3, "--device", "cpu", "-o", output
    job = start(command, "effects", model.path, *flags, *cluster.join)
    job.until(lambda: not all(each.alive() for each in hired))
    if workers == 1:
        cluster.hire(None)
    assert job.status() == 0, job.output()
    assert read_table(locate(output)).equals(expected)


def test_the_last_worker_dies(cluster, start, corpus, tmp_path, undisturbed, monkeypatch):
    """First none comes, then one does: at the old address, where Dask replays the dead worker's tasks."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    train = "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join
    cluster.hire(Fate(CHECKPOINT, 3))
    monkeypatch.setenv("DASK_GIBBSFLOW__WORKER_WAIT", "0.3s")
    job = start(command, *train)
    assert job.status() == 1 and "no workers for 0.3 s" in error(job)
    assert os.listdir(tmp_path) == ["model.checkpoint"]

    monkeypatch.delenv("DASK_GIBBSFLOW__WORKER_WAIT")
    job = start(command, *train)
    job.said("Waiting up to 300 s")
    (victim,) = cluster.hire(Fate("document_topics"), port=port)
    assert victim.status() == -signal.SIGKILL
    cluster.hire(None, port=port)
    assert_finished(job, tmp_path, undisturbed())
    assert resumed(job) == [7, ITERATIONS]  # Dying among the results cost no training.


@pytest.mark.slow
def test_workers_that_keep_dying(cluster, start, corpus, tmp_path):
    job = start(command, "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join)
    for _ in range(6):
        assert start(worker, cluster.join[1], fate=Fate(STEP, 4)).status() == -signal.SIGKILL
    assert job.status() == 1 and "Workers keep dying" in error(job)


@pytest.mark.slow
def test_a_second_signal_does_not_wait_for_a_stuck_worker(cluster, start, corpus, tmp_path):
    (stuck,) = cluster.hire(Fate(STEP, 4, signal.SIGSTOP))
    job = start(command, "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join)
    eventually(lambda: psutil.Process(stuck.pid).status() == psutil.STATUS_STOPPED)
    for _ in range(2):
        assert job.alive()
        job.send(signal.SIGINT)
        time.sleep(1.5)
    assert job.status() == 1 and "Interrupted" in error(job)


@pytest.mark.parametrize("seed", seeds(3, 36))
@pytest.mark.parametrize("store", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_everything_is_killed(seed, store, cluster, start, corpus, tmp_path, undisturbed, lag, request):
    """The default cluster is one process. The same command then goes on, with more workers."""
    draw, phase = random.Random(seed), ["checkpoint", "publish", "sampling"][seed % 3]
    lag(draw.random() < 0.5)
    out = locate(request.getfixturevalue("bucket")) / "out" if store == "s3" else tmp_path
    fate = {
        "checkpoint": Fate(r"model\.checkpoint", draw.randrange(*(13, 39) if store == "s3" else (24, 76))),
        "publish": Fate(rf"{MODEL}|/model/", draw.randrange(*(0, 22) if store == "s3" else (8, 38))),
        "sampling": Fate(STEP, draw.randrange(18, 48)),
    }[phase]
    train = "train", corpus, "-o", out / "model", *USUAL
    job = start(command, *train, fate=fate)
    assert job.status() == -signal.SIGKILL
    if (out / "model" / "model.json").exists():
        assert essence(out / "model") == undisturbed()

    cluster.hire(*[None] * draw.choice([2, 3]))
    job = start(command, *train, *cluster.join)
    assert_finished(job, out, undisturbed())
    assert "Resuming from iteration" in job.output() or "up to date" in job.output()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_a_whole_job_is_cut_short(seed, cluster, start, documents, tmp_path):
    """While it prepares, or writes the report. Odd seeds kill a worker, and even ones everything."""
    draw, job = random.Random(seed), ["run", documents, *USUAL, "-o"]
    assert start(command, *job, tmp_path / "usual").status() == 0
    if seed % 2:
        cluster.hire(Fate(r"\.corpus\.partial", draw.randrange(4)), None)
        job = ["run", *cluster.join, *job[1:]]
    else:
        files, most = draw.choice([(r"\.corpus\.", 30), (r"\.report\.", 4)])
        assert start(command, *job, tmp_path / "out", fate=Fate(files, draw.randrange(most))).status() < 0
    again = start(command, *job, tmp_path / "out")
    assert again.status() == 0, again.output()
    assert essence(tmp_path / "out" / "model") == essence(tmp_path / "usual" / "model")
    left = [name for name in files_in(locate(tmp_path / "out")) if not name.endswith(".lock")]
    assert left == files_in(locate(tmp_path / "usual"))


@pytest.mark.slow
def test_a_kill_while_s3_replaces_a_checkpoint(start, corpus, bucket, undisturbed):
    """There is no rename, so the folder is left without its manifest."""
    out = locate(bucket) / "out"
    train = "train", corpus, "-o", out / "model", *FLAGS, "--iterations", ITERATIONS, "--checkpoint-every", 20
    assert start(command, *train, fate=Fate("/model.checkpoint/checkpoint.json")).status() < 0
    assert files_in(out / "model.checkpoint") and not saved_iteration(out)
    job = start(command, *train, fate=Fate("document_topics", 0, signal.SIGTERM))
    assert (job.status(), resumed(job), saved_iteration(out)) == (1, [20], ITERATIONS)
    job = start(command, *train)
    assert_finished(job, out, undisturbed())
    assert resumed(job) == [ITERATIONS]


def test_a_killed_client_leaves_its_cluster_usable(cluster, start, corpus, tmp_path, undisturbed, lag):
    lag()
    cluster.hire(None, None)
    train = "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join
    assert start(command, *train, fate=Fate(CHECKPOINT, 25)).status() == -signal.SIGKILL
    job = start(command, *train)
    assert_finished(job, tmp_path, undisturbed())
    assert resumed(job) and not any(cluster.client.run(runs_held).values())


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_a_signal_saves_first(seed, cluster, start, corpus, tmp_path, undisturbed, lag):
    draw, number = random.Random(seed), [signal.SIGTERM, signal.SIGINT][seed % 2]
    lag(draw.random() < 0.5)
    cluster.hire(None, None)
    job = start(command, "train", corpus, "-o", tmp_path / "model", *ENDLESS, "--no-merge", *cluster.join)
    job.said('"progress"')
    time.sleep(draw.uniform(0, 0.3))
    for _ in range(2):  # As `timeout` does: once for the process, and once for its group.
        job.send(number)
        time.sleep(0.005)
    assert job.status() == 1 and "Interrupted" in error(job)
    saved = saved_iteration(tmp_path)
    assert f"Saved a checkpoint at iteration {saved}." in job.output()
    flags = *FLAGS, "--no-merge", "--iterations", saved + 5
    job = start(command, "train", corpus, "-o", tmp_path / "model", *flags)
    assert_finished(job, tmp_path, undisturbed(saved + 5))
    assert resumed(job) == [saved]


@pytest.mark.parametrize("seed", seeds(1, 24))
def test_a_signal_while_files_are_written(seed, start, corpus, tmp_path, undisturbed):
    """A script that has no handler of its own still dies of SIGTERM, once all is saved."""
    draw = random.Random(seed)
    files, operations = [(MODEL, range(5, 35)), (CHECKPOINT, range(2, 50))][seed % 2]
    settings = {
        "topics": 4,
        "held_out": 0.1,
        "iterations": ITERATIONS,
        "checkpoint_every": 7,
        "device": "cpu",
    }
    fate = Fate(files, draw.choice(operations), signal.SIGTERM)
    assert start(train_in_python, corpus, tmp_path / "model", settings, fate=fate).status() == -signal.SIGTERM
    assert os.listdir(tmp_path) in (["model"], ["model.checkpoint"])
    if files == MODEL and not (tmp_path / "model").exists():
        assert saved_iteration(tmp_path) == ITERATIONS
    assert_finished(
        start(command, "train", corpus, "-o", tmp_path / "model", *USUAL), tmp_path, undisturbed()
    )


def test_a_failing_step_ends_the_run(client, corpus, tmp_path, monkeypatch, lag):
    lag()
    sample = shard.Shard.sample

    def fail_once(self, step):
        if step == 3:
            raise MemoryError("no room")
        return sample(self, step)

    monkeypatch.setattr(shard.Shard, "sample", fail_once)
    with pytest.raises(MemoryError, match="no room"):
        gf.train(corpus, tmp_path / "model", topics=4, device="cpu", client=client)
    assert not os.listdir(tmp_path) and not runs_held()


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.slow
def test_a_transfer_fails_at_the_last_step(
    late, cluster, start, corpus, tmp_path, undisturbed, lag, monkeypatch
):
    """Both workers live on, and Dask would try the transfer again for ever."""
    lag(late)
    monkeypatch.setenv("DASK_GIBBSFLOW__EXCHANGE_WAIT", "4s")
    cluster.hire(None, None)
    last = max(cluster.client.nthreads())
    cluster.client.submit(break_transfers, 2 * ITERATIONS - 1, 1, workers=[last], pure=False).result()
    job = start(command, "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join)
    assert_finished(job, tmp_path, undisturbed())
    assert "made no progress for 4 s" in job.output() and resumed(job) == [21]


@pytest.mark.slow
def test_transfers_that_keep_failing(cluster, start, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_GIBBSFLOW__EXCHANGE_WAIT", "4s")
    cluster.hire(None, None)
    cluster.client.submit(
        break_transfers, 2, 99, workers=[max(cluster.client.nthreads())], pure=False
    ).result()
    job = start(command, "train", corpus, "-o", tmp_path / "model", *USUAL, *cluster.join)
    assert job.status() == 1 and "Exchanging counts keeps failing after iteration 0" in error(job)


@pytest.mark.slow
@pytest.mark.parametrize("step", [20, 2 * ITERATIONS - 1])
def test_a_worker_freezes(step, start, corpus, tmp_path, undisturbed, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "10s")
    monkeypatch.setenv("DASK_GIBBSFLOW__EXCHANGE_WAIT", "4s")
    _, address = start_scheduler(start, tmp_path / "scheduler.json")
    for fate in Fate(STEP, step, signal.SIGSTOP), None:
        start(worker, address, fate=fate)
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)
    out = tmp_path / "out"
    job = start(command, "train", corpus, "-o", out / "model", *USUAL, "--scheduler", address)
    assert_finished(job, out, undisturbed())
    assert resumed(job) == [step // 2 // 7 * 7]


def start_scheduler(start, file):
    loopback = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = start(dask_command, "scheduler", *loopback, "--scheduler-file", file)
    scheduler.until(lambda: file.exists() and file.read_text().endswith("}"))
    return scheduler, json.loads(file.read_text())["address"]


def test_the_scheduler_dies(start, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "2s")
    join = "--scheduler-file", tmp_path / "scheduler.json"
    scheduler, address = start_scheduler(start, join[1])
    start(worker, address)
    out = tmp_path / "out"
    job = start(command, "train", corpus, "-o", out / "model", *ENDLESS, "--checkpoint-every", 50, *join)
    job.until(lambda: saved_iteration(out))
    scheduler.kill()
    assert job.status() == 1 and "Lost the Dask scheduler" in error(job)
    assert saved_iteration(out) and not (out / "model").exists()


def test_workers_that_may_write_no_more(cluster, start, corpus, tmp_path, undisturbed):
    """A limit on the size of files stands for a quota."""
    limited, _ = cluster.hire(None, None)
    train = "train", corpus, "-o", tmp_path / "model", *cluster.join
    assert start(command, *train, *FLAGS, "--iterations", 3).status() == 0
    resource.prlimit(limited.pid, resource.RLIMIT_FSIZE, (300, 300))
    job = start(command, *train, *USUAL)
    assert job.status() == 1 and "disk is full" in error(job)
    assert os.listdir(tmp_path) == ["model"] and essence(tmp_path / "model") == undisturbed(3)


def test_a_full_disk(start, corpus, tmp_path, undisturbed):
    (tmp_path / "disk").mkdir()
    job = start(fill_a_small_disk, corpus, tmp_path / "disk", tmp_path / "copy", USUAL)
    if job.status() == NO_MOUNT:
        pytest.skip("may not mount a tmpfs")
    assert_finished(job, tmp_path / "copy", undisturbed())
    errors = [line for line in job.lines() if line.get("level") == "error"]
    assert len(errors) >= 3 and resumed(job)
    assert all(line["exit_status"] == 1 and "disk is full" in line["message"] for line in errors), errors
