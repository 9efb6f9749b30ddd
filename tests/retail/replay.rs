//! Replays the reference actions of every task over MCP. It tests the server, and is no score of a model.

use std::collections::BTreeMap;

use onefold::serde_json::{self, Value as Json};

use super::oracle::{Oracle, address, cents};
use crate::support::*;

/// The shopper's records, in the oracle's form.
pub async fn state_of(api: &Api, user_id: &str) -> Json {
    let expand = ["payment_methods", "orders.items", "orders.payments"];
    let shopper = api.ok("get_record", json!({"entity": "shopper", "id": user_id, "expand": expand})).await;
    let mut state = json!({"address": address(&shopper), "balances": {}, "orders": {}});
    for method in items(&shopper["payment_methods"]) {
        state["balances"][method["id"].as_str().unwrap()] = json!(cents(&method["balance"]));
    }
    for order in items(&shopper["orders"]) {
        let item = |item: Json| json!({"id": item["variant_id"], "price": cents(&item["price"]), "returned": item["returned"], "replacement": item["replacement_id"]});
        let payment = |paid: Json| json!([paid["kind"], cents(&paid["amount"]), paid["method_id"]]);
        state["orders"][order["id"].as_str().unwrap()] = json!({
            "status": order["status"], "address": address(&order),
            "items": items(&order["items"]).into_iter().map(item).collect::<Json>(),
            "payments": items(&order["payments"]).into_iter().map(payment).collect::<Json>(),
            "reason": order["cancel_reason"], "method": order["settlement_method_id"], "difference": cents(&order["price_difference"]),
        });
    }
    state
}

/// The tool call for one of the benchmark's writes.
pub fn write_for(action: &str, given: &Json) -> Option<(&'static str, Json)> {
    let new_address = || without(given, &["order_id", "user_id"]);
    Some(match action {
        "modify_user_address" => {
            ("update_record", json!({"entity": "shopper", "id": given["user_id"], "data": new_address()}))
        }
        "modify_pending_order_address" => {
            ("update_record", json!({"entity": "order", "id": given["order_id"], "data": new_address()}))
        }
        "cancel_pending_order" => (
            "cancel_order",
            json!({"order_id": given["order_id"], "reason": given["reason"].as_str()?.replace(' ', "_")}),
        ),
        "modify_pending_order_payment" => ("change_payment", given.clone()),
        "modify_pending_order_items" => ("modify_items", given.clone()),
        "exchange_delivered_order_items" => ("exchange_items", given.clone()),
        "return_delivered_order_items" => ("return_items", given.clone()),
        _ => return None,
    })
}

