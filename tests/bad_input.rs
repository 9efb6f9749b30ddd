//! Malformed and oversized input gets its documented error, which shows nothing of the inside.

use onefold::serde_json::Value as Json;

use crate::support::{process::Installation, *};

#[track_caller]
fn assert_clean(answer: &Answer, status: u16, saying: &str) {
    assert_eq!(answer.headers["content-type"], "application/problem+json", "{answer:?}");
    Refusal(answer.body.clone()).is(status.into(), saying);
    assert_eq!(answer.status, status);
    for inside in ["SELECT", "sqlx", "::", ".rs", "struct ", "serde", "usize"] {
        assert!(!answer.body.to_string().contains(inside), "{}", answer.body);
    }
}

#[tokio::test]
async fn a_malformed_request_is_refused_with_the_cause() {
    let World { app: _app, admin } = World::new().await;
    let bodies: [(Vec<u8>, u16, &str); 5] = [
        (b"{\"name\": ".into(), 400, "not valid JSON"),
        (b"[1]".into(), 400, "must be a JSON object"),
        (b"{\"name\": \"\xff\"}".into(), 400, "not valid JSON"),
        ("[".repeat(100_000).into(), 400, "recursion limit"),
        (json!({"name": "x".repeat(4 << 20)}).to_string().into(), 413, "limit of 4 MiB"),
    ];
    for (body, status, saying) in bodies {
        assert_clean(&send(admin.request("POST entities/artist").body(body)).await, status, saying);
    }
    let requests = [
        ("GET entities/artist/abc", 422, "whole number"),
        ("GET entities/artist/99999999999999999999", 422, "whole number"),
        ("GET entities/shelf/%00", 422, "NUL"),
        ("GET entities/shelf/%ff", 400, "percent-encoded"),
        ("GET entities/artsit", 404, "Did you mean `artist`?"),
        ("GET entities/artist?limit=0", 422, "at least 1"),
        ("GET entities/artist?limit=1001", 422, "at most 1000"),
        ("GET entities/artist?limit=1&limit=2", 422, "limit"),
        ("GET entities/artist?entity=album", 422, "given twice"),
        ("GET entities/artist?cursor=%25%25", 422, "cursor"),
        ("GET entities/artist?filter={", 422, "Must be an object"),
        ("GET entities/artist?filter=1&filter[name]=a", 422, "Clashes"),
        ("GET entities/artist?filter[name][like]=a", 422, "Unknown operator `like`"),
        ("GET entities/artist?filter[name%22--]=a&sort=name;drop&expand=name", 422, "The relations are: albums"),
        ("GET entities/artist?search=%00", 422, "NUL"),
        ("GET entities/artist?deleted=all", 422, "exclude, include, only"),
        ("GET entities/specimen/1?text_offset=-1", 422, "at least 0"),
        ("GET audit?since=yesterday&id=1", 422, "since"),
        ("GET nowhere", 404, "no such route"),
        ("PUT entities/artist/1", 405, "method"),
        ("POST operations/nothing", 404, "no such route"),
    ];
    for (line, status, saying) in requests {
        assert_clean(&admin.rest(line, Json::Null).await, status, saying);
    }
}

