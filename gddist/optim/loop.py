"""The one loop that drives every method."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gddist.optim.stopping import Candidate


class Server(Protocol):
    """Answers what methods propose: an Objective, or SGD's rounds."""

    @property
    def passes(self) -> float: ...

    def measure(self, points: Sequence[Any], /) -> list[Any]: ...


def descend(
    server: Server, candidates: Sequence[Candidate], on_iteration: Callable[[Candidate], None] | None = None,
    pause_at: float = math.inf,
) -> None:  # fmt: skip
    """Runs until every candidate has stopped, or has reached iteration `pause_at`."""
    with np.errstate(all="ignore"):  # a diverging cost may overflow, and the rules catch that
        while candidates := [c for c in candidates if not c.stopped_by and len(c.costs) <= pause_at]:
            proposals = [candidate.method.propose() for candidate in candidates]
            points = [point for proposal in proposals for point in proposal]
            passes, first = server.passes, 0
            measured = server.measure(points) if points else []
            iterates = [
                candidate.method.observe(measured[first : (first := first + len(proposal))])
                for candidate, proposal in zip(candidates, proposals, strict=True)
            ]
            passes = server.passes - passes
            for candidate, iterate in zip(candidates, iterates, strict=True):
                candidate.learned += passes if candidate.costs else 0  # measuring the start teaches nothing yet
                if iterate:
                    candidate.advance(iterate)
                    if on_iteration:
                        on_iteration(candidate)
                if not candidate.stopped_by:
                    candidate.stopped_by = _limit_reached(candidate, between_iterations=iterate is not None)


def _limit_reached(candidate: Candidate, between_iterations: bool) -> str | None:
    rules = candidate.rules
    if candidate.method.stalled:
        return "no_progress"
    if rules.stochastic and not between_iterations:  # the round just learned is still to be logged
        return None
    if rules.max_passes is not None and candidate.learned >= rules.max_passes - 1e-6:
        return "max_passes"
    return "max_time" if rules.deadline is not None and time.perf_counter() >= rules.deadline else None
