//! Every way to write is the same unit of work, and so gives the same guarantees.

use std::{panic::AssertUnwindSafe, sync::Mutex, time::Duration};

use futures_util::{FutureExt, future::join_all};
use onefold::{Client, prelude::*, serde_json::Value};

use crate::support::*;

mod depot {
    use super::*;

    onefold::roles! { global { clerk } }

    /// What has been announced after a commit.
    #[derive(Default)]
    pub struct Announced(pub Mutex<Vec<String>>);

    /// It has hooks, so each write of it runs alone.
    #[entity(hooks)]
    #[access(read = signed_in, write = role(clerk) && code != "forbidden")]
    pub struct Parcel {
        #[field(key)]
        pub id: i64,
        #[field(unique, len = 1..=40)]
        pub code: String,
    }

    impl Hooks for Parcel {
        async fn after_write(cx: &Cx, write: &Write<Self>) -> Result<()> {
            let (Some(parcel), announced) = (write.new.clone(), cx.state::<Announced>()?) else { return Ok(()) };
            cx.after_commit(async move {
                announced.0.lock().unwrap().push(parcel.code);
                Ok(())
            });
            Ok(())
        }
    }

    /// It has none, so writes that arrive together share a commit.
    #[entity]
    #[access(read = signed_in, write = role(clerk) && code != "forbidden")]
    pub struct Letter {
        #[field(key)]
        pub id: i64,
        #[field(unique, len = 1..=40)]
        pub code: String,
    }

    #[input]
    pub struct Delivery {
        pub entity: String,
        pub codes: Vec<String>,
    }

    pub async fn add(cx: &Cx, entity: &str, codes: &[String]) -> Result<()> {
        for code in codes {
            match entity {
                "parcel" => drop(cx.create(NewParcel::new(code.as_str())).await?),
                _ => drop(cx.create(NewLetter::new(code.as_str())).await?),
            }
        }
        Ok(())
    }

    /// Receive a delivery.
    #[operation(access = signed_in)]
    pub async fn receive(cx: &Cx, delivery: Delivery) -> Result<()> {
        add(cx, &delivery.entity, &delivery.codes).await
    }

    /// Receive a delivery later.
    #[operation(access = signed_in, background)]
    pub async fn receive_later(run: &Run, delivery: Delivery) -> Result<()> {
        run.write("all", async |cx: &Cx| add(cx, &delivery.entity, &delivery.codes).await).await
    }

    /// Have everything shredded.
    #[operation(destructive, outside_effects)]
    pub async fn shred(_cx: &Cx) -> Result<()> {
        Ok(())
    }

    /// Give what has been announced since the last call.
    #[operation(access = signed_in, read_only)]
    pub async fn take_announced(_cx: &Cx, announced: State<Announced>) -> Result<Vec<String>> {
        Ok(std::mem::take(&mut announced.0.lock().unwrap()))
    }

