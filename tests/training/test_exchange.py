"""Choosing the exchange, and the collective one on the CPU twin. test_nccl.py runs the real library."""

import itertools
import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import gibbsflow as gf
from forked import runs_held
from gibbsflow._cluster import nccl
from gibbsflow._cluster.pinned import PinnedTasks
from gibbsflow._cluster.survey import WorkerInfo, WorkerPool
from gibbsflow._training import capacity
from gibbsflow._training.nccl_exchange import CollectiveExchange
from gibbsflow._training.shard import Shard
from gibbsflow._training.worker_group import WorkerGroup
from gibbsflow_kernels.collective import CommunicatorError
from knowing import SOURCES
from threaded import Meeting, Threaded

EVERYTHING = {"topics": 40, "iterations": 7, "held_out": 0.1, "seed_words": {0: ["a1"]}}
communicators, meetings = [], []


def join_threads(number, rank):
    communicators.append(Threaded(meetings[number], rank))
    return communicators[-1]


def fail_trial():
    raise CommunicatorError("no route")


@pytest.fixture
def threads_for_nccl(monkeypatch, caplog):
    """The cluster's workers are threads of this process, which take NCCL's place."""

    def join(graph, keep):
        ranks = len(graph.addresses)
        meetings.append(Meeting(ranks))
        graph.compute([graph.add(n, join_threads, len(meetings) - 1, n, keep=keep) for n in range(ranks)])

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(nccl, "_obstacle", lambda *_: None)
    monkeypatch.setattr(nccl, "join", join)
    yield
    assert all(each.closed for each in communicators) and not runs_held()


@pytest.mark.parametrize("workers", [2, 3])
def test_collectives_give_the_lone_workers_model(
    threads_for_nccl, early_learning, train, in_parts, same, schedule, workers, caplog
):
    train(in_parts, "joined", workers=workers, **EVERYTHING | {"iterations": 5})
    joined = train(in_parts, "joined", workers=workers, checkpoint_every=1, **EVERYTHING)
    assert f"{workers} workers exchange their counts over NCCL, which passed its trial" in caplog.text
    assert joined._stored.manifest.hardware.exchange == "nccl"
    lone = train(in_parts, **EVERYTHING)
    same(joined, lone)
    scores = ["log_likelihood", "held_out_perplexity"]
    assert joined.history.select(scores)[5:].equals(lone.history.select(scores)[5:])


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_collectives_with_a_prior_for_each_document(
    threads_for_nccl, early_learning, train, known, same, source
):
    joined = train(known, workers=3, iterations=6, **source)
    assert joined._stored.manifest.hardware.exchange == "nccl"
    same(joined, train(known, iterations=6, **source))


def test_collectives_through_merges(
    threads_for_nccl, early_merging, early_learning, train, in_parts, same, schedule
):
    settings = EVERYTHING | {"iterations": 9}
    joined = train(in_parts, workers=3, **settings)
    assert joined._stored.manifest.hardware.exchange == "nccl" and joined._stored.manifest.merged_from == 80
    same(joined, train(in_parts, **settings))


def fail_exchanges(monkeypatch, times):
    """On rank 1, the wait for the total of a 10-iteration run's last step fails so many times."""
    start, failures = CollectiveExchange.__call__, []

    def call(self, delta):
        self.calls = getattr(self, "calls", 0) + 1
        total = start(self, delta)
        steps_due = 1 + 2 * (
            2 if failures else 10
        )  # The first counts, and then the iterations that are left.
        if self._communicator.rank == 1 and self.calls == steps_due and len(failures) < times:
            failures.append(self)
            return fail_trial
        return total

    monkeypatch.setattr(CollectiveExchange, "__call__", call)


