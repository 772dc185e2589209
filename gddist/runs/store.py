"""The run store: a folder for each run, on any fsspec filesystem. No file in it is ever seen half written."""

import datetime
import os
import posixpath
import re
import uuid
from typing import Any

from pydantic_core import from_json, to_json

from gddist.errors import GddistError, InvalidInput, listing
from gddist.paths import absolute, default_store, filesystem, is_url

FORMAT = 1
JOB, COSTS, MODEL, SUMMARY = "job.yaml", "costs.parquet", "model.json", "summary.json"
COEFFICIENTS, REPORT, COMPARISON = "coefficients.csv", "report.html", "comparison.html"


def json_bytes(value: Any) -> bytes:
    return to_json(value, indent=2, inf_nan_mode="null") + b"\n"


class RunFolder:
    def __init__(self, url: str) -> None:
        self.url = url
        self.run_id = posixpath.basename(url)
        self._fs, self._path = filesystem(url)

    def has(self, name: str) -> bool:
        return bool(self._fs.isfile(f"{self._path}/{name}"))

    def read(self, name: str) -> bytes:
        try:
            return bytes(self._fs.cat_file(f"{self._path}/{name}"))
        except OSError as error:
            raise InvalidInput(f"Can't read {self.url}/{name}: {error.strerror or 'not found'}.") from None

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            saved: dict[str, Any] = from_json(self.read(name))
            newer = saved["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            raise InvalidInput(f"{self.url}/{name} is damaged, or was not written by gddist.") from None
        if newer:
            raise InvalidInput(
                f"{self.url}/{name} has format {saved['format']}, newer than this gddist reads. Upgrade it."
            )
        return saved

    def write(self, name: str, content: bytes, create_only: bool = False) -> None:
        path = f"{self._path}/{name}"
        try:
            self._fs.makedirs(self._path, exist_ok=True)
            if is_url(self.url):  # an object appears whole or not at all
                self._fs.pipe_file(path, content, mode="create" if create_only else "overwrite")
            else:
                _write_locally(path, content, create_only)
        except OSError as error:
            if create_only and self.has(name):
                raise FileExistsError(path) from None
            raise GddistError(f"Can't write {self.url}/{name}: {error.strerror or error}.") from None


def _write_locally(path: str, content: bytes, create_only: bool) -> None:
    draft = f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}"
    try:
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.link if create_only else os.replace)(draft, path)
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def check_writable(store: str) -> None:
    """Before the work, not after it."""
    existing = store
    while not is_url(store) and not os.path.exists(existing):
        existing = os.path.dirname(existing)
    filesystem(store)
    if not is_url(store) and not (os.path.isdir(existing) and os.access(existing, os.W_OK)):
        raise InvalidInput(f"output: {existing} is not a folder that can be written to. Choose another run store.")


def new_run(store: str, name: str, job_text: str) -> RunFolder:
    """Ids sort by time. Writing the job claims one, so no run ever overwrites another."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "job"
    while True:
        folder = RunFolder(f"{store}/{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S-%f}-{slug}")
        try:
            folder.write(JOB, job_text.encode(), create_only=True)
        except FileExistsError:
            continue
        return folder


def find_run(run: str, store: str | None = None) -> RunFolder:
    """`run` is a folder, an id, the start of one, `latest` or `latest:NAME`."""
    if (folder := RunFolder(absolute(run))).has(SUMMARY):
        return folder
    store = default_store(store)
    fs, root = filesystem(store)
    ids = (
        sorted((posixpath.basename(path.rstrip("/")) for path in fs.ls(root, detail=False)), reverse=True)
        if fs.isdir(root)
        else []
    )
    latest, colon, name = run.partition(":")
    wanted = (
        ids if latest == "latest" else [run] if run in ids else [run_id for run_id in ids if run_id.startswith(run)]
    )
    folders = (folder for run_id in wanted if (folder := RunFolder(f"{store}/{run_id}")).has(SUMMARY))
    if latest == "latest" and colon:
        folders = (f for f in folders if (s := f.read_json(SUMMARY))["name"] == name and s["state"] == "succeeded")
    if not (found := next(folders, None)):
        raise InvalidInput(f"There is no run {run!r}, as a folder or in the store {store}. Check it, or give --store.")
    if latest != "latest" and next(folders, None):
        raise InvalidInput(f"More than one run starts with {run!r}: {listing(wanted, 3)}. Give more of the id.")
    return found
