"""On a full disk, writes are refused clearly and reads go on. With room again, the same process writes again."""

import errno
import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import pytest

from cluster import OWNER, own_cluster
from faults import ENTITIES, FULL, MIB, UPLOAD, Call, Crowd, Line, report, serving
from ledger import KINDS, Kind, Ledger
from onefold import Onefold

pytestmark = [pytest.mark.faults, pytest.mark.skipif(os.geteuid() != 0, reason="Only root can mount a small disk.")]

DISK_MIB = 64
REFUSALS = 2000 if FULL else 50


@pytest.fixture
def disk() -> Iterator[Path]:
    """A small file system in memory, so that no real disk fills."""
    with TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MIB}m", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk: Path, *, leaving: int = 0) -> Iterator[None]:
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        file.write(bytes(DISK_MIB * MIB))
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            file.write(bytes(MIB))
        file.truncate(file.tell() - leaving)
    yield
    ballast.unlink()


@pytest.fixture(params=["sqlite", "postgres"])
def on_disk(request: pytest.FixtureRequest, disk: Path) -> Iterator[Onefold]:
    if request.param == "sqlite":
        yield Onefold(disk)
        return
    # Only the tables: PostgreSQL stops when its log has no room, which to a replica is a restart like any other.
    with own_cluster() as cluster:
        (disk / "tables").mkdir()
        shutil.chown(disk / "tables", OWNER.pw_uid)
        cluster.execute(f"CREATE TABLESPACE small LOCATION '{disk / 'tables'}'")
        cluster.execute("CREATE DATABASE cramped TABLESPACE small")
        yield Onefold(disk, cluster.url("cramped"))


def test_database_writes_are_refused_until_there_is_room(on_disk: Onefold, disk: Path, tmp_path: Path) -> None:
    with serving(on_disk, tmp_path / "log") as server:
        ledger = Ledger(server)
        refused: list[Kind] = []

        def keep_writing(kind: Kind, stop: Event) -> None:
            with closing(Line(server)) as line:
                while not stop.is_set():
                    write = ledger.write(kind)
                    answer = line.send(write.call)
                    if answer.status < 300:
                        ledger.note(write, answer)
                    else:
                        answer.assert_clear_refusal()
                        refused.append(kind)

        with server.memory_within(48), filled(disk, leaving=MIB // 8):
            with Crowd([partial(keep_writing, kind) for kind in KINDS * 2]) as crowd:
                crowd.until("refusals of each kind", lambda: min(map(refused.count, KINDS)) >= REFUSALS)
            assert server.send(ledger.read).json()["name"] == "Counter"
        report(refused=len(refused), acknowledged_before=len(ledger.acknowledged))

        for write in map(ledger.write, KINDS * 5):
            ledger.note(write, server.send(write.call))
        ledger.check(server, exact=True)
    with serving(on_disk, tmp_path / "log") as server:
        ledger.check(server, exact=True)


# A small file is stored in one piece, and a large one in parts.
@pytest.mark.parametrize("mib", [3, 24])
def test_an_upload_that_does_not_fit_leaves_nothing(disk: Path, tmp_path: Path, mib: int) -> None:
    upload = Call("POST", UPLOAD, random.randbytes(mib * MIB))
    with serving(Onefold(disk), tmp_path / "log") as server:
        with server.memory_within(96), filled(disk, leaving=2 * MIB):
            for _ in range(20 if FULL else 3):
                server.send(upload).assert_clear_refusal()
            assert list((disk / "data/files").iterdir()) == []
            assert server.create("artist", name="Still room")["name"] == "Still room"

        file = server.send(upload).json()
        assert (disk / "data/files" / file["id"]).read_bytes() == upload.body


def test_an_import_that_cannot_be_spooled_is_refused(disk: Path, tmp_path: Path) -> None:
    load = Call("POST", f"{ENTITIES}/artist/-/import?name=artists.csv", b"name\n" + b"Somebody\n" * 100)
    with serving(Onefold(tmp_path), tmp_path / "log", TMPDIR=str(disk)) as server:
        with filled(disk):
            answer = server.send(load)
            report(status=answer.status)
            answer.assert_clear_refusal()
        assert server.send(load).status == 200
        assert server.get(f"{ENTITIES}/artist?count=true")["total"] == 100
