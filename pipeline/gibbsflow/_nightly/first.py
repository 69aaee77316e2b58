"""The first night, which is also what a rebuild is: an ordinary run, with two exceptions.

Documents that are already outside the window stay out of the counts. And the job's --topics is the number
that it began with, so the model that it starts from may have more.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._nightly.window import apply_window
from gibbsflow._priors.labels import Labels
from gibbsflow._settings.training import Training
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import fingerprint
from gibbsflow._store.manifests import ModelManifest, Nights, PartAge, Window
from gibbsflow._store.model import StoredModel
from gibbsflow._training.job import earlier_model, plan
from gibbsflow._training.train import Train, publish_model, train_as_given


def train_first_night(
    corpus: StoredCorpus,
    output: UPath,
    settings: Mapping[str, Any],
    window: Window | None,
    client: Client | None,
    labels: Labels | None = None,
) -> StoredModel:
    """`labels` are those of `plan`."""
    first_topics = _topics_before_growth(Training.take(settings), output)
    if window is None and first_topics is None and labels is None:
        return train_as_given(corpus, output, settings, client)
    if first_topics:
        settings = {name: value for name, value in settings.items() if name != "topics"}
    job = plan(corpus, output, settings, afresh=True, labels=labels)
    if labels:
        job = replace(job, identity=fingerprint(job.identity, labels.stored.topics))
    if window:
        job = replace(job, identity=fingerprint(job.identity, window.model_dump()))
    parts, ages = list(corpus.parts), [PartAge(sampled=1)] * len(corpus.parts)

    def fill(connected: Client, folder: UPath, train: Train) -> None:
        if window:
            apply_window(connected, parts, ages, range(len(parts)), window)
        train(replace(job, sampled=parts))
        manifest = ModelManifest.read(folder)
        changes = {
            "nights": Nights(count=1, ages=ages, window=window),
            "settings": manifest.settings | {"topics": first_topics or manifest.topics},
        }
        manifest.model_copy(update=changes).write(folder)

    return publish_model(job, client, fill)


def _topics_before_growth(training: Training, output: UPath) -> int | None:
    """--topics, if the model of --start-from began with so many and nights have added to them."""
    earlier = earlier_model(training, output)
    if earlier and earlier.manifest.settings.get("topics") == training.topics != earlier.size:
        return training.topics
    return None
