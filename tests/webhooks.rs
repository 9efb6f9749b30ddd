//! Webhooks, to receivers on loopback that check each signature with the specification's own library.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use onefold::{
    axum::{
        self, Router,
        body::Bytes,
        http::{HeaderMap, StatusCode},
        response::IntoResponse,
        routing::post,
    },
    chrono::TimeDelta,
    serde_json::{self, Value as Json},
};

use crate::support::{files::eventually, process::Installation, *};

#[derive(Default)]
struct Received {
    requests: Vec<(HeaderMap, Bytes)>,
    /// The next answers, each with a header. After them it answers 200.
    answers: VecDeque<(u16, &'static str, &'static str)>,
}

struct Receiver {
    url: String,
    received: Arc<Mutex<Received>>,
    /// The webhook's path in the API, and its secret.
    path: String,
    secret: String,
}

impl Receiver {
    /// `/hang` never answers.
    async fn listening() -> Self {
        let (listener, received) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Received>>::default());
        let (url, shared) = (format!("http://{}/in", listener.local_addr().unwrap()), received.clone());
        let take = move |headers, body| async move {
            let mut received = shared.lock().unwrap();
            received.requests.push((headers, body));
            let (status, name, value) = received.answers.pop_front().unwrap_or((200, "server", "test"));
            (StatusCode::from_u16(status).unwrap(), [(name, value)], "noted").into_response()
        };
        let routes = Router::new().route("/in", post(take)).route("/hang", post(std::future::pending::<()>));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, received, path: String::new(), secret: String::new() }
    }

    async fn subscribed(api: &Api, mut terms: Json) -> Self {
        let receiver = Self::listening().await;
        terms["url"] = receiver.url.clone().into();
        let made = api.rest("POST system/webhooks", terms).await;
        let path = format!("system/webhooks/{}", made.body["id"].as_str().unwrap_or_else(|| panic!("{}", made.body)));
        Self {
            secret: api.get(&format!("{path}/secret")).await.body["secret"].as_str().unwrap().into(),
            path,
            ..receiver
        }
    }

    fn will_answer(&self, answers: &[(u16, &'static str, &'static str)]) {
        self.received.lock().unwrap().answers = answers.iter().copied().collect();
    }

    /// Those since the last call, each with its `id`.
    fn events(&self) -> Vec<Json> {
        let requests = std::mem::take(&mut self.received.lock().unwrap().requests);
        let checked = requests.into_iter().map(|(headers, body)| {
            standardwebhooks::Webhook::new(&self.secret).unwrap().verify(&body, &headers).unwrap();
            let mut event: Json = serde_json::from_slice(&body).unwrap();
            event["id"] = headers["webhook-id"].to_str().unwrap().into();
            event
        });
        checked.collect()
    }
}

fn names(events: &[Json]) -> Json {
    events.iter().map(|event| event["data"]["record"]["name"].clone()).collect()
}

#[tokio::test]
async fn an_owner_is_told_of_their_own_tenants_changes_that_pass_the_filter() {
    let world = World::with_demo().await;
    let (owner, agent, other) =
        (world.user("owner", &[]).await, world.user("agent", &[]).await, world.tenant("Other").await);
    let stranger = world.member(&other, "stranger", "owner").await;
    let urgent = Receiver::subscribed(&owner, json!({"entities": ["ticket"], "filter": {"priority": "urgent"}})).await;
    let keys =
        Receiver::subscribed(&owner, json!({"entities": ["integration"], "actions": ["create", "delete"]})).await;

    stranger.create("ticket", json!({"subject": "Theirs", "priority": "urgent"})).await;
    agent
        .ok(
            "create_record",
            json!({"entity": "ticket", "data": {"subject": "Dry", "priority": "urgent"}, "dry_run": true}),
        )
        .await;
    let step = |data| json!({"action": "update", "entity": "ticket", "id": {"from_step": "new.id"}, "data": data});
    let create =
        json!({"action": "create", "entity": "ticket", "data": {"subject": "A", "priority": "urgent"}, "as": "new"});
    agent
        .ok(
            "apply_changes",
            json!({"steps": [create, step(json!({"subject": "B"})), step(json!({"priority": "low", "body": "x"}))]}),
        )
        .await;
    let chat =
        owner.create("integration", json!({"name": "Pager", "url": "https://example.com", "api_key": "hush"})).await;
    owner.update("integration", chat["id"].clone(), json!({"name": "Beeper"})).await.unwrap();
    owner.delete("integration", chat["id"].clone()).await.unwrap();
    world.app.settle().await.unwrap();
    let update = json!({"before": {"subject": "A"}, "record": {"subject": "B", "priority": "urgent", "body": null, "version": 2}});
    assert_has(
        &json!(urgent.events()),
        json!([{"type": "ticket.create", "data": {"record": {"subject": "A"}}}, {"type": "ticket.update", "data": update}]),
    );
    let events = keys.events();
    assert!(names(&events) == json!(["Pager", "Beeper"]) && !json!(events).to_string().contains("hush"), "{events:?}");

    for (api, status) in [(&stranger, 404), (&agent, 404), (&world.user("customer", &[]).await, 403)] {
        assert_eq!(api.get(&format!("{}/secret", urgent.path)).await.status, status);
    }
    for (api, terms, saying) in [
        (&agent, json!({"entities": ["ticket"]}), "Only an admin"),
        (&owner, json!({"entities": ["ticket"], "tenant_id": other}), "Only an admin"),
        (&owner, json!({"entities": ["user"]}), "in no tenant"),
        (&owner, json!({"entities": ["ticket"], "filter": {"colour": 1}}), "colour"),
    ] {
        let mut terms = terms;
        terms["url"] = urgent.url.clone().into();
        assert!(
            api.rest("POST system/webhooks", terms).await.body["detail"].as_str().unwrap().contains(saying),
            "{saying}"
        );
    }
}

