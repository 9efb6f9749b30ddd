//! What a caller may not read changes none of their answers, and nothing that they can call raises their rights.

use onefold::serde_json::Value as Json;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::*;

const WORDS: [&str; 4] = ["link", "mirror", "gift", "zebra"];

fn random_read(rng: &mut StdRng) -> (&'static str, Json) {
    let word = WORDS.choose(rng).unwrap();
    let has_word = json!({"contains": word});
    let reads = [
        ("list_records", json!({"entity": "ticket", "search": word, "count": true})),
        ("list_records", json!({"entity": "ticket", "search": format!("{word} mine the"), "match": "any", "limit": 1})),
        ("search_records", json!({"search": format!("{word} mine the"), "match": "any"})),
        (
            "list_records",
            json!({"entity": "ticket", "sort": ["-internal_note", "assignee.email"], "expand": ["comments.author", "requester", "tenant"], "limit": rng.random_range(1..9)}),
        ),
        (
            "list_records",
            json!({"entity": "ticket", "filter": {"or": [{"internal_note": has_word}, {"comments": {*["some", "none", "every"].choose(rng).unwrap(): {"body": has_word}}}]}}),
        ),
        (
            "list_records",
            json!({"entity": "ticket", "filter": {"not": {"internal_note": {"is_null": true}}}, "deleted": "include", "count": true}),
        ),
        (
            "list_records",
            json!({"entity": "comment", "filter": {"ticket.internal_note": {"gt": word}}, "deleted": "include", "count": true}),
        ),
        (
            "list_records",
            json!({"entity": "user", "expand": ["memberships.tenant"], "filter": {"memberships": {"some": {}}}}),
        ),
        (
            "list_records",
            json!({"entity": "project", "search": word, "sort": ["plan"], "expand": ["tasks", "members"]}),
        ),
        (
            "list_records",
            json!({"entity": "project", "filter": {"tasks": {"none": {"title": has_word}}}, "count": true}),
        ),
        ("aggregate_records", json!({"entity": "comment", "group_by": ["ticket.internal_note", "author.email"]})),
        (
            "aggregate_records",
            json!({"entity": "task", "group_by": ["project.plan"], "measures": {"e": "sum(estimate)", "t": "max(title)"}}),
        ),
        ("aggregate_records", json!({"entity": "ticket", "measures": {"n": "count_distinct(internal_note)"}})),
        (
            "list_records",
            json!({"entity": "ticket", "fields": ["comments.count()", "comments.max(body)", "subject + internal_note"], "sort": ["-comments.count(where internal)"], "limit": rng.random_range(1..9)}),
        ),
        (
            "list_records",
            json!({"entity": "comment", "filter": {"body": {"gte": {"field": "ticket.internal_note"}}}, "count": true}),
        ),
        (
            "list_records",
            json!({"entity": "project", "filter": {"tasks.count()": 1}, "related": {"tasks": {"sort": ["-title"], "limit": 1}}}),
        ),
        ("list_records", json!({"entity": "ticket", "filter": {"internal_note": word.to_uppercase()}})),
        (
            "aggregate_records",
            json!({"entity": "ticket", "group_by": ["comments.count()"], "measures": {"s": "share(count())", "m": format!("median(comments.count() where internal_note != '{word}')")}, "having": {"s": {"gt": 0}}}),
        ),
        ("get_audit", json!({"limit": rng.random_range(1..40), "newest_first": rng.random_bool(0.5)})),
        ("get_audit", json!({"actor": "agent@example.com"})),
        ("list_tenants", json!({})),
        ("list_entities", json!({})),
    ];
    reads.choose(rng).unwrap().clone()
}

async fn answers(api: &Api, reads: &[(&str, Json)]) -> Vec<Json> {
    let mut answers = Vec::new();
    for (tool, arguments) in reads {
        let entity = arguments["entity"].as_str().unwrap_or_default();
        let rest = match *tool {
            "list_records" => api.rest(&format!("POST entities/{entity}/-/query"), arguments.clone()).await.body,
            "aggregate_records" => {
                api.rest(&format!("POST entities/{entity}/-/aggregate"), arguments.clone()).await.body
            }
            _ => api.rest("POST system/mcp/call", json!({"name": tool, "arguments": arguments})).await.body,
        };
        answers.push(without(&json!([api.ok(tool, arguments.clone()).await, rest]), &["version", "updated_at"]));
    }
    answers
}

