"""The JSON file that describes each published folder. Only this module reads or writes one."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)
from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._outages import reporting_outages
from gibbsflow._store.files import fingerprint
from gibbsflow_kernels.priors import Priors

FORMAT_VERSION = 2
"""The newest that this release reads. Version 2 added merges, drops and a prior for each document."""

RecordedSettings = dict[str, Any]
"""Settings by name, as a record for people to read. Which names there are depends on the release."""


class _Fields(BaseModel):
    """A JSON object. Fields that only a later release knows are kept as they are."""

    model_config = ConfigDict(frozen=True, strict=True, extra="allow")


class Manifest(_Fields):
    """What every manifest has. A subclass describes one kind of folder, and is stored as `<kind>.json`."""

    kind: ClassVar[str]

    files: list[str] = []
    """The files that were published with the manifest. Only these may be replaced by a later run."""

    @property
    def format_version(self) -> int:
        """The oldest that has all that this result needs, so that earlier releases open what they can."""
        return 1

    @classmethod
    def read(cls, folder: UPath) -> Self:
        return cls.from_json(_read_json(folder, cls.kind), folder / f"{cls.kind}.json")

    @classmethod
    def from_json(cls, fields: dict[str, Any], path: UPath) -> Self:
        """Check the JSON values that were read from `path`."""
        # Strict validation takes a list for a tuple, or an object for a model, only from JSON text.
        text = json.dumps({name: value for name, value in fields.items() if name != "format_version"})
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ")
            raise _damaged(path, f"{field}: {problem}" if field else problem) from None

    def as_json(self) -> dict[str, Any]:
        """The values that the file holds, with the version first and the long list of files last."""
        fields = {"format_version": self.format_version} | self.model_dump(
            exclude={"files"}, exclude_unset=True
        )
        if self.files:
            fields["files"] = self.files
        return fields

    def write(self, folder: UPath) -> None:
        _write_json(folder, self.kind, self.as_json())


class PartEntry(_Fields):
    """One file of a corpus's `documents/`, and the file of that name in a model's `document_topics/`."""

    name: str
    documents: NonNegativeInt
    tokens: NonNegativeInt
    copy_tokens: NonNegativeInt = 0
    """Those of the tokens that --dedupe keeps from training. If there are any, `copies/` has this file."""

    @property
    def number(self) -> int:
        return int(self.name.removeprefix("part-").removesuffix(".parquet"))


class TextSettings(_Fields):
    """How a corpus's documents became words, so that new documents can be treated alike."""

    input: Annotated[str, Field(pattern="^(text|tokens|ids)$")]
    tokenizer: str
    lower_case: bool
    stem: str | None
    hash_words: PositiveInt | None
    phrases: bool
    word_ids: NonNegativeInt | None
    """How many word ids the input had before pruning, if it held word ids."""
    named: bool
    """Whether the input came with a vocabulary."""
    segmented: bool = False
    """Whether ICU finds the words of scripts without spaces. Release 0.1 had none of these three."""
    strip: list[str] = []
    languages: list[str] = []
    """The codes of the languages whose stop lists were taken, unless --stop-words chose the list."""


class FilterLoss(_Fields):
    """What one filter of the vocabulary took."""

    filter: str
    words: NonNegativeInt
    tokens: NonNegativeInt


class LanguageShare(_Fields):
    code: str
    name: str
    share: float | None
    """Of the sample's text. There is none for a language that was given or assumed."""


class Stripped(_Fields):
    """What one kind of --strip took."""

    kind: str
    documents: NonNegativeInt
    bytes: NonNegativeInt


class BoilerplateExample(_Fields):
    text: str
    share: float
    """Of the sample's documents."""


class Cleaning(_Fields):
    """What was found in raw text, as a record for people to read."""

    bytes_read: NonNegativeInt
    languages: list[LanguageShare]
    stripped: list[Stripped]
    boilerplate: list[BoilerplateExample]


