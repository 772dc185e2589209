"""Local paths and URLs."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec

from gddist.core.errors import GddistError, InvalidInput, StorageError

_LOCAL = fsspec.filesystem("file")
_SIGNED = re.compile(r"[?&][\w-]*(signature|sig|token|credential|key|secret|password)=", re.IGNORECASE)
# A password may hold / and @, so only a port tells host:8020/a@b from one. S3 has no ports.
_PASSWORD = re.compile(r"://[^/:]*:(?!\d+/).*@|^s3a?://[^/:]*:.*@|^https?://[^/]*@")
_CHAIN = re.compile(r"::(?=\w+(?:://|::))")  # as in zip://rows::s3://bucket/all.zip
_LASTING_KINDS = (
    FileNotFoundError,
    PermissionError,
    FileExistsError,
    NotADirectoryError,
    IsADirectoryError,
    ValueError,
)
_LASTING_CODES = (errno.EINVAL, errno.EROFS, errno.ELOOP, errno.ENAMETOOLONG)
_LASTING_BOTOCORE = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound", "ParamValidationError")


def is_url(path: str) -> bool:
    return "://" in path


def absolute(path: str, base: Path | None = None) -> str:
    path = path.removeprefix("file://")
    if not is_url(path):
        return os.path.abspath((base or Path.cwd()) / os.path.expanduser(path))
    if any(map(_PASSWORD.search, _CHAIN.split(path))) or ("?" in path and _SIGNED.search(path)):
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
    if not is_url(url):
        return path
    links = _CHAIN.split(url)
    first = next(n for n, link in enumerate(links) if is_url(link))  # a cache before it has no path of its own
    links[first] = _with_path(links[first], path)
    return "::".join(links)


def _with_path(url: str, path: str) -> str:
    """A filesystem's paths hold all of what follows :// (a bucket), part of it (a container), or none (a host)."""
    protocol, _, rest = url.partition("://")
    origin = f"{protocol}://{rest.partition('/')[0]}"
    top = fsspec.core.strip_protocol(f"{origin}/x").removesuffix("x")
    if f"{path}/".startswith(top):
        return f"{origin}/{path[len(top) :]}" if path[len(top) :] else origin
    return path if is_url(path) else f"{protocol}://{path}"


def is_lasting(error: BaseException) -> bool:
    """Whether a storage error is one that no retry would mend, unlike a timeout or a 503."""
    cause = error.__cause__  # over HTTP, fsspec calls every failure to reach a file "not found"
    status = getattr(cause, "status", None) or 0
    if isinstance(cause, TimeoutError | ConnectionError) or status in (408, 429) or status >= 500:
        return False
    return (
        isinstance(error, _LASTING_KINDS)
        or getattr(error, "errno", None) in _LASTING_CODES
        or type(error).__name__ in _LASTING_BOTOCORE
    )


@contextmanager
def storage_errors(action: str, url: str, kind: type[GddistError] = StorageError) -> Iterator[None]:
    """Names the file. A lasting error is raised as `kind`, and any other as StorageError."""
    try:
        yield
    except (GddistError, MemoryError):
        raise
    except Exception as error:
        if not (isinstance(error, OSError) or is_url(url)):  # object stores' errors share no base class
            raise
        raised = kind if is_lasting(error) else StorageError
        raise raised(f"Can't {action} {url}: {_reason(error).rstrip('.')}.") from None


def _reason(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError) and not error.strerror:
        return "not found" if is_lasting(error) or not error.__cause__ else _reason(error.__cause__)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
