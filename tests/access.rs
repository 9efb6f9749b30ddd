//! Who is let in: one meaning of an email, access that ends whole and at once, and the last admin and owner.

use onefold::serde_json::Value as Json;

use crate::support::{files::*, oauth::*, process::*, *};

#[tokio::test]
async fn an_email_is_the_same_only_where_its_lower_case_is() {
    let world = World::with_demo().await;
    let (long_s, admin) = (world.user("ſales", &["sales"]).await, &world.admin);
    let sales = world.user("SALES", &["sales"]).await;
    assert_eq!([long_s.count("customer").await, sales.count("customer").await], [0, 3]);
    long_s.update("customer", 1, json!({"city": "Mine"})).await.unwrap_err().is(404, "");

    admin.update("employee", 1, json!({"email": "ſALES@example.com"})).await.unwrap();
    assert_eq!([long_s.count("customer").await, sales.count("customer").await], [3, 0]);
    admin.update("employee", 1, json!({"email": "İ.ΟΔΟΣ@example.com"})).await.unwrap();
    for (name, customers) in [("İ.οδος", 3), ("i.οδος", 0), ("İ.οδοσ", 0)] {
        assert_eq!(world.user(name, &["sales"]).await.count("customer").await, customers, "{name}");
    }
}

/// Someone who has `al@example.com`'s password, and has made the most of it.
struct Thief {
    browser: Browser,
    grant: Json,
    token: Api,
    link: Json,
}

impl Thief {
    async fn new(scene: &mut Scene) -> Self {
        scene.installation.add_user("al@example.com", "sales");
        let mut browser = Browser::at(&scene.served);
        browser.sign_in("al@example.com", PASSWORD).await;
        std::mem::swap(&mut scene.browser, &mut browser);
        let grant = scene.tokens(&[], &[]).await;
        std::mem::swap(&mut scene.browser, &mut browser);
        browser.open("/account").await;
        browser.submit("/account", &[("action", "token"), ("name", "mine"), ("days", "9")]).await;
        let token = Api::new(&scene.served.url, Some(browser.shown_secret()));
        let link = token.ok("export_records", json!({"entity": "genre"})).await;
        Self { browser, grant, token, link }
    }

    /// Whether the password, the session, the access token, the refresh token, the personal token and the link work.
    async fn has(&mut self, scene: &Scene) -> [bool; 6] {
        [
            Browser::at(&scene.served).sign_in("al@example.com", PASSWORD).await.status == 303,
            self.browser.open("/account").await.body.as_str().unwrap().contains("Signed in as"),
            scene.status(&self.grant).await == 200,
            scene.refresh(&self.grant, &[]).await.status == 200,
            self.token.get("entities").await.status == 200,
            send(to_link("GET", &self.link, "")).await.status == 200,
        ]
    }
}

async fn password_link(scene: &mut Scene, email: &str) -> String {
    scene.browser.open("/account").await;
    scene.browser.submit("/account", &[("action", "link"), ("email", email)]).await;
    scene.browser.shown_secret().strip_prefix(&scene.served.url).unwrap().to_owned()
}

async fn user_id(admin: &Api, email: &str) -> Json {
    admin.column("user", "id", json!({"email": email})).await[0].clone()
}

#[tokio::test]
async fn a_reset_ends_the_password_and_all_that_it_led_to() {
    let mut scene = Scene::new().await;
    let mut thief = Thief::new(&mut scene).await;
    assert_eq!(thief.has(&scene).await, [true; 6]);
    let cancel = thief
        .browser
        .form("/account", &[("action", "password"), ("current", PASSWORD), ("password", "the thief's own")]);
    let link = password_link(&mut scene, "al@example.com").await;
    assert_eq!(thief.browser.send(cancel).await.status, 403);
    assert_eq!(thief.has(&scene).await, [false; 6]);

    let mut owner = Browser::at(&scene.served);
    owner.open(&link).await;
    assert_eq!(owner.submit("/oauth/password", &[("password", "a new beginning")]).await.status, 303);
    assert_eq!(Browser::at(&scene.served).sign_in("al@example.com", "a new beginning").await.status, 303);
}

#[tokio::test]
async fn so_do_set_password_and_disabling_and_an_undo_brings_nothing_back() {
    let mut scene = Scene::new().await;
    let (mut thief, admin) = (Thief::new(&mut scene).await, scene.served.admin());
    let id = user_id(&admin, "al@example.com").await;
    let disabled = admin.update("user", id.clone(), json!({"disabled": true})).await.unwrap();
    let undone = admin.undo(&[&disabled]).await.unwrap();
    assert!(undone["_note"].as_str().unwrap().contains("tokens of al@example.com do not come back"), "{undone}");
    assert_eq!(thief.has(&scene).await, [false; 6]);

    let deleted = admin.delete("user", id.clone()).await.unwrap();
    Refusal(admin.rest("POST changes/undo", json!({"change_ids": [deleted["_change_id"]]})).await.body)
        .is(422, "do not come back");
    assert!(admin.undo(&[&deleted]).await.unwrap()["_note"].as_str().unwrap().contains("The password, "));
    admin.delete("user", id).await.unwrap();

    let mut thief = Thief::new(&mut scene).await;
    scene.installation.write("new", "a new beginning\n");
    let new = std::fs::File::open(scene.installation.folder.path().join("new")).unwrap();
    outcome(scene.installation.command(&["user", "set-password", "al@example.com"]).stdin(new)).unwrap();
    let_access_settle().await;
    assert_eq!(thief.has(&scene).await, [false; 6]);
}

