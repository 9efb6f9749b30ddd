//! An owner runs their tenant, and an invitee answers for themselves.

use onefold::serde_json::Value as Json;

use crate::support::*;

async fn call(api: &Api, operation: &str, arguments: Json) -> Json {
    api.rest(&format!("POST operations/{operation}"), arguments).await.body
}

#[tokio::test]
async fn only_an_owner_changes_roles_and_the_name_and_the_last_one_stays() {
    let world = World::new().await;
    let (acme, other) = (world.tenant("Acme").await, world.tenant("Other").await);
    let (ann, bob) = (world.member(&acme, "ann", "owner").await, world.member(&acme, "bob", "agent").await);
    let eve = world.member(&other, "eve", "owner").await;
    let role = |of: &Api, role: &str| json!({"tenant_id": acme, "user_id": of.id, "role": role});
    let name = |name: &str| json!({"tenant_id": acme, "name": name});

    for (operation, arguments) in [("change_role", role(&bob, "owner")), ("rename_tenant", name("Mine"))] {
        Refusal(call(&bob, operation, arguments.clone()).await).is(403, "takes the role owner");
        Refusal(call(&eve, operation, arguments).await).is(404, "No tenant");
    }
    Refusal(call(&ann, "change_role", role(&ann, "agent")).await).is(409, "last owner");
    Refusal(call(&ann, "change_role", role(&eve, "agent")).await).is(404, "No member");
    Refusal(call(&ann, "change_role", role(&bob, "admin")).await).is(422, "role");
    Refusal(call(&ann, "rename_tenant", name("  ")).await).is(422, "name");

    assert_eq!(call(&ann, "rename_tenant", name("Acme Ltd")).await["name"], "Acme Ltd");
    assert_eq!(call(&ann, "change_role", role(&bob, "owner")).await["role"], "owner");
    assert_eq!(call(&ann, "change_role", role(&ann, "customer")).await["role"], "customer");
    assert_eq!(ann.get("tenants").await.body["tenants"], json!([{"id": acme, "name": "Acme Ltd", "role": "customer"}]));
}

#[tokio::test]
async fn closing_a_tenant_takes_its_records_alone_and_an_admin_can_undo_it() {
    let world = World::new().await;
    let (acme, other) = (world.tenant("Acme").await, world.tenant("Other").await);
    let (ann, bob) = (world.member(&acme, "ann", "owner").await, world.member(&acme, "bob", "agent").await);
    let eve = world.member(&other, "eve", "owner").await;
    let ticket = ann.create("ticket", json!({"subject": "live"})).await["id"].clone();
    ann.create("comment", json!({"ticket_id": ticket, "body": "b"})).await;
    ann.delete("ticket", ann.create("ticket", json!({"subject": "binned"})).await["id"].clone()).await.unwrap();
    eve.create("ticket", json!({"subject": "theirs"})).await;
    let subjects = async || {
        let all = json!({"entity": "ticket", "deleted": "include", "sort": ["subject"]});
        pluck(&world.admin.pages("list_records", all).await, "subject")
    };

    let close = json!({"tenant_id": acme, "confirm": true});
    Refusal(call(&bob, "close_tenant", close.clone()).await).is(403, "takes the role owner");
    Refusal(call(&ann, "close_tenant", json!({"tenant_id": acme})).await).is(422, "confirm");
    let closed = call(&ann, "close_tenant", close).await;
    assert_eq!((subjects().await, world.admin.count("comment").await), (json!(["theirs"]), json!(0)));
    assert_eq!(bob.get("tenants").await.body["tenants"], json!([]));

    world.admin.undo(&[&closed]).await.unwrap();
    assert_eq!((subjects().await, bob.count("comment").await), (json!(["binned", "live", "theirs"]), json!(1)));
}

#[tokio::test]
async fn an_invitee_sees_the_sender_and_can_decline_and_a_dead_offer_is_replaced() {
    let world = World::new().await;
    let acme = world.tenant("Acme").await;
    let (ann, bob) = (world.member(&acme, "ann", "owner").await, world.member(&acme, "bob", "agent").await);
    let (jo, eve) = (world.user("jo", &[]).await, world.user("eve", &[]).await);
    let offer = json!({"email": "jo@example.com", "role": "agent"});
    let invite = async |by: &Api| json!({"invitation_id": by.ok("invite_member", offer.clone()).await["id"]});

    let first = invite(&bob).await;
    assert_has(&jo.get("tenants").await.body, json!({"invitations": [{"invited_by": "bob@example.com"}]}));
    ann.refused("invite_member", offer.clone()).await.is(409, "");
    world.admin.update("user", bob.id.clone(), json!({"disabled": true})).await.unwrap();
    jo.refused("accept_invitation", first).await.is(409, "Ask for a new one");

    let second = invite(&ann).await;
    Refusal(call(&eve, "decline_invitation", second.clone()).await).is(404, "No invitation");
    assert_has(&jo.get("tenants").await.body, json!({"invitations": [{"invited_by": "ann@example.com"}]}));
    call(&jo, "decline_invitation", second).await;
    assert_has(&jo.get("tenants").await.body, json!({"tenants": [], "invitations": []}));
}

#[tokio::test]
async fn the_staff_of_a_tenant_see_who_joined_and_left_it() {
    let world = World::new().await;
    let (acme, other) = (world.tenant("Acme").await, world.tenant("Other").await);
    let (ann, bob) = (world.member(&acme, "ann", "owner").await, world.member(&acme, "bob", "agent").await);
    let (guest, eve) = (world.member(&acme, "guest", "customer").await, world.member(&other, "eve", "owner").await);
    ann.ok("remove_member", json!({"user_id": bob.id, "confirm": true})).await;
    for (reader, seen) in [(ann, json!(["create", "delete"])), (guest, json!([])), (eve, json!([]))] {
        let mut entries = reader.audit(json!({"entity": "membership"})).await;
        entries.retain(|entry| [&entry["before"]["user_id"], &entry["after"]["user_id"]].contains(&&bob.id));
        assert_eq!(pluck(&entries, "action"), seen);
    }
}