#[tokio::test]
async fn a_delivery_is_tried_again_under_its_id_and_holds_up_only_its_own_record() {
    let world = World::new().await;
    let (admin, app) = (&world.admin, &world.app);
    let receiver = Receiver::subscribed(admin, json!({"entities": ["artist"]})).await;
    receiver.will_answer(&[(503, "server", "test"), (200, "server", "test"), (429, "retry-after", "7200")]);
    admin.create("artist", json!({"name": "A"})).await;
    admin.update("artist", 1, json!({"name": "B"})).await.unwrap();
    let first = eventually("an attempt", async || receiver.events().pop()).await;
    admin.create("artist", json!({"name": "Other"})).await;
    app.advance(TimeDelta::seconds(6)).await.unwrap();
    assert_eq!(receiver.events().len(), 2);
    admin.create("artist", json!({"name": "Third"})).await;
    app.advance(TimeDelta::hours(1)).await.unwrap();
    assert_eq!(receiver.events().len(), 0);
    app.advance(TimeDelta::hours(1)).await.unwrap();
    let mut events = receiver.events();
    events.retain(|event| event["data"]["id"] == "1");
    assert_eq!((names(&events), &events[0]), (json!(["A", "B"]), &first));

    receiver.will_answer(&[(500, "server", "test"); 9]);
    admin.delete("artist", 2).await.unwrap();
    for _ in 0..8 {
        app.advance(TimeDelta::hours(14)).await.unwrap();
    }
    let failed = &admin.get(&format!("{}/deliveries?status=failed", receiver.path)).await.body["deliveries"][0];
    assert_eq!(
        (receiver.events().len(), &failed["attempts"][8]["answer"]),
        (9, &json!("500 Internal Server Error noted"))
    );
    assert_eq!(
        admin
            .rest(&format!("POST {}/deliveries/{}", receiver.path, failed["id"].as_str().unwrap()), json!({}))
            .await
            .status,
        200
    );
    app.settle().await.unwrap();
    assert_has(&json!(receiver.events()), json!([{"id": failed["id"], "type": "artist.delete"}]));
}

#[tokio::test]
async fn events_wait_out_a_pause_and_whoever_knows_a_record_hears_of_its_end() {
    let world = World::with_demo().await;
    let (owner, settle) = (world.user("owner", &[]).await, async || world.app.settle().await.unwrap());
    let receiver =
        Receiver::subscribed(&owner, json!({"entities": ["comment"], "filter": {"internal": true}, "paused": true}))
            .await;
    let ticket = owner.create("ticket", json!({"subject": "A"})).await["id"].clone();
    let comment = owner.create("comment", json!({"ticket_id": ticket, "body": "B", "internal": true})).await;
    settle().await;
    assert_eq!(receiver.events().len(), 0);
    owner.rest(&format!("PATCH {}", receiver.path), json!({"paused": false})).await;
    settle().await;
    owner.delete("ticket", ticket.clone()).await.unwrap();
    settle().await;
    world.admin.ok("delete_record", json!({"entity": "ticket", "id": ticket, "purge": true, "confirm": true})).await;
    settle().await;
    let purge = json!({"type": "comment.delete", "data": {"id": comment["id"], "purged": true}});
    assert_has(&json!(receiver.events()), json!([{"type": "comment.create"}, {"type": "comment.delete"}, purge]));
}

