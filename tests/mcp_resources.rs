//! MCP's resources, prompts and completions.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use onefold::serde_json::{self, Value as Json};

use crate::support::*;

async fn ask(api: &Api, method: &str, params: Json) -> Json {
    send(api.rpc(method, params)).await.body
}

async fn read(api: &Api, path: &str) -> Result<Vec<Json>, Json> {
    let answer = ask(api, "resources/read", json!({"uri": format!("onefold://{path}")})).await;
    answer["result"]["contents"].as_array().cloned().ok_or(answer["error"].clone())
}

async fn read_json(api: &Api, path: &str) -> Json {
    serde_json::from_str(read(api, path).await.unwrap()[0]["text"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn resources_are_read_under_the_callers_rules() {
    let world = World::with_demo().await;
    let (sales, outsider) = (world.user("sales", &[]).await, world.user("outsider", &[]).await);
    for (api, sees) in [(&sales, true), (&outsider, false)] {
        let listed = items(&pluck(&items(&ask(api, "resources/list", json!({})).await["result"]["resources"]), "uri"));
        assert!(listed.contains(&json!("onefold://entities/track")));
        for path in ["guides/selling", "entities/customer"] {
            assert_eq!(listed.contains(&json!(format!("onefold://{path}"))), sees, "{path}");
            assert_eq!(read(api, path).await.is_ok(), sees, "{path}");
        }
        assert_eq!(read(api, "records/customer/1").await.is_ok(), sees);
    }
    assert!(read(&sales, "guides/selling").await.unwrap()[0]["text"].as_str().unwrap().starts_with("# Selling tracks"));
    assert_has(&read_json(&sales, "records/playlist_track/1%2C1").await, json!({"playlist_id": 1, "track_id": 1}));
    assert_has(
        &read(&sales, "records/track/999").await.unwrap_err(),
        json!({"code": -32002, "data": {"uri": "onefold://records/track/999"}}),
    );
    let stateless = sales.stateless("resources/read", json!({"uri": "onefold://records/track/1"}), json!({})).await;
    assert_has(&stateless, json!({"ttlMs": 0, "cacheScope": "private"}));

    let held = world
        .admin
        .propose("delete_record", json!({"entity": "invoice", "id": 1, "purge": true, "confirm": true}))
        .await;
    let path = format!("proposals/{}", held["proposal_id"].as_str().unwrap());
    let changes = items(&read_json(&world.admin, &path).await["changes"]);
    assert_has(changes.last().unwrap(), json!({"entity": "invoice", "id": "1", "action": "purge"}));
    assert!(read(&sales, &path).await.is_err());
}

#[tokio::test]
async fn a_text_or_an_image_reaches_the_model_within_the_budget() {
    let World { app: _app, admin } = World::new().await;
    admin.create("poster", json!({})).await;
    let place = json!({"entity": "poster", "id": 1, "field": "draft"});
    let store = async |name: &str, bytes: Vec<u8>| {
        admin.put(&format!("PUT entities/poster/1/files/draft?name={name}"), bytes).await
    };

    store("a.png", vec![0x89; 2_000]).await;
    let result =
        ask(&admin, "tools/call", json!({"name": "create_download_link", "arguments": place})).await["result"].clone();
    let data = STANDARD.encode([0x89; 2_000]);
    assert_eq!(result["content"][1], json!({"type": "image", "data": data, "mimeType": "image/png"}));
    assert_eq!(result["structuredContent"].get("image"), None);
    assert_has(
        &json!(read(&admin, "files/poster/1/draft").await.unwrap()),
        json!([{"blob": data, "mimeType": "image/png"}]),
    );

    store("a.png", vec![0x89; 40_000]).await;
    assert_has(&read_json(&admin, "files/poster/1/draft").await, json!({"file": {"size": 40_000}}));

    store("a.txt", "é\n".repeat(16_000).into()).await;
    let cut = admin.ok("create_download_link", place.clone()).await;
    assert!(
        cut["text"].as_str().unwrap().starts_with("é\né\n")
            && cut["_note"].as_str().unwrap().contains("only the start")
    );
    store("a.txt", "Zoë".into()).await;
    assert_has(
        &json!(read(&admin, "files/poster/1/draft").await.unwrap()),
        json!([{"text": "Zoë", "mimeType": "text/plain"}]),
    );
    assert_eq!(admin.rest("POST download-links", place).await.body.get("text"), None);
}

#[tokio::test]
async fn a_prompt_is_filled_in_and_its_arguments_are_completed() {
    let world = World::with_demo().await;
    let (sales, outsider) = (world.user("sales", &[]).await, world.user("outsider", &[]).await);
    let names = async |api| pluck(&items(&ask(api, "prompts/list", json!({})).await["result"]["prompts"]), "name");
    assert_eq!(
        [names(&sales).await, names(&outsider).await],
        [json!(["customer_review", "explain", "triage"]), json!(["explain", "triage"])]
    );

    let get = async |name, arguments| ask(&sales, "prompts/get", json!({"name": name, "arguments": arguments})).await;
    let filled = get("customer_review", json!({"customer": "{{since}} $1", "since": ""})).await;
    let text = filled["result"]["messages"][0]["content"]["text"].as_str().unwrap();
    assert!(text.starts_with("Review the customer {{since}} $1.\n\nUse"), "{text}");
    assert_eq!(get("customer_review", json!({})).await["error"]["message"], "customer: Is required.");
    assert!(get("triage", json!({"status": "opn"})).await["error"]["message"].as_str().unwrap().contains("`open`"));

    let complete = async |api, reference: Json, name, value: &str| {
        let params = json!({"ref": reference, "argument": {"name": name, "value": value}, "context": {"arguments": {"entity": "artist"}}});
        ask(api, "completion/complete", params).await["result"]["completion"]["values"].clone()
    };
    let prompt = |name| json!({"type": "ref/prompt", "name": name});
    assert_eq!(complete(&sales, prompt("triage"), "status", "O").await[0], "open");
    assert_eq!(complete(&sales, prompt("explain"), "entity", "invoice").await, json!(["invoice", "invoice_line"]));
    assert_eq!(complete(&outsider, prompt("explain"), "entity", "invoice").await, json!([]));
    let customer = sales.read("customer", 1).await;
    let [first, last] = ["first_name", "last_name"].map(|name| customer[name].as_str().unwrap());
    let typed = format!("{} {first}", last.to_uppercase());
    assert_eq!(
        complete(&sales, prompt("customer_review"), "customer", &typed).await,
        json!([format!("{first} {last} (id 1)")])
    );
    let template = json!({"type": "ref/resource", "uri": "onefold://records/{entity}/{id}"});
    assert_eq!(complete(&outsider, template, "id", "volt").await, json!(["2"]));
}
