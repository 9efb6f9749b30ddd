"""Makes writes that can be told apart, notes which were acknowledged, and compares that with what is stored."""

import json
import secrets
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from faults import ENTITIES, Answer, Call, Replica, report

Kind = Literal["create", "update", "batch", "failing batch"]
KINDS: tuple[Kind, ...] = ("create", "update", "batch")
ALBUMS = 5


@dataclass(frozen=True)
class Write:
    kind: Kind
    name: str
    call: Call


class Ledger:
    """A create adds an artist, a batch an artist with albums, and an update adds one to the same track's length."""

    def __init__(self, server: Replica) -> None:
        self.prefix = secrets.token_hex(4)
        medium = server.create("media_type", name="Tape")["media_type_id"]
        track = server.create("track", name="Counter", media_type_id=medium, milliseconds=0, unit_price="1")
        self.track_id = str(track["track_id"])
        self.read = Call("GET", f"{ENTITIES}/track/{self.track_id}")
        self.sent: dict[str, Write] = {}
        self.acknowledged: dict[str, Any] = {}

    def write(self, kind: Kind, *, keyed: bool = False) -> Write:
        name = f"{self.prefix} {secrets.token_hex(8)}"
        key = name if keyed else None
        if kind == "create":
            call = Call("POST", f"{ENTITIES}/artist", {"name": name}, key)
        elif kind == "update":
            call = Call("PATCH", self.read.path, {"composer": name, "milliseconds": {"add": 1}}, key)
        else:
            album = {"title": name, "artist_id": {"from_step": "a.artist_id"}}
            steps: list[Any] = [{"action": "create", "entity": "artist", "data": {"name": name}, "as": "a"}]
            steps += [{"action": "create", "entity": "album", "data": album}] * ALBUMS
            if kind == "failing batch":
                steps.append({"action": "update", "entity": "artist", "id": "-1", "data": {"name": name}})
            call = Call("POST", "/api/v1/changes", {"steps": steps}, key)
        self.sent[name] = Write(kind, name, call)
        return self.sent[name]

    def note(self, write: Write, answer: Answer) -> None:
        """Takes an answer that must be the write's success, and the same as any earlier one."""
        if write.kind == "failing batch":
            assert answer.status == 404, answer
        else:
            assert self.acknowledged.setdefault(write.name, answer.json()) == answer.json(), "a retry ran again"

    def check(self, server: Replica, *, exact: bool) -> None:
        """With `exact`, nothing is stored but what was acknowledged. Otherwise a write may have lost its answer."""
        artists, albums = self.stored(server, "artist", "name"), self.stored(server, "album", "title")
        updates = list(server.every("/api/v1/audit", "entries", entity="track", id=self.track_id))[1:]
        track = server.send(self.read).json()

        # The track is where its audit says, and no update was lost under another.
        assert [entry["after"]["milliseconds"] for entry in updates] == list(range(1, track["milliseconds"] + 1))
        assert track["version"] == len(updates) + 1
        stored = [(row["name"], row) for row in artists]
        stored += [(entry["after"]["composer"], entry["after"] | {"change": entry["change_id"]}) for entry in updates]
        assert [name for name, times in Counter(name for name, _ in stored).items() if times > 1] == [], "duplicates"
        found = dict(stored)

        assert [name for name in found if self.sent[name].kind == "failing batch"] == [], "refused, yet stored"
        batches = [row for row in artists if self.sent[row["name"]].kind == "batch"]
        whole = {(row["name"], row["artist_id"], row["change"]): ALBUMS for row in batches}
        assert Counter((row["title"], row["artist_id"], row["change"]) for row in albums) == whole, "partial batches"

        assert self.acknowledged.keys() - found.keys() == set(), "acknowledged, yet lost"
        for name, answer in self.acknowledged.items():
            record = answer["results"][0] if self.sent[name].kind == "batch" else answer
            field = "milliseconds" if self.sent[name].kind == "update" else "artist_id"
            assert (found[name][field], found[name]["change"]) == (record[field], answer["_change_id"])
        unanswered = found.keys() - self.acknowledged.keys()
        assert not (exact and unanswered), f"stored, yet not acknowledged: {unanswered}"

        kinds = Counter(self.sent[name].kind for name in self.acknowledged)
        report(sent=len(self.sent), acknowledged=dict(kinds), stored_without_an_answer=len(unanswered))
        assert kinds.keys() == set(KINDS)

    def stored(self, server: Replica, entity: str, label: str) -> list[Any]:
        """This ledger's records, each with the `change` of its one audit entry. No entry is without its record."""
        own = json.dumps({label: {"starts_with": self.prefix}})
        rows = {str(row[f"{entity}_id"]): row for row in server.every(f"{ENTITIES}/{entity}", "records", filter=own)}
        audit = server.every("/api/v1/audit", "entries", entity=entity)
        entries = [entry for entry in audit if entry["after"][label].startswith(self.prefix)]
        assert sorted((entry["id"], entry["action"], entry["after"][label]) for entry in entries) == sorted(
            (key, "create", row[label]) for key, row in rows.items()
        ), "the audit and the records differ"
        return [rows[entry["id"]] | {"change": entry["change_id"]} for entry in entries]
