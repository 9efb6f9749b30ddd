//! Gathers the bad rows of an import into one refusal, which says how many it leaves out.

use crate::schema::{Error, Result, limits};

/// The bad rows that one refusal names, and the changes that a dry run shows.
pub const SHOWN: usize = 20;

#[derive(Default)]
pub struct Refusals {
    shown: Vec<Error>,
    more: usize,
}

impl Refusals {
    pub fn add(&mut self, error: Error) {
        if self.shown.len() < SHOWN { self.shown.push(error) } else { self.more += 1 }
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.shown.len() + self.more >= limits::BAD_ROWS
    }

    /// For an error that has ended the reading.
    pub fn stopped_by(mut self, error: Error) -> Result<()> {
        let has_others = !self.is_empty();
        self.shown.push(error);
        self.finish(has_others)
    }

    /// `has_unchecked` where the file goes on below the last row that was looked at.
    pub fn finish(self, has_unchecked: bool) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut error = Error::joined(self.shown);
        let mut lines = vec![error.detail().to_owned()];
        if self.more > 0 {
            lines.push(format!("And {} more.", self.more));
            error.add_member("more_errors".into(), self.more.into());
        }
        if has_unchecked {
            lines.push("The rest of the file was not checked.".into());
            error.add_member("unchecked".into(), true.into());
        }
        if error.member("option").is_some_and(|option| option == "mode") {
            lines.push("To update the records that exist, set the option mode to upsert.".into());
        }
        Err(error.saying(lines.join("\n")))
    }
}
