//! Runs that the application starts by itself: enqueued, by a trigger, and on a schedule.

use onefold::{chrono::TimeDelta, prelude::*, serde_json::Value};

use crate::support::{files::eventually, process::Installation, *};

mod declared {
    use onefold::{chrono::TimeDelta, prelude::*, tokio::sync::Semaphore};

    /// A switch.
    #[entity(soft_delete)]
    #[access(read = signed_in, write = role(clerk))]
    pub struct Lamp {
        #[field(key)]
        pub id: i64,
        pub level: i64,
        #[field(read = role(sales))]
        pub price: Option<i64>,
        pub code: Option<Secret>,
    }

    /// What a run has seen.
    #[entity]
    #[access(read = signed_in, create = role(clerk))]
    pub struct Trace {
        #[field(key)]
        pub id: i64,
        pub text: String,
    }

    pub async fn trace(run: &Run, text: String) -> Result<()> {
        run.write("trace", async |cx| cx.create(NewTrace::new(text.clone())).await.map(drop)).await
    }

    /// Note each change of a level.
    #[operation(background, acts_as = watcher, roles(clerk), trigger(create, update, delete, restore, when = level < 100 && (changed(level) || level == 7)))]
    pub async fn watch_lamp(run: &Run, write: Write<Lamp>) -> Result<()> {
        let [old, new] =
            [write.old, write.new].map(|side| side.map(|lamp| (lamp.level, lamp.price, lamp.code.is_some())));
        trace(run, format!("{:?} {old:?} {new:?}", write.action)).await
    }

    /// It sets itself off.
    #[operation(background, acts_as = watcher, roles(clerk), trigger(update, when = level >= 100 && level < 1000))]
    pub async fn brighten(run: &Run, write: Write<Lamp>) -> Result<()> {
        let Some(Lamp { id, level, .. }) = write.new else { return Ok(()) };
        run.write("up", async |cx| {
            cx.update(id, LampPatch { level: Some(level + 1), ..Default::default() }).await.map(drop)
        })
        .await
    }

    /// It waits to be let through.
    #[operation(background, acts_as = watcher, trigger(create, when = level == 1000))]
    pub async fn linger(_run: &Run, _write: Write<Lamp>, gate: State<Semaphore>) -> Result<()> {
        gate.acquire().await.map(drop).map_err(Error::internal)
    }

    #[input]
    pub struct Reminder {
        pub text: String,
        #[field(default = 0)]
        pub days: i64,
    }

    /// Leave a trace.
    #[operation(background, acts_as = reminders, roles(clerk))]
    pub async fn remind(run: &Run, reminder: Reminder) -> Result<()> {
        trace(run, reminder.text).await
    }

    /// Ask for a reminder.
    #[operation(access = public, approval(when = text == "ask"))]
    pub async fn plan(cx: &Cx, reminder: Reminder) -> Result<()> {
        cx.enqueue::<remind>(reminder.clone()).at(cx.now() + TimeDelta::days(reminder.days)).await?;
        if reminder.text == "fail" { Err(Error::conflict("No.")) } else { Ok(()) }
    }

    /// Count the lamps.
    #[operation(background, acts_as = reports, share = role(sales), schedule(cron = "0 3 * * *", zone = "Europe/Oslo"))]
    pub async fn count_lamps(run: &Run, gate: State<Semaphore>) -> Result<i64> {
        drop(gate.acquire().await);
        run.artifact("lamps.txt", b"some".as_slice()).await?;
        run.read(async |cx| cx.find(Filter::<Lamp>::all()).count().await).await
    }
}

type Gate = onefold::tokio::sync::Semaphore;

async fn world(permits: usize) -> World {
    World::of(App::new("lamps", "1.0.0").roles(crate::roles::ALL).modules_in(module_path!()).state(Gate::new(permits)))
        .await
}

async fn open_gate(world: &World) {
    world.app.admin().transact(async |cx| cx.state::<Gate>().map(|gate| gate.add_permits(10))).await.unwrap();
}

