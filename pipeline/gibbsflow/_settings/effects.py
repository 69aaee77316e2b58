"""What the topics' shares are regressed on."""

from pydantic import Field, field_validator

from gibbsflow._settings.base import Settings


class Effects(Settings):
    formula: str = Field("", description="Kept columns to regress on, such as 'party + bs(year, df=5)'.")
    cluster: str | None = Field(
        None, description="Kept column within whose groups documents are not independent, such as the author."
    )
    draws: int = Field(
        25, ge=0, le=1000, description="Draws from the sampler to pool. 0 takes the stored mixtures as known."
    )

    @field_validator("draws")
    @classmethod
    def _enough_to_vary(cls, value: int) -> int:
        if value == 1:
            raise ValueError("one draw shows no uncertainty, so give 0, or 2 or more")
        return value
