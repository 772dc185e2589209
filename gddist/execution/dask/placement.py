"""Which worker holds each partition. A partition that moves has to be loaded again, so few are moved."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from gddist.execution.balancing import split_by_threads

Worker = TypeVar("Worker", bound=Hashable)


def place_partitions(
    partitions: Sequence[int], holders: Sequence[Worker | None], workers: Mapping[Worker, int]
) -> list[Worker]:
    """Each partition's worker, given the partitions' threads, where they are now, and the present workers' threads."""
    if not any(holder in workers for holder in holders):
        runs = split_by_threads(range(len(partitions)), partitions.__getitem__, list(workers.values()))
        return [worker for worker, run in zip(workers, runs, strict=True) for _ in run]
    placed = {partition: holder for partition, holder in enumerate(holders) if holder is not None and holder in workers}
    threads_on: Counter[Worker] = Counter()
    for partition, worker in placed.items():
        threads_on[worker] += partitions[partition]

    def load(worker: Worker, more: int = 0) -> float:
        return (threads_on[worker] + more) / workers[worker]

    for partition, threads in reversed(list(enumerate(partitions))):
        holder = placed.get(partition)
        if holder is not None and load(holder) <= 1:
            continue
        best = min(workers, key=lambda worker: load(worker, threads))
        if holder is None or load(best, threads) < load(holder):
            placed[partition] = best
            threads_on[best] += threads
            if holder is not None:
                threads_on[holder] -= threads
    return [placed[partition] for partition in range(len(partitions))]
