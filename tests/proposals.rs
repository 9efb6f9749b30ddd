//! What an agent may not do by itself waits as a proposal, and only a person decides.

use futures_util::future::join_all;
use onefold::serde_json::Value as Json;

use crate::{
    fixtures::{jobs::NewTally, shop::Outbox},
    support::{files::*, oauth::in_seconds, process::Installation, *},
};

fn purge(entity: &str, id: impl Into<Json>) -> Json {
    json!({"entity": entity, "id": id.into(), "purge": true, "confirm": true})
}

#[tokio::test]
async fn an_invitation_waits_for_the_agents_own_user() {
    let world = World::with_demo().await;
    let (agent, owner, colleague) =
        (world.agent("owner", &[]).await, world.person("owner").await, world.person("agent").await);
    let invite = json!({"email": "new@example.com", "role": "agent"});
    let dry_run =
        agent.ok("invite_member", json!({"email": "new@example.com", "role": "agent", "dry_run": true})).await;
    assert!(dry_run["_note"].as_str().unwrap().starts_with("This needs a person's approval. What invite_member does"));
    assert_eq!(owner.waiting().await, 0);

    let proposal = agent.propose("invite_member", invite.clone()).await;
    let id = proposal["proposal_id"].as_str().unwrap();
    assert_eq!(proposal["approval_url"], format!("{}/console/proposals/{id}", world.app.url()));
    assert_eq!(agent.propose("invite_member", invite.clone()).await, proposal);
    assert_eq!(agent.rest("POST operations/invite_member", invite.clone()).await.body["proposal_id"], id);
    assert_eq!(
        (world.admin.count("invitation").await, owner.waiting().await, colleague.waiting().await),
        (json!(0), 1, 0)
    );
    assert_has(&agent.decision(&proposal).await, json!({"status": "pending", "result": null}));
    assert_has(
        &owner.review(&proposal).await.body,
        json!({
            "proposer": "owner@example.com", "client": "the agent", "may_approve": true, "is_irreversible": true,
            "calls": [{"operation": "invite_member", "arguments": invite}],
            "changes": [{"entity": "invitation", "action": "create", "after": invite}],
        }),
    );

    // No token decides, nor the assistant's use of the session, nor anyone else.
    let approve = format!("POST /console/api/proposals/{id}/approve");
    for token in [&agent, &world.admin, &world.user("owner", &[]).await] {
        assert_eq!(token.rest(&approve, json!({})).await.status, 401);
    }
    assert_eq!(send(owner.request(&approve).header("x-onefold-client", "assistant")).await.status, 403);
    assert_eq!([colleague.review(&proposal).await.status, colleague.approve(&proposal).await.status], [404, 404]);
    world
        .agent("agent", &[])
        .await
        .refused("get_proposal", json!({"proposal_id": id}))
        .await
        .is(404, "No proposal of yours");

    assert_has(
        &owner.approve(&proposal).await.body,
        json!({"status": "applied", "approved_by": ["owner@example.com"]}),
    );
    let decision = agent.decision(&proposal).await;
    assert_has(&decision, json!({"status": "applied", "result": invite}));
    assert_has(
        &json!(world.admin.audit(json!({"change_id": decision["result"]["_change_id"]})).await),
        json!([{"actor": "owner@example.com", "client": "the agent", "surface": "mcp", "is_agent": true, "proposal_id": id, "approved_by": ["owner@example.com"]}]),
    );
    assert_eq!((owner.approve(&proposal).await.status, owner.waiting().await), (409, 0));

    // A program with an ordinary token is not held up, and is no agent in the audit.
    let program = world.user("owner", &[]).await;
    let direct =
        program.rest("POST operations/invite_member", json!({"email": "other@example.com", "role": "agent"})).await;
    assert_eq!(world.admin.audit(json!({"change_id": direct.body["_change_id"]})).await[0].get("is_agent"), None);
}

