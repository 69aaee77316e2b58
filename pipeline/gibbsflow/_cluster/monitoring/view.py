"""What the page shows of a run, as plain data."""

import time
from typing import Any

from gibbsflow._cluster.monitoring.runs import FINISHED, LABELLING, STAGES, TRAINING, Row, Run
from gibbsflow._progress import figures, labelling_figures


def view(runs: dict[str, Run], wanted: str, has_workers: bool) -> dict[str, Any]:
    """The run under the key `wanted`. Failing that, the newest that is live, or else the last to end."""
    newest_first = list(reversed(runs.values()))
    live = next((run for run in newest_first if run.live), None)
    run = runs.get(wanted) or live or max(newest_first, key=lambda run: run.last_event, default=None)
    menu = {
        key: f"{_status(runs[key], has_workers).capitalize()}: {runs[key].output}" for key in reversed(runs)
    }
    return {"outputs": menu, "run": run and _describe(run, has_workers)}


def _status(run: Run, has_workers: bool) -> str:
    if run.live and not has_workers:
        return "waiting for a worker"
    if run.stalled:
        return "no progress"
    return "prepared" if run.only_prepared else run.status


def _describe(run: Run, has_workers: bool) -> dict[str, Any]:
    status = _status(run, has_workers)
    return {
        "output": run.output,
        "status": status.capitalize(),
        "live": run.live,
        "progress": _progress(run, with_speed=status == TRAINING),
        "stages": _stages(run) if run.has_stages else [],
        "setback": run.setback,
        "news": _news(run),
        "age": time.monotonic() - run.last_event,
        "version": f"{run.id} {run.last_event}",
        "likelihood": _curve(run.rows, "log_likelihood"),
        "merging": _curve(run.merging_rows, "log_likelihood"),
        "speed": _curve(run.rows, "tokens_per_second"),
        "workers": _workers(run),
        "topics": run.topics,
    }


def _stages(run: Run) -> list[dict[str, Any]]:
    """Each stage's `state`, and its `seconds` if it has begun. One that was up to date is skipped."""
    stages: list[dict[str, Any]] = []
    ended = time.monotonic() if run.live else run.last_event
    is_last = True
    for status, name in reversed(STAGES.items()):
        if (began := run.began.get(status)) is None:
            state = "waiting" if is_last and run.status != FINISHED else "skipped"
            stages.append({"name": name, "state": state, "seconds": None})
            continue
        state = "done" if not is_last or run.status == FINISHED else "running" if run.live else run.status
        stages.append({"name": name, "state": state, "seconds": ended - began})
        ended, is_last = began, False
    return stages[::-1]


def _news(run: Run) -> dict[str, Any] | None:
    """What a night brought: a `headline`, and `items` of a `label` and a topic's or the night's `words`."""
    if not (night := run.night):
        return None
    topics = {each["topic"]: each for each in [*run.topics, *night["rising"]]}

    def item(label: str, topic: int) -> dict[str, str]:
        known = topics.get(topic, {})
        return {
            "label": label,
            "words": known.get("name") or known.get("label") or " ".join(known.get("words", [])),
        }

    items = [item(f"Topic {topic} is new", topic) for topic in night["added_topics"]]
    for each in night["rising"]:
        label = "Topic {topic} is rising: {share:.1%} of the night's tokens, usually {usual:.1%}"
        items.append(item(label.format_map(each), each["topic"]))
    if night["new_words"]:
        items.append({"label": "New words", "words": " ".join(each["word"] for each in night["new_words"])})
    documents = night["new_documents"]
    headline = f"Night {night['night']}: {documents:,} new document{'s' * (documents != 1)}."
    if not (night["added_topics"] or night["rising"]):
        headline += " No topic is new or rising."
    return {"headline": headline, "items": items}


def _progress(run: Run, with_speed: bool) -> str:
    if run.labelling:
        is_moving = run.status == LABELLING
        shown = run.labelling if is_moving else run.labelling | {"bytes_per_second": 0, "seconds_left": None}
        return f": {labelling_figures(shown)}"
    if run.iterations is None:
        return ""
    known = [figures(run.tokens_per_second, None)] if with_speed else []
    if likelihood := run.latest("log_likelihood"):
        known.append(f"log-likelihood {likelihood:,.3f}")
    if perplexity := run.latest("held_out_perplexity"):
        known.append(f"held-out perplexity {perplexity:,.0f}")
    count = f", iteration {run.iteration:,} of {run.iterations:,}"
    if (topics := run.latest("topics") or 0) > run.final_topics:
        count += f", with {topics:,} topics that will merge down to {run.final_topics:,}"
    return f"{count}: {', '.join(known)}" if known else count


def _curve(rows: list[Row], column: str) -> dict[str, list[float]]:
    known = [row for row in rows if row[column] is not None]
    return {"x": [row["iteration"] for row in known], "y": [row[column] for row in known]}


def _workers(run: Run) -> dict[str, list[Any]]:
    shares = [each["sampling"] / (each["sampling"] + each["exchange"] or 1) for each in run.workers]
    return {
        "worker": [each["address"].partition("://")[2] for each in run.workers],
        "sampling": shares,
        "exchange": [1 - share for share in shares],
        "memory": [each["gpu_memory"] for each in run.workers],
    }
