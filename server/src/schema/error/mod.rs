//! The one error type: a public half for the caller and a private half for the log.

pub(super) mod code;
pub(super) mod confirmation;
pub(super) mod database;

use std::fmt;

use code::Code;
use confirmation::{CHANGED, Confirmation};
use database::{Unfit, Violation, classify};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{caller::Scope, limits};

/// The result of anything that a caller can ask for.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with one argument or field.
///
/// ```
/// let error = onefold::Error::field("quantity", "Must be even.");
/// assert_eq!((&*error.errors()[0].field, &*error.errors()[0].message), ("quantity", "Must be even."));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FieldError {
    /// The path to it, such as `lines[2].quantity`.
    pub field: String,
    /// A sentence that says how to mend it.
    pub message: String,
    /// In an import: the line or row of the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// In an import: the column's heading, as the file spells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
}

impl FieldError {
    fn new(field: String, message: String) -> Self {
        Self { field, message, row: None, column: None }
    }
}

/// A failed call.
///
/// The constructors that take a sentence make errors meant for the caller. Any other error converts with `?`
/// into an internal one, whose cause is logged and never shown.
///
/// ```
/// use onefold::{Error, Result};
///
/// fn stock(text: &str) -> Result<u32> {
///     let stock: u32 = text.parse()?;
///     if stock == 0 { Err(Error::conflict("It is sold out.")) } else { Ok(stock) }
/// }
///
/// assert_eq!(stock("0").unwrap_err().detail(), "It is sold out.");
/// assert_eq!(stock("many").unwrap_err().code().status(), 500);
/// ```
#[derive(Clone)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    code: Code,
    detail: String,
    errors: Vec<FieldError>,
    cause: Option<String>,
    lost_race: bool,
    too_heavy: bool,
    unfit: Option<Unfit>,
    of_set: bool,
    violation: Option<Violation>,
    /// Whether code has got it from a call of its `Cx`, rather than made it for the caller.
    is_passed_on: bool,
    needed_scope: Option<Scope>,
    confirmation: Option<Confirmation>,
    proposal: Option<ProposalLink>,
    /// Further members of its problem document.
    members: Vec<(String, Json)>,
}

/// Where a call waits for approval.
#[derive(Clone, Debug)]
pub struct ProposalLink {
    pub id: String,
    pub url: String,
    /// Whether the person has yet to be sent there.
    pub is_pending: bool,
}

