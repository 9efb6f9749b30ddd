//! `serve --existing`, with no declarations.

use onefold::serde_json::{Value as Json, json};

use super::{is_postgres, outside, schema};
use crate::support::{
    files::{all_stored, eventually},
    process::{Installation, Served, outcome},
    *,
};

const FIRST: &str = "00000000-0000-0000-0000-000000000001";

pub struct Theirs {
    home: Installation,
}

impl Theirs {
    async fn new() -> Self {
        Self::with(schema()).await
    }

    pub async fn with(tables: &str) -> Self {
        let theirs = Self { home: Installation::new().await };
        theirs.run(tables).await;
        theirs
    }

    pub async fn run(&self, sql: &str) {
        outside(self.home.database.url(), sql).await;
    }

    fn own_url(&self) -> String {
        match is_postgres() {
            true => format!("{}?options=-csearch_path%3Donefold", self.home.database.url()),
            false => format!("sqlite://{}/data/test.onefold.db", self.home.folder.path().display()),
        }
    }

    pub fn serve(&self, flags: &[&str]) -> (Served, Api) {
        let mut served =
            self.home.start(self.home.command(&["serve", "--existing", self.home.database.url()]).args(flags));
        served.database_url = self.own_url();
        let admin = served.admin();
        (served, admin)
    }

    /// A table's rows as the database itself spells them.
    pub async fn rows(&self, table: &str) -> String {
        let sql = match is_postgres() {
            true => format!("SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM \"{table}\" t"),
            false => {
                let quoted = format!(
                    "SELECT group_concat('quote(\"' || name || '\")', ' || '','' || ') FROM pragma_table_info('{table}')"
                );
                format!(
                    "SELECT group_concat(r, ' ' ORDER BY r) FROM (SELECT {} AS r FROM \"{table}\")",
                    self.home.sql(&quoted).await.unwrap()
                )
            }
        };
        self.home.sql(&sql).await.unwrap_or_default()
    }
}

pub async fn list(api: &Api, entity: &str, mut arguments: Json) -> Vec<Json> {
    arguments["entity"] = entity.into();
    api.pages("list_records", arguments).await
}

