"""The right to write a run's folder. Each start of a driver claims it, and ends that of all earlier starts."""

import posixpath
import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from gddist.core.errors import StorageError, Superseded
from gddist.runs.status import check_heartbeat, heartbeat
from gddist.runs.store import CHECKPOINT, FORMAT, STATE, RunFolder, json_bytes

_CLAIM = re.compile(r"attempt-(\d+)\.json")
_DRAFT = re.compile(r"draft-(\d+)-.*")
_JOB_SHAPE = {
    "name": str,
    "data": {"path": str | list, "target": str},
    "model": {"loss": str},
    "optimizer": {"method": str},
    "stop": dict,
    "cluster": {"address": str | None},
}
_CLAIM_SHAPE = {"order": {"id": str, "job": _JOB_SHAPE, "digest": str}, "driver": dict}


class RunRequest(NamedTuple):
    """What a submit or a resume asked for. A driver that is started again carries the same order."""

    id: str
    job: dict[str, Any]
    digest: str  # of the job as first given, which a retry under the same run id must match


class Lease(NamedTuple):
    number: int
    request: RunRequest
    driver: dict[str, Any]  # its first heartbeat


def _claim_name(number: int) -> str:
    return f"{STATE}/attempt-{number:06}.json"


def _highest(names: list[str]) -> int:
    return max((int(found[1]) for name in names if (found := _CLAIM.fullmatch(name))), default=0)


def latest_lease(folder: RunFolder) -> Lease | None:
    if not (number := _highest(folder.names(STATE))):
        return None
    saved = folder.read_json(name := _claim_name(number), _CLAIM_SHAPE)
    check_heartbeat(saved["driver"], f"{folder.url}/{name}")
    return Lease(number, RunRequest(*(saved["order"][key] for key in RunRequest._fields)), saved["driver"])


def request_cancel(folder: RunFolder, request: RunRequest) -> None:
    """The marker names the order, so it doesn't stop a later resume."""
    folder.write(f"{STATE}/cancel-{request.id}", b"")


class Attempt:
    def __init__(self, folder: RunFolder, number: int, request: RunRequest, watch_process: bool) -> None:
        self.folder, self.number, self.request, self._watch_process = folder, number, request, watch_process

    @classmethod
    def claim(cls, folder: RunFolder, number: int, request: RunRequest, watch_process: bool = True) -> "Attempt | None":
        """None if another start got this number."""
        claim = {
            "format": FORMAT,
            "order": request._asdict(),
            "driver": heartbeat(watch_process),
            "token": uuid.uuid4().hex,
        }
        if not folder.create(_claim_name(number), json_bytes(claim)):
            return None
        drafts = [found for name in folder.names(STATE) if (found := _DRAFT.fullmatch(name))] if number > 1 else []
        folder.remove(*(f"{STATE}/{draft[0]}" for draft in drafts if int(draft[1]) < number))
        return cls(folder, number, request, watch_process)

    def heartbeat(self) -> dict[str, Any]:
        return heartbeat(self._watch_process)

    def check(self) -> None:
        if self.folder.has(_claim_name(self.number + 1)):
            raise Superseded("Another driver has taken this run over.")

    def cancel_requested(self) -> bool:
        return self.folder.has(f"{STATE}/cancel-{self.request.id}")

    def publish(self, files: Mapping[str, bytes]) -> None:
        """In order. Drafts are written before the check, and a new claim removes them: so however long this driver
        is frozen, at whichever line, it can't overwrite a file of the next."""
        drafts = {
            name: f"{STATE}/draft-{self.number}-{uuid.uuid4().hex[:8]}-{posixpath.basename(name)}" for name in files
        }
        try:
            for name, draft in drafts.items():
                self.folder.write(draft, files[name])
            self.check()
            for name in files:
                self.folder.move(drafts[name], name)
                del drafts[name]
        except StorageError:
            self.check()
            raise
        finally:
            self.folder.remove(*drafts.values())

    def remove_checkpoint(self) -> None:
        if segments := [f"{STATE}/{name}" for name in self.folder.names(STATE) if name.endswith(".parquet")]:
            self.folder.remove(CHECKPOINT, *segments)
