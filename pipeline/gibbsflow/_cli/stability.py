from typing import Any

import click

from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import output_option, settings
from gibbsflow._cli.output import emit, table
from gibbsflow._settings.evaluation import Repeating
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.training import Resources


@click.command()
@click.argument("model")
@output_option("BEST", "Folder to keep the best run in.", required=False)
@settings(Repeating, Resources, Machine)
def command(model: str, output: str | None, **given: Any) -> None:
    """The runs take MODEL's own corpus and settings. The scores are stored with MODEL, for its report."""
    head_start(given)
    from gibbsflow._api.stability import measure_stability
    from gibbsflow._store.model import StoredModel

    opened = StoredModel.open(model)
    described = opened.topics.select(["topic", "share", "name", "words"]).to_pylist()
    found = measure_stability(opened, output, given)
    topics = [
        each | {"stability": found.scores[each["topic"]], "words": each["words"][:8]} for each in described
    ]
    own, best = found.runs[0], found.best
    summary = {"topics": topics, "runs": found.model_dump()["runs"], "best_seed": best.seed, "output": output}

    runs = [
        (
            run.seed,
            f"{run.perplexity:,.1f}",
            ", ".join(["this model"] * (run == own) + ["best"] * (run == best)),
        )
        for run in found.runs
    ]
    text = [*_topic_lines(topics), "", *table([("Seed", "Perplexity", ""), *runs], right=2)]
    if output:
        text += ["", f"Best run: {output}"]
    elif best != own:
        text += [
            "",
            f"To keep the best run, repeat this command with -o BEST, or train with --seed {best.seed}.",
        ]
    emit(summary, text)


def _topic_lines(topics: list[dict[str, Any]]) -> list[str]:
    rows = [("Topic", "Share", "Stability", "Top words")]
    for topic in topics:
        label = " ".join([f"{topic['name']}:", *topic["words"]] if topic["name"] else topic["words"])
        rows.append((topic["topic"], f"{topic['share']:.1%}", f"{topic['stability']:.2f}", label))
    return table(rows, right=3)