    pub fn app() -> App {
        App::new("depot", "1").roles(roles::ALL).modules_in(module_path!()).state(Announced::default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    /// One call for each record, all at once.
    Calls,
    Batch,
    Handler,
    Transact,
    RunStep,
    Import,
    /// Of a change that deleted the records.
    Undo,
}

struct Depot {
    world: World,
    clerk: Api,
    in_process: Client,
    entity: &'static str,
}

impl Depot {
    async fn batch(&self, steps: impl Iterator<Item = Value>) -> Result<Value, Refusal> {
        self.clerk.tool("apply_changes", json!({"steps": steps.collect::<Vec<_>>(), "confirm": true})).await
    }

    async fn create_all(&self, codes: &[String]) -> Result<Value, Refusal> {
        self.batch(codes.iter().map(|code| json!({"action": "create", "entity": self.entity, "data": {"code": code}})))
            .await
    }

    /// Makes the records and deletes them again, and gives that change.
    async fn deletion_of(&self, codes: &[String]) -> Value {
        self.create_all(codes).await.unwrap();
        let ids = items(&self.clerk.column(self.entity, "id", json!({"code": {"in": codes}})).await);
        let steps = ids.iter().map(|id| json!({"action": "delete", "entity": self.entity, "id": id}));
        self.batch(steps).await.unwrap()
    }

    /// Whether all of them were written.
    async fn write(&self, way: Way, codes: &[String], deletion: &Value) -> bool {
        let (Self { clerk, entity, .. }, delivery) = (self, json!({"entity": self.entity, "codes": codes}));
        match way {
            Way::Calls => {
                let create = |code| clerk.tool("create_record", json!({"entity": entity, "data": {"code": code}}));
                join_all(codes.iter().map(create)).await.iter().all(Result::is_ok)
            }
            Way::Batch => self.create_all(codes).await.is_ok(),
            Way::Handler => clerk.tool("receive", delivery).await.is_ok(),
            Way::Transact => self.in_process.transact(async |cx| depot::add(cx, entity, codes).await).await.is_ok(),
            Way::RunStep => {
                let run = json!({"run_id": clerk.ok("receive_later", delivery).await["run_id"]});
                loop {
                    match clerk.ok("get_run_status", run.clone()).await["status"].as_str().unwrap() {
                        "pending" | "running" => tokio::time::sleep(Duration::from_millis(20)).await,
                        status => break status == "completed",
                    }
                }
            }
            Way::Import => {
                let request =
                    clerk.request(&format!("POST entities/{entity}/-/import")).header("content-type", "text/csv");
                send(request.body(format!("code\n{}\n", codes.join("\n")))).await.status == 200
            }
            Way::Undo => clerk.undo(&[deletion]).await.is_ok(),
        }
    }

    async fn stored(&self, codes: &[String]) -> Vec<Value> {
        let mut found = items(&self.world.admin.column(self.entity, "code", json!({"code": {"in": codes}})).await);
        found.sort_by_key(Value::to_string);
        found
    }

    async fn announced(&self) -> Vec<Value> {
        let mut codes = items(&self.clerk.ok("take_announced", json!({})).await["result"]);
        codes.sort_by_key(Value::to_string);
        codes
    }

    /// Writes, and checks that the records, their audit entries and their effects are all there or all absent.
    async fn check(&self, way: Way, codes: &[String], deletion: &Value, expected: &[String]) -> Vec<Value> {
        let (admin, case) = (&self.world.admin, format!("{way:?} of {} {codes:?}", self.entity));
        let earlier = admin.audit(json!({"entity": self.entity})).await;
        self.announced().await;
        assert_eq!(self.write(way, codes, deletion).await, expected == codes, "{case}");

        assert_eq!(self.stored(&codes[..2]).await, expected, "{case}");
        let mut entries = admin.audit(json!({"entity": self.entity})).await;
        entries.drain(..earlier.len());
        assert_eq!(pluck(&entries, "actor"), json!(vec!["clerk@example.com"; expected.len()]), "{case}");
        // An undo runs no hook.
        let has_effects = self.entity == "parcel" && way != Way::Undo;
        assert_eq!(self.announced().await, if has_effects { expected } else { &[] }, "{case}");
        entries
    }
}

#[tokio::test]
async fn every_way_to_write_is_checked_audited_and_whole_or_absent() {
    use Way::*;
    for entity in ["parcel", "letter"] {
        let world = World::of(depot::app()).await;
        let (clerk, in_process) =
            (world.user("clerk", &["clerk"]).await, world.app.user("clerk@example.com", &[]).await.unwrap());
        let depot = Depot { world, clerk, in_process, entity };
        for way in [Calls, Batch, Handler, Transact, RunStep, Import, Undo] {
            let codes = |names: &[&str]| names.iter().map(|name| format!("{way:?} {name}")).collect::<Vec<_>>();
            let (good, clashing) = (codes(&["a", "b"]), codes(&["c", "d", "taken"]));
            let deletions = match way {
                Undo => [depot.deletion_of(&good).await, depot.deletion_of(&clashing).await],
                _ => Default::default(),
            };

            let entries = depot.check(way, &good, &deletions[0], &good).await;
            assert_eq!(entries[0]["change_id"] == entries[1]["change_id"], way != Calls, "{way:?} is one change");
            let ids: Vec<_> = entries.iter().map(|entry| json!({"_change_id": entry["change_id"]})).collect();
            depot
                .world
                .admin
                .undo(&ids.iter().take(if way == Calls { 2 } else { 1 }).collect::<Vec<_>>())
                .await
                .unwrap();
            assert_eq!(depot.stored(&good).await, [""; 0], "{way:?} can be undone");

            // The last record breaks a unique key, a rule, or a limit. An undo can only meet the first.
            depot.world.admin.create(entity, json!({"code": clashing[2]})).await;
            let mut failing = vec![clashing];
            if way != Undo {
                failing.push([codes(&["e", "f"]), vec!["forbidden".into()]].concat());
                failing.push(codes(&["g", "h", &"long".repeat(20)]));
            }
            for codes in failing {
                depot.check(way, &codes, &deletions[1], if way == Calls { &codes[..2] } else { &[] }).await;
            }
        }
    }
}

#[tokio::test]
async fn a_panic_in_transact_reaches_its_caller_after_the_rollback() {
    let world = World::of(depot::app()).await;
    let admin = world.app.admin();
    let failing = admin.transact::<()>(async |cx| {
        depot::add(cx, "letter", &["a".into()]).await?;
        panic!("an assertion fails");
    });
    assert!(AssertUnwindSafe(failing).catch_unwind().await.is_err());
    assert_eq!(world.admin.count("letter").await, 0);
}

#[tokio::test]
async fn the_scope_to_undo_a_write_of_a_user_is_checked_before_its_history() {
    let world = World::of(depot::app()).await;
    let (narrow, id) = (world.scoped("narrow", &["admin"], "write").await, json!(world.app.admin().id()));
    let first = world.admin.update("user", id.clone(), json!({"name": "One"})).await.unwrap();
    world.admin.update("user", id, json!({"name": "Two"})).await.unwrap();
    narrow.undo(&[&first]).await.unwrap_err().is(403, "`delete` scope");
}

#[tokio::test]
async fn a_step_that_needs_confirmation_is_named() {
    let world = World::of(depot::app()).await;
    let steps = json!([{"action": "call", "operation": "shred"}]);
    assert_eq!(
        Refusal(world.admin.rest("POST changes", json!({"steps": steps})).await.body).is(422, "Step 1").fields(),
        ["steps[0]"]
    );
}