#[tokio::test]
async fn what_cannot_be_undone_or_widens_access_waits_on_every_path() {
    let world = World::with_demo().await;
    let (admin, agent) = (&world.admin, world.agent("boss", &["admin"]).await);
    let (tenant, other) = (admin.column("tenant", "id", json!({})).await[0].clone(), world.user("other", &[]).await);
    let key = admin
        .create(
            "integration",
            json!({"tenant_id": tenant, "name": "CRM", "url": "https://crm.example", "api_key": "k"}),
        )
        .await;
    let demotion = admin.update("user", world.user("former", &["sales"]).await.id, json!({"roles": []})).await.unwrap();
    let member = json!({"tenant_id": tenant, "user_id": other.id, "role": "owner"});
    let genre = json!({"action": "create", "entity": "genre", "data": {"name": "Cover"}});
    let calls = [
        ("delete_record", purge("invoice", 1), "erases records for good"),
        ("update_record", json!({"entity": "user", "id": other.id, "data": {"roles": ["admin"]}}), "who has access"),
        ("create_record", json!({"entity": "membership", "data": member}), "who has access"),
        (
            "apply_changes",
            json!({"steps": [genre, {"action": "upsert", "entity": "membership", "data": member}]}),
            "who has access",
        ),
        ("create_tenant", json!({"name": "Mine"}), "who has access"),
        ("undo_changes", json!({"change_ids": [demotion["_change_id"]], "confirm": true}), "who has access"),
        ("launch", json!({"sku": "a"}), "What launch does cannot be undone"),
        (
            "apply_changes",
            json!({"steps": [genre, {"action": "call", "operation": "launch", "arguments": {"sku": "a"}}]}),
            "launch",
        ),
        ("flatten_prices", json!({}), "SQL of its own"),
        (
            "update_record",
            json!({"entity": "integration", "id": key["id"], "data": {"api_key": "a-new-secret-value"}}),
            "secret",
        ),
        ("delete_record", json!({"entity": "integration", "id": key["id"], "confirm": true}), "secret"),
    ];
    let before = admin.audit(json!({})).await;
    for (tool, arguments, why) in calls {
        let proposal = agent.propose(tool, arguments.clone()).await;
        assert!(proposal["detail"].as_str().unwrap().contains(why), "{proposal}");
        // An ordinary token is an agent's over the assistant routes.
        let relayed = admin.rest("POST system/mcp/call", json!({"name": tool, "arguments": arguments})).await;
        assert_eq!(relayed.body["code"], "approval_required");
    }
    let hidden = json!({"steps": [{"action": "call", "operation": "launch", "arguments": {"sku": "a"}}, genre]});
    agent.refused("apply_changes", hidden).await.is(422, "Make it the last step");
    assert_eq!(admin.audit(json!({})).await, before);
    assert!(!all_stored(world.app.database().url()).await.contains("a-new-secret-value"));

    // An ordinary delete keeps `confirm`.
    agent.refused("delete_record", json!({"entity": "invoice", "id": 2})).await.is(422, "confirm: true");
    agent.delete("invoice", 2).await.unwrap();
}