#[tokio::test]
async fn it_is_served_read_only_under_names_that_callers_can_use() {
    let theirs = Theirs::new().await;
    let file = || std::fs::read(theirs.home.database.folder().join("test.db")).ok();
    let before = file();
    let (served, admin) = theirs.serve(&[]);
    assert!(served.banner.contains("Hidden, as likely credentials: password_hash of"), "{}", served.banner);
    assert_eq!(served.banner.contains("broken is left out"), !is_postgres());
    let ann = admin.read("app_user", 2).await;
    let shown = json!({"id": 2, "full_name": "Ann O'Neil", "email": "ann@example.com", "boss_id": null, "app_user_version": 7,
        "created_at": "2021-06-01T23:30:00.250", "deleted_at": null});
    assert_eq!(without(&ann, &["version", "_web_url"]), shown);
    admin
        .refused("list_records", json!({"entity": "app_user", "filter": {"password_hash": "hunter2"}}))
        .await
        .is(422, "Unknown");
    admin.refused("list_records", json!({"entity": "app_user", "sort": ["version"]})).await.is(422, "digest");
    admin.update("app_user", 2, json!({"email": "a@example.com"})).await.unwrap_err().is(403, "served read-only");
    admin.refused("create_record", json!({"entity": "scan", "data": {}})).await.is(403, "has no key");
    admin.refused("get_record", json!({"entity": "spending", "id": "1"})).await.is(422, "have no id");

    let expanded = json!({"entity": "order", "id": 1, "fields": ["type", "user.full_name", "order_lines.total", "order_lines.parcels.code"]});
    let lines = json!([{"no": 1, "total": "0.30", "parcels": []}, {"no": 2, "total": "19.99", "parcels": [{"code": "a"}, {"code": "c"}]}]);
    assert_has(
        &admin.ok("get_record", expanded).await,
        json!({"type": "it's new", "user": {"full_name": "Zoë Groß"}, "order_lines": lines}),
    );
    assert_eq!(
        admin.column("parcel", "code", json!({"order_line.unit_price": {"gt": 10}, "app_user.id": 2})).await,
        json!(["a"])
    );
    assert_eq!(admin.column("app_user", "id", json!({"boss.full_name": {"starts_with": "ann"}})).await, json!([3]));
    assert_eq!(
        admin.column("app_user", "id", json!({"created_at": {"gt": "2021-06-01T23:30:00"}})).await,
        json!([2, 3])
    );
    let sums =
        json!({"entity": "order_line", "group_by": ["order.user.created_at:month"], "measures": {"sum": "sum(total)"}});
    assert_eq!(pluck(&items(&admin.ok("aggregate_records", sums).await["groups"]), "sum"), json!(["30.29", "1.00"]));
    assert_eq!(String::from_utf8(admin.bytes("entities/scan/-/export").await).unwrap().lines().count(), 6);
    assert!(admin.get("openapi.json").await.body["paths"]["/api/v1/entities/spending"].get("get").is_some());

    for (search, found) in [("zoe gross", [1]), ("oneil", [2]), ("\"ann o neil\"", [2]), ("BO", [3])] {
        assert_eq!(pluck(&list(&admin, "app_user", json!({"search": search})).await, "id"), json!(found), "{search}");
    }
    assert!(list(&admin, "app_user", json!({"search": "eil hunter2", "match": "any"})).await.is_empty());
    assert_has(
        &admin.ok("search_records", json!({"search": "groß"})).await["records"],
        json!([{"entity": "app_user", "id": "1"}]),
    );
    drop(served);
    assert!(before == file(), "the file has changed");
}

#[tokio::test]
async fn every_sort_pages_through_every_row_once() {
    let theirs = Theirs::new().await;
    let (_served, admin) = theirs.serve(&[]);
    for entity in ["sample", "scan", "spending", "parcel", "order_line", "app_user"] {
        let fields = items(&admin.ok("get_entity_meta", json!({"entity": entity})).await["fields"]);
        let sortable = fields
            .iter()
            .filter(|field| !["list", "json"].contains(&field["type"].as_str().unwrap()) && field["name"] != "version");
        let count = admin.count(entity).await;
        for sort in
            sortable.flat_map(|field| ["", "-"].map(|sign| format!("{sign}{}", field["name"].as_str().unwrap())))
        {
            let whole = list(&admin, entity, json!({"sort": [sort]})).await;
            assert_eq!(json!(whole.len()), count, "{entity} by {sort}");
            assert_eq!(list(&admin, entity, json!({"sort": [sort], "limit": 1})).await, whole, "{entity} by {sort}");
            admin.ok("aggregate_records", json!({"entity": entity, "group_by": [sort.trim_start_matches('-')]})).await;
        }
    }
    assert_eq!(pluck(&list(&admin, "parcel", json!({"sort": ["code"]})).await, "code"), json!(["a", "B", "c"]));
    assert_eq!(
        pluck(&list(&admin, "scan", json!({"limit": 2})).await, "place"),
        json!(["Bern", "Oslo", "Oslo", "Oslo", null])
    );
}

