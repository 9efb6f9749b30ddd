//! Guides, the OpenAPI document, and the docs page.

use crate::support::{process::outcome, *};

#[tokio::test]
async fn guides_are_listed_labelled_and_kept_from_others() {
    let world = World::new().await;
    let (visitor, sales) = (world.user("visitor", &[]).await, world.user("sales", &["sales"]).await);
    let tool = visitor.tools().await.into_iter().find(|tool| tool["name"] == "get_guide").unwrap();
    let index = "- selling (role sales only): Placing an order for a customer, and correcting one.";
    assert!(tool["description"].as_str().unwrap().contains(index));
    visitor.refused("get_guide", json!({"topic": "nothing"})).await.is(404, index).is(404, "- queries: ");
    visitor.refused("get_guide", json!({"topic": "selling"})).await.is(403, "role `sales`");
    let guide = sales.ok("get_guide", json!({"topic": "selling"})).await;
    assert!(guide["title"] == "Selling tracks" && guide["body"].as_str().unwrap().starts_with("1. Find the customer"));
}

#[tokio::test]
async fn the_document_has_typed_paths_whose_references_all_resolve() {
    let World { app: _app, admin } = World::new().await;
    let document = admin.get("openapi.json").await.body;
    assert_eq!(document["openapi"], "3.1.0");
    assert_has(
        &document["paths"]["/api/v1/entities/track/{id}"]["get"]["parameters"][0],
        json!({"name": "id", "in": "path", "schema": {"type": "integer"}}),
    );
    for path in [
        "/api/v1/entities/ticket/{id}/transitions/close",
        "/api/v1/operations/place_order",
        "/api/v1/shortages/{below}",
        "/api/v1/entities/ledger",
    ] {
        assert!(document["paths"][path].is_object(), "{path}");
    }
    let create = json!({"required": ["code"], "properties": {"capacity": {"maximum": 100, "default": 10}, "room": {"type": ["string", "null"]}, "link": {"deprecated": true}}});
    assert_has(&document["components"]["schemas"]["shelf.create"], create);
    for target in document.to_string().split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(target).is_some(), "{target}");
    }
}

#[tokio::test]
async fn describe_api_finds_operations_and_inlines_one() {
    let World { app: _app, admin } = World::new().await;
    let found = admin.ok("describe_api", json!({"search": "RESTORE album"})).await;
    assert_has(
        &found,
        json!({"operations": [{"operation_id": "album.restore", "method": "POST", "path": "/api/v1/entities/album/{id}/restore"}]}),
    );
    for id in ["place_order", "track.list", "ticket.update"] {
        let described = admin.ok("describe_api", json!({"operation_id": id})).await;
        assert!(!described.to_string().contains("$ref") && described.get("_note").is_none(), "{id}");
    }
    let order = admin.get("describe?operation_id=place_order").await.body;
    assert_eq!(
        order["requestBody"]["content"]["application/json"]["schema"]["properties"]["lines"]["items"]["required"],
        json!(["track_id"])
    );
    admin.refused("describe_api", json!({"operation_id": "track.lsit"})).await.is(404, "Did you mean `track.list`?");
}

#[tokio::test]
async fn the_docs_page_needs_nothing_from_outside() {
    let nobody = World::new().await;
    let (page, api) = (nobody.anonymous().get("/docs").await, nobody.anonymous());
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'self';"));
    let files: Vec<_> = page
        .body
        .as_str()
        .unwrap()
        .split('"')
        .filter(|part| part.contains('.') && part.contains('/') && !part.contains('<'))
        .collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert_eq!(api.get(file).await.status, 200, "{file}");
    }
}

fn generate_in(root: &std::path::Path, flags: &[&str]) -> Result<String, String> {
    outcome(std::process::Command::new(env!("CARGO_BIN_EXE_onefold")).arg("gen").args(flags).current_dir(root))
}

#[test]
fn gen_refuses_to_lose_data_unless_the_step_is_allowed_by_name() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("spec")).unwrap();
    generate_in(root.path(), &[]).unwrap();
    // As if the field had been called `writer` until now.
    let snapshot = root.path().join("spec/migrations/0001_initial/schema.json");
    std::fs::write(&snapshot, std::fs::read_to_string(&snapshot).unwrap().replace("composer", "writer")).unwrap();
    for flags in [&[][..], &["--allow-loss", "track"]] {
        let refusal = generate_in(root.path(), flags).unwrap_err();
        assert!(
            refusal.contains("renamed_from = writer") && refusal.contains("--allow-loss track.writer"),
            "{refusal}"
        );
    }
    let report = generate_in(root.path(), &["--allow-loss", "track.writer"]).unwrap();
    assert!(
        report.starts_with("Migration 0002_add_track_composer:\n  - add track.composer\n  - remove track.writer\n"),
        "{report}"
    );
}