impl Error {
    pub(crate) fn new(code: Code, detail: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            code,
            detail: detail.into(),
            errors: Vec::new(),
            cause: None,
            lost_race: false,
            too_heavy: false,
            unfit: None,
            of_set: false,
            violation: None,
            is_passed_on: false,
            needed_scope: None,
            confirmation: None,
            proposal: None,
            members: Vec::new(),
        }))
    }

    /// The request is understood but wrong as a whole (422).
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::Invalid, detail)
    }

    /// One argument or field is wrong (422).
    pub fn field(field: impl Into<String>, message: impl Into<String>) -> Self {
        let mut faults = FieldErrors::default();
        faults.add(field, message);
        faults.into_error(Code::Invalid)
    }

    /// The request clashes with the present state of the data (409).
    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(Code::Conflict, detail)
    }

    /// The caller may not do this (403).
    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(Code::Forbidden, detail)
    }

    /// What the caller named does not exist (404).
    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    /// Something unexpected (500). `cause` goes to the log; the caller gets a general sentence.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::Internal, "Something went wrong on the server. Its log has the cause, under the request id.")
            .caused_by(cause)
    }

    /// The kind of error.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The sentence for the caller.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    /// The arguments and fields at fault.
    pub fn errors(&self) -> &[FieldError] {
        &self.0.errors
    }

    pub(crate) fn lacking(needed: Scope, held: Scope) -> Self {
        let mut error = Self::new(
            Code::InsufficientScope,
            format!("This needs the `{needed}` scope, and the credential has only `{held}`."),
        );
        error.0.needed_scope = Some(needed);
        error
    }

    pub(crate) fn needed_scope(&self) -> Option<Scope> {
        self.0.needed_scope
    }

    /// It travels as an error until the transaction has been rolled back.
    pub(crate) fn unconfirmed(confirmation: Confirmation) -> Self {
        let stale = if confirmation.is_stale { format!("{CHANGED}: ") } else { String::new() };
        let detail = format!(
            "{stale}{} Nothing has changed yet. To go ahead, call again with confirm: true.",
            confirmation.consequence()
        );
        let mut error = Self::new(Code::ConfirmationRequired, detail);
        error.0.confirmation = Some(confirmation);
        error
    }

    pub(crate) fn into_confirmation(mut self) -> Result<Confirmation> {
        self.0.confirmation.take().ok_or(self)
    }

    /// Whether a unit of work was rolled back for want of approval, and has yet to be proposed.
    pub(crate) fn needs_proposal(&self) -> bool {
        self.0.code == Code::ApprovalRequired && self.0.proposal.is_none()
    }

    pub(crate) fn proposed(link: ProposalLink, detail: String) -> Self {
        let mut error = Self::new(Code::ApprovalRequired, detail);
        error.0.proposal = Some(link);
        error
    }

    pub(crate) fn proposal(&self) -> Option<&ProposalLink> {
        self.0.proposal.as_ref()
    }

    /// In an `approval_required` error: the id that `get_proposal` takes.
    pub fn proposal_id(&self) -> Option<&str> {
        self.proposal().map(|link| link.id.as_str())
    }

    pub(crate) fn add_member(&mut self, name: String, value: Json) {
        self.0.members.push((name, value));
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Json> {
        self.0.members.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub(crate) fn cause(&self) -> Option<&str> {
        self.0.cause.as_deref()
    }

    pub(crate) fn caused_by(mut self, cause: impl fmt::Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    /// Fails with the faults of all these errors, where there are any.
    pub(crate) fn together<'a>(errors: impl IntoIterator<Item = Option<&'a Error>>) -> Result<()> {
        let mut faults = FieldErrors::default();
        for error in errors.into_iter().flatten() {
            if error.errors().is_empty() {
                return Err(error.clone());
            }
            error.errors().iter().for_each(|fault| faults.add(&fault.field, &fault.message));
        }
        faults.finish()
    }

    pub(crate) fn too_heavy() -> Self {
        let most = limits::READ_BYTES >> 20;
        let mut error = Self::invalid(format!(
            "These records hold more than {most} MiB. Take fewer records, fields or relations at a time."
        ));
        error.0.too_heavy = true;
        error
    }

    pub(crate) fn is_too_heavy(&self) -> bool {
        self.0.too_heavy
    }

    /// Marks an error that running the whole call again may cure.
    pub(crate) fn lost_race(mut self) -> Self {
        self.0.lost_race = true;
        self
    }

    /// For a call whose handler has acted outside the database: it is not run again, and its caller must know why.
    pub(crate) fn after_acting(mut self) -> Self {
        if std::mem::take(&mut self.0.lost_race) {
            self.0.code = Code::Conflict;
            self.0.detail = "The call lost a race with another, and stored nothing. It may have had its outside effects, so it was not run again.".into();
        }
        self
    }

    /// It has come from a statement that wrote many rows, and so is not about the record at hand.
    pub(crate) fn of_set(mut self) -> Self {
        self.0.of_set = true;
        self
    }

    pub(crate) fn is_of_set(&self) -> bool {
        self.0.of_set
    }

    pub(crate) fn is_lost_race(&self) -> bool {
        self.0.lost_race
    }

    /// Says where in a larger job the error arose, such as a step of a batch or a line of a file.
    pub(crate) fn during(mut self, place: impl fmt::Display) -> Self {
        self.0.detail = format!("{place}: {}", self.0.detail);
        self
    }

    pub(crate) fn violation(&self) -> Option<&Violation> {
        self.0.violation.as_ref()
    }

    pub(crate) fn passed_on(mut self) -> Self {
        self.0.is_passed_on = true;
        self
    }

    /// Names the innermost hook that it comes from. A hook's own refusal keeps its sentence.
    pub(crate) fn in_hook(mut self, hook: &str) -> Self {
        if self.0.members.iter().all(|(name, _)| name != "hook") {
            self.add_member("hook".into(), hook.into());
            self.0.cause.iter_mut().for_each(|cause| *cause += &format!(" (in {hook})"));
            if self.0.is_passed_on {
                self.0.detail += &format!(" This arose in {hook}.");
            }
        }
        self
    }

    pub(crate) fn saying(mut self, detail: String) -> Self {
        self.0.detail = detail;
        self
    }

    /// Says which row of a file the faults are in. `heading` gives a field's column.
    pub(crate) fn in_row(mut self, row: u64, heading: impl Fn(&str) -> Option<String>) -> Self {
        if self.0.errors.is_empty() {
            self.0.errors.push(FieldError::new(String::new(), self.0.detail.clone()));
        }
        for error in &mut self.0.errors {
            (error.row, error.column) = (Some(row), heading(&error.field));
        }
        self
    }

    /// One error that says what all of these do, each on a line. It has the code of the gravest.
    pub(crate) fn joined(errors: Vec<Error>) -> Self {
        let gravest = errors.iter().max_by_key(|error| error.code().status()).cloned();
        let mut joined = gravest.unwrap_or_else(|| Self::internal("there is no error to join"));
        joined.0.detail = errors.iter().map(Error::detail).collect::<Vec<_>>().join("\n");
        joined.0.members = errors.iter().flat_map(|error| error.0.members.clone()).collect();
        joined.0.errors = errors.into_iter().flat_map(|error| error.0.errors).collect();
        joined
    }

    /// Puts the fields at fault under `path`.
    pub(crate) fn under(mut self, path: &str) -> Self {
        for error in &mut self.0.errors {
            error.field = format!("{path}.{}", error.field);
        }
        if self.0.errors.is_empty() {
            self.0.errors.push(FieldError::new(path.to_owned(), self.0.detail.clone()));
        }
        self
    }

    /// The public half as an RFC 9457 problem document. The private half is logged here, as the error leaves.
    pub(crate) fn publish(&self, request_id: &str) -> Json {
        let Parts { code, detail, errors, cause, .. } = &*self.0;
        let status = code.status();

        let mut problem =
            json!({"title": code.title(), "status": status, "code": code, "detail": detail, "errors": errors});
        if let Some(approval) = self.0.confirmation.as_ref().and_then(|asked| asked.approval.as_ref()) {
            problem["approval"] = approval.as_str().into();
        }
        if let Some(ProposalLink { id, url, .. }) = self.proposal() {
            (problem["proposal_id"], problem["approval_url"]) = (id.as_str().into(), url.as_str().into());
        }
        for (name, value) in &self.0.members {
            problem[name] = value.clone();
        }
        if status >= 500 {
            // Shedding load is no fault, and a line for each refusal would add to the load.
            if *code != Code::Unavailable || cause.is_some() {
                tracing::error!(request_id, cause = cause.as_deref().unwrap_or(detail), "call failed");
            }
            problem["request_id"] = request_id.into();
        }
        problem
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.detail)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.code, self.0.detail)?;
        self.0.cause.iter().try_for_each(|cause| write!(f, " ({cause})"))
    }
}