#[tokio::test]
async fn each_type_is_shown_whole_and_comes_back_unchanged() {
    let theirs = Theirs::new().await;
    let ((_served, admin), before) = (theirs.serve(&["--allow-writes"]), theirs.rows("sample").await);
    let all = list(&admin, "sample", json!({})).await;
    let long = r#"{"n": 12345678901234567890.123}"#;
    let both = json!({"big": "9007199254740993", "double": 1e-300, "part": "99.50", "flag": false, "day": "0001-01-01",
        "here": "2021-03-28T02:30:00.000001", "document": long, "bytes": "AP8=", "kolichestvo": 1, "column_2nd": 2});
    assert_has(&all[0], both);
    let (shown, filters) = match is_postgres() {
        true => (
            json!([{"single": 0.1, "wide": "123456789012345678901234567890.000000000000000000010", "code": "ab", "mood": "so-so",
                "moods": ["Good", "1st"], "grid": [[1, 2], [null, 4]], "words": ["a,b", "c\"d", "e\\f", "NULL", ""], "prices": ["1.50"],
                "plain": {"b": 1, "a": [null]}, "clock": "24:00:00", "span": "1 year 2 days 00:00:01.5", "there": "2020-12-31T18:30:00Z",
                "address": "10.0.0.1/8", "bits": "101", "pair": "(1,\"x y\")"},
                {"single": "NaN", "part": "NaN", "day": "infinity", "here": "0044-03-15 00:00:00 BC", "document": "text"}, {"wide": "10.50"}]),
            json!([{"handle": "ZOE"}, {"single": 0.1}, {"span": {"gt": "P3D"}}, {"prices": {"contains": "1.5"}}, {"mood": {"lt": "Good"}},
                {"code": "ab"}, {"address": {"starts_with": "10."}}, {"there": {"gt": "2020-01-01T00:00:00Z", "lt": "2030-01-01T00:00:00Z"}}, {"wide": {"gt": 11}}]),
        ),
        false => (
            json!([{"wide": "0.1", "there": "2021-01-01T00:00:00Z", "millis": "2021-01-01T00:00:00.123Z", "loose": "x"},
                {"big": "", "double": "n/a", "part": "free", "flag": "maybe", "day": "soon", "document": "{broken", "kolichestvo": "1.5"}, {"flag": true}]),
            json!([{"millis": {"gt": "2021-01-01T00:00:00Z"}}, {"there": "2021-01-01T00:00:00Z"}, {"big": {"gt": 0}}, {"wide": {"lt": 1}}]),
        ),
    };
    assert_has(&json!(all), shown);
    let common = json!([{"big": "9007199254740993"}, {"part": {"gt": 50, "lt": 100}}, {"flag": false}, {"here": "2021-03-28T02:30:00.000001"}, {"bytes": "AP8="}]);
    for filter in items(&filters).into_iter().chain(items(&common)) {
        assert_eq!(admin.column("sample", "id", filter.clone()).await, json!([FIRST]), "{filter}");
    }
    let sums = json!({"entity": "sample", "filter": {"id": {"ne": FIRST}}, "measures": {"sum": "sum(wide * 2)", "most": "max(wide)"}});
    let expected =
        if is_postgres() { json!({"sum": "39.00", "most": "10.50"}) } else { json!({"sum": "39", "most": "10.5"}) };
    assert_eq!(admin.ok("aggregate_records", sums).await["groups"][0], expected);

    for record in &all {
        let again = admin.update("sample", record["id"].clone(), without(record, &["version"])).await.unwrap();
        assert_eq!(again["version"], record["version"]);
    }
    let deleted =
        admin.ok("bulk_delete_records", json!({"entity": "sample", "ids": pluck(&all, "id"), "confirm": true})).await;
    admin.undo(&[&deleted]).await.unwrap();
    assert_eq!(theirs.rows("sample").await, before);
    assert_eq!(list(&admin, "sample", json!({})).await, all);

    admin
        .update("sample", FIRST, json!({"part": "1000"}))
        .await
        .unwrap_err()
        .is(422, "part: Must have at most 3 digits");
    admin.update("sample", FIRST, json!({"bytes": "?"})).await.unwrap_err().is(422, "Base64");
    if is_postgres() {
        admin
            .update("sample", FIRST, json!({"fixed": "0.00000000001"}))
            .await
            .unwrap_err()
            .is(422, "10 decimal places");
        admin.update("sample", FIRST, json!({"address": "::1"})).await.unwrap_err().is(422, "address: Is read-only");
        admin.update("sample", FIRST, json!({"span": "a while"})).await.unwrap_err().is(422, "span");
        admin.update("sample", FIRST, json!({"part": "101"})).await.unwrap_err().is(422, "part: Breaks a check");
        assert_has(
            &admin.create("sample", json!({"span": "PT90M", "single": 0.123456789})).await,
            json!({"span": "01:30:00", "single": 0.12345679}),
        );
        let moved = admin.create("sales_eu_parcel", json!({"at": "2020-03-03", "id": 9_999_999_999_i64})).await;
        assert_has(
            &admin.read("sales_eu_parcel", "2020-03-03,9999999999").await,
            without(&moved, &["_change_id", "_web_url"]),
        );
        admin.create("file", json!({"id": "::1", "file_or": "x", "order_id": 1})).await;
        assert_eq!(admin.read("file", "::1").await["file_or"], "x");
    } else {
        let time = "2022-02-02T02:02:02Z";
        admin.update("sample", FIRST, json!({"there": time, "millis": time, "flag": true})).await.unwrap();
        assert!(
            theirs
                .rows("sample")
                .await
                .contains("'t','0001-01-01','2021-03-28 02:30:00.000001','2022-02-02T02:02:02.000Z',1643767322000,")
        );
    }
}

