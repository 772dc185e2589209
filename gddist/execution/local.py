"""Runs a job's work on threads in this process."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate

from gddist.execution.executor import Layout, P, Result, Sum
from gddist.execution.workspace import Workspace


class LocalExecutor:
    """An executor with one partition, whose work is called directly."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self.threads, self.layout = workspace, [workspace.threads], Layout([workspace.threads])
        self.interrupt, self.close = workspace.interrupt, workspace.close

    def each(
        self, work: Callable[Concatenate[Workspace, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> list[Result]:
        return [work(self._workspace, *args, **kwargs)]

    def assign(self, work: Callable[..., Result], parts: Sequence[Any], *args: Any) -> list[Result]:
        return [work(self._workspace, parts[0], *args)]

    def total(
        self, work: Callable[Concatenate[Workspace, P], Sum | None], *args: P.args, **kwargs: P.kwargs
    ) -> Sum | None:
        return work(self._workspace, *args, **kwargs)