@pytest.mark.parametrize(("times", "exchange"), [(1, "nccl"), (99, "dask")])
def test_a_collective_fails_at_the_last_step(
    threads_for_nccl, train, same, schedule, times, exchange, monkeypatch, caplog
):
    fail_exchanges(monkeypatch, times)
    model = train(workers=2, iterations=10, checkpoint_every=8)
    assert "Going back to the last checkpoint, because no route" in caplog.text
    assert ("because NCCL keeps failing" in caplog.text) == (exchange == "dask")
    assert model._stored.manifest.hardware.exchange == exchange
    same(model, train(iterations=10))


def test_nccl_that_was_asked_for_is_never_given_up_in_silence(threads_for_nccl, train, monkeypatch):
    fail_exchanges(monkeypatch, 99)
    with pytest.raises(
        gf.RunError, match="Exchanging counts keeps failing after iteration 8; last, no route"
    ):
        train(workers=2, iterations=10, checkpoint_every=8, exchange="nccl", device="auto")


@pytest.mark.parametrize("exchange", ["auto", "dask"])
@pytest.mark.slow
def test_a_step_that_never_ends_is_named(threads_for_nccl, train, client, exchange, monkeypatch):
    """That is how a hung GPU looks: its worker lives on, and its heart beats."""
    sample, steps, thawed = Shard.sample, itertools.count(), threading.Event()

    def hang_once(shard, step):
        if next(steps) == 9:
            thawed.wait()
        return sample(shard, step)

    monkeypatch.setattr(Shard, "sample", hang_once)
    monkeypatch.setattr(WorkerGroup, "_time_limit", lambda _: 2)
    try:
        with pytest.raises(
            gf.RunError, match=r"A task on worker tcp://\S+ does not end.*Restart that worker"
        ):
            train(workers=2, exchange=exchange)
    finally:
        thawed.set()


@pytest.mark.slow
def test_a_busy_neighbour_is_no_failure(threads_for_nccl, train, client, same, monkeypatch, caplog):
    """Other work takes both threads of one worker for longer than the ranks may wait for each other."""
    iterate, neighbours = WorkerGroup.iterate, []

    def crowd_in(team, *arguments):
        if not neighbours:
            place = {"workers": [team.workers[1].address], "pure": False}
            neighbours.extend(client.submit(time.sleep, 4, **place) for _ in range(2))
        return iterate(team, *arguments)

    monkeypatch.setattr(WorkerGroup, "iterate", crowd_in)
    monkeypatch.setattr(WorkerGroup, "_time_limit", lambda _: 2)
    model = train(workers=2, iterations=3)
    assert "Going back" not in caplog.text and all(each.done() for each in neighbours)
    same(model, train(iterations=3))


def test_auto_takes_the_tree_if_only_that_fits(threads_for_nccl, train, monkeypatch, caplog):
    monkeypatch.setattr(capacity, "table_bytes", lambda counts, size, changes: 10**15 * (changes > 1))
    assert train(workers=2, iterations=2)._stored.manifest.hardware.exchange == "dask"
    assert "no room for NCCL's buffers" in caplog.text


def test_a_failed_trial(threads_for_nccl, train, monkeypatch, caplog):
    monkeypatch.setattr(nccl, "join", lambda graph, _: graph.compute(graph.add_each(fail_trial)))
    assert train(workers=2, iterations=2)._stored.manifest.hardware.exchange == "dask"
    assert "through Dask's tree, because NCCL failed its trial" in caplog.text
    assert re.search("its trial: no route.*NCCL_P2P_DISABLE=1 or NCCL_NVLS_ENABLE=0", caplog.text)
    with pytest.raises(gf.RunError, match="--exchange nccl failed its trial: no route.*NCCL_SOCKET_IFNAME"):
        train(workers=2, iterations=2, exchange="nccl", device="auto")


