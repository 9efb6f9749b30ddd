"""A service that is not built on Onefold, and joins a gateway as docs/services.md describes.

It keeps each person's bookmarks, in memory. It needs PyJWT with its `crypto` extra:

    python plain_service.py PORT GATEWAY_URL
"""

import itertools
import json
import re
import sys
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import jwt

Object = dict[str, Any]

PORT, GATEWAY = int(sys.argv[1]), sys.argv[2]
URL = f"http://127.0.0.1:{PORT}"
BOOKMARKS = "/api/v1/entities/bookmark"
SCOPES = {"GET": "read", "POST": "write", "PATCH": "write", "DELETE": "delete"}


def route(name: str, *query: str) -> Object:
    """The gateway sends only the parameters that are declared here, and refuses a call that needs another."""
    parameters = [{"name": each, "in": "query", "schema": {"type": "string"}} for each in query]
    return {"operationId": f"bookmark.{name}", "parameters": parameters, "responses": {"2XX": {"description": "Done."}}}


DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Bookmarks", "version": "1.0.0"},
    "paths": {
        BOOKMARKS: {"get": route("list", "limit", "cursor"), "post": route("create")},
        f"{BOOKMARKS}/-/meta": {"get": route("meta")},
        f"{BOOKMARKS}/{{id}}": {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}],
            "get": route("get"),
            "patch": route("update"),
            "delete": route("delete"),
        },
    },
    "components": {"schemas": {"bookmark": {"type": "object", "description": "A page that you want to find again."}}},
}
META = {"key": ["id"], "fields": [{"name": "id", "type": "i64"}, {"name": "url", "type": "text", "required": True}]}

keys = jwt.PyJWKClient(f"{GATEWAY}/oauth/jwks")
spent: dict[str, float] = {}
spending = Lock()
ids = itertools.count(1)
shelves: dict[str, dict[int, Object]] = {}


class RefusalError(Exception):
    def __init__(self, status: int, detail: str, field: str | None = None) -> None:
        self.status = status
        self.problem = {"detail": detail, "errors": [{"field": field, "message": detail}] if field else []}


def verified_claims(token: str) -> Object:
    try:
        if jwt.get_unverified_header(token).get("typ") != "gateway+jwt":
            raise RefusalError(401, "This is not a gateway's token.")
        key = keys.get_signing_key_from_jwt(token)
        required: Any = {"require": ["exp", "sub", "scope", "jti", "method", "target", "body_sha256"]}
        return jwt.decode(token, key, ["RS256"], required, issuer=GATEWAY, audience=f"{URL}/api/v1", leeway=5)
    except jwt.PyJWTError as error:
        raise RefusalError(401, "The token is not valid here.") from error


def spend(claims: Object, method: str, target: str, body: bytes) -> None:
    """A token is good for the request that it names, once."""
    digest = urlsafe_b64encode(sha256(body).digest()).rstrip(b"=").decode()
    with spending:
        for expired in [jti for jti, expiry in spent.items() if expiry + 5 < time.time()]:
            del spent[expired]
        if (claims["method"], claims["target"], claims["body_sha256"]) != (method, target, digest) or claims[
            "jti"
        ] in spent:
            raise RefusalError(401, "The token is for another request.")
        spent[claims["jti"]] = claims["exp"]


def checked(body: bytes) -> Object:
    data = json.loads(body)
    if set(data) != {"url"} or not str(data["url"]).startswith("https://"):
        raise RefusalError(422, "Give only a url, which starts with https://.", "url")
    return dict(data)


def page(shelf: dict[int, Object], query: dict[str, str]) -> Object:
    limit, after = int(query.get("limit", 25)), int(query.get("cursor", 0))
    rest = [bookmark for key, bookmark in shelf.items() if key > after]
    return {"records": rest[:limit], "next_cursor": str(rest[limit - 1]["id"]) if len(rest) > limit else None}


def answer(method: str, target: str, token: str, body: bytes) -> tuple[int, Object]:
    claims, url = verified_claims(token), urlsplit(target)
    spend(claims, method, target, body)
    if SCOPES[method] not in claims["scope"].split():
        raise RefusalError(403, f"This needs the {SCOPES[method]} scope.")
    shelf = shelves.setdefault(claims["sub"], {})

    if (method, url.path) == ("GET", "/api/v1/openapi.json"):
        return 200, DOCUMENT
    if (method, url.path) == ("GET", f"{BOOKMARKS}/-/meta"):
        return 200, META
    if (method, url.path) == ("GET", BOOKMARKS):
        return 200, page(shelf, dict(parse_qsl(url.query)))
    if (method, url.path) == ("POST", BOOKMARKS):
        data, key = checked(body), next(ids)
        return 201, shelf.setdefault(key, {"id": key} | data)

    named = re.fullmatch(rf"{BOOKMARKS}/(\d+)", url.path)
    if not named or (key := int(named[1])) not in shelf:
        raise RefusalError(404, "You have no such bookmark.")
    if method == "DELETE":
        del shelf[key]
        return 200, {"deleted": 1}
    if method == "PATCH":
        shelf[key] |= checked(body)
    return 200, shelf[key]


class Handler(BaseHTTPRequestHandler):
    def respond(self) -> None:
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, result = answer(self.command, self.path, token, body)
        except RefusalError as refusal:
            status, result = refusal.status, refusal.problem
        except ValueError:
            status, result = 400, {"detail": "The request cannot be read."}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = respond


HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
