"""What defines a model, and how its training uses the machine."""

from pydantic import Field

from gibbsflow._settings.base import Settings


class Training(Settings):
    topics: int = Field(
        20, ge=1, le=32_768, description="Number of topics.", json_schema_extra={"flags": ["-k", "--topics"]}
    )
    iterations: int = Field(500, ge=1, le=1_000_000, description="Sweeps over the corpus.")
    alpha: float | None = Field(None, ge=1e-8, le=100, description="Document prior, per topic.")
    beta: float = Field(0.01, ge=1e-8, le=100, description="Word prior.")
    fixed_priors: bool = Field(False, description="Keep alpha and beta as given instead of learning them.")
    seed: int = Field(0, ge=0, lt=2**64, description="The same seed gives the same model, anywhere.")
    held_out: float = Field(0, ge=0, le=0.5, description="Fraction of documents set aside for perplexity.")


class Resources(Settings):
    checkpoint_every: int | None = Field(
        None, ge=1, description="Iterations between checkpoints. Default: spaced by time."
    )
