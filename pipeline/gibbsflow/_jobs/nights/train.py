"""A night's training: its documents and some old ones are sampled on top of the others' frozen counts."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from distributed import Client
from scipy.sparse import csr_array
from upath import UPath

from gibbsflow._analysis import rising
from gibbsflow._analysis.new_themes import Theme, find_themes
from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.survey import survey
from gibbsflow._errors import InputError
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._jobs.publish import Lineage, ModelDraft, drafting_model
from gibbsflow._jobs.subtopics import SubtopicNight, SubtopicPlan
from gibbsflow._logs import logger, silenced
from gibbsflow._settings.base import Affects
from gibbsflow._settings.job import JobSettings
from gibbsflow._store.cells import as_cells, as_matrix, write_cells
from gibbsflow._store.corpus import Part, StoredCorpus
from gibbsflow._store.files import fingerprint, has_fit, read_schema, read_table
from gibbsflow._store.manifests import Nights, PartAge, Window
from gibbsflow._store.mapping import TopicMapping
from gibbsflow._store.mixtures import with_fit, write_rows
from gibbsflow._store.model import UNEDITED, StoredModel
from gibbsflow._store.state import State
from gibbsflow._store.subtopic_view import SubtopicView
from gibbsflow._store.subtopics import STATE
from gibbsflow._store.swap import take_files
from gibbsflow._training.capacity import assign, check_counts
from gibbsflow._training.config import NIGHT_SMOOTHING, OnlineUpdate, SamplerConfig
from gibbsflow._training.replay import TakenOut, choose_replay, take_out
from gibbsflow._training.request import Sampled, SamplerInput
from gibbsflow._training.seed_words import seed_counts
from gibbsflow._training.warm_start import Continuation, WarmStart
from gibbsflow._training.window import apply_window, day_of, is_due
from gibbsflow_kernels.inference import BURN_IN
from gibbsflow_kernels.layout import MAX_TOPICS

_FEWEST_ITERATIONS = 5
_LASTING = "document_topics/", f"{UNEDITED}/document_topics/", "assignments/", f"{STATE}/assignments/"
"""The files of earlier nights that the new model keeps."""


class _Night(NamedTuple):
    """Which documents a night touches. Parts are given by their places in the corpus."""

    number: int
    parts: list[Part]
    """The corpus's. Those that the night touches know their expired documents."""
    ages: list[PartAge]
    first_new: int
    expiring: set[int]
    """The old parts that lose documents to the window."""
    replayed: set[int]
    """The old parts that are sampled again."""

    @property
    def old(self) -> list[Part]:
        return self.parts[: self.first_new]

    @property
    def new(self) -> list[Part]:
        return self.parts[self.first_new :]

    @property
    def sampled(self) -> list[Part]:
        return [self.parts[place] for place in sorted(self.replayed)] + self.new

    def live(self, places: slice) -> list[Part]:
        return [
            part for part, age in zip(self.parts[places], self.ages[places], strict=True) if not age.expired
        ]


def train_night(
    runtime: Runtime, corpus: StoredCorpus, before: StoredModel, settings: JobSettings, window: Window | None
) -> StoredModel:
    """`corpus` is that of the model `before`, with the night's parts after its own."""
    check_counts(corpus)
    lasting = [name for name in before.manifest.files if name.startswith(_LASTING)]
    with drafting_model(runtime, _lineage(corpus, before, settings, window), lasting) as draft:
        before.check_unchanged()
        client = runtime.client(corpus.path, draft.folder)
        night = _choose_documents(client, corpus.parts, before, window)
        old, new = night.live(slice(night.first_new)), night.live(slice(night.first_new, None))
        most = min(settings.nightly.add_topics, MAX_TOPICS - before.size)
        themes = find_themes(client, before, new, old, corpus.words, most)
        shape = corpus.words, before.size + len(themes)
        taken = take_out(client, before, night.old, night.replayed, night.expiring, shape, draft.scratch)

        job = _sampler_input(client, corpus, before, settings, night, themes, taken, draft.scratch)
        names = before.names + [None] * len(themes)
        sampled = _with_frozen(draft.sample(job, corpus.parts[night.first_new :], names), before, taken)

        _upgrade_rows(client, draft, before)
        take_files(draft.scratch, draft.folder, [file.name for file in taken.rewritten])
        draft.keep.difference_update(file.name for file in taken.superseded)
        addition = corpus.manifest.addition if night.new else None
        nights = Nights(
            count=night.number,
            previous=before.unnamed_fingerprint,
            first_part=night.first_new,
            ages=night.ages,
            window=window,
            added_topics=list(range(before.size, len(names))),
            new_words=addition.new_words if addition else [],
            **_find_rising(client, draft.folder, before, night, sampled.tokens, taken),
        )
        subtopics = _subtopic_plan(client, draft, before, settings, night)
        draft.complete(sampled, job.config.prior, nights, subtopics)
    return StoredModel.open(before.path)


