"""A client typed from the generated OpenAPI document compiles under strict TypeScript, and runs."""

import json
import subprocess
from pathlib import Path

from onefold import Server

HERE = Path(__file__).parent


def test_a_generated_client_compiles_and_runs(demo: Server) -> None:
    subprocess.run(["npm", "run", "--silent", "types"], cwd=HERE.parent, check=True, timeout=120)
    subprocess.run(["tsc", "--project", HERE], check=True, timeout=300)
    seen = json.loads(subprocess.check_output(["node", HERE / "typed.ts", demo.url(""), demo.token], timeout=60))
    assert seen == {
        "updated": ["Retyped", 2],
        "stale": "stale_version",
        "found": [1, [[True, demo.get("/api/v1/entities/artist/1")["name"]]]],
        "total": "2.97",
        "refused": [["titel", "title"], ["title"]],
    }
