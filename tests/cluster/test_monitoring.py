"""The dashboard page in real browsers, and /metrics, on a scheduler that gibbsflow did not start."""

import json
import os
import random
import select
import signal
import socket
import socketserver
import threading
import time
import urllib.request
from contextlib import suppress
from itertools import groupby
from urllib.parse import urlsplit

import pytest
from distributed import Client
from prometheus_client.parser import text_string_to_metric_families

import gibbsflow as gf
from forked import command, dask_command, eventually, worker
from gibbsflow._cluster.monitoring.reporter import ProgressReporter
from gibbsflow._cluster.monitoring.runs import EVENTS
from gibbsflow._cluster.pinned import PinnedTasks
from gibbsflow._store import publish
from nights import SETTINGS, THEMES, write_night

MARKUP = "<img/src=x/onerror=alert(1)>"
SOURCES = """() => Object.assign({}, ...[...Bokeh.documents[0]?.all_models ?? []]
    .filter(model => model.type == "Figure")
    .map(({title, renderers: [first], x_range: {end}}) => ({[title.text]: {...first.data_source.data, end}})))
"""


def fetch(url):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def metrics(site):
    """By name, the value for each set of labels."""
    found = {}
    for family in text_string_to_metric_families(fetch(f"{site}/metrics")):
        for sample in family.samples:
            found.setdefault(sample.name, {})[tuple(sample.labels.values())] = sample.value
    return found


def shown(site):
    return json.loads(fetch(f"{site}/gibbsflow/view"))["run"]


def site_of(client):
    return client.dashboard_link.removesuffix("/status")


def curve(page, title="Log-likelihood per token"):
    return page.evaluate(SOURCES).get(title, {"x": [], "end": None})


def rows(first, last):
    figures = {"tokens_per_second": 2e9, "log_likelihood": -8.0, "held_out_perplexity": None, "topics": 20}
    return [{"iteration": number, "seconds": number} | figures for number in range(first, last + 1)]


@pytest.fixture
def fresh(start, tmp_path):
    """A scheduler with no workers, behind a prefix: its address, and that of its dashboard."""
    file = tmp_path / "scheduler.json"
    loopback = "--host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --dashboard-prefix behind/proxy"
    scheduler = start(dask_command, "scheduler", *loopback.split(), "--scheduler-file", file)
    scheduler.until(lambda: file.exists() and file.read_text().endswith("}"))
    facts = json.loads(file.read_text())
    return facts["address"], f"http://127.0.0.1:{facts['services']['dashboard']}/behind/proxy"


