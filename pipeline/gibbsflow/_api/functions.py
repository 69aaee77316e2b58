"""The public functions that take settings.

Each imports its own job when it is called, as together those take a second longer to load.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._api.corpus import Corpus
from gibbsflow._api.keywords import entry_point
from gibbsflow._api.model import Model, stored_model
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._errors import InputError
from gibbsflow._jobs.folder import StoredJob, new_place
from gibbsflow._jobs.resolve import resolve
from gibbsflow._locations import Location, locate
from gibbsflow._logs import logger
from gibbsflow._outages import reporting_outages
from gibbsflow._output.notebook import Findings, readable
from gibbsflow._settings.editing import Editing
from gibbsflow._settings.effects import Effects
from gibbsflow._settings.evaluation import Candidates, Evaluation, Repeating
from gibbsflow._settings.job import JOB_GROUPS, REPORT_MACHINE, TRAIN_GROUPS
from gibbsflow._settings.labelling import Labelling
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.naming import Naming
from gibbsflow._settings.reading import PREPARE_GROUPS, Reading
from gibbsflow._settings.report import Excerpts, Reporting
from gibbsflow._settings.selection import NOT_FOR_SELECT, Selection
from gibbsflow._settings.training import Resources
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import write_table
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_outside, publish_file
from gibbsflow._store.report import stored_report


@entry_point(*JOB_GROUPS)
def run(
    source: Any, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> Model:
    """Prepare `source` into `output/corpus`, train `output/model` on it, and write `output/report.html`.

    `source` is anything that `prepare` takes, and the settings are those of `prepare`, `train` and `report`.
    The stages share one cluster. One whose inputs and settings have not changed is skipped, unless
    `force=True`. With `incremental=True`, only the files that earlier runs have not seen are added.

    Without an `output`, the results go to a temporary folder that lasts until Python exits. To keep them,
    call `save` on the model.
    """
    from gibbsflow._jobs.run import run_job
    from gibbsflow._store.temporary import temporary_folder

    if output is not None:
        return Model(run_job(_path_of(source), locate(output), settings, client))
    if settings.get("incremental"):
        raise InputError(
            "incremental=True goes on from the results of the last run, so name an output folder."
        )
    folder = temporary_folder()
    model = Model(run_job(_path_of(source), folder, settings, client))
    logger.info('The results are in %s until Python exits. To keep them, call model.save("FOLDER").', folder)
    return model


@entry_point(*PREPARE_GROUPS, Machine)
def prepare(source: Any, output: Location, *, client: Client | None = None, **settings: Any) -> Corpus:
    """Turn documents into a corpus at `output`, unless the one there is already up to date.

    `source` is a path, glob or URL, or a list of them; a list of texts or of token lists; a pandas, Arrow or
    Dask table; or a sparse matrix of counts. Without a `client`, a local cluster lasts for the call.
    """
    from gibbsflow._jobs.prepare import prepare_corpus

    resolved = resolve(settings)
    # Only --embed has a use for a GPU's process.
    machine = (
        resolved.machine if resolved.words.embed else resolved.machine.model_copy(update={"device": "cpu"})
    )
    with Runtime(machine, client) as runtime:
        return Corpus(prepare_corpus(runtime, _path_of(source), locate(output), resolved).path)


@entry_point(*TRAIN_GROUPS, Machine)
def train(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> Model:
    """Train a model on `corpus` and write it to `output`, unless the one there is already up to date.

    An interrupted run resumes from its checkpoint, and a finished one goes on if it is asked for more
    iterations. Without a `client`, a local cluster lasts for the call.
    """
    from gibbsflow._analysis.evaluation.quality import log_flagged_topics
    from gibbsflow._jobs.train import train_model

    opened, place = StoredCorpus.open(_path_of(corpus)), locate(output)
    stored = StoredJob.of_model(place)
    resolved = resolve(settings, stored)
    with Runtime(resolved.machine, client) as runtime:
        model = train_model(runtime, opened, place, resolved)
    log_flagged_topics(model, stored.model)
    return Model(model)


@entry_point(Reporting, Excerpts, Machine, leaving_out=Machine.model_fields.keys() - REPORT_MACHINE)
def report(
    model: Model | Location, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> UPath:
    """Write a model's report, one HTML file that opens offline, unless it is up to date. Returns its path.

    By default it goes beside the model: `out/report.html` for `out/model`, and `news-report.html` for `news`.
    `model` may also be a folder that `infer` wrote, for a report of those documents. Without a `client` or a
    scheduler to join, the work is done in this process.

    A report that is made again keeps the settings that are not given. Give None to clear one.
    """
    from gibbsflow._jobs.report import report_subject, write_report

    opened, beside = report_subject(stored_model(model) if isinstance(model, Model) else model)
    page = beside if output is None else locate(output)
    resolved = resolve(settings, StoredJob(report=stored_report(page).settings))
    with Runtime(resolved.machine, client) as runtime:
        write_report(runtime, opened, page, resolved)
    return page


@entry_point(Reading, Labelling, Machine)
def infer(
    model: Model | Location, source: Any, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Write each document's mixture to `output`: a folder of Parquet, or a .csv, .xlsx or .jsonl file.

    `source` is anything that `prepare` takes. Returns `output` and the numbers of `documents`,
    `empty_documents`, `tokens` and `unknown_tokens`. A second call labels only the files that are new or
    have changed, or that a call which was cut short did not finish.
    """
    from gibbsflow._jobs.infer import run_inference

    reading, labeller = Reading.take(settings), _labeller(model, settings)
    if Labelling.take(settings).keep_all_columns:
        reading = reading.keeping_all()
    with Runtime(Machine.take(settings), client) as runtime:
        return run_inference(runtime, labeller, _path_of(source), locate(output), reading)


