from collections.abc import Iterator
from typing import Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.options import settings, source
from gibbsflow._cli.output import emit, table
from gibbsflow._settings.evaluation import Evaluation
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import Reading

_OPTIONS = {*Evaluation.model_fields, *Reading.model_fields, *Machine.model_fields} - {"keep_column", "force"}


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@settings(Evaluation, Reading, Machine, only=_OPTIONS)
def command(model: str, inputs: tuple[str, ...], **given: Any) -> None:
    """Without INPUT, coherence comes from MODEL's own corpus, and perplexity from what it set aside."""
    head_start(given)
    result = gibbsflow.evaluate(model, source(inputs) if inputs else None, **given)
    result["topics"] = result["topics"].to_pylist()
    emit(result, _lines(result))


def _lines(result: dict[str, Any]) -> Iterator[str]:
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
        if topic["remedy"]:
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