#[tokio::test]
async fn the_database_has_the_last_word_on_each_write() {
    let theirs = Theirs::new().await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    theirs
        .run(if is_postgres() { "ALTER TABLE \"OrderLine\" ALTER quantity SET DEFAULT 1 + 1" } else { "SELECT 1" })
        .await;
    let order = admin.create("order", json!({"user_id": 2})).await;
    assert_has(&order, json!({"order_id": 4, "type": "it's new", "touched": 0}));
    let line = admin.create("order_line", json!({"order_id": 4, "no": 1, "unit_price": "2.50"})).await;
    assert_eq!(line["total"], if is_postgres() { "5.00" } else { "2.50" });
    assert_has(
        &admin.update("order", 4, json!({"type": "rush"})).await.unwrap(),
        json!({"type": "rush", "touched": 1}),
    );

    let cases = [
        ("order_line", json!({"order_id": 4, "no": 2, "unit_price": 0}), 422, "unit_price: Breaks a check"),
        (
            "order_line",
            json!({"order_id": 4, "no": 2, "unit_price": 1, "quantity": 100}),
            422,
            "quantity: Breaks a check",
        ),
        (
            "order_line",
            json!({"order_id": 4, "no": 2, "unit_price": 1, "total": 1}),
            422,
            "total: Is set by the database",
        ),
        ("order_line", json!({"order_id": 4, "no": 1, "unit_price": 1}), 409, "with this key exists"),
        ("app_user", json!({"full_name": "BO"}), 409, "full_name: Clashes with another row"),
        (
            "app_user",
            json!({"full_name": "Cy", "email": "ann@example.com"}),
            409,
            "email: Another app_user has the same",
        ),
        ("app_user", json!({"full_name": "A name that is too long"}), 422, "full_name: Must have at most 12"),
        ("parcel", json!({"code": "d", "order_id": 1, "line": 3}), 422, "line: No order_line has this order_id and no"),
    ];
    for (entity, data, status, saying) in cases {
        admin.refused("create_record", json!({"entity": entity, "data": data})).await.is(status, saying);
    }
    let (before, set) = (
        theirs.rows("order").await,
        |id, to| json!({"action": "update", "entity": "order", "id": id, "data": {"type": to}}),
    );
    admin
        .refused("apply_changes", json!({"steps": [set(1, "fine"), set(2, "bad"), set(3, "fine")]}))
        .await
        .is(422, "No bad orders.");
    admin.delete("app_user", 2).await.unwrap_err().is(409, "still refer");
    assert_eq!(theirs.rows("order").await, before);

    let export = admin.bytes("entities/order_line/-/export").await;
    assert_has(
        &admin.put("POST entities/order_line/-/import?name=a.csv&mode=upsert", export).await.body,
        json!({"unchanged": 5}),
    );
}

