"""Where and how a job runs. None of this changes its result."""

from typing import Literal, Self

from pydantic import Field, model_validator

from gibbsflow._settings.base import PathText, Settings


class Machine(Settings):
    device: Literal["auto", "cpu", "gpu"] = Field("auto", description="What samples: auto takes GPUs if any.")
    workers: int | None = Field(
        None, ge=1, description="Dask workers to use. Default: as many as speed the job up."
    )
    exchange: Literal["auto", "dask", "nccl"] = Field(
        "auto", description="How training's workers sum their counts: auto takes NCCL for GPUs if it works."
    )
    scheduler: str | None = Field(None, description="Address of a running Dask scheduler to join.")
    scheduler_file: PathText | None = Field(
        None, description="Scheduler file of a running Dask cluster to join."
    )
    force: bool = Field(False, description="Redo the work even if the output is up to date.")

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and self.scheduler_file:
            raise ValueError("Give either --scheduler or --scheduler-file, not both.")
        return self

    @model_validator(mode="after")
    def _nccl_needs_gpus(self) -> Self:
        if self.exchange == "nccl" and self.device == "cpu":
            raise ValueError("--exchange nccl joins only GPUs. Drop it, or --device cpu.")
        return self
