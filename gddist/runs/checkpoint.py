"""A checkpoint: one .npz file of plain arrays, with JSON that says how they fit together. Never a pickle."""

import io
import json
import zipfile
from array import array
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from gddist.optim.state import RECORDS
from gddist.runs import checkpoint_format1
from gddist.runs.damage import parsing
from gddist.runs.store import CHECKPOINT, FORMAT, RunFolder, parse_json
from gddist.runs.summary import check_types

_MANIFEST = "manifest.json"
_HEADER_SHAPE = {
    "seconds": int | float,
    "segments": list,
    "progress": {"iterations": int, "candidate": int, "candidates": list},
}


def packed(header: dict[str, Any], state: Any) -> bytes:
    """Returns a checkpoint's bytes. `header` is plain JSON, which can be read without the arrays."""
    names = {record.kind: name for name, record in RECORDS.items()}
    arrays: dict[int, tuple[str, Any]] = {}  # by identity, which methods rely on

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | array):
            member, _ = arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))
            return {"$": _array_kind(value), "value": member}
        if name := names.get(type(value)):
            return {"$": name, "value": plain(RECORDS[name].fields_of(value))}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = [plain(item) for item in value]
            return items if isinstance(value, list) else {"$": "tuple", "value": items}
        return value

    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(_MANIFEST, json.dumps({"format": FORMAT} | header))
        archive.writestr("state.json", json.dumps(plain(state)))
        for name, value in arrays.values():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, np.asarray(value), allow_pickle=False)
    return file.getvalue()


def _array_kind(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "array"
    return "series" if isinstance(value, array) else "scalar"


class Checkpoint:
    def __init__(self, content: bytes, url: str) -> None:
        self._url = url
        with self.parsing():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            self.header = parse_json(self._archive.read(_MANIFEST), url, _HEADER_SHAPE)
            check_types(self.header["progress"])
            self.segments = [(str(name), int(end)) for name, end in self.header["segments"]]
            if self._archive.testzip():
                raise zipfile.BadZipFile

    @classmethod
    def of(cls, folder: RunFolder) -> "Checkpoint | None":
        content = folder.read_if_there(CHECKPOINT)
        return None if content is None else cls(content, f"{folder.url}/{CHECKPOINT}")

    def parsing(self) -> AbstractContextManager[None]:
        return parsing(self._url, "Remove it, and resume will start the run afresh.")

    def state(self) -> Any:
        """The state that was packed, in today's format."""

        @cache  # so that arrays which were one object are one again
        def load(member: str) -> Any:
            return np.load(io.BytesIO(self._archive.read(member)), allow_pickle=False)

        with self.parsing():
            stored = json.loads(self._archive.read("state.json"))
            if self.header["format"] == 1:
                stored = checkpoint_format1.migrated(stored)
            return _revived(stored, load)


def _revived(stored: Any, load: Callable[[str], Any]) -> Any:
    """Builds the values that plain JSON stands for. `load` reads an array by its name in the archive."""
    match stored:
        case {"$": "array", "value": member}:
            return load(member)
        case {"$": "scalar", "value": member}:
            return load(member)[()]
        case {"$": "series", "value": member}:
            return array("d", load(member).tobytes())
        case {"$": "tuple", "value": items}:
            return tuple(_revived(items, load))
        case {"$": name, "value": fields}:
            return RECORDS[name].build(_revived(fields, load))
        case dict():
            return {key: _revived(item, load) for key, item in stored.items()}
        case list():
            return [_revived(item, load) for item in stored]
    return stored
