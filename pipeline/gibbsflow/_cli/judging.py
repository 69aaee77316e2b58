"""The commands that judge a model."""

from collections.abc import Iterator
from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.help import command_with_examples
from gibbsflow._cli.options import output_option, settings, source
from gibbsflow._cli.output import emit, table
from gibbsflow._settings.evaluation import Candidates, Evaluation, Repeating
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.training import Resources, Training

_EVALUATE_OPTIONS = {*Evaluation.model_fields, *Reading.model_fields, *Machine.model_fields} - {
    "keep_column",
    "force",
}

_OF_TRAINING = set(Training.model_fields) - {
    *Candidates.model_fields,
    "start_from",
    "subtopics",
    "topic_names",
}
_CANDIDATE_COLUMNS = {
    "Topics": "{topics}",
    "Perplexity": "{perplexity:,.1f}",
    "NPMI": "{npmi:.3f}",
    "UMass": "{umass:.3f}",
    "Diversity": "{diversity:.3f}",
    "Flagged": "{flagged}",
}


@command_with_examples("evaluate out", "evaluate out unseen.csv --text-column text")
@click.argument("model")
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@settings(Evaluation, Reading, Machine, only=_EVALUATE_OPTIONS)
def evaluate(model: str, inputs: tuple[str, ...], **given: Any) -> None:
    """Without INPUT, coherence comes from MODEL's corpus, and perplexity from its held-out documents."""
    head_start(given)
    result = gibbsflow.evaluate(model, source(inputs) if inputs else None, **given)
    result["topics"] = result["topics"].to_pylist()
    emit(result, _evaluation_lines(result))


def _evaluation_lines(result: dict[str, Any]) -> Iterator[str]:
    named = any(topic["name"] for topic in result["topics"])
    rows = [["Topic", "Share", "NPMI", "UMass", "Exclusivity", "Flags", *["Name"] * named, "Top words"]]
    for topic in result["topics"]:
        scores = [
            "-" if topic[name] is None else f"{topic[name]:.3f}" for name in ("npmi", "umass", "exclusivity")
        ]
        flags = ", ".join(topic["flags"]).replace("duplicate", f"duplicate of {topic['duplicate_of']}")
        name = [topic["name"] or ""] * named
        rows.append(
            [topic["topic"], f"{topic['share']:.1%}", *scores, flags, *name, " ".join(topic["words"][:6])]
        )
    yield from [*table(rows, right=5), ""]
    for topic in result["topics"]:
        if "repeated" in topic["flags"]:
            yield "Topic {topic} is repeated text. If it is noise, prepare the corpus with {remedy}".format(
                **topic
            )
        elif topic["remedy"]:
            yield "To remove junk topic {topic}, prepare the corpus with {remedy}".format(**topic)
    if result["perplexity"] is not None:
        line = "Perplexity: {perplexity:,.1f}, on {scored_tokens:,} tokens of the {perplexity_on} documents"
        yield line.format(**result)
    if result["unknown_tokens"]:
        yield "Unknown tokens, left out: {unknown_tokens:,}".format(**result)
    if result["npmi"] is not None:
        yield "Coherence: NPMI {npmi:.3f}, UMass {umass:.3f}, in {reference_documents:,} documents".format(
            **result
        )
    yield "Diversity: {diversity:.3f}".format(**result)


@command_with_examples("stability out --runs 5")
@click.argument("model")
@output_option("BEST", "Folder to keep the best run in.", required=False)
@settings(Repeating, Resources, Machine)
def stability(model: str, output: str | None, **given: Any) -> None:
    """The runs use MODEL's own corpus and settings. The scores are stored with MODEL, for its report."""
    head_start(given)
    from gibbsflow._jobs.stability import measure_stability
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
    text = [*_stability_lines(topics), "", *table([("Seed", "Perplexity", ""), *runs], right=2)]
    if output:
        text += ["", f"Best run: {output}"]
    elif best != own:
        text += [
            "",
            f"To keep the best run, repeat this command with -o BEST, or train with --seed {best.seed}.",
        ]
    emit(summary, text)


def _stability_lines(topics: list[dict[str, Any]]) -> list[str]:
    rows = [("Topic", "Share", "Stability", "Top words")]
    for topic in topics:
        label = " ".join([f"{topic['name']}:", *topic["words"]] if topic["name"] else topic["words"])
        rows.append((topic["topic"], f"{topic['share']:.1%}", f"{topic['stability']:.2f}", label))
    return table(rows, right=3)


@command_with_examples("choose-k out/corpus -o compared -k 10,20,40")
@click.argument("corpus")
@output_option("FOLDER", "Folder for the models, the table and the plot.")
@settings(Candidates, Evaluation)
@settings(Training, only=_OF_TRAINING)
@settings(Resources, Machine)
def choose_k(corpus: str, output: str, **given: Any) -> None:
    """CORPUS is a folder made by `gibbsflow prepare`. Models that are up to date are not trained again."""
    head_start(given)
    result = gibbsflow.choose_k(corpus, output, **given)
    result["candidates"] = result["candidates"].to_pylist()
    rows = [[cell.format(**row) for cell in _CANDIDATE_COLUMNS.values()] for row in result["candidates"]]
    ending = "", "Recommended: {recommended} topics", "Rule: {rule}", "Model: {model}", "Plot: {plot}"
    emit(
        result,
        [
            *table([list(_CANDIDATE_COLUMNS), *rows], right=len(_CANDIDATE_COLUMNS)),
            *(each.format(**result) for each in ending),
        ],
    )
