"""The starts of each topic's typical documents, unless the user has kept them private."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
from upath import UPath

from gibbsflow._analysis.mixture_sums import SumRequest, sum_mixtures
from gibbsflow._errors import InputError
from gibbsflow._jobs.naming.prompt import MOST_EXCERPTS
from gibbsflow._output.report.typical import typical_documents
from gibbsflow._store.model import StoredModel
from gibbsflow._store.report import report_beside, stored_report


def typical_excerpts(model: StoredModel, topics: Collection[int]) -> dict[int, list[str]]:
    """A document of the mean length scores half its weight. Spare candidates make up for copies."""
    if not (folder := _excerpts_folder(model)):
        return {}
    manifest, paths = model.manifest, list(map(model.part_file, model.manifest.parts))
    parts = [(path, entry.documents) for path, entry in zip(paths, manifest.parts, strict=True)]
    request = SumRequest(
        model.size, (), [], 3 * MOST_EXCERPTS, manifest.tokens / manifest.documents, model.level
    )
    with model.reading(names=False):
        candidates = sum_mixtures(None, parts, request).candidates
        candidates = candidates[np.isin(candidates["topic"], list(topics))]
        typical = typical_documents(None, paths, folder, candidates, [], MOST_EXCERPTS, model.level)
    return {topic: [each["text"] for each in shown if each["text"]] for topic, shown in typical.items()}


def _excerpts_folder(model: StoredModel) -> UPath | None:
    """None if there are no excerpts, or the user has kept them out of the corpus or of the report."""
    with suppress(InputError):  # Someone else's page may lie there.
        if stored_report(report_beside(model.path)).settings.get("no_excerpts"):
            return None
    corpus = None if model.manifest.corpus.settings.get("no_excerpts") else model.training_corpus()
    if corpus and (corpus.path / "excerpts" / model.manifest.parts[0].name).exists():
        return corpus.path / "excerpts"
    return None
