"""Recognises the folders whose Parquet files are not all current rows, because a log says which are."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress

from gddist.sources.parquet.folders import Folders

_LOG_FOLDERS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream (_spark_metadata)",
}


def find_table(folders: Folders, data_folders: Iterable[str]) -> tuple[str, str] | None:
    """The first such folder that is or holds one of `data_folders`, and what it is."""
    seen: set[str] = set()
    for data_folder in sorted(data_folders):
        with suppress(PermissionError):  # a file may be readable in a folder that isn't
            if any(name.startswith("_committed_") for name in _names_beside_data(folders, data_folder)):
                return data_folder, "a table with a Databricks commit log (_committed_*)"
        folder = data_folder
        while folder and folder not in seen:
            seen.add(folder)
            with suppress(PermissionError):
                if found := _format_of(folders, folder):
                    return folder, found
            folder = posixpath.dirname(folder)
    return None


def _names_beside_data(folders: Folders, folder: str) -> Iterable[str]:
    with suppress(FileNotFoundError):  # some filesystems have no folders
        return folders.entries(folder)
    return ()


def _format_of(folders: Folders, folder: str) -> str | None:
    def has(name: str) -> bool:
        """A folder above the data may be too large to list."""
        if folders.is_listed(folder):
            return name in folders.entries(folder)
        info = folders.info(posixpath.join(folder, name))
        return info is not None and info["type"] == "directory"

    for name, description in _LOG_FOLDERS.items():
        if has(name):
            return description
    if has("metadata") and any(
        ".metadata.json" in name for name in _names_beside_data(folders, posixpath.join(folder, "metadata"))
    ):
        return "an Iceberg table"
    return None
