//! Sentences that help a caller mend a name.

/// Accepted names in one sentence.
pub const LISTED: usize = 60;

/// The accepted name nearest to `given`, if any is near enough to be a slip.
pub fn nearest<'a>(given: &str, accepted: &[&'a str]) -> Option<&'a str> {
    let given = given.chars().take(64).collect::<String>().to_lowercase();
    let scored = accepted.iter().map(|name| (strsim::jaro_winkler(&given, name), *name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// "Unknown field `nmae`. Did you mean `name`? Accepted: id, name."
pub fn unknown(what: &str, given: &str, accepted: &[&str]) -> String {
    let hint = nearest(given, accepted).map(|name| format!(" Did you mean `{}`?", excerpt(name))).unwrap_or_default();
    // Some accepted names are the caller's own, such as those of earlier steps.
    let listed: Vec<_> = accepted.iter().take(LISTED).map(|name| excerpt(name)).collect();
    let accepted = if listed.is_empty() {
        "none".to_owned()
    } else {
        listed.join(", ") + if accepted.len() > LISTED { ", …" } else { "" }
    };
    format!("Unknown {what} `{}`.{hint} Accepted: {accepted}.", excerpt(given))
}

/// The start of a caller's text, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    let start: String = chars.by_ref().take(80).collect();
    if chars.next().is_some() { start + "…" } else { start }
}
