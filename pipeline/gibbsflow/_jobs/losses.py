"""What users have put into a job: its nights, its names and its edits. Only --force may lose them."""

from collections.abc import Collection
from contextlib import suppress

from upath import UPath

from gibbsflow._errors import InputError, first_few
from gibbsflow._logs import logger
from gibbsflow._settings.job import JobSettings
from gibbsflow._settings.training import Training
from gibbsflow._store import inputs
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.manifests import Edits
from gibbsflow._store.model import StoredModel


def chosen_names(model: StoredModel) -> dict[int, str]:
    """Every name that was given for the model, as it was trained or since."""
    return {int(topic): name for topic, name in model.manifest.settings.get("topic_names", {}).items()}


def discards_subtopics(training: Training) -> bool:
    """Whether the job says `--subtopics 0`, which may lose their names. Leaving the setting out may not."""
    return "subtopics" in training.model_fields_set and not training.subtopics


def check_subtopic_loss(old: StoredModel | None, settings: JobSettings) -> None:
    """Sub-topics that are trained afresh are other ones, so the names of the `old` cannot stay."""
    names = [repr(name) for name in old.subtopic_names if name] if old else []
    if not (old and names) or (each := old.manifest.settings["subtopics"]) == settings.training.subtopics:
        return
    if not (settings.overwrites or discards_subtopics(settings.training)):
        raise InputError(
            f"The model at {old.path} would lose the names of its sub-topics ({first_few(names)}).",
            f"Give --subtopics {each} to keep them, or --subtopics 0 once to discard them.",
        )


def has_grown(corpus: StoredCorpus | None, model: StoredModel | None) -> bool:
    """Whether --incremental has added a night to a job. Its model may be gone, or a night behind."""
    return bool(corpus and corpus.manifest.addition) or bool(model and model.has_grown)


def check_corpus_loss(place: UPath, old: StoredCorpus | None, *, by_its_job: bool, allowed: bool) -> None:
    """Before a corpus takes the `place` of `old`. Only the job itself may replace a first night."""
    if not (has_grown(old, model_beside(place)) or (old and not by_its_job and _is_incremental(old))):
        return
    if not allowed:
        raise InputError(
            f"{place} belongs to a job that grows night by night, and may be the nights' only copy.",
            "Choose another output, or add --force to replace it.",
        )
    if not by_its_job:
        logger.warning("The corpus at %s is replaced, so its job cannot go on from its nights.", place)


def _is_incremental(corpus: StoredCorpus) -> bool:
    """Only --incremental records its files' digests, from the first night on."""
    files = inputs.read_inputs(corpus.path) if inputs.FILE in corpus.manifest.files else []
    return any(file.digest for file in files)


def model_beside(corpus: UPath) -> StoredModel | None:
    """The model of the job that this corpus belongs to, if any."""
    with suppress(InputError):
        return StoredModel.open(corpus.with_name("model")) if corpus.name == "corpus" else None
    return None


def check_losses(
    old: StoredModel,
    names: Collection[str | None],
    edits: Edits,
    *,
    keeps_nights: bool = False,
    allowed: bool,
) -> None:
    """Before a model with these `names` and `edits` takes the place of `old`: refuse, or else warn."""
    lost = []
    if old.has_grown and not keeps_nights:
        lost.append("the rows that it has grown night by night")
    generated = {
        topic: each.name for topic, each in old.edits.generated.items() if topic not in edits.generated
    }
    given = *(generated | chosen_names(old)).values(), *old.subtopic_names
    if gone := [repr(name) for name in given if name and name not in names]:
        lost.append(f"its names ({first_few(gone)})")
    if old.edits.regroups and (old.edits.merged, old.edits.dropped) != (edits.merged, edits.dropped):
        lost.append("its merges and drops")
    if lost and not allowed:
        raise InputError(
            f"Replacing the model at {old.path} would lose {' and '.join(lost)}.",
            "Choose another output, or add --force. A run that names that model in --start-from keeps its "
            "topics, names and edits.",
        )
    if lost:
        logger.warning("The model at %s is replaced, and loses %s.", old.path, " and ".join(lost))


def check_copy(
    model: StoredModel, names: Collection[str | None], edits: Edits, output: UPath, force: bool
) -> None:
    """As `check_losses`, before `model` is written to another folder with these names and edits."""
    if output != model.path and (old := StoredModel.replaceable_at(output)):
        is_same = old.unnamed_fingerprint == model.unnamed_fingerprint
        check_losses(old, [*names, *model.subtopic_names], edits, keeps_nights=is_same, allowed=force)
