//! An agent's budget, its links, and what follows when it reads untrusted text.

use std::time::Duration;

use futures_util::future::join_all;
use onefold::{chrono::Utc, serde_json::Value as Json};

use crate::support::{
    files::to_link,
    oauth::{Scene, in_seconds},
    *,
};

fn artists(count: usize) -> Json {
    json!({"steps": vec![json!({"action": "create", "entity": "artist", "data": {"name": "Many"}}); count]})
}

#[tokio::test]
async fn an_agent_writes_200_records_and_deletes_25_in_an_hour() {
    let world = World::with_demo().await;
    let (admin, agent, person) = (&world.admin, world.agent("boss", &["admin"]).await, world.person("boss").await);
    let over = agent.propose("apply_changes", artists(201)).await;
    agent.ok("apply_changes", artists(190)).await;
    let create = || agent.rest("POST entities/artist", json!({"name": "One"}));
    let created = join_all((0..30).map(|_| create())).await.iter().filter(|answer| answer.status == 201).count();
    assert_eq!((created, admin.count("artist").await), (10, json!(203)));

    // Deletes are counted apart, with their cascades.
    agent.ok("bulk_delete_records", json!({"entity": "invoice", "ids": [1, 2], "confirm": true})).await;
    let deleted =
        admin.audit(json!({"client": "the agent"})).await.iter().filter(|entry| entry["action"] == "delete").count();
    assert!(deleted > 2);
    let ids = items(&admin.column("artist", "artist_id", json!({"name": "Many"})).await);
    let delete = |count: usize| json!({"entity": "artist", "ids": ids[..count], "confirm": true});
    agent.propose("bulk_delete_records", delete(26 - deleted)).await;
    agent.ok("bulk_delete_records", delete(25 - deleted)).await;

    // What a person approves is not counted, another credential has its own budget, and the hour passes.
    assert_eq!(person.approve(&over).await.body["status"], "applied");
    world.agent("boss", &[]).await.create("genre", json!({"name": "Other"})).await;
    world.sql("UPDATE onefold_agent_writes SET minute = minute - 58").await;
    assert_eq!(create().await.status, 403);
    world.sql("UPDATE onefold_agent_writes SET minute = minute - 1000").await;
    agent.ok("apply_changes", artists(200)).await;
}

#[tokio::test]
async fn proposals_cannot_pile_up() {
    let world = World::new().await;
    let agent = world.agent("boss", &["admin"]).await;
    world.set_budget(0, 0).await;
    let genre = |at: u32| json!({"entity": "genre", "data": {"name": at.to_string()}});
    for at in 0..50 {
        agent.propose("create_record", genre(at)).await;
    }
    agent.refused("create_record", genre(50)).await.is(429, "50 proposals wait already");
    let person = world.person("boss").await;
    let first = person.get("/console/api/proposals").await.body;
    let second =
        person.get(&format!("/console/api/proposals?cursor={}", first["next_cursor"].as_str().unwrap())).await.body;
    assert_eq!(
        (items(&second["proposals"]).len(), &second["next_cursor"], person.waiting().await),
        (25, &Json::Null, 50)
    );
}

#[tokio::test]
async fn the_person_sets_the_budget_at_consent_and_on_their_page() {
    let mut scene = Scene::new().await;
    let status = async |api: &Api, count| {
        api.unattended().tool("apply_changes", artists(count)).await.map_or_else(|refusal| refusal.status(), |_| 200)
    };
    let earlier = scene.tokens(&[], &[]).await;
    let tokens = scene.tokens(&[], &[("write_budget", "2")]).await;
    let agent = scene.agent(&tokens);
    assert_eq!(
        [status(&agent, 2).await, status(&agent, 1).await, status(&scene.agent(&earlier), 3).await],
        [200, 403, 403]
    );
    // The operator's token has no budget.
    assert_eq!(status(&scene.served.admin(), 201).await, 200);

    let credentials = scene.served.admin().get("credentials?all_users=true").await.body;
    let grant = items(&credentials["credentials"]).pop().unwrap();
    assert_has(&grant, json!({"kind": "grant", "is_agent": true, "write_budget": 2, "delete_budget": 25}));
    let (browser, id) = (&mut scene.browser, grant["id"].as_str().unwrap());
    browser.open("/account").await;
    assert_eq!(
        browser.submit("/account", &[("action", "budget"), ("id", id), ("write_budget", "-1")]).await.status,
        400
    );
    browser.submit("/account", &[("action", "budget"), ("id", id), ("write_budget", "3")]).await;
    assert_eq!(status(&agent, 1).await, 200);
    browser
        .submit(
            "/account",
            &[("action", "token"), ("name", "bot"), ("days", "1"), ("agent", "true"), ("ask_always", "true")],
        )
        .await;
    assert!(browser.page.contains("A model must ask you for every write."));
    let token = Api::new(&scene.served.url, Some(browser.shown_secret()));
    assert_eq!(token.rest("POST entities/genre", json!({"name": "New"})).await.body["code"], "approval_required");
}

#[tokio::test]
async fn an_agents_download_link_lasts_minutes_and_one_use() {
    let world = World::with_demo().await;
    let minutes = |link: &Json| {
        (link["expires_at"].as_str().unwrap().parse::<onefold::Timestamp>().unwrap() - Utc::now()).num_minutes()
    };
    let link = world.admin.ok("export_records", json!({"entity": "genre"})).await;
    assert!(minutes(&link) <= 5);
    assert_eq!(send(to_link("HEAD", &link, "")).await.status, 200);
    let mut statuses: Vec<_> =
        join_all((0..4).map(|_| send(to_link("GET", &link, "")))).await.iter().map(|answer| answer.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 404, 404, 404]);

    let link = world.admin.rest("POST entities/genre/-/export-link", json!({})).await.body;
    assert!(minutes(&link) > 23 * 60);
    assert_eq!(
        [send(to_link("GET", &link, "")).await.status, send(to_link("GET", &link, "")).await.status],
        [200, 200]
    );

    let scene = Scene::with(&[("ONEFOLD_AGENT_LINK_MINUTES", "60"), ("ONEFOLD_AGENT_LINK_REUSE", "true")]).await;
    let link = scene.served.admin().ok("export_records", json!({"entity": "genre"})).await;
    assert!((30..=60).contains(&minutes(&link)));
    assert_eq!(
        [send(to_link("GET", &link, "")).await.status, send(to_link("GET", &link, "")).await.status],
        [200, 200]
    );
}

