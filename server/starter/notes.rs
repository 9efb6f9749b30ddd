//! A first module. Change it or replace it, and then run `cargo xtask gen`.

use onefold::prelude::*;

/// A note that only its author sees.
#[entity(soft_delete)]
#[access(read = author_id == caller.id, create = signed_in, write = author_id == caller.id)]
pub struct Note {
    #[field(key)]
    pub id: i64,
    #[field(len = 1..=200, label, search)]
    pub title: String,
    #[field(search)]
    pub body: Option<String>,
    #[field(references = User, set = caller.id)]
    pub author_id: Uuid,
}