#[tokio::test]
async fn approval_commits_only_what_was_shown_under_the_proposers_present_rights() {
    let world = World::with_demo().await;
    let (admin, agent, person) = (&world.admin, world.agent("kim", &["clerk"]).await, world.person("kim").await);
    admin.fill("product", ["A", "B"].map(|sku| json!({"sku": sku, "price": "10.00"}))).await;
    world.set_budget(0, 0).await;
    let raise = |id: u32| json!({"entity": "product", "id": id, "data": {"price": {"multiply": 2}}});
    let outcome = async |proposal: &Json| {
        let status = person.approve(proposal).await.body["status"].clone();
        let decision = world.user("kim", &[]).await.decision(proposal).await;
        assert_eq!(decision["status"], status);
        format!("{} {}", status.as_str().unwrap(), decision["reason"].as_str().unwrap_or_default())
    };

    let first = agent.propose("update_record", raise(1)).await;
    admin.update("product", 1, json!({"price": "11.00"})).await.unwrap();
    assert_eq!(outcome(&first).await, "stale The records have changed since this was shown.");
    // A repeat replaces a proposal that is out of date. A change to what it does not touch leaves it good.
    let second = agent.propose("update_record", raise(1)).await;
    admin.update("product", 1, json!({"price": "12.00"})).await.unwrap();
    let third = agent.propose("update_record", raise(1)).await;
    assert_eq!(agent.decision(&second).await["status"], "stale");
    admin.update("product", 1, json!({"stock": 3})).await.unwrap();
    assert_eq!(outcome(&third).await, "applied ");
    assert_eq!(admin.read("product", 1).await["price"], "24.00");
    admin.undo(&[&agent.decision(&third).await["result"]]).await.unwrap();

    let [rejected, expired] =
        [agent.propose("update_record", raise(1)).await, agent.propose("update_record", raise(2)).await];
    assert_eq!(person.reject(&rejected, "Too dear").await.body["rejected_by"], "kim@example.com");
    assert_has(&agent.decision(&rejected).await, json!({"status": "rejected", "reason": "Too dear"}));
    let again = agent
        .refused("update_record", raise(1))
        .await
        .is(403, "a person has rejected this. Their reason: \"Too dear\"");
    assert_eq!((&again.0["proposal_id"], person.approve(&rejected).await.status), (&rejected["proposal_id"], 409));
    world
        .sql(&format!("UPDATE onefold_proposals SET expires_at = '{}' WHERE status = 'pending'", in_seconds(-1)))
        .await;
    assert_eq!(
        (agent.decision(&expired).await["status"].clone(), person.approve(&expired).await.status),
        (json!("expired"), 409)
    );

    let demoted = agent.propose("update_record", raise(2)).await;
    admin.update("user", agent.id.clone(), json!({"roles": []})).await.unwrap();
    assert_eq!(outcome(&demoted).await, "stale You may not update product 2.");
    admin.update("user", agent.id.clone(), json!({"roles": ["clerk"]})).await.unwrap();
    let revoked = agent.propose("update_record", raise(2)).await;
    world.sql("DELETE FROM onefold_credentials WHERE name = 'the agent'").await;
    assert_eq!(outcome(&revoked).await, "stale The access with which this was started has ended.");
    assert_eq!(admin.column("product", "price", json!({})).await, json!(["12.00", "10.00"]));
}

#[tokio::test]
async fn a_proposal_is_applied_once_whatever_the_races() {
    let outbox = Outbox::default();
    let world = World::of(crate::fixtures::app().state(outbox.clone())).await;
    let (agent, person) = (world.agent("kim", &["clerk"]).await, world.person("kim").await);
    world.admin.create("product", json!({"sku": "A", "stock": 9})).await;
    world.set_budget(0, 0).await;
    for (tool, stock) in [("announce", 8), ("buy", 7)] {
        let proposals =
            join_all((0..4).map(|_| agent.propose(tool, json!({"product_ids": [1], "pause_ms": 30})))).await;
        assert!(proposals.iter().all(|proposal| *proposal == proposals[0]));
        let mut statuses: Vec<_> =
            join_all((0..6).map(|_| person.approve(&proposals[0]))).await.iter().map(|answer| answer.status).collect();
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409, 409, 409, 409]);
        assert_eq!(world.admin.read("product", 1).await["stock"], stock);
        assert_eq!(*outbox.0.lock().unwrap(), ["[1]"]);
    }

    // One whose server died in the middle of its outside effects is not tried again.
    let interrupted = agent.propose("launch", json!({"sku": "b"})).await;
    world
        .sql(&format!("UPDATE onefold_proposals SET started_at = '{}' WHERE status = 'pending'", in_seconds(-600)))
        .await;
    assert_eq!(person.approve(&interrupted).await.status, 409);
    assert!(
        agent.decision(&interrupted).await["reason"].as_str().unwrap().contains("may have had its outside effects")
    );

    // With a key, a repeat after the approval gets its result. Without need of approval, a repeat ends the proposal.
    let keyed = json!({"product_ids": [1], "idempotency_key": "once"});
    let (first, second) = (
        agent.propose("buy", keyed.clone()).await,
        agent.propose("create_record", json!({"entity": "product", "data": {"sku": "c"}})).await,
    );
    person.approve(&first).await;
    assert_eq!(agent.ok("buy", keyed).await, agent.decision(&first).await["result"]);
    world.set_budget(9, 0).await;
    agent.create("product", json!({"sku": "c"})).await;
    assert_eq!(agent.decision(&second).await["status"], "stale");
}