#[tokio::test]
async fn a_cascade_shows_and_comes_back_or_else_cannot_be_undone() {
    let theirs = Theirs::new().await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    let everything = async || {
        [
            theirs.rows("user").await,
            theirs.rows("order").await,
            theirs.rows("OrderLine").await,
            theirs.rows("parcel").await,
        ]
    };
    let before = everything().await;
    let preview = admin.ok("delete_record", json!({"entity": "app_user", "id": 1, "dry_run": true})).await;
    let count = |entity: &str| items(&preview["changes"]).iter().filter(|change| change["entity"] == entity).count();
    assert_eq!(["app_user", "order", "order_line", "parcel"].map(count), [1, 2, 3, 3]);
    assert_eq!(everything().await, before);
    let deleted = admin.unattended().delete("app_user", 1).await.unwrap();
    admin.undo(&[&deleted]).await.unwrap();
    assert_eq!(everything().await, before);

    // The scans have no key, so they cannot be brought back.
    admin.unattended().delete("parcel", "c").await.unwrap();
    let removal = json!({"entity": "parcel", "id": "a", "confirm": true});
    assert!(admin.propose("delete_record", removal).await["detail"].to_string().contains("cannot be undone"));
    let deleted = admin.rest("DELETE entities/parcel/a", Json::Null).await.body;
    assert!(deleted["_note"].to_string().contains("deletes rows of"), "{deleted}");
    admin.undo(&[&deleted]).await.unwrap_err().is(409, "the database removed more");

    let created = admin.create("order", json!({"user_id": 3})).await;
    theirs.run("INSERT INTO \"OrderLine\" (\"OrderID\", \"No\", \"Unit Price\") VALUES (4, 1, 1)").await;
    admin.undo(&[&created]).await.unwrap_err().is(409, "have come to refer");
    theirs.run("UPDATE \"user\" SET boss_id = 3 WHERE id = 1; UPDATE \"user\" SET boss_id = NULL WHERE id = 3").await;
    admin.ok("bulk_delete_records", json!({"entity": "app_user", "ids": [1, 3], "confirm": true})).await;
}

#[tokio::test]
async fn another_programs_write_is_noticed() {
    let theirs = Theirs::new().await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    let retype = async |id, to: &str| admin.update("order", id, json!({"type": to})).await.unwrap();
    let (first, second, third) = (retype(1, "a").await, retype(1, "b").await, retype(1, "c").await);
    admin.undo(&[&first]).await.unwrap_err().is(409, "changed since");
    admin.undo(&[&third]).await.unwrap();
    admin.undo(&[&first, &second]).await.unwrap();
    assert_eq!(admin.read("order", 1).await["type"], "it's new");

    let changed = retype(2, "a").await;
    let patch = |version: &Json| {
        admin.request("PATCH entities/order/2").header("If-Match", format!("\"{version}\"")).json(&json!({}))
    };
    assert_eq!(send(patch(&changed["version"])).await.status, 200);
    theirs.run("UPDATE \"order\" SET \"UserID\" = 2 WHERE \"OrderID\" = 2").await;
    assert_eq!(send(patch(&changed["version"])).await.status, 412);
    admin.undo(&[&changed]).await.unwrap_err().is(409, "changed since");

    let own = theirs.own_url();
    let steps = |id| {
        let update = json!({"action": "update", "entity": "order", "id": id, "data": {"type": "new"}});
        let create =
            json!({"action": "create", "entity": "app_user", "data": {"full_name": format!("No. {id}")}, "as": "new"});
        let order = json!({"action": "create", "entity": "order", "data": {"user_id": {"from_step": "new.id"}}});
        json!({"steps": [update, create, order, {"action": "update", "entity": "app_user", "id": id, "data": {"password_hash": "x"}}]})
    };
    assert_has(&admin.ok("apply_changes", steps(1)).await["results"][0], json!({"type": "new"}));
    let proposal = admin.unattended().refused("apply_changes", steps(3)).await;
    theirs.run("UPDATE \"user\" SET email = 'bo@example.com' WHERE id = 3").await;
    assert_eq!(admin.approve_own(proposal).await.unwrap_err().0["code"], "stale");
    assert!(!all_stored(&own).await.contains("hunter2"));
}

