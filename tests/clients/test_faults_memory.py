"""Large imports, exports and files pass through a server that stays small."""

import random
import time
from pathlib import Path

import pytest

from faults import ENTITIES, FULL, Call, attach, report, serving
from onefold import Onefold

pytestmark = pytest.mark.faults

MOST_BYTES = 150_000_000
ROWS = 1_000_000 if FULL else 3_000


def test_a_table_goes_in_and_comes_out(onefold: Onefold, tmp_path: Path) -> None:
    rows = "".join(f"Track {n},Composer {n % 97},1,{n},0.99\n" for n in range(ROWS))
    file = f"name,composer,media_type_id,milliseconds,unit_price\n{rows}".encode()
    with serving(onefold, tmp_path / "log") as server:
        server.create("media_type", name="Tape")
        started = time.monotonic()
        assert server.send(Call("POST", f"{ENTITIES}/track/-/import", file)).json()["created"] == ROWS
        imported = time.monotonic()
        lines = server.send(Call("GET", f"{ENTITIES}/track/-/export")).body.splitlines()
        report(rows=ROWS, import_seconds=round(imported - started), export_seconds=round(time.monotonic() - imported))
        report(peak_mb=server.peak_bytes() // 10**6)
        assert len(lines) == ROWS + 1
        assert f"Track {ROWS - 1},".encode() in lines[-1]
        assert server.peak_bytes() < MOST_BYTES


def test_a_file_goes_in_and_comes_out(tmp_path: Path) -> None:
    content = random.randbytes(1_000_000) * (500 if FULL else 160)
    with serving(Onefold(tmp_path), tmp_path / "log", "--demo") as server:
        is_intact = server.send(attach(server, content)).body == content
        report(mb=len(content) // 10**6, peak_mb=server.peak_bytes() // 10**6)
        assert is_intact
        assert server.peak_bytes() < MOST_BYTES
