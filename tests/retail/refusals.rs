//! A call that breaks a condition of the policy is refused, and is not even proposed.

use onefold::serde_json::Value as Json;

use super::{
    oracle::{ADDRESS, Oracle},
    replay::{state_of, write_for},
};
use crate::support::*;

fn address(line: &str) -> Json {
    Json::Object(ADDRESS.iter().map(|part| (part.to_string(), line.into())).collect())
}

/// Two shoppers, and orders named after their states. `ann` has paid 20.00 for a small shirt with her card each time.
fn made_up_db() -> Json {
    let variant = |id: &str, price: f64, available: bool| json!({"item_id": id, "options": {}, "available": available, "price": price});
    let variants = json!({"small": variant("small", 20.0, true), "large": variant("large", 30.0, true), "gone": variant("gone", 20.0, false)});
    let method = |id: &str, source: &str| json!({"id": id, "source": source});
    let user = |id: &str, methods: Json| {
        let name = json!({"first_name": id, "last_name": "Example"});
        json!({"user_id": id, "name": name, "email": format!("{id}@example.com"), "address": address("Home"), "payment_methods": methods})
    };
    let methods = json!({"card": method("card", "credit_card"), "paypal": method("paypal", "paypal"), "gift": {"id": "gift", "source": "gift_card", "balance": 5}});
    let mut db = json!({
        "products": {
            "shirt": {"product_id": "shirt", "name": "Shirt", "variants": variants},
            "shoe": {"product_id": "shoe", "name": "Shoe", "variants": {"left": variant("left", 20.0, true)}},
        },
        "users": {"ann": user("ann", methods), "bo": user("bo", json!({"other": method("other", "paypal")}))},
        "orders": {},
    });
    let own =
        ["pending", "processed", "delivered", "cancelled", "items_modified", "return_requested", "exchange_requested"];
    for (id, status, user, method) in
        own.map(|status| (status, status, "ann", "card")).into_iter().chain([("foreign", "pending", "bo", "other")])
    {
        db["orders"][id] = json!({
            "order_id": id, "user_id": user, "status": status, "address": address("Home"), "fulfillments": [],
            "items": [{"item_id": "small", "price": 20}],
            "payment_history": [{"transaction_type": "payment", "amount": 20, "payment_method_id": method}],
        });
    }
    db
}

#[tokio::test]
async fn a_call_that_breaks_the_policy_is_refused() {
    let (world, db) = (World::of(super::app()).await, made_up_db());
    super::load(&world, &db).await;
    let (agent, oracle) = (world.agent("ann", &[]).await, Oracle::new(&db, "ann"));
    let mut moving = address("Elsewhere");
    moving["order_id"] = "pending".into();
    let swap = |order: &str| json!({"order_id": order, "item_ids": ["small"], "new_item_ids": ["large"], "payment_method_id": "card"});
    let bad_swaps = [
        json!({"item_ids": ["large"], "new_item_ids": ["small"]}),
        json!({"item_ids": ["small", "small"], "new_item_ids": ["large", "large"]}),
        json!({"item_ids": [], "new_item_ids": []}),
        json!({"new_item_ids": ["large", "large"]}),
        json!({"new_item_ids": ["left"]}),
        json!({"new_item_ids": ["gone"]}),
        json!({"new_item_ids": ["small"]}),
        json!({"payment_method_id": "gift"}),
        json!({"payment_method_id": "other"}),
    ];
    let paying =
        |methods: &[&str]| methods.iter().map(|method| json!({"payment_method_id": method})).collect::<Vec<_>>();
    // Each is a call that the policy allows, with the ways to break it beside naming another order.
    let cases = [
        (
            "cancel_pending_order",
            json!({"order_id": "pending", "reason": "no longer needed"}),
            vec![json!({"reason": "too dear"})],
        ),
        ("modify_pending_order_address", moving, vec![]),
        (
            "modify_pending_order_payment",
            json!({"order_id": "pending", "payment_method_id": "paypal"}),
            paying(&["card", "gift", "other"]),
        ),
        ("modify_pending_order_items", swap("pending"), bad_swaps.to_vec()),
        ("exchange_delivered_order_items", swap("delivered"), bad_swaps.to_vec()),
        (
            "return_delivered_order_items",
            json!({"order_id": "delivered", "item_ids": ["small"], "payment_method_id": "gift"}),
            [
                paying(&["paypal", "other"]),
                vec![json!({"item_ids": ["large"]}), json!({"item_ids": ["small", "small"]})],
            ]
            .concat(),
        ),
    ];
    let mut forbidden = Vec::new();
    for (action, allowed, breaks) in cases {
        assert!(oracle.clone().act(action, &allowed));
        let (tool, arguments) = write_for(action, &allowed).unwrap();
        agent.propose(tool, arguments).await;
        let other_orders = db["orders"].as_object().unwrap().keys().filter(|id| allowed["order_id"] != **id);
        for difference in other_orders.map(|id| json!({"order_id": id})).chain(breaks) {
            let mut broken = allowed.clone();
            broken.as_object_mut().unwrap().extend(difference.as_object().unwrap().clone());
            assert!(!oracle.clone().act(action, &broken), "{action} {broken}");
            forbidden.extend(write_for(action, &broken));
        }
    }
    let update =
        |entity: &str, id: Json, data: Json| ("update_record", json!({"entity": entity, "id": id, "data": data}));
    forbidden.extend([
        ("get_record", json!({"entity": "shopper", "id": "bo"})),
        ("get_record", json!({"entity": "order", "id": "foreign"})),
        update("shopper", json!("bo"), address("Elsewhere")),
        update("shopper", json!("ann"), json!({"email": "new@example.com"})),
        update("payment_method", json!("gift"), json!({"balance": 500})),
        update("order_item", json!(1), json!({"price": 1})),
        update("order", json!("pending"), json!({"status": "cancelled"})),
        update("order", json!("pending"), json!({"price_difference": -5})),
        ("update_record", json!({"entity": "order", "id": "pending", "transition": "cancel"})),
    ]);
    assert_eq!(forbidden.len(), 77);
    for (tool, arguments) in forbidden {
        let refusal = agent.refused(tool, arguments.clone()).await;
        assert!(
            refusal.0["code"] != "approval_required" && refusal.status() < 500,
            "{tool} {arguments}: {}",
            refusal.0
        );
    }
    assert_eq!(state_of(&world.admin, "ann").await, oracle.state);
}
