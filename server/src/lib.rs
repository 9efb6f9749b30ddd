//! Declare entities and operations once. Onefold serves them as a REST API, an OpenAPI document and MCP tools, with
//! the same rules, validation and audit behind each.
//!
//! ```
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

#![warn(missing_docs)]

// The built-in declarations use the same macros as an application's, and those name this crate.
extern crate self as onefold;

mod app;
mod backup;
mod builtin;
mod caller;
mod case;
mod cli;
mod console;
mod contract;
mod encryption;
mod engine;
mod error;
mod files;
mod http;
mod identity;
mod instance;
mod limits;
mod links;
mod mcp;
mod memory;
mod metrics;
mod migrate;
mod model;
mod oauth;
mod pages;
mod query;
#[allow(missing_docs, reason = "public only to generated code")]
mod registry;
mod rest;
mod runs;
mod services;
mod spelling;
mod store;
mod tenancy;
pub mod testing;
mod transfer;
#[allow(missing_docs, reason = "public only to generated code, but for the documented types")]
mod value;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use app::App;
pub use axum;
pub use caller::Caller;
pub use chrono;
pub use engine::{Cx, Find, State};
pub use error::{Code, Error, FieldError, Result};
pub use identity::{NewUser, User, UserPatch};
pub use instance::{Client, Instance};
/// The allocator that the benchmark uses. A binary chooses it with `#[global_allocator]`.
pub use mimalloc::MiMalloc as Allocator;
pub use model::{Column, Entity, Filter, Hooks, NewRecord, Patch, Sort, Transition, Write};
pub use onefold_macros::{entity, enumeration, input, operation, output};
pub use registry::Action;
pub use runs::Run;
pub use sea_orm;
pub use serde_json;
pub use tenancy::{Invitation, Membership, NewMembership, NewTenant, Tenant};
pub use tokio;
pub use transfer::csv;
pub use uuid::Uuid;
pub use value::{Decimal, File, Json, Secret};

/// A calendar day, such as `2021-01-31`.
pub type Date = chrono::NaiveDate;
/// A moment, kept in UTC to the microsecond.
pub type Timestamp = chrono::DateTime<chrono::Utc>;

/// What a module of declarations needs: `use onefold::prelude::*;`.
pub mod prelude {
    pub use serde_json::json;

    pub use crate::{
        Action, App, Cx, Date, Decimal, Error, File, Filter, Hooks, Instance, Json, Result, Run, Secret, State,
        Timestamp, User, Uuid, Write, entity, enumeration, input, operation, output,
    };
}

/// The members of a JSON object that the runtime built itself.
fn object(json: serde_json::Value) -> serde_json::Map<String, serde_json::Value> {
    if let serde_json::Value::Object(members) = json { members } else { serde_json::Map::new() }
}
