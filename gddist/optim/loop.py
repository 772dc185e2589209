"""The one loop that drives every method."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gddist.optim.stopping import Descent


class Evaluator(Protocol):
    """Measures what methods propose: an Objective, or SGD's rounds."""

    @property
    def passes(self) -> float: ...

    def measure(self, points: Sequence[Any], /) -> list[Any]: ...


class Observer:
    def iteration(self, descent: Descent[Any], /) -> None: ...

    def between_rounds(self) -> None:
        """Called after each round, the only time when every method's state is whole."""


_NO_OBSERVER = Observer()


def descend(
    evaluator: Evaluator,
    descents: Sequence[Descent[Any]],
    observer: Observer = _NO_OBSERVER,
    pause_at: float = math.inf,
) -> None:
    """Runs until every descent has stopped, or has reached iteration `pause_at`."""
    while descents := [one for one in descents if not one.stopped_by and len(one.costs) <= pause_at]:
        run_round(evaluator, descents, observer)


@np.errstate(all="ignore")  # a diverging cost may overflow, and the rules catch that
def run_round(evaluator: Evaluator, descents: Sequence[Descent[Any]], observer: Observer) -> None:
    """Measures what the descents propose, in one pass, and tells each its measurements."""
    proposals = [descent.method.propose() for descent in descents]
    points = [point for proposal in proposals for point in proposal]
    passes_before = evaluator.passes
    measured = iter(evaluator.measure(points) if points else [])
    iterates = [
        descent.method.observe([next(measured) for _ in proposal])
        for descent, proposal in zip(descents, proposals, strict=True)
    ]
    passes = evaluator.passes - passes_before
    for descent, iterate in zip(descents, iterates, strict=True):
        if descent.costs:  # measuring the start teaches nothing yet
            descent.learned += passes
        if iterate:
            descent.advance(iterate)
            observer.iteration(descent)
        if not descent.stopped_by:
            descent.stopped_by = descent.limit_reached(between_iterations=iterate is not None)
    observer.between_rounds()
