//! Length, range, pattern and format constraints, for entity fields and operation inputs alike.

use std::cmp::Ordering;

use base64::{Engine, engine::general_purpose::STANDARD};
use email_address::{EmailAddress, Options};
use regex::Regex;
use serde_json::{Map, Value as Json};

use super::{
    Value,
    file::{File, FileLimits},
    kind::Kind,
};
use crate::schema::{Result, limits};

/// A form that text must have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Email,
    Url,
    Time,
    Base64,
}

/// Constraints as they are declared.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub min_len: Option<usize>,
    pub max_len: Option<usize>,
    pub min: Option<Json>,
    pub max: Option<Json>,
    pub pattern: Option<String>,
    pub format: Option<Format>,
    pub max_bytes: Option<u64>,
    pub accept: Option<String>,
}

impl Limits {
    /// Writes the constraints into a JSON Schema.
    pub fn annotate(&self, schema: &mut Map<String, Json>) {
        let is = |name: &str| match schema.get("type") {
            Some(Json::Array(types)) => types.iter().any(|kind| kind == name),
            kind => kind.is_some_and(|kind| kind == name),
        };
        let (shortest, longest) = if is("array") { ("minItems", "maxItems") } else { ("minLength", "maxLength") };
        // JSON Schema has no bounds for numbers that travel as strings.
        let (least, most) = if is("string") { ("x-minimum", "x-maximum") } else { ("minimum", "maximum") };
        let format = self.format.map(|format| match format {
            Format::Email => "email",
            Format::Url => "uri",
            Format::Time => "time-local",
            Format::Base64 => "byte",
        });
        let is_file = schema.contains_key(File::KEYWORD);
        let keywords = [
            (shortest, self.min_len.map(Json::from)),
            (longest, self.max_len.map(Json::from)),
            (least, self.min.clone()),
            (most, self.max.clone()),
            ("pattern", self.pattern.clone().map(Json::from)),
            ("format", format.map(Json::from)),
            ("x-max-bytes", self.max_bytes.or(is_file.then_some(limits::FILE_BYTES)).map(Json::from)),
            ("x-accept", self.accept.as_ref().map(|_| FileLimits::of(self).accept.into())),
        ];
        schema.extend(keywords.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    }

    /// Reads the constraints back from a JSON Schema.
    pub(crate) fn of(schema: &Json) -> Self {
        let either = |a: &str, b: &str| schema.get(a).or(schema.get(b)).cloned();
        let count = |a, b| either(a, b).and_then(|count| usize::try_from(count.as_u64()?).ok());
        Self {
            min_len: count("minLength", "minItems"),
            max_len: count("maxLength", "maxItems"),
            min: either("minimum", "x-minimum"),
            max: either("maximum", "x-maximum"),
            pattern: schema["pattern"].as_str().filter(|_| schema.get("x-scale").is_none()).map(str::to_owned),
            max_bytes: schema["x-max-bytes"].as_u64(),
            accept: schema["x-accept"]
                .as_array()
                .map(|types| types.iter().filter_map(Json::as_str).collect::<Vec<_>>().join(",")),
            format: match schema["format"].as_str() {
                Some("email") => Some(Format::Email),
                Some("uri") => Some(Format::Url),
                _ => None,
            },
        }
    }
}

/// Constraints ready to check values of one kind.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    limits: Limits,
    min: Option<Value>,
    max: Option<Value>,
    pattern: Option<Regex>,
}

impl Constraints {
    /// Fails, with a sentence for the author, where a constraint does not suit the kind.
    pub fn new(kind: &Kind, limits: &Limits) -> Result<Self, String> {
        let is_text = matches!(kind, Kind::Text | Kind::Secret);
        if limits.min_len.or(limits.max_len).is_some() && !is_text && !matches!(kind, Kind::List(_)) {
            return Err("`len` applies to text and lists; bound a number with `range`".into());
        }
        if (limits.pattern.is_some() || limits.format.is_some()) && !is_text {
            return Err("`pattern`, `email` and `url` apply to text".into());
        }
        if (limits.max_bytes.is_some() || limits.accept.is_some()) && !matches!(kind, Kind::File) {
            return Err("`max_bytes` and `accept` apply to a `File`".into());
        }
        let bound = |bound: &Json| match kind.is_number() && !matches!(kind, Kind::Numeric) {
            true => kind.parse(bound).map_err(|why| format!("the bound {bound} does not fit: {why}")),
            false => Err("`range` applies to numbers; bound the length of text with `len`".to_owned()),
        };
        Ok(Self {
            limits: limits.clone(),
            min: limits.min.as_ref().map(bound).transpose()?,
            max: limits.max.as_ref().map(bound).transpose()?,
            pattern: limits.pattern.as_deref().map(Regex::new).transpose().map_err(|error| error.to_string())?,
        })
    }

    /// The messages never quote the value, which may be a secret.
    pub fn check(&self, kind: &Kind, value: &Value) -> Result<(), String> {
        for (bound, beyond, word) in [(&self.min, Ordering::Less, "least"), (&self.max, Ordering::Greater, "most")] {
            if let Some(bound) = bound.as_ref().filter(|bound| value.compare(bound) == Some(beyond)) {
                return Err(format!("Must be at {word} {}.", kind.to_text(bound)));
            }
        }
        match value {
            Value::Text(text) => self.check_text(text),
            Value::Json(list) if let Json::Array(items) = &**list => self.check_len(items.len(), "item"),
            _ => Ok(()),
        }
    }

    pub(super) fn check_len(&self, len: usize, unit: &str) -> Result<(), String> {
        let (word, bound) = match (self.limits.min_len, self.limits.max_len) {
            (Some(least), _) if len < least => ("least", least),
            (_, Some(most)) if len > most => ("most", most),
            _ => return Ok(()),
        };
        Err(format!("Must have at {word} {bound} {unit}{}; it has {len}.", if bound == 1 { "" } else { "s" }))
    }

    fn check_text(&self, text: &str) -> Result<(), String> {
        self.check_len(text.chars().count(), "character")?;
        if let Some(pattern) = self.pattern.as_ref().filter(|pattern| !pattern.is_match(text)) {
            return Err(format!("Must match the pattern {pattern}."));
        }
        let bare_address = Options::default().without_display_text().without_domain_literal();
        let is_web_url = |text: &str| {
            !text.contains(|c: char| c.is_whitespace() || c.is_control())
                && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        };
        match self.limits.format {
            Some(Format::Email) if EmailAddress::parse_with_options(text, bare_address).is_err() => {
                Err("Must be an email address such as name@example.com.".into())
            }
            Some(Format::Url) if !is_web_url(text) => Err("Must be an http or https URL.".into()),
            Some(Format::Time) if text.parse::<chrono::NaiveTime>().is_err() && text != "24:00:00" => {
                Err("Must be a time of day such as 09:30:00.".into())
            }
            Some(Format::Base64) if STANDARD.decode(text).is_err() => Err("Must be bytes in Base64.".into()),
            _ => Ok(()),
        }
    }
}
