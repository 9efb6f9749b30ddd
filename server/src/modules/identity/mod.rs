//! Users, and the credentials that stand for them. Credentials live outside the registry, so no query reaches them.

mod access;
mod callers;
mod credentials;
mod delegation;
pub mod factor;
mod module;
pub mod passwords;
mod services;
mod tables;
mod temporary;
mod tokens;
mod tries;
mod user_writes;
mod users;

pub use access::{Access, Keep};
pub use callers::{
    as_operator, caller_with_credential, caller_with_email, caller_with_id, caller_with_token, client_name,
    operator_caller, operator_id,
};
pub use credentials::Credential;
pub use delegation::{Delegation, admin_token_proof, resume_caller};
pub use module::{AccountPolicy, Identity, SignUp, ensure_operator};
pub use passwords::{Hashed, check_password, confirm_password, has_password};
pub use services::{client_credential, declared_identity, is_service, new_client, service_email};
pub use tables::{CredentialRow, MembershipRow, SubjectRow, UserRow};
pub use temporary::TemporaryToken;
pub use tokens::{NewToken, create_token, revoke_token};
pub use tries::count_tries;
pub use users::{NewUser, User, UserPatch, user_with_email};
