"""A paragraph for a paper's methods section. It says only what the model's manifest records, and no path."""

from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath

from gibbsflow._settings.words import PYTHON_FUNCTION
from gibbsflow._store.manifests import (
    Dropped,
    FilterLoss,
    ModelManifest,
    StoredCovariates,
    StoredEmbeddings,
    StoredLabels,
)
from gibbsflow._store.mapping import DROPPED
from gibbsflow._store.model import StoredModel
from gibbsflow._training.config import LEARN_FROM
from gibbsflow._training.window import day_of

_NOISE = {
    "html": "HTML",
    "emails": "e-mail addresses",
    "mentions": "mentions of users",
    "ansi": "terminal codes",
    "quotes": "quoted replies",
    "domains": "the domains of e-mail addresses",
    "encoded": "encoded attachments",
    "repeats": "recurring passages",
}
"""The kinds of --strip whose names do not explain themselves."""
_TOKENIZERS = {
    "default": "into words",
    "whitespace": "at white space",
    "bpe": "by a byte-pair encoding that was trained on it",
    PYTHON_FUNCTION: "by a custom function",
}


def methods_paragraph(model: StoredModel) -> str:
    manifest = model.manifest
    sentences = [
        *_documents(manifest),
        *_cleaning(manifest),
        *_vocabulary(manifest),
        *_training(model),
        *_steering(manifest),
        *_priors(model),
        *_mixtures(manifest),
        *_subtopics(manifest),
        *_edits(model),
    ]
    return " ".join(sentences)


def _some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def _percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def _documents(manifest: ModelManifest) -> Iterator[str]:
    settings, steps = manifest.corpus.settings, []
    if settings.get("sample", 1) < 1:
        steps.append(f"took a random {_percent(settings['sample'])} of the input")
    if settings.get("group", 1) > 1:
        steps.append(f"joined every {settings['group']:,} consecutive texts into a document")
    if settings.get("shuffle"):
        steps.append("shuffled the documents")
    if settings.get("limit"):
        steps.append(f"kept at most the first {_some(settings['limit'], 'document')}")
    if settings.get("test_fraction"):
        steps.append(f"set {_percent(settings['test_fraction'])} of the documents aside as a test set")
    if settings.get("passage_length"):
        steps.append(
            f"cut the documents into passages of at most {_some(settings['passage_length'], 'token')}"
        )
    if steps:
        is_random = settings.get("sample", 1) < 1 or settings.get("shuffle") or settings.get("test_fraction")
        yield f"We {_listed(steps)}" + (f" (seed {settings.get('sample_seed', 0)})." if is_random else ".")
    unit = "passage" if settings.get("passage_length") else "document"
    yield f"The corpus has {_some(manifest.documents, unit)}."


def _cleaning(manifest: ModelManifest) -> Iterator[str]:
    text, dropped = manifest.text, manifest.corpus.dropped
    if text.input == "text":
        noise = [_NOISE.get(kind, kind) for kind in text.strip]
        steps = [f"stripped of any {_listed(noise)}"] if noise else []
        split = "by a regular expression" if text.tokenizer.startswith("regex") else "by a given tokenizer"
        steps += ["put in lower case"] * text.lower_case + [f"split {_TOKENIZERS.get(text.tokenizer, split)}"]
        yield f"The text was {_listed(steps)}."
    else:
        yield f"The documents were given as {'tokens' if text.input == 'tokens' else 'word ids or counts'}."
    removed = [*_stop_words(manifest, dropped)] if dropped else []
    if dropped and dropped.non_word_tokens:
        removed.append("numbers and single letters")
    if removed:
        yield f"We removed {', as well as '.join(removed)}."
    if text.stem:
        yield f"Words were reduced to their stems by the Snowball stemmer {text.stem!r}."
    if text.phrases:
        score = manifest.corpus.settings.get("phrase_score")
        least = f" (NPMI of {score:g} or more)" if score else ""
        yield f"Frequent pairs of words were joined into phrases{least}."
    if text.hash_words:
        yield f"Words were hashed into {_some(text.hash_words, 'bucket')}."


def _stop_words(manifest: ModelManifest, dropped: Dropped) -> Iterator[str]:
    if not (dropped.stop_word_tokens or any(each.flag == "--stop-words" for each in dropped.filters)):
        return
    settings = manifest.corpus.settings
    names = {each.code: each.name for each in dropped.cleaning.languages} if dropped.cleaning else {}
    languages = [names.get(code, code) for code in manifest.text.languages]
    if settings.get("stop_words") is None and languages:
        own = " and of a list of our own" if settings.get("extra_stop_words") else ""
        yield f"the stop words of gibbsflow's {_listed(languages)} list{'s' * (len(languages) > 1)}{own}"
    elif settings.get("stop_words") is None and not settings.get("extra_stop_words"):
        yield "the default stop words"
    else:
        yield "the stop words of a list that we chose"


def _vocabulary(manifest: ModelManifest) -> Iterator[str]:
    filters = manifest.corpus.dropped.filters if manifest.corpus.dropped else []
    if rules := [_rule(each, manifest) for each in filters if each.flag != "--stop-words"]:
        yield f"We dropped the words that were {', or '.join(rules)}."
    yield f"That left {_some(manifest.tokens, 'token')}, and a vocabulary of {_some(manifest.words, 'word')}."


