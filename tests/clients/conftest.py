"""Gives the tests their databases and servers."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from console import ADMIN, Console, Site
from onefold import Onefold, Server, new_postgres_database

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


@pytest.fixture
def console(site: Site) -> Iterator[Console]:
    """The admin's tab, on the `site` of the test's own file."""
    with site.signed_in(ADMIN) as tab:
        yield tab
