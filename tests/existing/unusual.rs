//! Schemas and values that are rare, and in which an undo could lose something unseen.

use onefold::serde_json::{Value as Json, json};

use super::{
    is_postgres,
    served::{Theirs, list},
};
use crate::support::*;

async fn remove(admin: &Api, entity: &str, id: impl std::fmt::Display) -> Json {
    let answer = admin.rest(&format!("DELETE entities/{entity}/{id}"), Json::Null).await;
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.body
}

async fn is_lost(admin: &Api, entity: &str, id: i64, why: &str) {
    let deleted = remove(admin, entity, id).await;
    assert!(deleted["_note"].to_string().contains(why), "{deleted}");
    admin.undo(&[&deleted]).await.unwrap_err().is(409, "cannot be undone");
}

#[tokio::test]
async fn an_undo_stores_each_value_exactly_as_it_was() {
    let theirs = Theirs::with(match is_postgres() {
        true => r#"CREATE TABLE odd (id int PRIMARY KEY, doc jsonb, plain json, list int[], real float8);
            INSERT INTO odd VALUES (1, 'null', '{"a": 1,  "a":2}', '[0:2]={1,2,3}', '-0'), (2, '12345678901234567890.123', 'null', '{}', 1),
                (3, '"{\"n\":12345678901234567890.123}"', NULL, NULL, NULL), (4, '{"p": 1.10}', '1.0', NULL, 'NaN')"#,
        false => "CREATE TABLE odd (id INTEGER PRIMARY KEY, doc JSON, bytes BLOB, words TEXT, loose, at DATETIME, real REAL);
            INSERT INTO odd VALUES (1, 'null', 'test', x'00ff', 1, 1600000000123, 9e999), (2, 'hello', x'01', CAST(x'636166e9' AS TEXT), 2.5, 86400000, 0.1),
                (3, '{ }', 5, 'a' || char(0) || 'b', 'x', 1600000000000, NULL), (4, NULL, NULL, '', x'02', NULL, 3)",
    })
    .await;
    let stored = async || match is_postgres() {
        true => theirs.rows("odd").await,
        false => {
            theirs.run("DROP TABLE IF EXISTS copy; CREATE TABLE copy AS SELECT id, doc, bytes, typeof(words) t, hex(words) h, loose, at, real FROM odd").await;
            theirs.rows("copy").await
        }
    };
    let (before, (_served, admin)) = (stored().await, theirs.serve(&["--allow-writes"]));
    for id in 1..=4 {
        let data = if is_postgres() {
            json!({"doc": 1, "plain": 1, "list": [9]})
        } else {
            json!({"doc": 1, "words": "w", "loose": "l"})
        };
        let changed = admin.update("odd", id, data).await.unwrap();
        admin.undo(&[&changed]).await.unwrap();
        assert_eq!(stored().await, before);
        admin.undo(&[&remove(&admin, "odd", id).await]).await.unwrap();
        assert_eq!(stored().await, before);
    }
    assert!(!admin.ok("get_audit", json!({})).await.to_string().contains("spellings"));
    if !is_postgres() {
        assert_eq!(admin.read("odd", 2).await["at"], "1970-01-02T00:00:00Z");
        assert_eq!(admin.column("odd", "id", json!({"at": {"lt": "1971-01-01T00:00:00Z"}})).await, json!([2]));
        assert_eq!(admin.column("odd", "id", json!({"loose": "1"})).await, json!([1]));
    }
}