// `Error` does not implement `std::error::Error`, which is what leaves room for this conversion.
impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let error: &dyn std::error::Error = &error;
        match error.downcast_ref() {
            Some(database) => classify(database),
            None => Self::internal(error),
        }
    }
}

/// Collects every bad field of a call, so that the caller can mend them all at once.
#[derive(Debug, Default)]
pub struct FieldErrors {
    errors: Vec<FieldError>,
    left_out: usize,
}

impl FieldErrors {
    const LISTED: usize = 20;

    pub fn add(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.add_with(field, || message.into());
    }

    /// For a message that takes work to make, which is skipped once the list is full.
    pub fn add_with(&mut self, field: impl Into<String>, message: impl FnOnce() -> String) {
        if self.errors.len() < Self::LISTED {
            self.errors.push(FieldError::new(field.into(), message()));
        } else {
            self.left_out += 1;
        }
    }

    /// Keeps the value, or records the message against `field`.
    pub fn keep<T>(&mut self, field: &str, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|message| self.add(field, message)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn finish(self) -> Result<()> {
        self.finish_as(Code::Invalid)
    }

    pub fn finish_as(self, code: Code) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(self.into_error(code)) }
    }

    pub fn into_error(self, code: Code) -> Error {
        let mut sentences: Vec<_> = self.errors.iter().map(|e| format!("{}: {}", e.field, e.message)).collect();
        if self.left_out > 0 {
            sentences.push(format!("And {} more.", self.left_out));
        }
        let mut error = Error::new(code, sentences.join(" "));
        error.0.errors = self.errors;
        error
    }
}

pub fn sign_in() -> Error {
    Error::new(Code::Unauthenticated, "Sign in first: send a token as `Authorization: Bearer …`.")
}

/// For what would reach from one service into another.
pub fn cannot_cross(what: &str) -> Error {
    Error::invalid(format!(
        "{what} cannot cross services. Make a separate call for each service, with the generic tools."
    ))
}

impl Error {
    /// A part of Onefold is asked for that this binary lacks.
    #[cfg(not(all(
        feature = "sqlite",
        feature = "postgres",
        feature = "s3",
        feature = "xlsx",
        feature = "swagger-ui"
    )))]
    pub(crate) fn built_without(feature: &str) -> Self {
        Self::invalid(format!("This application was built without the feature `{feature}` of the crate onefold."))
    }
}
