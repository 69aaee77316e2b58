"""The training loop: sample, sum the changes over all workers, apply the sum, record. Now and then, merge.

A lone worker, the estimator and GPUs joined by NCCL all run it. `tree.py` lays out the same calls as Dask
tasks. docs/sampler.md has a timeline of what each step sees.
"""

from collections import deque
from collections.abc import Callable

from gibbsflow._training.shard import PENDING, Delta, Shard

Total = Callable[[], Delta]
"""Waits for the sum of every worker's delta for one step, and returns it."""

Exchange = Callable[[Delta], Total]
"""Starts to sum a delta with the other workers' deltas, in place."""


def alone(delta: Delta) -> Total:
    """The exchange of a lone worker, whose delta is the total."""
    return lambda: delta


def iterate(shard: Shard, exchange: Exchange, iterations: range, record: Callable[[int], None]) -> None:
    """Go on from `iterations.start` finished iterations. `record` is told the number of each that ends."""
    merging = shard.config.merging
    for span in merging.spans(iterations):
        _sweep(shard, exchange, span, record)
        if pairs := merging.merges.get(span.stop):
            shard.merge_topics(pairs, exchange(shard.weigh_pairs())().statistics)


def _sweep(shard: Shard, exchange: Exchange, iterations: range, record: Callable[[int], None]) -> None:
    waves = shard.config.waves
    totals: deque[Total] = deque()
    if shard.config.lag:
        totals.append(alone(shard.delta(PENDING)))  # The last step's total has yet to be applied.

    for step in shard.config.steps_of(iterations):
        totals.append(exchange(shard.sample(step)))
        shard.apply(totals.popleft()())  # With a lag, this is the total of the step before.
        if (step + 1) % waves == 0:
            record((step + 1) // waves)

    for late_total in totals:
        late_total()  # It stays in the shard, for the next call, a merge or a checkpoint.