class Dropped(_Fields):
    documents_read: NonNegativeInt
    stop_word_tokens: NonNegativeInt
    filters: list[FilterLoss]
    duplicates: NonNegativeInt | None = None
    """Documents that repeat an earlier one's words. Release 0.1 did not count them."""
    cleaning: Cleaning | None = None


class NewWord(_Fields):
    word: str
    documents: NonNegativeInt
    """How many of the night's documents have it."""
    expected: float
    """How many would at its earlier rate."""
    examples: list[tuple[NonNegativeInt, NonNegativeInt]]
    """Some of those documents, each as the place of its part among the parts, and its row there."""


class Addition(_Fields):
    """The last night's documents, which are the last parts of the corpus."""

    previous: str
    """The fingerprint that the corpus had without them."""
    first_part: NonNegativeInt
    new_words: list[NewWord]


class Embedder(_Fields):
    """The model with which --embed computed the column `embedding`."""

    model: str
    """Its name on the Hugging Face hub, or its folder."""
    dimensions: PositiveInt
    probe: list[float]
    """The start of its vector for a fixed sentence, which tells whether a model is still the same."""


class CorpusManifest(Manifest):
    kind = "corpus"

    documents: NonNegativeInt
    tokens: NonNegativeInt
    words: NonNegativeInt
    text: TextSettings
    settings: RecordedSettings
    release: str
    fingerprint: str
    """Corpora that share this were prepared from the same input, with the same settings."""
    test_documents: NonNegativeInt
    dropped: Dropped
    warnings: list[str] = []
    """The warnings that were logged while the corpus was prepared."""
    has_ids: bool | None = None
    """Whether the ids are the input's own, and not row numbers. Release 0.1 did not record it."""
    addition: Addition | None = None
    embedder: Embedder | None = None
    parts: list[PartEntry]


class StoredPriors(_Fields):
    alpha: list[float]
    beta: float
    link: Annotated[int, Field(ge=0, le=3)] = 0
    """Above 0, each document has an alpha of its own, by the kernels' link of this kind."""

    @classmethod
    def of(cls, priors: Priors) -> Self:
        link = {"link": priors.kind} if priors.kind else {}
        return cls(alpha=priors.alpha.tolist(), beta=float(priors.beta), **link)


class Coding(_Fields):
    """What one variable of a formula learned from the documents that it was fitted to."""

    levels: Annotated[list[str], Field(min_length=2)] | None = None
    """Of a factor, with the reference first."""
    knots: Annotated[list[float], Field(min_length=2)] | None = None
    """Of a spline, with both ends."""
    center: float = 0.0
    scale: Annotated[float, Field(gt=0)] = 1.0

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is repeated")
        if self.knots and not (np.diff(self.knots) > 0).all():
            raise ValueError("the knots do not ascend")
        return self


class StoredDesign(_Fields):
    """A formula, and all that is needed to treat new rows as those that it was fitted to."""

    formula: str
    codings: dict[str, Coding]
    """By the variable, as the formula spells it."""


class StoredCovariates(_Fields):
    """The lists have a value for each term. The weights go with (term - centre) / scale."""

    design: StoredDesign
    means: list[float]
    centres: list[float]
    scales: list[Annotated[float, Field(gt=0)]]


class StoredLabels(_Fields):
    column: str
    topics: Annotated[dict[str, NonNegativeInt], Field(min_length=1)]
    """Each label's topic."""

    @property
    def by_topic(self) -> dict[int, str]:
        return {topic: label for label, topic in self.topics.items()}


class StoredEmbeddings(_Fields):
    column: str
    embedder: Embedder | None
    """What computed the vectors, if --embed did."""
    centre: list[float]
    """The mean of the vectors, each at length 1."""


StoredSource = StoredCovariates | StoredLabels | StoredEmbeddings


class AssignmentsFile(NamedTuple):
    """A file of `assignments/`: the number of its first document, and how many it holds."""

    first: NonNegativeInt
    documents: NonNegativeInt

    @property
    def name(self) -> str:
        return f"assignments/part-{self.first:010d}.parquet"

    def path(self, folder: UPath) -> UPath:
        return folder / self.name


