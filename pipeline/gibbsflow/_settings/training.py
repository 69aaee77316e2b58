"""What defines a model, and how its training uses the machine."""

from typing import Any, Self

from pydantic import ByteSize, field_validator, model_validator

from gibbsflow._settings.base import Affects, PathText, Settings, setting

PRIOR_SETTINGS = ("covariates", "label_column", "embedding_column")
"""Each of these gives every document a prior of its own."""


class Training(Settings):
    heading = "Training"
    affects = Affects.CHAIN

    topics: int = setting(20, "Number of topics.", flags=("-k", "--topics"), ge=1, le=32_768, common=True)
    subtopics: int = setting(
        0,
        "Divide each topic into about so many sub-topics, more for the larger. The topics stay as they are.",
        ge=0,
        le=32_768,
        affects=Affects.OUTPUTS,
    )
    iterations: int = setting(
        500, "Sweeps over the corpus.", ge=1, le=1_000_000, affects=Affects.STOPPING, common=True
    )
    alpha: float | None = setting(
        None,
        "Dirichlet prior of each topic in a document. Default: 5 / topics, at most 0.1.",
        ge=1e-8,
        le=100,
    )
    beta: float = setting(0.01, "Dirichlet prior of each word in a topic.", ge=1e-8, le=100)
    fixed_priors: bool = setting(False, "Keep alpha and beta as given instead of learning them.")
    no_merge: bool = setting(
        False,
        "Run a plain chain. By default, a run of about 500 iterations or more starts with extra topics and "
        "merges them, so that other seeds find more of the same ones.",
        nightly=True,
    )
    seed: int = setting(
        0, "Random seed. The same seed gives the same model on any machine.", ge=0, lt=2**64, common=True
    )
    held_out: float = setting(
        0, "Fraction of documents set aside for perplexity.", ge=0, le=0.5, metavar="FRACTION"
    )
    stop_early: bool = setting(
        False, "Stop once held-out perplexity no longer improves.", affects=Affects.STOPPING
    )
    seed_words: dict[str, tuple[str, ...]] = setting(
        {},
        "Steer a topic, by name or number, towards these words: space=nasa,orbit. Repeatable.",
        metavar="TOPIC=WORDS",
    )
    codebook: PathText | None = setting(
        None,
        "Table of seed words, with the columns topic and words.",
        exclude=True,
        by_content=True,
        path=True,
    )
    topic_names: dict[int, str] = setting(
        {},
        "Name a topic: 3=Space. Repeatable.",
        flags=("--topic-name",),
        affects=Affects.OUTPUTS,
        metavar="TOPIC=NAME",
    )
    start_from: PathText | None = setting(
        None,
        "Start from this earlier model. Its topics keep their numbers.",
        by_content=True,
        path=True,
        metavar="MODEL",
    )
    covariates: str | None = setting(
        None,
        "A formula of kept columns that shape a document's prior: 'party + bs(year, df=5)'.",
        metavar="FORMULA",
    )
    label_column: str | None = setting(
        None, "Kept column of labels. Each label gets a topic, which documents with other labels cannot use."
    )
    embedding_column: str | None = setting(
        None, "A kept column of vectors that shape a document's prior. Default: those of --embed."
    )

    @field_validator(*PRIOR_SETTINGS)
    @classmethod
    def _empty_as_none(cls, value: str | None) -> str | None:
        return value or None

    @field_validator("subtopics")
    @classmethod
    def _none_or_several(cls, value: int) -> int:
        if value == 1:
            raise ValueError("It should be 2 or more, or 0 for none")
        return value

    @field_validator("seed_words", mode="before")
    @classmethod
    def _keys_as_text(cls, value: Any) -> Any:
        return {str(key): words for key, words in value.items()} if isinstance(value, dict) else value

    @field_validator("start_from", mode="before")
    @classmethod
    def _model_as_path(cls, value: Any) -> Any:
        return str(value.path) if hasattr(value, "_stored") else value

    @model_validator(mode="after")
    def _something_to_watch(self) -> Self:
        if self.stop_early and not self.held_out:
            raise ValueError("--stop-early watches held-out perplexity, so add --held-out 0.05 or the like.")
        return self

    @model_validator(mode="after")
    def _one_prior(self) -> Self:
        if len(given := [self.flags(name)[-1] for name in PRIOR_SETTINGS if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} each set a document's prior, so give only one.")
        return self


class Resources(Settings):
    heading = "Checkpoints and memory"
    affects = Affects.MACHINE

    checkpoint_every: int | None = setting(
        None, "Iterations between checkpoints. Default: spaced by time.", ge=1
    )
    gpu_memory: ByteSize | None = setting(
        None, "Most memory to use on each GPU, such as 8GB. Default: what is free.", metavar="SIZE"
    )
