//! Authors, their books, and where those stand.

use onefold::prelude::*;

#[enumeration]
pub enum Availability {
    /// Anyone may borrow it.
    Shelved,
    OnLoan,
    #[serde(rename = "gone")]
    Lost,
}

#[enumeration]
pub enum Binding {
    Hardback,
    #[value(renamed_from = Paper)]
    Paperback,
}

#[input]
pub struct Size {
    #[field(range = 1..)]
    pub height_mm: i32,
    pub note: Option<String>,
}

/// Someone who writes books.
#[entity(renamed_from = writer, index(born, name))]
#[access(read = public, write = role(librarian))]
pub struct Author {
    #[field(key)]
    pub id: i32,
    #[field(len = 1..=120, label, search)]
    pub name: String,
    pub born: Option<Date>,
    #[field(email, len = ..=254)]
    pub email: Option<String>,
    #[field(url)]
    pub page: Option<String>,
}

/// One copy of a book.
#[entity(soft_delete, hooks, check = is_not_from_the_future, unique(author_id, title, edition))]
#[access(
    read = signed_in && (!restricted || role(librarian) || author.email == caller.email),
    create = role(librarian),
    update = role(librarian) && (!changed(edition) || new.edition >= old.edition),
    delete = role(librarian) && availability != Availability::OnLoan,
    restore = role(librarian) || role(auditor),
)]
pub struct Book {
    #[field(key)]
    pub id: Uuid,
    #[field(len = 1..=200, label, search, renamed_from = name, alias = name)]
    pub title: String,
    #[field(pattern = "^[^ ]+$", unique, ignore_case)]
    pub shelf_mark: String,
    #[field(references = Author, inverse = books, on_delete = restrict)]
    pub author_id: i32,
    #[field(references = Author, relation = translator, inverse = translations, on_delete = set_null)]
    pub translated_by: Option<i32>,
    #[field(range = 1..=100, default = 1)]
    pub edition: i32,
    #[field(backfill = 0)]
    pub loans: i64,
    #[field(as_string, immutable)]
    pub barcode: Option<i64>,
    pub weight: Option<f64>,
    /// What the library paid.
    #[field(range = 0.., read = role(librarian) || role(auditor), write = role(librarian))]
    pub cost: Option<Decimal<2>>,
    #[field(default = false)]
    pub restricted: bool,
    #[field(default = today, index)]
    pub acquired_on: Date,
    #[field(default = now)]
    pub checked_at: Timestamp,
    #[serde(rename = "type")]
    pub binding: Option<Binding>,
    #[field(len = ..=5, default = Vec::new())]
    pub subjects: Vec<String>,
    pub size: Option<Json<Size>>,
    pub extra: Option<Json>,
    #[field(max_bytes = 10 << 20, accept = "image/*, text/plain")]
    pub cover: Option<File>,
    #[field(default = Availability::Shelved)]
    #[transition(lend, from = Shelved, to = OnLoan, access = role(librarian), undo = role(librarian))]
    #[transition(take_back, from = OnLoan, to = Shelved, access = role(librarian))]
    #[transition(lose, from = Shelved | OnLoan, to = Lost, undo = never)]
    pub availability: Availability,
    #[field(set = caller.email)]
    pub added_by: String,
}

fn is_not_from_the_future(book: &Book) -> Result<()> {
    if book.acquired_on > onefold::chrono::Utc::now().date_naive() {
        return Err(Error::field("acquired_on", "Must not be in the future."));
    }
    Ok(())
}

impl Hooks for Book {
    async fn before_write(_cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        if let Some(book) = &mut write.new {
            book.title = book.title.trim().to_owned();
        }
        Ok(())
    }

    async fn after_write(cx: &Cx, write: &Write<Self>) -> Result<()> {
        let what = match write.action {
            Action::Create => "added",
            Action::Update => return Ok(()),
            Action::Delete => "withdrawn",
            Action::Restore => "returned",
            _ => return Err(Error::internal("an unknown write")),
        };
        let mark = write.new.as_ref().or(write.old.as_ref()).map_or("", |book| &book.shelf_mark);
        cx.elevated().create(NewAccession::new(format!("{what} {mark}"))).await.map(drop)
    }
}

/// A line in the register of what came and went.
#[entity(internal)]
pub struct Accession {
    #[field(key)]
    pub id: i64,
    pub line: String,
}

/// A room with shelves.
#[entity(name = room, rest_only)]
#[access(read = signed_in && (placings.none(book.restricted) || role(librarian)), write = role(librarian))]
pub struct ReadingRoom {
    #[field(key, len = 1..=10)]
    pub code: String,
}

/// A book's place in a room.
#[entity]
#[access(read = via(book), write = via(book, update))]
pub struct Placing {
    #[field(key, references = ReadingRoom, inverse = placings, on_delete = cascade)]
    pub room_id: String,
    #[field(key, references = Book, inverse = placings, on_delete = cascade)]
    pub book_id: Uuid,
}

/// A person's own settings.
#[entity]
#[access(read = user_id == caller.id, write = user_id == caller.id)]
pub struct Preference {
    #[field(key, references = User, on_delete = cascade, set = caller.id)]
    pub user_id: Uuid,
    pub large_print: bool,
}

/// Adds an author and one of her books.
pub async fn demo(instance: Instance) -> Result<()> {
    let fill = async |cx: &Cx| {
        let author = cx.create(NewAuthor::new("Mary Shelley")).await?;
        cx.create(NewBook::new("Frankenstein", "SHE-1", author.id, 0)).await.map(drop)
    };
    instance.admin().transact(fill).await
}
