"""What defines a model, and how its training uses the machine."""

from typing import Any, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from gibbsflow._settings.base import PathText, Settings

SOURCE_SETTINGS = ("covariates", "label_column", "embedding_column")
"""Each of these gives every document a prior of its own."""


class Training(Settings):
    topics: int = Field(
        20, ge=1, le=32_768, description="Number of topics.", json_schema_extra={"flags": ["-k", "--topics"]}
    )
    iterations: int = Field(500, ge=1, le=1_000_000, description="Sweeps over the corpus.")
    alpha: float | None = Field(
        None, ge=1e-8, le=100, description="Document prior, per topic. Default: 5 / topics, at most 0.1."
    )
    beta: float = Field(0.01, ge=1e-8, le=100, description="Word prior.")
    fixed_priors: bool = Field(False, description="Keep alpha and beta as given instead of learning them.")
    seed: int = Field(0, ge=0, lt=2**64, description="The same seed gives the same model, anywhere.")
    held_out: float = Field(0, ge=0, le=0.5, description="Fraction of documents set aside for perplexity.")
    stop_early: bool = Field(False, description="Stop once held-out perplexity no longer improves.")
    seed_words: dict[str, tuple[str, ...]] = Field(
        {}, description="Steer a topic, by number or by name: space=nasa,orbit. Repeatable."
    )
    codebook: PathText | None = Field(
        None, exclude=True, description="Table of seed words, with the columns topic and words."
    )
    topic_names: dict[int, str] = Field(
        {}, description="Name a topic: 3=Space. Repeatable.", json_schema_extra={"flags": ["--topic-name"]}
    )
    start_from: PathText | None = Field(
        None, description="An earlier model, whose topics keep their numbers."
    )
    covariates: str | None = Field(
        None, description="A formula of kept columns that shape a document's prior: 'party + bs(year, df=5)'."
    )
    label_column: str | None = Field(
        None, description="A kept column of labels. Each gets a topic, to which its documents keep."
    )
    embedding_column: str | None = Field(
        None, description="A kept column of vectors that shape a document's prior. Default: those of --embed."
    )

    @field_validator(*SOURCE_SETTINGS)
    @classmethod
    def _empty_as_none(cls, value: str | None) -> str | None:
        return value or None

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
    def _one_source(self) -> Self:
        if len(given := [self.flags(name)[-1] for name in SOURCE_SETTINGS if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} each set a document's prior, so give only one.")
        return self


class Resources(Settings):
    checkpoint_every: int | None = Field(
        None, ge=1, description="Iterations between checkpoints. Default: spaced by time."
    )
    gpu_memory: ByteSize | None = Field(
        None, description="Most memory to use on each GPU, such as 8GB. Default: what is free."
    )