#[tokio::test]
async fn a_dead_endpoint_delays_no_other() {
    let world = World::new().await;
    let live = Receiver::subscribed(&world.admin, json!({"entities": ["artist"]})).await;
    let dead = world
        .admin
        .rest("POST system/webhooks", json!({"url": live.url.replace("/in", "/hang"), "entities": ["artist"]}))
        .await
        .body;
    world.admin.fill("artist", (0..40).map(|at| json!({"name": format!("No. {at}")}))).await;
    eventually("every event", async || (live.received.lock().unwrap().requests.len() == 40).then_some(())).await;
    let tried = world.admin.get(&format!("system/webhooks/{}/deliveries", dead["id"].as_str().unwrap())).await.body;
    assert_eq!(tried["deliveries"], json!([]), "the first attempts have yet to time out");
}

#[tokio::test]
async fn nothing_goes_out_once_the_subscriber_has_lost_the_role() {
    let world = World::with_demo().await;
    let (owner, agent) = (world.user("owner", &[]).await, world.user("agent", &[]).await);
    let receiver = Receiver::subscribed(&owner, json!({"entities": ["ticket"]})).await;
    for (user, role) in [(&agent, "owner"), (&owner, "agent")] {
        let membership = world.admin.column("membership", "id", json!({"user_id": user.id})).await;
        world.admin.update("membership", membership[0].clone(), json!({"role": role})).await.unwrap();
    }
    agent.create("ticket", json!({"subject": "Private"})).await;
    world.app.settle().await.unwrap();
    assert_eq!(receiver.events().len(), 0);
    assert!(
        agent.get("system/webhooks").await.body["webhooks"][1]["paused"].as_str().unwrap().contains("lost the role")
    );
}

#[tokio::test]
async fn an_agents_subscription_waits_for_approval_and_it_gets_no_secret() {
    let (world, receiver) = (World::new().await, Receiver::listening().await);
    let agent = Api::new(world.app.url(), Some(&world.app.admin().agent().token("helper", "delete").await.unwrap()));
    let answer = agent.rest("POST system/webhooks", json!({"url": receiver.url, "entities": ["artist"]})).await.body;
    assert_eq!(
        (&answer["code"], &agent.get("system/webhooks").await.body["webhooks"]),
        (&json!("approval_required"), &json!([]))
    );
    world.app.approve(&world.app.admin(), answer["proposal_id"].as_str().unwrap()).await.unwrap();
    let id = agent.get("system/webhooks").await.body["webhooks"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(agent.get(&format!("system/webhooks/{id}/secret")).await.status, 403);
}

#[tokio::test]
async fn private_addresses_and_redirects_need_the_operators_word() {
    let (installation, receiver) = (Installation::new().await, Receiver::listening().await);
    let last_answer = async |admin: &Api, path: &str| {
        admin.create("artist", json!({"name": "A"})).await;
        let answer = async || {
            admin.get(&format!("{path}/deliveries")).await.body["deliveries"][0]["attempts"][0]["answer"]
                .as_str()
                .map(str::to_owned)
        };
        eventually("an attempt", answer).await
    };
    let served = installation.serve();
    let subscribe = async |url: String| {
        served.admin().rest("POST system/webhooks", json!({"url": url, "entities": ["artist"]})).await
    };
    let secure = receiver.url.replace("http:", "https:");
    for url in [
        receiver.url.clone(),
        secure.clone(),
        secure.replace("127.0.0.1", "0x7f.1"),
        receiver.url.replace("127.0.0.1", "localhost"),
    ] {
        assert_eq!(subscribe(url).await.status, 422);
    }
    let named = subscribe(secure.replace("127.0.0.1", "localhost")).await.body;
    let answer = last_answer(&served.admin(), &format!("system/webhooks/{}", named["id"].as_str().unwrap())).await;
    assert!(answer.contains("no public address"), "{answer}");
    drop(served);
    for (follows, expected) in [("false", "307"), ("true", "200")] {
        let settings = [("ONEFOLD_WEBHOOK_PRIVATE_HOSTS", "127.0.0.1"), ("ONEFOLD_WEBHOOK_REDIRECTS", follows)];
        let served = installation.start(installation.command(&["serve"]).envs(settings));
        let moved = Receiver::subscribed(&served.admin(), json!({"entities": ["artist"]})).await;
        moved.will_answer(&[(307, "location", "/in")]);
        assert!(last_answer(&served.admin(), &moved.path).await.starts_with(expected));
    }
}
