"""The files that a run was loaded from. It can go on only from the same ones."""

from collections.abc import Mapping

from gddist.errors import InvalidInput, listing
from gddist.paths import filesystem
from gddist.runs.store import FORMAT, STATE, RunFolder, json_bytes

INPUTS = f"{STATE}/inputs.json"


def inputs_json(versions: Mapping[str, str]) -> bytes:
    return json_bytes({"format": FORMAT, "files": versions})


def changed_inputs(folder: RunFolder, versions: Mapping[str, str]) -> str:
    """How `versions` differ from the run's own, in words. Empty if they don't."""
    if not folder.has(INPUTS):
        return ""
    earlier = folder.read_json(INPUTS, {"files": dict})["files"]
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
