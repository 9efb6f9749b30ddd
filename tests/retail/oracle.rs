//! The shop's policy over the benchmark's own JSON, for one shopper, in cents. It shares nothing with the application.

use onefold::serde_json::{Value as Json, json};

use crate::support::items;

pub const ADDRESS: [&str; 6] = ["address1", "address2", "city", "state", "country", "zip"];

/// Takes a number, or a decimal's text.
pub fn cents(amount: &Json) -> Option<i64> {
    Some((amount.as_f64().or_else(|| amount.as_str()?.parse().ok())? * 100.0).round() as i64)
}

pub fn address(holder: &Json) -> Json {
    ADDRESS.iter().map(|part| holder[part].clone()).collect()
}

#[derive(Clone)]
pub struct Oracle<'a> {
    db: &'a Json,
    /// `address`, `balances` by method, and `orders` by id.
    pub state: Json,
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl<'a> Oracle<'a> {
    pub fn new(db: &'a Json, user_id: &str) -> Self {
        let user = &db["users"][user_id];
        let mut state = json!({"address": address(&user["address"]), "balances": {}, "orders": {}});
        for (id, method) in user["payment_methods"].as_object().unwrap() {
            state["balances"][id] = json!(cents(&method["balance"]));
        }
        for (id, order) in db["orders"].as_object().unwrap().iter().filter(|(_, order)| order["user_id"] == user_id) {
            let item = |item: Json| json!({"id": item["item_id"], "price": cents(&item["price"]), "returned": false, "replacement": null});
            let payment =
                |paid: Json| json!([paid["transaction_type"], cents(&paid["amount"]), paid["payment_method_id"]]);
            state["orders"][id] = json!({
                "status": order["status"], "address": address(&order["address"]),
                "items": items(&order["items"]).into_iter().map(item).collect::<Json>(),
                "payments": items(&order["payment_history"]).into_iter().map(payment).collect::<Json>(),
                "reason": null, "method": null, "difference": null,
            });
        }
        Self { db, state }
    }

    /// The product that has a variant, and the variant.
    pub fn variant(&self, id: &Json) -> Option<(&'a Json, &'a Json)> {
        self.db["products"]
            .as_object()?
            .values()
            .find_map(|product| Some((product, product["variants"].get(id.as_str()?)?)))
    }

    /// Says whether the policy allows it. Otherwise nothing changes.
    pub fn act(&mut self, action: &str, arguments: &Json) -> bool {
        let mut after = self.clone();
        after.change(action, arguments).map(|()| *self = after).is_some()
    }

    fn change(&mut self, action: &str, given: &Json) -> Option<()> {
        if action == "modify_user_address" {
            self.state["address"] = address(given);
            return Some(());
        }
        let id = given["order_id"].as_str()?;
        let (mut order, method) = (self.state["orders"].get(id)?.clone(), &given["payment_method_id"]);
        require(order["status"] == if action.contains("pending") { "pending" } else { "delivered" })?;
        require(method.as_str().is_none_or(|method| self.state["balances"].get(method).is_some()))?;
        // A change of method leaves the new payment, and then the refund of the old one.
        let payer = items(&order["payments"]).into_iter().rfind(|paid| paid[0] == "payment")?;
        let total = payer[1].as_i64()?;
        match action {
            "modify_pending_order_address" => order["address"] = address(given),
            "cancel_pending_order" => {
                require(given["reason"] == "no longer needed" || given["reason"] == "ordered by mistake")?;
                (order["status"], order["reason"]) =
                    ("cancelled".into(), given["reason"].as_str()?.replace(' ', "_").into());
                self.pay(&mut order, &payer[2], -total)?;
            }
            "modify_pending_order_payment" => {
                require(*method != payer[2])?;
                self.pay(&mut order, method, total)?;
                self.pay(&mut order, &payer[2], -total)?;
            }
            "return_delivered_order_items" => {
                require(*method == payer[2] || !self.state["balances"][method.as_str()?].is_null())?;
                for at in places(&order, &given["item_ids"])? {
                    order["items"][at]["returned"] = true.into();
                }
                (order["status"], order["method"]) = ("return_requested".into(), method.clone());
            }
            _ => self.swap(&mut order, given, action == "exchange_delivered_order_items")?,
        }
        self.state["orders"][id] = order;
        Some(())
    }

    fn swap(&mut self, order: &mut Json, given: &Json, is_exchange: bool) -> Option<()> {
        let (places, new_ids, method) =
            (places(order, &given["item_ids"])?, items(&given["new_item_ids"]), &given["payment_method_id"]);
        require(places.len() == new_ids.len())?;
        let mut difference = 0;
        for (at, new_id) in places.into_iter().zip(new_ids) {
            let item = &mut order["items"][at];
            let ((old_product, _), (product, new)) = (self.variant(&item["id"])?, self.variant(&new_id)?);
            require(
                product["product_id"] == old_product["product_id"] && new["available"] == true && new_id != item["id"],
            )?;
            difference += cents(&new["price"])? - item["price"].as_i64()?;
            match is_exchange {
                true => item["replacement"] = new_id,
                false => (item["id"], item["price"]) = (new_id, cents(&new["price"])?.into()),
            }
        }
        if !is_exchange {
            order["status"] = "items_modified".into();
            return self.pay(order, method, difference);
        }
        (order["status"], order["method"], order["difference"]) =
            ("exchange_requested".into(), method.clone(), difference.into());
        require(self.state["balances"][method.as_str()?].as_i64().is_none_or(|balance| balance >= difference))
    }

    fn pay(&mut self, order: &mut Json, method: &Json, amount: i64) -> Option<()> {
        let balance = &mut self.state["balances"][method.as_str()?];
        if let Some(held) = balance.as_i64() {
            require(held >= amount)?;
            *balance = (held - amount).into();
        }
        order["payments"].as_array_mut()?.push(json!([
            if amount > 0 { "payment" } else { "refund" },
            amount.abs(),
            method
        ]));
        Some(())
    }
}

/// A place of its own among the order's items for each id.
fn places(order: &Json, ids: &Json) -> Option<Vec<usize>> {
    let (held, mut places) = (items(&order["items"]), Vec::new());
    for id in items(ids) {
        places.push((0..held.len()).find(|at| held[*at]["id"] == id && !places.contains(at))?);
    }
    (!places.is_empty()).then_some(places)
}
