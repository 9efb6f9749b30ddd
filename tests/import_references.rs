//! References that a file gives by a label or by a unique field.

use onefold::serde_json::Value as Json;

use crate::support::*;

async fn import(api: &Api, entity: &str, options: &str, file: &str) -> Json {
    api.put(&format!("POST entities/{entity}/-/import?{options}"), file.to_owned()).await.body
}

#[tokio::test]
async fn a_name_leads_to_the_one_record_that_bears_it() {
    let World { app: _app, admin } = World::new().await;
    import(&admin, "artist", "", "artist_id,name\n1,AC/DC\n2,Zoë\n3,Twin\n4,Twin\n5,2\n6,ac/dc\n").await;
    let artists = async |options: &str, file: &str| {
        let answer = import(&admin, "album", &format!("dry_run=true&{options}"), file).await;
        let ids = || pluck(&items(&pluck(&items(&answer["changes"]), "after")), "artist_id");
        if answer["changes"].is_array() { Ok(ids()) } else { Err(Refusal(answer.clone())) }
    };
    assert_eq!(artists("", "Title,Artist\na,AC/DC\nb, ZOE\u{308} \nc,2\n").await, Ok(json!([1, 2, 5])));
    assert_eq!(artists("", "title,artist_id\na,AC/DC\nb,2\n").await, Ok(json!([1, 2])));
    assert_eq!(artists("", "title,artist\na,1\nb,3\n").await, Ok(json!([1, 3])));
    assert_eq!(artists("", "title,Artist Name\na,2\n").await, Ok(json!([5])));
    assert_eq!(artists("map[Band]=artist.name", "title,Band\na,2\n").await, Ok(json!([5])));
    assert_eq!(artists("", "title,artist,artist_id\na,Nobody,3\nb,Zoë,\n").await, Ok(json!([3, 2])));
    assert_eq!(artists("name=a.json", r#"[{"title": "a", "artist": {"artist_id": 2}}]"#).await, Ok(json!([2])));
    assert_eq!(artists("name=a.json", r#"[{"title": "a", "artist": "Zoë"}]"#).await, Ok(json!([2])));

    let refused = artists("", "title,Artist\na,Zoë\nb,Abba\nc,Twin\n").await.unwrap_err();
    assert_has(&refused.0, json!({"errors": [{"row": 3, "column": "Artist"}, {"row": 4, "column": "Artist"}]}));
    refused.is(422, "No artist has the id or the name Abba").is(422, "Twin fits 2 artist records, with the ids 3, 4");
    artists("", "title,artist\na,2\n").await.unwrap_err().is(422, "2 fits 2 artist records");
}

#[tokio::test]
async fn a_name_may_be_of_a_record_in_the_same_file() {
    let World { app: _app, admin } = World::new().await;
    let file = "first_name,last_name,reports_to\nAnn,Ek,Cy de Wit\nBo,Ås,Ann Ek\nCy,de Wit,\n";
    Refusal(import(&admin, "employee", "", &file.replace("Ek,Cy", "Ek,Di")).await)
        .is(422, "line 2: reports_to: No employee");
    let done = import(&admin, "employee", "", file).await;
    assert_has(&done, json!({"created": 3, "updated": 0}));
    let ids = items(&admin.column("employee", "employee_id", json!({})).await);
    assert_eq!(admin.column("employee", "reports_to", json!({})).await, json!([ids[2], ids[0], null]));
    admin.undo(&[&done]).await.unwrap();
    assert_eq!(admin.count("employee").await, 0);
}

#[tokio::test]
async fn a_name_reaches_only_what_the_importer_may_read() {
    let world = World::with_demo().await;
    let (one, other) =
        (world.user("customer", &[]).await, world.member(&world.tenant("Other").await, "outsider", "customer").await);
    let own = one.create("ticket", json!({"subject": "Same"})).await;
    for subject in ["Same", "Theirs"] {
        other.create("ticket", json!({"subject": subject})).await;
    }
    Refusal(import(&one, "comment", "", "ticket,body\nTheirs,Hi\n").await).is(422, "No ticket has the id or the name");
    assert_has(&import(&one, "comment", "", "ticket,body\nSame,Hi\n").await, json!({"created": 1}));
    assert_eq!(one.column("comment", "ticket_id", json!({"body": "Hi"})).await, json!([own["id"]]));
}

#[tokio::test]
async fn a_person_is_found_by_both_names_in_either_order() {
    let World { app: _app, admin } = World::new().await;
    import(&admin, "customer", "", "first_name,last_name,email\nAnn,Ek,a@example.com\nAnn,de Wit,b@example.com\n")
        .await;
    let file = "customer;invoice_date;total\nAnn de Wit;2021-01-31;1\nEk, Ann;2021-01-31;1\nde wit ann;2021-01-31;1\n";
    assert_has(&import(&admin, "invoice", "", file).await, json!({"created": 3}));
    assert_eq!(admin.column("invoice", "customer_id", json!({})).await, json!([2, 1, 2]));
}

#[tokio::test]
async fn an_export_with_a_path_imports_without_it() {
    let World { app: _app, admin } = World::new().await;
    import(&admin, "artist", "", "name\nBjörk\n").await;
    import(&admin, "album", "", "title,artist\nPost,Björk\n").await;
    let export = admin.request("GET entities/album/-/export?fields=album_id,title,artist.name").send().await.unwrap();
    let file = String::from_utf8(export.bytes().await.unwrap().to_vec()).unwrap();
    assert_eq!(file, "\u{feff}album_id,title,artist.name\r\n1,Post,Björk\r\n");
    let answer = import(&admin, "album", "mode=upsert", &file).await;
    assert_has(
        &answer,
        json!({"unchanged": 1, "_note": "file: the column artist.name belongs to related records, which it names only if the option map gives it to artist.name, and was left out."}),
    );
}
