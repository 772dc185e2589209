"""Waits for a run, follows its log, and cancels it: all through the run store, so no cluster is needed."""

import time
from collections import deque
from collections.abc import Iterator

from gddist.core.paths import is_url
from gddist.progress import Progress
from gddist.runs import status, store
from gddist.runs.attempt import Attempt, Lease, latest_lease, request_cancel
from gddist.runs.journal import Journal, read_log
from gddist.runs.store import RunFolder
from gddist.runs.summary import Summary

POLL_SECONDS = 0.1


def _polls(folder: RunFolder) -> Iterator[Summary]:
    """Yields the summary again and again, until the run has ended or is lost."""
    pause = POLL_SECONDS / 2
    while (summary := status.read_summary(folder))["state"] in status.LIVE:
        yield summary
        time.sleep(pause := min(pause * 1.1, 2.0 if is_url(folder.url) else 0.25))
    yield summary


def wait(folder: RunFolder) -> Summary:
    return deque(_polls(folder), maxlen=1)[0]


def live_summary(folder: RunFolder, lease: Lease) -> Summary | None:
    """Waits for a summary as recent as the lease. None if its driver died before it wrote any."""
    while True:
        lost = status.is_lost(lease.driver)
        if folder.has(store.SUMMARY) and (summary := status.read_summary(folder))["attempt"] >= lease.number:
            return summary
        if lost or not latest_lease(folder):
            return None
        time.sleep(POLL_SECONDS)


def log_lines(folder: RunFolder, follow: bool = False) -> Iterator[str]:
    """Yields the log's lines, and with `follow` those that are added until the run ends."""
    lines, damage = read_log(folder)
    yield from lines
    if follow:
        for _ in _polls(folder):
            shown = set(lines)  # a very long log loses its first lines, so they can't be counted off
            lines, damage = read_log(folder)
            yield from (line for line in lines if line not in shown)
    if damage:
        raise damage


def cancel(folder: RunFolder) -> Summary:
    """Asks the run to stop, and returns its summary once it has ended, one way or another."""
    while lease := latest_lease(folder):
        summary = live_summary(folder, lease)
        if summary and summary["state"] not in (*status.LIVE, "lost"):
            break
        request_cancel(folder, lease.request)
        if summary and summary["state"] in status.LIVE:
            wait(folder)
        elif attempt := Attempt.claim(folder, lease.number + 1, lease.request):  # no driver is there to hear it
            Journal(attempt, Progress()).end_unstarted("cancelled")
    return status.read_summary(folder)