/// What the server answers to one of the benchmark's reads, and what it should. Null stands for "not found".
async fn read(agent: &Api, (db, user, oracle): (&Json, &Json, &Oracle<'_>), action: &str, given: &Json) -> [Json; 2] {
    let get = async |entity: &str, id: &Json, expand: Json| match agent
        .tool("get_record", json!({"entity": entity, "id": id, "expand": expand}))
        .await
    {
        Ok(record) => Some(record),
        Err(refusal) => {
            refusal.is(404, "has the id");
            None
        }
    };
    let within = |all: &Json, id: &Json| all.get(id.as_str().unwrap()).cloned();
    match action {
        "find_user_id_by_email" | "find_user_id_by_name_zip" => {
            let known = json!({"email": user["email"], "first_name": user["name"]["first_name"], "last_name": user["name"]["last_name"], "zip": oracle.state["address"][5]});
            [
                agent.column("shopper", "id", given.clone()).await[0].clone(),
                json!(includes(&known, given).then_some(&user["user_id"])),
            ]
        }
        "get_user_details" => [state_of(agent, given["user_id"].as_str().unwrap()).await, oracle.state.clone()],
        "get_order_details" => [
            json!(
                get("order", &given["order_id"], json!(["items"]))
                    .await
                    .map(|order| json!([order["status"], pluck(&items(&order["items"]), "variant_id")]))
            ),
            json!(
                within(&oracle.state["orders"], &given["order_id"])
                    .map(|order| json!([order["status"], pluck(&items(&order["items"]), "id")]))
            ),
        ],
        "get_product_details" => [
            json!(
                get("product", &given["product_id"], json!(["variants"]))
                    .await
                    .map(|product| json!([product["name"], items(&product["variants"]).len()]))
            ),
            json!(
                within(&db["products"], &given["product_id"])
                    .map(|product| json!([product["name"], product["variants"].as_object().unwrap().len()]))
            ),
        ],
        "get_item_details" => [
            json!(
                get("variant", &given["item_id"], json!([]))
                    .await
                    .map(|variant| json!([variant["options"], cents(&variant["price"])]))
            ),
            json!(
                oracle
                    .variant(&given["item_id"])
                    .map(|(_, variant)| json!([variant["options"], cents(&variant["price"])]))
            ),
        ],
        other => panic!("no such action: {other}"),
    }
}

#[tokio::test]
#[ignore = "needs the benchmark's data: bash .ci/run retail"]
async fn every_task_ends_as_the_policy_says() {
    let folder =
        std::env::var("ONEFOLD_TEST_RETAIL").expect("ONEFOLD_TEST_RETAIL names a folder with db.json and tasks.json");
    let [db, tasks] = ["db", "tasks"]
        .map(|name| serde_json::from_slice::<Json>(&std::fs::read(format!("{folder}/{name}.json")).unwrap()).unwrap());
    let (world, mut counts) = (World::of(super::app()).await, BTreeMap::<_, usize>::new());
    super::load(&world, &db).await;
    for task in items(&tasks) {
        let actions = items(&task["evaluation_criteria"]["actions"]);
        let named = |action: &Json| {
            let given = &action["arguments"];
            given["user_id"]
                .as_str()
                .or_else(|| db["orders"][given["order_id"].as_str()?]["user_id"].as_str())
                .map(str::to_owned)
        };
        let user_id =
            actions.iter().find_map(named).or_else(|| db["users"].as_object()?.keys().next().cloned()).unwrap();
        let (user, mut oracle, mut changes) = (&db["users"][&user_id], Oracle::new(&db, &user_id), Vec::new());
        let shopper = world.app.user(user["email"].as_str().unwrap(), &[]).await.unwrap();
        let agent = Api::new(world.app.url(), Some(&shopper.agent().token("support", "delete").await.unwrap()));
        for action in &actions {
            let (name, given) = (action["name"].as_str().unwrap(), &action["arguments"]);
            let outcome = if let Some((tool, arguments)) = write_for(name, given) {
                let (before, is_allowed) = (oracle.state.clone(), oracle.act(name, given));
                match agent.tool(tool, arguments).await {
                    Ok(_) if is_allowed && oracle.state == before => "writes that change nothing",
                    Err(refusal) if is_allowed && refusal.0["code"] == "approval_required" => {
                        assert_eq!(state_of(&agent, &user_id).await, before);
                        world.app.approve(&shopper, refusal.0["proposal_id"].as_str().unwrap()).await.unwrap();
                        changes.push(agent.decision(&refusal.0).await["result"]["_change_id"].clone());
                        "writes approved and applied"
                    }
                    Err(refusal)
                        if !is_allowed && refusal.0["code"] != "approval_required" && refusal.status() < 500 =>
                    {
                        println!("task {}: {name} is refused: {}", task["id"], refusal.detail());
                        "writes refused"
                    }
                    other => panic!(
                        "task {}: {name} {given} gives {other:?}, and the policy's answer is {is_allowed}",
                        task["id"]
                    ),
                }
            } else if name == "transfer_to_human_agents" {
                assert_eq!(agent.create("handoff", given.clone()).await["summary"], given["summary"]);
                "handoffs"
            } else if name == "calculate" {
                "sums, which need no server"
            } else {
                let [answered, expected] = read(&agent, (&db, user, &oracle), name, given).await;
                assert_eq!(answered, expected, "task {}: {name} {given}", task["id"]);
                if expected.is_null() { "reads of what does not exist" } else { "reads" }
            };
            *counts.entry(outcome).or_default() += 1;
        }
        assert_eq!(state_of(&world.admin, &user_id).await, oracle.state, "task {}", task["id"]);
        if !changes.is_empty() {
            let undone = world.admin.rest("POST changes/undo", json!({"change_ids": changes, "confirm": true})).await;
            assert_eq!(undone.status, 200, "{}", undone.body);
            assert_eq!(state_of(&world.admin, &user_id).await, Oracle::new(&db, &user_id).state);
        }
        *counts.entry("tasks").or_default() += 1;
    }
    println!("{counts:#?}");
    assert_eq!(counts["tasks"], 114);
}
