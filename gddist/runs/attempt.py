"""The lease on a run's folder: the right to write it. Each start of a driver takes one, which ends all earlier."""

import posixpath
import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from gddist.core.errors import StorageError, Superseded
from gddist.runs.status import check_heartbeat, heartbeat
from gddist.runs.store import CHECKPOINT, FORMAT, STATE, RunFolder, json_bytes

_LEASE = re.compile(r"attempt-(\d+)\.json")
_TEMPORARY_PREFIX = "draft"  # as every release names them, so that each can remove another's
_TEMPORARY = re.compile(rf"{_TEMPORARY_PREFIX}-(\d+)-.*")
_JOB_SHAPE = {
    "name": str,
    "data": {"path": str | list, "target": str},
    "model": {"loss": str},
    "optimizer": {"method": str},
    "stop": dict,
    "cluster": {"address": str | None},
}
_LEASE_SHAPE = {"order": {"id": str, "job": _JOB_SHAPE, "digest": str}, "driver": dict}


class RunRequest(NamedTuple):
    """What a submit or a resume asked for. A driver that is started again carries the same request."""

    id: str
    job: dict[str, Any]
    digest: str  # of the job as first given, which a retry under the same run id must match


class Lease(NamedTuple):
    number: int
    request: RunRequest
    driver: dict[str, Any]  # its first heartbeat


def _lease_name(number: int) -> str:
    return f"{STATE}/attempt-{number:06}.json"


def _highest(names: list[str]) -> int:
    return max((int(found[1]) for name in names if (found := _LEASE.fullmatch(name))), default=0)


def latest_lease(folder: RunFolder) -> Lease | None:
    if not (number := _highest(folder.names(STATE))):
        return None
    saved = folder.read_json(name := _lease_name(number), _LEASE_SHAPE)
    check_heartbeat(saved["driver"], f"{folder.url}/{name}")
    request = saved["order"]
    return Lease(number, RunRequest(request["id"], request["job"], request["digest"]), saved["driver"])


def first_format(folder: RunFolder) -> int:
    """The format that the run was begun in."""
    return int(folder.read_json(_lease_name(1), _LEASE_SHAPE)["format"])


def request_cancel(folder: RunFolder, request: RunRequest) -> None:
    """Writes the marker that cancels a run. It names the request, so it doesn't stop a later resume."""
    folder.write(f"{STATE}/cancel-{request.id}", b"")


class Attempt:
    def __init__(self, folder: RunFolder, number: int, request: RunRequest, watch_process: bool) -> None:
        self.folder, self.number, self.request, self._watch_process = folder, number, request, watch_process

    @classmethod
    def claim(cls, folder: RunFolder, number: int, request: RunRequest, watch_process: bool = True) -> "Attempt | None":
        """Takes the lease with this number. None if another start got it."""
        lease = {
            "format": FORMAT,
            "order": {"id": request.id, "job": request.job, "digest": request.digest},
            "driver": heartbeat(watch_process),
            "token": uuid.uuid4().hex,
        }
        if not folder.create(_lease_name(number), json_bytes(lease)):
            return None
        if number > 1:
            for name in folder.names(STATE):
                if (found := _TEMPORARY.fullmatch(name)) and int(found[1]) < number:
                    folder.remove(f"{STATE}/{name}")
        return cls(folder, number, request, watch_process)

    def heartbeat(self) -> dict[str, Any]:
        return heartbeat(self._watch_process)

    def check(self) -> None:
        if self.folder.has(_lease_name(self.number + 1)):
            raise Superseded("Another driver has taken this run over.")

    def cancel_requested(self) -> bool:
        return self.folder.has(f"{STATE}/cancel-{self.request.id}")

    def publish(self, files: Mapping[str, bytes]) -> None:
        """Writes the files, in order, unless a later attempt has the lease.

        Temporary files are written before the check, and a new lease removes them. So however long this driver is
        frozen, at whichever line, it can't overwrite a file of the next.
        """
        prefix = f"{STATE}/{_TEMPORARY_PREFIX}-{self.number}"
        temporaries = {name: f"{prefix}-{uuid.uuid4().hex[:8]}-{posixpath.basename(name)}" for name in files}
        try:
            for name, temporary in temporaries.items():
                self.folder.write(temporary, files[name])
            self.check()
            for name in files:
                self.folder.move(temporaries[name], name)
                del temporaries[name]
        except StorageError:
            self.check()
            raise
        finally:
            self.folder.remove(*temporaries.values())

    def remove_checkpoint(self) -> None:
        if segments := [f"{STATE}/{name}" for name in self.folder.names(STATE) if name.endswith(".parquet")]:
            self.folder.remove(CHECKPOINT, *segments)
