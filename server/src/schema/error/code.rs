//! The kinds of error, and their HTTP statuses.

use serde::Serialize;

use super::Result;

/// The stable, machine-readable kind of an [`Error`](crate::Error).
///
/// ```
/// use onefold::{Code, Error};
///
/// let code = Error::conflict("It is sold out.").code();
/// assert_eq!((code, code.status()), (Code::Conflict, 409));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// The request could not be read at all (400).
    Malformed,
    /// No valid credential came with the request (401).
    Unauthenticated,
    /// The caller's rules do not allow it (403).
    Forbidden,
    /// The credential's scope is too narrow (403).
    InsufficientScope,
    /// It does not exist, or the caller may not see it (404).
    NotFound,
    /// The route does not take this method (405).
    MethodNotAllowed,
    /// It clashes with the present state of the data (409).
    Conflict,
    /// The record changed since the version that the caller named (412).
    StaleVersion,
    /// The request body is over the limit (413).
    TooLarge,
    /// An argument or field is wrong (422).
    Invalid,
    /// A destructive call came without `confirm` (422).
    ConfirmationRequired,
    /// Nothing has changed, and the call waits for a person as a proposal (403).
    ApprovalRequired,
    /// The caller is over a rate limit (429).
    RateLimited,
    /// Something unexpected went wrong; the log has the cause (500).
    Internal,
    /// Another server that this one relies on is down, or gave a bad answer (502).
    Upstream,
    /// The database cannot be reached or is too busy; try again (503).
    Unavailable,
    /// A statement or an operation ran past its time limit (503).
    Timeout,
}

impl Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Code {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Code::Malformed => "malformed",
            Code::Unauthenticated => "unauthenticated",
            Code::Forbidden => "forbidden",
            Code::InsufficientScope => "insufficient_scope",
            Code::NotFound => "not_found",
            Code::MethodNotAllowed => "method_not_allowed",
            Code::Conflict => "conflict",
            Code::StaleVersion => "stale_version",
            Code::TooLarge => "too_large",
            Code::Invalid => "invalid",
            Code::ConfirmationRequired => "confirmation_required",
            Code::ApprovalRequired => "approval_required",
            Code::RateLimited => "rate_limited",
            Code::Internal => "internal",
            Code::Upstream => "upstream",
            Code::Unavailable => "unavailable",
            Code::Timeout => "timeout",
        }
    }
    /// The status's phrase.
    pub(crate) fn title(self) -> Option<&'static str> {
        http::StatusCode::from_u16(self.status()).ok()?.canonical_reason()
    }

    /// The HTTP status that REST answers with.
    pub fn status(self) -> u16 {
        match self {
            Code::Malformed => 400,
            Code::Unauthenticated => 401,
            Code::Forbidden | Code::InsufficientScope | Code::ApprovalRequired => 403,
            Code::NotFound => 404,
            Code::MethodNotAllowed => 405,
            Code::Conflict => 409,
            Code::StaleVersion => 412,
            Code::TooLarge => 413,
            Code::Invalid | Code::ConfirmationRequired => 422,
            Code::RateLimited => 429,
            Code::Internal => 500,
            Code::Upstream => 502,
            Code::Unavailable | Code::Timeout => 503,
        }
    }
}
