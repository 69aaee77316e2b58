"""What tells one run of training from another, and one model from another."""

import hashlib
from collections.abc import Mapping

import pyarrow as pa

from gibbsflow._settings.training import Training
from gibbsflow._steering.seeds import seeds_by_topic
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import fingerprint
from gibbsflow._store.state import State
from gibbsflow._version import __version__

_NOT_OF_THE_COURSE = {"iterations", "stop_early", "topic_names", "start_from"}


def run_identity(
    corpus: StoredCorpus, training: Training, seeded: Mapping[str, int], started_from: str | None
) -> str:
    """Runs that share this pass through the same states, so one can go on from where another stopped.

    Checkpoints store it. It leaves out the release, and settings at their defaults, so that a later release
    with more settings can resume them.
    """
    course = training.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_OF_THE_COURSE)
    if overrides_beta(training, started_from):
        course["beta"] = training.beta
    seeds = sorted(seeds_by_topic(training.seed_words, seeded).items())
    return fingerprint((corpus.manifest.fingerprint, course, seeds), started_from)


def overrides_beta(training: Training, started_from: str | None) -> bool:
    """A run that starts from a model takes its beta, unless any is given: even the default."""
    return started_from is not None and "beta" in training.model_fields_set


def digest_of(word_topic: pa.Table) -> str:
    digest = hashlib.sha256()
    for column in word_topic:
        digest.update(column.to_numpy())
    return digest.hexdigest()


def unnamed_fingerprint(identity: str, final: State, counts: str) -> str:
    """The fingerprint of a model without its names. `counts` is the digest of its word-topic counts."""
    priors = final.priors.alpha.tolist(), float(final.priors.beta), *final.priors.weights.tolist()
    return fingerprint(__version__, identity, final.iteration, priors, counts)


def named_fingerprint(unnamed: str, names: list[str | None]) -> str:
    return fingerprint(unnamed, names) if any(names) else unnamed
