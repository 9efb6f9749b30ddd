//! A library with branches, written from the manual of one release. It uses each name that the manual shows.

pub mod branches;
pub mod catalogue;
pub mod desk;
pub mod reports;
pub mod web;

onefold::roles! {
    global { librarian, auditor }
    tenant { head, assistant }
    guest { reader }
}

const FINES: &str = "---\ntitle: Fines\nsummary: What a late book costs.\n---\nAsk `fine_for`.";

/// Everything declared in the modules above, with the guides and the migrations.
pub fn app() -> onefold::App {
    onefold::app!()
        .state(desk::Outbox::default())
        .routes(web::routes())
        .demo(catalogue::demo)
        .guide("fines", FINES)
        .deployed_at("production", "https://library.example.com")
        .forbid_in_tool_names(["checkout"])
}
