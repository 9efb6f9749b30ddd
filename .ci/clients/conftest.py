"""Gives the tests their databases and servers."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from onefold import Onefold, Server

pytest.register_assert_rewrite("browser", "faults", "ledger", "sdks")


@pytest.fixture
def demo(tmp_path: Path) -> Iterator[Server]:
    """A new server with the sample records, on SQLite."""
    with Onefold(tmp_path).serve("--demo") as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def onefold(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Onefold:
    """An empty installation on each database, shared by the tests of one file."""
    return Onefold(tmp_path_factory.mktemp("onefold"), new_postgres_database() if request.param == "postgres" else None)


def new_postgres_database() -> str:
    superuser, name = os.environ["ONEFOLD_TEST_DATABASE_URL"], f"clients_{secrets.token_hex(6)}"
    subprocess.run(["createdb", "--maintenance-db", superuser, name], check=True, timeout=60)
    return urlsplit(superuser)._replace(path=f"/{name}").geturl()
