"""What a fit tells whoever runs it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gddist.core.notices import Notice
from gddist.engine.loading import DataPlan
from gddist.fit.solver import Solver
from gddist.optim.loop import Observer
from gddist.optim.stopping import Descent


class Monitor:
    """Ignores everything. A subclass may end the fit by raising, best from `between_rounds`."""

    def phase(self, name: str, detail: str = "") -> AbstractContextManager[None]:
        return nullcontext()

    def notices(self, notices: list[Notice]) -> None: ...

    def prepared(self, plan: DataPlan, solver: Solver) -> None:
        """The rows are loaded, and the solver's state may be saved from now on."""

    def solving(self, solver: Solver) -> AbstractContextManager[None]:
        """Wraps the descent."""
        return nullcontext()

    def iteration(self, descent: Descent[Any], passes: int, seconds: float) -> None: ...

    def between_rounds(self) -> None:
        """The only time when the solver's state is whole."""


class DescentObserver(Observer):
    """Passes a solver's iterations on to a monitor."""

    def __init__(self, monitor: Monitor, solver: Solver) -> None:
        self._monitor, self._solver = monitor, solver

    def iteration(self, descent: Descent[Any]) -> None:
        self._monitor.iteration(descent, self._solver.problem.data.passes, self._solver.seconds)

    def between_rounds(self) -> None:
        self._monitor.between_rounds()
