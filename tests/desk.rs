//! What the console asks the server beside the operations.

use onefold::serde_json::Value as Json;

use crate::support::*;

async fn post(api: &Api, route: &str, body: Json) -> Json {
    api.rest(&format!("POST /console/api/{route}"), body).await.body
}

#[tokio::test]
async fn a_record_offers_what_the_rules_allow_on_it_now() {
    let world = World::new().await;
    let acme = world.tenant("Acme").await;
    let (guest, agent) = (world.member(&acme, "guest", "customer").await, world.member(&acme, "agent", "agent").await);
    world.member(&acme, "other", "customer").await;
    let id = guest.create("ticket", json!({"subject": "s"})).await["id"].clone();
    let offered = async |name| {
        let path = format!("/console/api/permitted/ticket?id={}", id.as_str().unwrap());
        world.person(name).await.get(&path).await.body
    };

    let (own, staffs) = (offered("guest").await, offered("agent").await);
    assert_has(&own, json!({"delete": false, "fields": [], "operations": []}));
    assert_has(&staffs, json!({"operations": [{"operation": "merge_tickets", "argument": "source_id"}]}));
    assert!(items(&staffs["transitions"]).contains(&json!("resolve")));
    agent.ok("update_record", json!({"entity": "ticket", "id": id, "transition": "resolve"})).await;
    assert!(!items(&offered("agent").await["transitions"]).contains(&json!("resolve")));
    Refusal(offered("other").await).is(404, "No ticket");
}

#[tokio::test]
async fn staff_are_named_to_a_guest_without_their_email_and_strangers_to_nobody() {
    let world = World::new().await;
    let (acme, other) = (world.tenant("Acme").await, world.tenant("Other").await);
    let (ann, bob) = (world.member(&acme, "ann", "owner").await, world.member(&acme, "bob", "agent").await);
    let (left, eve) = (world.member(&acme, "left", "customer").await, world.member(&other, "eve", "owner").await);
    world.member(&acme, "guest", "customer").await;
    world.admin.update("user", ann.id.clone(), json!({"name": "Ann"})).await.unwrap();
    ann.ok("remove_member", json!({"user_id": left.id, "confirm": true})).await;
    let names = async |asker| {
        let users = [&ann.id, &bob.id, &left.id, &eve.id];
        let named = post(&world.person(asker).await, "people", json!({"ids": users})).await;
        json!(users.map(|id| &named[id.as_str().unwrap()]))
    };
    assert_eq!(names("guest").await, json!(["Ann", "A member of staff", null, null]));
    assert_eq!(names("ann").await[2], "left@example.com");
    ann.ok("remove_member", json!({"user_id": bob.id, "confirm": true})).await;
    assert_eq!(names("guest").await, json!(["Ann", "A member of staff", null, null]));
    assert_has(&names("eve").await, json!([null, null, null, "A member of staff"]));
}

#[tokio::test]
async fn views_are_each_persons_own_and_bounded() {
    let world = World::new().await;
    world.user("jo", &["sales"]).await;
    world.user("al", &["sales"]).await;
    let (jo, al) = (world.person("jo").await, world.person("al").await);
    let save = async |name: &str, query: Json| post(&jo, "views/invoice", json!({"name": name, "query": query})).await;
    let kept = async |api: &Api| api.get("/console/api/views/invoice").await.body["views"].clone();

    save("Large", json!("sort=total")).await;
    save(" Large ", json!("sort=-total")).await;
    assert_eq!((kept(&jo).await, kept(&al).await), (json!([{"name": "Large", "query": "sort=-total"}]), json!([])));
    Refusal(save(" ", json!("sort=total")).await).is(422, "name");
    Refusal(save("Long", json!("a".repeat(8_001))).await).is(422, "8000 bytes");
    for at in 1..50 {
        assert_eq!(save(&format!("View {at}"), json!("")).await, json!({}));
    }
    Refusal(save("One more", json!("")).await).is(422, "Remove one first");
    save("Large", Json::Null).await;
    assert_eq!(items(&kept(&jo).await).len(), 49);
    Refusal(jo.get("/console/api/views/ticket").await.body).is(404, "");
}

#[tokio::test]
async fn a_change_is_marked_while_its_undo_stands_and_offered_only_to_who_may_undo_it() {
    let world = World::with_demo().await;
    let sales = world.user("sales", &["sales"]).await;
    let placed = sales.ok("place_order", json!({"customer_id": 1, "lines": [{"track_id": 1}]})).await;
    let edited = sales.update("customer", 1, json!({"city": "Bergen"})).await.unwrap();
    let asked = json!({"ids": [placed["_change_id"], edited["_change_id"]]});
    assert_eq!(post(&world.person("sales").await, "undoable", asked).await, json!({"ids": [edited["_change_id"]]}));

    let mark = async || sales.audit(json!({"change_id": edited["_change_id"]})).await[0]["undone_by"].clone();
    assert_eq!(mark().await, Json::Null);
    let undo = sales.undo(&[&edited]).await.unwrap();
    assert_eq!(mark().await, undo["_change_id"]);
    sales.undo(&[&undo]).await.unwrap();
    assert_eq!(mark().await, Json::Null);
}

#[tokio::test]
async fn a_batch_restores_records_in_any_order_and_a_refusal_lists_those_in_the_way() {
    let World { app: _app, admin } = World::new().await;
    let hire = async |boss: Json| {
        admin.create("employee", json!({"first_name": "A", "last_name": "B", "reports_to": boss})).await["employee_id"]
            .clone()
    };
    let boss = hire(Json::Null).await;
    let junior = hire(boss.clone()).await;
    let named = |id: &Json| json!({"entity": "employee", "id": id.to_string()});
    assert_eq!(
        admin.rest(&format!("DELETE entities/employee/{boss}"), Json::Null).await.body["records"],
        json!([named(&junior)])
    );
    for id in [&junior, &boss] {
        admin.delete("employee", id.clone()).await.unwrap();
    }
    let restore = async |ids: &[&Json]| {
        let steps: Vec<_> = ids.iter().map(|id| json!({"action": "restore", "entity": "employee", "id": id})).collect();
        admin.rest("POST changes", json!({"steps": steps})).await
    };
    assert_eq!(restore(&[&junior]).await.body["records"], json!([named(&junior), named(&boss)]));
    assert_eq!((restore(&[&junior, &boss]).await.status, admin.count("employee").await), (200, json!(2)));
}
