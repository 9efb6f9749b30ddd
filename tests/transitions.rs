//! State machines, and the helpdesk's own operation.

use onefold::serde_json::Value as Json;

use crate::support::*;

#[tokio::test]
async fn a_state_changes_only_by_a_transition_that_is_open_to_the_caller() {
    let world = World::with_demo().await;
    let (customer, agent) = (world.user("customer", &[]).await, world.user("agent", &[]).await);
    customer
        .refused("create_record", json!({"entity": "ticket", "data": {"subject": "s", "status": "closed"}}))
        .await
        .is(422, "Starts as \"open\"");
    let id = customer.create("ticket", json!({"subject": "s", "status": "open"})).await["id"].clone();
    let go = |name: &str| json!({"entity": "ticket", "id": id, "transition": name});

    let moves = "It is now open. Transitions open to you: wait (to pending), resolve (to resolved), close (to closed).";
    world.admin.update("ticket", id.clone(), json!({"status": "resolved"})).await.unwrap_err().is(409, moves);
    agent.refused("update_record", go("reopen")).await.is(409, moves);
    agent.refused("update_record", go("resolv")).await.is(422, "Did you mean `resolve`?");
    customer.refused("update_record", go("resolve")).await.is(403, "Transitions open to you: close (to closed).");

    // A transition needs no right to update, but data beside it does.
    let close = format!("POST entities/ticket/{}/transitions/close", id.as_str().unwrap());
    assert_eq!(customer.rest(&close, json!({"subject": "t"})).await.status, 403);
    assert_eq!(customer.rest(&close, Json::Null).await.body["status"], "closed");
    let reopened = agent
        .ok(
            "update_record",
            json!({"entity": "ticket", "id": id, "transition": "reopen", "data": {"priority": "high"}}),
        )
        .await;
    assert_has(&reopened, json!({"status": "open", "priority": "high", "version": 3}));

    let meta = customer.ok("get_entity_meta", json!({"entity": "ticket"})).await;
    assert_eq!(pluck(&items(&meta["transitions"]), "name"), json!(["close", "reopen"]));
    assert_eq!(
        pluck(&agent.audit(json!({"entity": "ticket", "id": id})).await, "transition"),
        json!([null, "close", "reopen"])
    );

    // Each transition says who may undo it.
    agent.undo(&[&reopened]).await.unwrap_err().is(403, "`reopen`");
    let resolved = agent.ok("update_record", go("resolve")).await;
    agent.undo(&[&resolved]).await.unwrap();
    assert_eq!(agent.read("ticket", id).await["status"], "open");
}

#[tokio::test]
async fn merging_tickets_moves_the_comments_and_can_be_undone() {
    let world = World::with_demo().await;
    let (customer, agent) = (world.user("customer", &[]).await, world.user("agent", &[]).await);
    let source = agent.create("ticket", json!({"subject": "Same fault"})).await["id"].clone();
    agent.create("comment", json!({"ticket_id": source, "body": "From someone else"})).await;
    let target = customer.column("ticket", "id", json!({})).await[2].clone();
    let bodies = async |api: &Api| api.column("comment", "body", json!({"ticket_id": target})).await;

    let mut merge = json!({"source_id": source, "target_id": target});
    agent.refused("merge_tickets", merge.clone()).await.is(422, "delete 1 ticket record");
    merge["confirm"] = true.into();
    assert_eq!(customer.rest("POST operations/merge_tickets", merge.clone()).await.status, 403);
    let merged = agent.ok("merge_tickets", merge).await;
    assert_eq!(
        [bodies(&agent).await, bodies(&customer).await],
        [json!(["From someone else", "Merged from: Same fault"]), json!([])]
    );
    assert_eq!(agent.count("ticket").await, 3);

    agent.undo(&[&merged]).await.unwrap();
    assert_eq!([agent.count("ticket").await, bodies(&agent).await], [json!(4), json!([])]);
}
