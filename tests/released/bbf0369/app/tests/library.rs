//! The library's own tests.

use library::{
    catalogue::{Book, NewAuthor, NewBook},
    desk::Outbox,
};
use onefold::{Client, Code, prelude::*, testing::TestApp, tokio};

async fn frankenstein(librarian: &Client) -> Result<Book> {
    let add = async |cx: &Cx| {
        let author = cx.create(NewAuthor::new("Mary Shelley")).await?;
        cx.create(NewBook { weight: Some(0.4), ..NewBook::new(" Frankenstein ", "SHE-1", author.id, 0) }).await
    };
    librarian.transact(add).await
}

#[tokio::test]
async fn a_book_is_lent_once_and_its_reader_is_told() -> Result<()> {
    let outbox = Outbox::default();
    let app = TestApp::start(library::app().state(outbox.clone())).await?;
    let librarian = app.user("librarian@example.com", &["librarian"]).await?;
    let book = frankenstein(&librarian).await?;
    assert_eq!((book.version, book.deleted_at, book.created_at == book.updated_at), (1, None, true));

    let loan = json!({"book_ids": [book.id], "borrower": {"email": "reader@example.com"}});
    assert_eq!(librarian.call("lend_books", loan.clone()).await?["titles"], json!(["Frankenstein"]));
    assert_eq!(librarian.call("lend_books", loan).await.unwrap_err().code(), Code::Conflict);
    librarian.call("remind", json!({"to": "late@example.com"})).await?;
    let reminder = format!("late@example.com from {} librarian@example.com librarian", librarian.id());
    assert_eq!(*outbox.0.lock().unwrap(), ["reader@example.com".to_owned(), reminder]);
    Ok(())
}

#[tokio::test]
async fn a_withdrawn_book_can_be_reinstated_and_found() -> Result<()> {
    let app = TestApp::start(library::app()).await?;
    let librarian = app.user("librarian@example.com", &["librarian"]).await?;
    let id = frankenstein(&librarian).await?.id;
    librarian.call("create_record", json!({"entity": "room", "data": {"code": "A"}})).await?;
    librarian.call("create_record", json!({"entity": "placing", "data": {"room_id": "A", "book_id": id}})).await?;

    librarian.call("withdraw_book", json!({"book_id": id, "room": "A", "confirm": true})).await?;
    assert_eq!(librarian.call("look_up", json!({"text": "stein"})).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(librarian.call("reinstate_book", json!({"book_id": id})).await?["weight"], json!(null));
    let found = json!({"titles": ["Frankenstein"], "first": "Frankenstein", "by_author": 0});
    assert_eq!(librarian.call("look_up", json!({"text": "stein"})).await?, found);
    assert_eq!(app.anonymous().call("fine_for", json!({"days": 4})).await?["result"], "1.50");
    assert!(librarian.token("tests", "read").await?.starts_with("ofp_") && app.url().starts_with("http://"));
    Ok(())
}

#[tokio::test]
async fn a_suppliers_secrets_serve_handlers_and_nobody_else() -> Result<()> {
    let app = TestApp::start(library::app()).await?;
    let branch = app.admin().call("create_record", json!({"entity": "tenant", "data": {"name": "North"}})).await?;
    let head = app.member(branch["id"].as_str().unwrap().parse()?, "head@example.com", "head").await?;
    let data = json!({"name": "Books & Co", "account": "abc"});
    let supplier = head.call("create_record", json!({"entity": "supplier", "data": data})).await?;
    assert_eq!(supplier.get("account"), None);

    app.admin().call("derive_passwords", json!({})).await?;
    for (password, is_right) in [("cba", true), ("abc", false)] {
        let attempt = json!({"supplier_id": supplier["id"], "account": "abc", "password": password});
        assert_eq!(head.call("verify_supplier", attempt).await?["result"], is_right);
    }
    Ok(())
}

#[tokio::test]
async fn the_branches_can_be_tested_by_themselves() -> Result<()> {
    let app = App::new("branches", "1.0.0").roles(library::roles::ALL).modules_in("library::branches");
    let app = TestApp::start(app).await?;
    assert_eq!(app.admin().call("list_records", json!({"entity": "wish"})).await?["records"], json!([]));
    Ok(())
}
