"""Which files a path means, and the Hive partitions in their folders' names."""

import glob
import itertools
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from gddist.errors import InvalidInput
from gddist.paths import filesystem, sibling_url, storage_errors

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = re.compile(r"/(?:(?P<Delta>_delta_log)|(?P<Hudi>\.hoodie)|(?P<Iceberg>metadata(?=/.*\.metadata\.json)))/")
_RUN_FOLDER_FILES = ("costs.parquet", "job.yaml")


@dataclass(frozen=True)
class DataFile:
    url: str
    size: int
    version: str
    partitions: dict[str, str | None]
    outer_partitions: frozenset[str]  # those named in the path that the user gave, so the same for all its files
    named: bool  # given by its own name, not found in a folder

    @property
    def should_be_parquet(self) -> bool:
        name = posixpath.basename(self.url).lower()
        return self.named or "parq" in name or name.endswith(".pq") or "." not in name


def version_of(info: dict[str, Any]) -> str:
    """Changes when the file does."""
    return str([info[key] for key in ("size", "mtime", "ETag", "etag", "generation") if key in info])


def find_files(paths: Sequence[str], key: str, leave_out: Sequence[str] = ()) -> list[DataFile]:
    """The files under `paths`, sorted by path, but for those under `leave_out`. `key` names the setting."""
    found: dict[str, DataFile] = {}
    for url in paths:
        with storage_errors(f"list {key},", url, InvalidInput):
            files = _list(url)
        if not files:
            raise InvalidInput(f"{key}: there are no files at {url}. Give a Parquet file, a folder or a glob.")
        inner = tuple(f"{folder}/" for folder in leave_out if not f"{url}/".startswith(f"{folder}/"))
        found |= {file.url: file for file in files if not file.url.startswith(inner)}
    return [found[url] for url in sorted(found)]


def _list(url: str) -> list[DataFile]:
    fs, root = filesystem(url)
    if fs.isfile(root):
        return [_data_file(url, root, fs.info(root), root)]
    if glob.has_magic(root) and not fs.isdir(root):
        root, pattern = _split_glob(fs, root)
        _check_folders(fs, root, pattern)
        matches = fs.glob(f"{glob.escape(root)}/{pattern}", detail=True)
        infos = _expand(fs, {path: info for path, info in matches.items() if not _is_hidden(path, root)})
    else:
        _check_folders(fs, root)
        infos = _expand(fs, fs.find(root, detail=True))
        _refuse_table_formats(url, root, infos)
    job, log = ({posixpath.dirname(p) for p in infos if p.endswith(f"/{name}")} for name in _RUN_FOLDER_FILES)
    run_folders = job & log
    return [
        _data_file(url, path, info, root)
        for path, info in infos.items()
        if not _is_hidden(path, root) and posixpath.dirname(path) not in run_folders
    ]


def _split_glob(fs: Any, path: str) -> tuple[str, str]:
    """The deepest folder that is meant literally (its name may hold brackets), and the pattern below it."""
    folder = posixpath.dirname(path)
    while glob.has_magic(folder) and not fs.isdir(folder):
        folder = posixpath.dirname(folder)
    return folder, path[len(folder) :].lstrip("/")


def _check_folders(fs: Any, root: str, pattern: str = "**/*") -> None:
    """A listing passes over a folder that it can't read, and its rows would be left out without a word."""
    parts = pattern.split("/") if "file" in fs.protocol else []
    for depth in range(len(parts)):
        for folder in glob.glob("/".join([glob.escape(root), *parts[:depth], ""]), recursive=True):
            if not _is_hidden(folder, root) and not os.access(folder, os.R_OK | os.X_OK):
                raise InvalidInput(f"Can't read the folder {folder.rstrip('/')}: permission denied.")


def _expand(fs: Any, infos: dict[str, Any]) -> dict[str, Any]:
    """Replaces each folder, and each link to one, with its files."""
    files: dict[str, Any] = {}
    for path, info in infos.items():
        target = fs.info(path) if info.get("islink") else info
        if target["type"] == "directory":
            _check_folders(fs, path)
            files |= _expand(fs, fs.find(path, detail=True))
        elif target["type"] == "file":
            files[path] = target
    return files


def _is_hidden(path: str, root: str) -> bool:
    parts = path[len(root) :].split("/")
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in parts)


def _refuse_table_formats(url: str, root: str, infos: dict[str, Any]) -> None:
    for path in infos:
        if log := _TABLE_LOGS.search(path[len(root) :]):
            raise InvalidInput(
                f"{url} holds a {log.lastgroup} table, whose folder also keeps deleted and replaced rows. "
                "Export the current version as plain Parquet, or list its current files."
            )


def _data_file(url: str, path: str, info: dict[str, Any], root: str) -> DataFile:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    partitions = {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}
    inner = {unquote(folder.partition("=")[0]) for folder in path[len(root) :].split("/")}
    outer = frozenset(itertools.filterfalse(inner.__contains__, partitions))
    return DataFile(sibling_url(url, path), info["size"], version_of(info), partitions, outer, path == root)
