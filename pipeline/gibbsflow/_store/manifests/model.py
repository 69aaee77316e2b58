"""`model.json` and `checkpoint.json`."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from upath import UPath

from gibbsflow._store.files import fingerprint
from gibbsflow._store.manifests.base import Fields, Manifest, RecordedSettings
from gibbsflow._store.manifests.corpus import Dropped, NewWord, PartEntry, TextSettings
from gibbsflow._store.manifests.priors import StoredPriors, StoredSource


class GeneratedName(Fields):
    name: str
    description: str


class Edits(Fields):
    """All that `gibbsflow edit` and `name` have done to a model, in the numbers of the sampler's topics."""

    merged: list[Annotated[list[NonNegativeInt], Field(min_length=2)]] = []
    """Each group goes by the number of its first topic."""
    dropped: list[NonNegativeInt] = []
    names: dict[NonNegativeInt, str] = {}
    former_names: dict[NonNegativeInt, list[str]] = {}
    """The names that edits replaced. A scheduled job's settings may still hold them."""
    generated: dict[NonNegativeInt, GeneratedName] = {}
    """What a language model called the topics. Any name that the user gives comes before these."""

    @property
    def regroups(self) -> bool:
        """Whether any topic is merged or dropped, and not only named."""
        return bool(self.merged or self.dropped)

    @property
    def is_empty(self) -> bool:
        return not (self.regroups or self.names or self.generated)

    def edited_fingerprint(self, unedited: str) -> str:
        """A fingerprint that also tells the merges and drops apart."""
        return fingerprint(unedited, self.merged, self.dropped) if self.regroups else unedited

    def names_with(self, chosen: Mapping[int, str]) -> dict[int, str]:
        """The edited names, updated by a job's `chosen` ones. A name that an edit replaced is ignored."""
        new = {topic: name for topic, name in chosen.items() if name not in self.former_names.get(topic, [])}
        return self.names | new

    def named(self, names: list[str | None], chosen: Mapping[int, str]) -> list[str | None]:
        """`names`, updated by the generated ones and then by the user's `chosen` ones, where "" is none.

        A generated name goes if the user has chosen it for another topic.
        """
        taken = {name.casefold() for name in chosen.values()}
        generated = {
            topic: "" if each.name.casefold() in taken else each.name
            for topic, each in self.generated.items()
        }
        return [chosen.get(topic, generated.get(topic, name)) or None for topic, name in enumerate(names)]

    def with_generated(self, found: Mapping[int, GeneratedName]) -> Self:
        """For topics that have no name. Any edit that took one away is forgotten."""
        names = {topic: name for topic, name in self.names.items() if topic not in found}
        return self.model_copy(update={"names": names, "generated": {**self.generated, **found}})

    def with_current_names(self, names: list[str | None]) -> Self:
        """A copy with the topics' current names, which a job may have changed since the edit."""
        edited = {topic: names[topic] or "" for topic in self.names}
        generated = {topic: each for topic, each in self.generated.items() if each.name == names[topic]}
        return self.model_copy(update={"names": edited, "generated": generated})


class AssignmentsFile(NamedTuple):
    """A file of `assignments/`: the number of its first document, and how many it holds."""

    first: NonNegativeInt
    documents: NonNegativeInt

    @property
    def name(self) -> str:
        return f"assignments/part-{self.first:010d}.parquet"

    def path(self, folder: UPath) -> UPath:
        return folder / self.name


class Subtopics(Fields):
    """The children of a model's topics."""

    fingerprint: str
    """Sub-topics that share this differ at most in their names."""
    origin: str
    """The fingerprint that they had when they were first trained. Nights and warm starts keep it."""
    parents: list[NonNegativeInt]
    """For each sub-topic, the sampler's topic whose tokens it has."""
    priors: StoredPriors
    """Those of a document's tokens of one topic."""
    assignments: list[AssignmentsFile]
    edits: Edits = Edits()
    """Only their names, by their own numbers."""

    @property
    def names(self) -> list[str | None]:
        return self.edits.named([None] * len(self.parents), self.edits.names)

    def with_edits(self, edits: Edits) -> Self:
        """A generated name goes for good once the user has replaced it, or given it to another."""
        names = self.model_copy(update={"edits": edits}).names
        return self.model_copy(update={"edits": edits.with_current_names(names)})


class SeedRun(Fields):
    seed: NonNegativeInt
    perplexity: float


class Stability(Fields):
    """What `gibbsflow stability` found."""

    runs: list[SeedRun] = Field(min_length=2)
    """The first is the model itself."""
    scores: dict[NonNegativeInt, float]
    """By topic. One that was merged afterwards has none."""

    @property
    def best(self) -> SeedRun:
        return min(self.runs, key=lambda run: run.perplexity)