@pytest.mark.parametrize(
    "browser", ["chromium", pytest.param("firefox", marks=pytest.mark.slow)], indirect=True
)
def test_the_page_and_the_metrics_follow_a_run(page, start, fresh, client, tmp_path):
    draw, words = random.Random(0), [MARKUP, "</script>", "$$x$$", "&amp;", "plain"]
    texts = [draw.choices(words, k=20) for _ in range(40)]
    corpus = gf.prepare(texts, tmp_path / "corpus", max_df=1.0, client=client).path
    (address, site), output = fresh, tmp_path / "<b>model &#"
    for _ in range(2):
        start(worker, address)

    with Client(address, set_as_default=False) as theirs:
        theirs.wait_for_workers(2)
        addresses = sorted(theirs.nthreads())
        flags = "-k", 3, "--iterations", 1_000_000, "--held-out", 0.2, "--topic-name", "1=<i>Army"
        job = start(command, "train", corpus, "-o", output, *flags, "--scheduler", address)
        job.said('"progress"')
        assert 'href="gibbsflow"' in fetch(f"{site}/workers")
        page.goto(f"{site}/gibbsflow")
        page.get_by_text("Training, iteration").wait_for()
        assert page.get_by_role("heading").inner_text() == str(output)
        assert set(page.get_by_text(MARKUP).first.inner_text().split()) <= set(words)
        assert page.get_by_role("row").filter(has_text="<i>Army").inner_text().split()[0] == "1"

        before = eventually(lambda: curve(page)["x"])
        eventually(lambda: curve(page)["x"] != before)
        figures = metrics(site)
        assert figures["gibbsflow_training"] == {(str(output),): 1}
        assert figures["gibbsflow_tokens_per_second"][str(output),] > 0
        for name in ("sampling", "exchange"):
            seconds = figures[f"gibbsflow_worker_{name}_seconds_total"]
            assert sorted(seconds) == [(str(output), each) for each in addresses] and all(seconds.values())
        tasks = {name for _, name in figures["dask_scheduler_prefix_state_totals_total"]}
        assert {"sample", "reduce", "broadcast"} <= tasks and all(name.isidentifier() for name in tasks)
        job.send(signal.SIGKILL)
        page.get_by_text("Stopped, iteration").wait_for()

        model = gf.train(corpus, tmp_path / "second", topics=2, iterations=5, client=theirs)
        page.get_by_text("Finished, iteration 5 of 5: log-likelihood").wait_for()
        history = model.history.to_pydict()
        assert (curve(page)["x"], curve(page)["y"]) == ([1, 2, 3, 4, 5], history["log_likelihood"])
        assert curve(page, "Tokens/s")["y"] == history["tokens_per_second"]
        assert sorted(f"tcp://{each}" for each in curve(page, "Each worker's time")["worker"]) == addresses
        for topic in model.topics["words"].to_pylist():
            page.get_by_text(" ".join(topic), exact=True).first.wait_for()
        figures = metrics(site)
        for name in ("training", "tokens_per_second"):
            assert list(figures[f"gibbsflow_{name}"].values()) == [0, 0]
        for name in ("iteration", "log_likelihood"):
            assert figures[f"gibbsflow_{name}"][str(model.path),] == pytest.approx(history[name][-1])

        page.get_by_role("combobox").select_option(str(output))
        page.get_by_text("Stopped, iteration").wait_for()
        page.reload()
        page.get_by_text("Stopped, iteration").wait_for()
        assert page.get_by_role("combobox").input_value() == str(output)
        page.goto(f"{site}/gibbsflow?run=elsewhere")
        page.get_by_text("The scheduler remembers no run of elsewhere.").wait_for()
        page.goto("about:blank")


def test_a_job_shows_before_it_trains_and_while_it_waits_for_a_worker(start, fresh, documents, tmp_path):
    (address, site), model = fresh, str(tmp_path / "out" / "model")
    flags = "-k", 3, "--iterations", 1_000_000, "--checkpoint-every", 50, "--scheduler", address
    job = start(command, "run", documents, "-o", tmp_path / "out", *flags)
    job.said("no workers")
    run = eventually(lambda: shown(site))
    assert (run["output"], run["status"]) == (str(tmp_path / "out" / "model"), "Waiting for a worker")

    first = start(worker, address)
    job.until(lambda: max(shown(site)["speed"]["x"], default=0) > 50)
    first.kill()
    job.said("Going back")
    run = eventually(lambda: (run := shown(site))["setback"] and run)
    assert run["status"] == "Waiting for a worker" and run["speed"]["x"]
    figures = metrics(site)
    assert figures["gibbsflow_training"] == {(model,): 1}
    assert figures["gibbsflow_tokens_per_second"] == {(model,): 0}

    start(worker, address)
    job.said("Resuming")
    resumed = next(line["resumed"] for line in job.lines() if "resumed" in line)
    assert run["setback"].startswith(f"Went back to the checkpoint of iteration {resumed:,}, because ")
    iterations = eventually(lambda: (run := shown(site))["status"] == "Training" and run)["speed"]["x"]
    assert iterations == sorted(set(iterations)) and iterations[-1] > resumed
    job.send(signal.SIGTERM)
    eventually(lambda: shown(site)["status"] == "Stopped")