@entry_point(Selection, Labelling, Reading, Machine, leaving_out=NOT_FOR_SELECT)
def select(
    model: Model | Location, source: Any, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Write the records of some topics to `output`: a folder of Parquet, or a .csv, .xlsx or .jsonl file.

    They keep their order and all their columns, and gain those of `infer`. The labels of the whole `source`
    are stored beside `output`, unless a folder there has them already.

    Returns `output`, that folder of `labels`, the `documents` and `tokens` that were taken, the numbers of
    `input_documents` and `empty_documents`, and a table of the `topics`, with any `shortfall` of a `quota`.
    """
    from gibbsflow._jobs.select import run_selection

    reading, wanted, labeller = Reading.take(settings), Selection.take(settings), _labeller(model, settings)
    with Runtime(Machine.take(settings), client) as runtime:
        return Findings(run_selection(runtime, labeller, _path_of(source), locate(output), reading, wanted))


@entry_point(Editing, Machine, leaving_out=Machine.model_fields.keys() - {"force"})
def edit(model: Model | Location, output: Location | None = None, **settings: Any) -> Model:
    """Name, merge and drop topics without training, and return the edited model.

    For example, `name={3: "Space"}, merge=[[4, 7]], drop=[5]`. A merged topic takes the first number, and no
    other topic's number changes. `undo=True` first takes back all earlier merges and drops.

    Without an `output` the model is edited in place, and a report that lies beside it is written again.
    """
    from gibbsflow._jobs.edit import edit_model
    from gibbsflow._jobs.report import refresh_report

    asked, opened = Editing.take(settings), stored_model(model)
    place = opened.path if output is None else new_place(output, opened)
    with Runtime(Machine.take(settings)) as runtime:
        edited = edit_model(runtime, opened.reopened(), place, asked)
        refresh_report(runtime, place)
    return Model(edited)


@entry_point(Naming)
def name(model: Model | Location, llm: str | Callable[[str], str] | None = None, **settings: Any) -> Model:
    """Ask a language model to name and describe each unnamed topic and sub-topic, and return the model.

    `llm` is the base URL of an OpenAI-compatible API, whose key is read from `OPENAI_API_KEY`. It may also be
    a function from a prompt to a reply, which is JSON with `name` and `description`. A prompt holds one
    topic's words and five excerpts of its documents.

    The model is edited in place, and a report that lies beside it is written again.
    """
    from gibbsflow._jobs.naming.client import connect
    from gibbsflow._jobs.naming.job import name_model

    naming = Naming.take(settings if callable(llm) else settings | {"llm": llm and str(llm)})
    with nullcontext(llm) if callable(llm) else connect(naming) as ask, Runtime(Machine()) as runtime:
        return Model(name_model(runtime, stored_model(model).reopened(), ask, naming))


@entry_point(Evaluation, Reading, Machine)
def evaluate(
    model: Model | Location, source: Any = None, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Judge a model on `source`, which is anything that `prepare` takes, or else on its own corpus.

    Returns `perplexity`, `npmi`, `umass` and `diversity`, what they were measured on, and a table of the
    `topics`.
    """
    from gibbsflow._analysis.evaluation.evaluate import run_evaluation

    reading, wanted = Reading.take(settings), Evaluation.take(settings)
    with Runtime(Machine.take(settings), client) as runtime:
        return Findings(run_evaluation(runtime, stored_model(model), _path_of(source), reading, wanted))


@entry_point(Repeating, Resources, Machine)
def stability(
    model: Model | Location, output: Location | None = None, *, client: Client | None = None, **settings: Any
) -> pa.Table:
    """Train `runs` more seeds with the model's own settings, and score each topic by how well it recurs.

    Returns `topic` and `stability`, from 0 to 1. The scores are also stored with the model, and its report
    shows them. The log says which run was best, and with an `output` that run is written there.
    """
    from gibbsflow._jobs.stability import measure_stability

    stored = stored_model(model)
    topics = stored.reopened().topics
    scores = measure_stability(stored, output, settings, client).scores
    table = pa.table({"topic": pa.array(scores, pa.int32()), "stability": list(scores.values())})
    return readable(table, topics)


@entry_point(Candidates, Evaluation, *TRAIN_GROUPS, Machine, leaving_out=["start_from", "subtopics"])
def choose_k(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Train a model for each number in `topics`, as `output/k-N`, and recommend one.

    Returns the `recommended` number, the `rule`, the paths of that `model` and of the `plot`, and a table of
    the `candidates`.
    """
    from gibbsflow._jobs.choose_k import compare_sizes

    return Findings(compare_sizes(StoredCorpus.open(_path_of(corpus)), locate(output), settings, client))


@entry_point(Effects, Machine)
def effects(
    model: Model | Location,
    formula: str = "",
    *,
    output: Location | None = None,
    client: Client | None = None,
    **settings: Any,
) -> pa.Table:
    """Regress each topic's share on a `formula` of kept columns, such as `"party + bs(year, df=5)"`.

    Returns a row for each `topic` and `term`, with the `estimate`, its `std_error`, a 95% interval from `low`
    to `high`, the `p_value`, and a `q_value` that allows for testing all the topics. The table is also
    written to `output`, a .csv or .parquet file, if that is given. The default formula is the model's
    covariates. For a variable in an interaction, read the term `average(...)`. The terms of a spline, or of a
    factor with over two levels, also have the test of them all at once, in the columns `joint_...`.
    """
    from gibbsflow._analysis.effects.effects import run_effects
    from gibbsflow._output.export.spreadsheet import write_csv

    wanted, runtime = Effects.take(settings | {"formula": formula}), Runtime(Machine.take(settings), client)
    stored = stored_model(model)
    if output is None:
        with runtime:
            return readable(run_effects(runtime, stored, wanted), stored.topics)
    path = locate(output)
    writers = {".csv": lambda path, table: write_csv(path, [table]), ".parquet": write_table}
    if path.suffix.lower() not in writers:
        raise InputError(f"Cannot write effects to {path}.", "Give a name that ends in .csv or .parquet.")
    check_outside(path, stored.path)
    with publish_file(path) as draft, runtime:
        table = run_effects(runtime, stored, wanted)
        writers[path.suffix.lower()](draft, table)
    return readable(table, stored.topics)


@entry_point(Effects, Machine)
def predicted_shares(
    model: Model | Location,
    over: str,
    by: str | None = None,
    *,
    client: Client | None = None,
    **settings: Any,
) -> pa.Table:
    """Each topic's share as the regression of `effects` predicts it, `over` a kept column and `by` another.

    Returns `topic`, those two columns, the `share`, and its 95% interval from `low` to `high`. A share is the
    mean over all documents, as if each had those two values and kept its other covariates. The default
    formula is the model's covariates if they have both columns, and otherwise gives each group its own curve.
    """
    from gibbsflow._analysis.effects.predicted import predict_shares

    if not (isinstance(over, str) and isinstance(by, str | None)):
        raise InputError("over and by are each the name of one kept column.")
    wanted, stored = Effects.take(settings), stored_model(model)
    with Runtime(Machine.take(settings), client) as runtime:
        return readable(predict_shares(runtime, stored, wanted, over, by), stored.topics)


@reporting_outages()
def methods(model: Model | Location) -> str:
    """A paragraph for a paper, which says how the model was made: from its documents to its edits."""
    from gibbsflow._output.methods import methods_paragraph

    return methods_paragraph(stored_model(model))


def _labeller(model: Model | Location, settings: dict[str, Any]) -> StoredModel:
    from gibbsflow._inference.priors.kinds import with_words_only

    stored = stored_model(model)
    return with_words_only(stored) if Labelling.take(settings).words_only else stored


def _path_of(given: Any) -> Any:
    """The folder of a model or a corpus. Anything else is returned as it is."""
    return given.path if isinstance(given, Model | Corpus) else given
