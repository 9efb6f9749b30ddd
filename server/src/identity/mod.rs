//! Users, and the credentials that stand for them. Credentials live outside the registry, so no query reaches them.

mod access;
mod credentials;
mod mandate;
pub mod passwords;
pub mod secrets;
mod tokens;
mod user_writes;
mod users;

pub use access::{Access, Keep, Verified};
pub use credentials::Credential;
pub use mandate::Mandate;
pub use tokens::NewToken;
pub use user_writes::lost_for_good;
pub use users::{NewUser, User, UserPatch};
