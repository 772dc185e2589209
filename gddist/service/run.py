"""A run, as its folder tells it."""

import os
from typing import TYPE_CHECKING

from gddist.core.errors import InvalidInput
from gddist.runs import index, status
from gddist.runs import store as files
from gddist.runs.damage import parsing
from gddist.runs.summary import Summary
from gddist.service import watch

if TYPE_CHECKING:
    import pandas as pd

    from gddist.model.fitted import FittedModel


class Run:
    def __init__(self, folder: files.RunFolder) -> None:
        self.folder = folder
        self._model: FittedModel | None = None

    @classmethod
    def open(cls, run: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> "Run":
        """Opens a run, given its folder, or its id, the start of one, `latest` or `latest:NAME` in `store`."""
        return cls(index.find_run(os.fspath(run), os.fspath(store or "")))

    def __repr__(self) -> str:
        return f"Run({self.folder.url!r})"

    def _repr_html_(self) -> str:
        from gddist.report.card import render_card

        return render_card(self.folder)

    @property
    def summary(self) -> Summary:
        return status.read_summary(self.folder)

    @property
    def costs(self) -> "pd.DataFrame":
        from gddist.runs.cost_log import read_costs

        frame: pd.DataFrame = read_costs(self.folder, self.summary)[0].to_pandas()
        return frame

    @property
    def model(self) -> "FittedModel":
        """The fitted model, which is read once."""
        from gddist.model.fitted import FittedModel

        if not self._model:
            self.check_model()
            saved = self.folder.read_json(files.MODEL)
            with parsing(f"{self.folder.url}/{files.MODEL}"):
                self._model = FittedModel.from_json(saved)
        return self._model

    def check_model(self) -> None:
        if not self.folder.has(files.MODEL):
            if (summary := self.summary)["state"] == "succeeded":
                raise InvalidInput(f"Can't read {self.folder.url}/{files.MODEL}: not found.")
            raise InvalidInput(f"The run at {self.folder.url} has no model: {summary['verdict'] or summary['state']}.")

    def wait(self) -> "Run":
        """Waits until the run has ended, or is lost."""
        watch.wait(self.folder)
        return self

    def cancel(self) -> "Run":
        """Stops the run, and returns once it has. It can be resumed."""
        watch.cancel(self.folder)
        return self