def test_a_run_that_loses_a_worker_is_recovering(start, fresh, corpus, tmp_path):
    (address, site), output = fresh, str(tmp_path / "model")
    workers = [start(worker, address) for _ in range(3)]
    with Client(address, set_as_default=False) as theirs:
        theirs.wait_for_workers(3)
        flags = "-k", 3, "--iterations", 1_000_000, "--scheduler", address
        job = start(command, "train", corpus, "-o", output, *flags)
        job.until(lambda: metrics(site).get("gibbsflow_iteration", {}).get((output,), 0) > 5)
        workers[0].kill()

        def has_recovered():
            assert metrics(site)["gibbsflow_training"] == {(output,): 1}
            return (run := shown(site))["setback"] and run["status"] == "Training"

        job.until(has_recovered)
        statuses = [
            status for status, _ in groupby(event["status"] for _, event in theirs.get_events(EVENTS))
        ]
        assert statuses[-3:] == ["training", "recovering", "training"]
        assert "remove-client" not in [event["action"] for _, event in theirs.get_events("all")]


@pytest.mark.slow
def test_a_frozen_worker_has_no_speed(start, fresh, corpus, tmp_path):
    (address, site), output = fresh, str(tmp_path / "model")
    frozen = start(worker, address)
    job = start(command, "train", corpus, "-o", output, "--iterations", 1_000_000, "--scheduler", address)
    job.until(lambda: metrics(site).get("gibbsflow_tokens_per_second", {}).get((output,)))
    frozen.send(signal.SIGSTOP)
    job.until(lambda: shown(site)["status"] == "No progress")
    assert metrics(site)["gibbsflow_tokens_per_second"] == {(output,): 0}


