"""The console's forms, where people mistype, requests are slow and answers are lost."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import expect

from console import ADMIN, SALES, Console, Site, demo_site


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with demo_site(tmp_path_factory.mktemp("forms"), ADMIN, SALES) as running:
        yield running


def test_one_click_sends_a_form_that_has_been_corrected(console: Console) -> None:
    console.visit("/new/artist")
    console.press("Create")
    expect(console.field("Name")).to_have_accessible_description("This is required.")
    console.page.keyboard.type("Mended")
    button = console.main.get_by_role("button", name="Create")
    button.click(position={"x": 20, "y": 28}, delay=150)
    expect(console.title).to_have_text("Mended")


def test_what_the_form_shows_after_a_conflict_is_saved(site: Site, console: Console) -> None:
    key = site.create("employee", first_name="Sample", last_name="Back", city="Oslo")["employee_id"]
    console.visit(f"/records/employee/{key}/edit")
    console.field("City").fill("Bergen")
    site.server.call("update_record", entity="employee", id=key, data={"city": "Bodø"})
    console.press("Save")
    expect(console.main.get_by_role("alert")).to_contain_text("Someone changed this record")
    console.field("City").fill("Oslo")
    console.press("Save")
    expect(console.value("City")).to_have_text("Oslo")
    console.expect_refusals(412)


def test_a_picker_takes_a_name_and_asks_where_it_could_be_an_id(site: Site, console: Console) -> None:
    for title in ["2", "2121"]:
        site.create("album", title=title, artist_id=1)
    console.visit("/records/track/1/edit")
    console.field("Album").fill("2")
    console.press("Save")
    expect(console.field("Album")).to_have_accessible_description(re.compile("Several albums have this name or id"))

    for typed, title in [("2121", "2121"), ("rest notes", "Rest Notes"), ("1", "Thermals")]:
        console.visit("/records/track/1/edit")
        console.field("Album").fill(typed)
        console.page.keyboard.press("Tab")
        console.press("Save")
        expect(console.value("Album")).to_have_text(title)


def test_a_picker_puts_exact_names_first_and_has_more_on_demand(site: Site, console: Console) -> None:
    track = {"media_type_id": 1, "milliseconds": 1, "unit_price": "1"}
    named = [{"name": f"Another one one {at}"} for at in range(30)] + [{"name": "One", "album_id": at} for at in [1, 2]]
    site.server.call(
        "apply_changes", steps=[{"action": "create", "entity": "track", "data": track | it} for it in named]
    )
    console.visit("/new/playlist_track")
    console.field("Track").fill("one")
    options = console.page.get_by_role("listbox").get_by_role("option")
    expect(options).to_have_count(21)
    expect(options.nth(0)).to_contain_text("OneThermals")
    expect(options.nth(1)).to_contain_text("OneNight Bus")
    console.picture("picker")
    options.get_by_text("Show more").click()
    expect(options).to_have_count(32)


def test_a_picker_finds_namesakes_whose_label_has_two_fields(site: Site, console: Console) -> None:
    people = [{"first_name": "Ann", "last_name": f"Lee Smith {at}"} for at in range(24)]
    people = [{"first_name": "Ann", "last_name": "Lee"}, *people, {"first_name": "Ann", "last_name": "Lee"}]
    steps = [{"action": "create", "entity": "employee", "data": it | {"title": "Ann Lee"}} for it in people]
    site.server.call("apply_changes", steps=steps)
    console.visit("/records/customer/1/edit")
    console.field("Support rep").fill("Lee Ann")
    options = console.page.get_by_role("listbox").get_by_role("option")
    expect(options.filter(has_text=re.compile(r"^Lee Ann(?! )"))).to_have_count(2)
    console.page.keyboard.press("Tab")
    console.press("Save")
    expect(console.field("Support rep")).to_have_accessible_description(re.compile("Several employees"))


def test_an_edit_of_a_record_that_went_to_the_bin_says_so_and_is_kept(site: Site, console: Console) -> None:
    artist = site.create("artist", name="Fleeting")["artist_id"]
    console.visit(f"/records/artist/{artist}/edit")
    console.field("Name").fill("Lasting")
    site.server.call("delete_record", entity="artist", id=artist, confirm=True)
    console.press("Save")
    expect(console.main).to_contain_text("This artist is in the bin now.")
    expect(console.field("Name")).to_have_value("Lasting")
    console.expect_refusals(404)


def test_numbers_are_typed_as_the_locale_shows_them(site: Site) -> None:
    with site.signed_in(ADMIN, locale="de-DE") as console:
        console.visit("/records/track/2/edit")
        expect(console.field("Unit price")).to_have_value("0,99")
        console.field("Unit price").fill("1.290")
        console.field("Milliseconds").fill("1.234.567")
        console.press("Save")
        expect(console.field("Unit price")).to_have_accessible_description(re.compile("Write 1290 or 1,290"))
        for typed, stored in [("1,29", "1.29"), ("1.29", "1.29"), ("1.234,5", "1234.50")]:
            console.field("Unit price").fill(typed)
            console.press("Save")
            expect(console.value("Milliseconds")).to_have_text("1.234.567")
            assert site.find("track", track_id=2)[0]["unit_price"] == stored
            console.press("Edit")


def test_typing_during_a_slow_save_is_kept(site: Site, console: Console) -> None:
    console.visit("/new/employee")
    console.field("Last name").fill("Slow")
    console.field("First name").fill("Sample")
    with console.slow("**/call/create_record"):
        console.press("Create")
        console.press("Cancel")
        expect(console.toast).to_contain_text("cannot be stopped")
        console.field("City").fill("Later")
    expect(console.main.get_by_role("alert")).to_contain_text("not saved yet")
    console.press("Save")
    expect(console.value("City")).to_have_text("Later")
    assert len(site.find("employee", last_name="Slow")) == 1


def test_a_slow_save_does_not_pull_the_person_back(console: Console) -> None:
    console.page.on("dialog", lambda asked: asked.accept())
    console.visit("/new/genre")
    console.field("Name").fill("Left behind")
    with console.slow("**/call/create_record"):
        console.press("Create")
        console.press("Artists", console.page.get_by_role("navigation", name="Pages"))
        console.press("New artist")
        console.field("Name").fill("Under way")
    expect(console.toast).to_contain_text("Genre created.")
    expect(console.field("Name")).to_have_value("Under way")


def test_a_lost_answer_is_asked_for_again(site: Site, console: Console) -> None:
    console.visit("/records/artist/1/edit")
    console.field("Name").fill("Once")
    console.lose_answer("**/call/update_record")
    console.press("Save")
    expect(console.title).to_have_text("Once")
    console.expect_lost()

    console.visit("/new/artist")
    console.field("Name").fill("Twice?")
    console.lose_answer("**/call/create_record", 3)
    console.press("Create")
    expect(console.main).to_contain_text("may or may not have been done")
    console.field("Name").fill("Twice? No")
    console.press("Create")
    expect(console.title).to_have_text("Twice? No")
    assert len(site.find("artist", name={"starts_with": "Twice"})) == 1
    console.expect_lost(3, 422)


def test_an_import_is_made_once_and_says_that_it_cannot_stop(site: Site, console: Console, tmp_path: Path) -> None:
    file = tmp_path / "playlists.csv"
    for name in ["Lost", "Slow"]:
        file.write_text(f"Name\n{name}\n")
        console.visit("/records/playlist")
        console.press("Import")
        console.field("File", console.dialog).set_input_files(file)
        console.press("Check the file", console.dialog)
        expect(console.dialog).to_contain_text("1 new")
        if name == "Lost":
            console.lose_answer("**/import?*")
            console.press("Import", console.dialog)
        else:
            with console.slow("**/import?*"):
                console.press("Import", console.dialog)
                console.press("Cancel", console.dialog)
                expect(console.dialog).to_contain_text("cannot be stopped")
        expect(console.toast).to_contain_text("Imported: 1 new")
        assert len(site.find("playlist", name=name)) == 1
    console.expect_lost()


def test_an_order_can_be_read_left_and_sent_again_and_is_billed_once(site: Site) -> None:
    invoices = len(site.find("invoice"))
    with site.signed_in(SALES) as console:
        console.visit("/records/customer/1")
        console.press("Place order")
        expect(console.field("Customer")).to_have_value("Sample North")
        for at, name in enumerate(["Count In", "Blue Margin", "Coda for Two"]):
            if at:
                console.press("Add")
            console.field("Track").nth(at).fill(name)
        console.press("Preview")
        shown = console.dialog.locator("summary")
        expect(shown).to_contain_text(["Customer Sample North · Total 2.97", "Track Count In", "Blue Margin", "Coda"])
        console.picture("order")
        console.press("Blue Margin", shown)
        expect(console.title).to_have_text("Blue Margin")
        console.page.go_back()
        expect(console.field("Track").nth(2)).to_have_value("Coda for Two")
        console.press("Preview")
        expect(console.dialog).to_be_visible()
        console.page.go_back()
        expect(console.title).to_have_text("Sample North")
        expect(console.dialog).to_have_count(0)

        console.page.go_forward()
        console.press("Preview")
        expect(console.dialog).to_be_visible()
        console.lose_answer("**/call/place_order", 3)
        console.press("Run", console.dialog)
        expect(console.dialog).to_contain_text("may or may not have been done")
        console.press("Cancel", console.dialog)
        console.press("Preview")
        console.press("Run", console.dialog)
        expect(console.main).to_contain_text("Total2.97")
        console.expect_lost(3)
    assert len(site.find("invoice")) == invoices + 1