#[tokio::test]
async fn a_purge_erases_the_proposals_that_used_the_record() {
    let world = World::with_demo().await;
    let (agent, person) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    let id = world.admin.create("artist", json!({"name": "Unmentionable"})).await["artist_id"].clone();
    world.set_budget(0, 0).await;
    let rename = agent
        .propose("update_record", json!({"entity": "artist", "id": id, "data": {"name": "Unmentionable II"}}))
        .await;
    let erase = agent.propose("delete_record", purge("artist", id)).await;
    assert_has(
        &person.review(&erase).await.body["changes"],
        json!([{"action": "purge", "before": {"name": "Unmentionable"}}]),
    );
    assert_has(&person.approve(&erase).await.body, json!({"status": "applied", "changes": []}));
    assert_has(&agent.decision(&erase).await["result"], json!({"deleted": 1}));
    assert_has(&person.review(&rename).await.body, json!({"status": "stale", "changes": []}));
    assert!(!all_stored(world.app.database().url()).await.contains("Unmentionable"));
}

#[tokio::test]
async fn imports_and_uploads_wait_with_their_files() {
    let world = World::with_demo().await;
    let (admin, agent, person) = (&world.admin, world.agent("boss", &["admin"]).await, world.person("boss").await);
    let stored = world.stored_files();
    let rows: String = (0..1_100).map(|at| format!("Band {at}\n")).collect();
    let link = agent.ok("create_upload_link", json!({"entity": "artist"})).await;
    let proposal = send(to_link("PUT", &link, "/a.csv").body(format!("name\n{rows}"))).await.body;
    assert_eq!((&proposal["code"], admin.count("artist").await), (&json!("approval_required"), json!(3)));
    let repeat = agent.put("POST entities/artist/-/import?name=a.csv", format!("name\n{rows}")).await.body;
    assert_eq!((&repeat["proposal_id"], world.stored_files()), (&proposal["proposal_id"], stored + 1));
    let shown = person.review(&proposal).await.body;
    assert_eq!(
        (items(&shown["changes"]).len(), &shown["more"]),
        (1_000, &json!([{"entity": "artist", "action": "create", "count": 100}]))
    );
    admin.create("artist", json!({"name": "In between"})).await;
    assert_eq!(person.approve(&proposal).await.body["status"], "applied");
    assert_eq!(
        (&agent.decision(&proposal).await["result"]["created"], admin.count("artist").await),
        (&json!(1_100), json!(1_104))
    );

    world.set_budget(0, 0).await;
    admin.create("poster", json!({})).await;
    let link = agent.ok("create_upload_link", json!({"entity": "poster", "field": "draft", "id": 1})).await;
    let proposal = send(to_link("PUT", &link, "/draft.txt").body("Hello")).await.body;
    assert_eq!(admin.read("poster", 1).await["draft"], Json::Null);
    assert_eq!(person.approve(&proposal).await.body["status"], "applied");
    assert_eq!(admin.bytes("entities/poster/1/files/draft").await, b"Hello");
}

/// Write five tallies, and go on past any failure.
#[onefold::operation(access = role(clerk), background)]
async fn tally_five(run: &onefold::Run) -> onefold::Result<()> {
    for at in 0..5 {
        drop(run.write(&format!("tally {at}"), async |cx| cx.create(NewTally::new(at)).await.map(drop)).await);
    }
    Ok(())
}

