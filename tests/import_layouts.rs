//! What an import leaves out of a file, what it says of that, and how columns are given to fields.

use onefold::serde_json::Value as Json;

use crate::support::{process::Installation, *};

async fn import(admin: &Api, entity: &str, options: &str, file: impl Into<Vec<u8>>) -> Json {
    admin.put(&format!("POST entities/{entity}/-/import?name=a.csv&{options}"), file.into()).await.body
}

fn assert_notes(answer: &Json, saying: &str) {
    assert!(answer["_note"].as_str().is_some_and(|note| note.contains(saying)), "{answer}");
}

#[tokio::test]
async fn a_legacy_encoding_is_read_with_or_without_its_name() {
    let World { app: _app, admin } = World::new().await;
    assert_notes(&import(&admin, "artist", "", *b"name\r\nBj\xf6rk\r\n").await, "read as windows-1252");
    import(&admin, "artist", "", *b"name\n\xcc\xe0\xf8\xe8\xed\xe0 \xe2\xf0\xe5\xec\xe5\xed\xe8\n").await;
    let request =
        admin.request("POST entities/artist/-/import").header("content-type", "text/csv; charset=windows-1250");
    assert_eq!(send(request.body(b"name\n\xe8\n".as_slice())).await.body["_note"], Json::Null);
    for name in [&b"H\xe9l\xe8ne"[..], b"Tit\xe3s", b"Ana\xefs", b"M\xf8", b"\xa35"] {
        import(&admin, "artist", "", [b"name\n", name].concat()).await;
    }
    send(
        admin
            .request("POST entities/artist/-/import")
            .header("content-type", "text/csv; charset=us-ascii")
            .body("name\nZoë"),
    )
    .await;
    assert_eq!(
        admin.column("artist", "name", json!({})).await,
        json!(["Björk", "Машина времени", "č", "Hélène", "Titãs", "Anaïs", "Mø", "£5", "Zoë"])
    );
}

#[tokio::test]
async fn what_is_no_record_is_left_out_and_named() {
    let World { app: _app, admin } = World::new().await;
    let files = [
        ("Stock in May\n\ncode,room,capacity\na,AA,2\nb,BB,3\n", "from `Stock in May` on, was left out"),
        (",code,room,capacity\n0,a,AA,2\n1,b,BB,3\n", "the first column only numbers the rows"),
        ("Unnamed: 0,code,room,capacity\n0,a,AA,2\n1,b,BB,3\n", "the first column only numbers the rows"),
        ("code,room,capacity\na,AA,2\nb,BB,3\nTotal,,5\n", "line 4 has totals"),
        ("code,room,capacity\na,AA,2\nb,BB,3\nTOTAL (2 shelves),-,5\n\x1a", "line 4 has totals"),
        ("code;room;capacity\na;AA;2\nb;BB;3\n;Summe:;5,0\n\n", "line 4 has totals"),
        ("code,room,capacity\na,AA,2\nCode,Room,Capacity\nb,BB,3\n", "line 3 repeats the header"),
    ];
    for (file, saying) in files {
        let answer = import(&admin, "shelf", "dry_run=true", file).await;
        assert_notes(&answer, saying);
        assert_eq!(pluck(&items(&pluck(&items(&answer["changes"]), "after")), "capacity"), json!([2, 3]), "{file}");
    }
    let shelf = async |file| Refusal(import(&admin, "shelf", "", file as &str).await);
    shelf("code,,room\na,x,AA\n").await.is(422, "line 2: Column 2 has a value, and no name");
    shelf("room,code,capacity\nAA\n").await.is(422, "Line 2 has 1 of 3 cells, and so no code");
    Refusal(import(&admin, "genre", "", "name,genre_id\nRock,1\nTotal,7\n").await)
        .is(422, "line 3: Looks like a row of totals");
    import(&admin, "genre", "", "name,genre_id\nRock,1\nJazz,2\nTotal,3\nTotal Pop,4\n").await;
    import(&admin, "genre", "", "name\nTotal\n").await;
    assert_eq!(admin.column("genre", "name", json!({})).await, json!(["Rock", "Jazz", "Total", "Total Pop", "Total"]));

    import(&admin, "employee", "", "last_name,first_name,email,city\nA,B,a@example.com ,Oslo\nC,D\n").await;
    assert_eq!(admin.column("employee", "email", json!({})).await, json!(["a@example.com", null]));
}

