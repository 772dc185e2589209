"""A run, as its folder tells it."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gddist.errors import InvalidInput
from gddist.runs import store as files

if TYPE_CHECKING:
    import pandas as pd

    from gddist.model.fitted import FittedModel


class Run:
    def __init__(self, folder: files.RunFolder) -> None:
        self.folder = folder

    @classmethod
    def open(cls, run: str | os.PathLike[str], store: str | None = None) -> "Run":
        """`run` is a run folder, or an id, the start of one, `latest` or `latest:NAME` in `store`."""
        return cls(files.find_run(os.fspath(run), store))

    def __repr__(self) -> str:
        return f"Run({self.folder.url!r})"

    @property
    def summary(self) -> dict[str, Any]:
        return self.folder.read_json(files.SUMMARY) | {"run_dir": self.folder.url}  # the folder may have been moved

    @property
    def costs(self) -> "pd.DataFrame":
        from gddist.runs.cost_log import read_costs

        frame: pd.DataFrame = read_costs(self.folder.read(files.COSTS)).to_pandas()
        return frame

    @cached_property
    def model(self) -> "FittedModel":
        from gddist.model.fitted import FittedModel

        if not self.folder.has(files.MODEL):
            summary = self.summary
            raise InvalidInput(
                f"The run at {self.folder.url} has no model: {summary.get('verdict') or summary['state']}."
            )
        return FittedModel.from_json(self.folder.read_json(files.MODEL))
