"""The queue of runs on a scheduler. A run's place is its client's, so it is given up however the run ends."""

import hashlib
import re
import time
from typing import Any

from gddist.core import environment

_TICKET = re.compile(r"gddist-run-[0-9a-f]+")
_CLIENT_HEARTBEATS = 15  # seconds; Dask's clients send one every 5


def ticket(run: str) -> str:
    return f"gddist-run-{hashlib.sha256(run.encode()).hexdigest()[:16]}"


def runs_to_wait_for(own_client: str, dask_scheduler: Any) -> int:
    """Runs on the scheduler, whose clients stand in the order of their arrival."""
    heard_since = time.time() - max(environment.timeout(), _CLIENT_HEARTBEATS)
    tickets = {
        name: found.group()
        for name, client in dask_scheduler.clients.items()
        if (found := _TICKET.search(name)) and (client.last_seen > heard_since or name == own_client)
    }
    if own_client not in tickets:  # it is reconnecting
        return 1
    place = list(dict.fromkeys(tickets.values())).index(tickets[own_client])
    return environment.wait_at(place)
