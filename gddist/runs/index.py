"""The runs in a store: naming a new one, listing them, and finding one."""

import datetime
import os
import posixpath
import re
from contextlib import suppress
from typing import Any

from gddist.errors import InvalidInput, listing
from gddist.paths import absolute, default_store, filesystem, is_url, storage_errors
from gddist.runs.status import as_seen
from gddist.runs.store import SUMMARY, RunFolder, parse_json

_RUN_ID = re.compile(r"(?!latest(:|$))(?!.*::)[A-Za-z0-9][\w.:+=@-]{0,199}", re.ASCII)


def check_writable(store: str) -> None:
    """Before the work, not after it."""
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


def list_runs(store: str | None = None) -> list[dict[str, Any]]:
    """Their summaries, the oldest first. Whatever else the store holds is passed over.

    A run that can't be read is an error, or `latest` would quietly mean an older one.
    """
    store = default_store(store)
    (fs, root), ids, found = filesystem(store), _ids(store), []
    paths = [f"{root}/{run_id}/{SUMMARY}" for run_id in ids]
    with storage_errors("read", store):
        contents = fs.cat_ranges(paths, None, None, on_error="return") if paths else []
        for run_id, content in zip(ids, contents, strict=True):
            if isinstance(content, FileNotFoundError | NotADirectoryError) or run_id == "lost+found":
                continue
            if isinstance(content, Exception):
                raise content
            if b'"attempt"' in content:
                folder = RunFolder(f"{store}/{run_id}")
                found.append(as_seen(parse_json(content, f"{folder.url}/{SUMMARY}"), folder) | {"run_id": run_id})
    return sorted(found, key=lambda summary: summary["started"])


def find_run(run: str, store: str | None = None) -> RunFolder:
    """`run` is a folder, an id, the start of one, `latest` or `latest:NAME`."""
    if (folder := RunFolder(absolute(run))).has(SUMMARY):
        return folder
    store = default_store(store)
    latest, colon, name = run.partition(":")
    if latest == "latest":
        summaries = [s for s in list_runs(store) if not colon or (s["name"] == name and s["state"] == "succeeded")]
        wanted = [summary["run_id"] for summary in summaries[-1:]]
    else:
        ids = _ids(store) if _RUN_ID.fullmatch(run) else []
        wanted = [run] if run in ids else [run_id for run_id in ids if run_id.startswith(run)]
    folders = (folder for run_id in wanted if (folder := RunFolder(f"{store}/{run_id}")).has(SUMMARY))
    if not (found := next(folders, None)):
        raise InvalidInput(f"There is no run {run!r}, as a folder or in the store {store}. Check it, or give --store.")
    if next(folders, None):
        raise InvalidInput(f"More than one run starts with {run!r}: {listing(wanted, 3)}. Give more of the id.")
    return found
