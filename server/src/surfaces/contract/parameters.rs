//! The query parameters of the routes that are no operation.

use onefold_macros::input;

use crate::schema::Names;

#[input]
pub struct Subscription {
    /// Only the changes of these entities.
    pub entity: Option<Names>,
    /// Admins only: the runs of all users.
    pub all_users: Option<bool>,
    /// The id of the last event received, where the Last-Event-ID header cannot be set.
    pub after: Option<String>,
}

#[input]
pub struct Upload {
    /// With field: the file field that the file is meant for.
    pub entity: Option<String>,
    pub field: Option<String>,
    /// Or the operation that it is meant for.
    pub operation: Option<String>,
    /// The file's name.
    pub name: Option<String>,
}
