"""Each topic's share regressed on a formula, once for each of several draws along the sampler's chain."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from distributed import Client

from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.partitions import map_partitions
from gibbsflow._effects.drift import drifted_topics
from gibbsflow._effects.least_squares import Fit, Regression
from gibbsflow._effects.observations import Observations
from gibbsflow._effects.pooling import LEAST_CAPTURED, pooled
from gibbsflow._errors import InputError, first_few
from gibbsflow._formulas.design import Design
from gibbsflow._formulas.fitting import fit_design
from gibbsflow._formulas.formula import columns_of, require_columns
from gibbsflow._settings.effects import Effects
from gibbsflow._settings.machine import Machine
from gibbsflow._store.corpus import StoredCorpus
from gibbsflow._store.files import kept_columns
from gibbsflow._store.model import StoredModel
from gibbsflow._training.draws import draws_along_chain

logger = logging.getLogger("gibbsflow")

_SHORT_DOCUMENT = 50
"""Tokens. In shorter documents, a prior that ignores a covariate pulls its effects towards 0 noticeably."""
_TOKENS_AT_ONCE = 1 << 28
"""The draws that are regressed together have about so many tokens, which lie on disk meanwhile."""
_PARTS_AT_ONCE = 16
"""A task holds one part's shares in memory, so that part has at most one in so many of those tokens."""
_SUMS_AT_ONCE = 1 << 23
"""The draws also have at most about so many sums, one for each cluster, term and topic."""
_FEW_DEGREES_OF_FREEDOM = 4


def run_effects(model: StoredModel, settings: Mapping[str, Any], client: Client | None = None) -> pa.Table:
    wanted, machine = Effects.take(settings), Machine.take(settings)
    if not wanted.formula:
        raise InputError("Give --formula: the kept columns to regress on, such as 'party + bs(year, df=5)'.")
    if len(model.mapping.numbers) == 1:
        raise InputError("The model has one topic, whose share is always 1. Effects need two or more.")
    if (model.manifest.corpus.settings or {}).get("passage_length") and not wanted.cluster:
        logger.info("The passages of a document are not independent, so errors are clustered by its id.")
        wanted = wanted.model_copy(update={"cluster": "id"})
    parts = _observations(model, wanted)
    corpus = _corpus_for_draws(model) if wanted.draws else None
    paths = [model.path, *([corpus.path] if corpus else [])]
    with connect(machine, client, paths) as connected, model.reading(names=False):
        design = fit_design(connected, wanted.formula, Observations.candidates, [(each,) for each in parts])
        regression = Regression.of(connected, [partial(each.rows, design) for each in parts], design.terms)
        with_words = sum(
            map_partitions(connected, Observations.count_with_words, [(each,) for each in parts])
        )
        _account_for_rows(model, wanted, regression, with_words)
        _log_references(design)
        _judge_terms(design, regression)
        _warn_of_shrinkage(model, design, with_words)
        if corpus is None:
            fits = [regression.fit([partial(each.stored_shares, design, model.mapping) for each in parts])]
        else:
            fits = list(
                _fit_draws(connected, machine, model, corpus, wanted.draws, parts, design, regression)
            )
    topics = model.mapping.numbers
    estimates, variances = (
        np.hstack(columns).T.reshape(-1, len(topics), len(design.terms))
        for columns in zip(*fits, strict=True)
    )
    return pooled(estimates, variances, regression.calibration, topics, design.terms)


def _observations(model: StoredModel, wanted: Effects) -> list[Observations]:
    columns, files = columns_of(wanted.formula), [model.part_file(entry) for entry in model.manifest.parts]
    kept = kept_columns(files[0])
    require_columns(columns, kept)
    require_columns([wanted.cluster] if wanted.cluster else [], kept, "--cluster")
    return [Observations(path, columns, wanted.cluster) for path in files]


def _corpus_for_draws(model: StoredModel) -> StoredCorpus | None:
    corpus = model.training_corpus()
    if corpus is None:
        logger.warning(
            "The model's corpus is no longer at %s, so the stored mixtures stand in for draws, and intervals "
            "lack the sampler's uncertainty. Put the corpus back, or give --draws 0.",
            model.manifest.corpus.path,
        )
    return corpus