class CheckpointManifest(Manifest):
    kind = "checkpoint"

    identity: str
    """Runs that share this pass through the same states, so one can go on from where another stopped."""
    iterations: NonNegativeInt
    priors: StoredPriors
    assignments: list[AssignmentsFile]

    @property
    def format_version(self) -> int:
        return 2 if self.priors.link else 1


class CorpusOrigin(_Fields):
    """The corpus that a model was trained on."""

    path: str
    fingerprint: str
    settings: RecordedSettings | None
    dropped: Dropped | None
    warnings: list[str] = []


class WorkerHardware(_Fields):
    name: str
    threads: NonNegativeInt


class Hardware(_Fields):
    device: str
    workers: list[WorkerHardware]
    exchange: str | None = None
    """How several workers summed their counts."""


class PartAge(_Fields):
    """Where one part stands in a model that grows by nights."""

    sampled: PositiveInt
    """The night in which its topics were last drawn."""
    oldest: float | None = None
    """Under a window, the moment of its oldest document that is still in the counts."""
    undated: float | None = None
    """Under a window, the moment that its documents without a date count as having."""
    expired: bool = False
    """Whether all its documents have left the counts."""


class Window(_Fields):
    span: str
    column: str
    reading: str
    """How the column's values become moments, which are seconds from 1970."""
    newest: float
    start: float
    """Documents before this moment are not in the counts."""


class RisingTopic(_Fields):
    topic: NonNegativeInt
    share: float
    """Its mean weight in the night's documents."""
    usual: float
    score: float
    """By how many of its own standard deviations the share is above the usual one."""


class Nights(_Fields):
    """What a model that grows by nights knows of them. The run that began it is night 1."""

    count: PositiveInt
    previous: str | None = None
    """The unnamed fingerprint of the night before's model."""
    first_part: NonNegativeInt = 0
    """The last night brought the parts from this one on."""
    ages: list[PartAge]
    window: Window | None = None
    added_topics: list[NonNegativeInt] = []
    rising: list[RisingTopic] = []
    new_words: list[NewWord] = []


class Edits(_Fields):
    """All that `gibbsflow edit` has done to a model, in the numbers of the sampler's topics."""

    merged: list[Annotated[list[NonNegativeInt], Field(min_length=2)]] = []
    """Each group goes by the number of its first topic."""
    dropped: list[NonNegativeInt] = []
    names: dict[NonNegativeInt, str] = {}
    former_names: dict[NonNegativeInt, list[str]] = {}
    """Those that `names` replaced. A scheduled job may still give them."""

    @property
    def regroups(self) -> bool:
        """Whether more changes than names."""
        return bool(self.merged or self.dropped)

    @property
    def is_empty(self) -> bool:
        return not (self.regroups or self.names)

    def mark(self, unedited: str) -> str:
        """A fingerprint that also tells the merges and drops apart."""
        return fingerprint(unedited, self.merged, self.dropped) if self.regroups else unedited

    def over(self, chosen: Mapping[int, str]) -> dict[int, str]:
        """A job's names together with these, which win over any that they have replaced."""
        new = {topic: name for topic, name in chosen.items() if name not in self.former_names.get(topic, [])}
        return self.names | new

    def given(self, names: list[str | None]) -> Self:
        """With the topics' present names, as a job may have given new ones."""
        return self.model_copy(update={"names": {topic: names[topic] or "" for topic in self.names}})


class SeedRun(_Fields):
    seed: NonNegativeInt
    perplexity: float


class Stability(_Fields):
    """What `gibbsflow stability` found."""

    runs: list[SeedRun] = Field(min_length=2)
    """The first is the model itself."""
    scores: dict[NonNegativeInt, float]
    """By topic. One that was merged afterwards has none."""

    @property
    def best(self) -> SeedRun:
        return min(self.runs, key=lambda run: run.perplexity)


