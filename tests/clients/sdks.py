"""Puts the three official SDK clients behind one synchronous interface."""

import json
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from anyio.from_thread import start_blocking_portal
from anyio.to_thread import run_sync
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.session import ElicitationFnT
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from onefold import Server, running

PROTOCOLS = {
    "@modelcontextprotocol/client": "2026-07-28",
    "@modelcontextprotocol/sdk": "2025-11-25",
    "mcp": "2026-07-28",
}
CLIENT_NAME = "Onefold checks"

Object = dict[str, Any]
# Does what a person does when a client opens a URL in their browser.
Visit = Callable[[str], object]


@dataclass(frozen=True)
class Session:
    """A connected client. Tools and results are spelled as on the wire."""

    protocol: str
    tools: list[Object]
    send: Callable[[str, Object], Object]
    # Spoils the access token of a client that signed in, and returns the tokens that it held.
    spoil: Callable[[], Object]

    def text(self, tool: str, /, **arguments: Any) -> str:
        """The text of a call that succeeds, which must repeat the structured content."""
        result = self.send(tool, arguments)
        assert not result.get("isError"), result
        [content] = result["content"]
        assert json.loads(content["text"]) == result["structuredContent"]
        return str(content["text"])

    def call(self, tool: str, /, **arguments: Any) -> Any:
        return json.loads(self.text(tool, **arguments))

    def refusal(self, tool: str, /, **arguments: Any) -> str:
        return error_text(self.send(tool, arguments))


def error_text(result: Object) -> str:
    """The text of a failed call, which must come without structured content."""
    assert result.get("isError"), result
    assert "structuredContent" not in result
    [content] = result["content"]
    return str(content["text"])


def wire(message: BaseModel) -> Object:
    return message.model_dump(mode="json", by_alias=True, exclude_unset=True)


@asynccontextmanager
async def python_client(
    server: Server, elicit: ElicitationFnT | None = None, auth: BrowserAuth | None = None
) -> AsyncIterator[Client]:
    headers = {} if auth else {"Authorization": server.authorization}
    async with httpx2.AsyncClient(headers=headers, auth=auth, timeout=60) as http:
        transport = streamable_http_client(server.url("/mcp"), http_client=http)
        async with Client(transport, elicitation_callback=elicit) as client:
            yield client


@contextmanager
def python_session(server: Server, visit: Visit | None = None) -> Iterator[Session]:
    auth = BrowserAuth(CLIENT_NAME, open_url=lambda url: run_sync(visit, url)) if visit else None

    async def spoil() -> Object:
        assert auth
        stored = auth.for_server(server.url("/mcp"))
        tokens = await stored.get_tokens()
        assert tokens
        await stored.set_tokens(tokens.model_copy(update={"access_token": "spoiled"}))
        return tokens.model_dump()

    connection = python_client(server, auth=auth)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connection) as client:

        def send(tool: str, arguments: Object) -> Object:
            return wire(portal.call(client.call_tool, tool, arguments))

        tools = wire(portal.call(client.list_tools))["tools"]
        yield Session(client.protocol_version, tools, send, partial(portal.call, spoil))


@contextmanager
def npm_session(package: str, server: Server, visit: Visit | None = None) -> Iterator[Session]:
    command = ["node", str(Path(__file__).with_name("bridge.ts")), package, CLIENT_NAME, server.url("/mcp")]
    command += [] if visit else [server.token]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as bridge:

        def receive() -> Object:
            line = bridge.stdout and bridge.stdout.readline()
            assert line, f"{package} threw: see its standard error"
            return dict(json.loads(line))

        def ask(request: object) -> Object:
            print(json.dumps(request), file=bridge.stdin, flush=True)
            return receive()

        def send(tool: str, arguments: Object) -> Object:
            return ask({"name": tool, "arguments": arguments})

        if visit:
            visit(receive()["visit"])
        yield Session(**receive(), send=send, spoil=partial(ask, "spoil"))
        bridge.communicate(timeout=30)
    assert bridge.returncode == 0


def sdk_session(package: str, server: Server, visit: Visit | None = None) -> AbstractContextManager[Session]:
    """With `visit` the client is given the URL alone, and must get a token of its own."""
    return python_session(server, visit) if package == "mcp" else npm_session(package, server, visit)


def assert_acts_as(email: str, session: Session, server: Server) -> None:
    """Makes a change, for which the audit must name the person and the client."""
    artist = session.call("create_record", entity="artist", data={"name": "Newcomer"})
    [entry] = server.get(f"/api/v1/audit?entity=artist&id={artist['artist_id']}")["entries"]
    assert (entry["actor"], entry["client"], entry["surface"]) == (email, CLIENT_NAME, "mcp")
