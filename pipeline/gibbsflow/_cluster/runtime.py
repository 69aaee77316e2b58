"""What a command works with: its cluster, its progress and its lock. Each is taken only when it is needed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from distributed import Client
from upath import UPath

from gibbsflow._cluster import nccl
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.local import workers_for_text
from gibbsflow._cluster.monitoring.reporter import ProgressReporter
from gibbsflow._cluster.signals import Signals
from gibbsflow._cluster.survey import check_paths, survey
from gibbsflow._settings.machine import Machine
from gibbsflow._store.lock import lock
from gibbsflow._store.publish import Draft, check_output, clear_up, publish

JOB_LOCK = ".run.lock"
_OF_A_JOB = ("corpus", "model", "report.html")


class Runtime:
    """Use it in a `with` block. A command that finds nothing to do starts no cluster and writes nothing."""

    def __init__(
        self,
        machine: Machine,
        client: Client | None = None,
        *,
        job: UPath | None = None,
        on_iteration: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """`client` is the caller's own, if any. The folder of a whole `job` is locked before any work starts.

        `on_iteration` gets each row of the history, whose log-likelihood then covers every token.
        """
        self.machine, self.on_iteration = machine, on_iteration
        self.progress, self.signals = ProgressReporter(), Signals()
        self._given, self._job, self.is_whole_job = client, job, job is not None
        self._client: Client | None = None
        self._locked: set[UPath] = set()
        self._outputs: set[UPath] = set()
        self._locks, self._cluster = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        """Workers may write on after a failure. So the cluster stops before their files and the lock go."""
        with ExitStack() as clearing:
            clearing.callback(self.signals.end_process_if_asked)
            clearing.push(self._locks)
            for output in self._outputs:
                clearing.callback(clear_up, output)
            self._cluster.__exit__(*failure)

    def client(self, *paths: UPath) -> Client:
        """The cluster, which the first call starts or joins. Its workers can see all of `paths`."""
        if self._client is None:
            self.lock()
            self._client = self._cluster.enter_context(connect(self.machine, self._given, self.progress))
            if self._job:
                self._check_gpus(self._client)
        if paths:
            check_paths(self._client, paths)
        return self._client

    def joined_client(self, *paths: UPath) -> Client | None:
        """For a light pass: the cluster that the user named, or None, which means this process's threads.

        Threads finish such a pass sooner than a local cluster does, even one that is running.
        """
        return self.client(*paths) if self._names_a_cluster() else None

    def expect_much_text(self) -> None:
        """Have a local cluster that is yet to start share each GPU among workers, as one has only one GIL."""
        if self._client is None and not self._names_a_cluster() and self.machine.workers is None:
            self.machine = self.machine.model_copy(update={"workers": workers_for_text(self.machine)})

    def _names_a_cluster(self) -> bool:
        return bool(self._given is not None or self.machine.scheduler or self.machine.scheduler_file)

    def lock(self, output: UPath | None = None) -> None:
        """Keep other commands out of a job's folder until this one ends.

        That is its own job's, or else the one that `output` would be a result of.
        """
        job = self._job or (output.parent if output and output.name in _OF_A_JOB else None)
        if job and job not in self._locked:
            self._locks.enter_context(lock(job, job / JOB_LOCK))
            self._locked.add(job)
            if self._job:
                check_output(job / "model", "model")  # Before any stage that would be wasted.

    @contextmanager
    def publish(self, output: UPath, kind: str, keep: Collection[str] = ()) -> Iterator[Draft]:
        """As the store's `publish`, for a draft that workers may write to."""
        self.lock(output)
        self._outputs.add(output)
        with publish(output, kind, keep) as draft:
            yield draft

    def _check_gpus(self, client: Client) -> None:
        """Refuse now what training would refuse after the stages that need no GPU."""
        if self.machine.exchange == "nccl":
            nccl.require(client, survey(client, self.machine, []).first(self.machine.workers))
        elif self.machine.device == "gpu":
            survey(client, self.machine, [])
