//! Background operations, and the tools that follow their runs.

use onefold::serde_json::Value as Json;

use crate::{
    fixtures::{self, jobs::Gate},
    support::{files::*, process::Installation, *},
};

async fn gated() -> (World, Api, Gate) {
    let gate = Gate::default();
    let world = World::of(fixtures::app().state(gate.clone())).await;
    let clerk = world.user("clerk", &["clerk"]).await;
    (world, clerk, gate)
}

fn which(run: &Json) -> Json {
    json!({"run_id": run["run_id"]})
}

fn route(run: &Json, rest: &str) -> String {
    format!("runs/{}{rest}", run["run_id"].as_str().unwrap())
}

#[tokio::test]
async fn a_report_gives_its_result_and_its_artifact_under_the_callers_rules() {
    let world = World::with_demo().await;
    let (sales, other) = (world.scoped("sales", &["sales"], "read").await, world.user("other", &["sales"]).await);
    let year = json!({"year": onefold::chrono::Datelike::year(&onefold::chrono::Utc::now())});
    world.admin.update("invoice", 3, json!({"billing_country": "=1+1"})).await.unwrap();
    let run = sales.ok("sales_report", year.clone()).await;
    assert_eq!(without(&run, &["run_id"]), json!({"status": "pending"}));
    sales.run_with(&run, json!({"status": "completed", "progress": {"done": 12, "total": 12}, "surface": "mcp"})).await;
    let result = sales.get(&route(&run, "/result")).await.body["result"].clone();
    assert_has(
        &result,
        json!({"total": "9.90", "countries": [{"revenue": "4.95"}, {"revenue": "2.97"}, {"country": "=1+1"}]}),
    );

    let artifact = sales.ok("list_run_artifacts", which(&run)).await["artifacts"][0].clone();
    let link = sales
        .ok("download_run_artifact", json!({"run_id": run["run_id"], "artifact_id": artifact["id"], "link": true}))
        .await;
    let table = send(to_link("GET", &link, "")).await.body;
    assert!(
        table.as_str().unwrap().starts_with("\u{feff}country,revenue\r\n")
            && table.as_str().unwrap().ends_with("'=1+1,1.98\r\n"),
        "{table}"
    );

    let others = other.ok("sales_report", year).await;
    other.run_with(&others, json!({"status": "completed"})).await;
    assert_eq!(other.ok("get_run_result", which(&others)).await["result"], json!({"total": "0.00", "countries": []}));
}

#[tokio::test]
async fn a_run_from_either_surface_is_followed_and_cancelled_on_the_other() {
    let (_world, clerk, gate) = gated().await;
    let over_mcp = clerk.ok("count_up", json!({"to": 3})).await;
    gate.0.add_permits(1);
    clerk.run_with(&over_mcp, json!({"progress": {"done": 1}})).await;
    assert_has(&clerk.get(&route(&over_mcp, "")).await.body, json!({"status": "running", "phase": "Counting"}));
    Refusal(clerk.get(&route(&over_mcp, "/result")).await.body).is(409, "status is running");
    let cancel = format!("POST {}", route(&over_mcp, "/cancel"));
    assert_has(&clerk.rest(&cancel, Json::Null).await.body, json!({"status": "cancelled", "cancelled": true}));
    assert_has(&clerk.rest(&cancel, Json::Null).await.body, json!({"status": "cancelled", "cancelled": false}));

    let over_rest = clerk.rest("POST operations/count_up", json!({"to": 3})).await.body;
    clerk.run_with(&over_rest, json!({"status": "running", "surface": "rest"})).await;
    assert_has(&clerk.ok("cancel_run", which(&over_rest)).await, json!({"cancelled": true}));
    clerk.refused("get_run_result", which(&over_rest)).await.is(409, "status is cancelled");

    // The handlers may not have noticed yet, and still nothing more is written.
    gate.0.add_permits(10);
    let last = clerk.ok("count_up", json!({"to": 1})).await;
    clerk.run_with(&last, json!({"status": "completed"})).await;
    assert_eq!(clerk.count("tally").await, 2);
    assert_has(&clerk.ok("cancel_run", which(&last)).await, json!({"status": "completed", "cancelled": false}));
}