def _fit_draws(
    client: Client,
    machine: Machine,
    model: StoredModel,
    corpus: StoredCorpus,
    count: int,
    parts: list[Observations],
    design: Design,
    regression: Regression,
) -> Iterator[Fit]:
    """Several draws are regressed together, as reading the design costs the same for any number."""
    sums_of_a_draw = (regression.clusters or 1) * len(design.terms) * len(model.mapping.numbers)
    tokens_of_a_draw = max(corpus.tokens, _PARTS_AT_ONCE * max(part.tokens for part in corpus.parts))
    together = max(1, min(_TOKENS_AT_ONCE // tokens_of_a_draw, _SUMS_AT_ONCE // sums_of_a_draw))
    with closing(draws_along_chain(client, machine, model, corpus, count, together)) as groups:
        for number, draws in enumerate(groups, 1):
            if number * together >= count:
                _warn_of_drift(drifted_topics(client, model, corpus, draws[-1]))
            yield regression.fit(
                [
                    partial(each.drawn_shares, design, model.mapping, part, corpus.words, draws)
                    for each, part in zip(parts, corpus.parts, strict=True)
                ]
            )


def _account_for_rows(model: StoredModel, wanted: Effects, regression: Regression, with_words: int) -> None:
    empty = model.manifest.documents - with_words
    logger.info(
        "Regressing on %s documents%s.%s",
        f"{regression.rows:,}",
        f" in {regression.clusters:,} clusters" if regression.clusters else ", taken as independent",
        f" {empty:,} more have no words." if empty else "",
    )
    if incomplete := with_words - regression.rows:
        logger.warning(
            "%s of %s documents are left out, because a value is missing or infinite in %s.",
            f"{incomplete:,}",
            f"{with_words:,}",
            " or ".join(filter(None, [repr(wanted.formula), wanted.cluster and repr(wanted.cluster)])),
        )


def _log_references(design: Design) -> None:
    """No term names the level that the others are compared with."""
    for name, coding in design.stored.codings.items():
        if coding.levels:
            logger.info("The reference level of %s is %r.", name, coding.levels[0])


def _judge_terms(design: Design, regression: Regression) -> None:
    """Say which terms rest on too few clusters or documents."""
    units = "clusters" if regression.clusters else "documents"
    terms, (captured, degrees_of_freedom) = np.array(design.terms), regression.calibration
    hopeless = captured < LEAST_CAPTURED
    weak = ~hopeless & ((captured < 0.5) | (degrees_of_freedom < _FEW_DEGREES_OF_FREEDOM))
    if hopeless.all():
        raise InputError(
            f"There are too few {units} for this formula: it fits each one exactly, which leaves nothing to "
            "measure errors by. Take the clusters' column out of the formula, or drop --cluster."
        )
    if hopeless.any():
        logger.warning(
            "No error can be given for %s: they compare single %s.", first_few(terms[hopeless]), units
        )
    if weak.any():
        logger.warning(
            "Very few %s decide %s. Go by the intervals there, which allow for it, and not by std_error.",
            units,
            first_few(terms[weak]),
        )


def _warn_of_drift(topics: np.ndarray) -> None:
    if len(topics):
        logger.warning(
            "These topics took on other words while the draws were made, so their effects may not hold "
            "for the topics as the model has them: %s. Train for more iterations, or compare with --draws 0.",
            first_few(topics, 20),
        )


def _warn_of_shrinkage(model: StoredModel, design: Design, with_words: int) -> None:
    covariates = model.manifest.settings.get("covariates")
    unseen = [name for name in design.columns if not (covariates and name in columns_of(covariates))]
    length = model.manifest.tokens / with_words
    if unseen and length < _SHORT_DOCUMENT:
        logger.warning(
            "Effects shrink towards 0: documents average %.0f tokens, and the model was trained without %s. "
            "Train with --covariates %r.",
            length,
            ", ".join(unseen),
            design.formula.text,
        )
