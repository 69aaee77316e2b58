# Written by `python tests/support/signatures.py`, from `_api/` and `_settings/`. Do not edit it.

from collections.abc import Callable
from typing import Any, Literal

import pyarrow as pa
from distributed import Client
from matplotlib.figure import Figure
from upath import UPath

from gibbsflow._api.corpus import Corpus
from gibbsflow._api.model import Model
from gibbsflow._locations import Location

def choose_k(
    corpus: Corpus | Location,
    output: Location,
    *,
    client: Client | None = None,
    topics: Any = (5, 10, 20, 40, 80),
    held_out: float = 0.1,
    top_words: int = 10,
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    fixed_priors: bool = False,
    no_merge: bool = False,
    seed: int = 0,
    stop_early: bool = False,
    seed_words: Any = {},
    codebook: Any = None,
    topic_names: Any = {},
    covariates: str | None = None,
    label_column: str | None = None,
    embedding_column: str | None = None,
    checkpoint_every: int | None = None,
    gpu_memory: Any = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Train a model for each number in `topics`, as `output/k-N`, and recommend one.

    Returns the `recommended` number, the `rule`, the paths of that `model` and of the `plot`, and a table of
    the `candidates`.
    """

def edit(
    model: Model | Location,
    output: Location | None = None,
    *,
    name: Any = {},
    name_subtopic: Any = {},
    merge: Any = (),
    drop: Any = (),
    undo: bool = False,
    force: bool = False,
) -> Model:
    """Name, merge and drop topics without training, and return the edited model.

    For example, `name={3: "Space"}, merge=[[4, 7]], drop=[5]`. A merged topic takes the first number, and no
    other topic's number changes. `undo=True` first takes back all earlier merges and drops.

    Without an `output` the model is edited in place, and a report that lies beside it is written again.
    """

def effects(
    model: Model | Location,
    formula: str = "",
    *,
    output: Location | None = None,
    client: Client | None = None,
    cluster: str | None = None,
    draws: int = 25,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> pa.Table:
    """Regress each topic's share on a `formula` of kept columns, such as `"party + bs(year, df=5)"`.

    Returns a row for each `topic` and `term`, with the `estimate`, its `std_error`, a 95% interval from `low`
    to `high`, the `p_value`, and a `q_value` that allows for testing all the topics. The table is also
    written to `output`, a .csv or .parquet file, if that is given. The default formula is the model's
    covariates. For a variable in an interaction, read the term `average(...)`. The terms of a spline, or of a
    factor with over two levels, also have the test of them all at once, in the columns `joint_...`.
    """

def evaluate(
    model: Model | Location,
    source: Any = None,
    *,
    client: Client | None = None,
    top_words: int = 10,
    format: str | None = None,
    text_column: Any = None,
    id_column: str | None = None,
    keep_column: Any = (),
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quoting: Literal["double", "backslash", "none"] | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    sheet: str | None = None,
    vocabulary: Any = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Judge a model on `source`, which is anything that `prepare` takes, or else on its own corpus.

    Returns `perplexity`, `npmi`, `umass` and `diversity`, what they were measured on, and a table of the
    `topics`.
    """

def infer(
    model: Model | Location,
    source: Any,
    output: Location,
    *,
    client: Client | None = None,
    format: str | None = None,
    text_column: Any = None,
    id_column: str | None = None,
    keep_column: Any = (),
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quoting: Literal["double", "backslash", "none"] | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    sheet: str | None = None,
    vocabulary: Any = None,
    keep_all_columns: bool = False,
    words_only: bool = False,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write each document's mixture to `output`: a folder of Parquet, or a .csv, .xlsx or .jsonl file.

    `source` is anything that `prepare` takes. Returns `output` and the numbers of `documents`,
    `empty_documents`, `tokens` and `unknown_tokens`. A second call labels only the files that are new or
    have changed, or that a call which was cut short did not finish.
    """

def name(
    model: Model | Location,
    llm: str | Callable[[str], str] | None = None,
    *,
    llm_model: str | None = None,
    no_excerpts: bool = False,
    llm_timeout: float = 120,
    llm_parallel: int = 1,
) -> Model:
    """Ask a language model to name and describe each unnamed topic and sub-topic, and return the model.

    `llm` is the base URL of an OpenAI-compatible API, whose key is read from `OPENAI_API_KEY`. It may also be
    a function from a prompt to a reply, which is JSON with `name` and `description`. A prompt holds one
    topic's words and five excerpts of its documents.

    The model is edited in place, and a report that lies beside it is written again.
    """

def plot_predicted(
    source: Any,
    over: str | None = None,
    by: str | None = None,
    topics: Any = None,
    *,
    client: Client | None = None,
    formula: str = "",
    cluster: str | None = None,
    draws: int = 25,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> Figure:
    """The predicted shares of some `topics`, with their 95% intervals. The default is the 12 largest.

    `source` is a model, and `over`, `by` and the settings are those of `predicted_shares`. Or it is that
    function's table, or some of its rows, which saves making the draws again.
    Returns a matplotlib figure, which `savefig` writes.
    """

def predicted_shares(
    model: Model | Location,
    over: str,
    by: str | None = None,
    *,
    client: Client | None = None,
    formula: str = "",
    cluster: str | None = None,
    draws: int = 25,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> pa.Table:
    """Each topic's share as the regression of `effects` predicts it, `over` a kept column and `by` another.

    Returns `topic`, those two columns, the `share`, and its 95% interval from `low` to `high`. A share is the
    mean over all documents, as if each had those two values and kept its other covariates. The default
    formula is the model's covariates if they have both columns, and otherwise gives each group its own curve.
    """

def prepare(
    source: Any,
    output: Location,
    *,
    client: Client | None = None,
    format: str | None = None,
    text_column: Any = None,
    id_column: str | None = None,
    keep_column: Any = (),
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quoting: Literal["double", "backslash", "none"] | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    sheet: str | None = None,
    vocabulary: Any = None,
    tokenizer: Any = "default",
    keep_case: bool = False,
    strip: Any = None,
    language: str = "auto",
    stop_words: Any = None,
    extra_stop_words: Any = None,
    min_df: float | None = None,
    max_df: float | None = None,
    max_words: int | None = None,
    hash_words: int | None = None,
    stem: str | None = None,
    phrases: bool = False,
    phrase_score: float = 0.5,
    embed: Any = None,
    embed_prompt: str | None = None,
    sample: float = 1,
    group: int = 1,
    shuffle: bool = False,
    limit: int | None = None,
    test_fraction: float = 0,
    passage_length: int | None = None,
    dedupe: bool = False,
    sample_seed: int = 0,
    no_excerpts: bool = False,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> Corpus:
    """Turn documents into a corpus at `output`, unless the one there is already up to date.

    `source` is a path, glob or URL, or a list of them; a list of texts or of token lists; a pandas, Arrow or
    Dask table; or a sparse matrix of counts. Without a `client`, a local cluster lasts for the call.
    """

def report(
    model: Model | Location,
    output: Location | None = None,
    *,
    client: Client | None = None,
    time_column: str | None = None,
    date_order: Literal["day-first", "month-first", "year-first"] | None = None,
    group_column: str | None = None,
    title: str | None = None,
    subtitle: str | None = None,
    no_excerpts: bool = False,
    corpus: Any = None,
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> UPath:
    """Write a model's report, one HTML file that opens offline, unless it is up to date. Returns its path.

    By default it goes beside the model: `out/report.html` for `out/model`, and `news-report.html` for `news`.
    `model` may also be a folder that `infer` wrote, for a report of those documents. Without a `client` or a
    scheduler to join, the work is done in this process.

    A report that is made again keeps the settings that are not given. Give None to clear one.
    """

def run(
    source: Any,
    output: Location | None = None,
    *,
    client: Client | None = None,
    format: str | None = None,
    text_column: Any = None,
    id_column: str | None = None,
    keep_column: Any = (),
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quoting: Literal["double", "backslash", "none"] | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    sheet: str | None = None,
    vocabulary: Any = None,
    tokenizer: Any = "default",
    keep_case: bool = False,
    strip: Any = None,
    language: str = "auto",
    stop_words: Any = None,
    extra_stop_words: Any = None,
    min_df: float | None = None,
    max_df: float | None = None,
    max_words: int | None = None,
    hash_words: int | None = None,
    stem: str | None = None,
    phrases: bool = False,
    phrase_score: float = 0.5,
    embed: Any = None,
    embed_prompt: str | None = None,
    sample: float = 1,
    group: int = 1,
    shuffle: bool = False,
    limit: int | None = None,
    test_fraction: float = 0,
    passage_length: int | None = None,
    dedupe: bool = False,
    sample_seed: int = 0,
    no_excerpts: bool = False,
    topics: int = 20,
    subtopics: int = 0,
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    fixed_priors: bool = False,
    no_merge: bool = False,
    seed: int = 0,
    held_out: float = 0,
    stop_early: bool = False,
    seed_words: Any = {},
    codebook: Any = None,
    topic_names: Any = {},
    start_from: Any = None,
    covariates: str | None = None,
    label_column: str | None = None,
    embedding_column: str | None = None,
    checkpoint_every: int | None = None,
    gpu_memory: Any = None,
    time_column: str | None = None,
    date_order: Literal["day-first", "month-first", "year-first"] | None = None,
    group_column: str | None = None,
    title: str | None = None,
    subtitle: str | None = None,
    incremental: bool = False,
    window: str | None = None,
    add_topics: int = 0,
    metrics_file: Any = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> Model:
    """Prepare `source` into `output/corpus`, train `output/model` on it, and write `output/report.html`.

    `source` is anything that `prepare` takes, and the settings are those of `prepare`, `train` and `report`.
    The stages share one cluster. One whose inputs and settings have not changed is skipped, unless
    `force=True`. With `incremental=True`, only the files that earlier runs have not seen are added.

    Without an `output`, the results go to a temporary folder that lasts until Python exits. To keep them,
    call `save` on the model.
    """

def select(
    model: Model | Location,
    source: Any,
    output: Location,
    *,
    client: Client | None = None,
    topic: Any = (),
    subtopic: Any = (),
    exclude: Any = (),
    min_weight: float | None = None,
    min_fit: float | None = None,
    per_topic: int | None = None,
    tokens: int | None = None,
    mix: Any = None,
    seed: int = 0,
    words_only: bool = False,
    format: str | None = None,
    text_column: Any = None,
    id_column: str | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    quoting: Literal["double", "backslash", "none"] | None = None,
    header_row: int | None = None,
    no_header: bool = False,
    sheet: str | None = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the records of some topics to `output`: a folder of Parquet, or a .csv, .xlsx or .jsonl file.

    They keep their order and all their columns, and gain those of `infer`. The labels of the whole `source`
    are stored beside `output`, unless a folder there has them already.

    Returns `output`, that folder of `labels`, the `documents` and `tokens` that were taken, the numbers of
    `input_documents` and `empty_documents`, and a table of the `topics`, with any `shortfall` of a `quota`.
    """

def stability(
    model: Model | Location,
    output: Location | None = None,
    *,
    client: Client | None = None,
    runs: int = 5,
    checkpoint_every: int | None = None,
    gpu_memory: Any = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> pa.Table:
    """Train `runs` more seeds with the model's own settings, and score each topic by how well it recurs.

    Returns `topic` and `stability`, from 0 to 1. The scores are also stored with the model, and its report
    shows them. The log says which run was best, and with an `output` that run is written there.
    """

def train(
    corpus: Corpus | Location,
    output: Location,
    *,
    client: Client | None = None,
    topics: int = 20,
    subtopics: int = 0,
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    fixed_priors: bool = False,
    no_merge: bool = False,
    seed: int = 0,
    held_out: float = 0,
    stop_early: bool = False,
    seed_words: Any = {},
    codebook: Any = None,
    topic_names: Any = {},
    start_from: Any = None,
    covariates: str | None = None,
    label_column: str | None = None,
    embedding_column: str | None = None,
    checkpoint_every: int | None = None,
    gpu_memory: Any = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> Model:
    """Train a model on `corpus` and write it to `output`, unless the one there is already up to date.

    An interrupted run resumes from its checkpoint, and a finished one goes on if it is asked for more
    iterations. Without a `client`, a local cluster lasts for the call.
    """
