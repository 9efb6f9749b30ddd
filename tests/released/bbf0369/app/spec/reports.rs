//! Work in the background.

use onefold::{prelude::*, tokio::io::AsyncReadExt};

use crate::{
    branches::{Supplier, SupplierPatch},
    catalogue::{Book, BookPatch},
    desk::Outbox,
};

/// List the books in a file, and count them.
#[operation(access = role(librarian), background, read_only, retries = 2, timeout_secs = 600)]
pub async fn take_stock(run: &Run) -> Result<i64> {
    run.state::<Outbox>()?;
    run.phase("Reading");
    let books = run.read(async |cx| cx.find(Filter::<Book>::all()).sort(Book::TITLE.asc()).await).await?;
    run.progress(1, 2);
    run.usage("books", books.len() as f64);
    run.event(&format!("Attempt {} at {}", run.attempt(), run.id()));
    let rows = books.iter().map(|book| [json!(book.title), json!(book.edition)]);
    run.artifact("stock.csv", std::io::Cursor::new(onefold::csv(["title", "edition"], rows)?)).await?;
    Ok(books.len() as i64)
}

#[input]
pub struct Renewal {
    pub supplier_id: i64,
    pub password: Secret,
}

/// Give a supplier a new password.
#[operation(access = role(head), undo = never, background)]
pub async fn renew_password(run: &Run, renewal: Renewal) -> Result<String> {
    let renew = async |cx: &Cx| {
        let patch = SupplierPatch { password: Some(Some(renewal.password.clone())), ..Default::default() };
        let supplier: Supplier = cx.update(renewal.supplier_id, patch).await?;
        Ok(supplier.name)
    };
    run.write("password", renew).await
}

#[input]
pub struct Original {
    pub book_id: Uuid,
    pub file: File,
}

/// Copy a file, and make the copy a book's cover.
#[operation(access = role(librarian), background, destructive, outside_effects)]
pub async fn copy_cover(run: &Run, original: Original) -> Result<()> {
    let mut bytes = Vec::new();
    run.read_file(&original.file).await?.read_to_end(&mut bytes).await?;
    let copy = run.store_file("copy.txt", std::io::Cursor::new(bytes)).await?;
    let patch = || BookPatch { cover: Some(Some(copy.clone())), ..Default::default() };
    run.write("cover", async |cx| cx.update(original.book_id, patch()).await.map(drop)).await
}
