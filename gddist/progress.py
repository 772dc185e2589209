"""What a run tells whoever is watching it."""

import math
from collections.abc import Callable

from gddist.core.messages import printable
from gddist.core.notices import Notice

_MOST_NOTICES = 30
_LONGEST_SILENCE = 30.0


class Progress:
    """Hears how a run goes. This base class ignores everything."""

    def phase(self, name: str, detail: str = "") -> None: ...

    def notice(self, notice: Notice) -> None: ...

    def event(self, text: str) -> None:
        """Tells of something that happened to the run, as opposed to its data."""

    def iteration(
        self, candidate: int, iteration: int, cost: float, validation_cost: float, seconds: float
    ) -> None: ...


class LineProgress(Progress):
    """Writes plain lines, fewer as the run goes on."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._due, self._notices = write, 0.0, 0

    def event(self, text: str) -> None:
        self._write(printable(text))

    def phase(self, name: str, detail: str = "") -> None:
        if detail:
            self.event(f"{name}: {detail}")

    def notice(self, notice: Notice) -> None:
        self._notices += 1
        if self._notices <= _MOST_NOTICES + 1:
            self.event(f"notice: {notice.message if self._notices <= _MOST_NOTICES else 'The rest are in the report.'}")

    def iteration(self, candidate: int, iteration: int, cost: float, validation_cost: float, seconds: float) -> None:
        if seconds >= self._due:
            self._due = seconds + min(max(seconds / 2, 1.0), _LONGEST_SILENCE)
            self.event(f"{iteration_text(candidate, iteration, cost, validation_cost)}  {seconds:.1f}s")


def iteration_text(candidate: int, iteration: int, cost: float, validation_cost: float) -> str:
    validation = "" if math.isnan(validation_cost) else f"  validation {validation_cost:.8g}"
    return f"{f'candidate {candidate}  ' if candidate else ''}iteration {iteration:,}  cost {cost:.10g}{validation}"
