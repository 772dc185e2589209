"""Progress in a terminal: the phase, the latest cost, and the curve so far."""

import math

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from gddist.progress import LineProgress, iteration_text

_BARS = " ▁▂▃▄▅▆▇█"
_COLUMNS, _ROWS = 60, 4


class LiveProgress(LineProgress):
    def __init__(self) -> None:
        super().__init__(lambda line: self.display.console.print(Text(line), soft_wrap=True))
        self._spinner, self._phase = Spinner("dots"), "starting"
        self._latest: tuple[int, int, float, float] | None = None
        self._curve: list[float] = []  # the least cost among the candidates, at every `_stride`th iteration
        self._stride = 1
        self.display = Live(
            console=Console(stderr=True), get_renderable=self._render, refresh_per_second=8, transient=True
        )

    def phase(self, name: str, detail: str = "") -> None:
        self._phase = name
        super().phase(name, detail)

    def iteration(self, candidate: int, iteration: int, cost: float, validation_cost: float, seconds: float) -> None:
        self._latest = candidate, iteration, cost, validation_cost
        if iteration % self._stride == 0 and math.isfinite(cost):
            place = iteration // self._stride
            self._curve[place : place + 1] = [min([cost, *self._curve[place : place + 1]])]
            if len(self._curve) > _COLUMNS:
                self._curve, self._stride = self._curve[::2], 2 * self._stride

    def _render(self) -> Group:
        self._spinner.update(text=Text(f"{self._phase}  {iteration_text(*self._latest) if self._latest else ''}"))
        return Group(self._spinner, *(Text(row, "cyan", no_wrap=True) for row in curve_rows(list(self._curve))))


def curve_rows(costs: list[float]) -> list[str]:
    if len(costs) < 2 or (low := min(costs)) == (high := max(costs)):
        return []
    steps = len(_BARS) - 1
    heights = [1 + round((cost - low) / (high - low) * (_ROWS * steps - 1)) for cost in costs]
    labels = [f"{high:.4g}", *[""] * (_ROWS - 2), f"{low:.4g}"]
    return [
        f"{label:>10} " + "".join(_BARS[min(max(height - row * steps, 0), steps)] for height in heights)
        for row, label in zip(reversed(range(_ROWS)), labels, strict=True)
    ]
