//! How a call ends. The surfaces put it into words.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::{Value as Json, value::RawValue};

use crate::schema::{Confirmation, Error, Object, Result};

pub enum Outcome {
    Done(Answer),
    /// A dry run, which has changed nothing.
    Previewed(Answer),
    /// Nothing has changed, and nothing will without a yes.
    Unconfirmed {
        asked: Confirmation,
        /// What a surface that cannot ask answers.
        refusal: Error,
    },
}

impl Outcome {
    /// For a surface that cannot ask.
    pub fn into_answer(self) -> Result<Answer> {
        match self {
            Self::Done(answer) | Self::Previewed(answer) => Ok(answer),
            Self::Unconfirmed { refusal, .. } => Err(refusal),
        }
    }
}

/// A call's result: a JSON object.
#[derive(Default)]
pub struct Answer {
    pub members: Object,
    /// The further member `records` as JSON text, where a page has been written straight from its rows.
    pub records: Option<String>,
}

impl Answer {
    pub fn into_members(self) -> Result<Object> {
        let Some(records) = self.records else { return Ok(self.members) };
        Ok([("records".into(), serde_json::from_str(&records)?)].into_iter().chain(self.members).collect())
    }

    pub fn to_text(&self) -> Result<String> {
        let mut members = Vec::with_capacity(512);
        serde_json::to_writer(&mut members, &self.members)?;
        let members = String::from_utf8(members)?;
        let Some(records) = &self.records else { return Ok(members) };
        Ok([r#"{"records":"#, records, if self.members.is_empty() { "" } else { "," }, &members[1..]].concat())
    }
}

impl From<Object> for Answer {
    fn from(members: Object) -> Self {
        Self { members, records: None }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_text().map_err(S::Error::custom)?).map_err(S::Error::custom)?.serialize(to)
    }
}

impl JsonSchema for Answer {
    fn schema_name() -> Cow<'static, str> {
        Object::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Object::json_schema(generator)
    }
}

/// What a handler returns.
pub enum Reply {
    /// What an application's operation returned, which is checked and masked before it is shown.
    Value(Json),
    /// What the runtime made for the caller.
    Answer(Answer),
}
