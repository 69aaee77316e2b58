# Written by `python tests/signatures.py`, from the functions beside it and from `_settings/`. Do not edit it.

from typing import Any, Literal

import pyarrow as pa
from distributed import Client
from upath import UPath

from gibbsflow._corpus.corpus import Corpus
from gibbsflow._locations import Location
from gibbsflow._model.model import Model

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

    Keyword Args:
        topics: Numbers of topics to compare, with commas. Give several as a list. Default: 5,10,20,40,80.
        held_out: Fraction of documents set aside for perplexity.
        top_words: Words of each topic for coherence and diversity.
        iterations: Sweeps over the corpus.
        alpha: Document prior, per topic. Default: 5 / topics, at most 0.1.
        beta: Word prior.
        fixed_priors: Keep alpha and beta as given instead of learning them.
        seed: The same seed gives the same model, anywhere.
        stop_early: Stop once held-out perplexity no longer improves.
        seed_words: Steer a topic, by number or by name: space=nasa,orbit. Give them as a dict.
        codebook: Table of seed words, with the columns topic and words.
        topic_names: Name a topic: 3=Space. Give them as a dict.
        covariates: A formula of kept columns that shape a document's prior: 'party + bs(year, df=5)'.
        label_column: A kept column of labels. Each gets a topic, to which its documents keep.
        embedding_column: A kept column of vectors that shape a document's prior. Default: those of embed.
        checkpoint_every: Iterations between checkpoints. Default: spaced by time.
        gpu_memory: Most memory to use on each GPU, such as 8GB. Default: what is free.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
    """

def edit(
    model: Model | Location,
    output: Location | None = None,
    *,
    name: Any = {},
    merge: Any = (),
    drop: Any = (),
    undo: bool = False,
) -> Model:
    """Name, merge and drop topics without training, and return the edited model.

    For example, `name={3: "Space"}, merge=[[4, 7]], drop=[5]`. A merged topic takes the first number, and no
    other topic's number changes. `undo=True` first takes back all earlier merges and drops.

    Without an `output` the model is edited in place, and a report that lies beside it is written again.

    Keyword Args:
        name: Name a topic: 3=Space. With 3= it has none. Give them as a dict.
        merge: Make one topic of several, with the first one's number: 4,7. Give several as a list.
        drop: Leave out a topic, or several: 5,9. Give several as a list.
        undo: First take back all earlier merges and drops.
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
    written to `output`, a .csv or .parquet file, if that is given.

    Keyword Args:
        cluster: Kept column within whose groups documents are not independent, such as the author.
        draws: Draws from the sampler to pool. 0 takes the stored mixtures as known.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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

    Keyword Args:
        top_words: Words of each topic for coherence and diversity.
        format: Format of the input files. Default: by their names.
        text_column: Column that holds the text; a.b is a nested key. Give a list to join several. Default:
            the obvious one.
        id_column: Column of ids. Default: id if present, else row numbers.
        keep_column: Column to carry into the results. Give several as a list.
        encoding: Character encoding of text files, such as cp1252.
        delimiter: Character between the cells of CSV, or 'tab'. Default: as the header shows.
        quoting: How CSV writes a quotation mark inside quotes; none if it quotes nothing.
        header_row: Row of CSV or a sheet that names the columns, from 1. Default: the first.
        no_header: No row names the columns, so they are 1, 2 and so on.
        sheet: Sheet of a workbook. Default: the one with the text column.
        vocabulary: File of one word a line. It names word ids, or fixes the vocabulary of text.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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
    device: Literal["auto", "cpu", "gpu"] = "auto",
    workers: int | None = None,
    exchange: Literal["auto", "dask", "nccl"] = "auto",
    scheduler: str | None = None,
    scheduler_file: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the mixture of each document of `source` to the folder `output`, unless that is up to date.

    `source` is anything that `prepare` takes. Returns `output` and the numbers of `documents`,
    `empty_documents`, `tokens` and `unknown_tokens`.

    Keyword Args:
        format: Format of the input files. Default: by their names.
        text_column: Column that holds the text; a.b is a nested key. Give a list to join several. Default:
            the obvious one.
        id_column: Column of ids. Default: id if present, else row numbers.
        keep_column: Column to carry into the results. Give several as a list.
        encoding: Character encoding of text files, such as cp1252.
        delimiter: Character between the cells of CSV, or 'tab'. Default: as the header shows.
        quoting: How CSV writes a quotation mark inside quotes; none if it quotes nothing.
        header_row: Row of CSV or a sheet that names the columns, from 1. Default: the first.
        no_header: No row names the columns, so they are 1, 2 and so on.
        sheet: Sheet of a workbook. Default: the one with the text column.
        vocabulary: File of one word a line. It names word ids, or fixes the vocabulary of text.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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

    Keyword Args:
        format: Format of the input files. Default: by their names.
        text_column: Column that holds the text; a.b is a nested key. Give a list to join several. Default:
            the obvious one.
        id_column: Column of ids. Default: id if present, else row numbers.
        keep_column: Column to carry into the results. Give several as a list.
        encoding: Character encoding of text files, such as cp1252.
        delimiter: Character between the cells of CSV, or 'tab'. Default: as the header shows.
        quoting: How CSV writes a quotation mark inside quotes; none if it quotes nothing.
        header_row: Row of CSV or a sheet that names the columns, from 1. Default: the first.
        no_header: No row names the columns, so they are 1, 2 and so on.
        sheet: Sheet of a workbook. Default: the one with the text column.
        vocabulary: File of one word a line. It names word ids, or fixes the vocabulary of text.
        tokenizer: default, whitespace, regex:PATTERN, bpe (trains one) or a tokenizer.json.
        keep_case: Do not put text in lower case.
        strip: What to remove from raw text: all, none, or some of html, links, emails, mentions, ansi,
            quotes, boilerplate, domains, encoded. Default: all but the last two.
        language: Whose stop list to take: codes or names, such as de or en,fr. auto finds out.
        stop_words: The whole stop list: a language, a file of words, or none. Default: by language.
        extra_stop_words: Words to add to the stop list, with commas, or a file of them. Give several as a
            list.
        min_df: Drop words in fewer documents: a count, or a fraction below 1.
        max_df: Drop words in more documents: a fraction up to 1, or a count.
        max_words: Keep only this many of the commonest words.
        hash_words: Hash words into this many buckets.
        stem: Merge the forms of a word, by the stemmer of this language.
        phrases: Join words that often go together, such as health_care.
        phrase_score: Least NPMI at which two words are a phrase.
        embed: Embed each text, to guide its topics: a sentence-transformers model's name or folder.
        sample: Keep this fraction of the documents, at random.
        group: Join every so many consecutive documents into one.
        shuffle: Put the documents in random order.
        limit: Keep only the first so many documents.
        test_fraction: Move this fraction of documents to CORPUS/test.
        passage_length: Split documents into passages of at most this many tokens.
        dedupe: Train on each text once. Its copies still get their rows.
        sample_seed: Seed of sampling, shuffling and the test split.
        no_excerpts: Do not store the start of each text for the report.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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
    Without a `client` or a scheduler to join, the work is done in this process.

    A report that is made again keeps the settings that are not given. Give None to clear one.

    Keyword Args:
        time_column: Column of dates or years, for topics over time.
        date_order: How to read 01/02/03. Default: as the other dates show.
        group_column: Column of categories, for topics by group.
        title: Heading of the report.
        subtitle: A line under the heading, such as the data's source.
        no_excerpts: Leave the documents' text out of the report, or put it back.
        corpus: Where the model's corpus is, if it has moved.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    fixed_priors: bool = False,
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

    Keyword Args:
        format: Format of the input files. Default: by their names.
        text_column: Column that holds the text; a.b is a nested key. Give a list to join several. Default:
            the obvious one.
        id_column: Column of ids. Default: id if present, else row numbers.
        keep_column: Column to carry into the results. Give several as a list.
        encoding: Character encoding of text files, such as cp1252.
        delimiter: Character between the cells of CSV, or 'tab'. Default: as the header shows.
        quoting: How CSV writes a quotation mark inside quotes; none if it quotes nothing.
        header_row: Row of CSV or a sheet that names the columns, from 1. Default: the first.
        no_header: No row names the columns, so they are 1, 2 and so on.
        sheet: Sheet of a workbook. Default: the one with the text column.
        vocabulary: File of one word a line. It names word ids, or fixes the vocabulary of text.
        tokenizer: default, whitespace, regex:PATTERN, bpe (trains one) or a tokenizer.json.
        keep_case: Do not put text in lower case.
        strip: What to remove from raw text: all, none, or some of html, links, emails, mentions, ansi,
            quotes, boilerplate, domains, encoded. Default: all but the last two.
        language: Whose stop list to take: codes or names, such as de or en,fr. auto finds out.
        stop_words: The whole stop list: a language, a file of words, or none. Default: by language.
        extra_stop_words: Words to add to the stop list, with commas, or a file of them. Give several as a
            list.
        min_df: Drop words in fewer documents: a count, or a fraction below 1.
        max_df: Drop words in more documents: a fraction up to 1, or a count.
        max_words: Keep only this many of the commonest words.
        hash_words: Hash words into this many buckets.
        stem: Merge the forms of a word, by the stemmer of this language.
        phrases: Join words that often go together, such as health_care.
        phrase_score: Least NPMI at which two words are a phrase.
        embed: Embed each text, to guide its topics: a sentence-transformers model's name or folder.
        sample: Keep this fraction of the documents, at random.
        group: Join every so many consecutive documents into one.
        shuffle: Put the documents in random order.
        limit: Keep only the first so many documents.
        test_fraction: Move this fraction of documents to CORPUS/test.
        passage_length: Split documents into passages of at most this many tokens.
        dedupe: Train on each text once. Its copies still get their rows.
        sample_seed: Seed of sampling, shuffling and the test split.
        no_excerpts: Do not store the start of each text for the report.
        topics: Number of topics.
        iterations: Sweeps over the corpus.
        alpha: Document prior, per topic. Default: 5 / topics, at most 0.1.
        beta: Word prior.
        fixed_priors: Keep alpha and beta as given instead of learning them.
        seed: The same seed gives the same model, anywhere.
        held_out: Fraction of documents set aside for perplexity.
        stop_early: Stop once held-out perplexity no longer improves.
        seed_words: Steer a topic, by number or by name: space=nasa,orbit. Give them as a dict.
        codebook: Table of seed words, with the columns topic and words.
        topic_names: Name a topic: 3=Space. Give them as a dict.
        start_from: An earlier model, whose topics keep their numbers.
        covariates: A formula of kept columns that shape a document's prior: 'party + bs(year, df=5)'.
        label_column: A kept column of labels. Each gets a topic, to which its documents keep.
        embedding_column: A kept column of vectors that shape a document's prior. Default: those of embed.
        checkpoint_every: Iterations between checkpoints. Default: spaced by time.
        gpu_memory: Most memory to use on each GPU, such as 8GB. Default: what is free.
        time_column: Column of dates or years, for topics over time.
        date_order: How to read 01/02/03. Default: as the other dates show.
        group_column: Column of categories, for topics by group.
        title: Heading of the report.
        subtitle: A line under the heading, such as the data's source.
        incremental: Add only the input files that earlier runs have not seen.
        window: Take documents out of the counts once they are this much older than the newest: 90d.
        add_topics: Add up to so many topics a night, if its documents have new themes.
        metrics_file: File to write on success, for node-exporter's textfile collector: job.prom.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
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

    Keyword Args:
        runs: Further seeds to train and compare the model with.
        checkpoint_every: Iterations between checkpoints. Default: spaced by time.
        gpu_memory: Most memory to use on each GPU, such as 8GB. Default: what is free.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
    """

def train(
    corpus: Corpus | Location,
    output: Location,
    *,
    client: Client | None = None,
    topics: int = 20,
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    fixed_priors: bool = False,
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

    Keyword Args:
        topics: Number of topics.
        iterations: Sweeps over the corpus.
        alpha: Document prior, per topic. Default: 5 / topics, at most 0.1.
        beta: Word prior.
        fixed_priors: Keep alpha and beta as given instead of learning them.
        seed: The same seed gives the same model, anywhere.
        held_out: Fraction of documents set aside for perplexity.
        stop_early: Stop once held-out perplexity no longer improves.
        seed_words: Steer a topic, by number or by name: space=nasa,orbit. Give them as a dict.
        codebook: Table of seed words, with the columns topic and words.
        topic_names: Name a topic: 3=Space. Give them as a dict.
        start_from: An earlier model, whose topics keep their numbers.
        covariates: A formula of kept columns that shape a document's prior: 'party + bs(year, df=5)'.
        label_column: A kept column of labels. Each gets a topic, to which its documents keep.
        embedding_column: A kept column of vectors that shape a document's prior. Default: those of embed.
        checkpoint_every: Iterations between checkpoints. Default: spaced by time.
        gpu_memory: Most memory to use on each GPU, such as 8GB. Default: what is free.
        device: What samples: auto takes GPUs if any.
        workers: Dask workers to use. Default: as many as speed the job up.
        exchange: How training's workers sum their counts: auto takes NCCL for GPUs if it works.
        scheduler: Address of a running Dask scheduler to join.
        scheduler_file: Scheduler file of a running Dask cluster to join.
        force: Redo the work even if the output is up to date.
    """
