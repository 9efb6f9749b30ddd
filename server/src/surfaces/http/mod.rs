//! The kit that the HTTP surfaces are built on: connections, admission, sign-in, rate limits and problem documents.

mod admission;
mod auth;
mod body;
mod connections;
mod form;
mod gateways;
mod linger;
mod observe;
mod rate;
mod resource;
mod server;
mod session;
pub mod streams;
mod token_cache;
mod under_path;

pub use admission::admit;
pub use auth::{Bearer, authenticate, authenticate_any_origin};
pub use body::{json_object, malformed};
pub use connections::serve;
pub use form::{FORM_BYTES, Form};
pub use gateways::TrustedGateways;
pub use observe::{Problem, RequestId, json_response, observe};
pub use rate::{Address, limit_anonymous};
pub use resource::{RESOURCE_METADATA, Resource};
pub use server::{HttpSettings, Server, SharedServer, cors, detached, wrong_method};
pub use session::{cookie_name, form_proof, holder_of, session_cookie, user_of};
pub use under_path::under_path;
