//! The traits and small types through which handlers work with declared entities.

use std::marker::PhantomData;

use serde_json::{Map, Value as Json};

use crate::schema::{self, Error, FieldType, Key, Record, Result, Value};

/// A struct declared with [`#[entity]`](crate::entity). The macro implements this; do not implement it by hand.
///
/// Name it to write code for any entity:
///
/// ```
/// # use onefold::prelude::*;
/// async fn is_empty<E: onefold::Entity>(cx: &Cx) -> Result<bool> {
///     Ok(cx.find(Filter::<E>::all()).first().await?.is_none())
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not an entity", note = "declare it with #[entity]")]
pub trait Entity: Sized + Send + Sync + 'static {
    /// The type of its key field, or a tuple for a composite key.
    type Key: Send;

    #[doc(hidden)]
    const __NAME: &'static str;
    #[doc(hidden)]
    fn __descriptor() -> &'static schema::Entity;
    #[doc(hidden)]
    fn __key(key: Self::Key) -> Key;
    #[doc(hidden)]
    fn __from_cells(cells: Cells) -> Option<Self>;
    #[doc(hidden)]
    fn __into_cells(self) -> (Vec<Value>, Hidden);
}

/// The generated struct, such as `NewTicket`, that [`Cx::create`](crate::Cx::create) takes.
///
/// Its `new` takes the required fields in order. `None` in another field leaves that to its default.
///
/// ```
/// # use onefold::prelude::*;
/// # use onefold::NewUser;
/// # async fn example(cx: &Cx) -> Result<()> {
/// cx.create(NewUser { name: Some("Ada".into()), ..NewUser::new("ada@example.com") }).await?;
/// # Ok(()) }
/// ```
pub trait NewRecord: Send {
    /// What it creates.
    type Entity: Entity;

    #[doc(hidden)]
    fn __data(self) -> Data;
}

/// The generated struct, such as `TicketPatch`, that [`Cx::update`](crate::Cx::update) takes.
///
/// `None` keeps a field, and `Some(None)` clears it.
///
/// ```
/// # use onefold::prelude::*;
/// # use onefold::UserPatch;
/// # async fn example(cx: &Cx) -> Result<()> {
/// let patch = UserPatch { name: Some(None), disabled: Some(true), ..Default::default() };
/// cx.update(cx.user()?.id, patch).await?;
/// # Ok(()) }
/// ```
pub trait Patch: Send {
    /// What it changes.
    type Entity: Entity;

    #[doc(hidden)]
    fn __data(self) -> Data;
}

/// A declared transition of `E`, such as `Ticket::close()`.
///
/// ```
/// # use onefold::prelude::*;
/// #[enumeration]
/// pub enum Status {
///     Open,
///     Closed,
/// }
///
/// /// A request for help.
/// #[entity]
/// pub struct Ticket {
///     #[field(key)]
///     pub id: i64,
///     #[field(default = Status::Open)]
///     #[transition(close, from = Open, to = Closed, access = signed_in)]
///     pub status: Status,
/// }
///
/// async fn close(cx: &Cx, id: i64) -> Result<Ticket> {
///     cx.transition(id, Ticket::close()).await
/// }
/// # fn main() {}
/// ```
pub struct Transition<E> {
    pub(crate) name: &'static str,
    pub(crate) patch: Option<Data>,
    entity: PhantomData<E>,
}

impl<E> Transition<E> {
    #[doc(hidden)]
    pub const fn named(name: &'static str) -> Self {
        Self { name, patch: None, entity: PhantomData }
    }

    /// Changes these fields in the same write. The operation that a transition belongs to needs no other right for that.
    #[must_use]
    pub fn with(self, patch: impl Patch<Entity = E>) -> Self {
        Self { patch: Some(patch.__data()), ..self }
    }
}

/// A write's fields, in the form that a caller would send, so that they are validated in the same way.
#[derive(Default)]
#[doc(hidden)]
pub struct Data(pub(crate) Map<String, Json>);

#[doc(hidden)]
impl Data {
    pub fn put<T: FieldType>(&mut self, name: &str, value: Option<T>) {
        self.0.extend(value.map(|value| (name.to_owned(), value.into_wire())));
    }
}

/// The positions of the fields that the reader of a record may not see, which stay absent when it is returned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hidden(Vec<usize>);

/// A record's values, which its struct takes in order.
#[doc(hidden)]
pub struct Cells {
    cells: std::vec::IntoIter<Option<Value>>,
    hidden: Hidden,
}

#[doc(hidden)]
impl Cells {
    pub fn take<T: FieldType>(&mut self) -> Option<T> {
        T::from_value(self.cells.next()?.unwrap_or(Value::Null))
    }

    pub fn hidden(self) -> Hidden {
        self.hidden
    }
}

pub fn from_record<E: Entity>(record: Record) -> Result<E> {
    let hidden = Hidden(record.cells.iter().enumerate().filter(|(_, cell)| cell.is_none()).map(|(at, _)| at).collect());
    let typed = E::__from_cells(Cells { cells: record.cells.into_iter(), hidden });
    typed.ok_or_else(|| Error::internal(format!("a stored {} does not fit its declared types", E::__NAME)))
}

pub fn into_record<E: Entity>(typed: E, entity: &'static schema::Entity) -> Record {
    let (values, hidden) = typed.__into_cells();
    let cells = values
        .into_iter()
        .enumerate()
        .map(|(at, value)| Some(value).filter(|value| !(value.is_null() && hidden.0.contains(&at))));
    Record { entity, cells: cells.collect(), is_abridged: false, filled: Vec::new(), spellings: Vec::new() }
}