#[tokio::test]
async fn the_operator_chooses_the_tables() {
    let theirs = Theirs::new().await;
    let names = async |flags| {
        let (_served, admin) = theirs.serve(flags);
        pluck(&items(&admin.ok("list_entities", json!({})).await["entities"]), "name")
    };
    assert_eq!(
        names(&["--only", "OrderLine,scan,order", "--except", "scan"]).await,
        json!(["order", "order_line", "user"])
    );
    let refusal = |flags: &[&str]| theirs.home.run(&[&["serve"], flags].concat()).unwrap_err();
    assert!(
        refusal(&["--existing", theirs.home.database.url(), "--only", "parcels"]).contains("Did you mean `parcel`?")
    );
    assert!(refusal(&["--existing", "missing.db"]).contains("missing.db cannot be read"));
    assert!(refusal(&["--allow-writes"]).contains("go with --existing"));
    if is_postgres() {
        assert_eq!(names(&["--schema", "Sales EU"]).await, json!(["file", "new_order", "parcel", "user"]));
    }
}

#[tokio::test]
async fn a_role_is_told_each_grant_that_it_lacks() {
    if !is_postgres() {
        return;
    }
    let (theirs, role) = (Theirs::new().await, format!("guest_{}", onefold::Uuid::now_v7().simple()));
    theirs.run(&format!("CREATE ROLE {role} LOGIN PASSWORD 'secret'; GRANT SELECT ON parcel, \"OrderLine\" TO {role}; GRANT SELECT (id, email) ON \"user\" TO {role}")).await;
    let mut url = reqwest::Url::parse(theirs.home.database.url()).unwrap();
    url.set_username(&role).and_then(|()| url.set_password(Some("secret"))).unwrap();
    theirs.run(&format!("REVOKE TEMPORARY ON DATABASE \"{}\" FROM PUBLIC", &url.path()[1..])).await;
    let command = || theirs.home.command(&["serve", "--existing", url.as_str(), "--allow-writes"]);
    let advice =
        |text: &str, start: &str| format!("{start}{}", text.split(start).nth(1).unwrap().lines().next().unwrap());
    theirs.run(&advice(&outcome(&mut command()).unwrap_err(), "CREATE SCHEMA")).await;
    let served = theirs.home.start(&mut command());
    let admin = served.admin().unattended();
    assert!(served.banner.contains(&format!("GRANT SELECT ON \"public\".\"order\" TO {role};")), "{}", served.banner);
    assert_eq!(
        without(&admin.read("app_user", 1).await, &["version", "_web_url"]),
        json!({"id": 1, "email": "zoe@example.com"})
    );
    admin.update("parcel", "c", json!({"line": 1})).await.unwrap_err().is(403, "permission denied for table parcel");
    theirs.run(&advice(served.banner.split("writes of public.parcel").nth(1).unwrap(), "GRANT")).await;
    admin.update("parcel", "c", json!({"line": 1})).await.unwrap();
    let import = async || admin.put("POST entities/parcel/-/import?name=a.csv", "code\nd\n").await.body;
    Refusal(import().await).is(403, "permission denied to create temporary tables");
    theirs.run(&advice(&served.banner, "GRANT TEMPORARY")).await;
    assert_has(&import().await, json!({"created": 1}));
    drop(served);
    theirs.run(&format!("DROP OWNED BY {role}; DROP ROLE {role}")).await;
}

