"""Dask's undocumented parts. If one of these fails after an upgrade, mend gddist/execution/dask/internals.py."""

import asyncio
import logging
import os
import time
from contextlib import contextmanager
from functools import partial

import pytest
from distributed import Client, LocalCluster, Security

from gddist.execution.dask import internals

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tls://",
        security=Security.temporary(),
        memory_limit=10**9,
        worker_dashboard_address="127.0.0.1:0",
        **LOOPBACK,
    ) as started:
        yield started


@pytest.mark.parametrize("route", ["client", "scheduler", "worker"])
def test_an_actor_is_called_without_its_handle(cluster, route):
    class Echo:
        async def twice(self, message):
            return 2 * message

    (worker,) = cluster.workers.values()
    with Client(cluster, direct_to_workers=route == "client", set_as_default=False) as client:
        actor = client.submit(Echo, actor=True, pure=False)
        while actor.status == "pending":
            time.sleep(0.01)
        send = partial(internals.send_from_client, client)
        if route == "worker":
            send = partial(internals.send_directly, worker)

        def call(*arguments):
            asking = internals.call_actor(send, worker.address, actor.key, "twice", *arguments)
            return asyncio.run_coroutine_threadsafe(asking, internals.event_loop(client)).result(30)

        assert call(b"ab") == b"abab"
        with pytest.raises(OSError, match="message"):
            call()


def test_the_scheduler_knows_its_clients_in_order(cluster):
    with Client(cluster, set_as_default=False) as first, Client(cluster, set_as_default=False) as second:
        seen = internals.clients_last_seen(cluster.scheduler)
        assert [name for name in seen if name in (first.id, second.id)] == [first.id, second.id]
        assert seen[second.id] == pytest.approx(time.time(), abs=30)
        assert internals.is_connected(first)
        assert internals.scheduler_address(first) == cluster.scheduler_address
    assert not internals.is_connected(first)


def test_a_worker_gives_its_state_and_lends_its_certificate(cluster):
    (worker,) = cluster.workers.values()
    assert (internals.is_running(worker), internals.memory_limit(worker)) == (True, 10**9)
    with Client(
        internals.scheduler_address(worker), set_as_default=False, **internals.client_options(worker)
    ) as client:
        assert list(client.nthreads()) == [worker.address]


def test_dasks_terminal_handler_is_quieted_for_a_while():
    logger, handler = logging.getLogger("distributed"), logging.StreamHandler()
    logger.addHandler(handler)
    with internals.quiet_terminal():
        during = handler.level
    logger.removeHandler(handler)
    assert (during, handler.level) == (logging.CRITICAL, logging.NOTSET)


def test_a_nanny_spawns_within_the_hook_and_sets_only_known_variables(monkeypatch):
    changed = set()
    for name in internals.variables_set_by_nanny():
        monkeypatch.setenv(name, "")  # so that it is restored afterwards
        monkeypatch.delenv(name)

    class Watching(internals.HookedNanny):
        @contextmanager
        def while_spawning(self):
            before = dict(os.environ)
            yield
            changed.update(name for name, value in os.environ.items() if before.get(name) != value)

    with LocalCluster(n_workers=1, worker_class=Watching, **LOOPBACK):
        assert changed
        assert changed <= set(internals.variables_set_by_nanny())
