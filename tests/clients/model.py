"""An OpenAI-compatible endpoint on loopback, which answers from a script."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event
from typing import Any

from background import in_background
from sdks import Object


@dataclass(frozen=True)
class Reply:
    body: Object
    status: int = 200
    # Whether it is held back until the endpoint shuts down.
    late: bool = False
    # The deltas of an answer that is streamed. The last waits for `Model.go_on`.
    pieces: tuple[Object, ...] = ()


def says(text: str) -> Reply:
    return Reply({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]})


def streams(*deltas: Object, finish: str | None = "stop") -> Reply:
    pieces = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Reply({}, pieces=(*pieces, {"choices": [{"delta": {}, "finish_reason": finish}]}))


def calls(tool: str, /, **arguments: Any) -> Reply:
    call = {"id": f"call-{tool}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return Reply({"choices": [{"message": message, "finish_reason": "tool_calls"}]})


@dataclass
class Model:
    url: str = ""
    replies: list[Reply] = field(default_factory=list)
    requests: list[Object] = field(default_factory=list)
    authorizations: set[str] = field(default_factory=set)
    go_on: Event = field(default_factory=Event)

    def script(self, *replies: Reply) -> None:
        self.replies, self.requests = list(replies), []

    def last_result(self) -> Any:
        """What the model was told of its last tool call."""
        message = self.requests[-1]["messages"][-1]
        assert message["role"] == "tool"
        return json.loads(message["content"])


@contextmanager
def scripted_model() -> Iterator[Model]:
    model, ended = Model(), Event()

    class Handler(BaseHTTPRequestHandler):
        def stream(self, pieces: tuple[Object, ...]) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in pieces:
                if piece is pieces[-1]:
                    model.go_on.wait(30)
                self.wfile.write(f"data: {json.dumps(piece)}\r\n\r\n".encode())

        def do_POST(self) -> None:
            assert self.path == "/v1/chat/completions"
            model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            model.authorizations.add(self.headers["Authorization"])
            reply = model.replies.pop(0)
            if reply.late:
                ended.wait()
            if reply.pieces:
                self.stream(reply.pieces)
                return
            body = json.dumps(reply.body).encode()
            with suppress(ConnectionError):
                self.send_response(reply.status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    with in_background(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        model.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield model
        finally:
            ended.set()
