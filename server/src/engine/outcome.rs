//! How a call ends. The surfaces put it into words.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer, ser::SerializeMap};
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
    /// The further member `records`, where a page has been written straight from its rows.
    pub records: Option<Box<RawValue>>,
}

impl Answer {
    pub fn into_members(self) -> Result<Object> {
        let Some(records) = self.records else { return Ok(self.members) };
        Ok([("records".into(), serde_json::from_str(records.get())?)].into_iter().chain(self.members).collect())
    }

    pub fn to_text(&self) -> Result<String> {
        let mut text = Vec::with_capacity(self.records.as_ref().map_or(0, |records| records.get().len()) + 512);
        serde_json::to_writer(&mut text, self)?;
        Ok(String::from_utf8(text)?)
    }
}

impl From<Object> for Answer {
    fn from(members: Object) -> Self {
        Self { members, records: None }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut object = to.serialize_map(None)?;
        self.records.iter().try_for_each(|records| object.serialize_entry("records", records))?;
        self.members.iter().try_for_each(|(name, value)| object.serialize_entry(name, value))?;
        object.end()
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
