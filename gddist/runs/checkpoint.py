"""A checkpoint: one .npz file of plain arrays, with JSON that says how they fit together. Never a pickle."""

import io
import json
import zipfile
from array import array
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gddist.optim.state import RECORDS, Stateful
from gddist.runs.damage import parsing
from gddist.runs.status import CANDIDATES_SHAPE
from gddist.runs.store import CHECKPOINT, FORMAT, RunFolder, parse_json

_MANIFEST = "manifest.json"
_HEADER_SHAPE = {
    "seconds": int | float,
    "segments": list,
    "progress": {"iterations": int, **CANDIDATES_SHAPE},
}


def packed(header: dict[str, Any], state: Any) -> bytes:
    """`header` is plain JSON, which can be read without the arrays."""
    names = {kind: name for name, kind in RECORDS.items()}
    arrays: dict[int, tuple[str, Any]] = {}  # by identity, which methods rely on

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | array):
            kind = "array" if isinstance(value, np.ndarray) else "series" if isinstance(value, array) else "scalar"
            return {"$": kind, "value": arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))[0]}
        if type(value) in names:
            fields = value.state() if isinstance(value, Stateful) else value._asdict()
            return {"$": names[type(value)], "value": plain(fields)}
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


class Checkpoint:
    def __init__(self, content: bytes, url: str) -> None:
        self._url = url
        with self.parsing():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            self.header = parse_json(self._archive.read(_MANIFEST), url, _HEADER_SHAPE)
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
        arrays: dict[str, Any] = {}

        def revived(saved: dict[str, Any]) -> Any:
            if (kind := saved.get("$")) is None:
                return saved
            value = saved["value"]
            if kind in ("array", "series", "scalar"):
                if value not in arrays:
                    arrays[value] = np.load(io.BytesIO(self._archive.read(value)), allow_pickle=False)
                found = arrays[value]
                return array("d", found.tobytes()) if kind == "series" else found if kind == "array" else found[()]
            if kind == "tuple":
                return tuple(value)
            if not issubclass(record := RECORDS[kind], Stateful):
                return record(**value)
            (made := record.__new__(record)).restore(value)
            return made

        with self.parsing():
            return json.loads(self._archive.read("state.json"), object_hook=revived)