async fn traces(world: &World) -> Vec<Value> {
    world.app.settle().await.unwrap();
    items(&world.admin.column("trace", "text", json!({})).await)
}

async fn runs(api: &Api, operation: &str, everyones: bool) -> Vec<Value> {
    items(&api.ok("list_runs", json!({"operation": operation, "all_users": everyones, "limit": 50})).await["runs"])
}

#[tokio::test]
async fn an_enqueued_run_happens_if_and_only_if_its_change_commits() {
    let world = world(10).await;
    world.admin.ok("plan", json!({"text": "dry", "dry_run": true})).await;
    world.admin.refused("plan", json!({"text": "fail"})).await.is(409, "No.");
    let proposal = world.admin.unattended().refused("plan", json!({"text": "ask"})).await;
    world.admin.ok("plan", json!({"text": "later", "days": 3})).await;
    assert_eq!(world.anonymous().rest("POST operations/plan", json!({"text": "now"})).await.status, 200);
    assert_eq!(traces(&world).await, ["now"]);
    world.admin.approve_own(proposal).await.unwrap();
    world.app.advance(TimeDelta::days(2)).await.unwrap();
    assert_eq!(traces(&world).await, ["now", "ask"]);
    world.app.advance(TimeDelta::days(1)).await.unwrap();
    assert_eq!(traces(&world).await, ["now", "ask", "later"]);
    assert_has(
        &world.admin.audit(json!({"entity": "trace"})).await[0],
        json!({"actor": "reminders@app.invalid", "surface": "enqueued"}),
    );

    assert_eq!(world.admin.rest("POST operations/remind", json!({"text": "direct"})).await.status, 404);
    world
        .admin
        .refused(
            "apply_changes",
            json!({"steps": [{"action": "call", "operation": "remind", "arguments": {"text": "x"}}]}),
        )
        .await
        .is(422, "Unknown operation");
    assert!(world.app.admin().call("remind", json!({"text": "direct"})).await.is_err());
}

#[tokio::test]
async fn a_trigger_fires_for_every_way_to_write_with_what_its_roles_may_read() {
    let (world, mut count) = (world(10).await, 0);
    let admin = &world.admin;
    let mut next = async |expected: Option<&str>| {
        let all = traces(&world).await;
        assert_eq!(all[count..], *Vec::from_iter(expected));
        count = all.len();
    };
    let created = admin.create("lamp", json!({"level": 1, "price": 5, "code": "hush"})).await;
    next(Some("Create None Some((1, None, false))")).await;
    let cause = format!("change {}", created["_change_id"].as_str().unwrap());
    assert_has(
        &admin.audit(json!({"entity": "trace"})).await[0],
        json!({"actor": "watcher@app.invalid", "surface": "trigger", "client": cause}),
    );
    admin.update("lamp", 1, json!({"price": 6})).await.unwrap();
    admin.ok("update_record", json!({"entity": "lamp", "id": 1, "data": {"level": 9}, "dry_run": true})).await;
    next(None).await;
    let changed = admin.update("lamp", 1, json!({"level": 2})).await.unwrap();
    next(Some("Update Some((1, None, false)) Some((2, None, false))")).await;
    admin.undo(&[&changed]).await.unwrap();
    next(Some("Update Some((2, None, false)) Some((1, None, false))")).await;
    assert_eq!(admin.put("POST entities/lamp/-/import?name=a.csv", "id,level\n2,7\n").await.status, 200);
    next(Some("Create None Some((7, None, false))")).await;
    admin.delete("lamp", 2).await.unwrap();
    next(Some("Delete Some((7, None, false)) None")).await;
    admin.restore("lamp", 2).await.unwrap();
    next(Some("Restore Some((7, None, false)) Some((7, None, false))")).await;
    admin.ok("delete_record", json!({"entity": "lamp", "id": 2, "purge": true, "confirm": true})).await;
    next(None).await;
}