#[tokio::test]
async fn untrusted_text_is_marked_and_then_holds_back_all_but_the_safe_writes() {
    let safe = ["comment.create", "ticket.resolve", "ticket.priority", "buy"];
    let world = World::of(crate::fixtures::app().after_untrusted_text(Duration::from_secs(600), safe)).await;
    onefold_app::helpdesk::demo(world.app.clone()).await.unwrap();
    let ticket = world.admin.get("entities/ticket?filter[status]=open").await.body["records"][0].take();
    let (id, tenant) = (&ticket["id"], &ticket["tenant_id"]);
    world.admin.fill("product", [json!({"sku": "A", "stock": 5})]).await;
    let agent = world.agent("boss", &["admin"]).await;
    let is_held = async || {
        let answer = agent.rest("POST entities/genre", json!({"name": onefold::Uuid::now_v7()})).await;
        world.sql(&format!("UPDATE onefold_untrusted_reads SET expires_at = '{}'", in_seconds(-1))).await;
        answer.status == 403
    };
    let marked = async |tool, arguments| agent.ok(tool, arguments).await["_untrusted"]["fields"].clone();

    assert_eq!(
        marked("list_records", json!({"entity": "ticket", "fields": ["status"], "search": "a"})).await,
        Json::Null
    );
    assert_eq!(
        marked(
            "create_record",
            json!({"entity": "comment", "data": {"tenant_id": tenant, "ticket_id": id, "body": "Mine"}})
        )
        .await,
        Json::Null
    );
    assert!(!is_held().await);
    let reads = [
        (
            "get_record",
            json!({"entity": "ticket", "id": id, "fields": ["subject", "comments.body"]}),
            json!(["comment.body", "ticket.subject"]),
        ),
        ("list_records", json!({"entity": "comment", "fields": ["ticket.subject"]}), json!(["ticket.subject"])),
        ("aggregate_records", json!({"entity": "ticket", "measures": {"last": "max(body)"}}), json!(["ticket.body"])),
        ("aggregate_records", json!({"entity": "comment", "group_by": ["ticket.subject"]}), json!(["ticket.subject"])),
        ("get_audit", json!({"entity": "comment"}), json!(["comment.body"])),
    ];
    for (tool, arguments, fields) in reads {
        assert_eq!(marked(tool, arguments).await, fields);
        assert!(is_held().await, "{tool}");
    }
    // An error can quote a label, and a file can have anything.
    agent
        .refused("delete_record", json!({"entity": "ticket", "id": id}))
        .await
        .is(422, ticket["subject"].as_str().unwrap());
    assert!(is_held().await);
    send(to_link("GET", &agent.ok("export_records", json!({"entity": "ticket"})).await, "")).await;
    assert!(is_held().await);
    assert!(!is_held().await);

    agent.read("ticket", id.clone()).await;
    agent.create("comment", json!({"tenant_id": tenant, "ticket_id": id, "body": "Done"})).await;
    agent
        .ok(
            "update_record",
            json!({"entity": "ticket", "id": id, "data": {"priority": "urgent"}, "transition": "resolve"}),
        )
        .await;
    agent.ok("buy", json!({"product_ids": [1]})).await;
    let held = agent
        .propose(
            "update_record",
            json!({"entity": "ticket", "id": id, "data": {"priority": "low", "internal_note": "x"}}),
        )
        .await;
    assert!(held["detail"].as_str().unwrap().contains("lately read text that outsiders wrote"));
    agent.propose("update_record", json!({"entity": "ticket", "id": id, "transition": "close"})).await;
    // Another credential is not held, and a program is told nothing.
    world.agent("boss", &[]).await.create("genre", json!({"name": "Free"})).await;
    assert_eq!(world.admin.get("entities/ticket").await.body.get("_untrusted"), None);

    let misnamed = crate::fixtures::app().after_untrusted_text(Duration::from_secs(1), ["ticket.resolv"]);
    let refusal = onefold::testing::TestApp::start(misnamed).await.err().unwrap();
    assert!(
        refusal.detail().contains("names `ticket.resolv`") && refusal.detail().contains("such as `ticket.resolve`"),
        "{refusal}"
    );
}

#[tokio::test]
async fn untrusted_text_is_marked_in_an_error_a_cursor_and_an_imports_preview() {
    let world = World::with_demo().await;
    let agent = world.agent("boss", &["admin"]).await;
    let id = world.admin.column("ticket", "id", json!({})).await[0].clone();
    let page = json!({"entity": "ticket", "fields": ["status"], "sort": ["subject"], "limit": 1});
    let sheet = format!("id,subject\n{},Other\n", id.as_str().unwrap());
    let answers = [
        agent.refused("delete_record", json!({"entity": "ticket", "id": id})).await.0,
        agent.ok("list_records", page).await,
        agent.put("POST entities/ticket/-/import?name=t.csv&mode=upsert&dry_run=true", sheet).await.body,
    ];
    for answer in answers {
        assert!(items(&answer["_untrusted"]["fields"]).contains(&json!("ticket.subject")), "{answer}");
    }
}
