//! What happens at the desk.

use std::sync::{Arc, Mutex};

use onefold::{prelude::*, tokio::io::AsyncReadExt};

use crate::catalogue::{Availability, Book, BookPatch, Placing};

/// Stands for a mail server.
#[derive(Clone, Default)]
pub struct Outbox(pub Arc<Mutex<Vec<String>>>);

impl Outbox {
    fn send(&self, mail: String) -> Result<()> {
        self.0.lock().map(|mut sent| sent.push(mail)).map_err(Error::internal)
    }
}

#[input]
pub struct Loan {
    #[field(len = 1..=10)]
    pub book_ids: Vec<Uuid>,
    pub borrower: Borrower,
    #[field(range = 1..=60, default = 21)]
    pub days: i32,
}

#[input]
pub struct Borrower {
    #[field(email)]
    pub email: String,
    #[field(pattern = "^[0-9]{6}$")]
    pub card: Option<String>,
    #[field(url)]
    pub page: Option<String>,
}

#[output]
pub struct Lent {
    pub titles: Vec<String>,
    pub due_on: Date,
}

/// Lend books to a reader.
///
/// The reader gets a mail.
#[operation(access = role(librarian), undo = role(librarian), title = "Lend books", timeout_secs = 60)]
pub async fn lend_books(cx: &Cx, loan: Loan) -> Result<Lent> {
    let mut titles = Vec::new();
    for id in loan.book_ids {
        let book = cx.get::<Book>(id).await?;
        if book.availability != Availability::Shelved {
            return Err(Error::conflict(format!("{} is out.", book.title)));
        }
        cx.update(id, BookPatch { loans: Some(book.loans + 1), ..Default::default() }).await?;
        titles.push(cx.transition(id, Book::lend()).await?.title);
    }
    let (outbox, email) = (cx.state::<Outbox>()?, loan.borrower.email);
    cx.after_commit(async move { outbox.send(email) });
    Ok(Lent { titles, due_on: cx.now().date_naive() + onefold::chrono::TimeDelta::days(loan.days.into()) })
}

#[input]
pub struct Reminder {
    pub to: String,
}

/// Send a reminder now.
#[operation(access = role(librarian), outside_effects)]
pub async fn remind(cx: &Cx, reminder: Reminder, outbox: State<Outbox>) -> Result<()> {
    let from = cx.caller().map(|caller| format!("{} {} {}", caller.id, caller.email, caller.roles.join(",")));
    outbox.send(format!("{} from {}", reminder.to, from.unwrap_or_default()))
}

#[input]
pub struct WhichBook {
    pub book_id: Uuid,
    pub room: Option<String>,
}

/// Take a book out of the catalogue.
#[operation(access = role(librarian), destructive, idempotent)]
pub async fn withdraw_book(cx: &Cx, input: WhichBook) -> Result<()> {
    if let Some(room) = input.room {
        cx.delete::<Placing>((room, input.book_id)).await?;
    }
    cx.delete::<Book>(input.book_id).await
}

/// Put a book back in the catalogue, with no known weight.
#[operation(access = role(librarian))]
pub async fn reinstate_book(cx: &Cx, input: WhichBook) -> Result<Book> {
    cx.restore::<Book>(input.book_id).await?;
    cx.update(input.book_id, BookPatch { weight: Some(None), ..Default::default() }).await
}

#[input]
pub struct Lateness {
    #[field(range = 0..)]
    pub days: i32,
}

/// Work out a fine.
#[operation(access = public, read_only, route = "GET /api/v1/fines/{days}")]
pub async fn fine_for(_cx: &Cx, late: Lateness) -> Result<Decimal<2>> {
    let [daily, fee, waived]: [Decimal<2>; 3] = ["0.25".parse()?, "1.00".parse()?, "0.50".parse()?];
    let fine = daily.checked_mul(late.days).and_then(|sum| sum.checked_add(fee)?.checked_sub(waived));
    fine.ok_or_else(|| Error::invalid("That is too late."))
}

#[input]
pub struct Blurb {
    pub book_id: Uuid,
    #[field(max_bytes = 100_000, accept = "text/*")]
    pub text: File,
}

/// Make a text, in capitals, a book's cover.
#[operation(access = role(librarian))]
pub async fn letter_cover(cx: &Cx, blurb: Blurb) -> Result<Option<File>> {
    let mut text = String::new();
    cx.read_file(&blurb.text).await?.read_to_string(&mut text).await?;
    let cover = cx.store_file("cover.txt", std::io::Cursor::new(text.to_uppercase())).await?;
    Ok(cx.update(blurb.book_id, BookPatch { cover: Some(Some(cover)), ..Default::default() }).await?.cover)
}

#[input]
pub struct Words {
    pub text: String,
}

#[output]
pub struct Found {
    pub titles: Vec<String>,
    pub first: String,
    pub by_author: i64,
}

/// Look for early editions by a part of their title, or count those by an author.
#[operation(access = signed_in, read_only, rest_only)]
pub async fn look_up(cx: &Cx, words: Words) -> Result<Found> {
    let text = || words.text.clone();
    let titled = Book::TITLE.contains(text()).or(Book::TITLE.starts_with(text())).or(Book::TITLE.ends_with(text()));
    let early = Book::EDITION.gt(0).and(Book::EDITION.gte(1)).and(Book::EDITION.lt(9)).and(Book::EDITION.lte(8));
    let usual = Book::EDITION.is_in([1, 2]).and(Book::RESTRICTED.eq(false)).and(Book::LOANS.ne(-1));
    let filter = titled.and(early).and(usual).and(!Book::SHELF_MARK.is_null());
    let books = cx.find(filter).sort(Book::EDITION.desc()).sort(Book::TITLE.asc()).limit(10).await?;
    let first = cx.find(Filter::<Book>::all()).sort(Book::TITLE.asc()).first().await?;
    Ok(Found {
        titles: books.into_iter().map(|book| book.title).collect(),
        first: first.ok_or_else(|| Error::not_found("The library is empty."))?.title,
        by_author: cx.find(Filter::<Book>::from_json(json!({"author.name": {"contains": text()}}))).count().await?,
    })
}
