"""The console's assistant, in Chromium, against a scripted model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest
from playwright.sync_api import Locator, Response, expect

from console import ADMIN, MARKUP, Console, Site, demo_site
from model import Model, Reply, calls, says, scripted_model, streams

KEY = "a-key-for-the-server-alone"


@pytest.fixture(scope="module")
def model() -> Iterator[Model]:
    with scripted_model() as running:
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory, model: Model) -> Iterator[Site]:
    settings = {"URL": model.url, "KEY": KEY, "MODEL": "scripted", "TIMEOUT_MS": "2000"}
    named = {f"ONEFOLD_AI_{name}": value for name, value in settings.items()}
    with demo_site(tmp_path_factory.mktemp("assistant"), ADMIN, **named) as running:
        yield running


@pytest.fixture
def console(site: Site) -> Iterator[Console]:
    with site.signed_in(ADMIN) as tab:
        tab.visit("/records/artist")
        tab.page.get_by_role("button", name="Assistant").click()
        yield tab


def ask(console: Console, text: str) -> Locator:
    expect(console.page.get_by_role("button", name="Send")).to_be_visible()
    console.page.get_by_label("Message").fill(text)
    console.page.keyboard.press("Enter")
    return console.page.get_by_role("log")


def audit(site: Site) -> list[object]:
    return list(site.server.get("/api/v1/audit?limit=1000")["entries"])


def test_it_reads_without_asking_and_the_key_stays_on_the_server(site: Site, console: Console, model: Model) -> None:
    answers: list[Response] = []
    console.page.on("response", lambda response: answers.append(response))
    model.script(calls("get_record", entity="artist", id="2"), says("It is **Marguerite Volt**."))
    log = ask(console, "Who is artist 2?")

    expect(log.locator("strong")).to_have_text("Marguerite Volt")
    assert model.last_result()["name"] == "Marguerite Volt"
    assert model.requests[0]["model"] == "scripted"
    assert {"type", "function"} == {member for tool in model.requests[0]["tools"] for member in tool}
    assert model.authorizations == {f"Bearer {KEY}"}
    csrf = console.page.locator("meta[name=csrf]").get_attribute("content") or ""
    boot = console.page.request.get(site.server.url("/console/api/boot"), headers={"X-Onefold-Session": csrf})
    seen = [answer.text() for answer in answers if "/ai/" in answer.url] + [boot.text(), console.page.content()]
    assert [KEY in text for text in seen] == [False] * 4

    console.press("Open", log)
    expect(console.title).to_have_text("Marguerite Volt")


def test_a_write_waits_for_approval(site: Site, console: Console, model: Model) -> None:
    model.script(calls("update_record", entity="artist", id="1", data={"name": "Paper Kites"}), says("Renamed."))
    before = audit(site)
    log = ask(console, "Shorten the first artist's name.")

    expect(log.locator("del")).to_have_text("The Paper Kites of Oslo")
    expect(log.locator("ins")).to_have_text("Paper Kites")
    console.picture("assistant")
    assert (audit(site), len(model.requests)) == (before, 1)

    console.press("Approve", log)
    expect(log).to_contain_text("Renamed.")
    expect(console.rows.first.get_by_role("link")).to_have_text("Paper Kites")
    [entry] = site.server.get("/api/v1/audit?client=assistant")["entries"]
    assert (entry["actor"], entry["surface"], entry["after"]) == (ADMIN, "assistant", {"name": "Paper Kites"})


@pytest.mark.parametrize("answer", ["Refuse", "Stop"])
def test_nothing_is_written_without_approval(site: Site, console: Console, model: Model, answer: str) -> None:
    # A model's own `confirm` is not the person's.
    model.script(calls("delete_record", entity="invoice", id="1", confirm=True), says("Left as it is."))
    before = audit(site)
    log = ask(console, "Delete invoice 1.")

    expect(log).to_contain_text("delete 5 invoice lines")
    console.press(answer, console.page.get_by_role("complementary"))
    expect(log).to_contain_text("Left as it is." if answer == "Refuse" else "Stopped.")
    assert audit(site) == before
    if answer == "Refuse":
        assert "refused" in model.last_result()["error"]


def test_an_approval_is_for_what_the_card_showed(site: Site, console: Console, model: Model) -> None:
    def doomed() -> int:
        return int(site.server.call("list_records", entity="artist", search="Doomed", count=True)["total"])

    site.server.call("create_record", entity="artist", data={"name": "Doomed"})
    delete = calls("bulk_delete_records", entity="artist", filter={"name": "Doomed"})
    model.script(delete, calls("delete_record", entity="invoice", id="3", purge=True), says("Done."))
    log = ask(console, "Tidy up.")
    expect(log).to_contain_text("delete 1 artist")
    for _ in range(2):
        site.server.call("create_record", entity="artist", data={"name": "Doomed"})
    console.press("Approve", log)
    expect(log).to_contain_text("delete 3 artists")
    assert doomed() == 3
    console.expect_refusals(422)

    # Neither the second half of a double click, nor a click at once, approves the next card.
    console.press("Approve", log)
    approve = log.get_by_role("group").filter(has_text="Erasing").get_by_role("button", name="Approve")
    approve.dispatch_event("click", {"detail": 1})
    expect(approve).to_be_enabled()
    approve.dispatch_event("click", {"detail": 2})
    console.press("Refuse", log)
    expect(log).to_contain_text("Done.")
    assert (doomed(), site.server.get("/api/v1/entities/invoice/3")["invoice_id"]) == (0, 3)


def test_it_stops_at_step_8(console: Console, model: Model) -> None:
    model.script(*[calls("list_entities")] * 9, says("That is all."))
    log = ask(console, "Go round in circles.")

    expect(log).to_contain_text("Stopped after 8 steps.")
    assert len(model.requests) == 8
    expect(log.get_by_role("group", name="List entities")).to_have_count(8)

    expect(ask(console, "Go on.")).to_contain_text("That is all.")
    assert len(model.requests) == 10


def test_a_bad_call_goes_back_to_the_model(console: Console, model: Model) -> None:
    model.script(calls("create_record", entity="artist", data={"nmae": "Typo"}), says("I misspelled it."))
    log = ask(console, "Add an artist.")

    expect(log).to_contain_text("I misspelled it.")
    assert "nmae" in model.last_result()["error"]
    console.expect_refusals(422)


def test_markup_and_outside_links_from_the_model_stay_text(console: Console, model: Model) -> None:
    text = f"{MARKUP} ![a](http://127.0.0.1:9/a.png) [b](javascript:alert) [the albums](/console/records/album)"
    model.script(says(text))
    log = ask(console, MARKUP)

    expect(log.locator("p")).to_have_text([MARKUP, text.replace("[the albums](/console/records/album)", "the albums")])
    expect(log.locator("img, b, a")).to_have_text(["the albums"])


def test_a_providers_error_and_time_out_are_sentences(console: Console, model: Model) -> None:
    model.script(Reply({"error": {"message": "Out of credit"}}, status=500), replace(says("Too late."), late=True))

    expect(ask(console, "Hello?").get_by_role("alert")).to_contain_text(["provider"])
    expect(ask(console, "Anyone?").get_by_role("alert")).to_contain_text(["provider", "too long"])
    console.expect_refusals(502, 503)


def test_a_link_goes_to_the_person_and_not_to_the_model(console: Console, model: Model) -> None:
    model.script(calls("export_records", entity="genre"), says("There you are."))
    log = ask(console, "Export the genres.")

    expect(log).to_contain_text("There you are.")
    assert "/links/" not in str(model.requests)
    with console.page.expect_download() as download:
        console.press("Download", log)
    assert download.value.path().read_text(encoding="utf-8-sig").startswith("genre_id,name")


def test_what_cannot_be_undone_is_left_to_the_inbox(site: Site, console: Console, model: Model) -> None:
    model.script(calls("create_record", entity="user", data={"email": "mole@example.com"}), says("It waits."))
    before = audit(site)
    log = ask(console, "Add a user.")
    console.press("Approve", log)

    expect(log).to_contain_text("It waits.")
    assert (model.last_result()["code"], audit(site)) == ("approval_required", before)
    console.expect_refusals(403)
    console.press("Review the proposal", log)
    expect(console.main).to_contain_text("mole@example.com")


def test_an_answer_streams_in_and_the_conversation_outlasts_a_reload(console: Console, model: Model) -> None:
    parts: list[dict[str, object]] = [
        {"id": "a", "function": {"name": "get_record", "arguments": '{"entity": "ar'}},
        {"function": {"arguments": 'tist", "id": 2}'}},
    ]
    call = streams(
        {"reasoning_content": "Hm"},
        {"content": "Let me "},
        {"content": "look."},
        *({"tool_calls": [{"index": 0, **part}]} for part in parts),
    )
    model.go_on.clear()
    model.script(call, streams({"content": "It is Volt."}), says("Still here."))
    log = ask(console, "Who is artist 2?")
    expect(log).to_contain_text("Let me look.")
    assert len(model.requests) == 1
    model.go_on.set()
    expect(log).to_contain_text("It is Volt.")
    assert model.last_result()["name"] == "Marguerite Volt"
    assert model.requests[1]["messages"][-2]["reasoning_content"] == "Hm"

    expect(console.page.get_by_role("button", name="Send")).to_be_visible()
    console.page.reload()
    expect(log.locator("> *")).to_contain_text(["Who is artist 2?", "Let me look.", "Done", "It is Volt."])
    expect(ask(console, "And now?")).to_contain_text("Still here.")
    first, last = model.requests[0]["messages"], model.requests[2]["messages"]
    assert last[:2] == first, "a provider can reuse what it has read"
    assert "I am looking at " in last[-1]["content"]
    assert [each["role"] for each in last] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


def test_parts_refusals_and_cut_answers_show_as_what_they_are(console: Console, model: Model) -> None:
    def whole(finish: str = "stop", usage: Any = None, **message: Any) -> Reply:
        return Reply({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})

    model.go_on.set()
    half = {"id": "a", "function": {"name": "get_record", "arguments": "{}"}}
    cases = [
        (whole(content=[{"type": "text", "text": "In "}, {"type": "text", "text": "parts."}]), "In parts."),
        (whole(content=None, refusal="I cannot help."), "I cannot help."),
        (whole("length", content="Half a", tool_calls=[half]), "cut off at the model's limit"),
        (streams({"content": "So far"}, finish=None), "The answer broke off."),
        (whole(content="What tools?", usage={"prompt_tokens": 4096}), "OLLAMA_CONTEXT_LENGTH"),
    ]
    for reply, shown in cases:
        model.script(reply)
        expect(ask(console, "Go on")).to_contain_text(shown)
        assert len(model.requests) == 1
        assert not any({"notices", "setting"} & set(message) for message in model.requests[0]["messages"])
    console.page.reload()
    expect(console.page.get_by_role("log", name="Conversation")).to_contain_text("Half aThe answer was cut off")


def test_no_more_than_128_tools_are_offered(console: Console, model: Model) -> None:
    tools = [{"type": "function", "function": {"name": f"tool_{at}"}} for at in range(130)]
    console.page.route("**/mcp/tools", lambda route: route.fulfill(json={"tools": tools}))
    model.script(says("Hello."))
    expect(ask(console, "Hello")).to_contain_text("Hello.")
    assert model.requests[0]["tools"] == tools[:128]
    assert "tool_128, tool_129." in model.requests[0]["messages"][0]["content"]


def test_a_lost_answer_makes_no_second_write_and_a_preview_is_not_done(
    site: Site, console: Console, model: Model
) -> None:
    genre = {"entity": "genre", "data": {"name": "Once"}}
    model.script(
        calls("create_record", **genre, dry_run="true"),
        calls("create_record", **genre),
        says("- a\n  1. **[b](/console/activity)**\n- c"),
    )
    console.page.get_by_label("Message").fill("Add it")
    console.page.get_by_role("button", name="Send").dblclick()
    log = console.page.get_by_role("log")
    expect(log.get_by_role("group").first).to_contain_text("Only previewed")
    console.lose_answer("**/mcp/call")
    log.get_by_role("button", name="Approve").click()
    expect(log.locator("ul > li > ol > li > strong > a")).to_have_text("b")
    assert len(site.server.get("/api/v1/entities/genre?filter[name]=Once")["records"]) == 1
    assert model.last_result()["name"] == "Once"
    console.expect_lost()
