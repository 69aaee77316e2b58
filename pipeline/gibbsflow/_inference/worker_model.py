"""A model on each worker of a cluster, for the tasks of inference and evaluation."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa
from distributed import get_worker
from upath import UPath

from gibbsflow._cluster.partitions import Call, Result, TaskProgress, each_with_state, map_with_state
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.survey import WorkerPool, survey
from gibbsflow._inference.priors.kinds import prior_of
from gibbsflow._inference.scorer import BYTES_PER_TOKEN, Scorer
from gibbsflow._inference.subtopics import SubtopicScorer
from gibbsflow._preparing.encode import Encoder
from gibbsflow._store.model import StoredModel
from gibbsflow_kernels.table import table_bytes

_TOKENS_AT_ONCE = 4_000_000
"""About as many as a task brings."""


class WorkerModel:
    """`devices` gives each worker's device by its address. Each thing is loaded when a task needs it."""

    def __init__(self, model: StoredModel, devices: dict[str, str]) -> None:
        worker = get_worker()
        self.model = model
        # A worker that stands in for a lost one uses its cores, which give the same result.
        self._device = devices.get(worker.address, "cpu")
        self._threads = worker.state.nthreads
        self._scorer: Scorer | None = None
        self._subtopic_scorer: SubtopicScorer | None = None
        self._encoder: Encoder | None = None
        self._loading_scorer, self._loading_encoder = threading.Lock(), threading.Lock()
        # Its threads end when this object is freed. Like Dask's own, they use the process's first GPU.
        self._pool = ThreadPoolExecutor(self._threads, "gibbsflow-label")
        self._places = threading.Semaphore(self._threads + 1)

    def scorer(self) -> Scorer:
        with self._loading_scorer:
            if self._scorer is None:
                self._scorer = Scorer.of(self.model, self._device, self._threads)
            return self._scorer

    def with_subtopics(self, rows: pa.Table, words: pa.ChunkedArray, place: object) -> pa.Table:
        """The unedited `rows` of the documents that have these `words`, with any columns of sub-topics."""
        if self.model.manifest.subtopics is None:
            return rows
        with self._loading_scorer:
            if self._subtopic_scorer is None:
                self._subtopic_scorer = SubtopicScorer(self.model, self._device, self._threads)
        return self._subtopic_scorer.rows(rows, words, place)

    def encoder(self) -> Encoder:
        with self._loading_encoder:
            if self._encoder is None:
                model, texts = self.model, prior_of(self.model).embedder is not None
                with model.reading(names=False):
                    self._encoder = Encoder(model.folder, model.manifest.text, texts)
            return self._encoder

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Start `work` on threads that all the worker's tasks share. It waits for room, to bound memory."""
        self._places.acquire()
        future = self._pool.submit(work, *arguments)
        future.add_done_callback(lambda _: self._places.release())
        return future


def map_with_model(
    runtime: Runtime,
    model: StoredModel,
    task: Callable[..., Result],
    calls: Sequence[Call],
    paths: Sequence[UPath] = (),
) -> list[Result]:
    """The result of `task(worker_model, *call)` for each call. The workers must be able to see `paths`."""
    results = map_with_state(runtime.client(), *_placed(runtime, model, paths), task, calls)
    model.check_unchanged()
    return results


def each_with_model(
    runtime: Runtime, model: StoredModel, task: Callable[..., Result], calls: Sequence[Call]
) -> Generator[tuple[int, Result | TaskProgress], None, None]:
    """As `map_with_model`, in the manner of `each_with_state`."""
    yield from each_with_state(runtime.client(), *_placed(runtime, model, ()), task, calls)
    model.check_unchanged()


def _placed(
    runtime: Runtime, model: StoredModel, paths: Sequence[UPath]
) -> tuple[list[str], Callable[[], WorkerModel]]:
    """The addresses of the workers to use, and what loads the model on one."""
    pool = _with_room(survey(runtime.client(), runtime.machine, [model.path, *paths]), model)
    devices = {worker.address: str(pool.device) for worker in pool.workers[: runtime.machine.workers]}
    return list(devices), partial(WorkerModel, model, devices)


def _with_room(pool: WorkerPool, model: StoredModel) -> WorkerPool:
    """Leave out workers whose share of a GPU is too small. If all are such, one on each GPU tries."""
    if pool.device == "cpu" or len(pool.workers) == 1:
        return pool
    table = table_bytes(model.vocabulary["count"].to_numpy(), model.size, changes=0)
    roomy = [worker for worker in pool.workers if worker.memory >= table + BYTES_PER_TOKEN * _TOKENS_AT_ONCE]
    return WorkerPool("gpu", roomy or list({worker.gpu_uuid: worker for worker in pool.workers}.values()))