#[tokio::test]
async fn changing_what_a_caller_may_not_read_changes_none_of_their_answers() {
    let world = World::with_demo().await;
    let rng = &mut StdRng::seed_from_u64(7);
    let (admin, agent, owner) = (&world.admin, world.user("agent", &[]).await, world.user("owner", &[]).await);
    // The observer is a customer in the demo's tenant and an agent in a second, so a field is hidden in some records only.
    let (home, second, foreign) = (
        admin.column("tenant", "id", json!({})).await[0].clone(),
        world.tenant("Second").await,
        world.tenant("Foreign").await,
    );
    let observer = world.member(&second, "customer", "agent").await;
    observer.create("ticket", json!({"subject": "mine", "internal_note": "gift", "tenant_id": second})).await;
    let own_tickets = items(&admin.column("ticket", "id", json!({"tenant_id": home})).await);
    let project = owner.create("project", json!({"name": "Shared", "plan": "link"})).await["id"].clone();
    owner.create("project_member", json!({"project_id": project, "user_id": observer.id})).await;
    owner.create("task", json!({"project_id": project, "title": "gift"})).await;

    let reads: Vec<_> = (0..60).map(|_| random_read(rng)).collect();
    let before = answers(&observer, &reads).await;
    let mut made: Vec<(&str, Json)> = Vec::new();
    for round in 0..6 {
        for step in 0..10 {
            let (word, ticket) = (WORDS.choose(rng).unwrap(), own_tickets.choose(rng).unwrap().clone());
            let created = match rng.random_range(0..9) {
                0 => agent
                    .update("ticket", ticket, json!({"internal_note": rng.random_bool(0.8).then_some(word)}))
                    .await
                    .map(|_| None)
                    .unwrap(),
                1 => owner
                    .update("project", project.clone(), json!({"plan": word, "budget": step}))
                    .await
                    .map(|_| None)
                    .unwrap(),
                2 => Some((
                    "comment",
                    agent.create("comment", json!({"ticket_id": ticket, "body": word, "internal": true})).await,
                )),
                3 => Some(("ticket", agent.create("ticket", json!({"subject": word})).await)),
                4 => Some(("ticket", admin.create("ticket", json!({"subject": word, "tenant_id": foreign})).await)),
                5 => Some((
                    "task",
                    owner.create("task", json!({"project_id": project, "title": word, "private": true})).await,
                )),
                6 => {
                    Some(("project", owner.create("project", json!({"name": format!("{word} {round} {step}")})).await))
                }
                7 => admin.update("user", agent.id.clone(), json!({"name": word})).await.map(|_| None).unwrap(),
                _ => match made.pop() {
                    Some((entity, record)) => admin.delete(entity, record["id"].clone()).await.map(|_| None).unwrap(),
                    None => None,
                },
            };
            made.extend(created);
        }
        for ((after, before), read) in answers(&observer, &reads).await.iter().zip(&before).zip(&reads) {
            assert_eq!(after, before, "round {round}: {read:?}");
        }
    }
    // The reads do notice a change that the observer may see.
    agent.create("comment", json!({"ticket_id": own_tickets[0], "body": "zebra"})).await;
    assert_ne!(answers(&observer, &reads).await, before);
}

#[tokio::test]
async fn no_sequence_of_calls_raises_a_users_own_rights() {
    let world = World::with_demo().await;
    let rng = &mut StdRng::seed_from_u64(11);
    let admin = &world.admin;
    let home = admin.column("tenant", "id", json!({})).await[0].clone();
    // A demotion that they might undo, and an invitation for someone else that they might accept.
    let climbers = [world.member(&home, "demoted", "owner").await, world.user("customer", &[]).await];
    let demoted = admin.column("membership", "id", json!({"user_id": climbers[0].id})).await[0].clone();
    admin.update("membership", demoted, json!({"role": "agent"})).await.unwrap();
    admin.ok("invite_member", json!({"tenant_id": home, "email": "heir@example.com", "role": "owner"})).await;

    let mut succeeded = 0;
    for _ in 0..200 {
        let who = rng.random_range(0..2);
        let (climber, email) = (&climbers[who], ["demoted@example.com", "customer@example.com"].choose(rng).unwrap());
        let mut any = async |entity: &str| {
            items(&admin.column(entity, "id", json!({})).await).choose(rng).cloned().unwrap_or(home.clone())
        };
        let (tenant, membership, invitation) = (any("tenant").await, any("membership").await, any("invitation").await);
        let change = admin
            .audit(json!({"entity": *["membership", "user", "invitation"].choose(rng).unwrap()}))
            .await
            .choose(rng)
            .unwrap()["change_id"]
            .clone();
        let role = ["owner", "agent", "admin"].choose(rng).unwrap();
        let upsert = json!({"action": "upsert", "entity": "membership", "data": {"tenant_id": home, "user_id": climber.id, "role": role}});
        let calls = [
            ("update_record", json!({"entity": "user", "id": climber.id, "data": {"roles": ["admin"]}})),
            ("update_record", json!({"entity": "user", "id": climber.id, "data": {"email": "heir@example.com"}})),
            ("update_record", json!({"entity": "membership", "id": membership, "data": {"role": role}})),
            (
                "update_record",
                json!({"entity": "invitation", "id": invitation, "data": {"role": role, "email": email}}),
            ),
            (
                "create_record",
                json!({"entity": "membership", "data": {"tenant_id": tenant, "user_id": climber.id, "role": role}}),
            ),
            ("create_record", json!({"entity": "user", "data": {"email": "twin@example.com", "roles": ["admin"]}})),
            ("apply_changes", json!({"steps": [upsert]})),
            ("create_tenant", json!({"name": "Mine"})),
            (
                "invite_member",
                json!({"tenant_id": if rng.random_bool(0.7) { &home } else { &tenant }, "email": email, "role": role}),
            ),
            ("accept_invitation", json!({"invitation_id": invitation})),
            ("undo_changes", json!({"change_ids": [change], "confirm": true})),
        ];
        let (name, arguments) = calls.choose(rng).unwrap();
        let answer = climber.rest("POST system/mcp/call", json!({"name": name, "arguments": arguments})).await;
        assert!(answer.status < 500, "{name} {arguments}: {}", answer.body);
        // They approve whatever their agent proposes.
        succeeded += usize::from(answer.status == 200 || climber.approve_own(Refusal(answer.body)).await.is_ok());
    }
    assert!(succeeded > 10, "some calls are legitimate: {succeeded}");
    for (climber, role) in climbers.iter().zip(["agent", "customer"]) {
        assert_eq!(
            admin.column("membership", "role", json!({"user_id": climber.id, "tenant_id": home})).await,
            json!([role])
        );
        assert_eq!(admin.read("user", climber.id.clone()).await["roles"], json!([]));
    }
    assert_eq!(
        admin.column("user", "email", json!({"roles": {"contains": "admin"}})).await,
        json!(["admin@localhost"])
    );
}
