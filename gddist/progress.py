"""What a run tells whoever is watching it."""

from gddist.notices import Notice


class Progress:
    """Ignores everything. The terminal overrides it."""

    def phase(self, name: str, detail: str = "") -> None: ...

    def notice(self, notice: Notice) -> None: ...

    def iteration(
        self, candidate: int, iteration: int, cost: float, validation_cost: float, seconds: float
    ) -> None: ...
