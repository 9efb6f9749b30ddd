"""Each official SDK client lists the tools, takes a record through its life, and places an order."""

from collections.abc import Iterator
from unittest.mock import ANY

import pytest

from onefold import Server
from sdks import PROTOCOLS, Object, Session, sdk_session

ORDER = {"customer_id": 1, "lines": [{"track_id": 1, "quantity": 2}, {"track_id": 5}]}

pytestmark = pytest.mark.parametrize("package", PROTOCOLS)


@pytest.fixture
def session(package: str, demo: Server) -> Iterator[Session]:
    with sdk_session(package, demo) as connected:
        yield connected


def pick(record: Object, *names: str) -> tuple[object, ...]:
    return tuple(record[name] for name in names)


def test_negotiates_its_protocol_and_lists_the_tools(package: str, session: Session, demo: Server) -> None:
    assert session.protocol == PROTOCOLS[package]
    tools = {tool["name"]: tool for tool in session.tools}
    assert list(tools) == [tool["function"]["name"] for tool in demo.get("/api/v1/system/mcp/tools")["tools"]]
    assert tools["list_records"]["annotations"]["readOnlyHint"] is True
    assert tools["delete_record"]["annotations"]["destructiveHint"] is True
    assert tools["place_order"]["outputSchema"]["properties"]["total"]["type"] == "string"


def test_takes_a_record_through_its_life(session: Session) -> None:
    artist = {"entity": "artist", "id": "4"}
    state = ("artist_id", "name", "version", "deleted_at")

    created = session.call("create_record", entity="artist", data={"name": "Björk"})
    assert pick(created, *state) == (4, "Björk", 1, None)
    read = session.call("get_record", **artist)
    assert read | {"_change_id": ANY} == created

    updated = session.call("update_record", **artist, data={"name": "1979"}, version=1)
    assert pick(updated, *state) == (4, "1979", 2, None)

    assert "confirm" in session.refusal("delete_record", **artist)
    assert pick(session.call("get_record", **artist), *state) == (4, "1979", 2, None)
    deleted = session.call("delete_record", **artist, confirm=True)
    assert deleted == {"deleted": 1, "_change_id": ANY, "_web_url": ANY}
    assert "not_found" in session.refusal("get_record", **artist)

    restored = session.call("restore_record", **artist)
    assert pick(restored, *state) == (4, "1979", 4, None)

    entries = session.call("get_audit", **artist)["entries"]
    assert [pick(entry, "change_id", "action", "surface") for entry in entries] == [
        (created["_change_id"], "create", "mcp"),
        (updated["_change_id"], "update", "mcp"),
        (deleted["_change_id"], "delete", "mcp"),
        (restored["_change_id"], "restore", "mcp"),
    ]
    assert pick(entries[0], "before", "after") == (None, {"artist_id": 4, "name": "Björk"})
    assert (entries[1]["before"]["name"], entries[1]["after"]["name"]) == ("Björk", "1979")


def test_places_an_order(session: Session) -> None:
    invoice = session.call("place_order", **ORDER)
    assert pick(invoice, "invoice_id", "customer_id", "billing_country", "total") == (4, 1, "Norway", "2.97")

    lines = session.call("list_records", entity="invoice_line", filter={"invoice_id": 4})["records"]
    assert [pick(line, "track_id", "unit_price", "quantity") for line in lines] == [(1, "0.99", 2), (5, "0.99", 1)]


def test_previews_an_order(session: Session) -> None:
    preview = session.call("place_order", **ORDER, dry_run=True)
    assert preview["dry_run"] is True
    assert [pick(change, "entity", "action", "before") for change in preview["changes"]] == [
        ("invoice", "create", None),
        ("invoice_line", "create", None),
        ("invoice_line", "create", None),
    ]
    assert preview["changes"][0]["after"]["total"] == "2.97"
    assert session.call("list_records", entity="invoice", count=True)["total"] == 3