class PartAge(Fields):
    """How old one part's assignments and documents are, in a model of `run --incremental`."""

    sampled: PositiveInt
    """The night in which its topics were last drawn."""
    oldest: float | None = None
    """Under a window, the moment of its oldest document that is still in the counts."""
    undated: float | None = None
    """Under a window, the moment that is assumed for its documents without a date."""
    expired: bool = False
    """Whether all its documents have left the counts."""


class Window(Fields):
    span: str
    column: str
    reading: str
    """How the column's values become moments, which are seconds from 1970."""
    newest: float
    start: float
    """Documents before this moment are not in the counts."""


class RisingTopic(Fields):
    topic: NonNegativeInt
    share: float
    """Of the night's tokens."""
    usual: float
    score: float
    """By how many of its own standard deviations its mean weight in the documents is above the usual one."""


class Nights(Fields):
    """A model's record of its incremental runs, or nights. The run that began it is night 1."""

    count: PositiveInt
    previous: str | None = None
    """The unnamed fingerprint of the night before's model."""
    first_part: NonNegativeInt = 0
    """The last night brought the parts from this one on."""
    ages: list[PartAge]
    window: Window | None = None
    added_topics: list[NonNegativeInt] = []
    drift: list[float] = []
    """The share of the old tokens that each of the sampler's topics won last night. An edit needs it."""
    rising: list[RisingTopic] = []
    new_words: list[NewWord] = []


class CheckpointManifest(Manifest):
    kind = "checkpoint"

    identity: str
    """Runs that share this pass through the same states, so one can go on from where another stopped."""
    iterations: NonNegativeInt
    priors: StoredPriors
    assignments: list[AssignmentsFile]


class CorpusOrigin(Fields):
    """The corpus that a model was trained on."""

    path: str
    fingerprint: str
    settings: RecordedSettings
    dropped: Dropped | None
    warnings: list[str] = []


class WorkerHardware(Fields):
    name: str
    threads: NonNegativeInt


class Hardware(Fields):
    device: str
    workers: list[WorkerHardware]
    exchange: str | None = None
    """How several workers summed their counts."""


class ModelManifest(Manifest):
    """It has all the fields of a checkpoint's, which is how a model can go on for more iterations."""

    kind = "model"

    release: str
    fingerprint: str
    """Models that share this have the same counts, priors, names and edits."""
    unnamed_fingerprint: str = ""
    """Names and edits leave this one as it is."""
    overrides_beta: bool = False
    """Whether beta was given, in place of that of the model that --start-from named."""
    seeded: dict[str, NonNegativeInt] = {}
    """The topic for each key of the seed words."""
    identity: str
    started_from: str | None
    """The fingerprint, without its names, of the model that --start-from named."""
    settings: RecordedSettings
    text: TextSettings
    corpus: CorpusOrigin
    date_order: str | None = None
    """As its corpus has it."""
    documents: PositiveInt
    tokens: NonNegativeInt
    trained_tokens: NonNegativeInt
    """The tokens of the documents that were not held out."""
    words: PositiveInt
    topics: PositiveInt
    merged_from: PositiveInt | None = None
    """How many topics the chain started with, if it merged down."""
    hardware: Hardware
    nights: Nights | None = None
    edits: Edits = Edits()
    stability: Stability | None = None
    subtopics: Subtopics | None = None
    source: StoredSource | None = None
    """What gives each document a prior of its own."""
    parts: list[PartEntry]
    iterations: NonNegativeInt
    priors: StoredPriors
    assignments: list[AssignmentsFile]

    @model_validator(mode="after")
    def _edits_of_its_topics(self) -> Self:
        regrouped = [*self.edits.dropped, *(topic for group in self.edits.merged for topic in group)]
        named = [*self.edits.names, *self.edits.generated]
        if len(set(regrouped)) < len(regrouped) or max([0, *regrouped, *named]) >= self.topics:
            raise ValueError("edits has a topic twice, or one that the model lacks")
        return self

    @model_validator(mode="after")
    def _children_for_each_topic(self) -> Self:
        if children := self.subtopics:
            is_whole = set(children.parents) == set(range(self.topics))
            is_whole &= max([0, *children.edits.names, *children.edits.generated]) < len(children.parents)
            is_in_order = children.parents == sorted(children.parents)
            if not (is_whole and is_in_order and len(children.priors.alpha) == len(children.parents)):
                raise ValueError("subtopics does not fit the topics")
        return self

    @model_validator(mode="after")
    def _an_alpha_for_each_topic(self) -> Self:
        if len(self.priors.alpha) != self.topics:
            raise ValueError(f"priors.alpha has {len(self.priors.alpha):,} values for {self.topics:,} topics")
        return self
