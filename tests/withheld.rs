//! A withheld field reaches an agent by no path, and changes none of its answers.

use onefold::{prelude::*, serde_json::Value as Json};
use onefold_app::store::Employee;

use crate::support::{files::to_link, *};

/// List the staff, past every rule.
#[operation(access = signed_in, read_only)]
async fn roster(cx: &Cx) -> Result<Vec<Employee>> {
    cx.elevated().find(Filter::all()).await
}

/// List the staff, in the background.
#[operation(access = signed_in, read_only, background)]
async fn slow_roster(run: &Run) -> Result<Vec<Employee>> {
    run.read(async |cx| roster(cx).await).await
}

async fn world() -> World {
    World::of(onefold_app::app().modules_in(module_path!())).await.demo().await
}

/// All that the agent can get about employees, with what differs from call to call left out.
async fn answers(agent: &Api) -> Json {
    let of = |more: Json| {
        let mut arguments = json!({"entity": "employee"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        arguments
    };
    let calls = [
        ("get_entity_meta", of(json!({}))),
        ("get_record", of(json!({"id": 1, "expand": ["reports", "manager"]}))),
        ("list_records", of(json!({"search": "555"}))),
        ("list_records", of(json!({"filter": {"phone": {"contains": "555"}}}))),
        ("list_records", of(json!({"sort": ["phone"], "limit": 1}))),
        ("list_records", json!({"entity": "customer", "fields": ["support_rep.phone"]})),
        ("list_records", json!({"entity": "customer", "expand": ["support_rep"]})),
        ("aggregate_records", of(json!({"group_by": ["phone"]}))),
        ("aggregate_records", of(json!({"measures": {"most": "max(phone)"}}))),
        ("get_audit", of(json!({}))),
        ("get_audit", json!({"newest_first": true, "limit": 3})),
        ("export_records", of(json!({"fields": ["phone"]}))),
        ("update_record", of(json!({"id": 1, "data": {"phone": "555-0100"}, "dry_run": true}))),
        ("update_record", of(json!({"id": 1, "data": {"city": "Rome"}, "dry_run": true}))),
        ("delete_record", of(json!({"id": 9, "dry_run": true, "_approval": "ask"}))),
        ("delete_record", of(json!({"id": 9, "purge": true}))),
        (
            "apply_changes",
            json!({"dry_run": true, "steps": [of(json!({"action": "delete", "filter": {"phone": "555-0100"}}))]}),
        ),
        ("roster", json!({})),
    ];
    let mut answers = Vec::new();
    for (tool, arguments) in calls {
        answers.push(agent.tool(tool, arguments).await.unwrap_or_else(|refusal| refusal.0));
    }
    let run = agent.ok("slow_roster", json!({})).await;
    agent.run_with(&run, json!({"status": "completed"})).await;
    answers.push(agent.ok("get_run_result", json!({"run_id": run["run_id"]})).await);
    let link = agent.ok("export_records", of(json!({"format": "jsonl"}))).await;
    let lines =
        [send(to_link("GET", &link, "")).await.body, agent.get("entities/employee/-/export?format=jsonl").await.body];
    answers.extend(
        lines
            .iter()
            .flat_map(|lines| lines.as_str().unwrap().lines())
            .map(|line| onefold::serde_json::from_str(line).unwrap()),
    );
    answers.push(agent.get("entities/employee").await.body);
    answers.push(agent.get("openapi.json").await.body["components"]["schemas"]["employee"].take());
    without(&json!(answers), &["version", "updated_at", "run_id", "proposal_id", "approval_url"])
}

#[tokio::test]
async fn changing_a_withheld_field_changes_none_of_an_agents_answers() {
    let world = world().await;
    let set_phones = async |phone: Json| {
        let steps = json!([{"action": "update", "entity": "employee", "filter": {"employee_id": {"gt": 0}}, "data": {"phone": phone}}]);
        assert_eq!(world.admin.rest("POST changes", json!({"steps": steps, "confirm": true})).await.status, 200);
    };
    world
        .admin
        .fill("employee", [json!({"employee_id": 9, "first_name": "Al", "last_name": "Lone", "phone": "555-0100"})])
        .await;
    let agents = [world.agent("boss", &["admin"]).await, world.agent("sales", &[]).await];
    let hide_proposal = |answers: Json| {
        answers
            .to_string()
            .split("/console/proposals/")
            .map(|part| part.get(36..).unwrap().to_owned())
            .collect::<String>()
    };
    let before = [answers(&agents[0]).await, answers(&agents[1]).await].map(hide_proposal);
    assert!(before.iter().all(|answers| answers.contains("Lone") && !answers.contains("555-01")), "{before:?}");
    for phone in [json!("555-0199"), Json::Null, json!("000")] {
        set_phones(phone).await;
        assert_eq!([answers(&agents[0]).await, answers(&agents[1]).await].map(hide_proposal), before);
    }
    assert_eq!(world.admin.get("entities/employee/9").await.body["phone"], "000");
}

#[tokio::test]
async fn an_agent_does_not_get_what_was_kept_for_its_user() {
    let world = world().await;
    let (program, person) = (&world.admin, world.person("sales").await);
    let edit = |city: &str| json!({"entity": "employee", "id": 1, "data": {"city": city}, "idempotency_key": city});
    program.rest("PATCH entities/employee/1", json!({"phone": "555-0100"})).await;

    // The answer that is kept for a retry, and a run's result.
    let first = send(
        program.request("PATCH entities/employee/1").header("idempotency-key", "Rome").json(&json!({"city": "Rome"})),
    )
    .await;
    assert_eq!(first.body["phone"], "555-0100");
    program.refused("update_record", edit("Rome")).await.is(403, "may no longer see its result");
    let run = program.rest("POST operations/slow_roster", json!({})).await.body;
    program.run_with(&run, json!({"status": "completed"})).await;
    program.refused("get_run_result", json!({"run_id": run["run_id"]})).await.is(403, "kept from agents");
    assert_eq!(
        program.get(&format!("runs/{}/result", run["run_id"].as_str().unwrap())).await.body["result"][0]["phone"],
        "555-0100"
    );

    // The reviewer sees it, and the proposal's result does not have it.
    let (agent, boss) = (world.agent("boss", &["admin"]).await, world.person("boss").await);
    world.set_budget(0, 0).await;
    let proposal = agent.propose("update_record", edit("Oslo")).await;
    boss.approve(&proposal).await;
    let result = agent.decision(&proposal).await["result"].take();
    assert_eq!((&result["city"], result.get("phone")), (&json!("Oslo"), None));

    // The console's assistant is an agent, and its person is not.
    let read = || person.request("POST /console/api/call/get_record").json(&json!({"entity": "employee", "id": 1}));
    assert_eq!(send(read()).await.body["phone"], "555-0100");
    assert_eq!(send(read().header("x-onefold-client", "assistant")).await.body.get("phone"), None);
}

#[tokio::test]
async fn an_idempotency_key_does_not_confirm_a_guess() {
    let world = world().await;
    let (program, agent) = (world.user("boss", &["admin"]).await, world.agent("boss", &[]).await);
    let patch = |api: &Api, phone: &str| {
        send(api.request("PATCH entities/employee/1").header("idempotency-key", "k").json(&json!({"phone": phone})))
    };
    assert_eq!(patch(&program, "555-1").await.status, 200);
    assert_eq!(patch(&agent, "555-1").await.body, patch(&agent, "555-2").await.body);
}
