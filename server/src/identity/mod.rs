//! Users, and the credentials that stand for them. Credentials live outside the registry, so no query reaches them.

mod credentials;
pub mod passwords;
pub mod secrets;
mod tokens;
mod users;

pub use credentials::Credential;
pub use tokens::NewToken;
pub use users::{NewUser, User, UserPatch};
