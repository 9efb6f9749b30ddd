"""An official client that declares elicitation is asked to confirm a deletion, and is sent to a proposal's page."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from unittest.mock import ANY

import pytest
from mcp import Client
from mcp.types import ElicitRequestParams, ElicitRequestURLParams, ElicitResult, InputRequiredResult

from onefold import Onefold, Server
from sdks import error_text, python_client, wire

INVOICE = {"entity": "invoice", "id": "1"}
YES = ElicitResult(action="accept", content={"confirm": True})

pytestmark = pytest.mark.anyio


class Person:
    """Gives one answer to every question, and counts the questions."""

    def __init__(self, answer: ElicitResult) -> None:
        self.answer = answer
        self.asked = 0

    async def __call__(self, context: object, params: object) -> ElicitResult:
        self.asked += 1
        return self.answer


@pytest.fixture
def person() -> Person:
    return Person(YES)


@pytest.fixture
async def client(demo: Server, person: Person) -> AsyncIterator[Client]:
    async with python_client(demo, person) as connected:
        assert connected.protocol_version == "2026-07-28"
        yield connected


def invoice_ids(server: Server) -> list[int]:
    return [invoice["invoice_id"] for invoice in server.get("/api/v1/entities/invoice")["records"]]


def everything(server: Server) -> list[Any]:
    """All that deleting an invoice would touch."""
    return [server.get(f"/api/v1/{path}?limit=1000") for path in ("entities/invoice", "entities/invoice_line", "audit")]


async def ask(client: Client) -> InputRequiredResult:
    """Makes the first round trip alone, which the client would otherwise follow up by itself."""
    result = await client.session.call_tool("delete_record", INVOICE, allow_input_required=True)
    assert isinstance(result, InputRequiredResult)
    return result


async def test_an_unconfirmed_deletion_asks_with_a_form(client: Client, demo: Server) -> None:
    before = everything(demo)
    result = wire(await ask(client))
    assert result["resultType"] == "input_required"
    [request] = result["inputRequests"].values()
    assert (request["method"], request["params"]["mode"]) == ("elicitation/create", "form")
    assert request["params"]["requestedSchema"] == {
        "type": "object",
        "properties": {"confirm": {"type": "boolean", "title": ANY}},
        "required": ["confirm"],
    }
    assert "5 invoice_line" in request["params"]["message"]
    assert everything(demo) == before


async def test_accepting_deletes(client: Client, person: Person, demo: Server) -> None:
    result = await client.call_tool("delete_record", INVOICE)
    assert person.asked == 1
    assert result.structured_content == {"deleted": 6, "_change_id": ANY, "_web_url": ANY}
    assert invoice_ids(demo) == [2, 3]


@pytest.mark.parametrize(
    "person",
    [
        pytest.param(Person(ElicitResult(action="decline")), id="decline"),
        pytest.param(Person(ElicitResult(action="cancel")), id="cancel"),
        pytest.param(Person(ElicitResult(action="accept", content={"confirm": False})), id="unticked"),
        pytest.param(Person(ElicitResult(action="accept", content={})), id="unanswered"),
    ],
)
async def test_anything_but_yes_changes_nothing(client: Client, person: Person, demo: Server) -> None:
    before = everything(demo)
    result = await client.call_tool("delete_record", INVOICE)
    assert person.asked == 1
    assert everything(demo) == before
    assert "Nothing has changed" in error_text(wire(result))


@pytest.mark.parametrize("other", [{"id": "2"}, {"purge": True}], ids=["id", "purge"])
async def test_a_yes_does_not_carry_to_other_arguments(client: Client, demo: Server, other: dict[str, Any]) -> None:
    before = everything(demo)
    question = await ask(client)
    answer: dict[str, Any] = {
        "request_state": question.request_state,
        "input_responses": dict.fromkeys(question.input_requests or {}, YES),
    }

    replayed = await client.call_tool("delete_record", INVOICE | other, **answer)
    assert "another call" in error_text(wire(replayed))
    assert everything(demo) == before

    # The arguments alone were at fault: the same answer works for the call that it was given to.
    await client.call_tool("delete_record", INVOICE, **answer)
    assert invoice_ids(demo) == [2, 3]


@pytest.mark.parametrize("decision", ["approve", "reject", None])
async def test_a_proposal_sends_the_person_to_its_page(tmp_path: Path, demo: Server, decision: str | None) -> None:
    pages: list[str] = []

    async def open_page(context: object, params: ElicitRequestParams) -> ElicitResult:
        assert isinstance(params, ElicitRequestURLParams)
        pages.append(params.url)
        if decision:
            Onefold(tmp_path).run("proposal", decision, params.url.rsplit("/", 1)[1])
        return ElicitResult(action="accept" if decision else "decline")

    async with python_client(demo, open_page) as client:
        result = await client.call_tool("delete_record", INVOICE | {"purge": True})
    [page] = pages
    assert page.startswith(demo.url("/console/proposals/"))
    if decision == "approve":
        assert ((result.structured_content or {})["deleted"], invoice_ids(demo)) == (6, [2, 3])
    else:
        assert ("is rejected" if decision else "still waits") in error_text(wire(result))
        assert invoice_ids(demo) == [1, 2, 3]
