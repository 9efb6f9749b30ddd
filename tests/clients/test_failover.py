"""The server outlasts its database's troubles: dropped connections, a read-only spell, a dead link, a long write."""

import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from cluster import AS_OWNER, Cluster, own_cluster
from faults import ENTITIES, Call, Replica, serving, until
from link import Link, link_to
from onefold import Onefold, free_port, running, wait_until_listening

READS = [Call("GET", f"{ENTITIES}/artist/1"), Call("GET", f"{ENTITIES}/artist?count=true"), Call("GET", "/readyz")]
CREATE, UPDATE = Call("POST", f"{ENTITIES}/artist", {"name": "New"}), Call("PATCH", f"{ENTITIES}/artist/1", {})
SLOW_WRITE = Call(
    "POST", "/api/v1/changes", {"steps": [{"action": "create", "entity": "artist", "data": CREATE.body}] * 20}
)


@pytest.fixture
def cluster() -> Iterator[Cluster]:
    with own_cluster() as cluster:
        yield cluster


@pytest.fixture
def link(cluster: Cluster) -> Iterator[Link]:
    with link_to(cluster.port) as link:
        yield link


@pytest.fixture
def server(link: Link, tmp_path: Path) -> Iterator[Replica]:
    onefold = Onefold(tmp_path, f"postgres://postgres@127.0.0.1:{link.port}/postgres")
    with serving(onefold, tmp_path / "log", ONEFOLD_STATEMENT_TIMEOUT_MS="3000") as server:
        server.send(CREATE).json()
        assert set(at_once(server, [SLOW_WRITE, *READS] * 12)) == {200}
        yield server


def at_once(server: Replica, calls: list[Call]) -> list[int]:
    with ThreadPoolExecutor(len(calls)) as threads:
        return [answer.status for answer in threads.map(server.send, calls)]


def assert_recovers(server: Replica, after: int) -> None:
    statuses = [server.send(call).status for call in [CREATE, UPDATE, *READS] * 12]
    assert set(statuses[:after]) <= {200, 201, 503}
    assert set(statuses[after:]) == {200, 201}, statuses


def test_dropped_connections_cost_no_request(server: Replica, link: Link) -> None:
    link.cut()
    assert_recovers(server, after=0)


def test_a_read_only_spell_leaves_nothing_behind(server: Replica, cluster: Cluster, link: Link) -> None:
    cluster.execute("ALTER DATABASE postgres SET default_transaction_read_only = on")
    link.cut()
    assert set(at_once(server, READS * 4 + [SLOW_WRITE] * 12)[:12]) == {200}
    refusal = server.send(CREATE)
    refusal.assert_clear_refusal()
    assert b"takes no writes" in refusal.body
    cluster.execute("BEGIN READ WRITE; ALTER DATABASE postgres RESET default_transaction_read_only; COMMIT")
    time.sleep(0.3)
    assert_recovers(server, after=1)


def test_each_wait_on_a_silent_link_ends(server: Replica, link: Link) -> None:
    link.silent.set()
    # A call that hung would end the test by the client's time-out.
    assert set(at_once(server, [CREATE, UPDATE, SLOW_WRITE, *READS] * 3)) == {503}
    link.heal()
    until("the first write", lambda: server.send(UPDATE).status == 200)
    assert_recovers(server, after=0)


def test_a_commit_that_outlasts_the_wait_keeps_its_files(cluster: Cluster, tmp_path: Path) -> None:
    onefold = Onefold(tmp_path, cluster.url())
    onefold.run("migrate")
    cluster.execute(
        "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(8); RETURN NULL; END';"
        "CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON attachment INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION slowly()"
    )
    # The demo stores a file in the transaction that attaches it.
    command, settings = (
        [onefold.binary, "serve", "--demo"],
        {"ONEFOLD_STATEMENT_TIMEOUT_MS": "1500", "ONEFOLD_LISTEN": "127.0.0.1:0"},
    )
    gave_up = subprocess.run(command, env=onefold.settings | settings, capture_output=True, timeout=120)
    assert b"did not answer in time" in gave_up.stderr
    with serving(onefold, tmp_path / "log") as server:
        until("the commit", lambda: server.get(f"{ENTITIES}/attachment")["records"])
        [attachment] = server.get(f"{ENTITIES}/attachment")["records"]
        assert server.send(Call("GET", f"{ENTITIES}/attachment/{attachment['id']}/files/file")).status == 200


def test_behind_a_pooler_the_time_limit_holds_and_nothing_stays_on_the_connection(
    cluster: Cluster, tmp_path: Path
) -> None:
    port, pgbouncer = free_port(), shutil.which("pgbouncer") or pytest.fail("pgbouncer is not on PATH")
    (cluster.folder / "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
    )
    url = f"postgres://postgres@127.0.0.1:{port}/postgres"
    with running([pgbouncer, "--quiet", "pooler.ini"], cwd=cluster.folder, **AS_OWNER) as pooler:
        wait_until_listening(pooler, port)
        with serving(Onefold(tmp_path, url), tmp_path / "log", ONEFOLD_STATEMENT_TIMEOUT_MS="1000") as server:
            server.send(CREATE).json()
            ask = "SELECT current_setting('statement_timeout'), count(*) FROM pg_prepared_statements"
            assert subprocess.check_output(["psql", "-XAtc", ask, url], text=True) == "0|0\n"
            with running(["psql", "-XAtq", cluster.url()], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
                assert other.stdin
                assert other.stdout
                other.stdin.write(b"BEGIN; LOCK artist; SELECT 1;\n")
                other.stdin.flush()
                other.stdout.readline()
                for call in [UPDATE, *READS[:2]]:
                    assert b"ran past its time limit" in server.send(call).body
            assert_recovers(server, after=0)


def test_on_sqlite_a_write_waits_out_a_long_one_that_moves(tmp_path: Path) -> None:
    with (
        serving(Onefold(tmp_path), tmp_path / "log") as server,
        closing(sqlite3.connect(tmp_path / "data/onefold.db", isolation_level=None, timeout=30)) as other,
        ThreadPoolExecutor() as threads,
    ):
        other.executescript("PRAGMA cache_size = 10; BEGIN IMMEDIATE; CREATE TABLE filler (bytes BLOB)")
        waiting = [threads.submit(server.send, call) for call in (CREATE, SLOW_WRITE)]
        for _ in range(33):
            other.execute("INSERT INTO filler VALUES (randomblob(100000))")
            time.sleep(1)
        other.execute("ROLLBACK")
        assert [each.result().status for each in waiting] == [201, 200]