#[tokio::test]
async fn a_total_that_a_trigger_keeps_is_right_after_an_undo() {
    let tables = "CREATE TABLE cart (id integer PRIMARY KEY, total integer); INSERT INTO cart VALUES (1, 12);
        CREATE TABLE item (id integer PRIMARY KEY, cart_id integer REFERENCES cart ON DELETE CASCADE, price integer);
        INSERT INTO item VALUES (1, 1, 5), (2, 1, 7);";
    let theirs = Theirs::with(
        &(tables.to_owned()
            + if is_postgres() {
                "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE cart SET total = total + coalesce(NEW.price, -OLD.price); RETURN NULL; END $$;
        CREATE TRIGGER keep AFTER INSERT OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION keep()"
            } else {
                "CREATE TRIGGER more AFTER INSERT ON item BEGIN UPDATE cart SET total = total + NEW.price; END;
        CREATE TRIGGER less AFTER DELETE ON item BEGIN UPDATE cart SET total = total - OLD.price; END"
            }),
    )
    .await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    admin.undo(&[&remove(&admin, "cart", 1).await]).await.unwrap();
    assert_eq!(admin.read("cart", 1).await["total"], 12);
}

#[tokio::test]
async fn what_cannot_come_back_says_so() {
    let tables = "CREATE TABLE plain (id integer PRIMARY KEY); INSERT INTO plain VALUES (1), (2), (3); CREATE TABLE log (n integer);
        CREATE TABLE node (id integer PRIMARY KEY, up integer REFERENCES node ON DELETE CASCADE); INSERT INTO node VALUES (1, 1), (2, NULL), (3, 2);
        UPDATE node SET up = 3 WHERE id = 2; CREATE TABLE far (id integer PRIMARY KEY); INSERT INTO far VALUES (1); CREATE TABLE between_ (n integer);";
    let theirs = Theirs::with(&(tables.to_owned() + if is_postgres() {
        "CREATE TABLE stray (id int PRIMARY KEY, plain_id int); INSERT INTO stray VALUES (1, 99);
        ALTER TABLE stray ADD FOREIGN KEY (plain_id) REFERENCES plain NOT VALID;
        CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM log';
        CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM public.wipe(); RETURN NULL; END $$;
        CREATE TRIGGER tidy AFTER INSERT ON between_ FOR EACH ROW EXECUTE FUNCTION tidy();
        CREATE RULE tell AS ON DELETE TO far DO ALSO INSERT INTO between_ VALUES (1);
        CREATE TABLE city (id int PRIMARY KEY); CREATE TABLE capital (state text) INHERITS (city);
        INSERT INTO city VALUES (1); INSERT INTO capital VALUES (2, 'TX')"
    } else {
        "CREATE TABLE stray (id integer PRIMARY KEY, plain_id REFERENCES plain); PRAGMA foreign_keys = OFF; INSERT INTO stray VALUES (1, 99);
        CREATE TRIGGER tidy AFTER INSERT ON between_ BEGIN DELETE FROM log; END;
        CREATE TRIGGER tell AFTER DELETE ON far BEGIN INSERT INTO between_ VALUES (1); END"
    }))
    .await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    is_lost(&admin, "stray", 1, "refers to a row").await;
    is_lost(&admin, "far", 1, "tell deletes rows").await;
    is_lost(&admin, "node", 2, "deletes rows of").await;
    for entity in ["node", "plain"].into_iter().chain(is_postgres().then_some("city")) {
        admin.undo(&[&remove(&admin, entity, 1).await]).await.unwrap();
    }
    if is_postgres() {
        is_lost(&admin, "city", 2, "inherits").await;
    }
    theirs.run("CREATE TABLE late (id integer REFERENCES plain ON DELETE CASCADE); ALTER TABLE node ADD more text DEFAULT 'x'").await;
    is_lost(&admin, "plain", 2, "since the server started").await;
    is_lost(&admin, "node", 1, "since the server started").await;
    theirs.run("ALTER TABLE far RENAME id TO no").await;
    admin.refused("list_records", json!({"entity": "far"})).await.is(500, "restart the server");
}