#[tokio::test]
async fn a_large_table_is_searched_through_the_index_that_the_start_suggests() {
    if !is_postgres() {
        return;
    }
    let theirs = Theirs::new().await;
    theirs.run("CREATE TABLE page (id serial PRIMARY KEY, title text); INSERT INTO page (title) SELECT 'w' || n FROM generate_series(1, 30000) n; \
        INSERT INTO page (title) VALUES ('Große Æsir'), ('AC/DC: don''t'), (repeat('x', 3000) || ' große'), (repeat('y ', 60000) || 'GROSSE'), ('東京 große'); ANALYZE page").await;
    let found = async |admin: &Api| {
        let mut all = Vec::new();
        for (search, how) in [
            ("grosse", "all"),
            ("aesir GROß", "all"),
            ("acdc dont", "all"),
            ("東京 grosse", "all"),
            ("w2999 東京", "any"),
        ] {
            all.push(pluck(
                &list(admin, "page", json!({"search": search, "match": how, "fields": ["id"]})).await,
                "id",
            ));
        }
        all
    };
    let (served, admin) = theirs.serve(&["--only", "page"]);
    let scanned = found(&admin).await;
    assert_eq!(scanned.iter().map(|ids| items(ids).len()).collect::<Vec<_>>(), [4, 1, 1, 1, 12]);
    theirs.run(served.banner.lines().find(|line| line.contains("CREATE INDEX")).unwrap()).await;
    let (served, admin) = theirs.serve(&["--only", "page"]);
    assert!(!served.banner.contains("CREATE INDEX"));
    assert_eq!(found(&admin).await, scanned);
    drop(served);
    let used = "SELECT 'yes' FROM pg_stat_user_indexes WHERE indexrelname LIKE 'onefold_search_page%' AND idx_scan > 0";
    eventually("the index to be used", async || theirs.home.sql(used).await).await;
}

#[tokio::test]
async fn a_commit_that_reached_only_onefolds_own_file_is_finished_at_the_next_start() {
    if is_postgres() {
        return;
    }
    let (theirs, mark) = (
        Theirs::new().await,
        "INSERT INTO onefold_meta SELECT 'committing ' || hex(change_id), at FROM onefold_audit ORDER BY seq DESC LIMIT 1",
    );
    let (file, (served, admin)) = (theirs.home.database.folder().join("test.db"), theirs.serve(&["--allow-writes"]));
    let before = std::fs::read(&file).unwrap();
    let steps = json!([{"action": "create", "entity": "parcel", "data": {"code": "d"}}, {"action": "delete", "entity": "order", "id": 1},
        {"action": "update", "entity": "parcel", "id": "d", "data": {"receiver": "ann@example.com"}}]);
    admin.ok("apply_changes", json!({"steps": steps, "confirm": true})).await;
    drop(served);
    let after = [theirs.rows("parcel").await, theirs.rows("OrderLine").await];
    for is_lost in [false, true] {
        is_lost.then(|| std::fs::write(&file, &before).unwrap());
        outside(&theirs.own_url(), mark).await;
        drop(theirs.serve(&["--allow-writes"]));
        assert_eq!([theirs.rows("parcel").await, theirs.rows("OrderLine").await], after);
    }
}

#[tokio::test]
async fn another_programs_long_write_holds_up_no_housekeeping() {
    use onefold::sea_orm::{ConnectionTrait, TransactionTrait};

    let theirs = Theirs::new().await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    let long = connect(theirs.home.database.url()).await.begin().await.unwrap();
    long.execute_unprepared("UPDATE parcel SET line = NULL").await.unwrap();
    admin.ok("export_records", json!({"entity": "parcel"})).await;
    assert_eq!(admin.read("parcel", "a").await["line"], 2);
}