def test_one_run_at_a_time_uses_nccl(threads_for_nccl, train, client, monkeypatch, caplog):
    start, second = WorkerGroup.start, []

    def start_another(group, *arguments, **options):
        monkeypatch.setattr(WorkerGroup, "start", start)
        assert train(workers=2, iterations=1)._stored.manifest.hardware.exchange == "dask"
        second.append(pool.submit(train, workers=2, iterations=1, exchange="nccl", device="auto"))
        while "Waiting for the run that uses NCCL" not in caplog.text:
            assert not second[0].done()
            time.sleep(0.01)
        return start(group, *arguments, **options)

    monkeypatch.setattr(WorkerGroup, "start", start_another)
    with ThreadPoolExecutor(1) as pool:
        first = train(workers=2, iterations=1)
    assert "through Dask's tree, because another run uses NCCL on worker" in caplog.text
    assert {model._stored.manifest.hardware.exchange for model in (first, second[0].result())} == {"nccl"}


def test_doctor_leaves_a_run_over_nccl_alone(threads_for_nccl, client):
    addresses = list(client.nthreads())
    with closing(PinnedTasks(client, addresses[-1:])) as run:
        run.reserve()
        said = nccl.describe_exchange(client, gpus(*((each, "a", each) for each in addresses)))
    assert said == "NCCL was not tried, because a run is using it on these workers."


def test_nccl_is_refused_on_cpu_cores_before_any_work(client, tmp_path, monkeypatch):
    with pytest.raises(gf.InputError, match="--exchange nccl joins only GPUs"):
        gf.run(["a b"], tmp_path, exchange="nccl", device="cpu")
    monkeypatch.setattr("gibbsflow._cluster.survey.open_gpu", lambda: "there is none")
    with pytest.raises(gf.InputError, match="exchange: NCCL cannot work, because the workers sample on CPU"):
        gf.run(["a b"], tmp_path, exchange="nccl", client=client)
    assert not (tmp_path / "corpus").exists()


class Answering:
    """A client whose workers have these installations of NCCL."""

    def __init__(self, *installations):
        self.run = lambda _, workers, **__: dict(zip(workers, installations, strict=True))


def gpus(*places):
    return WorkerPool("gpu", [WorkerInfo(address, host, 1, 1, 1, "", uuid) for address, host, uuid in places])


INSTALLED = nccl.Installation("2.28.9", None)


@pytest.mark.parametrize(
    ("first", "second", "in_the_clear"),
    [
        (("tls://10.0.0.1:1", "a", "0"), ("tls://10.0.0.2:1", "b", "0"), True),
        (("tls://10.0.0.1:1", "a", "0"), ("tls://10.0.0.2:1", "a", "1"), True),
        (("tls://10.0.0.1:1", "a", "0"), ("tls://10.0.0.1:2", "a", "1"), False),
        (("tcp://10.0.0.1:1", "a", "0"), ("tcp://10.0.0.2:1", "b", "0"), False),
    ],
)
def test_auto_sends_no_counts_round_tls(first, second, in_the_clear):
    reason = nccl.reason_to_avoid(Answering(INSTALLED, INSTALLED), gpus(first, second))
    assert "TLS" in reason if in_the_clear else reason is None


def test_workers_that_lack_nccl_or_share_a_gpu_are_named():
    pool = gpus(("tcp://a:1", "a", "0"), ("tcp://a:2", "a", "0"))
    with pytest.raises(gf.InputError, match=r"worker tcp://a:2 has no NCCL; pip install"):
        nccl.require(Answering(INSTALLED, nccl.Installation(None, None)), pool)
    with pytest.raises(gf.InputError, match="tcp://a:1 and tcp://a:2 share a GPU.*NCCL_HOSTID"):
        nccl.require(Answering(INSTALLED, INSTALLED), pool)
    assert nccl.reason_to_avoid(Answering(INSTALLED, INSTALLED._replace(host_id="other")), pool) is None


def test_versions_of_nccl_are_compared():
    pool = gpus(("tcp://a:1", "a", "0"), ("tcp://b:1", "b", "1"))
    reason = nccl.reason_to_avoid(Answering(INSTALLED, INSTALLED._replace(version="2.25.1")), pool)
    assert "tcp://a:1 has NCCL 2.28.9 and worker tcp://b:1 has NCCL 2.25.1" in reason