#[tokio::test]
async fn credentials_are_told_by_their_table_too_or_by_the_operator() {
    let theirs = Theirs::with(
        "CREATE TABLE authtoken_token (key text PRIMARY KEY, user_id integer NOT NULL UNIQUE); INSERT INTO authtoken_token VALUES ('k', 1);
        CREATE TABLE card (id integer PRIMARY KEY, pin integer, remember_digest text, token_symbol text, token text, badge text);
        INSERT INTO card VALUES (1, 1234, 'd', 'ETH', 't', 'b')",
    )
    .await;
    let (_served, admin) = theirs.serve(&["--hide", "card.badge", "--show", "card.token"]);
    let shown = async |entity| without(&admin.read(entity, 1).await, &["version", "_web_url"]);
    assert_eq!(shown("authtoken_token").await, json!({"user_id": 1}));
    assert_eq!(shown("card").await, json!({"id": 1, "token_symbol": "ETH", "token": "t"}));
}

#[tokio::test]
async fn sqlite_compares_and_stores_in_ways_of_its_own() {
    if is_postgres() {
        return;
    }
    let theirs = Theirs::with(
        "CREATE TABLE tag (k text COLLATE nocase PRIMARY KEY); CREATE TABLE word (k text PRIMARY KEY); CREATE TABLE free (k text UNIQUE);
        CREATE TABLE note (id integer PRIMARY KEY, tag text REFERENCES tag ON DELETE CASCADE,
            word text COLLATE nocase REFERENCES word ON DELETE CASCADE, free text REFERENCES free (k), price NUMERIC(10));
        INSERT INTO tag VALUES ('a'); INSERT INTO word VALUES ('w'), ('W'); INSERT INTO free VALUES ('y');
        INSERT INTO note VALUES (1, 'A', 'w', 'y', 1.5), (2, 'a', 'W', NULL, 2.5), (3, NULL, NULL, NULL, 3);
        CREATE TABLE thing (id uuid PRIMARY KEY, name text); INSERT INTO thing VALUES (x'00ff', 'one'), (x'01ff', 'two');
        CREATE TABLE nameless (k text PRIMARY KEY, n); INSERT INTO nameless VALUES (NULL, 1), (NULL, 2), ('a', 3);
        CREATE VIEW halves AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300) SELECT iif(i > 250, 0.5, 1) AS part FROM n",
    )
    .await;
    let (before, (_served, admin)) = (theirs.rows("note").await, theirs.serve(&["--allow-writes"]));
    for (entity, id, left) in [("tag", "a", json!([3])), ("word", "w", json!([2, 3]))] {
        let deleted = remove(&admin, entity, id).await;
        assert_eq!(admin.column("note", "id", json!({})).await, left);
        admin.undo(&[&deleted]).await.unwrap();
        assert_eq!(theirs.rows("note").await, before);
    }
    for (entity, count) in [("thing", 2), ("nameless", 3)] {
        assert_eq!(list(&admin, entity, json!({"limit": 1})).await.len(), count);
    }
    assert_eq!(pluck(&list(&admin, "thing", json!({"search": "two"})).await, "id"), json!(["Af8="]));
    for (entity, sum, expected) in [("note", "sum(price)", json!("7")), ("halves", "sum(part)", json!(275.0))] {
        assert_eq!(
            admin.ok("aggregate_records", json!({"entity": entity, "measures": {"sum": sum}})).await["groups"][0]["sum"],
            expected
        );
    }
}

#[tokio::test]
async fn postgres_types_that_a_row_needs_can_be_given_and_averaged() {
    if !is_postgres() {
        return;
    }
    let theirs =
        Theirs::with("CREATE TABLE visit (id serial PRIMARY KEY, address inet NOT NULL, lat numeric(18, 15))").await;
    let (_served, admin) = theirs.serve(&["--allow-writes"]);
    assert_eq!(admin.create("visit", json!({"address": "10.0.0.1/8", "lat": "59.5"})).await["address"], "10.0.0.1/8");
    admin.refused("create_record", json!({"entity": "visit", "data": {"address": "home"}})).await.is(422, "not fit");
    let mean = admin.ok("aggregate_records", json!({"entity": "visit", "measures": {"mean": "avg(lat)"}})).await;
    assert_eq!(mean["groups"][0]["mean"].as_str().unwrap().parse::<f64>(), Ok(59.5));
}
