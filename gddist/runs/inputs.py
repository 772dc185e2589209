"""The files that a run was loaded from. It can go on only from the same ones."""

from collections.abc import Mapping

from gddist.core.errors import InvalidInput
from gddist.core.messages import listing
from gddist.core.paths import filesystem
from gddist.runs.damage import parsing
from gddist.runs.store import FORMAT, INPUTS, RunFolder, json_bytes
from gddist.sources.parquet.partitions import partitions_in
from gddist.sources.types import LogicalType


def inputs_json(versions: Mapping[str, str], partition_types: Mapping[str, LogicalType]) -> bytes:
    return json_bytes({"format": FORMAT, "files": versions, "partition_types": partition_types})


def partition_types_of(folder: RunFolder) -> dict[str, LogicalType]:
    """How the run reads its partition columns, if it has loaded its rows before."""
    if not folder.has(INPUTS):
        return {}
    saved = folder.read_json(INPUTS, {"files": dict})
    with parsing(f"{folder.url}/{INPUTS}"):
        if saved["format"] == 1:
            return {name: LogicalType.UNRECORDED for url in saved["files"] for name in partitions_in(url)}
        return {name: LogicalType(type_) for name, type_ in saved["partition_types"].items()}


def changed_inputs(folder: RunFolder, versions: Mapping[str, str]) -> str:
    """How `versions` differ from the run's own, in words. Empty if they don't."""
    if not folder.has(INPUTS):
        return ""
    saved = folder.read_json(INPUTS, {"files": dict})["files"]
    earlier = {url: str(version).replace('"', "") for url, version in saved.items()}  # format 1 kept an ETag's quotes
    now = {url if url in earlier else _as_saved(url, earlier): version for url, version in versions.items()}
    changes = {
        "changed": [url for url, version in now.items() if earlier.get(url, version) != version],
        "new": [url for url in now if url not in earlier],
        "gone": [url for url in earlier if url not in now],
    }
    return "; ".join(f"{kind}: {listing(urls, 3)}" for kind, urls in changes.items() if urls)


def _as_saved(url: str, earlier: Mapping[str, str]) -> str:
    """Release 0.1.0 saved URLs as fsspec spells them, such as s3:// for s3a://."""
    fs, path = filesystem(url)
    return str(spelt) if (spelt := fs.unstrip_protocol(path)) in earlier else url


def check_inputs(folder: RunFolder, versions: Mapping[str, str]) -> None:
    if found := changed_inputs(folder, versions):
        raise InvalidInput(
            f"The run can't be resumed, because its input files have changed ({found}). Submit the job as a new run."
        )
