"""The dashboard page in a real browser, and /metrics, on a scheduler that gibbsflow did not start."""

import json
import random
import signal
import urllib.request

import pytest
from distributed import Client
from forked import command, dask_command, eventually, worker
from prometheus_client.parser import text_string_to_metric_families

import gibbsflow as gf
from gibbsflow._monitoring.board import EVENTS, Board

MARKUP = "<img/src=x/onerror=alert(1)>"
SOURCES = """() => Object.assign({}, ...[...Bokeh.documents[0].all_models]
    .filter(model => model.type == "Figure")
    .map(chart => ({[chart.title.text]: chart.renderers[0].data_source.data})))"""


def metrics(url):
    """By name, the value for each set of labels."""
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    found = {}
    for sample in (each for family in text_string_to_metric_families(text) for each in family.samples):
        found.setdefault(sample.name, {})[tuple(sample.labels.values())] = sample.value
    return found


def test_the_page_and_the_metrics_follow_a_run(page, start, client, tmp_path):
    draw, words = random.Random(0), [MARKUP, "</script>", "$$x$$", "&amp;", "plain"]
    texts = [draw.choices(words, k=20) for _ in range(40)]
    corpus = gf.prepare(texts, tmp_path / "corpus", max_df=1.0, client=client).path
    file, output = tmp_path / "scheduler.json", tmp_path / "<b>model"
    loopback = "--host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --dashboard-prefix behind/proxy"
    scheduler = start(dask_command, "scheduler", *loopback.split(), "--scheduler-file", file)
    scheduler.until(lambda: file.exists() and file.read_text().endswith("}"))
    facts = json.loads(file.read_text())
    site = f"http://127.0.0.1:{facts['services']['dashboard']}/behind/proxy"
    for _ in range(2):
        start(worker, facts["address"])

    with Client(facts["address"], set_as_default=False) as theirs:
        theirs.wait_for_workers(2)
        addresses = sorted(theirs.nthreads())
        flags = "-k", 3, "--iterations", 1_000_000, "--held-out", 0.2, "--scheduler-file", file
        job = start(command, "train", corpus, "-o", output, *flags)
        job.said('"progress"')
        page.goto(f"{site}/workers")
        page.get_by_role("link", name="gibbsflow").click()
        page.get_by_text("Training, iteration").wait_for()
        assert page.get_by_role("heading").inner_text() == str(output)
        assert set(page.get_by_text(MARKUP).first.inner_text().split()) <= set(words)

        def points():
            return len(page.evaluate(SOURCES)["Log-likelihood per token"]["x"])

        before = points()
        eventually(lambda: points() != before)
        figures = metrics(f"{site}/metrics")
        assert figures["gibbsflow_training"] == {(str(output),): 1}
        for name in ("sampling", "exchange"):
            seconds = figures[f"gibbsflow_worker_{name}_seconds_total"]
            assert sorted(seconds) == [(str(output), each) for each in addresses] and all(seconds.values())
        tasks = {name for _, name in figures["dask_scheduler_prefix_state_totals_total"]}
        assert {"sample", "reduce", "broadcast"} <= tasks and all(name.isidentifier() for name in tasks)
        job.send(signal.SIGKILL)
        page.get_by_text("Stopped, iteration").wait_for()

        model = gf.train(corpus, tmp_path / "second", topics=2, iterations=5, client=theirs)
        page.get_by_text("Finished, iteration 5 of 5").wait_for()
        charts, history = page.evaluate(SOURCES), model.history.to_pydict()
        assert charts["Log-likelihood per token"] == {"x": [1, 2, 3, 4, 5], "y": history["log_likelihood"]}
        assert charts["Tokens/s"]["y"] == history["tokens_per_second"]
        assert sorted(f"tcp://{each}" for each in charts["Each worker's time"]["worker"]) == addresses
        for topic in model.topics["words"].to_pylist():
            page.get_by_text(" ".join(topic), exact=True).first.wait_for()
        figures = metrics(f"{site}/metrics")
        assert set(figures["gibbsflow_training"].values()) == {0}
        for name in ("iteration", "log_likelihood", "tokens_per_second"):
            assert figures[f"gibbsflow_{name}"][str(model.path),] == pytest.approx(history[name][-1])

        # No GPU is at hand, so this is the event that a run on one would send.
        _, event = theirs.get_events(EVENTS)[-1]
        on_gpu = [each | {"gpu_memory": 3 << 30} for each in event["workers"]]
        theirs.log_event(EVENTS, event | {"workers": on_gpu})
        assert eventually(lambda: page.evaluate(SOURCES).get("GPU memory"))["memory"] == [3 << 30] * 2
        assert max(metrics(f"{site}/metrics")["gibbsflow_worker_gpu_memory_bytes"].values()) == 3 << 30
        page.get_by_role("combobox").select_option(str(output))
        page.get_by_text("Stopped, iteration").wait_for()
        page.goto("about:blank")


def test_the_board_stays_small():
    board, quiet = Board(), {"client": "", "iterations": 10**6, "status": "", "workers": [], "topics": []}
    for model in map(str, range(12)):
        for first in range(1, 30_000, 4999):
            rows = [{"iteration": number} for number in range(first, first + 4999)]
            board.log_event(EVENTS, quiet | {"model": model, "attempt": model, "rows": rows})
    assert list(board.runs) == [str(number) for number in range(4, 12)]
    assert [row["iteration"] for row in board.runs["11"].rows] == [*range(100, 34_993, 100), 34_993]