#[tokio::test]
async fn who_changes_their_own_password_chooses_and_by_default_all_ends() {
    let mut scene = Scene::new().await;
    let (mut thief, mut owner) = (Thief::new(&mut scene).await, Browser::at(&scene.served));
    owner.sign_in("al@example.com", PASSWORD).await;
    owner.open("/account").await;
    owner
        .submit(
            "/account",
            &[("action", "password"), ("current", PASSWORD), ("password", "second one"), ("keep", "true")],
        )
        .await;
    assert_eq!(thief.has(&scene).await, [false, false, true, true, true, false]);
    owner.open("/account").await;
    owner.submit("/account", &[("action", "password"), ("current", "second one"), ("password", "third one")]).await;
    assert_eq!(thief.has(&scene).await, [false; 6]);
    assert!(owner.open("/account").await.body.as_str().unwrap().contains("Signed in as"));
}

#[tokio::test]
async fn a_password_link_does_not_outlast_its_email_even_by_an_undo() {
    let mut scene = Scene::new().await;
    scene.installation.add_user("al@example.com", "sales");
    let admin = scene.served.admin();
    let changed =
        admin.update("user", user_id(&admin, "al@example.com").await, json!({"email": "bo@example.com"})).await;
    let link = password_link(&mut scene, "bo@example.com").await;
    assert_eq!(Browser::at(&scene.served).open(&link).await.status, 200);
    admin.undo(&[&changed.unwrap()]).await.unwrap();
    assert_eq!(Browser::at(&scene.served).open(&link).await.status, 404);
}

#[tokio::test]
async fn an_admin_sees_and_revokes_anyones_credentials() {
    let world = World::new().await;
    let (al, admin) = (world.user("al", &[]).await, &world.admin);
    let theirs = admin.get(&format!("credentials?user_id={}", al.id.as_str().unwrap())).await.body;
    assert_has(&theirs, json!({"credentials": [{"user": "al@example.com", "kind": "token"}]}));
    let all = admin.get("credentials?all_users=true").await.body;
    assert_eq!(pluck(&items(&all["credentials"]), "user"), json!(["admin@localhost", "al@example.com"]));
    assert_eq!(al.get("credentials?all_users=true").await.status, 403);
    admin.rest(&format!("DELETE credentials/{}", theirs["credentials"][0]["id"].as_str().unwrap()), Json::Null).await;
    assert_eq!(al.get("entities").await.status, 401);
}

#[tokio::test]
async fn a_narrower_consent_narrows_the_clients_earlier_grants() {
    let mut scene = Scene::new().await;
    let (full, admin) = (scene.tokens(&[], &[]).await, scene.served.admin());
    let mut tenants = Vec::new();
    for name in ["A", "B"] {
        tenants.push(
            scene.agent(&full).ok("create_tenant", json!({"name": name})).await["id"].as_str().unwrap().to_owned(),
        );
    }
    let only_b = scene.tokens(&[], &[("tenant", &tenants[1])]).await;
    scene.agent(&full).refused("create_tenant", json!({"name": "C"})).await.is(403, "narrowed to one tenant");
    let full = scene.tokens(&[], &[]).await;
    scene.tokens(&[], &[("access", "read"), ("tenant", &tenants[0])]).await;
    scene
        .agent(&full)
        .refused("create_record", json!({"entity": "genre", "data": {"name": "x"}}))
        .await
        .is(403, "`write` scope");
    assert_eq!(scene.refresh(&full, &[]).await.body["scope"], "read");
    assert_eq!(scene.status(&only_b).await, 401);
    assert_eq!(admin.count("genre").await, 3);
}

