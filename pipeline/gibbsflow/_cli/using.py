"""The commands that use a model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import gibbsflow
from gibbsflow._cli.head_start import head_start
from gibbsflow._cli.help import command_with_examples
from gibbsflow._cli.options import output_option, settings, source
from gibbsflow._cli.output import WORDS_SHOWN, emit, emit_model, growth_lines, table, title, topic_lines
from gibbsflow._columns.formulas.terms import average_of, readable_alone
from gibbsflow._formats.registry import CORPUS_FORMATS
from gibbsflow._output.export import MODEL_FORMATS
from gibbsflow._settings.editing import Editing
from gibbsflow._settings.effects import Effects
from gibbsflow._settings.labelling import Labelling
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.naming import Naming
from gibbsflow._settings.reading import Reading
from gibbsflow._settings.report import Reporting
from gibbsflow._settings.selection import NOT_FOR_SELECT, Selection

if TYPE_CHECKING:
    import pyarrow as pa

_SELECT_GROUPS = Selection, Labelling, Reading, Machine
_DISCOVERY = 0.05
_EFFECT_HEADINGS = "Topic", "Estimate", "Error", "Low", "High", "p", "q", "", "About"


@command_with_examples("topics out", "topics out --time-column year", "topics out --by party")
@click.argument("model")
@click.option(
    "--words",
    metavar="N",
    type=click.IntRange(1),
    default=WORDS_SHOWN,
    show_default=True,
    help="Words for each topic.",
)
@click.option(
    "--by", metavar="COLUMN", help="Show each topic's words for each group or period of this kept column."
)
@click.option(
    "--relevance",
    metavar="X",
    type=float,
    help="A value below 1 favours the words that set a topic, or a group, apart.  [default: 1]",
)
@settings(Reporting, only={"time_column", "date_order"})
def topics(model: str, words: int, by: str | None, relevance: float | None, **given: Any) -> None:
    """MODEL is a folder made by `gibbsflow train`, or the OUT of `gibbsflow run`."""
    from gibbsflow._analysis.leading import documents_of

    if by is not None and "time_column" in given:
        raise click.UsageError("--time-column does not go with --by.")
    if by is None and given.keys() == {"date_order"}:
        raise click.UsageError("--date-order goes with --by or --time-column.")
    opened = gibbsflow.load(model)
    topics = [
        topic | {"words": topic["words"][:words], "documents": documents}
        for topic, documents in zip(
            opened.topics.to_pylist(), documents_of(opened._stored).tolist(), strict=True
        )
    ]
    if by is None:
        if relevance is not None:
            found = _ranked_words(opened, words, relevance)
            topics = [topic | {"words": found.get(topic["topic"], [])} for topic in topics]
        if opened._stored.manifest.subtopics:
            children = _by_parent(opened, words, relevance)
            topics = [topic | {"subtopics": children[topic["topic"]]} for topic in topics]
        _emit_with_growth(opened, topics, words, Reporting.take(given))
        return
    groups = _by_topic(
        opened.top_words(n=words, by=by, relevance=1 if relevance is None else relevance, **given)
    )
    topics = [topic | {"by": groups.get(topic["topic"], [])} for topic in topics]
    emit({"topics": topics}, [line for topic in topics for line in _group_lines(topic)][:-1])


def _ranked_words(model: "gibbsflow.Model", words: int, relevance: float) -> dict[int, list[str]]:
    ranked = model.top_words(n=words, relevance=relevance).group_by("topic", use_threads=False)
    return dict(zip(*ranked.aggregate([("word", "list")]).to_pydict().values(), strict=True))


def _by_parent(
    model: "gibbsflow.Model", words: int, relevance: float | None
) -> dict[int, list[dict[str, Any]]]:
    """Each topic's sub-topics, the largest first."""
    ranked = {} if relevance is None else _ranked_words(model._subtopic_view, words, relevance)
    children: dict[int, list[dict[str, Any]]] = {}
    for child in model.subtopics.sort_by([("share", "descending")]).to_pylist():
        shown = ranked.get(child["subtopic"], child["words"][:words])
        children.setdefault(child.pop("topic"), []).append(child | {"words": shown})
    return children


def _emit_with_growth(
    model: "gibbsflow.Model", topics: list[dict[str, Any]], words: int, given: Reporting
) -> None:
    from gibbsflow._analysis.growth import growth_of

    if not (growth := growth_of(model._stored, given)):
        emit({"topics": topics}, topic_lines(topics, words))
        return
    columns = growth.columns(topic["topic"] for topic in topics)
    topics = [topic | {name: columns[name][row] for name in columns} for row, topic in enumerate(topics)]
    summary = {"topics": topics, "growth": growth.model_dump(include={"column", "since"})}
    emit(summary, topic_lines(topics, words) + growth_lines(growth, topics))


