"""Which gddist this is. Drivers and workers exchange pickles, so they must run the very same code."""

import functools
import importlib.metadata
import zlib
from pathlib import Path


@functools.cache
def build() -> str:
    """The version and a checksum of the source, since a version alone can't tell two commits apart."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))
    return f"{importlib.metadata.version('gddist')} (build {zlib.crc32(b''.join(source.splitlines())):08x})"


def mismatch(who: str, theirs: object) -> str:
    has = f"gddist {theirs}" if isinstance(theirs, str) else "no gddist"
    return f"{who} has {has}, and this is {build()}. Install the same one everywhere."
