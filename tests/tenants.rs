//! Tenants stay apart, and their members come and go by operations.

use crate::support::*;

#[tokio::test]
async fn a_tenant_is_founded_joined_and_left() {
    let world = World::new().await;
    let (ann, bob, eve) = (world.user("ann", &[]).await, world.user("bob", &[]).await, world.user("eve", &[]).await);
    let tenant = ann.ok("create_tenant", json!({"name": "Acme"})).await["id"].clone();
    let invitation = json!({"invitation_id": ann.ok("invite_member", json!({"email": "BOB@example.com", "role": "agent"})).await["id"]});
    assert_has(
        &bob.ok("list_tenants", json!({})).await,
        json!({"tenants": [], "invitations": [{"tenant_name": "Acme", "role": "agent"}]}),
    );
    eve.refused("accept_invitation", invitation.clone()).await.is(404, "No invitation");
    world.scoped("bob", &[], "write").await.ok("accept_invitation", invitation.clone()).await;
    bob.refused("accept_invitation", invitation).await.is(404, "No invitation");
    assert_eq!(bob.get("tenants").await.body["tenants"], json!([{"id": tenant, "name": "Acme", "role": "agent"}]));

    bob.refused("invite_member", json!({"email": "eve@example.com", "role": "owner"})).await.is(403, "may not offer");
    bob.refused("invite_member", json!({"email": "ann@example.com", "role": "agent"})).await.is(409, "member already");
    bob.refused("remove_member", json!({"user_id": ann.id, "confirm": true})).await.is(403, "may not remove");
    ann.refused("remove_member", json!({"user_id": ann.id, "confirm": true})).await.is(409, "last owner");

    let offer = json!({"invitation_id": bob.ok("invite_member", json!({"email": "nobody@example.com", "role": "customer"})).await["id"]});
    assert_eq!(
        world.admin.column("user", "id", json!({"email": "nobody@example.com"})).await,
        json!([]),
        "an invitation makes no account"
    );
    Refusal(ann.rest("POST operations/revoke_invitation", offer.clone()).await.body).is(422, "delete 1 invitation");
    ann.ok("revoke_invitation", json!({"invitation_id": offer["invitation_id"], "confirm": true})).await;

    // Someone who is removed loses even their own records, and their offers go with them.
    bob.create("ticket", json!({"subject": "mine"})).await;
    bob.ok("invite_member", json!({"email": "eve@example.com", "role": "agent"})).await;
    ann.ok("remove_member", json!({"user_id": bob.id, "confirm": true})).await;
    assert_eq!(bob.get("entities/ticket").await.status, 404);
    assert_eq!(eve.ok("list_tenants", json!({})).await["invitations"], json!([]));
}

#[tokio::test]
async fn roles_hold_in_each_records_own_tenant() {
    let world = World::new().await;
    let (a, b, c) = (world.tenant("A").await, world.tenant("B").await, world.tenant("C").await);
    world.member(&a, "both", "agent").await;
    let both = world.member(&b, "both", "customer").await;
    for tenant in [&a, &b, &c] {
        world.admin.create("ticket", json!({"subject": "theirs", "internal_note": "n", "tenant_id": tenant})).await;
    }
    both.refused("create_record", json!({"entity": "ticket", "data": {"subject": "s"}}))
        .await
        .is(422, "tenant_id: Is required");
    both.refused("create_record", json!({"entity": "ticket", "data": {"subject": "s", "tenant_id": c}}))
        .await
        .is(403, "");
    both.refused(
        "create_record",
        json!({"entity": "ticket", "data": {"subject": "s", "tenant_id": b, "internal_note": "n"}}),
    )
    .await
    .is(403, "internal_note");
    let own = both.create("ticket", json!({"subject": "mine", "tenant_id": b})).await;

    let seen = both.pages("list_records", json!({"entity": "ticket", "fields": ["subject", "internal_note"]})).await;
    assert_eq!(
        without(&json!(seen), &["id"]),
        json!([{"subject": "theirs", "internal_note": "n"}, {"subject": "mine"}])
    );
    both.update("ticket", own["id"].clone(), json!({"subject": "t"})).await.unwrap_err().is(403, "");
    both.update("ticket", seen[0]["id"].clone(), json!({"tenant_id": b}))
        .await
        .unwrap_err()
        .is(422, "Cannot be changed");

    // Elevation reaches only the tenants in which the operation's rule holds.
    let second = both.create("ticket", json!({"subject": "again", "tenant_id": b})).await;
    both.refused("merge_tickets", json!({"source_id": second["id"], "target_id": own["id"], "confirm": true}))
        .await
        .is(404, "No ticket");
}

#[tokio::test]
async fn a_reference_stays_inside_its_tenant_and_a_unique_value_is_per_tenant() {
    let World { app, admin } = World::new().await;
    let (a, b) = (
        admin.create("tenant", json!({"name": "A"})).await["id"].clone(),
        admin.create("tenant", json!({"name": "B"})).await["id"].clone(),
    );
    let ticket = admin.create("ticket", json!({"subject": "s", "tenant_id": a})).await["id"].clone();
    admin
        .refused(
            "create_record",
            json!({"entity": "comment", "data": {"ticket_id": ticket, "body": "b", "tenant_id": b}}),
        )
        .await
        .is(422, "No ticket");
    admin.create("comment", json!({"ticket_id": ticket, "body": "b", "tenant_id": a})).await;
    let around_the_engine = async |cx: &onefold::Cx| {
        let sql = "UPDATE comment SET tenant_id = (SELECT id FROM onefold_tenant WHERE name = 'B')";
        Ok(onefold::sea_orm::ConnectionTrait::execute_unprepared(cx.transaction()?, sql).await?)
    };
    assert_eq!(app.admin().transact(around_the_engine).await.unwrap_err().code(), onefold::Code::Conflict);
    assert_eq!(admin.column("comment", "tenant_id", json!({})).await, json!([a]));

    let integration = |name: &str, tenant| json!({"entity": "integration", "data": {"name": name, "url": "https://example.com/", "tenant_id": tenant}});
    admin.ok("create_record", integration("Chat", &a)).await;
    admin.ok("create_record", integration("Chat", &b)).await;
    admin.refused("create_record", integration("CHAT", &a)).await.is(409, "same name");
}

#[tokio::test]
async fn a_user_is_visible_to_themselves_and_to_their_tenants_staff() {
    let world = World::with_demo().await;
    let emails = async |name| world.user(name, &[]).await.column("user", "email", json!({})).await;
    assert_eq!(emails("customer").await, json!(["customer@example.com"]));
    assert_eq!(emails("stranger").await, json!(["stranger@example.com"]));
    assert_eq!(emails("agent").await, json!(["owner@example.com", "agent@example.com", "customer@example.com"]));

    let agent = world.user("agent", &[]).await;
    let ticket = agent.column("ticket", "id", json!({})).await[0].clone();
    agent
        .update("ticket", ticket, json!({"assignee_id": world.user("stranger", &[]).await.id}))
        .await
        .unwrap_err()
        .is(422, "No user has");
    let invitation = json!({"email": "a@example.com", "role": "owner", "expires_at": "2100-01-01T00:00:00Z"});
    world.admin.refused("create_record", json!({"entity": "invitation", "data": invitation})).await.is(403, "");
}