def _subtopic_plan(
    client: Client, draft: ModelDraft, before: StoredModel, settings: JobSettings, night: _Night
) -> SubtopicPlan:
    """The night goes on with the sub-topics that there are. Another number of them is trained afterwards."""
    corpus = draft.lineage.corpus
    as_before = settings.with_values({"subtopics": before.manifest.settings.get("subtopics", 0)})
    plan = SubtopicPlan.of(corpus, before.path, as_before, _same_words(before, corpus))
    if before.manifest.subtopics is None:
        return plan
    view, folder = SubtopicView.of(before), draft.folder / STATE
    shape = corpus.words, view.size
    taken = take_out(client, view, night.old, night.replayed, night.expiring, shape, folder)
    draft.keep.difference_update(f"{STATE}/{file.name}" for file in taken.superseded)
    return replace(plan, night=SubtopicNight(night.sampled, night.new, taken))


def _upgrade_rows(client: Client, draft: ModelDraft, before: StoredModel) -> None:
    """Rows from before release 0.3 gain a null `fit`, so that all the model's files have the same columns."""
    names = [f"document_topics/{entry.name}" for entry in before.manifest.parts]
    if not has_fit(read_schema(before.unedited_folder / names[0]).names):
        map_partitions(
            client, add_null_fit, [(before.unedited_folder / name, draft.folder / name) for name in names]
        )
        draft.keep.difference_update(names, [f"{UNEDITED}/{name}" for name in names])


def add_null_fit(path: UPath, target: UPath) -> None:
    rows = read_table(path)
    write_rows(target, with_fit(rows, pa.nulls(len(rows), pa.float32())))


def check_trainable(
    runtime: Runtime,
    corpus: StoredCorpus,
    parts: list[Part],
    before: StoredModel,
    settings: JobSettings,
    window: Window | None,
) -> None:
    """Refuse what `train_night` would, while `corpus` is a draft. Its old `parts` lie elsewhere until then.

    Topics that --add-topics may add are not counted, as the next run can finish the night without them.
    """
    check_counts(corpus)
    client, machine = runtime.client(), runtime.machine
    with silenced():
        sampled = _choose_documents(client, parts, before, window).sampled
        documents, tokens = sum(part.documents for part in sampled), [part.tokens for part in sampled]
        config = SamplerConfig.of(settings.training, documents, sum(tokens), corpus.words, topics=before.size)
        pool = survey(client, machine, [corpus.path])
        try:
            assign(
                pool,
                config,
                corpus.vocabulary["count"].to_numpy(),
                wanted=machine.workers,
                cap=settings.resources.gpu_memory,
                part_tokens=max(tokens),
                features=len(before.priors.weights),
            )
        except InputError as error:
            error.advice = (
                "Nothing was added. You can also bring the new files a few at a time, or take them out. "
                "Fewer topics need a rebuild with --force."
            )
            raise


def _lineage(
    corpus: StoredCorpus, before: StoredModel, settings: JobSettings, window: Window | None
) -> Lineage:
    manifest = before.manifest
    course = settings.training.iterations, settings.nightly.add_topics, window and window.model_dump()
    return Lineage(
        corpus=corpus,
        output=before.path,
        settings=manifest.settings | settings.recorded(Affects.STOPPING),
        identity=fingerprint(before.unnamed_fingerprint, corpus.manifest.fingerprint, course),
        started_from=manifest.started_from,
        overrides_beta=manifest.overrides_beta,
        seeded=manifest.seeded,
        names=before.names,
        edits=before.edits,
        merged_from=manifest.merged_from,
    )


def _choose_documents(
    client: Client, parts: list[Part], before: StoredModel, window: Window | None
) -> _Night:
    parts, first_new = list(parts), len(before.manifest.parts)
    earlier = before.manifest.nights or Nights(count=1, ages=[PartAge(sampled=1)] * first_new)
    number = earlier.count + 1
    ages = earlier.ages + [PartAge(sampled=number)] * (len(parts) - first_new)
    due = [place for place, age in enumerate(ages) if window and is_due(age, window)]
    if window:
        apply_window(client, parts, ages, due, window)
        logger.info("The window starts on %s.", day_of(window.start))
    live_tokens = [0 if age.expired else part.tokens for part, age in zip(parts, ages, strict=True)]
    if not any(live_tokens):
        raise InputError("No document in the window has any words.", "Give a longer --window.")
    replayed = set(choose_replay(parts, ages[:first_new], sum(live_tokens[first_new:])))
    if window:  # What expired on earlier nights must stay out of a replay.
        apply_window(client, parts, ages, sorted(replayed.difference(due)), window)
    for place in replayed:
        ages[place] = ages[place].model_copy(update={"sampled": number})
    expiring = {place for place in due if place < first_new and parts[place].expired is not None}
    return _Night(number, parts, ages, first_new, expiring, replayed)