#[tokio::test]
async fn each_limit_of_a_query_has_its_message_and_its_edge_works() {
    let World { app: _app, admin } = World::new().await;
    admin.create("specimen", specimen(json!({}))).await;
    let nested = |depth| (1..depth).fold(json!({"count": 0}), |inner, _| json!({"and": [inner]}));
    let wide =
        |count: usize| json!({"or": vec![json!({"parent.parent.parent.parent.text": {"contains": "é"}}); count]});
    let values = |count: i32| json!({"count": {"in": (0..count).collect::<Vec<_>>()}});
    let cases = [
        (nested(8), nested(9), "more than 8 levels"),
        (wide(200), wide(201), "more than 200 conditions"),
        (values(1000), values(1001), "1000 values"),
        (json!({"or": vec![values(1000); 10]}), json!({"or": vec![values(1000); 11]}), "a whole filter 10000"),
        (
            json!({"parent.parent.parent": {"children": {"some": {}}}}),
            json!({"parent.parent.parent": {"children": {"some": {"parent.id": 1}}}}),
            "more than 4 relations",
        ),
        (
            json!({"text": {"contains": "ǅ".repeat(1000)}}),
            json!({"text": {"contains": "a".repeat(1001)}}),
            "at most 1000 characters",
        ),
    ];
    for (within, beyond, saying) in cases {
        admin.ok("list_records", json!({"entity": "specimen", "filter": within})).await;
        assert_clean(&admin.rest("POST entities/specimen/-/query", json!({"filter": beyond})).await, 422, saying);
    }
    let steps = vec![json!({"action": "create", "entity": "artist", "data": {"name": "A"}}); 1001];
    assert_clean(&admin.rest("POST changes", json!({"steps": steps})).await, 422, "at most 1000 items");
    let long = json!({"entity": "artist", "group_by": ["x".repeat(100_000)], "sort": ["y"]});
    admin.refused("aggregate_records", long).await.is(422, "Unknown");
    let junk: Json = Json::Object((0..50_000).map(|n| (format!("field_{n}"), Json::Null)).collect());
    assert_clean(&admin.rest("POST entities/artist", junk).await, 422, "And 49981 more.");
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    assert_clean(&admin.rest("POST entities/specimen", specimen(json!({"extra": deep}))).await, 422, "32 levels");
}

#[tokio::test]
async fn a_statement_that_runs_too_long_is_stopped() {
    let installation = Installation::new().await;
    let rows: String = (1..=2500).map(|id| format!("{id},Name,Name,1\n")).collect();
    installation.write("employee.csv", format!("employee_id,last_name,first_name,reports_to\n{rows}"));
    installation.run(&["import", "employee", "employee.csv"]).unwrap();
    let served = installation.start(installation.command(&["serve"]).env("ONEFOLD_STATEMENT_TIMEOUT_MS", "400"));
    let admin = served.admin();

    // For each employee, this looks at every colleague, in a way that neither database can plan away.
    let colleague = |n| json!({"manager.reports": {"some": {"or": [{"manager.reports": {"some": {"last_name": {"contains": format!("{n}?")}}}}, {"city": "x"}]}}});
    let answer = admin
        .rest("POST entities/employee/-/query", json!({"filter": {"or": (0..45).map(colleague).collect::<Json>()}}))
        .await;
    assert_clean(&answer, 503, "ran past its time limit");
    assert_eq!(answer.headers["retry-after"], "1");
    assert_eq!(admin.count("employee").await, 2500);
}

#[tokio::test]
async fn a_small_request_cannot_ask_for_unbounded_memory() {
    let World { app: _app, admin } = World::new().await;
    admin.rest("POST entities/specimen", specimen(json!({"note": "a".repeat(3 << 20)}))).await;
    admin.fill("specimen", (0..30).map(|_| specimen(json!({"parent_id": 1})))).await;
    assert_clean(&admin.get("entities/specimen?limit=31&expand=parent").await, 422, "more than 64 MiB");
    assert_eq!(admin.get("entities/specimen?limit=31&fields=parent.text").await.status, 200);
    let steps = vec![json!({"action": "update", "entity": "specimen", "id": 1}); 50];
    assert_clean(&admin.rest("POST changes", json!({"steps": steps})).await, 422, "more than 256 MiB");
}

#[tokio::test]
async fn a_caller_with_very_many_tenants_gets_an_answer_or_a_refusal() {
    let world = World::new().await;
    let user = world.user("founder", &[]).await;
    user.rest("POST changes", json!({"steps": vec![json!({"action": "call", "operation": "create_tenant", "arguments": {"name": "t"}}); 200]})).await;
    assert_eq!(items(&user.get("tenants").await.body["tenants"]).len(), 200);
    let filter = |count| json!({"filter": {"or": vec![json!({"ticket.comments": {"some": {}}}); count]}});
    assert_eq!(user.rest("POST entities/comment/-/query", filter(20)).await.status, 200);
    assert_clean(&user.rest("POST entities/comment/-/query", filter(200)).await, 422, "too large");
}