def _rule(loss: FilterLoss, manifest: ModelManifest) -> str:
    """After a night the filter has no value, and the settings have one only if it was given."""
    setting = loss.flag.removeprefix("--").replace("-", "_")
    if setting == "vocabulary":
        return "outside a given vocabulary"
    value = float(loss.filter.partition(" ")[2] or manifest.corpus.settings.get(setting) or 0)
    if setting == "max_words":
        return f"beyond the commonest {value:,.0f}" if value else "beyond a limit on their number"
    if not value:
        return "rare" if setting == "min_df" else "very common"
    is_fraction = value < 1 if setting == "min_df" else value <= 1
    amount = f"{_percent(value)} of the" if is_fraction else f"{value:,.10g}"
    return f"in {'fewer' if setting == 'min_df' else 'more'} than {amount} documents"


def _training(model: StoredModel) -> Iterator[str]:
    manifest, settings, nights = model.manifest, model.manifest.settings, model.manifest.nights
    yield (
        f"We fitted latent Dirichlet allocation (LDA) with {_some(manifest.topics, 'topic')} by collapsed "
        f"Gibbs sampling, using gibbsflow {manifest.release} and the seed {settings['seed']}."
    )
    yield "The sampler is data-parallel, and so approximate: it updates the counts in batches."
    if manifest.started_from:
        yield "It started from the topics of an earlier model."
    elif manifest.merged_from:
        yield (
            f"It started with {manifest.merged_from:,} topics, and merged the pairs whose merging lowered "
            "the joint likelihood least."
        )
    sweeps = _some(manifest.iterations, "sweep")
    if nights and model.has_grown:
        yield (
            f"After the first fit, the model had {_some(nights.count - 1, 'incremental update')}. "
            f"The last made {sweeps} over any new documents and some or all of the earlier ones."
        )
        if (added := manifest.topics - settings["topics"]) > 0:
            yield f"The updates added {added:,} of the topics."
    elif settings.get("stop_early") and manifest.iterations < settings["iterations"]:
        yield f"It stopped after {sweeps}, when held-out perplexity no longer improved."
    else:
        yield f"It made {sweeps} over the corpus."
    if window := model.window:
        yield f"Only the documents in a window of {window.span}, from {day_of(window.start)}, counted."
    if settings.get("held_out"):
        yield f"About {_percent(settings['held_out'])} of the documents were held out of training."
    if manifest.corpus.settings.get("dedupe"):
        yield "Only one copy of each repeated text was trained on."
    if manifest.trained_tokens < manifest.tokens:
        yield f"So the topics rest on {manifest.trained_tokens:,} of the tokens."


def _steering(manifest: ModelManifest) -> Iterator[str]:
    if manifest.seeded:
        yield f"Seed words steered {len(set(manifest.seeded.values())):,} of the topics."
    match manifest.source:
        case StoredCovariates(design=design):
            yield (
                f"Each document's prior over topics was log-linear in the covariates {design.formula}, "
                "as in Dirichlet-multinomial regression (Mimno and McCallum, 2008)."
            )
        case StoredLabels(column=column, topics=topics):
            yield (
                f"Each of the {_some(len(topics), 'label')} in the column {column!r} had its own topic, "
                "which documents with only other labels could not use."
            )
        case StoredEmbeddings(column=column, embedder=None):
            yield f"Each document's prior over topics came from its embedding in the column {column!r}."
        case StoredEmbeddings(embedder=embedder) if embedder:
            name = PureWindowsPath(embedder.model).name  # It splits at both kinds of slash.
            yield f"Each document's prior over topics came from its embedding by the model {name}."


def _priors(model: StoredModel) -> Iterator[str]:
    manifest, priors = model.manifest, model.manifest.priors
    had_time = manifest.iterations >= LEARN_FROM or model.has_grown
    is_learned = had_time and not manifest.settings.get("fixed_priors")
    how = "learned, and ended" if is_learned else "fixed"
    if not isinstance(manifest.source, StoredCovariates | StoredEmbeddings):
        low, high = min(priors.alpha), max(priors.alpha)
        value = (
            f"at {low:.3g} for each topic" if low == high else f"between {low:.3g} and {high:.3g} by topic"
        )
        partly = (
            "learned for the topics without a label, and ended" if is_learned and manifest.source else how
        )
        yield f"The documents' Dirichlet prior (alpha) was {partly} {value}."
    yield f"The words' Dirichlet prior (beta) was {how} at {priors.beta:.3g}."


def _mixtures(manifest: ModelManifest) -> Iterator[str]:
    was_sampled = manifest.release.startswith(("0.1.", "0.2."))
    how = "Gibbs sampling" if was_sampled else "collapsed variational inference (CVB0; Asuncion et al., 2009)"
    yield f"With the topics fixed, we then estimated each document's topic proportions by {how}."


def _subtopics(manifest: ModelManifest) -> Iterator[str]:
    if children := manifest.subtopics:
        yield (
            f"We divided the topics into {len(children.parents):,} sub-topics, more for the larger, by "
            "fitting LDA again within the tokens that each topic had been assigned."
        )


def _edits(model: StoredModel) -> Iterator[str]:
    edits = model.edits
    steps = [f"merged topics {_listed(group)}" for group in edits.merged]
    if edits.dropped:
        steps.append(f"dropped topic{'s' * (len(edits.dropped) > 1)} {_listed(edits.dropped)}")
    if steps:
        left = _some(len(model.mapping.numbers), "topic")
        yield f"Afterwards we {', and '.join(steps)}, which left {left}."
    if named := (edits.generated.keys() - edits.names) & set(model.mapping.numbers.tolist()):
        yield f"A language model named {len(named):,} of the topics."
    generated = children.edits.generated if (children := model.manifest.subtopics) else {}
    if named := {number for number in generated if model.mapping.parents[number] != DROPPED}:
        yield f"A language model named {len(named):,} of the sub-topics."
