"""`model.json` and `checkpoint.json`."""

from typing import NamedTuple, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator
from upath import UPath

from gibbsflow._store.manifests.base import Fields, Manifest, RecordedSettings
from gibbsflow._store.manifests.corpus import Dropped, PartEntry, TextSettings
from gibbsflow._store.manifests.edits import Edits, Stability
from gibbsflow._store.manifests.nights import Nights
from gibbsflow._store.manifests.priors import StoredPriors, StoredSource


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


class CorpusOrigin(Fields):
    """The corpus that a model was trained on."""

    path: str
    fingerprint: str
    settings: RecordedSettings | None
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