def _by_topic(words: "pa.Table") -> dict[int, list[dict[str, Any]]]:
    """For each topic, the `value` and the `words` of each of its groups."""
    listed: dict[int, dict[Any, list[str]]] = {}
    for topic, value, word in zip(*(column.to_pylist() for column in words.columns[:3]), strict=True):
        listed.setdefault(topic, {}).setdefault(value, []).append(word)
    return {
        topic: [{"value": value, "words": found} for value, found in groups.items()]
        for topic, groups in listed.items()
    }


def _group_lines(topic: dict[str, Any]) -> list[str]:
    heading = f"Topic {topic['topic']}: {title(topic)}"
    rows = [
        ("", "(none)" if group["value"] is None else group["value"], " ".join(group["words"]))
        for group in topic["by"]
    ]
    return [heading, *table(rows), ""]


@command_with_examples("name out --llm http://localhost:11434/v1 --llm-model llama3.2")
@click.argument("model")
@settings(Naming)
def name(model: str, **given: Any) -> None:
    """Each unnamed topic's words and five excerpts are sent to URL. A key is read from OPENAI_API_KEY."""
    emit_model(gibbsflow.name(model, **given))


@command_with_examples("edit out --name 3=Economy --merge 4,7 --drop 5")
@click.argument("model")
@output_option("NEW", "Folder for the edited model. Default: edit MODEL in place.", required=False)
@settings(Editing)
@settings(Machine, only=["force"])
def edit(model: str, output: str | None, **given: Any) -> None:
    """The other topics keep their numbers. MODEL's report is updated, and later runs keep the edits."""
    emit_model(gibbsflow.edit(model, output, **given))


@command_with_examples("infer out new.csv -o labelled.csv --text-column text")
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@output_option("PATH", "Folder of Parquet, or .csv, .xlsx or .jsonl file, to write the topics to.")
@settings(Reading, Labelling, Machine)
def infer(model: str, inputs: tuple[str, ...], output: str, **given: Any) -> None:
    """The text is treated as MODEL's own corpus was. Each INPUT is a file, a folder, a glob or a URL."""
    head_start(given)
    summary = gibbsflow.infer(model, source(inputs), output, **given)
    text = (
        "Documents: {documents:,} ({empty_documents:,} with no known word)",
        "Tokens: {tokens:,} known, {unknown_tokens:,} unknown",
        "Output: {output}",
    )
    emit(summary, [line.format(**summary) for line in text])


@command_with_examples('explain out "Grease the pan and heat the oven"')
@click.argument("model")
@click.argument("text")
@settings(Labelling, only={"words_only"})
def explain(model: str, text: str, **given: Any) -> None:
    """TEXT is the text itself, or - to read it from standard input. The weights are those of `infer`."""
    from gibbsflow._cli.explanation import emit_explanation

    opened = gibbsflow.load(model)
    if text == "-":
        text = click.open_file("-", encoding="utf-8", errors="replace").read()
    emit_explanation(opened.explain(text, **given))


@command_with_examples(
    "select out tickets.csv -o billing.xlsx --topic Billing",
    "select out shards -o subset --tokens 1000000 --mix uniform",
)
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@output_option("PATH", "Folder of Parquet, or .csv, .xlsx or .jsonl file, to write the records to.")
@settings(
    *_SELECT_GROUPS, only={name for each in _SELECT_GROUPS for name in each.model_fields} - NOT_FOR_SELECT
)
def select(model: str, inputs: tuple[str, ...], output: str, **given: Any) -> None:
    """The records keep their order and their columns. The labels are stored beside PATH, and used again."""
    head_start(given)
    opened = gibbsflow.load(model)
    summary = gibbsflow.select(opened, source(inputs), output, **given)
    summary["topics"] = summary["topics"].to_pylist()
    text = (
        "Documents: {documents:,} of {input_documents:,} ({empty_documents:,} with no known word)",
        "Tokens: {tokens:,}",
        "Labels: {labels}",
        "Output: {output}",
    )
    lines = _selection_lines(summary["topics"], opened)
    emit(summary, [*lines, "", *(line.format(**summary) for line in text)])


def _selection_lines(topics: list[dict[str, Any]], model: "gibbsflow.Model") -> list[str]:
    heading, key, listed = "Topic", "topic", model.topics
    if "subtopic" in topics[0]:
        heading, key, listed = "Sub-topic", "subtopic", model.subtopics
    labels = {each[key]: title(each) for each in listed.to_pylist()}
    columns = {"Documents": "documents", "Tokens": "tokens"}
    if topics[0]["quota"] is not None:
        columns |= {"Quota": "quota", "Short by": "shortfall"}
    rows = [[row[key], *(f"{row[name]:,}" for name in columns.values()), labels[row[key]]] for row in topics]
    return table([[heading, *columns, "About"], *rows], right=1 + len(columns))


