"""The Inspector's strict lint has nothing to say about any tool's schemas."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from onefold import Server


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_strict_lint_is_clean(demo: Server, era: str, tmp_path: Path) -> None:
    command = ["mcp-inspector", "--cli", demo.url("/mcp"), "--method", "tools/list", "--strict"]
    command += ["--protocol-era", era, "--header", f"Authorization: {demo.authorization}"]
    # The Inspector keeps its state under HOME.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    lint = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    # Warnings go to standard error and leave the exit code at 0.
    assert (lint.returncode, lint.stderr) == (0, "")
    assert "place_order" in [tool["name"] for tool in json.loads(lint.stdout)["tools"]]
