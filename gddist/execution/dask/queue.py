"""The queue of runs on a scheduler. A run's place is its client's, so it is given up however the run ends."""

import hashlib
import re
import time
from typing import Any

from gddist.core import environment
from gddist.execution.dask import internals

_TICKET = re.compile(r"gddist-run-[0-9a-f]+")
_CLIENT_HEARTBEATS = 15  # seconds; Dask's clients send one every 5


def ticket(run: str) -> str:
    return f"gddist-run-{hashlib.sha256(run.encode()).hexdigest()[:16]}"


def runs_to_wait_for(own_client: str, dask_scheduler: Any) -> int:
    """Counts the runs that must end before this client's may start. It is called on the scheduler."""
    heard_since = time.time() - max(environment.timeout(), _CLIENT_HEARTBEATS)
    tickets = {
        name: found.group()
        for name, last_seen in internals.clients_last_seen(dask_scheduler).items()
        if (found := _TICKET.search(name)) and (last_seen > heard_since or name == own_client)
    }
    if own_client not in tickets:  # it is reconnecting
        return 1
    place = list(dict.fromkeys(tickets.values())).index(tickets[own_client])
    return environment.wait_at(place)
