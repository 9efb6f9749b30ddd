"""Anthropic Messages and OpenAI Responses endpoints on loopback, which stream their answers from a script."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from background import in_background
from sdks import Object

LAST_WORDS = "That is all."


@dataclass(frozen=True)
class Call:
    """`namespace` is the host's name for an MCP server, and is empty for the host's own tools."""

    namespace: str
    tool: str
    arguments: Object


class Model(ABC):
    """Makes one call a turn, and then says its last words."""

    path: str

    def __init__(self, *calls: Call) -> None:
        self.calls = calls
        self.requests: list[Object] = []

    @abstractmethod
    def events(self, turn: int, call: Call | None) -> list[Object]: ...

    @abstractmethod
    def tools(self, namespace: str) -> Object:
        """The input schema of each tool that the host last offered."""

    @abstractmethod
    def results(self) -> list[str]:
        """What the host last told of each call."""

    @contextmanager
    def serve(self) -> Iterator[str]:
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                if urlsplit(self.path).path != model.path:
                    self.send_error(404)
                    return
                model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                turn = len(model.results())
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in model.events(turn, model.calls[turn] if turn < len(model.calls) else None):
                    self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        with in_background(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
            yield f"http://127.0.0.1:{server.server_port}"


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class Messages(Model):
    path = "/v1/messages"

    def events(self, turn: int, call: Call | None) -> list[Object]:
        block: Object = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": LAST_WORDS}
        if call:
            name = f"{call.namespace}__{call.tool}" if call.namespace else call.tool
            block = {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": self.requests[-1]["model"]}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]

    def tools(self, namespace: str) -> Object:
        prefix = f"{namespace}__"
        ours = [tool for tool in self.requests[-1]["tools"] if tool["name"].startswith(prefix)]
        return {tool["name"].removeprefix(prefix): tool["input_schema"] for tool in ours}

    def results(self) -> list[str]:
        contents = [message["content"] for message in self.requests[-1]["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        return [text_of(block["content"]) for block in blocks if block["type"] == "tool_result"]


class Responses(Model):
    path = "/v1/responses"

    def events(self, turn: int, call: Call | None) -> list[Object]:
        item: Object = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": LAST_WORDS}],
        }
        if call:
            item = {"type": "function_call", "call_id": f"call_{turn}", "arguments": json.dumps(call.arguments)}
            item |= {"namespace": call.namespace, "name": call.tool}
        return [
            {"type": "response.created", "response": {"id": f"resp_{turn}"}},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{turn}"}},
        ]

    def tools(self, namespace: str) -> Object:
        groups = [group for group in self.requests[-1]["tools"] if group.get("name") == namespace]
        return {tool["name"]: tool["parameters"] for group in groups for tool in group["tools"]}

    def results(self) -> list[str]:
        items = self.requests[-1]["input"]
        outputs = [text_of(item["output"]) for item in items if item.get("type") == "function_call_output"]
        # Codex puts the time that a call took before its output.
        return [output.split("Output:\n", 1)[-1] for output in outputs]
