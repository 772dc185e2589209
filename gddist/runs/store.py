"""A run's folder, on any fsspec filesystem. No file in it is ever seen half written."""

import errno
import glob
import os
import posixpath
import random
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import from_json, to_json

from gddist.core.errors import GddistError, InvalidInput, StorageError
from gddist.core.paths import filesystem, is_url, storage_errors
from gddist.runs.damage import damaged, has_shape, parsing

FORMAT = 2
JOB, COSTS, MODEL, SUMMARY = "job.yaml", "costs.parquet", "model.json", "summary.json"
COEFFICIENTS, REPORT, COMPARISON, LOG = "coefficients.csv", "report.html", "comparison.html", "log.txt"
STATE = "_state"  # the underscore keeps readers of Parquet out
CHECKPOINT, INPUTS = f"{STATE}/checkpoint.npz", f"{STATE}/inputs.json"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


def json_bytes(value: Any) -> bytes:
    return to_json(value, indent=2, inf_nan_mode="null") + b"\n"


def parse_json(content: bytes, url: str, shape: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Parses a stored file, and checks its format and its `shape`, which is as for `has_shape`."""
    with parsing(url):
        saved: dict[str, Any] = from_json(content)
        if saved["format"] > FORMAT:
            raise InvalidInput(f"{url} has format {saved['format']}, newer than this gddist reads. Upgrade it.")
    if not has_shape(saved, shape or {}):
        raise damaged(url)
    return saved


class RunFolder:
    def __init__(self, url: str) -> None:
        self.url = url
        self.run_id = posixpath.basename(url)
        self._fs, self._path = filesystem(url)

    def has(self, name: str) -> bool:
        # On S3, `isfile` would answer no when the store is out of reach.
        with storage_errors("read", f"{self.url}/{name}"), suppress(FileNotFoundError, NotADirectoryError):
            return bool(self._fs.info(f"{self._path}/{name}")["type"] == "file")
        return False

    def read_if_there(self, name: str) -> bytes | None:
        with storage_errors("read", f"{self.url}/{name}"), suppress(FileNotFoundError, NotADirectoryError):
            return bytes(self._fs.cat_file(f"{self._path}/{name}"))
        return None

    def read(self, name: str) -> bytes:
        if (content := self.read_if_there(name)) is None:
            raise InvalidInput(f"Can't read {self.url}/{name}: not found.")
        return content

    def read_json(self, name: str, shape: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return parse_json(self.read(name), f"{self.url}/{name}", shape)

    def names(self, folder: str) -> list[str]:
        with storage_errors("list", f"{self.url}/{folder}"), suppress(FileNotFoundError, NotADirectoryError):
            paths = self._fs.ls(f"{self._path}/{folder}", detail=False)
            return sorted(posixpath.basename(path.rstrip("/")) for path in paths)
        return []

    def write(self, name: str, content: bytes, kind: type[GddistError] = StorageError) -> None:
        with storage_errors("write", f"{self.url}/{name}", kind):
            self._write(f"{self._path}/{name}", content, create_only=False)

    def create(self, name: str, content: bytes) -> bool:
        """Writes a new file. False if it exists: of several that try at once, one wins."""
        with storage_errors("write", f"{self.url}/{name}"):
            try:
                self._write(f"{self._path}/{name}", content, create_only=True)
            except OSError:  # S3's loser may get any error, and so may a winner whose answer was lost
                if (found := self.read_if_there(name)) is None:
                    raise
                return found == content
        return True

    def _write(self, path: str, content: bytes, create_only: bool) -> None:
        if is_url(self.url):  # an object appears whole or not at all
            self._fs.pipe_file(path, content, mode="create" if create_only else "overwrite")
            return
        os.makedirs(posixpath.dirname(path), exist_ok=True)
        if create_only:
            _create_file(path, content)
            return
        with _temporary_file(path, content) as temporary:
            os.replace(temporary, path)

    def move(self, source: str, name: str) -> None:
        """Renames `source` to `name`. It fails if `source` has been removed."""
        paths = f"{self._path}/{source}", f"{self._path}/{name}"
        with storage_errors("write", f"{self.url}/{name}"):
            if is_url(self.url):
                self._fs.cp_file(*paths)
                self._fs.rm_file(paths[0])
            else:
                os.replace(*paths)

    def remove(self, *names: str) -> None:
        for name in names:
            with storage_errors("remove", f"{self.url}/{name}"), suppress(FileNotFoundError):
                self._fs.rm_file(f"{self._path}/{name}")

    def discard(self) -> None:
        with storage_errors("remove", self.url):
            self._fs.rm(self._path, recursive=True)


@contextmanager
def _temporary_file(path: str, content: bytes) -> Iterator[str]:
    temporary = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        with open(temporary, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        with suppress(FileNotFoundError):
            os.remove(temporary)


def _create_file(path: str, content: bytes) -> None:
    """Creates a whole file at once. Raises FileExistsError for all but one of those that try."""
    while True:
        with _temporary_file(path, content) as temporary:
            try:
                return os.link(temporary, path)
            except FileNotFoundError:  # a rival has removed the temporary file
                pass
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                if _rename_if_first(temporary, path):
                    return None
        time.sleep(random.uniform(0, 0.05))


def _rename_if_first(temporary: str, path: str) -> bool:
    """Renames `temporary` to `path` unless that exists. False if a rival has removed `temporary`.

    Of any two rivals, the later to look either removes the other's temporary file or finds `path`. So there is no lock
    for a killed process to leave behind.
    """
    for rival in set(glob.glob(f"{glob.escape(path)}.*.tmp")) - {temporary}:
        with suppress(FileNotFoundError):
            os.remove(rival)
    if os.path.exists(path):
        raise FileExistsError(path)
    with suppress(FileNotFoundError):
        os.replace(temporary, path)
        return True
    return False
