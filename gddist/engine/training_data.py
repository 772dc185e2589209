"""Rows that have been loaded onto an executor."""

from dataclasses import dataclass

from gddist.engine.loading import Dataset
from gddist.execution.executor import Executor


@dataclass
class TrainingData:
    """A job's loaded rows, and how many times all of them have been read."""

    executor: Executor
    dataset: Dataset
    passes: int = 0
