//! The retail domain of tau2-bench (Sierra Research, MIT licence) as an application. A shopper's agent acts for them
//! alone, and the shopper approves each change.

mod oracle;
mod refusals;
mod replay;
mod shop;

use onefold::{App, serde_json::Value as Json};

use crate::support::*;

fn app() -> App {
    App::new("retail", "1.0.0").modules_in(module_path!())
}

/// Imports data in the form of the benchmark's `db.json`.
async fn load(world: &World, db: &Json) {
    let values = |map: &Json| map.as_object().unwrap().values().cloned().collect::<Vec<_>>();
    let with = |mut record: Json, more: &Json| {
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        record
    };
    let mut tables = ["product", "variant", "shopper", "payment_method", "order", "order_item", "payment"]
        .map(|name| (name, Vec::new()));
    let mut add = |name: &str, row: Json| tables.iter_mut().find(|(table, _)| *table == name).unwrap().1.push(row);
    for product in values(&db["products"]) {
        add("product", json!({"id": product["product_id"], "name": product["name"]}));
        for variant in values(&product["variants"]) {
            add(
                "variant",
                with(
                    json!({"id": variant["item_id"], "product_id": product["product_id"]}),
                    &without(&variant, &["item_id"]),
                ),
            );
        }
    }
    for user in values(&db["users"]) {
        add(
            "shopper",
            with(with(json!({"id": user["user_id"], "email": user["email"]}), &user["name"]), &user["address"]),
        );
        for method in values(&user["payment_methods"]) {
            add("payment_method", with(json!({"shopper_id": user["user_id"]}), &method));
        }
    }
    for order in values(&db["orders"]) {
        let (id, status) = (&order["order_id"], &order["status"]);
        add(
            "order",
            with(
                json!({"id": id, "shopper_id": order["user_id"], "status": status, "fulfillments": order["fulfillments"]}),
                &order["address"],
            ),
        );
        for item in items(&order["items"]) {
            add("order_item", json!({"order_id": id, "variant_id": item["item_id"], "price": item["price"]}));
        }
        for paid in items(&order["payment_history"]) {
            add(
                "payment",
                json!({"order_id": id, "kind": paid["transaction_type"], "amount": paid["amount"], "method_id": paid["payment_method_id"]}),
            );
        }
    }
    for (entity, rows) in tables {
        let answer =
            world.admin.put(&format!("POST entities/{entity}/-/import?format=json"), json!(rows).to_string()).await;
        assert_eq!(answer.body["created"], rows.len(), "{entity}: {}", answer.body);
    }
}
