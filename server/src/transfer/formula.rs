//! Keeps text from being run as a formula when a spreadsheet opens an export, in a way that an import reverses.
//!
//! Such text gets an apostrophe in front. So does empty text, since a blank cell means null, and so does text that
//! would otherwise lose an apostrophe of its own.

use std::borrow::Cow;

/// A workbook says which cells are text, so there only emptiness needs the mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Text,
    Workbook,
}

fn needs_mark(text: &str, medium: Medium) -> bool {
    let rest = text.trim_start_matches('\'');
    let is_formula = rest.starts_with(['\t', '\r', '\n'])
        || rest.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    rest.trim().is_empty() || (is_formula && medium == Medium::Text)
}

pub fn marked(text: &str, medium: Medium) -> Cow<'_, str> {
    if needs_mark(text, medium) { format!("'{text}").into() } else { text.into() }
}

pub fn unmarked(text: &str, medium: Medium) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_mark(rest, medium)).unwrap_or(text)
}
