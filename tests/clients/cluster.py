"""A PostgreSQL server on loopback that one test owns, and so may stop and start."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from faults import until
from onefold import free_port

# PostgreSQL refuses to run as root.
OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_OWNER: dict[str, Any] = {"user": OWNER.pw_uid, "group": OWNER.pw_gid} if os.geteuid() == 0 else {}


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.process: subprocess.Popen[bytes] | None = None
        shutil.chown(folder, OWNER.pw_uid)
        command = ["initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True, timeout=120, **AS_OWNER)

    def url(self, database: str = "postgres") -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, sql: str) -> None:
        subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", sql, self.url()], check=True, timeout=60)

    def start(self) -> None:
        # Without fsync a commit survives the end of the process, which is all that happens here.
        settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        with (self.folder / "log").open("ab") as log:
            command = ["postgres", "-D", "data", *settings]
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log, **AS_OWNER)
        until("PostgreSQL to start", lambda: subprocess.call(["pg_isready", "--quiet", "--dbname", self.url()]) == 0)

    def stop(self, *, crash: bool) -> None:
        """Ends the sessions with an error and shuts down, or with `crash` just exits, and must recover."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(timeout=60)


@contextmanager
def own_cluster() -> Iterator[Cluster]:
    # Not under pytest's folder, which only its owner may enter.
    with TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop(crash=True)
