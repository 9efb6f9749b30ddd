"""Puts the three official SDK clients behind one synchronous interface."""

import json
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.session import ElicitationFnT
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from onefold import Server

Object = dict[str, Any]


@dataclass(frozen=True)
class Session:
    """A connected client. Tools and results are spelled as on the wire."""

    protocol: str
    tools: list[Object]
    send: Callable[[str, Object], Object]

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
async def python_client(server: Server, elicit: ElicitationFnT | None = None) -> AsyncIterator[Client]:
    async with httpx2.AsyncClient(headers={"Authorization": server.authorization}, timeout=60) as http:
        transport = streamable_http_client(server.url("/mcp"), http_client=http)
        async with Client(transport, elicitation_callback=elicit) as client:
            yield client


@contextmanager
def python_session(server: Server) -> Iterator[Session]:
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(python_client(server)) as client:

        def send(tool: str, arguments: Object) -> Object:
            return wire(portal.call(client.call_tool, tool, arguments))

        yield Session(client.protocol_version, wire(portal.call(client.list_tools))["tools"], send)


@contextmanager
def npm_session(package: str, server: Server) -> Iterator[Session]:
    command = ["node", str(Path(__file__).with_name("bridge.ts")), package, server.url("/mcp"), server.token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as bridge:

        def receive() -> Object:
            line = bridge.stdout and bridge.stdout.readline()
            assert line, f"{package} threw: see its standard error"
            return dict(json.loads(line))

        def send(tool: str, arguments: Object) -> Object:
            print(json.dumps({"name": tool, "arguments": arguments}), file=bridge.stdin, flush=True)
            return receive()

        yield Session(**receive(), send=send)
    assert bridge.returncode == 0