def _labels_of(model: "gibbsflow.Model") -> dict[int, str]:
    return {each["topic"]: title(each) for each in model.topics.to_pylist()}


@command_with_examples("effects out --formula party --cluster president")
@click.argument("model")
@output_option("FILE", "Also write the table to this .csv or .parquet file.", required=False)
@settings(Effects)
@settings(Machine, only=set(Machine.model_fields) - {"force"})
def effects(model: str, output: str | None, **given: Any) -> None:
    """An estimate of 0.02 means that a topic's share rises by two percentage points per unit of a term."""
    head_start(given)
    opened = gibbsflow.load(model)
    rows = gibbsflow.effects(opened, output=output, **given).to_pylist()
    emit(
        {"effects": rows, "output": output},
        [*_effect_lines(rows, _labels_of(opened)), *([f"Table: {output}"] if output else [])],
    )


def _effect_lines(rows: list[dict[str, Any]], labels: dict[int, str]) -> Iterator[str]:
    """A table for each term that can be read alone, and each joint test. If there is none, for every term."""
    _, *terms = dict.fromkeys(row["term"] for row in rows)
    joint = list(_joint_lines(rows, labels))
    shown = readable_alone(terms) or ([] if joint else terms)
    for term in shown:
        own = [row for row in rows if row["term"] == term]
        yield _findings(term, [row["q_value"] for row in own])
        style = ".4f" if max(abs(row["estimate"]) for row in own) > 0.005 else ".2e"
        cells = ([row["topic"], *_cells(row, style), labels[row["topic"]]] for row in own)
        yield from table([_EFFECT_HEADINGS, *cells], right=7)
        yield ""
    yield from joint
    left_out = "The intercepts" if shown == terms else "The other terms mean little alone, and"
    if any(average_of(term) in shown for term in terms):
        yield "average(...) is a variable's effect over all the documents. An interaction says how it varies."
    yield "Low and High bound a 95% interval. " * bool(shown) + f"{left_out} are in --json and -o."


def _joint_lines(rows: list[dict[str, Any]], labels: dict[int, str]) -> Iterator[str]:
    tests: dict[str, dict[int, dict[str, Any]]] = {}
    for row in rows:
        if row.get("joint_f") is not None:
            name = "Joint test of {joint_test}, on {joint_terms} terms".format(**row)
            tests.setdefault(name, {})[row["topic"]] = row
    for name, own in tests.items():
        yield _findings(name, [row["joint_q_value"] for row in own.values()])
        cells = []
        for topic, row in own.items():
            tested = _test_cells(row["joint_p_value"], row["joint_q_value"])
            cells.append([topic, f"{row['joint_f']:.2f}", *tested, labels[topic]])
        yield from table([("Topic", "F", "p", "q", "", "About"), *cells], right=4)
        yield ""


def _findings(name: str, q_values: list[float | None]) -> str:
    found = sum(each is not None and each < _DISCOVERY for each in q_values)
    return f"{name}: {found} of {len(q_values)} topics have q < {_DISCOVERY} (*)"


def _test_cells(p: float, q: float) -> list[str]:
    return [*("<0.001" if each < 0.001 else f"{each:.3f}" for each in (p, q)), "*" * (q < _DISCOVERY)]


def _cells(row: dict[str, Any], style: str) -> list[str]:
    if row["std_error"] is None:
        return [f"{row['estimate']:+{style}}", *"-----", ""]
    estimate, low, high = (f"{row[name]:+{style}}" for name in ("estimate", "low", "high"))
    return [estimate, f"{row['std_error']:{style}}", low, high, *_test_cells(row["p_value"], row["q_value"])]


@command_with_examples("methods out")
@click.argument("model")
def methods(model: str) -> None:
    """It gives the documents, cleaning, vocabulary, priors, sweeps, seed, release and edits."""
    paragraph = gibbsflow.methods(model)
    emit({"methods": paragraph}, [paragraph])


@command_with_examples("export out/model -o tables --format csv")
@click.argument("source", metavar="MODEL|CORPUS")
@output_option("OUTPUT", "File to write; a folder for a model's csv and mallet, and for flyvec.")
@click.option(
    "--format",
    metavar="FORMAT",
    required=True,
    help=f"For a model: {', '.join(MODEL_FORMATS)}. For a corpus: {', '.join(CORPUS_FORMATS)}.",
)
@click.option(
    "--subtopics", is_flag=True, help="For mallet and pyldavis, write sub-topics in place of topics."
)
def export(source: str, output: str, format: str, subtopics: bool) -> None:
    """Prints the files that were written."""
    files = [str(path) for path in gibbsflow.export(source, output, format=format, subtopics=subtopics)]
    emit({"files": files}, files)
