"""Local paths and URLs."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import fsspec

from gddist.errors import InvalidInput


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str, base: Path | None = None) -> str:
    path = path.removeprefix("file://")
    if not is_url(path):
        return os.path.abspath((base or Path.cwd()) / os.path.expanduser(path))
    if "@" in urlsplit(path).netloc and urlsplit(path).password:
        raise InvalidInput("A URL holds a password, which would be saved with the run. Put it in the environment.")
    return path.rstrip("/")


def default_store(store: str | None = None) -> str:
    return absolute(store or os.environ.get("GDDIST_STORE") or "runs")


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Only URLs travel between processes: a pickled filesystem would carry its keys."""
    if not is_url(url):
        return fsspec.filesystem("file"), url
    try:
        # A cached listing would hide files written since.
        found: tuple[fsspec.AbstractFileSystem, str] = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InvalidInput(f"Can't open {url}: {error}") from None
    return found


def sibling_url(url: str, path: str) -> str:
    """The URL of `path`, which is on the same filesystem as `url`."""
    return str(filesystem(url)[0].unstrip_protocol(path)) if is_url(url) else path