#[tokio::test]
async fn the_last_admin_stays_on_every_path() {
    let world = World::new().await;
    let (admin, id) = (&world.admin, world.admin.id.clone());
    let first_start = json!({"_change_id": admin.audit(json!({})).await[0]["change_id"]});
    let import = admin
        .put("POST entities/user/-/import?name=u.csv&mode=upsert&on=email", "email,disabled\nadmin@localhost,true")
        .await;
    let refusals = [
        admin.update("user", id.clone(), json!({"roles": []})).await.unwrap_err(),
        admin.update("user", id.clone(), json!({"disabled": true})).await.unwrap_err(),
        admin.delete("user", id.clone()).await.unwrap_err(),
        admin.refused("delete_record", json!({"entity": "user", "id": id, "dry_run": true})).await,
        admin.refused("delete_record", json!({"entity": "user", "id": id, "purge": true, "confirm": true})).await,
        admin.undo(&[&first_start]).await.unwrap_err(),
        Refusal(import.body),
    ];
    refusals.into_iter().for_each(|refusal| drop(refusal.is(409, "no admin")));

    // What counts is the end of the change, and of two changes at once, the second.
    let heir = world.user("heir", &[]).await;
    let roles =
        |id: &Json, roles: Json| json!({"action": "update", "entity": "user", "id": id, "data": {"roles": roles}});
    admin.ok("apply_changes", json!({"steps": [roles(&id, json!([])), roles(&heir.id, json!(["admin"]))]})).await;
    for _ in 0..10 {
        let pair = [world.user("heir", &["admin"]).await, world.user("other", &["admin"]).await];
        let resign = async |who: &Api| who.update("user", who.id.clone(), json!({"roles": []})).await.is_ok();
        let (first, second) = tokio::join!(resign(&pair[0]), resign(&pair[1]));
        assert!(first != second);
    }
}

#[tokio::test]
async fn a_tenant_keeps_an_owner_and_loses_a_former_members_invitations_on_every_path() {
    let world = World::new().await;
    let (admin, tenant) = (&world.admin, world.tenant("Acme").await);
    let (owner, agent) = (world.member(&tenant, "owner", "owner").await, world.member(&tenant, "agent", "agent").await);
    let membership = async |user: &Api| admin.column("membership", "id", json!({"user_id": user.id})).await[0].clone();
    let (own, joining) = (membership(&owner).await, admin.audit(json!({"entity": "membership"})).await);
    let refusals = [
        admin.update("membership", own.clone(), json!({"role": "agent"})).await,
        admin.delete("membership", own.clone()).await,
        admin.delete("user", owner.id.clone()).await,
        admin.undo(&[&json!({"_change_id": joining[0]["change_id"]})]).await,
    ];
    refusals.into_iter().for_each(|refusal| drop(refusal.unwrap_err().is(409, "is the last owner")));

    agent.ok("invite_member", json!({"email": "friend@example.com", "role": "agent"})).await;
    admin.delete("membership", membership(&agent).await).await.unwrap();
    assert_eq!(admin.count("invitation").await, 0);
    let both = [("membership", own), ("tenant", tenant)]
        .map(|(entity, id)| json!({"action": "delete", "entity": entity, "id": id}));
    admin.ok("apply_changes", json!({"steps": both, "confirm": true})).await;
}

#[tokio::test]
async fn a_request_that_is_still_arriving_writes_nothing_once_its_access_has_ended() {
    let world = World::new().await;
    let (admin, tenant) = (&world.admin, world.tenant("Acme").await);
    for (at, way) in ["removed", "revoked", "disabled", "left alone"].into_iter().enumerate() {
        let agent = world.member(&tenant, &format!("agent{at}"), "agent").await;
        let link = agent.ok("create_upload_link", json!({"entity": "ticket"})).await;
        let uploads = [
            SlowUpload::begin(agent.request("POST entities/ticket/-/import?name=t.csv"), "subject\nLate").await,
            SlowUpload::begin(to_link("PUT", &link, "/t.csv"), "subject\nLate").await,
            SlowUpload::begin(
                agent.request("POST changes"),
                r#"{"steps": [{"action": "create", "entity": "ticket", "data": {"subject": "Late"}}]}"#,
            )
            .await,
        ];
        match way {
            "removed" => drop(
                admin.ok("remove_member", json!({"tenant_id": tenant, "user_id": agent.id, "confirm": true})).await,
            ),
            "revoked" => {
                let id = agent.get("credentials").await.body["credentials"][0]["id"].clone();
                admin.rest(&format!("DELETE credentials/{}", id.as_str().unwrap()), Json::Null).await;
            }
            "disabled" => drop(admin.update("user", agent.id.clone(), json!({"disabled": true})).await.unwrap()),
            _ => {}
        }
        for upload in uploads {
            let status = upload.finish().await;
            assert!(if way == "left alone" { status == 200 } else { (401..=404).contains(&status) }, "{way}: {status}");
        }
        assert_eq!(admin.count("ticket").await, if way == "left alone" { 3 } else { 0 });
    }
}

#[tokio::test]
async fn disabling_a_user_withdraws_the_invitations_that_they_sent() {
    let world = World::new().await;
    let (owner, friend) =
        (world.member(&world.tenant("Acme").await, "owner", "owner").await, world.user("friend", &[]).await);
    let sent = owner.ok("invite_member", json!({"email": "friend@example.com", "role": "owner"})).await;
    world.admin.update("user", owner.id, json!({"disabled": true})).await.unwrap();
    friend.refused("accept_invitation", json!({"invitation_id": sent["id"]})).await;
    assert_has(&friend.ok("list_tenants", json!({})).await, json!({"tenants": [], "invitations": []}));
}
