//! Imports over REST and links: how cells are read, what a refusal says, and whose rules apply.

use onefold::serde_json::Value as Json;

use crate::support::{files::*, *};

/// Previews a file with one column beside the required ones, and gives that column's values.
async fn read(admin: &Api, field: &str, cells: &[&str], options: &str) -> Result<Json, Refusal> {
    let rows: String = cells.iter().map(|cell| format!("x;no;0;\"{cell}\"\n")).collect();
    let answer = admin
        .put(
            &format!("POST entities/specimen/-/import?dry_run=true&{options}"),
            format!("text;flag;count;{field}\n{rows}"),
        )
        .await;
    let values = || pluck(&items(&pluck(&items(&answer.body["changes"]), "after")), field);
    if answer.status == 200 { Ok(values()) } else { Err(Refusal(answer.body.clone())) }
}

#[tokio::test]
async fn cells_are_read_as_people_spell_them() {
    let World { app: _app, admin } = World::new().await;
    let cases: [(&str, &[&str], &str, Json); 31] = [
        ("price", &["0,99", "1.234,5", "1 234,50 €", "(2,00)"], "", json!(["0.99", "1234.50", "1234.50", "-2.00"])),
        ("price", &["$1,234", "0.99", "1'000.5", "-$3"], "", json!(["1234.00", "0.99", "1000.50", "-3.00"])),
        ("ratio", &["1,234", "0,5", "1,5E-3"], "", json!([1.234, 0.5, 0.0015])),
        ("big", &["1.234"], "decimal=comma", json!([1234])),
        ("big", &["12,34,567", "7.0", " "], "", json!([1_234_567, 7, null])),
        ("starts", &["01/02/2021", "13/02/2021"], "", json!(["2021-02-01", "2021-02-13"])),
        ("starts", &["1/2/2021", "2/13/2021 12:00:00 AM"], "", json!(["2021-01-02", "2021-02-13"])),
        ("starts", &["01/02/2021"], "date_format=mdy", json!(["2021-01-02"])),
        (
            "starts",
            &["1.2.2021", "2021/2/1", "1-Feb-2021", "February 1, 2021", "20210201", "2021-02-01 00:00:00"],
            "",
            json!(vec!["2021-02-01"; 6]),
        ),
        (
            "at",
            &["31.01.2021 10:30", "2021-01-31 08:30:00+00", "Jan 31, 2021 8:30 am UTC"],
            "time_zone=+02:00",
            json!(vec!["2021-01-31T08:30:00Z"; 3]),
        ),
        (
            "price",
            &["R$ 5,00", "5,00 zł", "CHF 5.00", "₹5.00", "5.00 USD", "Fr. 5.–", "5,- Kč", "US$5"],
            "",
            json!(vec!["5.00"; 8]),
        ),
        ("price", &[" $-   ", " -   € ", " -   "], "", json!(vec!["0.00"; 3])),
        ("price", &["$(5.00)", "5,00-", "-5,00 kr.", "EUR -5", "(R 5.00)"], "", json!(vec!["-5.00"; 5])),
        (
            "price",
            &["3.3000000000000003", "0.09999999999999432", "123456789.10000001"],
            "",
            json!(["3.30", "0.10", "123456789.10"]),
        ),
        ("price", &["１２．５０", "￥１，２００．５"], "", json!(["12.50", "1200.50"])),
        ("price", &["S/.50", "Rs. 50/-"], "", json!(["50.00", "50.00"])),
        ("starts", &["21年1月31日"], "", json!(["2021-01-31"])),
        ("big", &["2.9999999999999996"], "", json!([3])),
        (
            "starts",
            &["1/31/21", "2/18/62", "1/2/39", "1/2/40"],
            "",
            json!(["2021-01-31", "1962-02-18", "2039-01-02", "1940-01-02"]),
        ),
        ("starts", &["31.01.21", "01.02.21"], "", json!(["2021-01-31", "2021-02-01"])),
        ("starts", &["21/09/30", "21-Sep-30"], "date_format=ymd", json!(vec!["2021-09-30"; 2])),
        (
            "starts",
            &[
                "30-Sep-21",
                "30 Sept 2021",
                "Thu, Sept. 30th, 2021",
                "30 de septiembre de 2021",
                "2021年9月30日",
                "30 wrz 2021",
            ],
            "",
            json!(vec!["2021-09-30"; 6]),
        ),
        (
            "starts",
            &["2. März 2021", "mar. 2 mars 2021", "2 марта 2021 г.", "2021-03-02T00:00:00.000Z"],
            "",
            json!(vec!["2021-03-02"; 4]),
        ),
        ("at", &["Jan 31, 2021 at 9:30 a.m. GMT+01:00"], "", json!(["2021-01-31T08:30:00Z"])),
        ("size", &["LARGE", " small "], "", json!(["large", "small"])),
        ("tags", &["a, b", "[]"], "", json!([["a", "b"], []])),
        ("note", &["0171", "1,5", "01/02/2021"], "", json!(["0171", "1,5", "01/02/2021"])),
        ("note", &[r#"=""0171"""#, r#"=""a"" & B1"#], "", json!(["0171", r#"="a" & B1"#])),
        ("note", &["NULL", r"\N", "null and void"], "null_words=null", json!([null, null, "null and void"])),
        ("note", &["NULL"], "null_words=text", json!(["NULL"])),
        ("big", &["NULL", r#"=""7"""#], "", json!([null, 7])),
    ];
    for (field, cells, options, values) in cases {
        assert_eq!(read(&admin, field, cells, options).await, Ok(values), "{cells:?}");
    }
    let refused: [(&str, &[&str], &str, &str); 23] = [
        ("starts", &["01/02/2021"], "", "Set the option date_format"),
        ("starts", &["13/02/2021", "02/13/2021", "01/02/2021"], "", "line 4: starts: In 01/02/2021 the day"),
        ("starts", &["02/13/2021"], "date_format=dmy", "Must be a date"),
        ("starts", &["21-01-31"], "", "the year could come first or last"),
        ("starts", &["44227"], "", "a spreadsheet's number for a date"),
        ("starts", &["2 Smarch 2021"], "", "Must be a date"),
        ("starts", &["24/03/15", "24/03/28"], "", "the year could come first or last"),
        ("starts", &["R3.1.31"], "", "Must be a date"),
        ("price", &["12 k€"], "", "Must be a decimal"),
        ("price", &["5M$"], "", "Must be a decimal"),
        ("price", &["50¢"], "", "Must be a decimal"),
        ("price", &["5K"], "", "Must be a decimal"),
        ("price", &["5 kg"], "", "Must be a decimal"),
        ("price", &["-"], "", "Must be a decimal"),
        ("price", &["15%"], "", "percentage"),
        ("price", &["3.3000001"], "", "at most 2 decimal places"),
        ("starts", &["2021-02-01 09:30"], "", "Has a time of day"),
        ("at", &["2021-01-31 09:30"], "", "Set the option time_zone"),
        ("price", &["1.234"], "", "Set the option decimal"),
        ("price", &["1.200 €", "950 €"], "", "Set the option decimal"),
        ("note", &[r"\N"], "", "Set the option null_words"),
        ("price", &["0.99"], "decimal=comma", "decimal mark"),
        ("price", &["0,999"], "", "at most 2 decimal places"),
    ];
    for (field, cells, options, saying) in refused {
        read(&admin, field, cells, options).await.unwrap_err().is(422, saying);
    }
    assert_eq!(admin.count("specimen").await, 0);
    assert_eq!(admin.create("specimen", specimen(json!({}))).await["id"], 1);
}

#[tokio::test]
async fn a_refusal_names_each_bad_row_and_column() {
    let World { app: _app, admin } = World::new().await;
    for end in ["\n", "\r\n"] {
        let file =
            ["Staff", "", "Last Name,First Name,Hire Date", "A,B,soon", "", "C,\"D", "E\",2021-01-01", "F,,2021-01-01"]
                .join(end);
        let places =
            json!([{"row": 4, "column": "Hire Date", "field": "hire_date"}, {"row": 8, "column": "First Name"}]);
        assert_has(
            &admin.put("POST entities/employee/-/import", file).await.body,
            json!({"status": 422, "errors": places}),
        );
    }
    let files: [(&str, &[u8], &str); 19] = [
        ("a.csv", b"name\n\"Heroes\nB\n12\" Mix\nC\n", "on line 2 a cell starts with a quote"),
        ("a.csv&encoding=shift_jis", b"name\nK\xe9\n", "Line 2 is not Shift_JIS"),
        ("a.csv", b"n\0a\0m\0e\0", "utf-16le"),
        ("a", b"{\"name\": \"a\"}", "Set the option format"),
        ("a.json", b"[{\"name\": 1.10}]", "Must be text"),
        ("a.tsv", b"genre_id\tname\n240.000\tx", "Set the option decimal"),
        ("a.csv", b"name\nZo\xc3\xab\nZo\xeb\n", "Line 3 is not UTF-8"),
        ("a.jsonl", b"{\"name\": \"a\"}\n\n{\"name\": }\n", "Line 3, column 10 is not valid JSON"),
        ("a.jsonl&encoding=utf-8", b"{\"name\": \"Zo\xeb\"}", "Set the option encoding"),
        ("a.json", b"[{\"name\": \"a\"}, {\"nmae\": \"b\"}]", "item 2: nmae: Unknown field"),
        ("a.json", b"[{\"name\": \"a\"}", "not valid JSON"),
        ("a.json", b"[{\"name\": NaN}]", "column 11 is not valid JSON: expected value. JSON has no NaN"),
        ("a.json", b"[{'name': 'a'}]", "its quotes are double"),
        ("a.json", b"// Genres\r\n[]", "It starts with `//`, where"),
        ("a.json", b"```json\n[]\n```", "It starts with ````json`"),
        ("a.json", b"\n", "It is empty"),
        ("a.xlsx", b"name\na\n", "not an xlsx workbook"),
        ("a.numbers", b"", "Save it as xlsx or CSV"),
        ("a.csv", &[b"name\n\"".as_slice(), &vec![b'x'; 9 << 20]].concat(), "longer than 8 MiB"),
    ];
    for (name, file, saying) in files {
        Refusal(admin.put(&format!("POST entities/genre/-/import?name={name}"), file).await.body).is(422, saying);
    }
    assert_eq!((admin.count("employee").await, admin.count("genre").await), (json!(0), json!(0)));
    Refusal(admin.put("POST entities/specimen/-/import", "text,flag,count\na,-1,1\n").await.body).is(422, "flag");
    admin.put("POST entities/genre/-/import?encoding=windows-1252", b"name\nZo\xeb\n").await;
    admin.put("POST entities/genre/-/import?name=a.tsv", "name\nEarth, Wind\n").await;
    admin.put("POST entities/genre/-/import", "genre_id, name\n70, \"a, b\" \nGenre ID, Name\n80,  c,,,\n").await;
    assert_eq!(admin.column("genre", "name", json!({})).await, json!(["Zoë", "Earth, Wind", "a, b", " c"]));
}

#[tokio::test]
async fn an_upsert_by_link_is_one_change_that_can_be_previewed_and_undone() {
    let World { app: _app, admin } = World::new().await;
    admin.fill("shelf", [json!({"code": "a", "room": "AA"}), json!({"code": "b", "room": "BB"})]).await;
    let link =
        admin.ok("create_upload_link", json!({"entity": "shelf", "import": {"mode": "upsert", "on": ["room"]}})).await;
    let (file, counts) =
        ("code,room,capacity\na,AA,\nb,BB,5\nc,CC,\n", json!({"created": 1, "updated": 1, "unchanged": 1}));
    assert_has(&send(to_link("PUT", &link, "/?dry_run=true").body(file)).await.body, counts.clone());
    let done = send(to_link("PUT", &link, "/shelves.csv").body(file)).await.body;
    assert_has(&done, counts);
    assert_eq!(admin.column("shelf", "capacity", json!({})).await, json!([10, 5, 10]));
    let spent = send(to_link("GET", &link, "").header("accept", "text/html")).await;
    assert!(spent.status == 404 && spent.body.as_str().unwrap().contains("has been used"), "a person gets a page");
    admin.undo(&[&done]).await.unwrap();
    assert_eq!(admin.column("shelf", "capacity", json!({})).await, json!([10, 10]));

    let keyed = async |file| {
        send(admin.request("POST entities/genre/-/import").header("idempotency-key", "k").body::<&str>(file)).await.body
    };
    assert_eq!(keyed("name\nJazz").await, keyed("name\nJazz").await);
    Refusal(keyed("name\nRock").await).is(422, "other arguments");
    assert_has(
        &admin.put("POST entities/genre/-/import?mode=upsert", "genre_id,name\n1,Bop\n,Folk").await.body,
        json!({"created": 1, "updated": 1}),
    );
    Refusal(admin.put("POST entities/genre/-/import?mode=upsert", "name\nBop").await.body)
        .is(422, "matches on a unique key");
}

#[tokio::test]
async fn an_import_is_under_the_importers_rules() {
    let world = World::with_demo().await;
    let customer = world.user("customer", &[]).await;
    let import = async |api: &Api, entity: &str, file| {
        api.put(&format!("POST entities/{entity}/-/import"), file as &str).await.body
    };
    Refusal(import(&customer, "genre", "name\nJazz").await).is(403, "may not create");
    Refusal(import(&world.scoped("customer", &[], "read").await, "ticket", "subject\nHelp").await)
        .is(403, "`write` scope");
    Refusal(import(&customer, "ticket", "subject,internal_note\nHelp,x").await)
        .is(422, "Unknown column `internal_note`");
    Refusal(import(&customer, "ticket", "subject,status\nHelp,closed").await).is(422, "Starts as");
    assert_has(
        &import(&customer, "ticket", "subject,version\nHelp,7").await,
        json!({"created": 1, "ignored": ["version"]}),
    );
    assert_eq!(customer.column("ticket", "version", json!({"subject": "Help"})).await, json!([1]));
}
