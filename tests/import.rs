//! `onefold import`.

use crate::support::{process::Installation, *};

#[tokio::test]
async fn a_folder_loads_in_dependency_order_by_declared_types() {
    let installation = Installation::new().await;
    installation.write("albums.csv", "album_id,title,artist_id\n5,\"One, \"\"two\"\"\nthree\",70\n");
    installation.write("Artist.CSV", "\u{feff}artist_id,name\r\n70,1979\r\n,Next\r\n");
    installation
        .write("employee.csv", "employee_id,last_name,first_name,reports_to,postal_code\n1,A,B,2,0171\n2,C,D,,\n");
    installation.write("notes.csv", "not,an,entity\n");
    assert_eq!(
        installation.run(&["import", "--dir", "."]).unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
        "2 artist 1 album 2 employee 5 records imported"
    );

    let served = installation.serve();
    let admin = served.admin();
    assert_has(
        &admin.ok("get_record", json!({"entity": "album", "id": 5, "expand": ["artist"]})).await,
        json!({"title": "One, \"two\"\nthree", "artist": {"name": "1979"}}),
    );
    let employees = admin.pages("list_records", json!({"entity": "employee"})).await;
    assert_has(
        &json!(employees),
        json!([{"reports_to": 2, "postal_code": "0171"}, {"reports_to": null, "postal_code": null}]),
    );
    assert_eq!(admin.create("artist", json!({"name": "After"})).await["artist_id"], 72);
    assert_has(
        &admin.audit(json!({"entity": "album"})).await[0],
        json!({"surface": "cli", "operation": "import", "actor": "admin@localhost"}),
    );
}

#[tokio::test]
async fn a_file_as_people_save_it_loads_the_same() {
    let installation = Installation::new().await;
    let utf16: Vec<u8> = "\u{feff}name\tartist_id\nZoë, Live\t3\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [
        b"Artists, 2021\n\nArtist ID;NAME;\n;;\n1;Zo\xc3\xab, Live;\n\n".to_vec(),
        "ArtistId|Name\n 2 |Zoë, Live".into(),
        utf16,
    ];
    for file in files {
        installation.write("file.csv", file);
        installation.run(&["import", "artist", "file.csv"]).unwrap();
    }
    assert_eq!(installation.serve().admin().column("artist", "name", json!({})).await, json!(vec!["Zoë, Live"; 3]));
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_line_and_loads_nothing() {
    let installation = Installation::new().await;
    let cases: [(&[u8], &str); 8] = [
        (b"last_name,first_name,citty\nA,B,C\n", "Unknown column `citty`. Did you mean `city`?"),
        (
            b"last_name,first_name,hire_date\nA,B,2021-01-31\nC,D,01/02/2021\n",
            "line 3: hire_date: In 01/02/2021 the day could come first or second. Set the option date_format",
        ),
        (b"last_name,first_name,reports_to\nA,B,\nC,D,99\n", "line 3: reports_to: No employee has the id 99."),
        (b"employee_id,last_name,first_name\n1,A,B\n1,C,D\n", "line 3: This employee is in line 2 too"),
        (b"last_name,first_name\nA,B\nC,D,E\n", "Line 3 has 3 cells"),
        (b"last_name,first_name\nA,\xc3\x85\nZo\xeb,D\n", "Line 3 is not UTF-8"),
        (b"last_name,first_name\nA,B\nC,\"D\nE,F\n", "quote that is never closed"),
        (b"", "no header row"),
    ];
    for (file, saying) in cases {
        installation.write("file.csv", file);
        let said = installation.run(&["import", "employee", "file.csv"]).unwrap_err();
        assert!(said.contains(saying) && said.contains("Nothing was imported: file.csv"), "{said}");
    }
    assert!(installation.run(&["import", "employe", "file.csv"]).unwrap_err().contains("Did you mean `employee`?"));
    assert_eq!(installation.serve().admin().count("employee").await, 0);
}

#[tokio::test]
async fn ten_thousand_rows_of_nine_columns_pass_no_limit_of_the_database() {
    let installation = Installation::new().await;
    installation.write("media_type.csv", "media_type_id,name\n1,FLAC\n");
    let rows: String = (1..=10_000).map(|id| format!("{id},Track {id},,1,,Composer,1000,,0.99\n")).collect();
    installation.write(
        "track.csv",
        format!("track_id,name,album_id,media_type_id,genre_id,composer,milliseconds,bytes,unit_price\n{rows}"),
    );
    installation.run(&["import", "--dir", "."]).unwrap();
    let total = installation
        .serve()
        .admin()
        .ok("aggregate_records", json!({"entity": "track", "measures": {"sum": "sum(unit_price)"}}))
        .await;
    assert_eq!(total["groups"][0]["sum"], "9900.00");
}

#[tokio::test]
async fn an_import_runs_the_entitys_hooks() {
    let installation = Installation::new().await;
    installation.write("user.csv", "email,roles\nJO@example.com,\"[\"\"wizard\"\"]\"\n");
    assert!(
        installation
            .run(&["import", "--dir", "."])
            .unwrap_err()
            .contains("line 2: roles: Unknown global role `wizard`")
    );
    installation.write("user.csv", "email\nJO@example.com\n");
    installation.run(&["import", "--dir", "."]).unwrap();
    assert!(installation.run(&["user", "list"]).unwrap().contains("jo@example.com"));
}
