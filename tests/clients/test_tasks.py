"""The official TypeScript client, with its tasks extension, gets a run as a task."""

import json
import re
import subprocess
from pathlib import Path

from onefold import Server


def test_a_run_is_followed_and_cancelled_as_a_task(demo: Server) -> None:
    year = demo.get("/api/v1/entities/invoice/1")["invoice_date"][:4]
    command = ["node", str(Path(__file__).with_name("tasks.ts")), demo.url("/mcp"), demo.token, year]
    seen = json.loads(subprocess.check_output(command, timeout=60))
    completed, cancelled = seen["completed"], seen["cancelled"]

    assert any(re.fullmatch(r"Reading invoices \(\d+ of 12\)", message) for message in seen["messages"])
    assert (completed["status"], cancelled["status"]) == ("completed", "cancelled")
    over_rest = demo.get(f"/api/v1/runs/{completed['taskId']}/result")
    assert over_rest["result"]["countries"]
    assert completed["result"]["structuredContent"]["result"] == over_rest["result"]

    # A tool that is not a background operation answers at once.
    runs = seen["plain"]["result"]["structuredContent"]["runs"]
    assert [(run["run_id"], run["status"]) for run in runs] == [
        (cancelled["taskId"], "cancelled"),
        (completed["taskId"], "completed"),
    ]
