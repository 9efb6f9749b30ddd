"""Replicas on one PostgreSQL go on while the database restarts, one of them dies, or writes are held up."""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from subprocess import PIPE
from threading import Event

import pytest

from cluster import own_cluster
from faults import BROKEN, ENTITIES, FULL, Answer, Call, Crowd, Line, Replica, report, serving, until
from ledger import KINDS, Kind, Ledger
from onefold import Onefold, new_postgres_database, running

pytestmark = pytest.mark.faults

RESTARTS = 10 if FULL else 2


class Callers:
    """Each passes a call from replica to replica until one takes it, as a client behind a load balancer would."""

    def __init__(self, replicas: list[Replica], ledger: Ledger) -> None:
        self.replicas, self.ledger = replicas, ledger
        self.killed: set[int] = set()
        self.outcomes: list[int | str] = []
        self.written_by: list[int] = []

    def keep_calling(self, kind: Kind, stop: Event) -> None:
        with ExitStack() as stack:
            lines = [stack.enter_context(closing(Line(replica))) for replica in self.replicas]
            turns = itertools.cycle(random.sample(lines, len(lines)))

            def insist(call: Call) -> tuple[Answer, int]:
                deadline = time.monotonic() + 60
                while time.monotonic() < deadline:
                    line = next(turns)
                    try:
                        answer = line.send(call)
                    except BROKEN:
                        assert line.server.port in self.killed, "a live replica broke a connection"
                        self.outcomes.append("dead replica")
                        continue
                    self.outcomes.append(answer.status)
                    if answer.status != 503:
                        assert answer.status in (200, 201), answer
                        return answer, line.server.port
                    answer.assert_clear_refusal()
                    time.sleep(0.02)
                raise AssertionError("no replica took the call in a minute")

            while not stop.is_set():
                write = self.ledger.write(kind, keyed=True)
                answer, port = insist(write.call)
                self.ledger.note(write, answer)
                self.written_by.append(port)
                # Few answers are lost by chance, so some callers act as if theirs was.
                if random.random() < 0.3:
                    self.ledger.note(write, insist(write.call)[0])
                if random.random() < 0.5:
                    assert str(insist(self.ledger.read)[0].json()["track_id"]) == self.ledger.track_id

    def await_writes_on_each(self, crowd: Crowd) -> None:
        since, live = len(self.written_by), {replica.port for replica in self.replicas} - self.killed
        writes = 200 if FULL else 20
        crowd.until("each live replica to write", lambda: min(map(self.written_by[since:].count, live)) >= writes)


def test_callers_get_success_or_503_and_retries_make_no_duplicate(tmp_path: Path) -> None:
    with own_cluster() as cluster, ExitStack() as stack:
        onefold = Onefold(tmp_path, cluster.url())
        # A personal token is looked up in the database, and must not seem wrong while that is away.
        token = onefold.run("token", "create", "admin@localhost").strip()
        replicas = [stack.enter_context(serving(onefold, tmp_path / f"log{n}", token=token)) for n in range(3)]
        callers = Callers(replicas, Ledger(replicas[0]))

        with Crowd([partial(callers.keep_calling, kind) for kind in KINDS * 4]) as crowd:
            callers.await_writes_on_each(crowd)
            assert set(callers.outcomes) == {200, 201}
            for restart in range(RESTARTS):
                if restart == RESTARTS // 2:
                    callers.killed.add(replicas[0].port)
                    replicas[0].kill()
                    callers.await_writes_on_each(crowd)
                cluster.stop(crash=restart % 2 == 1)
                # One outage of the full form outlasts the ten seconds that a call waits for a connection.
                time.sleep(12 if FULL and restart == 0 else 0.5)
                cluster.start()
                callers.await_writes_on_each(crowd)

        report(restarts=RESTARTS, answers=dict(Counter(callers.outcomes)))
        assert set(callers.outcomes) == {200, 201, 503, "dead replica"}, "the faults met no call"
        for replica in replicas[1:]:
            assert replica.get("/readyz") == {"status": "ready"}
        callers.ledger.check(replicas[1], exact=True)


def test_a_run_keeps_its_lease_while_every_writer_waits(tmp_path: Path) -> None:
    url, rename = new_postgres_database(), Call("PATCH", f"{ENTITIES}/artist/1", {"name": "Renamed"})
    with (
        serving(Onefold(tmp_path, url), tmp_path / "log", "--demo", ONEFOLD_DATABASE_CONNECTIONS="10") as server,
        ThreadPoolExecutor(8) as threads,
    ):
        run = server.send(Call("POST", "/api/v1/operations/sales_report", {"year": 2021, "pause_ms": 500})).json()

        def months_done() -> int:
            return int((server.get(f"/api/v1/runs/{run['run_id']}").get("progress") or {"done": 0})["done"])

        until("the run to start", months_done)
        with running(["psql", "-qAt", url], stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as psql:
            print("BEGIN; SELECT artist_id FROM artist WHERE artist_id = 1 FOR UPDATE;", file=psql.stdin)
            assert psql.stdout
            assert psql.stdout.readline() == "1\n"
            writes, before = [threads.submit(server.send, rename) for _ in range(8)], months_done()
            # A renewal of the lease is what stores the progress.
            until("renewals", lambda: months_done() >= before + 3, 8)
            assert not any(write.done() for write in writes)
        assert {write.result().status for write in writes} == {200}
