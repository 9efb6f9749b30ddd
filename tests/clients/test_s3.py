"""Files are kept in a real S3-compatible server, SeaweedFS, on loopback."""

import base64
import json
import random
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import httpx2
import pytest

from onefold import Onefold, Server, eventually, free_port, running, wait_until_listening

KEY, SECRET = "checks", "a-secret-for-loopback"
# More than one part of a multipart upload, which is 8 MiB.
LARGE = random.Random(7).randbytes(9 << 20)
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {}}


class Bucket:
    """An S3 gateway that can be stopped and started, and a view of its bucket through curl's own signatures."""

    def __init__(self, weed: str, folder: Path, filer: str) -> None:
        self.port, self.stack, self.folder = free_port(), ExitStack(), folder
        identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.command = [weed, "s3", "-ip.bind=127.0.0.1", f"-port={self.port}", "-port.iceberg=0", f"-filer={filer}"]
        self.command += ["-config=s3.json", "-localSocket=s3.sock"]

    def start(self) -> None:
        command = [*self.command, f"-port.grpc={free_port()}"]
        wait_until_listening(self.stack.enter_context(running(command, cwd=self.folder, **QUIET)), self.port)

    def stop(self) -> None:
        self.stack.close()

    def ask(self, path: str, method: str = "GET") -> bytes:
        command = ["curl", "-sS", "--fail", "-X", method, "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["--user", f"{KEY}:{SECRET}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        return subprocess.check_output([*command, f"http://127.0.0.1:{self.port}/bucket{path}"], timeout=30)

    def objects(self, query: str = "list-type=2") -> set[str]:
        return set(re.findall("<Key>(.*?)</Key>", self.ask(f"?{query}").decode()))

    def open_uploads(self) -> set[str]:
        return self.objects("uploads=")


@pytest.fixture(scope="module")
def bucket(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Bucket]:
    folder, weed = tmp_path_factory.mktemp("seaweedfs"), shutil.which("weed") or pytest.fail("weed is not on PATH")
    ports = {f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer") for kind in ("", ".grpc")}
    command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += ["-filer", "-filer.localSocket=filer.sock", *(f"-{name}={port}" for name, port in ports.items())]
    with running(command, cwd=folder, **QUIET) as process:
        wait_until_listening(process, ports["filer.port.grpc"])
        bucket = Bucket(weed, folder, f"127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}")
        with bucket.stack:
            bucket.start()
            bucket.ask("", "PUT")
            yield bucket


@pytest.fixture(scope="module")
def server(bucket: Bucket, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    folder = tmp_path_factory.mktemp("onefold")
    # Without keys the client would ask a cloud's metadata address for some.
    settings = {
        "ONEFOLD_FILES_URL": "s3://bucket/some/prefix",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT": f"http://127.0.0.1:{bucket.port}",
        "AWS_ALLOW_HTTP": "true",
    }
    with Onefold(folder).serve("--demo", **settings) as server:
        yield server
    assert not (folder / "data" / "files").exists()


def key_of(file: Any) -> str:
    return f"some/prefix/{file['id']}"


def upload_link(server: Server) -> Any:
    return server.call("create_upload_link", entity="attachment", field="file")


def attach(server: Server, handle: str) -> Any:
    [ticket] = server.get("/api/v1/entities/ticket?limit=1")["records"]
    data = {"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "file": handle}
    return server.call("create_record", entity="attachment", data=data)


def attached(server: Server, content: bytes) -> Any:
    link = upload_link(server)
    httpx2.put(link["url"] + "/notes.txt", content=content, timeout=60).raise_for_status()
    return attach(server, link["handle"])


def download(server: Server, attachment: Any) -> httpx2.Response:
    url = server.url(f"/api/v1/entities/attachment/{attachment['id']}/files/file")
    return httpx2.get(url, headers={"Authorization": server.authorization}, timeout=60)


def test_a_large_file_goes_in_by_the_tools_command_and_comes_back(
    server: Server, bucket: Bucket, tmp_path: Path
) -> None:
    path, link = tmp_path / "Größe 1.bin", upload_link(server)
    path.write_bytes(LARGE)
    subprocess.run(link["curl"].replace("<path>", str(path)), shell=True, check=True, timeout=60)
    attachment = attach(server, link["handle"])

    assert (attachment["file"]["name"], attachment["file"]["size"]) == (path.name, len(LARGE))
    assert bucket.ask("/" + key_of(attachment["file"])) == LARGE
    assert download(server, attachment).content == LARGE
    link = server.call("create_download_link", entity="attachment", id=attachment["id"], field="file")
    assert httpx2.get(link["url"], timeout=60).content == LARGE


def test_a_runs_artifact_is_an_object(server: Server, bucket: Bucket) -> None:
    year = int(server.get("/api/v1/entities/invoice/1")["invoice_date"][:4])
    run = {"run_id": server.call("sales_report", year=year)["run_id"]}
    eventually(lambda: server.call("get_run_status", **run)["status"] == "completed")
    [artifact] = server.call("list_run_artifacts", **run)["artifacts"]
    countries = server.call("get_run_result", **run)["result"]["countries"]
    table = "".join(["\ufeffcountry,revenue\r\n", *(f"{each['country']},{each['revenue']}\r\n" for each in countries)])

    assert countries
    assert bucket.ask("/" + key_of(artifact)).decode() == table
    inline = server.call("download_run_artifact", **run, artifact_id=artifact["id"])
    assert base64.b64decode(inline["base64"]).decode() == table


def test_a_broken_upload_leaves_no_object_and_no_open_upload(server: Server, bucket: Bucket) -> None:
    before, path = bucket.objects(), httpx2.URL(upload_link(server)["url"]).path
    with socket.create_connection(("127.0.0.1", server.port)) as sender:
        head = f"PUT {path}/half.bin HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {3 * len(LARGE)}\r\n\r\n"
        sender.sendall(head.encode() + LARGE + LARGE)
        eventually(bucket.open_uploads)
    eventually(lambda: not bucket.open_uploads())
    assert bucket.objects() == before


def test_a_delete_keeps_the_object_and_a_purge_removes_it(server: Server, bucket: Bucket) -> None:
    attachment = attached(server, b"private")
    record = {"entity": "attachment", "id": attachment["id"], "confirm": True}
    server.call("delete_record", **record)
    assert key_of(attachment["file"]) in bucket.objects()
    purge = server.url(f"/api/v1/entities/attachment/{attachment['id']}?purge=true&confirm=true")
    urlopen(Request(purge, headers={"Authorization": server.authorization}, method="DELETE"), timeout=30).close()
    assert key_of(attachment["file"]) not in bucket.objects()


def test_a_stopped_storage_gives_503_and_the_same_link_works_afterwards(server: Server, bucket: Bucket) -> None:
    attachment, link = attached(server, b"kept"), upload_link(server)
    bucket.stop()
    try:
        refusals = [download(server, attachment), httpx2.put(link["url"], content=b"late", timeout=60)]
    finally:
        bucket.start()
    for refusal in refusals:
        assert (refusal.status_code, refusal.json()["code"]) == (503, "unavailable")
        assert "Retry-After" in refusal.headers
        assert str(bucket.port) not in refusal.json()["detail"]

    assert download(server, attachment).content == b"kept"
    again = httpx2.put(link["url"], content=b"late", timeout=60)
    assert again.status_code == 200, again.text
    assert download(server, attach(server, link["handle"])).content == b"late"
