"""Choosing the exchange, and with it the workers that train."""

import logging
import time

from distributed import Client

from gibbsflow._cluster import nccl
from gibbsflow._cluster.pinned import ExchangeFailed
from gibbsflow._cluster.survey import WorkerPool
from gibbsflow._errors import InputError, RunError
from gibbsflow._training.capacity import assign
from gibbsflow._training.job import Job
from gibbsflow._training.team import Team

logger = logging.getLogger("gibbsflow")


def form_team(client: Client, job: Job, pool: WorkerPool, distrust_nccl: bool) -> Team:
    """The caller closes the team. With `distrust_nccl`, `--exchange auto` takes Dask's tree."""
    asked, wanted = job.machine.exchange, job.machine.workers
    if wanted and len(pool.workers) < wanted:
        logger.warning("%d workers were asked for, and the cluster has %d.", wanted, len(pool.workers))
    pool = pool.first(wanted)

    def team_for(exchange: str) -> Team:
        members = assign(
            pool,
            job.recipe,
            job.corpus.vocabulary["count"].to_numpy(),
            exchange=exchange,
            use_all=wanted is not None,
            cap=job.resources.gpu_memory,
            part_tokens=max(part.tokens for part in job.sampled),
            features=len(job.priors.weights),
        )
        return Team(client, job, members)

    if asked == "dask":
        reason = "--exchange dask asks for it"
    elif asked == "nccl":
        nccl.require(client, pool)
        if nccl.would_bypass_tls(pool):
            logger.warning("NCCL does not use Dask's TLS: the counts cross the network unencrypted.")
        reason = None
    elif distrust_nccl:
        reason = "NCCL keeps failing"
    else:
        reason = nccl.reason_to_avoid(client, pool)

    if reason is None:
        try:
            return _over_nccl(team_for("nccl"))
        except ExchangeFailed as failure:
            if asked == "nccl":
                raise RunError(f"--exchange nccl failed its trial: {failure}. {nccl.ADVICE}") from None
            reason = f"NCCL failed its trial: {failure}"
        except InputError:  # The job does not fit. If it does not with the tree either, that says so.
            if asked == "nccl":
                raise
            reason = "the GPUs have no room for NCCL's buffers"
    team = team_for("dask")
    _announce(team, f"through Dask's tree, because {reason}")
    return team


def _over_nccl(team: Team) -> Team:
    started = time.monotonic()
    try:
        if len(team.workers) > 1:
            team.join_nccl()
    except BaseException:
        team.close()
        raise
    _announce(team, f"over NCCL, which passed its trial in {time.monotonic() - started:.1f} s")
    return team


def _announce(team: Team, how: str) -> None:
    fields = {"fields": {"exchange": team.exchange}}
    if team.exchange is None:
        logger.info("One worker trains, so it exchanges no counts.", extra=fields)
    else:
        logger.info("%d workers exchange their counts %s.", len(team.workers), how, extra=fields)
