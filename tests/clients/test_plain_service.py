"""A service in another language joins a gateway, and an official MCP client uses it."""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.error import HTTPError
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from onefold import Onefold, Server, free_address, free_port, running, wait_until_listening
from sdks import Object, python_session

EMPTY_SHA256 = "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"
BOOKMARK = "links.bookmark"


@dataclass(frozen=True)
class Joined:
    onefold: Onefold
    gateway: Server
    service_port: int
    key: rsa.RSAPrivateKey


@pytest.fixture
def joined(tmp_path: Path) -> Iterator[Joined]:
    onefold, address, port = Onefold(tmp_path), free_address(), free_port()
    key, key_file = rsa.generate_private_key(65537, 2048), tmp_path / "key.pem"
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    settings = {"ONEFOLD_SERVICES": f"links=http://127.0.0.1:{port}", "ONEFOLD_SIGNING_KEY": str(key_file)}
    command = [sys.executable, str(Path(__file__).with_name("plain_service.py")), str(port), f"http://{address}"]
    with running(command, env={}) as service, onefold.serve(ONEFOLD_LISTEN=address, **settings) as gateway:
        wait_until_listening(service, port)
        yield Joined(onefold, gateway, port, key)


def test_the_generic_tools_reach_it(joined: Joined) -> None:
    with python_session(joined.gateway) as session:
        listed = session.call("list_services")["services"][-1]
        assert (listed["status"], listed["version"], listed["entities"]) == ("ok", "1.0.0", [BOOKMARK])
        entity = session.call("list_entities")["entities"][-1]
        assert entity["description"] == "A page that you want to find again."
        assert entity["actions"] == ["read", "create", "update", "delete"]
        assert session.call("get_entity_meta", entity=BOOKMARK)["fields"][1]["name"] == "url"
        assert session.call("describe_api", operation_id="links.bookmark.update")["method"] == "PATCH"

        for host in ("a", "b"):
            session.call("create_record", entity=BOOKMARK, data={"url": f"https://{host}.example"})
        session.call("update_record", entity=BOOKMARK, id="2", data={"url": "https://c.example"})
        first = session.call("list_records", entity=BOOKMARK, limit=1)
        second = session.call("list_records", entity=BOOKMARK, limit=1, cursor=first["next_cursor"])
        assert first["records"] == [{"id": 1, "url": "https://a.example"}]
        assert second == {"records": [{"id": 2, "url": "https://c.example"}], "next_cursor": None}

        problem = json.loads(session.refusal("create_record", entity=BOOKMARK, data={"url": "ftp://a.example"}))
        assert (problem["status"], problem["errors"][0]["field"]) == (422, "url")
        assert "does not offer you `filter`" in session.refusal("list_records", entity=BOOKMARK, filter={"id": 1})
        assert "`dry_run`" in session.refusal("delete_record", entity=BOOKMARK, id="1", dry_run=True)
        assert "gives no preview" in session.refusal("delete_record", entity=BOOKMARK, id="1")
        assert session.call("delete_record", entity=BOOKMARK, id="1", confirm=True) == {"deleted": 1}
        assert "links: You have no such bookmark." in session.refusal("get_record", entity=BOOKMARK, id="1")

    joined.onefold.run("user", "add", "other@example.com")
    other = replace(joined.gateway, token=joined.onefold.run("token", "create", "other@example.com").strip())
    assert other.call("list_records", entity=BOOKMARK)["records"] == []


def test_the_gateway_keeps_an_agent_to_its_budget_there(joined: Joined) -> None:
    token = joined.onefold.run("token", "create", "admin@localhost", "--agent", "--write-budget", "2").strip()
    with python_session(replace(joined.gateway, token=token)) as session:
        data = {"url": "https://a.example"}
        for _ in range(2):
            session.call("create_record", entity=BOOKMARK, data=data)
        assert "may write in an hour" in session.refusal("create_record", entity=BOOKMARK, data=data)
        assert len(session.call("list_records", entity=BOOKMARK)["records"]) == 2


def test_it_accepts_only_what_the_gateway_signed_for_it(joined: Joined) -> None:
    [public] = joined.gateway.get("/oauth/jwks")["keys"]
    audience = f"http://127.0.0.1:{joined.service_port}/api/v1"
    usual = {"iss": joined.gateway.url(""), "aud": audience, "exp": time.time() + 60, "sub": "a", "scope": "read"}

    def status(changed: Object, kind: str = "gateway+jwt", key: rsa.RSAPrivateKey = joined.key) -> int:
        request = {
            "jti": str(uuid4()),
            "method": "GET",
            "target": "/api/v1/entities/bookmark",
            "body_sha256": EMPTY_SHA256,
        }
        token = jwt.encode(usual | request | changed, key, "RS256", {"typ": kind, "kid": public["kid"]})
        try:
            Server(joined.service_port, token).get("/api/v1/entities/bookmark")
        except HTTPError as refusal:
            return refusal.code
        return 200

    assert status({}) == 200
    assert [status({"jti": "a"}), status({"jti": "a"}), status({"target": "/api/v1/openapi.json"})] == [200, 401, 401]
    assert status({"scope": ""}) == 403
    assert status({}, kind="at+jwt") == 401
    assert status({}, key=rsa.generate_private_key(65537, 2048)) == 401
    wrong: list[Object] = [{"aud": joined.gateway.url("/api/v1")}, {"iss": "https://example.com"}, {"exp": 1}]
    assert [status(claim) for claim in wrong] == [401, 401, 401]
