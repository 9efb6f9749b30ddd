//! `/api/v1/events`.

use onefold::serde_json::{self, Value as Json};

use crate::support::{files::eventually, process::Installation, *};

struct Reader {
    response: reqwest::Response,
    text: String,
    last_id: String,
}

impl Reader {
    async fn open(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap().error_for_status().unwrap();
        let mut reader = Self { response, text: String::new(), last_id: String::new() };
        assert_eq!(reader.next().await.unwrap().0, "ready");
        reader
    }

    /// The name and the data of the next event, or `None` at the end of the stream.
    async fn next(&mut self) -> Option<(String, Json)> {
        loop {
            let Some(end) = self.text.find("\n\n") else {
                self.text += str::from_utf8(&self.response.chunk().await.ok()??).unwrap();
                continue;
            };
            let event: String = self.text.drain(..end + 2).collect();
            let part = |name| event.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
            if let Some(name) = part("event: ") {
                self.last_id = part("id: ").unwrap();
                return Some((name, serde_json::from_str(&part("data: ").unwrap()).unwrap()));
            }
        }
    }
}

#[tokio::test]
async fn a_reader_gets_only_what_their_rules_allow_until_their_credential_ends() {
    let world = World::new().await;
    let tenant = world.tenant("Acme").await;
    let (agent, customer) =
        (world.member(&tenant, "agent", "agent").await, world.member(&tenant, "customer", "customer").await);
    let mut reader = Reader::open(customer.request("GET events")).await;
    agent.create("ticket", json!({"subject": "Not theirs"})).await;
    let own = customer.create("ticket", json!({"subject": "Theirs"})).await;
    agent.update("ticket", own["id"].clone(), json!({"internal_note": "Hidden"})).await.unwrap();
    agent
        .update("ticket", own["id"].clone(), json!({"internal_note": "Still hidden", "priority": "high"}))
        .await
        .unwrap();
    assert_has(&reader.next().await.unwrap().1, json!({"action": "create", "after": {"subject": "Theirs"}}));
    assert_eq!(reader.next().await.unwrap().1["after"], json!({"priority": "high"}));

    assert_eq!(world.anonymous().get("events").await.status, 401);
    Refusal(customer.get("events?entity=integration").await.body).is(404, "Unknown entity");
    Refusal(customer.get("events?all_users=true").await.body).is(403, "Only an admin");
    Refusal(customer.get("events?after=7").await.body).is(422, "not the id of an event");
    world.admin.update("user", customer.id.clone(), json!({"disabled": true})).await.unwrap();
    assert_eq!(reader.next().await, None);
}

#[tokio::test]
async fn a_stream_shows_another_replicas_work_and_resumes_on_any() {
    let installation = Installation::new().await;
    let (first, second) = (installation.serve(), installation.serve());
    let mut reader = Reader::open(first.admin().request("GET events?entity=genre")).await;
    second.admin().create("artist", json!({"name": "Not asked for"})).await;
    second.admin().fill("genre", (0..500).map(|at| json!({"name": format!("Genre {at}")}))).await;
    for at in 0..500 {
        assert_eq!(reader.next().await.unwrap().1["after"]["name"], format!("Genre {at}"));
        if at == 100 {
            reader = Reader::open(
                second.admin().request("GET events?entity=genre").header("last-event-id", &reader.last_id),
            )
            .await;
        }
    }
    first.admin().ok("sales_report", json!({"year": 2021, "pause_ms": 250})).await;
    let mut progress = Vec::new();
    while let Some((name, run)) = reader.next().await.filter(|(_, run)| run["status"] != "completed") {
        assert_eq!(name, "run");
        progress.extend(run["progress"]["done"].as_u64());
    }
    assert!(progress.len() > 1 && progress.is_sorted(), "{progress:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_reader_that_stalls_is_dropped_and_no_stream_holds_up_a_stop() {
    let installation = Installation::new().await;
    let mut served = installation.start(&mut installation.command(&["serve", "--demo"]));
    let admin = served.admin();
    let (_stalled, tenant) =
        (Reader::open(admin.request("GET events")).await, admin.column("tenant", "id", json!({})).await[0].clone());
    // More than the buffers of both ends of a connection take.
    for _ in 0..8 {
        admin
            .fill(
                "ticket",
                (0..15).map(|_| json!({"tenant_id": tenant, "subject": "Long", "body": "x".repeat(250_000)})),
            )
            .await;
    }
    eventually("the reader to be dropped", async || served.log().contains("dropped a slow reader").then_some(())).await;
    drop(_stalled);

    let mut readers = Vec::new();
    for _ in 0..20 {
        readers.push(Reader::open(admin.request("GET events")).await);
    }
    assert_eq!(admin.get("events").await.status, 429);
    served.ask_to_stop();
    assert_eq!(readers[0].next().await, None);
    assert!(served.ends_well() && !served.log().contains("unanswered"));
}

#[tokio::test]
async fn streams_leave_half_of_the_connections_for_other_requests() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve"]).env("ONEFOLD_MAX_CONNECTIONS", "16"));
    let mut readers = Vec::new();
    for _ in 0..8 {
        readers.push(Reader::open(served.admin().request("GET events")).await);
    }
    assert_eq!(served.admin().get("events").await.status, 429);
    served.admin().create("genre", json!({"name": "Fado"})).await;
    assert_eq!(readers[0].next().await.unwrap().1["after"]["name"], "Fado");
}
