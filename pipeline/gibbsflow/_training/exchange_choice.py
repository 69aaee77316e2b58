"""Choosing the exchange, and with it the workers that train."""

import time

from dask.utils import format_bytes
from distributed import Client

from gibbsflow._cluster import nccl
from gibbsflow._cluster.pinned import ExchangeFailed
from gibbsflow._cluster.survey import WorkerInfo, WorkerPool
from gibbsflow._cluster.worker_state import Reserved
from gibbsflow._errors import InputError, RunError
from gibbsflow._logs import logger
from gibbsflow._settings.machine import Machine
from gibbsflow._training.capacity import RankPlan, assign
from gibbsflow._training.request import SamplerInput
from gibbsflow._training.worker_group import WorkerGroup


def form_group(
    client: Client, machine: Machine, job: SamplerInput, pool: WorkerPool, distrust_nccl: bool
) -> WorkerGroup:
    """The caller closes the group. With `distrust_nccl`, `--exchange auto` takes Dask's tree.

    `--exchange nccl` raises Reserved while another run uses NCCL on one of the workers.
    """
    asked, wanted = machine.exchange, job.workers or machine.workers
    if wanted and len(pool.workers) < wanted:
        logger.warning("%d workers were asked for, and the cluster has %d.", wanted, len(pool.workers))

    def members_for(exchange: str) -> list[tuple[WorkerInfo, RankPlan]]:
        return assign(
            pool,
            job.config,
            job.corpus.vocabulary["count"].to_numpy(),
            exchange=exchange,
            wanted=wanted,
            cap=job.resources.gpu_memory,
            part_tokens=max(part.tokens for part in job.parts),
            features=job.config.prior.feature_count(job.start.priors),
        )

    if asked == "nccl":
        members = members_for("nccl")
        chosen = WorkerPool(pool.device, [worker for worker, _ in members])
        nccl.require(client, chosen)
        if nccl.would_bypass_tls(chosen):
            logger.warning("NCCL does not use Dask's TLS: the counts cross the network unencrypted.")
        try:
            return _over_nccl(WorkerGroup(client, job, members), pool)
        except ExchangeFailed as failure:
            raise RunError(f"--exchange nccl failed its trial: {failure}. {nccl.ADVICE}") from None

    reason: str | None = "--exchange dask asks for it" if asked == "dask" else "NCCL keeps failing"
    if asked == "auto" and not distrust_nccl:
        try:
            members = members_for("nccl")
            reason = nccl.reason_to_avoid(client, WorkerPool(pool.device, [worker for worker, _ in members]))
            if reason is None:
                return _over_nccl(WorkerGroup(client, job, members), pool)
        except ExchangeFailed as failure:
            logger.warning("NCCL failed its trial: %s. %s", failure, nccl.ADVICE)
            reason = "NCCL failed its trial"
        except Reserved as worker:
            reason = f"another run uses NCCL on worker {worker}"
        except InputError:  # The job does not fit. If it does not with the tree either, that says so.
            reason = nccl.reason_to_avoid(client, pool) or "the GPUs have no room for NCCL's buffers"
    group = WorkerGroup(client, job, members_for("dask"))
    _announce(group, pool, f"through Dask's tree, because {reason}")
    return group


def _over_nccl(group: WorkerGroup, pool: WorkerPool) -> WorkerGroup:
    started = time.monotonic()
    try:
        if len(group.workers) > 1:
            group.join_nccl()
    except BaseException:
        group.close()
        raise
    _announce(group, pool, f"over NCCL, which passed its trial in {time.monotonic() - started:.1f} s")
    return group


def _announce(group: WorkerGroup, pool: WorkerPool, how: str) -> None:
    if pool.device == "gpu":
        name_gpus(group.workers, pool)
    if group.exchange:
        fields = {"exchange": group.exchange}
        logger.info("%d workers exchange their counts %s.", len(group.workers), how, extra={"fields": fields})


def name_gpus(chosen: list[WorkerInfo], pool: WorkerPool) -> None:
    """Log which GPUs train, unless all do."""
    if left_out := [worker for worker in pool.workers if worker not in chosen]:
        logger.info(
            "Using %d of %d GPUs: %s. Left out: %s. A GPU is left out if it lacks the memory, if it would "
            "slow the run down, or if --workers asks for fewer.",
            len(chosen),
            len(pool.workers),
            "; ".join(map(_describe_gpu, chosen)),
            "; ".join(map(_describe_gpu, left_out)),
        )


def _describe_gpu(worker: WorkerInfo) -> str:
    return f"{worker.hardware} {worker.gpu_uuid[:8]} on {worker.host} ({format_bytes(worker.memory)} free)"
