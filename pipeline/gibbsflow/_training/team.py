"""The client's side of training: it lays out the tasks, and sees only their small reports."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from dask.task_spec import TaskRef
from distributed import Client, Future
from upath import UPath

from gibbsflow._cluster.survey import Worker
from gibbsflow._errors import InputError
from gibbsflow._training import tasks
from gibbsflow._training.capacity import Allowance
from gibbsflow._training.checkpoint import State
from gibbsflow._training.exchange import FAN_IN, count_bands
from gibbsflow._training.graph import Graph
from gibbsflow._training.measures import Report
from gibbsflow._training.recipe import WAVES, Recipe
from gibbsflow._training.seats import Place, close_seats

_ITERATIONS_AHEAD = 3
_SECONDS_ALONE = 0.5


class Team:
    """The workers of one attempt at a run. Between calls, they rest at the end of `iteration`."""

    def __init__(self, client: Client, recipe: Recipe, members: Sequence[tuple[Worker, Allowance]]) -> None:
        self._client, self._recipe = client, recipe
        self.workers, self._allowances = zip(*members, strict=True)
        self._graph = Graph(client, [worker.address for worker in self.workers])
        self._places = [Place(self._graph.run, rank) for rank in range(len(members))]

    def __enter__(self) -> "Team":
        self._close(None, self._client.run_on_scheduler(_clients))  # What killed clients left behind.
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._close(self._graph.run, None)

    def _close(self, run: str | None, clients: list[str] | None) -> None:
        alive = [worker.address for worker in self.workers if worker.address in self._client.nthreads()]
        self._client.run(close_seats, run, clients, workers=alive, on_error="ignore")

    def _each(self, work: Callable[..., Any], *arguments: Any, after: Sequence[Any] = ()) -> list[TaskRef]:
        """A task for every rank. `after` has, for each rank, a task that must come first."""
        return [
            self._graph.add(place.rank, work, place, *arguments, *after[place.rank : place.rank + 1])
            for place in self._places
        ]

    def start(self, state: State) -> None:
        graph, recipe = self._graph, self._recipe
        loaded = [
            graph.add(place.rank, tasks.load, place, self._client.id, recipe, allowance)
            for place, allowance in zip(self._places, self._allowances, strict=True)
        ]
        word_counts = graph.add(0, tasks.count_words, *loaded)
        counted = self._each(tasks.count_topics, recipe, state, len(self._places), word_counts)
        arrived = self._exchange(tasks.COUNTS, counted) if len(counted) > 1 else counted
        self.tokens, *_ = graph.compute([counted[0], *self._each(tasks.begin, state, after=arrived)])
        self.iteration = state.iteration
        if not self.tokens:
            raise InputError("--held-out left no document to train on. Lower it, or add documents.")

    def iterate(self, last: int, carry_on: Callable[[], bool]) -> Iterator[list[Report]]:
        """Yield the workers' reports of each iteration up to `last`, or until soon after `carry_on` fails."""
        if len(self._places) == 1:
            yield from self._iterate_alone(last, carry_on)
            return
        graph, lag, first = self._graph, self._recipe.lag, self.iteration
        arrived: deque[Sequence[Any]] = deque([[]] * (lag + 1), maxlen=lag + 1)
        records: deque[Future] = deque()
        while self.iteration == first or (self.iteration < last and carry_on()):
            recorded = []
            for step in range(self.iteration * WAVES, (self.iteration + 1) * WAVES):
                sampled = self._each(tasks.sample, step, after=arrived[0])
                arrived.append(self._exchange(step, sampled))
                if step % WAVES == 0:
                    recorded.append(graph.add(self.iteration % len(sampled), tasks.record, *sampled))
            futures = graph.submit([*recorded, *(task for each in arrived for task in each)])
            ranks = len(self._places)
            arrived.extend(futures[start : start + ranks] for start in range(1, len(futures), ranks))
            records.extend(futures[: self.iteration > first])
            self.iteration += 1
            if len(records) >= _ITERATIONS_AHEAD:
                yield graph.result(records.popleft())
        settled = graph.submit(self._each(tasks.settle, self.iteration * WAVES, after=arrived[-1]))
        yield from map(graph.result, records)
        yield [graph.result(future) for future in settled]

    def _iterate_alone(self, last: int, carry_on: Callable[[], bool]) -> Iterator[list[Report]]:
        first, place = self.iteration, self._places[0]
        while self.iteration == first or (self.iteration < last and carry_on()):
            step = self.iteration * WAVES
            task = self._graph.add(0, tasks.sample_alone, place, step, last, _SECONDS_ALONE, name="sample")
            for report in self._graph.compute([task])[0]:
                self.iteration = report.iteration
                yield [report]

    def _exchange(self, step: int, sampled: list[TaskRef]) -> list[TaskRef]:
        """For each band, sum the deltas up a tree and hand the total down it. Returns each rank's receipt."""
        graph, topics, ranks = self._graph, self._recipe.topics, range(len(sampled))
        groups = [ranks[start : start + FAN_IN] for start in ranks[::FAN_IN]]
        totals = []
        for band in range(count_bands(self._recipe.tokens, self._recipe.words, len(ranks))):
            hosts = [group[(band + step) % len(group)] for group in groups]
            level = []
            for host, group in zip(hosts, groups, strict=True):
                sources = {rank: self.workers[rank].address for rank in group}
                after = [sampled[rank] for rank in group]
                level.append(
                    (host, graph.add(host, tasks.reduce, graph.run, step, band, topics, sources, *after))
                )
            while len(level) > 1:
                branches, level = (
                    [level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN)],
                    [],
                )
                for branch in branches:
                    host, sums = branch[band % len(branch)][0], [task for _, task in branch]
                    level.append((host, graph.add(host, tasks.reduce_further, topics, *sums, name="reduce")))
            root, total = level[0]
            relays = [
                total if host == root else graph.add(host, tasks.relay, total, name="broadcast")
                for host in hosts
            ]
            totals.append(relays)
        return [
            graph.add(
                place.rank, tasks.broadcast, place, step, *(band[place.rank // FAN_IN] for band in totals)
            )
            for place in self._places
        ]

    def save(self, folder: UPath) -> State:
        saved = self._graph.compute(self._each(tasks.save, self.iteration * WAVES, folder))
        return State(self.iteration, saved[0][0], folder, tuple(file for _, files in saved for file in files))

    def write_results(self, corpus: UPath, folder: UPath, names: list[str | None]) -> None:
        """The last call: the workers let go of their documents."""
        graph, finished = self._graph, self._each(tasks.finish, self.iteration * WAVES, names)
        written = [graph.add(0, tasks.write_topics, self._places[0], corpus, folder, names, finished[0])]
        for number, part in enumerate(self._recipe.parts, 1):
            place = self._places[number % len(self._places)]
            written.append(
                graph.add(place.rank, tasks.write_mixtures, place, part, folder, finished[place.rank])
            )
        graph.compute(written)


def _clients(dask_scheduler: Any) -> list[str]:
    return list(dask_scheduler.clients)
