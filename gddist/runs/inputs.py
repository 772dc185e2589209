"""The files that a run was loaded from. It can go on only from the same ones."""

from collections.abc import Mapping

from gddist.errors import InvalidInput, listing
from gddist.runs.store import FORMAT, STATE, RunFolder, json_bytes

INPUTS = f"{STATE}/inputs.json"


def inputs_json(versions: Mapping[str, str]) -> bytes:
    return json_bytes({"format": FORMAT, "files": versions})


def check_inputs(folder: RunFolder, versions: Mapping[str, str]) -> None:
    if not folder.has(INPUTS):
        return
    earlier = folder.read_json(INPUTS)["files"]
    changes = {
        "changed": [url for url, version in versions.items() if earlier.get(url, version) != version],
        "new": [url for url in versions if url not in earlier],
        "gone": [url for url in earlier if url not in versions],
    }
    if found := "; ".join(f"{kind}: {listing(urls, 3)}" for kind, urls in changes.items() if urls):
        raise InvalidInput(
            f"The run can't be resumed, because its input files have changed ({found}). Submit the job as a new run."
        )
