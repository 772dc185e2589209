"""The one loop that drives every method."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gddist.optim.stopping import Descent


class Server(Protocol):
    """Answers what methods propose: an Objective, or SGD's rounds."""

    @property
    def passes(self) -> float: ...

    def measure(self, points: Sequence[Any], /) -> list[Any]: ...


class Observer:
    def iteration(self, candidate: Descent[Any]) -> None: ...

    def between_rounds(self) -> None:
        """The only time when every method's state is whole."""


_NOBODY = Observer()


def descend(
    server: Server, candidates: Sequence[Descent[Any]], observer: Observer = _NOBODY, pause_at: float = math.inf
) -> None:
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
                    observer.iteration(candidate)
                if not candidate.stopped_by:
                    candidate.stopped_by = candidate.limit_reached(between_iterations=iterate is not None)
            observer.between_rounds()
