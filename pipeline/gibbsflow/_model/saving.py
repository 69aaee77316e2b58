"""Copying a model, with its corpus and its report, to the folder in which `run` would have left them."""

from upath import UPath

from gibbsflow._errors import InputError
from gibbsflow._logs import logger
from gibbsflow._model.job_folder import changing, check_folder, new_place, report_beside
from gibbsflow._outages import is_file, reporting_outages
from gibbsflow._store.model import StoredModel
from gibbsflow._store.publish import check_output, publish, publish_file
from gibbsflow._store.swap import copy_files


@reporting_outages()
def save_job(model: StoredModel, folder: UPath) -> StoredModel:
    if model.path in (folder, folder / "model"):
        raise InputError(f"The model is already at {model.path}. Choose another folder for a copy.")
    check_folder(folder)
    place, corpus = new_place(folder / "model", model), model.training_corpus()
    with changing(place):
        check_output(place, "model")  # Before the corpus there is replaced.
        model.check_unchanged()
        if corpus is None:
            logger.warning(
                "The model's corpus is no longer at %s, so it is not saved.", model.manifest.corpus.path
            )
        elif corpus.path != folder / "corpus":
            with publish(folder / "corpus", "corpus") as staging:
                copy_files(corpus.path, staging, corpus.manifest.files)
                corpus.check_unchanged()
        with publish(place, "model") as staging, model.reading():
            copy_files(model.path, staging, model.manifest.files)
        if is_file(page := report_beside(model.path)):
            with publish_file(report_beside(place)) as draft:
                draft.write_bytes(page.read_bytes())
    return StoredModel.open(place)
