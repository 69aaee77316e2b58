"""The client's side of the board: it says which stage a job has reached, and how the job ended."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from distributed import Client
from upath import UPath

from gibbsflow._monitoring.board import Board
from gibbsflow._monitoring.runs import EVENTS, FAILED, FINISHED, STOPPED
from gibbsflow._unicode import mended


class Announcer:
    def __init__(self, output: UPath, status: str, iterations: int | None = None) -> None:
        """`status` is the job's first. Only a job that trains has `iterations`."""
        self._facts: dict[str, Any] = {
            "id": uuid.uuid4().hex,
            "output": mended(str(output)),
            "iterations": iterations,
        }
        self._first_status = status
        self._client: Client | None = None
        self._whole_job: ExitStack | None = None

    @classmethod
    def of_stage(cls, output: UPath, status: str, iterations: int | None = None) -> "Announcer":
        """The announcer of the whole job that this stage is part of, or else one of its own."""
        if (whole := _whole_job.get()) is None:
            return cls(output, status, iterations)
        whole._first_status = status
        whole.plan(iterations)
        return whole

    @contextmanager
    def for_all_stages(self) -> Iterator[None]:
        """Have the block's stages show as this one job, which ends as the block does."""
        self._facts["has_stages"] = True
        with ExitStack() as self._whole_job:
            self._whole_job.callback(_whole_job.reset, _whole_job.set(self))
            yield

    @contextmanager
    def on(self, client: Client) -> Iterator[None]:
        """Put the job on this client's dashboard. Unless it has more stages, it ends with the block."""
        with ExitStack() as stage:
            if self._client is None:
                (self._whole_job or stage).enter_context(self._until_the_end(client))
            self.send(self._first_status)
            yield

    def plan(self, iterations: int | None) -> None:
        self._facts["iterations"] = iterations

    def send(self, status: str, **fields: Any) -> None:
        """`Board.log_event` says what the fields may be."""
        if self._client and self._client.status == "running":
            event = self._facts | {"client": self._client.id, "status": status} | fields
            self._client.log_event(EVENTS, event)

    @contextmanager
    def _until_the_end(self, client: Client) -> Iterator[None]:
        client.register_plugin(Board())
        self._client = client
        try:
            yield
        except BaseException as error:
            self.send(FAILED if isinstance(error, Exception) else STOPPED)
            raise
        self.send(FINISHED)


_whole_job: ContextVar[Announcer | None] = ContextVar("whole_job", default=None)
