"""What `sample` takes and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from upath import UPath

from gibbsflow._settings.training import Resources
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.manifests import Hardware
from gibbsflow._store.state import State
from gibbsflow._training.config import SamplerConfig
from gibbsflow._training.warm_start import WarmStart


@dataclass(frozen=True)
class SamplerInput:
    corpus: StoredCorpus
    parts: list[Part]
    """Those of the corpus whose topics are drawn."""
    config: SamplerConfig
    start: State
    """A stored state to go on from, or only the first priors."""
    resources: Resources
    warm_start: WarmStart | None = None
    """What gives the tokens their first topics. By default they are random."""
    workers: int | None = None
    """How many workers to use, whatever the machine's settings say."""
    is_for_draws: bool = False
    """Whether `start` is a finished model, which goes on only to give draws."""


class Destination(NamedTuple):
    """Where the workers write the last state, the counts and the mixtures. Those never pass the client."""

    folder: UPath
    parts: Sequence[Part]
    """Those whose mixtures are written."""
    names: list[str | None]
    """The topics' names, which the tables only repeat."""


class Checkpoints(Protocol):
    """Where the states along the chain are kept, so that an attempt which fails need not start again."""

    def latest(self) -> State | None: ...

    def save(self, iteration: int, write: Callable[[UPath], State]) -> None:
        """`write` puts the state after this iteration in a folder."""


class Sampled(NamedTuple):
    state: State
    """The last one, with the learned priors. Its folder also has the counts and the history."""
    counts_digest: str
    tokens: int
    """Those that are in the counts, which leaves out the documents that are held out."""
    hardware: Hardware
