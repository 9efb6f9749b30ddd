//! Mistakes that only the whole application shows stop the start, and say how to mend them.

use onefold::{App, testing::TestApp};

mod mistaken {
    use onefold::prelude::*;

    /// Has rules that cannot be evaluated.
    #[entity]
    #[access(read = via(parent), create = parent.nmae == "x", update = role(agent), delete = name == 7)]
    pub struct Folder {
        #[field(key)]
        pub id: i64,
        #[field(default = "far too long", len = ..=3)]
        pub name: String,
        #[field(references = Folder, inverse = name)]
        pub parent_id: Option<i64>,
        #[field(references = onefold_app::store::Artist)]
        pub artist_id: Option<i64>,
    }

    #[enumeration]
    pub enum Stage {
        Open,
        Shut,
    }

    /// Has moves that belong nowhere, and a chain and a search that lead nowhere.
    #[entity(search(folder))]
    #[access(read = chain(folder).some(name == "x"))]
    pub struct Door {
        #[field(key)]
        pub id: i64,
        #[field(references = Folder)]
        pub folder_id: i64,
        #[field(default = Stage::Open)]
        #[transition(shut, from = Open, to = Shut, operation = start_logni)]
        #[transition(open, from = Shut, to = Open, operation = start_login)]
        pub stage: Stage,
    }

    /// Has a forbidden word, and wants state that nobody gave.
    #[operation]
    pub async fn start_login(_: &Cx, _clock: State<std::time::Instant>) -> Result<()> {
        Ok(())
    }

    /// Has the name of a built-in tool.
    #[operation]
    pub async fn get_record(_: &Cx) -> Result<()> {
        Ok(())
    }
}

mod misrouted {
    use onefold::prelude::*;

    /// Wants a path that the runtime serves.
    #[operation(route = "POST /mcp")]
    pub async fn squat(_: &Cx) -> Result<()> {
        Ok(())
    }
}

async fn mistakes(app: App) -> String {
    TestApp::start(app.roles(crate::roles::ALL)).await.err().expect("it must not start").to_string()
}

#[tokio::test]
async fn every_mistake_is_reported_at_once() {
    let said = mistakes(App::new("a", "1").modules_in(concat!(module_path!(), "::mistaken"))).await;
    for expected in [
        "`via` leads in a circle",
        "`nmae`. Did you mean `name`?",
        "the role `agent` holds in a tenant, and `folder` is not declared `tenant`",
        "`name` is text, and the other side is not",
        "a default does not fit: name: Must have at most 3 characters",
        "the field or relation name `name` is taken twice",
        "refers to `artist`, which must be in this application",
        "tool `start_login` has the forbidden word `login`",
        "give it with `App::state`",
        "`start_logni`. Did you mean `start_login`?",
        "transition `open`: `start_login` must take the record's id",
        "a chain needs a relation from `door` to itself",
        "`search(folder)`: `folder` has no text that is its `label`",
        "the operation name `get_record` is taken twice",
    ] {
        assert!(said.contains(expected), "{expected} is not in {said}");
    }
    assert!(
        mistakes(App::new("a", "1").modules_in(concat!(module_path!(), "::misrouted")))
            .await
            .contains("which the runtime keeps")
    );
}

#[tokio::test]
async fn a_guide_must_be_well_formed_and_name_only_tools_that_exist() {
    let long_title = format!("---\ntitle: {}\nsummary: s\n---\nText", "é".repeat(61)).leak();
    let cases: [(&'static str, &str); 4] = [
        (
            "---\ntitle: t\nsummary: s\n---\nCall `list_record`, then `place_order` with `invoice_date`.",
            "names the tool `list_record`, which does not exist",
        ),
        ("# No front matter", "must start with `title:`"),
        ("---\ntitle: t\nsummary: s\naudience: wizard\n---\nText", "`wizard` is not a declared role"),
        (long_title, "its title has 61 characters"),
    ];
    for (guide, expected) in cases {
        let said = mistakes(onefold_app::app().guide("extra", guide)).await;
        assert!(said.contains(expected) && said.matches("\n- ").count() == 1, "{said}");
    }
}

#[tokio::test]
async fn the_listing_has_a_budget() {
    let guide = format!("---\ntitle: t\nsummary: {}\n---\nText", "s".repeat(90)).leak() as &str;
    let app = (0..200).fold(App::new("a", "1"), |app, n| app.guide(format!("topic_{n}").leak(), guide));
    assert!(mistakes(app).await.contains("over their budget of 30000"));
}
