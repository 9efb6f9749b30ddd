"""Three replicas are killed again and again. What has committed is told once at least, and nothing else ever."""

import itertools
import random
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import pytest

from faults import BROKEN, FULL, Call, Crowd, Replica, report, serving, until
from onefold import Onefold, new_postgres_database
from receiver import receiving

pytestmark = pytest.mark.faults

KILLS = 105 if FULL else 9


def test_every_committed_change_is_delivered_and_no_due_time_fires_twice(tmp_path: Path) -> None:
    url, numbers, refused = new_postgres_database(), itertools.count(), []
    onefold = Onefold(tmp_path, url)
    settings = {"ONEFOLD_WEBHOOK_PRIVATE_HOSTS": "127.0.0.1", "ONEFOLD_RUN_LEASE_MS": "2000"}
    token = onefold.run("token", "create", "admin@localhost").strip()

    def sql(statement: str) -> list[str]:
        return subprocess.check_output(["psql", "-qAtX", "-c", statement, url], text=True, timeout=60).splitlines()

    with ExitStack() as stack:

        def start() -> Replica:
            return stack.enter_context(serving(onefold, tmp_path / "log", "--demo", token=token, **settings))

        receiver, replicas = stack.enter_context(receiving()), [start() for _ in range(3)]
        until("the sample's mail", lambda: sql("SELECT 1 FROM onefold_deliveries"))
        terms = {"url": receiver.url, "entities": ["comment"]}
        webhook = replicas[0].send(Call("POST", "/api/v1/system/webhooks", terms)).json()["id"]
        receiver.secret = replicas[0].get(f"/api/v1/system/webhooks/{webhook}/secret")["secret"]
        ticket = replicas[0].get("/api/v1/entities/ticket")["records"][0]

        def keep_answering(stop: Event) -> None:
            while not stop.wait(0.1):
                number = next(numbers)
                data = {"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "body": f"draft {number}"}
                # The last step of every fourth change fails.
                edit = {"body": f"final {number}" if number % 4 else ""}
                steps = [
                    {"action": "create", "entity": "comment", "data": data, "as": "new"},
                    {"action": "update", "entity": "comment", "id": {"from_step": "new.id"}, "data": edit},
                ]
                with suppress(*BROKEN):
                    answer = random.choice(replicas).send(Call("POST", "/api/v1/changes", {"steps": steps}))
                    assert answer.status in (200 if number % 4 else 422, 503), answer
                    refused.extend([number] * (answer.status == 422))

        def keep_time(stop: Event) -> None:
            """Each due time is another, and comes once the last has been dealt with."""
            while not stop.wait(0.3):
                due = f"'2020-01-01Z'::timestamptz + interval '{next(numbers)} s'"
                sql(f"UPDATE onefold_schedules SET next_at = {due} WHERE next_at > now()")

        with Crowd([keep_answering, keep_answering, keep_time]):
            for _ in range(KILLS):
                time.sleep(random.uniform(0, 0.6))
                at = random.randrange(3)
                replicas[at].kill()
                replicas[at] = start()

        unfinished = "SELECT 1 FROM onefold_runs WHERE due_at IS NOT NULL UNION SELECT 1 FROM onefold_deliveries"
        committed = set(sql("SELECT id FROM comment WHERE body LIKE 'final %'"))

        def is_done() -> bool:
            time.sleep(0.3)
            told = {event["data"]["id"] for _, event in receiver.events if event["type"] == "comment.update"}
            return told >= committed and not sql(f"{unfinished} WHERE status = 'pending'")

        until("the leases of the killed to pass", is_done, 150)

    by_record = defaultdict(list)
    for delivery, event in receiver.events:
        by_record[event["data"]["id"]].append((event["data"]["record"]["body"].split()[0], delivery))
    assert set(by_record) == committed
    for events in by_record.values():
        assert [stage for (stage, _), _ in itertools.groupby(events)] == ["draft", "final"], events
    assert sql("SELECT count(*) FROM onefold_deliveries WHERE status = 'kept'") == [str(len(committed) + 1)]
    fired = Counter(sql("SELECT client FROM onefold_runs WHERE surface = 'schedule'"))
    assert set(fired.values()) == {1}
    assert sql("SELECT DISTINCT status FROM onefold_runs") == ["completed"]
    assert refused, "nothing was rolled back"
    repeats = len(receiver.events) - 2 * len(committed)
    report(kills=KILLS, committed=len(committed), rolled_back=len(refused), sent_twice=repeats, due_times=len(fired))
