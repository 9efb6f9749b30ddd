//! Keeps text from being run as a formula when a spreadsheet opens an export, in a way that an import reverses.
//!
//! Such text gets an apostrophe in front. So do empty text and words such as `NULL`, which would be taken for
//! null, and text that would otherwise lose an apostrophe of its own.

use std::borrow::Cow;

/// A workbook says which cells are text, so there only emptiness needs the mark.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Text,
    Workbook,
}

/// What database and statistics tools write for a missing value.
pub fn is_null_word(text: &str) -> bool {
    ["NULL", "null", "\\N", "(null)", "<null>", "[NULL]", "NA", "<NA>", "#N/A", "NaN"].contains(&text.trim())
}

/// The text in `="0171"`, with which a file keeps a spreadsheet from making a number of it.
pub fn quoted(text: &str) -> Option<String> {
    let inner = text.strip_prefix("=\"")?.strip_suffix('"')?;
    (!inner.replace("\"\"", "").contains('"')).then(|| inner.replace("\"\"", "\""))
}

fn needs_mark(text: &str, medium: Medium) -> bool {
    let rest = text.trim_start_matches('\'');
    let is_formula = rest.starts_with(['\t', '\r', '\n'])
        || rest.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    rest.trim().is_empty() || is_null_word(rest) || (is_formula && medium == Medium::Text)
}

pub fn marked(text: &str, medium: Medium) -> Cow<'_, str> {
    if needs_mark(text, medium) { format!("'{text}").into() } else { text.into() }
}

pub fn unmarked(text: &str, medium: Medium) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_mark(rest, medium)).unwrap_or(text)
}