class ModelManifest(Manifest):
    """It has all the fields of a checkpoint's, which is how a model can go on for more iterations."""

    kind = "model"

    release: str
    fingerprint: str
    """Models that share this have the same counts, priors, names and edits."""
    unnamed_fingerprint: str | None = None
    """Names and edits leave this one as it is. Release 0.1 stored neither it nor the two fields below."""
    overrides_beta: bool | None = None
    """Whether beta was given, in place of that of the model that --start-from named."""
    seeded: dict[str, NonNegativeInt] | None = None
    """The topic for each key of the seed words."""
    identity: str
    started_from: str | None
    """The fingerprint, without its names, of the model that --start-from named."""
    settings: RecordedSettings
    text: TextSettings
    corpus: CorpusOrigin
    documents: PositiveInt
    tokens: NonNegativeInt
    trained_tokens: NonNegativeInt
    """The tokens of the documents that were not held out."""
    words: PositiveInt
    topics: PositiveInt
    hardware: Hardware
    nights: Nights | None = None
    edits: Edits = Edits()
    stability: Stability | None = None
    source: StoredSource | None = None
    """What gives each document a prior of its own."""
    parts: list[PartEntry]
    iterations: NonNegativeInt
    priors: StoredPriors
    assignments: list[AssignmentsFile]

    @property
    def format_version(self) -> int:
        return 2 if self.edits.regroups or self.source else 1

    @model_validator(mode="after")
    def _edits_of_its_topics(self) -> Self:
        regrouped = [*self.edits.dropped, *(topic for group in self.edits.merged for topic in group)]
        if len(set(regrouped)) < len(regrouped) or max([0, *regrouped, *self.edits.names]) >= self.topics:
            raise ValueError("edits has a topic twice, or one that the model lacks")
        return self

    @model_validator(mode="after")
    def _an_alpha_for_each_topic(self) -> Self:
        if len(self.priors.alpha) != self.topics:
            raise ValueError(f"priors.alpha has {len(self.priors.alpha):,} values for {self.topics:,} topics")
        return self


class ModelOrigin(_Fields):
    """The model that a result was made with."""

    path: str
    fingerprint: str


class InferenceManifest(Manifest):
    kind = "_inference"  # Readers of Parquet datasets pass over a file whose name starts with an underscore.

    release: str
    fingerprint: str
    model: ModelOrigin
    settings: RecordedSettings
    documents: NonNegativeInt
    empty_documents: NonNegativeInt
    tokens: NonNegativeInt
    unknown_tokens: NonNegativeInt


class ExportManifest(Manifest):
    kind = "export"

    format: str
    model: ModelOrigin
    names: list[str | None]
    """The topics' names, for which other tools' layouts have no place."""


def has_manifest(folder: UPath, kind: str) -> bool:
    """Whether gibbsflow wrote the folder's `<kind>.json`. Other tools write a `model.json` too."""
    try:
        fields = json.loads((folder / f"{kind}.json").read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return False
    return isinstance(fields, dict) and "format_version" in fields


def listed_files(folder: UPath, kind: str) -> list[str]:
    """The manifest's `files`, whatever state its other fields are in."""
    return Manifest.from_json(_read_json(folder, kind), folder / f"{kind}.json").files


def list_files(folder: UPath, kind: str, files: list[str]) -> None:
    """Set the manifest's `files`, and leave the rest as it is."""
    _write_json(folder, kind, _read_json(folder, kind) | {"files": files})


def _read_json(folder: UPath, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    try:
        with reporting_outages(path):
            fields = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a gibbsflow {kind}: it has no {path.name}.") from None
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the permissions or credentials.") from None
    except (OSError, ValueError) as error:
        raise _damaged(path, error) from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise _damaged(path, "format_version is missing, or not a whole number")
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade gibbsflow."
        )
    return fields


def _write_json(folder: UPath, kind: str, fields: dict[str, Any]) -> None:
    text = json.dumps(fields, indent=1, ensure_ascii=False)
    (folder / f"{kind}.json").write_text(text + "\n", encoding="utf-8")


def _damaged(path: UPath, problem: object) -> InputError:
    return InputError(
        f"{path} is damaged ({problem}). Restore it, or make the {path.stem.lstrip('_')} again."
    )