#[tokio::test]
async fn a_run_waits_at_the_step_that_needs_approval() {
    let world = World::of(crate::fixtures::app().modules_in(module_path!())).await;
    let (agent, person) = (world.agent("kim", &["clerk"]).await, world.person("kim").await);
    let waiting = async |writes| {
        world.sql("DELETE FROM onefold_agent_writes").await;
        world.set_budget(writes, 0).await;
        let run = agent.ok("tally_five", json!({})).await;
        agent.run_with(&run, json!({"status": "pending", "phase": "Waiting for approval"})).await
    };

    // Starting it counts as one write.
    let run = waiting(3).await;
    assert_eq!(world.admin.count("tally").await, 2);
    assert!(person.review(&run).await.body["reasons"][0]["text"].as_str().unwrap().contains("the rest of this run"));
    person.approve(&run).await;
    agent.run_with(&run, json!({"status": "completed"})).await;
    assert_eq!(agent.decision(&run).await["status"], "applied");
    let approvers = pluck(&world.admin.audit(json!({"entity": "tally"})).await, "approved_by");
    assert_eq!(approvers, json!([null, null, ["kim@example.com"], ["kim@example.com"], ["kim@example.com"]]));

    let run = waiting(1).await;
    person.reject(&run, "Enough").await;
    let failed = agent.run_with(&run, json!({"status": "failed"})).await;
    assert_eq!(failed["error"]["detail"], "A person has rejected a step of this run. Their reason: \"Enough\".");
    let run = waiting(1).await;
    world.admin.ok("cancel_run", json!({"run_id": run["run_id"]})).await;
    assert_eq!(
        (agent.decision(&run).await["status"].clone(), world.admin.count("tally").await),
        (json!("stale"), json!(5))
    );
}

#[tokio::test]
async fn a_client_that_can_open_a_page_is_sent_there() {
    let world = World::with_demo().await;
    let (agent, person) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    let call = async |asked: Option<(&Json, &str)>| {
        let mut params = json!({"name": "delete_record", "arguments": purge("invoice", 1)});
        if let Some((asked, action)) = asked {
            (params["requestState"], params["inputResponses"]) =
                (asked["requestState"].clone(), json!({"approval": {"action": action}}));
        }
        agent.stateless("tools/call", params, json!({"elicitation": {"form": {}, "url": {}}})).await
    };
    let (asked, proposal) = (call(None).await, agent.propose("delete_record", purge("invoice", 1)).await);
    assert_has(
        &asked,
        json!({"resultType": "input_required", "inputRequests": {"approval": {"params": {"mode": "url", "url": proposal["approval_url"]}}}}),
    );
    let declined = call(Some((&asked, "decline"))).await;
    assert!(declined["content"][0]["text"].as_str().unwrap().contains("still waits for a decision"));
    // A client's yes in a form is no approval.
    assert_eq!(agent.elicit("delete_record", &purge("invoice", 1), None).await["isError"], true);
    let (answered, _) = tokio::join!(call(Some((&asked, "accept"))), person.approve(&proposal));
    assert_has(&answered["structuredContent"], json!({"deleted": 6}));
}

