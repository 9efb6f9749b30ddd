//! Keeps a tool's result small enough for a model, and says what was left out and how to get it.

use serde_json::{Map, Value as Json, json};

use crate::schema::{Entity, RESULT_CHARS};

/// What records may fill. The rest is room for cursors and notes, and for clients that add spaces to the JSON.
pub const FILL: usize = RESULT_CHARS / 10 * 9;
/// A nested list keeps one item for so many characters of the window.
const CHARS_PER_ITEM: usize = 200;

fn size(members: &Map<String, Json>) -> usize {
    serde_json::to_string(members).map_or(0, |text| text.chars().count())
}

/// At least the size, and quick to work out: a text with one escape is taken to be all escapes.
fn bound(members: &Map<String, Json>) -> usize {
    fn of(value: &Json) -> usize {
        match value {
            Json::String(text)
                if text.bytes().fold(false, |found, b| found | (b < b' ') | (b == b'"') | (b == b'\\')) =>
            {
                6 * text.len() + 3
            }
            Json::String(text) => text.len() + 3,
            Json::Array(items) => 3 + items.iter().map(of).sum::<usize>(),
            Json::Object(members) => bound(members),
            _ => 25,
        }
    }
    let is_plain = |name: &str| name.bytes().all(|b| b == b'_' || b.is_ascii_alphanumeric());
    3 + members
        .iter()
        .map(|(name, value)| name.len() * if is_plain(name) { 1 } else { 6 } + 3 + of(value))
        .sum::<usize>()
}

/// Keeps the leading items that fit. A first item that is too large by itself is shrunk, so that paging moves on.
pub fn fit_page(items: &mut Vec<Map<String, Json>>, shrink: impl FnOnce(Map<String, Json>) -> Map<String, Json>) {
    if items.iter().map(bound).sum::<usize>() <= FILL {
        return;
    }
    let mut used = 0;
    let fitting = items.iter().take_while(|item| {
        used += size(item) + 1;
        used <= FILL
    });
    let fitting = fitting.count();
    items.truncate(fitting.max(1));
    if fitting == 0
        && let Some(only) = items.pop()
    {
        items.push(shrink(only));
    }
}

/// The sentence for a page that is empty, or shorter than what was found.
pub fn page_note(what: &str, shown: usize, found: usize) -> Option<String> {
    match shown {
        0 => Some(format!("No {what} match.")),
        _ if shown < found => {
            Some(format!("Cut to {shown} {what} to fit the size limit. Go on from next_cursor, or ask for less."))
        }
        _ => None,
    }
}

/// Shows a window of each long text in a record, from `offset`. A long list or JSON value is cut as its JSON text.
pub fn fit_record(mut record: Map<String, Json>, entity: &Entity, offset: usize) -> Map<String, Json> {
    if offset == 0 && bound(&record) <= FILL {
        return record;
    } else if offset > 0 || size(&record) > FILL {
        for field in entity.fields.iter().filter(|field| !field.kind.is_scalar()) {
            if let Some(value) = record.get_mut(field.name) {
                *value = Some(value.to_string()).filter(|text| text.len() > FILL / 10).map_or(value.take(), Json::from);
            }
        }
    }
    let windowed =
        |name: &str| entity.field(name).is_some_and(|field| matches!(field.kind.name(), "text" | "list" | "json"));
    let note = "Long values are cut to fit the size limit. To read on in a text, call get_record with its next_text_offset from _cut as \
                text_offset. For all of a relation, list the related entity.";
    fit(record, FILL, offset, windowed, note)
}

/// As [`fit_record`], for another service's record, whose fields are not known.
pub fn fit_foreign_record(record: Map<String, Json>, offset: usize) -> Map<String, Json> {
    let note =
        "Long texts are cut. To read on in one, call get_record with its next_text_offset from _cut as text_offset.";
    fit(record, FILL, offset, |_| true, note)
}

/// Shrinks one item of a page that is not a record.
pub fn fit_item(item: Map<String, Json>) -> Map<String, Json> {
    fit(item, FILL, 0, |_| false, "Long texts and lists are cut to fit the size limit.")
}

/// The last resort, for any result.
pub fn fit_result(result: Map<String, Json>) -> Map<String, Json> {
    // A link to the console is still to be added.
    let most = RESULT_CHARS / 20 * 19;
    if bound(&result) <= most || size(&result) <= most { result } else { fit_item(result) }
}

fn fit(
    members: Map<String, Json>,
    most: usize,
    offset: usize,
    windowed: impl Fn(&str) -> bool,
    note: &str,
) -> Map<String, Json> {
    if offset == 0 && size(&members) <= most {
        return members;
    }
    let mut window = most;
    loop {
        let (mut shown, mut cut) = (Map::new(), Map::new());
        for (name, value) in &members {
            let text = value.as_str().filter(|_| windowed(name)).map(|text| (text, text.chars().count()));
            let value = match text {
                Some((text, length)) if length > window || (1..length).contains(&offset) => {
                    let next = Some(offset.saturating_add(window)).filter(|next| *next < length);
                    cut.insert(name.clone(), json!({"length": length, "next_text_offset": next}));
                    text.chars().skip(offset).take(window).collect::<String>().into()
                }
                _ => {
                    let shrunk = shrunk(value, window);
                    let lengths = value.as_array().map(Vec::len).zip(shrunk.as_array().map(Vec::len));
                    if let Some((length, shown)) = lengths.filter(|(length, shown)| shown < length) {
                        cut.insert(name.clone(), json!({"length": length, "shown": shown}));
                    }
                    shrunk
                }
            };
            shown.insert(name.clone(), value);
        }
        if !cut.is_empty() {
            shown.insert("_cut".into(), cut.into());
        }
        shown.insert("_note".into(), note.into());
        if size(&shown) <= most {
            return shown;
        } else if window < 64 {
            return Map::from_iter([("_note".into(), "The result is too large to show. Ask for less.".into())]);
        }
        window = window / 4 * 3;
    }
}

fn shrunk(value: &Json, window: usize) -> Json {
    let items = (window / CHARS_PER_ITEM).max(1);
    match value {
        Json::String(text) if text.chars().nth(window).is_some() => {
            (text.chars().take(window).collect::<String>() + "…[cut]").into()
        }
        Json::Array(list) => list.iter().take(items).map(|item| shrunk(item, window)).collect(),
        Json::Object(members) => Json::Object(
            members.iter().take(items.max(100)).map(|(name, member)| (name.clone(), shrunk(member, window))).collect(),
        ),
        other => other.clone(),
    }
}
