"""Traces go out over OTLP, and are read here with OpenTelemetry's own definitions."""

from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from background import in_background
from onefold import Onefold, eventually

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PRIVATE = "Unheard-of Name"


class Collector(ThreadingHTTPServer):
    """It is the assistant's model too, to get an outgoing request."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Endpoint)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exports: list[bytes] = []
        self.headers: dict[str, dict[str, str]] = {}

    def resources(self) -> list[Any]:
        return [each for body in self.exports for each in ExportTraceServiceRequest.FromString(body).resource_spans]

    def spans(self) -> list[Any]:
        return [span for each in self.resources() for scope in each.scope_spans for span in scope.spans]


class Endpoint(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.headers[self.path] = {name.lower(): value for name, value in self.headers.items()}
        if self.path == "/v1/traces":
            self.server.exports.append(body)
        self.send_response(200 if self.path == "/v1/traces" else 500)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@pytest.fixture
def collector() -> Iterator[Collector]:
    with in_background(Collector()) as collector:
        yield collector


def texts(of: Any) -> dict[str, str]:
    return {each.key: each.value.string_value for each in of.attributes}


def test_a_callers_trace_has_its_calls_statements_runs_and_requests(onefold: Onefold, collector: Collector) -> None:
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=k",
        "OTEL_SERVICE_NAME": "shop",
        "ONEFOLD_LOG": "info",  # The default, at which the log has spans of its own.
    }
    with (
        onefold.serve("--demo", ONEFOLD_AI_URL=collector.url, ONEFOLD_AI_MODEL="m", **settings) as server,
        httpx2.Client(
            base_url=server.url("/api/v1/"),
            headers={"Authorization": server.authorization, "traceparent": f"00-{TRACE}-{PARENT}-01"},
        ) as http,
    ):
        assert http.post("entities/artist", json={"name": PRIVATE}).status_code == 201
        assert http.get("entities/artist", params={"filter[name]": PRIVATE, "search": PRIVATE}).json()["records"]
        assert http.get(f"entities/artist/{PRIVATE}").status_code >= 400
        assert http.request("UNHEARD", "entities/artist").status_code == 405
        assert http.post("entities/artist/-/import?format=csv", content=f"name\n{PRIVATE} too\n").status_code == 200
        assert http.post("ai/chat", json={"messages": [{"content": PRIVATE}]}).status_code == 502
        run = http.post("system/mcp/call", json={"name": "sales_report", "arguments": {"year": 2021}}).json()
        eventually(lambda: server.call("get_run_status", run_id=run["run_id"])["status"] == "completed")
        http.get("entities/genre", headers={"traceparent": f"00-{'1' * 32}-{PARENT}-00"})

    spans = {span.span_id.hex(): span for span in collector.spans() if span.trace_id.hex() == TRACE}

    def path_to(span: Any) -> list[str]:
        parent = span.parent_span_id.hex()
        return [*([] if parent == PARENT else path_to(spans[parent])), span.name]

    paths = [path_to(span) for span in spans.values()]
    assert ["POST /api/v1/entities/{entity}", "create_record", "INSERT"] in paths
    assert ["GET /api/v1/entities/{entity}", "list_records", "SELECT"] in paths
    assert ["POST /api/v1/system/mcp/call", "sales_report", "run sales_report", "SELECT"] in paths
    assert any(path[0].endswith("/-/import") and path[-1] == "INSERT" for path in paths)
    assert ["HTTP /api/v1/entities/{entity}"] in paths
    sent = spans[collector.headers["/chat/completions"]["traceparent"].split("-")[2]]
    assert path_to(sent) == ["POST /api/v1/ai/chat", "POST"]
    [failed] = [span for span in spans.values() if span.name == "get_record"]
    assert (failed.status.code, texts(failed)["onefold.entity"]) == (2, "artist")
    assert any('INSERT INTO "artist"' in texts(span).get("db.query.text", "") for span in spans.values())

    assert not any(word in body.lower() for body in collector.exports for word in (b"unheard", server.token.encode()))
    assert not any(span.trace_id.hex() == "1" * 32 for span in collector.spans()), "the caller did not sample it"
    assert not any("db.query.text" in texts(span) and not span.parent_span_id for span in collector.spans())
    assert texts(collector.resources()[0].resource)["service.name"] == "shop"
    assert collector.headers["/v1/traces"]["x-key"] == "k"
