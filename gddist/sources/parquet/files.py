"""Which files a path means."""

import fnmatch
import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gddist.core.errors import InvalidInput
from gddist.core.paths import filesystem, is_lasting, sibling_url, storage_errors
from gddist.sources.parquet.folders import Folders, Info
from gddist.sources.parquet.partitions import partitions_in
from gddist.sources.parquet.table_formats import find_table

PREDICTIONS_MARKER = "_gddist_predictions"  # an empty file, or Polars would not read the folder


@dataclass(frozen=True)
class DataFile:
    url: str
    size: int
    version: str
    identity: str  # the same for every link to the file
    partitions: dict[str, str | None]
    outer_partitions: frozenset[str]  # those named in the path that the user gave, so the same for all its files
    named: bool  # given by its own name, not found in a folder
    linked: bool  # reached through a link below the path that the user gave
    is_prediction: bool  # in a folder that `predict` wrote, below the path that the user gave

    @property
    def should_be_parquet(self) -> bool:
        name = posixpath.basename(self.url).lower()
        return self.named or "parq" in name or name.endswith(".pq") or "." not in name


def version_of(info: Info) -> str:
    """Changes when the file does. Some servers quote an ETag in one answer and not in another."""
    return str([info[key] for key in ("size", "mtime", "ETag", "etag", "generation") if key in info]).replace('"', "")


def find_files(paths: Sequence[str], key: str) -> tuple[list[DataFile], dict[str, list[str]]]:
    """The files under `paths`, sorted by path, and by reason the URLs passed over. `key` names the setting."""
    found: dict[str, DataFile] = {}
    listings: dict[object, Folders] = {}
    for url in paths:
        fs, path = filesystem(url)
        with storage_errors(f"list {key},", url, InvalidInput):
            try:
                files = _Search(url, listings.setdefault(fs, Folders(fs))).files(path)
            except OSError as error:
                if not (error.filename and is_lasting(error)):
                    raise
                raise InvalidInput(f"{key}: can't read {error.filename}: {error.strerror}.") from None
        if not files:
            raise InvalidInput(f"{key}: there are no files at {url}. Give a Parquet file, a folder or a glob.")
        found |= {file.url: file for file in files}
    files = [found[url] for url in sorted(found)]
    data = [file for file in files if not file.is_prediction] or files
    unique = _without_repeats(data)
    passed_over = {"of gddist's predictions": _others(files, data), "reached again by a link": _others(data, unique)}
    return unique, passed_over


def _others(files: list[DataFile], kept: list[DataFile]) -> list[str]:
    return sorted({file.url for file in files} - {file.url for file in kept})


def _without_repeats(files: list[DataFile]) -> list[DataFile]:
    """Stores such as DVC link equal files to one copy, so links from different partitions are different rows."""
    direct = {file.identity for file in files if not file.linked}
    first: dict[tuple[str, str], DataFile] = {}
    for file in files:
        if not (file.linked and file.identity in direct):
            inner = {name: text for name, text in file.partitions.items() if name not in file.outer_partitions}
            first.setdefault((file.identity, str(inner)), file)
    return list(first.values())


class _Search:
    """For the files of one path."""

    def __init__(self, url: str, folders: Folders) -> None:
        self._url, self._folders = url, folders

    def files(self, path: str) -> list[DataFile]:
        root, pattern, info = path, list[str](), self._folders.info(path)
        while info is None and glob.has_magic(root):  # a folder's real name may hold brackets
            root, part = posixpath.split(root)
            pattern, info = [part, *pattern], self._folders.info(root)
        if info is None:
            return []
        if info["type"] == "file":
            found = {} if pattern else {root: info}
        else:
            found = dict(self._matches(root, pattern, (self._folders.real(root),)))
        by_folder = defaultdict[str, list[str]](list)
        for file in found:
            by_folder[posixpath.dirname(file)].append(file)
        links = (posixpath.dirname(self._folders.real(file)) for file, entry in found.items() if entry.get("islink"))
        self._refuse_tables({*by_folder, *map(self._folders.real, by_folder), *links})
        return [file for folder, paths in by_folder.items() for file in self._described(root, folder, paths, found)]

    def _matches(self, folder: str, pattern: list[str], above: tuple[str, ...]) -> Iterator[tuple[str, Info]]:
        """The files that match, and all those in the folders that match. `above` has the real folders on the way."""
        folders = self._folders
        reaches_everything = not pattern or (pattern[0] in ("*", "**") and len(pattern) > 1)
        if reaches_everything and not folders.is_listed(folder):
            folders.list_tree(folder)
        if self._is_run_folder(folder):
            return
        part, *rest = pattern or ["*"]
        if part == "**":
            yield from self._matches(folder, rest, above)
            part, rest = "*", pattern
        for name, info in folders.entries(folder).items():
            if _is_hidden(name) or not (name == part or fnmatch.fnmatchcase(name, part)):
                continue
            path = posixpath.join(folder, name)
            if info.get("islink"):
                info = folders.fs.info(path)
            if info["type"] == "file" and not rest:
                yield path, info
            elif info["type"] == "directory" and (real := folders.real(path)) not in above:
                yield from self._matches(path, rest, (*above, real))

    def _is_run_folder(self, folder: str) -> bool:
        entries = self._folders.entries(folder)
        if entries.get("_state", {}).get("type") == "directory":
            return any(name.startswith("attempt-") for name in self._folders.entries(f"{folder}/_state"))
        if {"job.yaml", "summary.json"} <= entries.keys():  # a copy may lack the hidden folder
            summary = self._folders.fs.cat_file(f"{folder}/summary.json")
            return b'"run_id"' in summary and b'"attempt"' in summary
        return False

    def _refuse_tables(self, data_folders: set[str]) -> None:
        if table := find_table(self._folders, data_folders):
            folder, description = table
            raise InvalidInput(
                f"{sibling_url(self._url, folder)} is {description}, whose files also hold rows that were deleted, "
                f"replaced or never committed. To read {self._url}, export the current rows as plain Parquet."
            )

    def _described(self, root: str, folder: str, paths: list[str], infos: dict[str, Info]) -> Iterator[DataFile]:
        folders, below_root = self._folders, folder[len(root) :]
        partitions = partitions_in(f"{folder}/")
        outer = frozenset(partitions.keys() - partitions_in(f"{below_root}/").keys())
        real_folder = folders.real(folder)
        linked = bool(below_root) and real_folder != folders.real(root) + below_root
        predictions = bool(below_root) and PREDICTIONS_MARKER in folders.entries(folder)
        for path in paths:
            info, url = infos[path], sibling_url(self._url, path)
            yield DataFile(
                url=url,
                size=info["size"],
                version=version_of(info),
                identity=_local_identity(path) if folders.is_local else url,
                partitions=partitions,
                outer_partitions=outer,
                named=path == root,
                linked=linked or bool(info.get("islink")),
                is_prediction=predictions,
            )


def _local_identity(path: str) -> str:
    """Some mounts give several files one inode number, so that counts only for a file with hard links."""
    status = os.stat(path)
    return f"inode {status.st_dev} {status.st_ino}" if status.st_nlink > 1 else os.path.realpath(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