def _sampler_input(
    client: Client,
    corpus: StoredCorpus,
    before: StoredModel,
    settings: JobSettings,
    night: _Night,
    themes: list[Theme],
    taken: TakenOut,
    scratch: UPath,
) -> SamplerInput:
    words, topics = taken.expired.shape
    parts = night.sampled
    tokens, new_tokens = sum(part.tokens for part in parts), sum(part.tokens for part in night.new)
    iterations = _iterations(settings.training.iterations, new_tokens / tokens)
    training = settings.training.model_copy(update={"topics": topics, "iterations": iterations})
    logger.info(
        "Night %d: sampling %s new and %s earlier tokens, %d times.",
        night.number,
        f"{new_tokens:,}",
        f"{tokens - new_tokens:,}",
        iterations,
    )

    prior = prior_of(before).for_corpus(corpus).for_night(client, parts, before.names)
    priors = prior.with_added_topics(before.priors, night.new, [theme.documents for theme in themes])
    online = OnlineUpdate(tokens / (tokens + _frozen_tokens(before, taken)), priors, NIGHT_SMOOTHING / topics)
    seeds, of_themes = (
        seed_counts(corpus, training, before.manifest.seeded),
        _as_columns(themes, words, topics),
    )
    if themes:  # Without these, the large topics would take a theme's everyday words and its documents.
        seeds = as_cells(of_themes + as_matrix(seeds, topics) if seeds else of_themes)
    documents = sum(part.documents for part in parts)
    config = SamplerConfig.of(training, documents, tokens, words, prior=prior, seeds=seeds, online=online)

    paths = scratch / "expired.parquet", scratch / "replayed.parquet"
    for path, counts in zip(paths, (taken.expired, taken.replayed), strict=True):
        write_cells(path, as_cells(counts))
    rows = _same_words(before, corpus).rows
    start = Continuation(before, rows, online.smoothed(priors), *paths, of_themes).kept_in(scratch / "start")
    return SamplerInput(corpus, parts, config, State(0, priors), settings.resources, start)


def _same_words(before: StoredModel, corpus: StoredCorpus) -> WarmStart:
    """A night's words keep their ids, and new ones come after them."""
    return WarmStart(before, np.minimum(np.arange(corpus.words), before.manifest.words))


def _frozen_tokens(before: StoredModel, taken: TakenOut) -> int:
    return before.manifest.trained_tokens - int(taken.expired.sum() + taken.replayed.sum())


def _with_frozen(sampled: Sampled, before: StoredModel, taken: TakenOut) -> Sampled:
    """What was sampled, together with the documents that were not."""
    files = [*taken.remaining(before.manifest.assignments), *sampled.state.files]
    state = sampled.state._replace(files=tuple(sorted(files)))
    return sampled._replace(state=state, tokens=sampled.tokens + _frozen_tokens(before, taken))


def _find_rising(
    client: Client, folder: UPath, before: StoredModel, night: _Night, tokens: int, taken: TakenOut
) -> dict[str, Any]:
    """Fields of `Nights`. It also writes the tallies to `folder`, whose new model has so many `tokens`."""

    def files(model: UPath, parts: list[Part]) -> list[UPath]:
        return [model / "document_topics" / part.path.name for part in parts]

    topics = taken.expired.shape[1]
    if rising.FILE in before.manifest.files:
        past = rising.read_tallies(before.path)
    else:
        past = [rising.tally_of(client, files(before.unedited_folder, night.old), before.size)]
    tonight = [rising.tally_of(client, files(folder, night.new), topics)] if night.new else []
    tallies = rising.write_tallies(folder, past + tonight)
    if not tonight:
        return {}
    gained = read_table(folder / "topics.parquet")["share"].to_numpy() * tokens + taken.expired.sum(axis=0)
    gained[: before.size] -= before.unedited_topics["share"].to_numpy() * before.manifest.trained_tokens
    drift = rising.drift_of(gained, tonight[0], taken.replayed.sum()).round(6)
    mapping = TopicMapping(before.edits, topics)
    edited = rising.edited_tokens(client, files(folder, night.new), mapping)
    return {"drift": drift.tolist(), "rising": rising.find_rising(tallies, drift, mapping, edited)}


def _iterations(asked: int, new_share: float) -> int:
    """As many draws as the new tokens alone would have had, so a night costs the same whatever it replays."""
    return max(math.ceil((asked + BURN_IN) * new_share) - BURN_IN, min(asked, _FEWEST_ITERATIONS))


def _as_columns(themes: list[Theme], words: int, topics: int) -> csr_array:
    """(words, topics), with the themes in the last columns."""
    last = csr_array(np.array([theme.counts for theme in themes], np.int64).reshape(len(themes), words).T)
    return csr_array((last.data, last.indices + topics - len(themes), last.indptr), (words, topics))
