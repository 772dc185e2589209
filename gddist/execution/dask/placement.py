"""Which worker holds each seat. A seat that moves has to be loaded again, so few are moved."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from gddist.execution.executor import split_by_threads

Worker = TypeVar("Worker", bound=Hashable)


def seated(seats: Sequence[int], holders: Sequence[Worker | None], workers: Mapping[Worker, int]) -> list[Worker]:
    """Each seat's worker, given the seats' threads, where they are now, and the present workers' threads."""
    if not any(holder in workers for holder in holders):
        shares = split_by_threads(range(len(seats)), seats.__getitem__, list(workers.values()))
        return [worker for worker, share in zip(workers, shares, strict=True) for _ in share]
    placed = {seat: holder for seat, holder in enumerate(holders) if holder is not None and holder in workers}
    held: Counter[Worker] = Counter()
    for seat, worker in placed.items():
        held[worker] += seats[seat]

    def load(worker: Worker, more: int = 0) -> float:
        return (held[worker] + more) / workers[worker]

    for seat, threads in reversed(list(enumerate(seats))):
        holder = placed.get(seat)
        if holder is not None and load(holder) <= 1:
            continue
        best = min(workers, key=lambda worker: load(worker, threads))
        if holder is None or load(best, threads) < load(holder):
            placed[seat] = best
            held[best] += threads
            if holder is not None:
                held[holder] -= threads
    return [placed[seat] for seat in range(len(seats))]