#[tokio::test]
async fn a_retry_repeats_no_write_and_the_whole_run_is_one_change() {
    let (_world, clerk, gate) = gated().await;
    gate.0.add_permits(100);
    let run = clerk.ok("count_up", json!({"to": 3, "failures": 1, "password": "hunter2"})).await;
    clerk.run_with(&run, json!({"status": "completed"})).await;
    assert_eq!(clerk.column("tally", "attempt", json!({})).await, json!([1, 2, 2]));
    assert_eq!(clerk.ok("get_run_result", which(&run)).await["result"], json!([1, 2, 3]));
    let details = clerk.ok("get_run_details", which(&run)).await;
    assert_has(
        &details,
        json!({"attempts": 2, "usage": {"tallies": 3.0}, "arguments": {"password": "[secret]"}, "change_id": run["_change_id"]}),
    );
    assert!(details["events"][0]["message"].as_str().unwrap().starts_with("Attempt 1 failed"));
    assert_eq!(clerk.undo(&[&run]).await.unwrap()["undone"], 3);

    let hopeless = clerk.ok("count_up", json!({"to": 1, "failures": 9})).await;
    clerk.run_with(&hopeless, json!({"status": "failed", "error": {"code": "internal"}})).await;
    let details = clerk.ok("get_run_details", which(&hopeless)).await;
    assert!(details["attempts"] == 2 && !details.to_string().contains("private"), "{details}");
}

#[tokio::test]
async fn a_worker_that_has_lost_its_lease_cannot_write() {
    let (world, clerk, gate) = gated().await;
    let run = clerk.ok("count_up", json!({"to": 1})).await;
    clerk.run_with(&run, json!({"phase": "Counting"})).await;
    // As if another worker had taken it, and then died.
    world.sql("UPDATE onefold_runs SET lease = change_id, due_at = created_at").await;
    gate.0.add_permits(2);
    clerk.run_with(&run, json!({"status": "completed"})).await;
    assert_eq!(clerk.column("tally", "attempt", json!({})).await, json!([2]));
}

#[tokio::test]
async fn a_run_is_stored_with_its_transaction_and_ends_with_its_grant() {
    let (world, clerk, gate) = gated().await;
    let steps = json!([{"action": "call", "operation": "count_up", "arguments": {"to": 1}}, {"action": "create", "entity": "tally"}]);
    clerk.refused("apply_changes", json!({"steps": steps})).await.is(422, "attempt: Is required");
    clerk.refused("count_up", json!({"to": 1, "dry_run": true})).await.is(422, "cannot be previewed");
    assert_eq!(clerk.ok("list_runs", json!({})).await["_note"], "No runs match.");

    let once = json!({"to": 1, "idempotency_key": "k"});
    let run = clerk.ok("count_up", once.clone()).await;
    assert_eq!(clerk.ok("count_up", once).await, run);
    clerk.run_with(&run, json!({"phase": "Counting"})).await;
    let token = clerk.get("credentials").await.body["credentials"][0]["id"].clone();
    assert_eq!(clerk.rest(&format!("DELETE credentials/{}", token.as_str().unwrap()), Json::Null).await.status, 200);
    gate.0.add_permits(1);
    world.admin.run_with(&run, json!({"status": "failed", "error": {"code": "forbidden"}})).await;
    assert_eq!(world.admin.count("tally").await, 0);
}

#[tokio::test]
async fn another_users_run_looks_like_a_missing_one() {
    let (world, clerk, _gate) = gated().await;
    let other = world.user("other", &["clerk"]).await;
    let runs = [
        clerk.ok("count_up", json!({"to": 0, "artifact": 16 << 10})).await,
        clerk.ok("count_up", json!({"to": 0, "artifact": 20_000})).await,
    ];
    for (run, member) in runs.iter().zip(["base64", "url"]) {
        clerk.run_with(run, json!({"status": "completed"})).await;
        let id = clerk.ok("list_run_artifacts", which(run)).await["artifacts"][0]["id"].clone();
        let download = json!({"run_id": run["run_id"], "artifact_id": id});
        assert!(clerk.ok("download_run_artifact", download.clone()).await[member].is_string());
        other.refused("download_run_artifact", download).await.is(404, "No run has the id");
    }
    for tool in ["get_run_status", "get_run_result", "get_run_details", "cancel_run", "list_run_artifacts"] {
        other.refused(tool, which(&runs[0])).await.is(404, "No run has the id");
    }
    other.refused("list_runs", json!({"all_users": true})).await.is(403, "Only an admin");
    assert_eq!(world.admin.ok("list_runs", json!({})).await["runs"], json!([]));
    let first = world.admin.ok("list_runs", json!({"all_users": true, "limit": 1})).await;
    let second = world.admin.ok("list_runs", json!({"all_users": true, "cursor": first["next_cursor"]})).await;
    assert_has(
        &json!([first, second]),
        json!([{"runs": [which(&runs[1])]}, {"runs": [which(&runs[0])], "next_cursor": null}]),
    );

    world.admin.update("user", clerk.id.clone(), json!({"roles": []})).await.unwrap();
    clerk.refused("get_run_result", which(&runs[0])).await.is(403, "no longer");
    let bare = World::of(onefold::App::new("bare", "1")).await;
    assert!(!json!(bare.admin.tools().await).to_string().contains("list_runs"));
    assert_eq!(bare.admin.get("runs").await.status, 404);
}