def test_giving_up_a_chain_of_tasks_keeps_the_client_connected(client):
    """The middle task has no future. Dask's `cancel` asserts that it has."""
    scheduler, graph = client.cluster.scheduler, PinnedTasks(client, list(client.nthreads()))
    chain = [graph.add(0, time.sleep, seconds) for seconds in (0.5, 0, 0)]
    futures, connection = graph.submit(chain[::2]), scheduler.client_comms[client.id]
    eventually(lambda: futures[0].key in scheduler.tasks)
    graph.close()
    eventually(lambda: futures[1].key not in scheduler.tasks)
    assert scheduler.client_comms.get(client.id) is connection


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_page_has_a_nights_news(page, client, tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "out"
    for night, themes in enumerate([THEMES * 40, THEMES * 10 + ["flood"] * 40]):
        write_night(inbox, night, themes)
        gf.run(inbox, out, client=client, **SETTINGS | {"iterations": 30, "add_topics": 1, "workers": 1})
    events = [event for _, event in client.get_events(EVENTS)]
    tonight = [event for event in events if event["id"] == events[-1]["id"]]
    (iterations,) = {event["iterations"] for event in tonight if "iterations" in event}

    page.set_viewport_size({"width": 900, "height": 700})  # Dask's menu then takes two lines.
    page.goto(f"{site_of(client)}/gibbsflow?run={out / 'model'}")
    page.get_by_text(f"Finished, iteration {iterations} of {iterations}").wait_for()
    news = page.get_by_role("region", name="News").inner_text()
    assert "Night 2: 70 new documents." in news and iterations < 30
    assert "Topic 3 is new flood" in news and "Topic 3 is rising: 5" in news
    menu = page.locator(".navbar").bounding_box()
    assert page.locator("h1").bounding_box()["y"] >= menu["y"] + menu["height"]
    page.goto("about:blank")


def test_a_night_that_first_checks_a_touched_file_has_its_stages_in_order(client, tmp_path):
    for night in 1, 2:
        write_night(tmp_path / "inbox", night)
        os.utime(tmp_path / "inbox/night-1.parquet", (night, night))
        gf.run(tmp_path / "inbox", tmp_path / "out", client=client, workers=1, **SETTINGS)
    run = eventually(lambda: not (run := shown(site_of(client)))["live"] and run)
    assert [stage["seconds"] > 0 for stage in run["stages"]] == [True] * 4


def test_a_run_that_fails_while_preparing_has_metrics(client, tmp_path):
    with pytest.raises(gf.InputError, match="no words"):
        gf.run(["1 2 3"], tmp_path, client=client)
    eventually(lambda: not shown(site_of(client))["live"])
    figures, model = metrics(site_of(client)), (str(tmp_path / "model"),)
    assert [figures[f"gibbsflow_{name}"].get(model) for name in ("training", "iteration", "failed")] == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("stage", ["prepare", "train"])
def test_a_result_that_cannot_be_published_has_failed(stage, corpus, client, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("the folder is no longer ours")

    monkeypatch.setattr(publish, "swap", refuse)
    joined = {"scheduler": client.scheduler.address}
    with pytest.raises(Exception, match="no longer ours"):
        if stage == "prepare":
            gf.prepare([["cat", "dog"]] * 9, tmp_path / "out", max_df=1.0, **joined)
        else:
            gf.train(corpus, tmp_path / "out", topics=2, iterations=2, **joined)
    run = eventually(lambda: not (run := shown(site_of(client)))["live"] and run)
    assert (run["output"], run["status"]) == (str(tmp_path / "out"), "Failed")


@pytest.fixture
def tunnel(client):
    """A port that forwards to the dashboard, as `ssh -L` does, but only while `is_up` is set."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            dashboard = "127.0.0.1", urlsplit(client.dashboard_link).port
            with suppress(OSError), socket.create_connection(dashboard) as far:
                other_end = {self.request: far, far: self.request}
                while server.is_up.is_set():
                    for end in select.select(list(other_end), [], [], 0.1)[0]:
                        if not (data := end.recv(1 << 16)):
                            return
                        other_end[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.is_up = threading.Event()
        server.is_up.set()
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.is_up.clear()
        server.shutdown()


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_page_shows_a_chain_merging_down(page, client):
    reporter, merging = ProgressReporter(), "Bokeh.documents[0]?.get_model_by_name('merging').data.x"
    reporter.attach(client)
    with reporter.stage("/merging", "loading the corpus", iterations=500, final_topics=20):
        page.goto(f"{site_of(client)}/gibbsflow")
        reporter.send("training", new_rows=[row | {"topics": 60} for row in rows(1, 5)])
        page.get_by_text("iteration 5 of 500, with 60 topics that will merge down to 20").wait_for()
        reporter.send("training", new_rows=[row | {"topics": 20} for row in rows(6, 9)])
        page.get_by_text("iteration 9 of 500: ").wait_for()
        assert eventually(lambda: page.evaluate(merging)) == [1, 2, 3, 4, 5]


@pytest.mark.slow
def test_a_phone_shows_everything_and_catches_up_after_a_cut(browser, tunnel, client):
    reporter = ProgressReporter()
    reporter.attach(client)
    loading = reporter.stage("/a/long/path" * 8, "loading the corpus", iterations=500, final_topics=20)
    with browser.new_context(viewport={"width": 390, "height": 800}) as context, loading:
        page = context.new_page()  # Not the fixture's, which forbids the errors of a cut connection.
        page.goto(f"http://127.0.0.1:{tunnel.server_address[1]}/gibbsflow")
        page.get_by_text("Loading the corpus, iteration 0 of 500").wait_for()

        on_gpu = {"address": "tcp://10.0.0.1:40000", "gpu_memory": 3 << 30, "sampling": 3, "exchange": 1}
        topics = [{"topic": 0, "name": "A name", "words": ["unbroken" * 20, "word"]}]
        reporter.send("training", new_rows=rows(1, 20), workers=[on_gpu], topics=topics)
        page.get_by_text("Training, iteration 20 of 500: 2.0 G tokens/s").wait_for()
        assert eventually(lambda: curve(page, "GPU memory").get("memory")) == [3 << 30]
        assert max(metrics(site_of(client))["gibbsflow_worker_gpu_memory_bytes"].values()) == 3 << 30
        for part in [*page.locator(".chart").all(), page.get_by_role("table")]:
            assert 350 < part.bounding_box()["width"] <= 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        tunnel.is_up.clear()
        page.get_by_text("Connection lost, iteration 20").wait_for()
        assert page.get_by_role("alert").is_visible() and page.get_by_text("Last heard from").is_visible()
        reporter.send("training", new_rows=rows(21, 300))
        tunnel.is_up.set()
        page.get_by_text("Training, iteration 300 of 500").wait_for()
        eventually(lambda: 300 <= (curve(page)["end"] or 0) < 400)
        assert curve(page)["x"] == [*range(1, 301)] and not page.get_by_role("alert").is_visible()
