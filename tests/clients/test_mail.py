"""Mail reaches a real SMTP server, and a person finds schedules, webhooks and mail in the console."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from playwright.sync_api import expect

from console import ADMIN, MARKUP, PASSWORD, demo_site
from onefold import Onefold, eventually, free_port
from receiver import receiving


class Mailbox:
    """It puts off the first mail that it is offered."""

    def __init__(self) -> None:
        self.offered: list[tuple[list[str], EmailMessage]] = []

    async def handle_DATA(self, _server: Any, _session: Any, envelope: Any) -> str:
        self.offered.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK" if len(self.offered) > 1 else "451 Try again"


@contextmanager
def smtp_server() -> Iterator[tuple[str, Mailbox]]:
    mailbox, port = Mailbox(), free_port()
    controller = Controller(mailbox, hostname="127.0.0.1", port=port)
    controller.start()
    try:
        yield f"smtp://127.0.0.1:{port}", mailbox
    finally:
        controller.stop()


def test_an_answer_reaches_the_customer_as_text_after_a_refusal(onefold: Onefold) -> None:
    subject, body = "Größe\r\nBcc: other@example.com =?utf-8?q?x?=", f"{MARKUP}\r\n.\r\nRCPT TO:<other@example.com>\nÆ"
    with (
        smtp_server() as (url, mailbox),
        onefold.serve("--demo", ONEFOLD_SMTP_URL=url, ONEFOLD_MAIL_FROM="Desk <desk@example.com>") as server,
    ):
        eventually(lambda: len(mailbox.offered) == 2)
        assert mailbox.offered[0][1]["Message-ID"] == mailbox.offered[1][1]["Message-ID"]
        ticket = server.get("/api/v1/entities/ticket")["records"][0]
        server.call("update_record", entity="ticket", id=ticket["id"], data={"subject": subject})
        answer = {"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "body": body}
        server.call("create_record", entity="comment", data=answer)
        eventually(lambda: len(mailbox.offered) == 3)
    recipients, mail = mailbox.offered[2]
    assert (recipients, mail["From"], mail["Bcc"]) == (["customer@example.com"], "Desk <desk@example.com>", None)
    assert mail["Subject"].split() == f"Re: {subject}".split()
    assert (mail.get_content_type(), mail.get_content().splitlines()) == ("text/plain", body.splitlines())


def test_the_console_runs_a_schedule_shows_the_outbox_and_sends_an_event_again(tmp_path: Path) -> None:
    with (
        receiving() as receiver,
        demo_site(tmp_path, ADMIN, ONEFOLD_WEBHOOK_PRIVATE_HOSTS="127.0.0.1") as site,
        site.signed_in(ADMIN) as console,
    ):
        console.visit("/schedules")
        expect(console.rows).to_contain_text(["Never"])
        console.press("Run now")
        console.press("Run now", console.dialog)
        expect(console.rows).to_contain_text(["Completed"])
        console.picture("schedules")

        console.visit("/outbox")
        console.press("Open")
        expect(console.dialog).to_contain_text("Could you try the link again?")
        console.picture("outbox")

        console.visit("/webhooks")
        console.press("New webhook")
        console.field("URL", console.dialog).fill(receiver.url)
        console.field("Artist", console.dialog).check()
        console.picture("new-webhook")
        console.press("Subscribe", console.dialog)
        console.press("Signing secret")
        receiver.secret = console.dialog.locator("pre").inner_text()
        console.press("Close", console.dialog)
        site.server.call("create_record", entity="artist", data={"name": "Abba"})
        eventually(
            lambda: site.server.get(f"/api/v1/system{console.page.url.split('/console')[1]}/deliveries")["deliveries"]
        )
        console.press("Refresh")
        expect(console.rows).to_contain_text([re.compile(r"artist\.create.*Sent.*200 OK <img")])
        console.picture("webhook")
        console.press("Send again")
        eventually(lambda: len(receiver.events) == 2)
        assert receiver.events[0] == receiver.events[1]


def test_the_pages_for_a_second_factor_and_a_lost_password_load_nothing_forbidden(tmp_path: Path) -> None:
    with demo_site(tmp_path, ADMIN, ONEFOLD_SECOND_FACTOR_ROLES="admin") as site, site.tab() as console:
        console.visit()
        console.press("Forgot my password")
        console.field("Email").fill(ADMIN)
        console.press("Mail me a link")
        expect(console.toast).to_contain_text("a link is on its way")
        console.visit()
        console.field("Email").fill(ADMIN)
        console.field("Password").fill(PASSWORD)
        console.press("Sign in")
        expect(console.main.get_by_role("img")).not_to_have_js_property("naturalWidth", 0)
        console.picture("second-factor")