#[test]
fn gen_is_deterministic_and_its_check_names_the_command() {
    let root = tempfile::tempdir().unwrap();
    let generate = |flags: &[&str]| generate_in(root.path(), flags);
    assert!(generate(&[]).unwrap_err().contains("no spec folder"));
    std::fs::create_dir(root.path().join("spec")).unwrap();
    assert!(generate(&["--check"]).unwrap_err().contains("Run `cargo xtask gen`"));
    let report = generate(&[]).unwrap();
    assert!(
        report.contains("Migration 0001_initial:\n  - add album") && report.contains(" of 120000 characters"),
        "{report}"
    );
    assert!(generate(&[]).unwrap().starts_with("Nothing changed."));

    for name in ["openapi.json", "tools.json", "access.md"] {
        let [fresh, committed] =
            [root.path(), env!("CARGO_MANIFEST_DIR").as_ref()].map(|root| root.join("spec/generated").join(name));
        let text = std::fs::read_to_string(&fresh).unwrap();
        assert!(
            text == std::fs::read_to_string(committed).unwrap().replace("\r\n", "\n"),
            "{name} is out of date: run `cargo xtask gen`"
        );
        std::fs::write(&fresh, format!("{text} ")).unwrap();
        assert!(generate(&["--check"]).unwrap_err().contains(name));
        generate(&[]).unwrap();
    }
    generate(&["--check"]).unwrap();
}

/// The committed contract is edited into an earlier one, which the declarations then break.
#[test]
fn gen_lists_what_would_break_a_caller_and_goes_on_only_with_the_flag() {
    let root = tempfile::tempdir().unwrap();
    let generate = |flags: &[&str]| generate_in(root.path(), flags);
    std::fs::create_dir(root.path().join("spec")).unwrap();
    generate(&[]).unwrap();
    let edit = |name: &str, change: &dyn Fn(&mut onefold::serde_json::Value)| {
        let path = root.path().join("spec/generated").join(name);
        let mut json = onefold::serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        change(&mut json);
        std::fs::write(path, json.to_string()).unwrap();
    };
    edit("openapi.json", &|api| {
        api["paths"]["/api/v1/gone"] = json!({"get": {}});
        let schemas = &mut api["components"]["schemas"];
        schemas["track"]["properties"]["rating"] = json!({"type": "integer"});
        schemas["track"]["properties"]["name"]["type"] = "integer".into();
        schemas["album.create"]["required"] = json!(["title"]);
        schemas["artist.patch"]["properties"]["name"]["maxLength"] = 500.into();
        schemas["ticket.create"]["properties"]["priority"]["enum"] = json!(["low", "blocker"]);
        // Widening an input and adding to a result break nobody.
        schemas["genre.patch"]["properties"]["name"]["maxLength"] = 5.into();
        schemas["genre"]["properties"].as_object_mut().unwrap().remove("name");
    });
    edit("tools.json", &|listing| {
        let tools = listing["tools"].as_array_mut().unwrap();
        tools
            .iter_mut()
            .filter(|tool| tool["name"] == "merge_tickets")
            .for_each(|tool| tool["annotations"]["destructiveHint"] = false.into());
        tools
            .iter_mut()
            .filter(|tool| tool["name"] == "place_order")
            .for_each(|tool| tool["annotations"]["destructiveHint"] = true.into());
        tools.push(json!({"name": "old_tool"}));
    });
    let refusal = generate(&[]).unwrap_err();
    let expected = [
        "GET /api/v1/gone: the route is gone",
        "album.create.artist_id: it is now required",
        "artist.patch.name: its maxLength is now 120",
        "ticket.create.priority: the value \"blocker\" is gone",
        "track.name: its type changed from integer to string",
        "track.rating: it is gone",
        "tool merge_tickets: it now needs confirm",
        "tool old_tool: it is gone",
        "tool place_order: it no longer takes confirm",
    ];
    assert_eq!(refusal.lines().filter_map(|line| line.strip_prefix("  - ")).collect::<Vec<_>>(), expected);
    assert!(generate(&["--check"]).is_err(), "nothing was written");
    generate(&["--allow-breaking"]).unwrap();
    generate(&["--check"]).unwrap();
}
