"""A driver's account of its run: the summary and the log, published with a heartbeat that also hears of a cancel."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import cast

from gddist.core import environment
from gddist.core.errors import Cancelled, GddistError, InvalidInput, StorageError, Superseded
from gddist.core.notices import Notice
from gddist.core.paths import is_url
from gddist.fit.summary import FitSummary
from gddist.progress import LineProgress, Progress
from gddist.runs import status, store
from gddist.runs.attempt import Attempt
from gddist.runs.damage import damaged
from gddist.runs.summary import NoticeSummary, Summary, first_summary

_BEAT_SECONDS, _REMOTE_BEAT_SECONDS, _BEATS_PER_TIMEOUT = 1.0, 3.0, 6
_GRACE_SECONDS = 5.0  # for a round to end, so that a checkpoint can be taken
_MOST_LINES = 20_000
_KEPT_ON_RESUME = ("started", "iterations", "cost", "passes", "rows", "checkpoint", "layout", "storage_failures")


def read_log(folder: store.RunFolder) -> tuple[list[str], InvalidInput | None]:
    """The lines that can be read, and the error for a log that is damaged."""
    if (content := folder.read_if_there(store.LOG)) is None:
        return [], None
    text = content.decode(errors="replace")
    whole = text.endswith("\n") and text.encode() == content
    return text.splitlines(), None if whole else damaged(f"{folder.url}/{store.LOG}", "Some of its lines are lost.")


class Journal:
    def __init__(self, attempt: Attempt, progress: Progress) -> None:
        self.attempt, folder, job = attempt, attempt.folder, attempt.request.job
        resumed = attempt.number > 1
        earlier: Summary = status.written_summary(folder) if resumed and folder.has(store.SUMMARY) else {}
        self._lines, damage = read_log(folder) if resumed else ([], None)
        self._published_lines = len(self._lines)
        self._audience = progress, LineProgress(lambda line: self._lines.append(f"{status.now()[:19]}Z {line}"))
        kept = cast(Summary, {key: value for key, value in earlier.items() if key in _KEPT_ON_RESUME})
        self._summary: Summary = {**first_summary(folder, job, status.now()), **kept}
        self._latest: tuple[int, float, int] | None = None
        self._publishing, self._ended = threading.Lock(), threading.Event()
        self._stop_at = 0.0
        self.stop_reason: BaseException | None = None
        self.interrupts: list[Callable[[], None]] = []  # end whatever the driver is waiting for
        if damage:
            self.event(str(damage))

    @property
    def summary(self) -> Summary:
        summary: Summary = {**self._summary, "attempt": self.attempt.number, "driver": self.attempt.heartbeat()}
        if self._latest and summary["verdict"] is None:
            summary["iterations"], summary["cost"], summary["passes"] = self._latest
        return summary

    def update(self, values: Summary | FitSummary) -> None:
        # A new dict, since the heartbeat may be reading the old.
        self._summary = cast(Summary, {**self._summary, **values})

    @contextmanager
    def phase(self, name: str, detail: str = "") -> Iterator[None]:
        self.check()
        self.update({"phase": name})
        for progress in self._audience:
            progress.phase(name, detail)
        started = time.perf_counter()
        try:
            yield
        finally:
            self.update({"seconds": self._summary["seconds"] | {name: round(time.perf_counter() - started, 4)}})

    def notices(self, notices: list[Notice]) -> None:
        self.update({"notices": self._summary["notices"] + [cast(NoticeSummary, asdict(notice)) for notice in notices]})
        for notice in notices:
            for progress in self._audience:
                progress.notice(notice)

    def event(self, text: str) -> None:
        for progress in self._audience:
            progress.event(text)

    def iteration(
        self, candidate: int, iteration: int, cost: float, validation_cost: float, passes: int, seconds: float
    ) -> None:
        self._latest = iteration, cost, passes
        for progress in self._audience:
            progress.iteration(candidate, iteration, cost, validation_cost, seconds)

    @property
    def has_work_to_save(self) -> bool:
        return self._summary["phase"] in ("train", "judge", None)

    def stop(self, reason: BaseException) -> None:
        """Safe in a signal handler."""
        if not self.stop_reason:
            self._stop_at = time.monotonic() + _GRACE_SECONDS * self.has_work_to_save
            self.stop_reason = reason

    def check(self) -> None:
        if self.stop_reason:
            raise self.stop_reason

    def publish(self, files: Mapping[str, bytes] | None = None) -> None:
        """The summary goes last, so a run that says it has ended is whole."""
        with self._publishing:
            lines = len(self._lines)
            text = "".join(f"{line}\n" for line in self._lines[:lines][-_MOST_LINES:])
            log = {store.LOG: text.encode()} if lines > self._published_lines else {}
            self.attempt.publish({**(files or {}), **log, store.SUMMARY: store.json_bytes(self.summary)})
            self._published_lines = lines

    def insist(self, files: Mapping[str, bytes]) -> None:
        """Waits out a passing storage error."""
        pause, deadline = 0.025, time.monotonic() + environment.timeout() / 2
        while True:
            try:
                return self.publish(files)
            except StorageError:
                if time.monotonic() + (pause := 2 * pause) > deadline:
                    raise
                time.sleep(pause)

    def mark_ended(self, state: str) -> None:
        """The terminal shows the end in its own way, so only the log is told."""
        self.update({"state": state, "phase": None, "ended": status.now()})
        reason = self._summary["error"] or self._summary["evidence"] or "it can be resumed."
        self._audience[1].event(f"{state}: {reason}")

    def end_unstarted(self, state: str, error: str | None = None) -> None:
        self.update({"error": error})
        self.mark_ended(state)
        self.insist({})

    @contextmanager
    def beating(self, check_host: Callable[[], None] = lambda: None) -> Iterator[None]:
        """`check_host` raises if whatever runs this driver is going away."""
        thread = threading.Thread(target=self._beat, args=[check_host], name="gddist-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join()

    def _beat(self, check_host: Callable[[], None]) -> None:
        usual = _REMOTE_BEAT_SECONDS if is_url(self.attempt.folder.url) else _BEAT_SECONDS
        failing = False
        while not self._ended.wait(min(usual, environment.timeout() / _BEATS_PER_TIMEOUT)):
            try:
                check_host()
                if self.attempt.cancel_requested():
                    self.stop(Cancelled())
                self.publish()
                failing = False
            except StorageError as error:
                if not failing:
                    self.event(f"{error} The run goes on, and will try again.")
                failing = True
            except GddistError as error:
                self.stop(error)
            if self.stop_reason and (time.monotonic() >= self._stop_at or isinstance(self.stop_reason, Superseded)):
                for interrupt in self.interrupts:
                    interrupt()
