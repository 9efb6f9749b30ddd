//! Every surface is the same pipeline, and a new module needs no code on any.

use onefold::serde_json::Value as Json;

use crate::support::*;

const GENERIC: [&str; 11] = [
    "list_entities",
    "get_entity_meta",
    "list_records",
    "get_record",
    "create_record",
    "update_record",
    "delete_record",
    "restore_record",
    "get_audit",
    "bulk_delete_records",
    "list_services",
];

/// Each call as a tool, and as a REST request with its body.
fn script() -> Vec<(&'static str, Json, &'static str, Json)> {
    let (data, none) = (specimen(json!({"price": "1.50"})), Json::Null);
    let on = |mut arguments: Json| {
        arguments["entity"] = "specimen".into();
        arguments
    };
    let order = json!({"customer_id": 1, "lines": [{"track_id": 1, "quantity": 3}, {"track_id": 2}]});
    let bad_order = json!({"customer": 1, "lines": [{"track_id": "x", "quantity": 0}]});
    let bulk = json!({"filter": {"price": {"gt": 1}}, "expect": 1, "confirm": true});
    let batch = json!({"steps": [{"action": "restore", "entity": "specimen", "id": 1}]});
    vec![
        ("list_entities", json!({}), "GET entities", none.clone()),
        ("get_entity_meta", on(json!({})), "GET entities/specimen/-/meta", none.clone()),
        ("create_record", on(json!({"data": data})), "POST entities/specimen", data.clone()),
        ("create_record", on(json!({"data": {"txet": 1}})), "POST entities/specimen", json!({"txet": 1})),
        (
            "create_record",
            json!({"entity": "artist", "data": {"name": "A"}}),
            "POST entities/artist",
            json!({"name": "A"}),
        ),
        ("get_record", on(json!({"id": 1})), "GET entities/specimen/1", none.clone()),
        ("get_record", on(json!({"id": 9})), "GET entities/specimen/9", none.clone()),
        (
            "update_record",
            on(json!({"id": 1, "data": {"count": 2}, "dry_run": true})),
            "PATCH entities/specimen/1?dry_run=true",
            json!({"count": 2}),
        ),
        ("update_record", on(json!({"id": 1, "data": {"count": 3}})), "PATCH entities/specimen/1", json!({"count": 3})),
        (
            "update_record",
            on(json!({"id": 1, "data": {}, "version": 1})),
            "PATCH entities/specimen/1?version=1",
            json!({}),
        ),
        (
            "list_records",
            on(json!({"filter": {"count": 3}, "count": true})),
            "GET entities/specimen?filter[count]=3&count=true",
            none.clone(),
        ),
        ("list_records", on(json!({"limt": 1})), "GET entities/specimen?limt=1", none.clone()),
        (
            "aggregate_records",
            on(json!({"group_by": ["size"]})),
            "POST entities/specimen/-/aggregate",
            json!({"group_by": ["size"]}),
        ),
        ("delete_record", on(json!({"id": 1, "confirm": true})), "DELETE entities/specimen/1", none.clone()),
        ("restore_record", on(json!({"id": 1})), "POST entities/specimen/1/restore", none.clone()),
        ("restore_record", on(json!({"id": 1})), "POST entities/specimen/1/restore", none.clone()),
        ("bulk_delete_records", on(json!({"ids": [1]})), "POST entities/specimen/-/bulk-delete", json!({"ids": [1]})),
        ("bulk_delete_records", on(bulk.clone()), "POST entities/specimen/-/bulk-delete", bulk),
        ("apply_changes", batch.clone(), "POST changes", batch),
        ("place_order", order.clone(), "POST operations/place_order", order),
        ("place_order", bad_order.clone(), "POST operations/place_order", bad_order),
        ("get_audit", on(json!({"id": 1})), "GET audit?entity=specimen&id=1", none.clone()),
        ("get_audit", json!({"entity": "invoice_line"}), "GET audit?entity=invoice_line", none.clone()),
        ("get_guide", json!({"topic": "selling"}), "GET guides/selling", none.clone()),
        ("list_services", json!({}), "GET services", none),
    ]
}

