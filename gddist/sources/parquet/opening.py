"""Opens a data file, and tells a damaged file from storage that failed to deliver it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from gddist.core.errors import InvalidInput
from gddist.core.paths import filesystem, is_lasting, is_url, storage_errors
from gddist.sources.parquet.files import DataFile

_CONVERTERS = {"csv": "read_csv({!r})", "tsv": "read_table({!r})", "xlsx": "read_excel({!r})"}
_CONVERTERS |= {"json": "read_json({!r})", "jsonl": "read_json({!r}, lines=True)"}


class _RemoteFile:
    """Remembers a failed read, which Arrow would report as a fault in the file's content."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        try:
            return bytes(self._file.read(size))
        except Exception as error:
            self.failure = error
            raise


@contextmanager
def opened(file: DataFile) -> Iterator[Any]:
    """Raises StorageError for a failure that may pass, and InvalidInput for a file that is bad, gone or forbidden."""
    with reading(file):
        if is_url(file.url):
            fs, path = filesystem(file.url)
            handle = fs.open(path, size=file.size, cache_type="none")
            source: Any = _RemoteFile(handle)
        else:
            source = handle = pa.OSFile(os.fsencode(file.url))
        with handle:
            try:
                yield source
            except (pa.ArrowException, OSError) as error:
                if failure := getattr(source, "failure", None):
                    raise failure from None
                if getattr(error, "errno", None) or isinstance(error, MemoryError):  # Arrow's own have no errno
                    raise
                raise _damaged(file, error) from None


@contextmanager
def reading(file: DataFile) -> Iterator[None]:
    """Names the file in whatever the storage raises."""
    with storage_errors("read", file.url):
        try:
            yield
        except (FileNotFoundError, PermissionError) as error:
            if not is_lasting(error):
                raise
            raise InvalidInput(f"Can't open {file.url}: {error}. Every worker needs to be able to read it.") from None


def conversion_advice(url: str) -> InvalidInput | None:
    stem, _, suffix = url.removesuffix(".gz").rpartition(".")
    if (reader := _CONVERTERS.get(suffix.lower())) is None:
        return None
    line = f"import pandas; pandas.{reader.format(url)}.to_parquet({stem + '.parquet'!r})"
    return InvalidInput(f"{url} is {suffix.upper()}, and gddist reads Parquet. Convert it in Python:", f"  {line}")


def _damaged(file: DataFile, error: Exception) -> InvalidInput:
    reason = str(error).strip().splitlines()[0].rstrip(".")
    if "crypt" in reason:
        return InvalidInput(f"{file.url} is encrypted, and gddist has no keys. Write a decrypted copy.")
    return conversion_advice(file.url) or InvalidInput(
        f"{file.url} is cut off, damaged or not Parquet. Write it again, or move it out of the data.", f"  ({reason})"
    )
