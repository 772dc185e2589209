"""Lists folders on any filesystem. Unlike fsspec's `find` and `glob`, it never passes over one that it can't read."""

import os
import posixpath
from collections import defaultdict
from typing import Any

from gddist.core.paths import is_lasting

Info = dict[str, Any]  # as fsspec gives it


class Folders:
    """Each is listed once."""

    def __init__(self, fs: Any) -> None:
        self.fs, self.is_local = fs, "file" in fs.protocol
        self._entries: dict[str, dict[str, Info]] = {}

    def info(self, path: str) -> Info | None:
        """None if nothing is there. fsspec's `exists` and `isfile` also say that of a store that doesn't answer."""
        try:
            found: Info = self.fs.info(path)
        except (FileNotFoundError, NotADirectoryError) as error:
            if not is_lasting(error):
                raise
            return None
        return found

    def is_listed(self, folder: str) -> bool:
        return folder in self._entries

    def entries(self, folder: str) -> dict[str, Info]:
        """By name."""
        if folder not in self._entries:
            self._entries[folder] = {
                posixpath.basename(path): info
                for info in self.fs.ls(folder, detail=True)
                if (path := info["name"].rstrip("/")) != folder.rstrip("/")
            }
        return self._entries[folder]

    def list_tree(self, root: str) -> None:
        """Lists all that is below `root` at once, on an object store, where each folder would cost a request."""
        if not self.fs.async_impl or "http" in self.fs.protocol:
            return
        tree: dict[str, dict[str, Info]] = defaultdict(dict, {root: {}})
        for key, info in self.fs.find(root, detail=True).items():
            path, entry = key.rstrip("/"), info
            if key.endswith("/") or info["type"] == "directory":  # a marker for an empty folder
                entry = {"name": path, "type": "directory"}
                tree.setdefault(path, {})
            while path.startswith(f"{root}/"):
                path, name = posixpath.split(path)
                tree[path][name], entry = entry, {"name": path, "type": "directory"}
        self._entries |= tree

    def real(self, path: str) -> str:
        """With its links followed."""
        return os.path.realpath(path) if self.is_local else path
