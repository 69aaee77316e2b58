"""What the scheduler makes of its clients' events, and the manual's alert on the resulting metrics."""

import random
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml
from prometheus_client import REGISTRY

from gibbsflow._cluster.monitoring import metrics
from gibbsflow._cluster.monitoring.plugin import RunsPlugin
from gibbsflow._cluster.monitoring.runs import EVENTS, thinned
from gibbsflow._cluster.monitoring.view import view


def tell(plugin, output, status, iterations=10**6, **fields):
    facts = {
        "id": output,
        "client": "a client",
        "output": output,
        "iterations": iterations,
        "final_topics": 5,
    }
    plugin.log_event(EVENTS, facts | {"status": status} | fields)


def scraped(plugin, name):
    with mock.patch.object(metrics, "plugins", [plugin]):
        return REGISTRY.get_sample_value(f"gibbsflow_{name}", {"model": "model"})


def history(speeds, seconds_each=0.1):
    """Only every tenth iteration is scored, as on a large corpus."""
    return [
        {
            "iteration": number,
            "seconds": number * seconds_each,
            "tokens_per_second": speed,
            "log_likelihood": None if number % 10 else -1 / number,
            "held_out_perplexity": None,
            "topics": 5,
        }
        for number, speed in enumerate(speeds, 1)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_the_mean_speed_of_each_stride_however_the_rows_arrive(seed):
    draw = random.Random(seed)
    total = draw.choice([2_001, 4_567, 34_993])
    speeds = [draw.uniform(90, 110) / (1 if number % 10 else 2) for number in range(1, total + 1)]
    rows, plugin = history(speeds), RunsPlugin()
    cuts = [0, *sorted(draw.sample(range(1, total), 20)), total]
    for first, last in zip(cuts, cuts[1:], strict=False):
        tell(plugin, "model", "training", new_rows=thinned(rows[first:last]))

    shown = view(plugin.runs, "", has_workers=True)["run"]
    ends = shown["speed"]["x"]
    means = [np.mean(speeds[first:last]) for first, last in zip([0, *ends], ends, strict=False)]
    assert 200 <= len(ends) <= 1001 and ends[-1] == total
    assert shown["speed"]["y"] == pytest.approx(means)
    assert shown["likelihood"]["y"][:200] == [-1 / end for end in ends[:200]]


def test_runs_that_ended_first_are_forgotten_first():
    plugin = RunsPlugin()
    tell(plugin, "long", "training", new_rows=history([5.0] * 3))
    for output in "abcdefghi":
        tell(plugin, output, "training")
        tell(plugin, output, "finished")
    assert list(plugin.runs) == ["long", *"cdefghi"]
    assert view(plugin.runs, "", has_workers=True)["run"]["speed"]["x"] == [1, 2, 3]
    tell(plugin, "long", "finished")
    tell(plugin, "j", "training")
    assert list(plugin.runs) == ["long", *"defghij"]

    for output in "klmnopqrs":
        tell(plugin, output, "training")
    assert list(plugin.runs) == [*"jklmnopqrs"]


def test_a_prepared_corpus_gives_way_to_its_model():
    plugin = RunsPlugin()
    tell(plugin, "corpus", "finished", iterations=None)
    assert view(plugin.runs, "", has_workers=True)["run"]["status"] == "Prepared"
    tell(plugin, "model", "starting")
    assert list(plugin.runs) == ["model"]


@pytest.mark.parametrize(
    ("seconds_each", "silence", "status"),
    [(0.1, 5, "Training"), (0.1, 20, "No progress"), (60, 100, "Training"), (60, 200, "No progress")],
)
def test_silence_is_judged_by_the_length_of_an_iteration(seconds_each, silence, status):
    plugin = RunsPlugin()
    tell(plugin, "model", "training", new_rows=history([5.0] * 3, seconds_each))
    plugin.runs["model"].last_event -= silence
    shown = view(plugin.runs, "", has_workers=True)["run"]
    assert shown["status"] == status and shown["age"] >= silence
    assert ("tokens/s" in shown["progress"]) == (status == "Training")
    assert scraped(plugin, "tokens_per_second") == (5 if status == "Training" else 0)


def test_a_run_that_fails_while_preparing_has_series_and_stays_beside_the_last_good_one():
    plugin = RunsPlugin()
    night = {"night": 2, "new_documents": 1, "added_topics": [], "rising": [], "new_words": []}
    for name in "older", "good":
        tell(plugin, "model", "finished", id=name, night=night)
    for name in "first", "second":
        tell(plugin, "model", "preparing the corpus", None, id=name)
        assert [scraped(plugin, each) for each in ("training", "iteration", "failed")] == [1, 0, 0]
        tell(plugin, "model", "failed", None, id=name)
    tell(plugin, "other", "training")
    assert [scraped(plugin, each) for each in ("training", "failed", "night")] == [0, 1, 2]
    menu = view(plugin.runs, "", has_workers=True)["outputs"]
    assert menu == {"other": "Training: other", "model": "Failed: model", "good": "Finished: model"}
    shown = view(plugin.runs, "good", has_workers=True)["run"]
    assert shown["news"]["headline"] == "Night 2: 1 new document. No topic is new or rising."


@pytest.mark.skipif(not shutil.which("promtool"), reason="no promtool on PATH; it comes with Prometheus")
def test_the_manuals_alert(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    (rules,) = re.findall(r"^```yaml\n(groups:.*?)^```", manual, re.MULTILINE | re.DOTALL)
    (tmp_path / "rules.yaml").write_text(rules)
    # A sample a minute: `0+10x5` is 0, 10, ... 50, and `1x5` is six ones.
    runs = {
        "healthy": ("1x60", "0+10x60"),
        "slow": ("1x60", "0x4 " + " ".join(f"{iteration}x11" for iteration in range(1, 6))),
        "loading": ("1x60", "0x8 1+10x51"),
        "finished": ("1x9 0x50", "0+10x9 90x50"),
        "waiting": ("1x60", "0+10x9 90x50"),
        "never started": ("1x60", "0x60"),
    }
    series = [
        {"series": f'gibbsflow_{name}{{model="{model}"}}', "values": values}
        for model, pair in runs.items()
        for name, values in zip(["training", "iteration"], pair, strict=True)
    ]
    firing = {0: [], 8: [], 11: ["never started"], 22: ["never started"], 25: ["never started", "waiting"]}
    firing[59] = firing[25]
    checks = [
        {
            "eval_time": f"{minute}m",
            "alertname": "GibbsflowStalled",
            "exp_alerts": [{"exp_labels": {"model": model}} for model in models],
        }
        for minute, models in firing.items()
    ]
    tests = [{"interval": "1m", "input_series": series, "alert_rule_test": checks}]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
    done = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
