"""The runs in a store: naming a new one, listing them, and finding one."""

import datetime
import os
import posixpath
import re
from contextlib import suppress
from typing import NamedTuple

from gddist.core.errors import GddistError, InvalidInput
from gddist.core.messages import listing
from gddist.core.paths import absolute, default_store, filesystem, is_url, storage_errors
from gddist.runs import status
from gddist.runs.attempt import latest_lease
from gddist.runs.store import JOB, MODEL, STATE, SUMMARY, RunFolder
from gddist.runs.summary import Summary

_RUN_ID = re.compile(r"(?!latest(:|$))(?!.*::)[A-Za-z0-9][\w.:+=@-]{0,199}", re.ASCII)


def check_writable(store: str) -> None:
    """Refuses a local store that can't be written to, before any work is done."""
    existing = store
    while not is_url(store) and not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not is_url(store) and not (os.path.isdir(existing) and os.access(existing, os.W_OK)):
        raise InvalidInput(f"output: {existing} is not a folder that can be written to. Choose another run store.")


def new_folder(store: str, name: str) -> RunFolder:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "job"
    return RunFolder(f"{store}/{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S-%f}-{slug}")


def named_folder(store: str, run_id: str) -> RunFolder:
    if not _RUN_ID.fullmatch(run_id):
        raise InvalidInput(
            f"--run-id {run_id!r:.60} can't name a folder in the store. Start with a letter or digit, use at most 200 "
            "of those and _ . : + = @ -, and don't call it latest."
        )
    return RunFolder(f"{store}/{run_id}")


def _ids(store: str) -> list[str]:
    fs, root = filesystem(store)
    with storage_errors("list", store), suppress(FileNotFoundError):
        names = (posixpath.basename(path.rstrip("/")) for path in fs.ls(root, detail=False))
        return sorted(filter(_RUN_ID.fullmatch, names))
    return []


class StoreContents(NamedTuple):
    summaries: list[Summary]  # the oldest first
    unreadable: dict[str, GddistError]  # by run folder


def read_store(store: str | None = None) -> StoreContents:
    """Reads the summary of every run, and passes over whatever else the store holds."""
    store = default_store(store)
    (fs, root), found = filesystem(store), StoreContents([], {})
    ids = [run_id for run_id in _ids(store) if run_id != "lost+found"]
    with storage_errors("read", store):
        paths = [f"{root}/{run_id}/{SUMMARY}" for run_id in ids]
        contents = fs.cat_ranges(paths, None, None, on_error="return") if paths else []
    for run_id, content in zip(ids, contents, strict=True):
        folder = RunFolder(f"{store}/{run_id}")
        try:
            if summary := _summary_if_run(folder, content):
                found.summaries.append(summary | {"run_id": run_id})
        except GddistError as error:
            found.unreadable[folder.url] = error
    found.summaries.sort(key=lambda summary: summary["started"])
    return found


def _summary_if_run(folder: RunFolder, content: bytes | Exception) -> Summary | None:
    if isinstance(content, FileNotFoundError | NotADirectoryError):  # a run has a summary long before it has a model
        return status.read_summary(folder) if folder.has(MODEL) and folder.names(STATE) else None
    if isinstance(content, Exception):
        with storage_errors("read", f"{folder.url}/{SUMMARY}"):
            raise content
    try:
        return status.as_seen(status.parse_summary(content, folder), folder)
    except InvalidInput:
        if folder.names(STATE) or folder.has(JOB):
            raise
        return None


def _latest(store: str, name: str | None) -> str | None:
    """The id of the newest run, or of the newest accepted run of the job `name`. It never skips an unreadable one."""
    summaries, unreadable = read_store(store)
    fitting = (s for s in reversed(summaries) if name is None or (s["name"] == name and status.is_accepted(s)))
    newest = next(fitting, None)
    for url, error in unreadable.items():
        if _may_be_latest(RunFolder(url), name, newest["started"] if newest else ""):
            raise error
    return newest["run_id"] if newest else None


def _may_be_latest(folder: RunFolder, name: str | None, started: str) -> bool:
    """Whether a run with no readable summary may be the latest, going by its lease's job name and time."""
    with suppress(GddistError):
        if lease := latest_lease(folder):
            return name in (None, lease.request.job["name"]) and lease.driver["heartbeat"] > started
    return True


def find_run(run: str, store: str | None = None) -> RunFolder:
    """Finds a run, given its folder, its id, the start of one, `latest` or `latest:NAME`."""
    if (folder := RunFolder(absolute(run))).has(SUMMARY):
        return folder
    store = default_store(store)
    latest, colon, name = run.partition(":")
    if latest == "latest":
        wanted = [newest] if (newest := _latest(store, name if colon else None)) else []
    else:
        ids = _ids(store) if _RUN_ID.fullmatch(run) else []
        wanted = [run] if run in ids else [run_id for run_id in ids if run_id.startswith(run)]
    folders = (folder for run_id in wanted if (folder := RunFolder(f"{store}/{run_id}")).has(SUMMARY))
    if not (found := next(folders, None)):
        raise InvalidInput(f"There is no run {run!r}, as a folder or in the store {store}. Check it, or give --store.")
    if next(folders, None):
        raise InvalidInput(f"More than one run starts with {run!r}: {listing(wanted, 3)}. Give more of the id.")
    return found