#[tokio::test]
async fn rest_mcp_and_the_call_route_give_the_same_results_errors_and_audit() {
    let mut transcripts = Vec::new();
    for surface in ["rest", "mcp", "assistant"] {
        let world = World::with_demo().await;
        let user = world.user("sales", &["sales", "clerk"]).await;
        let mut transcript = Vec::new();
        for (tool, arguments, line, body) in script() {
            let answer = match surface {
                "rest" => user.rest(line, body).await.body,
                "mcp" => user.tool(tool, arguments).await.unwrap_or_else(|refusal| refusal.0),
                _ => {
                    user.rest("POST system/mcp/call", json!({"name": tool, "arguments": arguments.to_string()}))
                        .await
                        .body
                }
            };
            // Only REST has the REST-only operations.
            let answer = answer.to_string().replace("\"shortages\",", "").replace(",\"decline_invitation\"", "");
            let answer: Json = onefold::serde_json::from_str(&answer).unwrap();
            transcript.push(without(
                &answer,
                &[
                    "_change_id",
                    "change_id",
                    "at",
                    "created_at",
                    "updated_at",
                    "surface",
                    "is_agent",
                    "last_cursor",
                    "_web_url",
                ],
            ));
        }
        let statuses: Vec<_> = transcript.iter().filter_map(|answer| answer["status"].as_u64()).collect();
        assert_eq!(statuses, [422, 403, 404, 412, 422, 409, 422, 422], "{surface}");
        assert_has(&transcript[19], json!({"invoice_id": 4, "total": "3.96", "billing_country": "Norway"}));
        assert_eq!(pluck(&user.audit(json!({"entity": "specimen"})).await, "surface"), json!(vec![surface; 6]));
        transcripts.push(transcript);
    }
    for (at, call) in script().iter().enumerate() {
        // Over MCP only `detail` has an error's messages.
        let said_once = without(&transcripts[0][at], &["message"]);
        assert_eq!([&transcripts[1][at], &transcripts[2][at]], [&said_once, &transcripts[0][at]], "{}", call.2);
    }
}

#[tokio::test]
async fn a_new_module_works_through_every_generic_tool_and_leaves_their_listing_as_it_was() {
    assert!(
        GENERIC.iter().all(|tool| script().iter().any(|(called, ..)| called == tool)),
        "the script above uses the new module through each"
    );
    let (with, without) = (World::new().await, World::of(onefold_app::app()).await);
    let generic = async |world: &World| {
        let tools =
            world.admin.tools().await.into_iter().filter(|tool| GENERIC.iter().any(|name| tool["name"] == *name));
        tools.collect::<Json>().to_string()
    };
    let listing = generic(&with).await;
    assert_eq!(listing, generic(&without).await);
    assert_eq!(pluck(&with.admin.tools().await[..11], "name"), json!(GENERIC));
    assert!(listing.chars().count() <= 10_000, "{}", listing.chars().count());

    let builtin = without.admin.tools().await.into_iter().filter(|tool| {
        ["place_order", "refund_invoice", "merge_tickets", "sales_report"].iter().all(|own| tool["name"] != *own)
    });
    assert!(builtin.collect::<Json>().to_string().chars().count() <= 22_000);
    let modules =
        async |world: &World| pluck(&items(&world.admin.ok("list_services", json!({})).await["services"]), "name");
    assert_eq!(modules(&without).await, json!(["helpdesk", "store", "system", "tenancy"]));
    assert_eq!(
        modules(&with).await,
        json!(["helpdesk", "jobs", "lab", "projects", "shop", "store", "system", "tenancy"])
    );
}

#[tokio::test]
async fn the_assistant_gets_the_same_tools_as_function_definitions() {
    let world = World::new().await;
    let sales = world.user("sales", &["sales"]).await;
    let expected = sales.tools().await.into_iter().map(|tool| {
        let function =
            json!({"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]});
        json!({"type": "function", "function": function, "read_only": tool["annotations"]["readOnlyHint"]})
    });
    assert_eq!(sales.get("system/mcp/tools").await.body["tools"], expected.collect::<Json>());
    Refusal(sales.rest("POST system/mcp/call", json!({"name": "list_record"})).await.body)
        .is(404, "Did you mean `list_records`?");
}
