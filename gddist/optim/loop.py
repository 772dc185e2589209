"""The one loop that drives every method."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from gddist.optim.objective import Objective
from gddist.optim.stopping import Candidate


def descend(
    objective: Objective, candidates: Sequence[Candidate], on_iteration: Callable[[int, Candidate], None] | None = None
) -> None:
    """Runs until every candidate has stopped. `on_iteration` gets a candidate's number, and the candidate."""
    live, learned = list(enumerate(candidates)), -1  # the last pass only judges the step before it
    with np.errstate(all="ignore"):  # a diverging cost may overflow, and the rules catch that
        while live:
            proposals = [candidate.method.propose() for _, candidate in live]
            points = [point for proposal in proposals for point in proposal]
            passes, first = objective.passes, 0
            measured = objective.measure(points) if points else []
            iterates = [
                candidate.method.observe(measured[first : (first := first + len(proposal))])
                for (_, candidate), proposal in zip(live, proposals, strict=True)
            ]
            learned += objective.passes - passes
            for (number, candidate), iterate in zip(live, iterates, strict=True):
                if iterate:
                    candidate.advance(iterate)
                    if on_iteration:
                        on_iteration(number, candidate)
                if not candidate.stopped_by:
                    rules = candidate.rules
                    if rules.max_passes is not None and learned >= rules.max_passes:
                        candidate.stopped_by = "max_passes"
                    elif rules.deadline is not None and time.perf_counter() >= rules.deadline:
                        candidate.stopped_by = "max_time"
            live = [entry for entry in live if not entry[1].stopped_by]
