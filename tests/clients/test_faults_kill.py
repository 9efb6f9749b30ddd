"""SIGKILL under concurrent writes loses nothing that was acknowledged, and leaves no part of a batch."""

import random
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event

import pytest

from faults import BROKEN, FULL, Crowd, Line, Replica, report, serving
from ledger import KINDS, Kind, Ledger
from onefold import Onefold

pytestmark = pytest.mark.faults

KILLS = 1_000 if FULL else 6
# Failing batches are among them because a write that shares a commit must roll back alone.
WRITERS: list[Kind] = [*KINDS, *KINDS, *KINDS, "create", "update", "failing batch"]


def kill_while_writing(server: Replica, ledger: Ledger) -> None:
    answered = Counter[Kind]()
    doomed = Event()

    def keep_writing(kind: Kind, stop: Event) -> None:
        with closing(Line(server)) as line:
            while not stop.is_set():
                write = ledger.write(kind)
                try:
                    ledger.note(write, line.send(write.call))
                except BROKEN:
                    assert doomed.is_set(), "a connection broke before the kill"
                    return
                answered[kind] += 1

    with Crowd([partial(keep_writing, kind) for kind in WRITERS]) as crowd:
        crowd.until("an answer to each kind of write", lambda: answered.keys() == set(WRITERS))
        time.sleep(random.uniform(0, 0.4))
        doomed.set()
        server.kill()


def test_every_acknowledged_write_survives_a_kill(onefold: Onefold, tmp_path: Path) -> None:
    log = tmp_path / "log"
    with serving(onefold, log) as server:
        ledger = Ledger(server)
    for _ in range(KILLS):
        with serving(onefold, log) as server:
            kill_while_writing(server, ledger)
    report(kills=KILLS, writers=len(WRITERS))
    with serving(onefold, log) as server:
        ledger.check(server, exact=False)