#[tokio::test]
async fn columns_can_be_mapped_and_skipped() {
    let installation = Installation::new().await;
    let run = |options: &[&str]| installation.run(&[&["import", "employee", "a.csv"], options].concat());
    let map = ["--map", "nachname=Last Name", "--map", "#2=first_name"];
    installation.write("a.csv", "Nachname;Vorname;Notiz;City\nEk;Ann;x;Oslo\n");
    assert!(run(&map).unwrap_err().contains("Unknown column `Notiz`"));
    assert!(run(&["--map", "Nachname=surname"]).unwrap_err().contains("Unknown field `surname`"));
    assert!(run(&[&map[..], &["--skip", "Notiz,Citty"]].concat()).unwrap_err().contains("No column is named Citty"));
    run(&[&map[..], &["--skip", "Notiz,City"]].concat()).unwrap();

    let served = installation.serve();
    let admin = served.admin();
    let answer = import(&admin, "employee", "map[Who]=last_name&skip=city", "Who,first_name,city\nAs,Bo,Rome\n").await;
    assert_notes(&answer, "the column city was left out");
    assert_has(
        &json!(admin.pages("list_records", json!({"entity": "employee"})).await),
        json!([{"last_name": "Ek", "first_name": "Ann", "city": null}, {"last_name": "As", "city": null}]),
    );
}

#[tokio::test]
async fn an_answer_that_is_cut_says_by_how_much() {
    let World { app: _app, admin } = World::new().await;
    let rows = |row: &str| format!("genre_id,name\n{}", row.repeat(1_025));
    let refused = import(&admin, "genre", "", rows("x,Rock\n")).await;
    assert_eq!((items(&refused["errors"]).len(), &refused["more_errors"]), (20, &json!(1_005)));
    Refusal(refused).is(422, "And 1005 more.");
    let preview = import(&admin, "genre", "dry_run=true", rows(",Rock\n")).await;
    assert_eq!((items(&preview["changes"]).len(), &preview["more_changes"]), (20, &json!(1_005)));
}

#[tokio::test]
async fn a_key_that_is_taken_unknown_or_given_twice_is_called_that() {
    let World { app: _app, admin } = World::new().await;
    import(&admin, "employee", "", "employee_id,last_name,first_name\n1,A,B\n").await;
    let refused = async |options, file| Refusal(import(&admin, "employee", options, file as &str).await);
    refused("", "employee_id,last_name,first_name\n1,A,B\n").await.is(409, "set the option mode to upsert");
    refused("mode=upsert", "employee_id,city\n1,Oslo\n01,Rome\n")
        .await
        .is(422, "line 3: This employee is in line 2 too");
    let unknown = "employee_id: No employee has the id 9. A new one would need: last_name, first_name.";
    refused("mode=upsert", "employee_id,city\n9,Oslo\n").await.is(422, unknown);
    Refusal(import(&admin, "shelf", "mode=upsert&on=room", "code,room\na,AA\na,AA\n").await).is(422, "in line 2 too");
    assert_eq!(admin.column("employee", "city", json!({})).await, json!([null]));
}

#[tokio::test]
async fn json_is_read_however_its_objects_are_held() {
    let World { app: _app, admin } = World::new().await;
    let files = [
        r#"{"total": 2, "records": [{"name": "a"}, {"name": "b"}], "next_cursor": null}"#,
        "{\"name\": \"a\"}\n{\n  \"name\": \"b\"\n}\n",
    ];
    for file in files {
        admin.put("POST entities/genre/-/import?name=a.json", file).await;
    }
    assert_eq!(admin.column("genre", "name", json!({})).await, json!(["a", "b", "a", "b"]));
}
