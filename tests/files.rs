//! File fields, and the links that move files.

use onefold::serde_json::Value as Json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{files::*, process::Installation, *};

const PICTURE: &str = "entities/poster/1/files/picture";

async fn with_poster() -> (World, Api) {
    let world = World::new().await;
    let clerk = world.user("clerk", &["clerk"]).await;
    clerk.create("poster", json!({})).await;
    (world, clerk)
}

/// Sends the head of an upload and some of its body, and leaves the connection open.
async fn begin_upload(link: &Json, headers: &str, body: &[u8]) -> tokio::net::TcpStream {
    let (host, path) = link["url"].as_str().unwrap().trim_start_matches("http://").split_once('/').unwrap();
    let mut connection = tokio::net::TcpStream::connect(host).await.unwrap();
    connection
        .write_all(format!("PUT /{path}/a.png HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    connection.write_all(body).await.unwrap();
    connection
}

async fn status_line(mut connection: tokio::net::TcpStream) -> String {
    let mut line = [0; 12];
    connection.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line).into()
}

#[tokio::test]
async fn a_file_is_served_under_its_records_rules_and_never_as_a_page() {
    let (world, clerk) = with_poster().await;
    let page = "<script>alert(1)</script>";
    let stored = clerk.put(&format!("PUT {PICTURE}?name=..%2F%22%0D%0A%C3%A9.html"), page).await.body;
    assert_has(
        &stored,
        json!({"version": 2, "picture": {"name": "\"é.html", "size": 25, "content_type": "text/html"}}),
    );
    clerk.put("PUT entities/poster/1/files/draft", "private").await;

    let reader = world.user("reader", &[]).await;
    let served = reader.get(PICTURE).await;
    let headers = ["content-disposition", "x-content-type-options", "content-security-policy"]
        .map(|name| served.headers[name].to_str().unwrap());
    assert_eq!(
        headers,
        ["attachment; filename=\"__.html\"; filename*=UTF-8''%22%C3%A9.html", "nosniff", "default-src 'none'; sandbox"]
    );
    assert_eq!(served.body, page);
    Refusal(reader.get("entities/poster/1/files/draft").await.body)
        .is(422, "Unknown file field `draft`. Accepted: picture.");
    Refusal(reader.put(&format!("PUT {PICTURE}?name=a.png"), "x").await.body).is(403, "may not write");
    assert_eq!(world.anonymous().get(PICTURE).await.status, 401);
    assert_eq!(clerk.put(&format!("PUT {PICTURE}?name=a.png&dry_run=true"), "x").await.body["dry_run"], true);
    assert_eq!(world.stored_files(), 2);
}

#[tokio::test]
async fn a_handle_works_once_for_its_uploader_and_cannot_be_forged() {
    let (world, clerk) = with_poster().await;
    let file = clerk.put("POST files?entity=poster&field=draft&name=big.txt", vec![b'x'; 2_000]).await.body;
    let other = world.user("other", &["clerk"]).await;
    other
        .update("poster", 1, json!({"draft": file["id"]}))
        .await
        .unwrap_err()
        .is(422, "not the handle of a file that you uploaded");
    let forged = json!({"id": file["id"], "name": "a.png", "size": 1, "content_type": "image/png"});
    clerk.update("poster", 1, json!({"picture": forged})).await.unwrap_err().is(422, "over the limit of 1000 bytes");
    assert_eq!(clerk.update("poster", 1, json!({"draft": forged})).await.unwrap()["draft"], file);
    assert_eq!(other.update("poster", 1, json!({"draft": file})).await.unwrap()["version"], 2);
    clerk
        .refused("create_record", json!({"entity": "poster", "data": {"draft": file["id"]}}))
        .await
        .is(422, "no record has taken");
}

#[tokio::test]
async fn an_undo_brings_a_file_back_and_a_purge_removes_all_that_a_record_had() {
    let (world, clerk) = with_poster().await;
    clerk.put(&format!("PUT {PICTURE}?name=first.png"), "first").await;
    let second = clerk.put(&format!("PUT {PICTURE}?name=second.png"), "second").await.body;
    clerk.undo(&[&second]).await.unwrap();
    clerk.undo(&[&clerk.delete("poster", 1).await.unwrap()]).await.unwrap();
    assert_eq!(clerk.bytes(PICTURE).await, b"first");

    let cleared = clerk.update("poster", 1, json!({"picture": null})).await.unwrap();
    world.sql("UPDATE onefold_files SET expires_at = '2001-01-01T00:00:00+00:00'").await;
    clerk.undo(&[&cleared]).await.unwrap_err().is(409, "poster 1: Its picture needs a file that is gone");
    assert_eq!(world.stored_files(), 2);
    world.admin.ok("delete_record", json!({"entity": "poster", "id": 1, "purge": true, "confirm": true})).await;
    assert_eq!(world.stored_files(), 0);
}

#[tokio::test]
async fn a_file_over_its_limit_is_refused_early_and_a_broken_upload_leaves_nothing() {
    let (world, clerk) = with_poster().await;
    let link = clerk.ok("create_upload_link", json!({"entity": "poster", "id": 1, "field": "picture"})).await;
    assert_eq!(
        status_line(begin_upload(&link, "content-length: 1001\r\nexpect: 100-continue", b"").await).await,
        "HTTP/1.1 413"
    );
    let endless = [b"fffff\r\n".as_slice(), &[0; 1_500]].concat();
    assert_eq!(status_line(begin_upload(&link, "transfer-encoding: chunked", &endless).await).await, "HTTP/1.1 413");
    Refusal(send(to_link("PUT", &link, "/a.pdf").body("x")).await.body)
        .is(422, "application/pdf. Accepted: image/*, text/html.");

    let link = clerk.ok("create_upload_link", json!({"entity": "poster", "id": 1, "field": "draft"})).await;
    let connection = begin_upload(&link, "content-length: 50000000", &vec![0; 20 << 20]).await;
    eventually("a part of the file", async || (world.stored_files() == 1).then_some(())).await;
    drop(connection);
    eventually("the link to work again", async || (send(to_link("GET", &link, "")).await.status == 200).then_some(()))
        .await;
    assert_eq!((world.stored_files(), &clerk.read("poster", 1).await["version"]), (0, &json!(1)));
}

#[tokio::test]
async fn an_upload_link_works_once_and_with_its_makers_present_rights() {
    let (world, clerk) = with_poster().await;
    let make = async || clerk.ok("create_upload_link", json!({"entity": "poster", "id": 1, "field": "draft"})).await;
    let link = make().await;
    assert_eq!(link["curl"], format!("curl -gsS --fail-with-body -T '<path>' '{}/'", link["url"].as_str().unwrap()));
    let tries =
        futures_util::future::join_all((0..5).map(|_| send(to_link("PUT", &link, "/a.txt").body("once")))).await;
    assert_eq!(tries.iter().filter(|answer| answer.status == 200).count(), 1);
    assert_has(
        &clerk.audit(json!({"entity": "poster"})).await[1],
        json!({"surface": "link", "client": "tests", "actor": "clerk@example.com"}),
    );

    let form =
        "--b\r\ncontent-disposition: form-data; name=\"file\"; filename=\"b.txt\"\r\n\r\nfrom a form\r\n--b--\r\n";
    let posted =
        send(to_link("POST", &make().await, "").header("content-type", "multipart/form-data; boundary=b").body(form))
            .await;
    assert_has(&posted.body, json!({"draft": {"name": "b.txt", "size": 11}}));

    let twice = form.replace("--b--", form);
    let posted =
        send(to_link("POST", &make().await, "").header("content-type", "multipart/form-data; boundary=b").body(twice))
            .await;
    Refusal(posted.body).is(400, "one file and nothing else");

    let draft = json!({"entity": "poster", "id": 1, "field": "draft"});
    let (upload, download) = (make().await, clerk.rest("POST download-links", draft).await.body);
    assert_eq!(send(to_link("GET", &download, "")).await.body, "from a form");
    world.admin.update("user", clerk.id.clone(), json!({"roles": []})).await.unwrap();
    assert_eq!(send(to_link("PUT", &upload, "/").body("x")).await.status, 422);
    assert_eq!(send(to_link("GET", &download, "")).await.status, 422);
    let export = clerk.rest("POST entities/poster/-/export-link", json!({})).await.body;
    assert_eq!(send(to_link("GET", &export, "")).await.status, 200);
    world.sql("DELETE FROM onefold_credentials").await;
    Refusal(send(to_link("GET", &export, "")).await.body).is(404, "has ended");
}

#[tokio::test]
async fn an_operation_takes_a_file_by_its_handle_and_a_rollback_keeps_none_of_its_own() {
    let (world, clerk) = with_poster().await;
    let link = clerk.ok("create_upload_link", json!({"operation": "shout"})).await;
    clerk.refused("shout", json!({"notes": link["handle"]})).await.is(422, "notes: Is not the handle");
    assert_eq!(send(to_link("PUT", &link, "/").body(vec![0; 101])).await.status, 413);
    assert_eq!(send(to_link("PUT", &link, "/my%20notes.txt").body("hush")).await.body["id"], link["handle"]);
    clerk.ok("shout", json!({"notes": link["handle"], "dry_run": true})).await;
    assert_eq!(world.stored_files(), 1);
    assert_eq!(clerk.ok("shout", json!({"notes": link["handle"]})).await["draft"]["name"], "my notes.txt");
    assert_eq!(clerk.bytes("entities/poster/2/files/draft").await, b"HUSH");
}

#[tokio::test]
async fn links_expire_and_reach_no_log() {
    let installation = Installation::new().await;
    let served = installation.start(installation.command(&["serve", "--demo"]).env("ONEFOLD_LOG", "trace"));
    let links = [
        served.admin().ok("create_upload_link", json!({"entity": "genre"})).await,
        served.admin().rest("POST entities/attachment/-/export-link", json!({})).await.body,
    ];
    let minutes = links.each_ref().map(|link| {
        (link["expires_at"].as_str().unwrap().parse::<onefold::Timestamp>().unwrap() - onefold::chrono::Utc::now())
            .num_minutes()
    });
    assert!((50..60).contains(&minutes[0]) && (1_430..1_440).contains(&minutes[1]), "{minutes:?}");
    assert!(send(to_link("GET", &links[1], "")).await.body.as_str().unwrap().contains("download.log"));
    installation.set_time("passes", "expires_at", -1).await;
    for link in &links {
        assert_eq!(send(to_link("GET", link, "")).await.status, 404);
        assert!(!served.log().contains(link["url"].as_str().unwrap().rsplit('/').next().unwrap()));
    }
}

#[tokio::test]
async fn a_call_that_fails_even_at_its_commit_leaves_no_bytes() {
    use onefold::sea_orm::ConnectionTrait;

    let world = World::new().await;
    world.admin.create("gallery", json!({})).await;
    world.admin.create("photo", json!({"gallery_id": 1})).await;
    for sql in ["SELECT * FROM nowhere", "UPDATE photo SET gallery_id = 99"] {
        let store = async |cx: &onefold::Cx| {
            cx.store_file("a.txt", b"bytes".as_slice()).await?;
            assert_eq!(world.stored_files(), 1);
            Ok(cx.transaction()?.execute_unprepared(sql).await?)
        };
        world.app.admin().transact(store).await.unwrap_err();
        assert_eq!(world.stored_files(), 0, "{sql}");
    }
}

#[tokio::test]
async fn a_part_of_a_file_is_served_and_a_download_resumes_only_on_the_same_file() {
    let (_world, clerk) = with_poster().await;
    clerk.put(&format!("PUT {PICTURE}?name=a.png"), "0123456789").await;
    let tag = clerk.get(PICTURE).await.headers["etag"].to_str().unwrap().to_owned();
    let link = clerk.ok("create_download_link", json!({"entity": "poster", "id": 1, "field": "picture"})).await;
    let cases = [
        ("bytes=0-1", &*tag, 206, "bytes 0-1/10", "01"),
        ("bytes=7-", &tag, 206, "bytes 7-9/10", "789"),
        ("bytes=-2", &tag, 206, "bytes 8-9/10", "89"),
        ("bytes=8-99", &tag, 206, "bytes 8-9/10", "89"),
        ("bytes=10-", &tag, 416, "bytes */10", ""),
        ("bytes=0-1", "\"another\"", 200, "", "0123456789"),
        ("bytes=0-1,4-5", &tag, 200, "", "0123456789"),
        ("lines=1", &tag, 200, "", "0123456789"),
    ];
    for (range, known, status, part, bytes) in cases {
        let answer = clerk.request(&format!("GET {PICTURE}")).header("range", range).header("if-range", known);
        let answer = answer.send().await.unwrap();
        let said = answer.headers().get("content-range").map_or("", |part| part.to_str().unwrap()).to_owned();
        assert_eq!(
            (answer.status().as_u16(), &*said, &*answer.text().await.unwrap()),
            (status, part, bytes),
            "{range}"
        );
    }
    let lasting =
        clerk.rest("POST download-links", json!({"entity": "poster", "id": 1, "field": "picture"})).await.body;
    let status = async |link| to_link("GET", link, "").header("range", "bytes=0-1").send().await.unwrap().status();
    assert_eq!(status(&lasting).await, 206);
    assert_eq!(status(&link).await, 200, "an agent's link works once, so it gives the whole file");
}

#[tokio::test]
async fn an_upload_from_dot_net_keeps_its_name() {
    let (_world, clerk) = with_poster().await;
    let encoded = "filename=\"=?utf-8?B?Y2Fmw6kucG5n?=\"";
    for name in [format!("{encoded}; filename*=utf-8''caf%C3%A9.png"), encoded.into(), "filename=\"café.png\"".into()]
    {
        let form = format!("--b\r\nContent-Disposition: form-data; name=file; {name}\r\n\r\nx\r\n--b--\r\n");
        let request =
            clerk.request(&format!("PUT {PICTURE}")).header("content-type", "multipart/form-data; boundary=\"b\"");
        assert_has(
            &send(request.body(form)).await.body,
            json!({"picture": {"name": "café.png", "content_type": "image/png"}}),
        );
    }
}