#[tokio::test]
async fn a_loop_of_triggers_is_stopped_and_reported() {
    let world = world(10).await;
    world.admin.create("lamp", json!({"level": 500})).await;
    world.admin.update("lamp", 1, json!({"level": 100})).await.unwrap();
    world.app.settle().await.unwrap();
    assert_eq!(world.admin.read("lamp", 1).await["level"], 105);
    let last = &runs(&world.admin, "brighten", true).await[0];
    assert!(
        last["error"]["detail"].as_str().unwrap().starts_with("A loop was stopped: brighten set off brighten"),
        "{last}"
    );
}

#[tokio::test]
async fn the_runs_of_a_large_import_let_others_pass() {
    let world = world(0).await;
    // The first runs of a change are like any other, and these end at once.
    let file = format!("level\n{}{}", "5\n".repeat(20), "1000\n".repeat(30));
    assert_eq!(world.admin.put("POST entities/lamp/-/import?name=a.csv", file).await.status, 200);
    let running =
        async || runs(&world.admin, "linger", true).await.iter().filter(|run| run["status"] == "running").count();
    eventually("the large change to take its workers", async || (running().await == 3).then_some(())).await;
    world.admin.ok("plan", json!({"text": "urgent"})).await;
    let is_done = async || !items(&world.admin.column("trace", "id", json!({"text": "urgent"})).await).is_empty();
    eventually("the other run", async || is_done().await.then_some(())).await;
    assert_eq!(running().await, 3);
}

#[tokio::test]
async fn a_schedule_fires_once_after_a_downtime_and_its_result_is_shared() {
    let world = world(10).await;
    let (buyer, clerk) = (world.user("buyer", &["sales"]).await, world.user("clerk", &["clerk"]).await);
    world.app.advance(TimeDelta::days(10)).await.unwrap();
    let seen = runs(&buyer, "count_lamps", false).await;
    assert_has(&json!(seen), json!([{"status": "completed", "user": "reports@app.invalid", "surface": "schedule"}]));
    let run = json!({"run_id": seen[0]["run_id"]});
    assert_eq!(buyer.ok("get_run_result", run.clone()).await["result"], 0);
    assert_has(&buyer.ok("list_run_artifacts", run.clone()).await, json!({"artifacts": [{"name": "lamps.txt"}]}));
    buyer.refused("cancel_run", run.clone()).await.is(403, "only shared");
    clerk.refused("get_run_result", run).await.is(404, "No run");
    assert_eq!(buyer.get("system/schedules").await.status, 403);

    let listed = &world.admin.get("system/schedules").await.body["schedules"][0];
    let [last, next] = ["last_at", "next_at"].map(|name| listed[name].as_str().unwrap().parse::<Timestamp>().unwrap());
    assert!(listed["last_status"] == "completed" && next > last && next - last <= TimeDelta::hours(25), "{listed}");
    world.app.advance(next - last).await.unwrap();
    assert_eq!(runs(&buyer, "count_lamps", false).await.len(), 2);
}

#[tokio::test]
async fn a_schedule_does_not_overlap_itself() {
    let world = world(0).await;
    world.app.settle().await.unwrap();
    let start = async || world.admin.rest("POST system/schedules/count_lamps/runs", json!({})).await.status;
    assert_eq!([start().await, start().await], [200, 409]);
    let (next, past) = (
        async || world.admin.get("system/schedules").await.body["schedules"][0]["next_at"].to_string(),
        "2020-01-01T00:00:00",
    );
    files::sql(&world.app, &format!("UPDATE onefold_schedules SET next_at = '{past}+00:00'")).await;
    eventually("the due time to pass", async || (!next().await.contains(past)).then_some(())).await;
    open_gate(&world).await;
    world.app.settle().await.unwrap();
    assert_eq!(runs(&world.admin, "count_lamps", true).await.len(), 1);
    assert_eq!(start().await, 200);
}

