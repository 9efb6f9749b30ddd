//! Declare entities and operations once. Onefold serves them as a REST API, an OpenAPI document and MCP tools, with
//! the same rules, validation and audit behind each.
//!
//! ```standalone_crate
//! use onefold::prelude::*;
//!
//! onefold::roles! { global { editor } }
//!
//! /// A note that only its author and the editors see.
//! #[entity(soft_delete)]
//! #[access(read = role(editor) || author_id == caller.id, create = signed_in, write = author_id == caller.id)]
//! pub struct Note {
//!     #[field(key)]
//!     pub id: Uuid,
//!     #[field(len = 1..=200, label, search)]
//!     pub title: String,
//!     #[field(references = User, set = caller.id)]
//!     pub author_id: Uuid,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let app = App::new("notes", "1.0.0").roles(roles::ALL).modules_in(module_path!());
//! let app = onefold::testing::TestApp::start(app).await?;
//! let ada = app.user("ada@example.com", &[]).await?;
//! ada.call("create_record", json!({"entity": "note", "data": {"title": "Buy tea"}})).await?;
//!
//! let bob = app.user("bob@example.com", &[]).await?;
//! assert_eq!(bob.call("list_records", json!({"entity": "note"})).await?["records"], json!([]));
//! # Ok(()) }
//! ```
//!
//! Start with [`entity`], [`operation`], [`Cx`] and [`App`].
//!
//! # Features
//!
//! `sqlite`, `postgres`, `s3`, `xlsx` and `swagger-ui` are all on by default. One database is needed.

#![warn(missing_docs)]
// What only the missing part would use is left in, so that few lines depend on a feature.
#![cfg_attr(
    not(all(feature = "sqlite", feature = "postgres", feature = "xlsx")),
    allow(unused, irrefutable_let_patterns)
)]

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
compile_error!("Onefold needs a database: turn on its feature `sqlite` or `postgres`.");

// The built-in declarations use the same macros as an application's, and those name this crate.
extern crate self as onefold;

// The layers, from the bottom up. Each uses only those before it, as `tests/layers.rs` checks.
#[allow(missing_docs, reason = "public only to generated code, but for the documented types")]
mod schema;

mod sql;

mod store;

mod engine;

mod modules;

mod surfaces;

mod app;

#[cfg(test)]
#[path = "../tests/internal/mod.rs"]
mod tests;

#[doc(hidden)]
pub use app::private as __private;
pub use app::{App, Client, Instance, testing};
pub use axum;
pub use chrono;
pub use engine::{
    Column, Cx, Entity, Filter, Find, Hooks, NewRecord, Patch, Related, Relation, Sort, State, Transition, Write,
};
/// The allocator that the benchmark uses. A binary chooses it with `#[global_allocator]`.
pub use mimalloc::MiMalloc as Allocator;
pub use modules::{
    identity::{NewUser, User, UserPatch},
    runs::{Enqueue, Job, Run},
    tenancy::{Invitation, Membership, NewMembership, NewTenant, Tenant},
    transfer::csv,
};
#[doc = include_str!("../reference/entity.md")]
pub use onefold_macros::entity;
#[doc = include_str!("../reference/enumeration.md")]
pub use onefold_macros::enumeration;
#[doc = include_str!("../reference/input.md")]
pub use onefold_macros::input;
#[doc = include_str!("../reference/operation.md")]
pub use onefold_macros::operation;
#[doc = include_str!("../reference/output.md")]
pub use onefold_macros::output;
pub use schema::{
    Action, Caller, Code, Date, Decimal, Error, FieldError, File, Json, Result, Role, Secret, Timestamp, Unrounded,
    value::existing,
};
pub use sea_orm;
pub use serde_json;
pub use tokio;
pub use uuid::Uuid;

/// What a module of declarations needs: `use onefold::prelude::*;`.
pub mod prelude {
    pub use serde_json::json;

    pub use crate::{
        Action, App, Cx, Date, Decimal, Error, File, Filter, Hooks, Instance, Json, Result, Run, Secret, State,
        Timestamp, Unrounded, User, Uuid, Write, dec, entity, enumeration, input, operation, output,
    };
}
