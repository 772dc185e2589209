"""Local paths and URLs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import fsspec

from gddist.errors import GddistError, InvalidInput, StorageError

_LOCAL = fsspec.filesystem("file")
_SIGNED = re.compile(r"[?&][\w-]*(signature|sig|token|credential|key|secret|password)=", re.IGNORECASE)


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str, base: Path | None = None) -> str:
    path = path.removeprefix("file://")
    if not is_url(path):
        return os.path.abspath((base or Path.cwd()) / os.path.expanduser(path))
    if re.search(r"://[^/:@]*:[^@]*@[^/@]*(/|$)", path) or _SIGNED.search(urlsplit(path).query and path):
        raise InvalidInput(
            "A URL holds a password or key, which would be saved with the run. Put it in the environment."
        )
    return path.rstrip("/")


def default_store(store: str | None = None) -> str:
    return absolute(store or os.environ.get("GDDIST_STORE") or "runs")


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Only URLs travel between processes: a pickled filesystem would carry its keys."""
    if not is_url(url):
        return _LOCAL, url
    try:
        # A cached listing would hide files written since.
        found: tuple[fsspec.AbstractFileSystem, str] = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        mend = "Install gddist with its s3 extra." if isinstance(error, ImportError) and url.startswith("s3") else error
        raise InvalidInput(f"Can't open {url}. {mend}") from None
    return found


def sibling_url(url: str, path: str) -> str:
    """The URL of `path`, which is on the same filesystem as `url`."""
    return str(filesystem(url)[0].unstrip_protocol(path)) if is_url(url) else path


@contextmanager
def storage_errors(action: str, url: str, kind: type[GddistError] = StorageError) -> Iterator[None]:
    """Names the file. The clients of object stores raise errors of their own, which share no base class."""
    try:
        yield
    except (GddistError, MemoryError):
        raise
    except Exception as error:
        if not (isinstance(error, OSError) or is_url(url)):
            raise
        reason = getattr(error, "strerror", None) or ("not found" if isinstance(error, FileNotFoundError) else error)
        raise kind(f"Can't {action} {url}: {str(reason).rstrip('.')}.") from None
