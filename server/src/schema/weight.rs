//! How much memory JSON takes, before and after it is parsed.

use serde_json::Value as Json;

use super::{
    error::{Error, Result},
    limits,
};
use crate::schema::Code;

/// The weight of a JSON value beside its text. Parsed, it takes three times that.
const VALUE: usize = 24;

pub fn json_weight(value: &Json) -> usize {
    VALUE
        + match value {
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(json_weight).sum(),
            Json::Object(members) => members.iter().map(|(name, member)| name.len() + json_weight(member)).sum(),
            _ => 0,
        }
}

/// The weight of a stored text, which may be JSON that is about to be parsed.
pub fn text_weight(text: &[u8]) -> usize {
    let may_be_json = text.len() > 256 && matches!(text.first(), Some(b'[' | b'{'));
    text.len() + if may_be_json { VALUE * ValueCount::default().read(text) } else { 0 }
}

/// Counts the values in JSON text before it is parsed: `[0,0,0]` takes 36 times its size then.
#[derive(Clone, Copy, Default)]
pub struct ValueCount {
    values: usize,
    in_string: bool,
    is_escaped: bool,
}

impl ValueCount {
    pub fn restarted(self) -> Self {
        Self { values: 0, ..self }
    }

    /// Takes the next part of the text, and gives the count so far.
    pub fn read(&mut self, text: &[u8]) -> usize {
        for byte in text {
            match (std::mem::take(&mut self.is_escaped), self.in_string, byte) {
                (false, true, b'\\') => self.is_escaped = true,
                (false, _, b'"') => self.in_string = !self.in_string,
                (_, false, b',' | b'[' | b'{') => self.values += 1,
                _ => {}
            }
        }
        self.values
    }
}

pub fn too_many_values() -> Error {
    Error::new(Code::TooLarge, format!("The JSON has more than {} values. Send less at a time.", limits::JSON_VALUES))
}

/// Call before parsing a caller's JSON.
pub fn check_values(text: &[u8]) -> Result<()> {
    let is_over = text.len() > limits::JSON_VALUES && ValueCount::default().read(text) > limits::JSON_VALUES;
    if is_over { Err(too_many_values()) } else { Ok(()) }
}

/// The members of a JSON object that the runtime built itself.
pub fn members_of(json: serde_json::Value) -> serde_json::Map<String, serde_json::Value> {
    if let serde_json::Value::Object(members) = json { members } else { serde_json::Map::new() }
}
