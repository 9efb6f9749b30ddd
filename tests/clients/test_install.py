"""Onefold outside its checkout: installed as a user would, and with the tutorial's application built on it.

Every build is a debug build in the checkout's target folder, with its versions of the dependencies, so that those
are compiled once.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from databases import SAMPLES, Database, check, load
from onefold import Onefold, Server, free_address, new_postgres_database
from sdks import python_session

pytestmark = pytest.mark.installs

CHECKOUT = Path(__file__).resolve().parents[2]
TARGET = (CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
LABEL = """
/// A word to group projects by.
#[entity]
#[access(read = signed_in, write = signed_in)]
pub struct Label {
    #[field(key)]
    pub id: i64,
    pub word: String,
}

/// Kept from models.
#[entity(rest_only)]
pub struct Ledger {
    #[field(key)]
    pub id: i64,
}
"""


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ONEFOLD_")}
    # Incremental state would be left behind for folders that are never built again.
    cargo = {"CARGO_TARGET_DIR": str(TARGET), "CARGO_INCREMENTAL": "0"}
    return subprocess.check_output(command, cwd=folder, env=inherited | cargo | variables, text=True, timeout=3600)


def installation(binary: Path, folder: Path) -> Onefold:
    installed = Onefold(folder)
    installed.binary = str(binary)
    return installed


@pytest.fixture(scope="module", autouse=True)
def own_binary(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """A copy of the binary under test. An install builds another target/debug/onefold, so that one is put back."""
    folder, built = tmp_path_factory.mktemp("bin"), TARGET / "debug/onefold"
    kept = built.with_name("onefold.kept")
    shutil.copy(os.environ["ONEFOLD_BIN"], folder / "onefold")
    kept.unlink(missing_ok=True)
    if built.exists():
        built.rename(kept)
    yield folder / "onefold"
    built.unlink(missing_ok=True)
    if kept.exists():
        kept.rename(built)


def from_packages(sources: Path) -> list[str | Path]:
    names = ["onefold", "onefold-app", "onefold-macros"]
    packages = [f"--package={name}" for name in names]
    run(CHECKOUT, "cargo", "package", *packages, "--no-verify", "--allow-dirty", "--target-dir", sources)
    crates = {}
    for archive in sources.glob("package/*.crate"):
        run(sources, "tar", "-xmf", archive)
        crates[archive.stem.rsplit("-", 1)[0]] = sources / archive.stem
    assert sorted(crates) == names
    # These stand in for the registry, where the crates are not published.
    patches = [f'--config=patch.crates-io.{name}.path="{crates[name]}"' for name in ("onefold", "onefold-macros")]
    return ["--path", crates["onefold-app"], *patches]


def from_git(sources: Path) -> list[str | Path]:
    """A repository of the files as they are now, since the checkout's own may be shallow or behind them."""
    for name in run(CHECKOUT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file():
            (sources / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, sources / name)
    run(sources, "git", "init", "--quiet")
    run(sources, "git", "add", ".")
    run(sources, "git", "-c", "user.name=CI", "-c", "user.email=ci@example.com", "commit", "--quiet", "-m", "All")
    return ["--git", sources.as_uri(), "onefold-app"]


@pytest.mark.parametrize("origin", ["from_packages", "from_git"])
def test_an_installed_binary_serves_the_demo(origin: str, tmp_path: Path) -> None:
    sources = tmp_path / "sources"
    sources.mkdir()
    source = from_packages(sources) if origin == "from_packages" else from_git(sources)
    run(tmp_path, "cargo", "install", "--debug", "--locked", "--root", tmp_path, *source)
    shutil.rmtree(sources)

    installed = installation(tmp_path / "bin/onefold", tmp_path)
    with installed.serve("--demo") as server:
        assert server.call("list_records", entity="artist", count=True)["total"] == 3
        for guide in [*CHECKOUT.glob("guides/*.md"), *CHECKOUT.glob("server/guides/*.md")]:
            title = re.findall(r"^title: (.+)", guide.read_text(), re.MULTILINE)[0]
            assert server.call("get_guide", topic=guide.stem)["title"] == title
        assert 'type="password"' in fetch(server, "/console")
        for name in ("main.js", "console.css", "records/grid.js"):
            assert fetch(server, f"/console/assets/{name}") == (CHECKOUT / "server/assets/console" / name).read_text()

    applied = [line.split()[1] for line in installed.run("migrate", "--status").splitlines() if "pending" not in line]
    assert {folder.name for folder in CHECKOUT.glob("spec/migrations/*")} <= set(applied)
    installed.run("new", str(tmp_path / "fresh"), "--git", sources.as_uri())
    assert (tmp_path / "fresh/spec/migrations/0001_initial/sqlite.sql").is_file()


def fetch(server: Server, path: str) -> str:
    with urlopen(server.url(path), timeout=30) as response:
        return str(response.read().decode())


def blocks(heading: str, language: str) -> list[str]:
    """The code blocks of one section of the tutorial."""
    section = (CHECKOUT / "docs/tutorial.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\b[^\n]*\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)


def shell(folder: Path, script: str, **variables: str) -> str:
    return run(folder, "bash", "-euc", script, **variables)


def patch(file: Path, diff: str) -> None:
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def build(tracker: Path) -> Onefold:
    run(tracker, "cargo", "build")
    return installation(TARGET / "debug/tracker", tracker)


@pytest.fixture(scope="module")
def tracker(own_binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The tutorial's application, up to the point where it is served."""
    empty = tmp_path_factory.mktemp("tutorial")
    folder = empty / "tracker"
    [start] = blocks("Start an application", "sh")
    assert "\ncargo test\n" in start
    start = start.replace("\ncargo test\n", '\ncp "$CHECKOUT/Cargo.lock" .\ncargo test\n')
    tested = shell(empty, start, CHECKOUT=str(CHECKOUT), PATH=f"{own_binary.parent}:{os.environ['PATH']}")
    assert "a_note_is_private_to_its_author ... ok" in tested
    assert "up to date" in shell(folder, "cargo xtask gen --check")

    [module], [line], [gen] = (blocks("Declare", language) for language in ("rust", "diff", "sh"))
    (folder / "spec/projects.rs").write_text(module)
    patch(folder / "spec/lib.rs", line)
    assert "Migration 0002_" in shell(folder, gen)
    shell(folder, blocks("Serve", "sh")[0])
    return folder


def test_the_tutorial_takes_under_60_lines() -> None:
    diffs = "".join(blocks("Declare", "diff") + blocks("Change a field", "diff")).splitlines()
    growth = sum({"+": 1, "-": -1, " ": 0}[line[0]] for line in diffs)
    assert 0 < len(blocks("Declare", "rust")[0].splitlines()) + growth < 60


def test_the_tutorial_works_as_written(tracker: Path) -> None:
    [client], [output] = blocks("Call it", "python"), blocks("Call it", "text")

    def run_client(server: Server) -> str:
        return run(tracker, sys.executable, "-c", client.replace("http://127.0.0.1:8080", server.url("")))

    application = build(tracker)
    application.run("user", "add", "bob@example.com")
    token = application.run("token", "create", "bob@example.com").strip()
    with application.serve() as server, python_session(replace(server, token=token)) as bob:
        assert run_client(server) == output
        assert bob.call("list_records", entity="task")["records"] == []
        assert "No project" in bob.refusal("finish_project", project_id=1)
        server.call("update_record", entity="project", id=1, data={"shared": True})
        assert [task["title"] for task in bob.call("list_records", entity="task")["records"]] == ["Dig", "Sow"]
        assert "may not" in bob.refusal("update_record", entity="task", id="1", data={"done": False})

    [change], [migrate] = blocks("Change a field", "diff"), blocks("Change a field", "sh")
    patch(tracker / "spec/projects.rs", change)
    assert "rename task.title to summary" in shell(tracker, migrate)
    with build(tracker).serve() as server:
        task = server.get("/api/v1/entities/task/1")
        assert (task["summary"], task["priority"], task["done"]) == ("Dig", 3, True)
        assert run_client(server) == output


def test_a_gateway_reaches_the_entity_that_a_service_gains(tracker: Path, own_binary: Path, tmp_path: Path) -> None:
    gateway_address, tracker_address = free_address(), free_address()
    trust = {"ONEFOLD_GATEWAYS": f"http://{gateway_address}", "ONEFOLD_GATEWAY_ADMINS": "admin@localhost"}
    with installation(own_binary, tmp_path / "shop").serve("--demo", **trust) as shop:
        front = installation(own_binary, tmp_path / "gateway")
        front.settings["ONEFOLD_SERVICES"] = f"shop={shop.url('')},tracker=http://{tracker_address}"
        with front.serve(ONEFOLD_LISTEN=gateway_address) as gateway, python_session(gateway) as session:

            def health() -> dict[str, str]:
                listed = session.call("list_services")["services"]
                return {each["name"]: each["status"] for each in listed if each["kind"] == "remote"}

            with build(tracker).serve(ONEFOLD_LISTEN=tracker_address, **trust):
                assert health() == {"shop": "ok", "tracker": "ok"}
                assert session.call("list_records", entity="tracker.note")["records"] == []
                assert "Unknown tracker entity" in session.refusal("list_records", entity="tracker.label")

            assert health() == {"shop": "ok", "tracker": "down"}
            assert "The service tracker cannot be reached" in session.refusal("list_records", entity="tracker.note")
            assert session.call("list_records", entity="shop.artist", count=True)["total"] == 3

            with (tracker / "spec/projects.rs").open("a") as module:
                module.write(LABEL)
            shell(tracker, "cargo xtask gen")
            with build(tracker).serve(ONEFOLD_LISTEN=tracker_address, **trust) as restarted:
                assert session.call("create_record", entity="tracker.label", data={"word": "home"})["id"] == 1
                assert restarted.get("/api/v1/entities/label/1")["word"] == "home"
                assert "tracker.label" in [entity["name"] for entity in session.call("list_entities")["entities"]]
                assert gateway.get("/api/v1/entities/tracker.ledger")["records"] == []
                assert "Unknown tracker entity" in session.refusal("list_records", entity="tracker.ledger")


def adopted(own_binary: Path, database: Database, folder: Path) -> Path:
    """The application that `new` writes for a database. It compiles as written, and its generated files are right."""
    run(folder, own_binary, "new", "adopted", "--path", CHECKOUT, "--existing", database.url)
    shutil.copy(CHECKOUT / "Cargo.lock", folder / "adopted")
    assert "up to date" in shell(folder / "adopted", "cargo fmt --check; cargo xtask gen --check")
    return folder / "adopted"


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_is_served_from_the_declarations_that_new_writes(
    sample: str, own_binary: Path, tmp_path: Path
) -> None:
    database = load(sample, tmp_path)
    before = database.schema()
    with installation(TARGET / "debug/adopted", adopted(own_binary, database, tmp_path)).serve(
        "--existing", database.url
    ) as server:
        check(server, database, sample)
    assert database.schema() == before


def test_adopt_adds_new_tables_and_leaves_edits_alone(own_binary: Path, tmp_path: Path) -> None:
    database = Database(new_postgres_database())
    database.run((CHECKOUT / "tests/existing/postgres.sql").read_text())
    folder = adopted(own_binary, database, tmp_path)
    [orders], [scans] = (list(folder.glob(f"spec/*/{name}.rs")) for name in ("order", "scan"))
    edited = orders.read_text().replace("pub struct", "#[access(read = public)]\npub struct")
    orders.write_text(edited)
    scans.unlink()
    scans.with_name("mod.rs").write_text(scans.with_name("mod.rs").read_text().replace("pub mod scan;\n", ""))
    database.run('CREATE TABLE "type" (id serial PRIMARY KEY, order_id bigint REFERENCES "order", mood mood)')
    database.run("INSERT INTO type VALUES (1, 2)")

    assert re.findall(r"Wrote \S*/(\S+)", shell(folder, "cargo run --quiet -- adopt")) == ["type.rs"]
    assert orders.read_text() == edited
    assert "There is no new table." in shell(folder, "cargo xtask gen --allow-breaking; cargo run --quiet -- adopt")
    application = installation(TARGET / "debug/adopted", folder)
    with application.serve("--existing", database.url) as server:
        assert server.get("/api/v1/entities/order/2?expand=types")["types"][0]["id"] == 1

    database.run("ALTER TYPE mood ADD VALUE 'new'; ALTER TABLE parcel RENAME line TO line_no")
    start = subprocess.run(
        [application.binary, "serve", "--existing", database.url], capture_output=True, text=True, timeout=60
    )
    assert "has values that the enumeration lacks: new" in start.stderr
    assert '"line" of public.parcel is not there' in start.stderr
