"""Runs several computations side by side, so that the passes which they ask for are made as one."""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from gddist.engine.passes import SumRequest
from gddist.engine.training_data import TrainingData

Result = TypeVar("Result")


class _Waiting(NamedTuple):
    request: SumRequest
    sample: bool
    answer: Future[Any]


class Lockstep:
    """Each computation has a thread, and a subset of its own to hold out. A pass starts once all wait or have ended."""

    def __init__(self, data: TrainingData) -> None:
        self._data = data
        self._events: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()  # None: a computation has ended

    def without(self, fold: int) -> TrainingData:
        """The rows for one computation. It may make passes only within `run`."""
        return self._data.without(fold, self._ask)

    def _ask(self, request: SumRequest, sample: bool) -> Any:
        self._events.put(waiting := _Waiting(request, sample, Future()))
        return waiting.answer.result()

    def run(self, computations: Sequence[Callable[[], Result]]) -> list[Result]:
        with ThreadPoolExecutor(len(computations), "gddist-fold") as pool:
            futures = [pool.submit(computation) for computation in computations]
            for future in futures:
                future.add_done_callback(lambda _: self._events.put(None))
            waiting: list[_Waiting] = []
            try:
                self._serve(len(futures), waiting)
            except BaseException as error:
                self._refuse(futures, waiting, error)
                raise
        return [future.result() for future in futures]

    def _serve(self, running: int, waiting: list[_Waiting]) -> None:
        while running:
            if event := self._events.get():
                waiting.append(event)
            else:
                running -= 1
            if waiting and len(waiting) == running:
                # Those at work on the sample catch up first, so that the others' pass isn't made twice.
                sample = any(one.sample for one in waiting)
                served = sorted((one for one in waiting if one.sample == sample), key=lambda one: one.request.held_out)
                totals = self._data.totals([one.request for one in served], sample)
                waiting[:] = [one for one in waiting if one.sample != sample]
                for one, total in zip(served, totals, strict=True):
                    one.answer.set_result(total)

    def _refuse(self, futures: Sequence[Future[Any]], waiting: list[_Waiting], error: BaseException) -> None:
        """Ends every computation at its next pass."""
        for one in waiting:
            one.answer.set_exception(error)
        while not all(future.done() for future in futures):
            if event := self._events.get():
                event.answer.set_exception(error)