#[tokio::test]
async fn the_command_line_decides_also_after_a_restart() {
    let installation = Installation::new().await;
    let served = installation.start(&mut installation.command(&["serve", "--demo"]));
    let token = installation
        .run(&["token", "create", "admin@localhost", "--agent", "--name", "bot", "--write-budget", "0"])
        .unwrap();
    let agent = Api::new(&served.url, Some(token.trim()));
    let edit = async |id: u32| {
        agent.rest(&format!("PATCH entities/genre/{id}"), json!({"name": format!("\u{1b}[2J\u{202e}{id}")})).await.body
    };
    let ids = [edit(1).await, edit(2).await, served.admin().propose("delete_record", purge("invoice", 1)).await];
    let [edited, rejected, stale] = ids.each_ref().map(|proposal| proposal["proposal_id"].as_str().unwrap());
    served.admin().update("invoice", 1, json!({"billing_city": "Moved"})).await.unwrap();
    drop(served);

    let proposal = |arguments: &[&str]| installation.run(&[&["proposal"], arguments].concat());
    let listed = proposal(&["list"]).unwrap();
    assert!(
        listed.lines().count() == 3
            && listed.contains(&format!("{edited}  pending  update_record genre  admin@localhost (bot)")),
        "{listed}"
    );
    let shown = proposal(&["show", edited]).unwrap();
    assert!(shown.ends_with("update genre 1 (Folk)\n  name: \"Folk\" -> \"\\u001b[2J\\u{202e}1\"\n"), "{shown}");
    assert!(proposal(&["approve", edited]).unwrap().starts_with("Applied, as the change "));
    assert!(proposal(&["approve", edited]).unwrap_err().contains("This proposal is applied."));
    assert_eq!(proposal(&["reject", rejected, "--reason", "No"]).unwrap(), "Rejected.\n");
    assert!(proposal(&["approve", stale]).unwrap_err().contains("The proposal is stale, and nothing has changed."));
    assert_eq!((proposal(&["list"]).unwrap().len(), proposal(&["list", "--ended"]).unwrap().lines().count()), (0, 3));
    assert!(installation.run(&["token", "list"]).unwrap().contains("bot  (token, agent)"));
}

#[tokio::test]
async fn a_call_that_has_waited_is_made_neither_twice_nor_against_a_no() {
    let world = World::new().await;
    let (agent, person) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    world.set_budget(0, 0).await;
    let genre = |name: &str, key: &str| json!({"entity": "genre", "data": {"name": name}, "idempotency_key": key});
    let import = || agent.put("POST entities/genre/-/import?name=g.csv", "name\nFolk\n");
    let (keyed, imported) = (agent.propose("create_record", genre("Jazz", "a")).await, import().await.body);
    let rejected = agent.propose("create_record", genre("Noise", "b")).await;
    person.reject(&rejected, "No.").await;
    assert_eq!(agent.propose("create_record", genre("Noise", "c")).await["proposal_id"], rejected["proposal_id"]);

    world.set_budget(10, 10).await;
    agent.ok("create_record", genre("Jazz", "d")).await;
    assert_eq!(import().await.status, 200);
    agent.refused("create_record", genre("Noise", "e")).await.is(403, "a person has rejected this");
    for proposal in [keyed, imported] {
        assert_eq!(agent.decision(&proposal).await["status"], "stale");
    }
    assert_eq!(world.admin.column("genre", "name", json!({})).await, json!(["Jazz", "Folk"]));
}

#[tokio::test]
async fn approval_does_not_replace_a_newer_secret() {
    let world = World::new().await;
    let (agent, person) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    let tenant = world.tenant("Acme").await;
    let data = json!({"tenant_id": tenant, "name": "CRM", "url": "https://crm.example", "api_key": "first"});
    let id = world.admin.create("integration", data).await["id"].clone();
    let replace = |key: &str| json!({"entity": "integration", "id": id, "data": {"api_key": key}});
    let proposal = agent.propose("update_record", replace("the agent's")).await;
    assert_eq!(person.review(&proposal).await.body["changes"][0]["label"], "CRM");
    world.admin.ok("update_record", replace("newer")).await;
    assert_eq!(person.approve(&proposal).await.body["status"], "stale");
}

#[tokio::test]
async fn a_reviewer_is_told_whom_a_change_of_access_concerns() {
    let world = World::new().await;
    let (agent, person) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    let tenant = world.tenant("Acme").await;
    let member = world.member(&tenant, "kim", "agent").await;
    let proposal = agent.propose("remove_member", json!({"tenant_id": tenant, "user_id": member.id})).await;
    assert_eq!(person.review(&proposal).await.body["changes"][0]["label"], "kim@example.com, Acme");
}
