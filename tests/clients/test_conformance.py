"""The official conformance scenarios that need none of the suite's own tools, prompts or resources."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from background import in_background
from onefold import Onefold
from proxy import Proxy

OF_BOTH = ["tools-list", "resources-list", "prompts-list", "completion-complete", "dns-rebinding-protection"]
SCENARIOS = {
    "2026-07-28": [
        *OF_BOTH,
        "server-stateless",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "server-sse-multiple-streams",
        "input-required-result-unsupported-methods",
    ],
    "2025-11-25": [*OF_BOTH, "server-initialize", "server-session-lifecycle", "ping"],
}


@pytest.fixture
def url(tmp_path: Path) -> Iterator[str]:
    with (
        in_background(Proxy()) as proxy,
        Onefold(tmp_path).serve("--demo", ONEFOLD_PUBLIC_URL=proxy.url) as proxy.upstream,
    ):
        yield f"{proxy.url}/mcp"


@pytest.mark.parametrize(
    ("protocol", "scenario"), [(protocol, name) for protocol, names in SCENARIOS.items() for name in names]
)
def test_scenario(url: str, protocol: str, scenario: str, tmp_path: Path) -> None:
    command = ["conformance", "server", "--url", url, "--spec-version", protocol, "--scenario", scenario]
    command += ["--expected-failures", str(Path(__file__).with_name("expected-failures.yml"))]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
