//! Users, and the credentials that stand for them. Credentials live outside the registry, so no query reaches them.

mod credentials;
mod mandate;
pub mod passwords;
pub mod secrets;
mod tokens;
mod users;

pub use credentials::Credential;
pub use mandate::Mandate;
pub use tokens::NewToken;
pub use users::{NewUser, User, UserPatch};
