"""The folder that `predict` writes. Its files are written out of sight, and then take the place of the earlier ones.

Several files can't be swapped in one step. So meanwhile the folder holds a file that is named as a part but is not
Parquet, which makes any reader fail. Each set has names of its own, so a slow reader can't mix two of them either.
"""

import os
import posixpath
import re
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from gddist.core import environment
from gddist.core.errors import GddistError, InvalidInput, StorageError
from gddist.core.messages import listing
from gddist.core.paths import filesystem, is_url, sibling_url, storage_errors
from gddist.runs import status
from gddist.runs.store import FORMAT, RunFolder, json_bytes, parse_json
from gddist.sources.parquet.files import PREDICTIONS_MARKER

_DRAFT_PREFIX = ".gddist-draft-"
_DRAFT = re.compile(rf"{re.escape(_DRAFT_PREFIX)}([0-9a-f]{{12}})(\.heartbeat)?")
_PART = re.compile(r"part-\d{7,}-[0-9a-f]{12}\.parquet")
_FIRST_RELEASE_PART = re.compile(r"part-\d{7}\.parquet")
_INCOMPLETE = re.compile(r"part-0-incomplete-([0-9a-f]{12})\.parquet")
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_BEATS_PER_TIMEOUT = 6


def write_part(folder: str, number: int, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    fs, path = filesystem(f"{folder}/.part-{number:07}")  # a name that no reader takes for data
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    codecs = {name: "snappy" if name in repetitive else "none" for name in schema.names}  # floats barely shrink
    with (
        storage_errors("write, from a worker, to", folder),
        fs.open(path, "wb") if is_url(folder) else pa.OSFile(path, "wb") as sink,
        pq.ParquetWriter(
            sink, schema, use_dictionary=repetitive, write_statistics=repetitive, compression=codecs
        ) as writer,
    ):
        for table in tables:
            writer.write_table(table)


def check_output(output: str, overwrite: bool) -> None:
    _files_to_replace(output, _names_in(output) or [], overwrite)


def _names_in(output: str) -> list[str] | None:
    """None if there is no such folder."""
    fs, path = filesystem(output if is_url(output) else os.path.realpath(output))
    with storage_errors("read --output", output, InvalidInput), suppress(FileNotFoundError):
        if fs.info(path)["type"] != "directory":
            raise InvalidInput(f"--output {output} is a file, so it won't be overwritten. Give a folder.")
        entries = (entry.rstrip("/") for entry in fs.ls(path, detail=False))
        return [posixpath.basename(entry) for entry in entries if entry != path]
    return None


def _files_to_replace(output: str, names: Sequence[str], overwrite: bool) -> list[str]:
    """Those of the output's `names` that gddist wrote. Refuses a folder that should not take predictions."""
    if not (names := [name for name in names if not name.startswith(_DRAFT_PREFIX)]):
        return []
    incomplete = list(filter(_INCOMPLETE.fullmatch, names))
    if not (overwrite or incomplete):
        raise InvalidInput(f"--output {output} exists. Choose another folder, or add --overwrite.")
    if PREDICTIONS_MARKER not in names and not incomplete:
        raise InvalidInput(f"--output {output} holds no predictions by gddist, so it won't be overwritten.")
    parts = list(filter(_PART.fullmatch, names))
    if not parts and PREDICTIONS_MARKER in names:
        parts = list(filter(_FIRST_RELEASE_PART.fullmatch, names))
    own = parts + incomplete
    if foreign := [name for name in sorted(set(names) - set(own)) if _is_read_as_data(output, name)]:
        raise InvalidInput(
            f"--output {output} holds other Parquet ({listing(foreign, 3)}), which would be read as predictions, "
            "so it won't be overwritten. Move that away, or choose another folder."
        )
    return own


def _is_read_as_data(output: str, name: str) -> bool:
    if name.startswith((".", "_")):
        return False
    fs, path = filesystem(f"{output}/{name}")
    with storage_errors("read --output", output, InvalidInput):
        return any(file.lower().endswith(_PARQUET_SUFFIXES) for file in [name, *fs.find(path)])


@contextmanager
def staged(output: str, overwrite: bool) -> Iterator[str]:
    """A hidden folder for `write_part`. If all goes well, its files become the output's predictions."""
    draft = _Draft(output if is_url(output) else os.path.realpath(output))
    draft.clear_abandoned()
    with draft.kept_alive():
        yield draft.url
        draft.clear_abandoned()
        draft.publish(overwrite)


class _Draft:
    """A hidden folder, with a heartbeat file beside it that is written before it.

    It is beside the output, out of readers' way, unless files can't be written there or moved in from there.
    """

    def __init__(self, output: str) -> None:
        parent, self._output_name = posixpath.split(filesystem(output)[1])
        self._output = RunFolder(output)
        self._homes = [self._output, RunFolder(sibling_url(output, parent))] if parent else [self._output]
        inside = os.path.isdir(output) and (os.path.ismount(output) or not os.access(parent, os.W_OK))
        self._home = self._output if inside else self._homes[-1]
        self._into_output = "" if self._home is self._output else f"{self._output_name}/"
        self._token = uuid.uuid4().hex[:12]
        self._name = f"{_DRAFT_PREFIX}{self._token}"
        self.url = f"{self._home.url}/{self._name}"

    def _beat(self, kind: type[GddistError] = StorageError) -> None:
        self._home.write(f"{self._name}.heartbeat", json_bytes({"format": FORMAT, **status.heartbeat(True)}), kind)

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(environment.timeout() / _BEATS_PER_TIMEOUT):
                with suppress(StorageError):
                    self._beat()

        (thread := threading.Thread(target=beat, name="gddist-heartbeat", daemon=True)).start()
        try:
            self._beat(InvalidInput)
            self._home.write(f"{self._name}/{PREDICTIONS_MARKER}", b"")
            yield
        finally:
            ended.set()
            thread.join()
            _remove_draft(self._home, self._token)

    def clear_abandoned(self) -> None:
        for home in self._homes:
            with suppress(StorageError):  # only tidying
                for token in {found[1] for name in home.names("") if (found := _DRAFT.fullmatch(name))}:
                    if token != self._token and not _is_alive(home, token):
                        _remove_draft(home, token)

    def publish(self, overwrite: bool) -> None:
        names = self._home.names(self._name)
        if not self._home.has(f"{self._name}/{PREDICTIONS_MARKER}"):
            raise StorageError(f"{self.url} was cleared while this command was silent for too long. Run it again.")
        parts = [name for name in names if name.startswith(".part-")]
        if not is_url(self.url) and _names_in(self._output.url) is None:  # a new folder can appear in one step
            self._move(parts, f"{self._name}/")
            self._home.move(self._name, self._output_name)
            return
        with self._marked_incomplete(overwrite) as earlier:
            self._output.remove(*earlier)
            self._home.move(f"{self._name}/{PREDICTIONS_MARKER}", f"{self._into_output}{PREDICTIONS_MARKER}")
            self._move(parts, self._into_output)

    def _move(self, parts: Sequence[str], prefix: str) -> None:
        for part in parts:
            self._home.move(f"{self._name}/{part}", f"{prefix}{part.removeprefix('.')}-{self._token}.parquet")

    @contextmanager
    def _marked_incomplete(self, overwrite: bool) -> Iterator[list[str]]:
        """Gives the files to replace. The mark also keeps out other writers, and stays if the swap fails."""
        output, mark = self._output, f"part-0-incomplete-{self._token}.parquet"
        self._home.write(f"{self._name}/{mark}", b"These predictions are incomplete. Run gddist predict again.\n")
        self._home.move(f"{self._name}/{mark}", f"{self._into_output}{mark}")
        try:
            names = [name for name in _names_in(output.url) or [] if name != mark]
            others = [found[1] for name in names if (found := _INCOMPLETE.fullmatch(name))]
            if any(_is_alive(home, token) for token in others for home in self._homes):
                raise StorageError(f"Another predict is writing to {output.url}. Try again once it has ended.")
            earlier = _files_to_replace(output.url, names, overwrite)
        except BaseException:
            output.remove(mark)
            raise
        yield earlier
        output.remove(mark)


def _is_alive(home: RunFolder, token: str) -> bool:
    heartbeat = home.read_if_there(name := f"{_DRAFT_PREFIX}{token}.heartbeat")
    with suppress(InvalidInput):
        if heartbeat:
            status.check_heartbeat(writer := parse_json(heartbeat, name), name)
            return not status.is_lost(writer)
    return False


def _remove_draft(home: RunFolder, token: str) -> None:
    """Its marker goes first, so that a writer that was only frozen can't publish what is left."""
    name = f"{_DRAFT_PREFIX}{token}"
    draft = RunFolder(f"{home.url}/{name}")
    with suppress(StorageError):  # another user's, perhaps; or an object store's folder, which went with its files
        draft.remove(PREDICTIONS_MARKER, *draft.names(""))
        home.remove(*(other for other in home.names("") if other.startswith(f"{name}.")))
        draft.discard()