#[tokio::test]
async fn the_helpdesk_mails_answers_and_closes_what_is_resolved() {
    let world = World::of(onefold_app::app()).await.demo().await;
    let (customer, other) = (world.user("customer", &[]).await, world.tenant("Other").await);
    let stranger = world.member(&other, "stranger", "agent").await;
    let ticket = stranger.create("ticket", json!({"subject": "Mine"})).await;
    stranger.ok("update_record", json!({"entity": "ticket", "id": ticket["id"], "transition": "resolve"})).await;
    let asked = &customer.column("ticket", "id", json!({"status": "pending"})).await[0];
    customer.create("comment", json!({"ticket_id": asked, "body": "It works now."})).await;
    let draft =
        json!({"action": "create", "entity": "comment", "data": {"ticket_id": asked, "body": "Private"}, "as": "new"});
    let hide =
        json!({"action": "update", "entity": "comment", "id": {"from_step": "new.id"}, "data": {"internal": true}});
    world.user("agent", &[]).await.ok("apply_changes", json!({"steps": [draft, hide]})).await;
    let helpdesk = world.admin.column("user", "id", json!({"email": "helpdesk@app.invalid"})).await;
    world.admin.delete("user", helpdesk[0].clone()).await.unwrap_err().is(409, "acts as this user");
    let mail = world.app.mail().await.unwrap();
    let mail: Vec<_> = mail.iter().map(|mail| [&mail.to, &mail.subject, &mail.text]).collect();
    assert_eq!(mail, [["customer@example.com", "Re: Cannot download my order", "Could you try the link again?"]]);

    let closed = async || items(&world.admin.column("ticket", "id", json!({"status": "closed"})).await).len();
    world.app.advance(TimeDelta::days(6)).await.unwrap();
    assert_eq!(closed().await, 0);
    world.app.advance(TimeDelta::days(2)).await.unwrap();
    assert_eq!(closed().await, 2);
    assert_eq!(
        [
            runs(&stranger, "close_resolved_tickets", false).await.len(),
            runs(&customer, "close_resolved_tickets", false).await.len()
        ],
        [2, 0]
    );

    world.admin.ok("delete_record", json!({"entity": "ticket", "id": asked, "purge": true, "confirm": true})).await;
    assert_eq!(world.app.mail().await.unwrap(), []);
}

#[tokio::test]
async fn the_operator_sets_how_long_things_are_kept() {
    let installation = Installation::new().await;
    let served = installation.start(&mut installation.command(&["serve", "--demo"]));
    let artist = |name| json!({"action": "create", "entity": "artist", "data": {"name": name}});
    let cut = served.admin().ok("apply_changes", json!({"steps": [artist("Old"), artist("New")]})).await;
    let count =
        async |table| installation.sql(&format!("SELECT CAST(count(*) AS text) FROM onefold_{table}")).await.unwrap();
    eventually("the mail", async || (count("deliveries WHERE ended_at IS NOT NULL").await == "1").then_some(())).await;
    drop(served);
    let old = oauth::in_seconds(-4 * 86_400);
    installation.script(&format!("UPDATE onefold_audit SET at = '{old}' WHERE seq < (SELECT max(seq) FROM onefold_audit); UPDATE onefold_deliveries SET ended_at = '{old}'; \
        INSERT INTO onefold_clients (id, name, redirect_uris) VALUES ('idle', 'Idle', '[]')")).await;
    let days = ["AUDIT", "DELIVERY", "CLIENT"].map(|what| (format!("ONEFOLD_{what}_KEEP_DAYS"), "3"));
    let served = installation.start(installation.command(&["serve"]).envs(days));
    eventually("the upkeep", async || (count("clients WHERE expires_at IS NOT NULL").await == "1").then_some(())).await;
    assert_eq!([count("audit").await, count("deliveries").await], ["1", "0"]);
    served.admin().undo(&[&cut]).await.unwrap_err().is(409, "has left the audit");
}