#[tokio::test]
async fn a_client_that_declares_tasks_gets_a_run_as_a_task() {
    let (world, clerk, gate) = gated().await;
    let ask = async |api: &Api, method, params| {
        api.stateless(method, params, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}})).await
    };
    let start = async |arguments| {
        let task = ask(&clerk, "tools/call", json!({"name": "count_up", "arguments": arguments})).await;
        assert_has(&task, json!({"resultType": "task", "status": "working"}));
        json!({"taskId": task["taskId"]})
    };
    let ended = async |task: &Json| {
        eventually("a task's end", async || {
            Some(ask(&clerk, "tasks/get", task.clone()).await).filter(|task| task["status"] != "working")
        })
        .await
    };
    let cancelled = start(json!({"to": 1})).await;
    assert_eq!(ask(&world.user("other", &["clerk"]).await, "tasks/get", cancelled.clone()).await, Json::Null);
    ask(&clerk, "tasks/cancel", cancelled.clone()).await;
    assert_eq!(ended(&cancelled).await["status"], "cancelled");
    gate.0.add_permits(10);
    let (done, failed) = (start(json!({"to": 0})).await, start(json!({"to": 1, "failures": 9})).await);
    assert_has(
        &ended(&done).await,
        json!({"status": "completed", "result": {"structuredContent": {"run_id": done["taskId"], "result": []}}}),
    );
    assert_has(&ended(&failed).await, json!({"status": "completed", "result": {"isError": true}}));
    let plain = clerk.stateless("tools/call", json!({"name": "count_up", "arguments": {"to": 0}}), json!({})).await;
    assert_eq!(plain["structuredContent"]["status"], "pending");
}

#[tokio::test]
async fn killing_the_server_loses_no_run_and_the_limits_hold() {
    let installation = Installation::new().await;
    let serve = |days| {
        let settings = [
            ("ONEFOLD_RUN_LEASE_MS", "900"),
            ("ONEFOLD_RUN_WORKERS", "1"),
            ("ONEFOLD_RUNS_PER_USER", "2"),
            ("ONEFOLD_RUN_KEEP_DAYS", days),
        ];
        installation.start(installation.command(&["serve"]).envs(settings))
    };
    let (first, slow) = (serve("7"), json!({"year": 2021, "pause_ms": 300}));
    let runs = [
        first.admin().ok("sales_report", slow.clone()).await,
        first.admin().ok("sales_report", json!({"year": 2022})).await,
    ];
    first.admin().refused("sales_report", slow).await.is(429, "2 unfinished runs");
    first.admin().run_with(&runs[0], json!({"phase": "Reading invoices"})).await;
    assert_eq!(first.admin().ok("get_run_status", which(&runs[1])).await["status"], "pending");
    drop(first);

    let second = serve("7");
    for (run, attempts) in runs.iter().zip([2, 1]) {
        second.admin().run_with(run, json!({"status": "completed"})).await;
        assert_eq!(second.admin().ok("get_run_details", which(run)).await["attempts"], attempts);
    }
    let files = || std::fs::read_dir(installation.folder.path().join("data/files")).unwrap().count();
    assert_eq!(files(), 2);
    drop(second);
    let third = serve("0");
    eventually("the artifacts to go", async || (files() == 0).then_some(())).await;
    assert_eq!(third.admin().ok("list_runs", json!({})).await["runs"], json!([]));
}

#[tokio::test]
async fn with_two_replicas_each_of_200_runs_completes_once() {
    let installation = Installation::new().await;
    let replicas = [installation.serve(), installation.serve()];
    let (admins, mut runs) = ([replicas[0].admin(), replicas[1].admin()], Vec::new());
    for admin in admins.iter().cycle().take(200) {
        runs.push(admin.ok("sales_report", json!({"year": 2021, "pause_ms": 1})).await);
    }
    for run in &runs {
        admins[0].run_with(run, json!({"status": "completed"})).await;
        assert_has(&admins[1].ok("get_run_details", which(run)).await, json!({"attempts": 1, "events": [{}]}));
    }
    let ended = replicas.each_ref().map(|replica| replica.log().matches("a run ended").count());
    assert!(ended[0] + ended[1] == 200 && !ended.contains(&0), "{ended:?}");
}
