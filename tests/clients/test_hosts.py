"""Claude Code and Codex use the server, each driven by a scripted model."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from background import in_background
from host_models import LAST_WORDS, Call, Messages, Model, Responses
from onefold import Onefold, Server
from proxy import Proxy
from sdks import Object

PACKAGES = Path(__file__).parents[1] / "node_modules"
PLUGIN = Path(__file__).parents[2] / "spec/generated/plugin"
SKILL = "onefold-app:onefold-app"
DEFAULT_URL = "http://127.0.0.1:8080"
NAMESPACE = "mcp__onefold"
PROMPT = "Look after the artists."
ARTIST = "The Paper Kites of Oslo"

CLAUDE_SETTINGS = {
    "ANTHROPIC_API_KEY": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}

CODEX_CONFIG = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
model_catalog_lookup = false
plugins = false
remote_plugin = false
shell_snapshot = false

[model_providers.scripted]
name = "Scripted"
base_url = "{model}/v1"
env_key = "MODEL_KEY"

[mcp_servers.onefold]
url = "{server}"
bearer_token_env_var = "ONEFOLD_TOKEN"
required = true
default_tools_approval_mode = "approve"
"""


@pytest.fixture
def home(tmp_path: Path) -> Path:
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def agent(tmp_path: Path) -> Iterator[Server]:
    """It may write one record, and must ask for more."""
    onefold = Onefold(tmp_path)
    with onefold.serve("--demo") as server:
        token = onefold.run("token", "create", "admin@localhost", "--name", "Host", "--agent", "--write-budget", "1")
        yield replace(server, token=token.strip())


def run(pattern: str, home: Path, *arguments: str, **settings: str) -> str:
    """Runs a native binary, since a timeout would end only its npm wrapper. It inherits no environment."""
    binary = min(PACKAGES.glob(pattern))  # An older npm also installs the musl build, which sorts last.
    environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin", **settings}
    done = subprocess.run(
        [binary, *arguments], cwd=home, env=environment, input="", capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def claude(home: Path, model: Messages, *arguments: str, **settings: str) -> str:
    """Even a command that asks no model looks up an outside name, unless it is given an endpoint."""
    with model.serve() as url:
        settings |= CLAUDE_SETTINGS | {"ANTHROPIC_BASE_URL": url}
        return run("@anthropic-ai/claude-code-*/claude", home, *arguments, **settings)


def ask_claude(home: Path, calls: list[Call], *flags: str, **settings: str) -> Model:
    model = Messages(*calls)
    allowed = ",".join({call.namespace or call.tool for call in calls})
    permissions = ["--permission-mode", "dontAsk", "--allowed-tools", allowed]
    assert claude(home, model, "--print", PROMPT, *permissions, *flags, **settings).strip() == LAST_WORDS
    return model


def claude_code(home: Path, agent: Server, calls: list[Call]) -> Model:
    server = {"type": "http", "url": agent.url("/mcp"), "headers": {"Authorization": agent.authorization}}
    config = json.dumps({"mcpServers": {"onefold": server}})
    # With tool search on, the model gets only the names of the tools until it asks for more.
    return ask_claude(home, calls, "--mcp-config", config, ENABLE_TOOL_SEARCH="false")


def codex(home: Path, agent: Server, calls: list[Call]) -> Model:
    model = Responses(*calls)
    with model.serve() as url:
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(model=url, server=agent.url("/mcp")))
        arguments = ["exec", "--strict-config", "--skip-git-repo-check", PROMPT]
        said = run("@openai/codex-*/vendor/*/bin/codex", home, *arguments, MODEL_KEY="dummy", ONEFOLD_TOKEN=agent.token)
    assert said.strip() == LAST_WORDS
    return model


def argument_names(schemas: Object) -> Object:
    """Codex drops the bounds and formats from a schema."""
    return {tool: (set(schema["properties"]), set(schema.get("required", []))) for tool, schema in schemas.items()}


@pytest.mark.parametrize("host", [claude_code, codex])
def test_a_host_lists_reads_writes_and_meets_an_approval(
    host: Callable[[Path, Server, list[Call]], Model], home: Path, agent: Server
) -> None:
    before = agent.get("/api/v1/entities/artist/1")
    calls = [
        Call(NAMESPACE, "get_record", {"entity": "artist", "id": "1"}),
        Call(NAMESPACE, "update_record", {"entity": "artist", "id": "2", "data": {"name": "Within the budget"}}),
        Call(NAMESPACE, "update_record", {"entity": "artist", "id": "1", "data": {"name": "Over the budget"}}),
    ]
    model = host(home, agent, calls)

    tools = [tool["function"] for tool in agent.get("/api/v1/system/mcp/tools")["tools"]]
    schemas = {tool["name"]: tool["parameters"] for tool in tools}
    assert argument_names(model.tools(NAMESPACE)) == argument_names(schemas)
    assert "give the person its approval_url" in json.dumps(model.requests[0]), "the instructions are missing"

    read, written, waiting = map(json.loads, model.results())
    assert read["name"] == ARTIST
    assert written["name"] == agent.get("/api/v1/entities/artist/2")["name"] == "Within the budget"

    assert waiting["code"] == "approval_required"
    assert waiting["approval_url"] == agent.url(f"/console/proposals/{waiting['proposal_id']}")
    assert agent.call("get_proposal", proposal_id=waiting["proposal_id"])["status"] == "pending"
    assert agent.get("/api/v1/entities/artist/1") == before


def test_claude_code_validates_the_plugin(home: Path) -> None:
    report = json.loads(claude(home, Messages(), "plugin", "validate", "--json", str(PLUGIN)))
    assert report["success"]
    assert {warning["path"] for warning in report["manifest"]["warnings"]} <= {"author"}
    assert report["provides"]["skills"] == [SKILL]
    assert [server["name"] for server in report["provides"]["mcpServers"]] == ["local"]


def test_claude_code_loads_the_skill_and_the_server_of_the_plugin(tmp_path: Path, home: Path) -> None:
    namespace = "mcp__plugin_onefold-app_local"
    calls = [
        Call("", "Skill", {"skill": SKILL}),
        Call("", "ToolSearch", {"query": f"select:{namespace}__get_record"}),
        Call(namespace, "get_record", {"entity": "artist", "id": "1"}),
    ]
    # The plugin has a fixed port and no credentials, so a copy of it points to a proxy that adds a token.
    with (
        in_background(Proxy()) as proxy,
        Onefold(tmp_path).serve("--demo", ONEFOLD_PUBLIC_URL=proxy.url) as proxy.upstream,
    ):
        plugin = shutil.copytree(PLUGIN, tmp_path / "plugin")
        servers = (PLUGIN / ".mcp.json").read_text()
        assert DEFAULT_URL in servers
        (plugin / ".mcp.json").write_text(servers.replace(DEFAULT_URL, proxy.url))
        model = ask_claude(home, calls, "--plugin-dir", str(plugin))

    first, second = (json.dumps(request) for request in model.requests[:2])
    assert f"{SKILL}: Work with the records and operations of onefold-app." in first
    assert "Never ask for a password or a token." not in first
    assert "Never ask for a password or a token." in second
    assert f"{namespace}__get_record" in first
    assert "entity" in model.tools(namespace)["get_record"]["properties"]
    assert json.loads(model.results()[-1])["name"] == ARTIST
