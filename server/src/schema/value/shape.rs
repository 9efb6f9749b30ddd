//! Checks structured input against its JSON Schema, decoding what models send as strings and reporting every fault.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value as Json};

use super::{
    constraints::{Constraints, Limits},
    file::File,
    input::{Input, decode},
    kind::Kind,
    unwrap_string,
};
use crate::schema::{Error, FieldErrors, Result, spelling};

/// The schema of `T` as callers send it, standing alone: every part is inlined, and a cycle is cut to "an object".
pub fn schema_of<T: JsonSchema>() -> Json {
    standalone::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

/// Checks the arguments of a route or a command as strictly as the pipeline does an operation's.
pub fn conformed<T: Input>(mut given: Map<String, Json>) -> Result<T> {
    let (shape, mut faults) = (Shape::compile(&schema_of::<T>()).map_err(Error::internal)?, FieldErrors::default());
    shape.drop_blanks(&mut given, false);
    let conformed = shape.conform(given.into(), "", &mut faults);
    faults.finish().and_then(|()| decode(conformed))
}

fn standalone<T: JsonSchema>(mut settings: SchemaSettings) -> Json {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let cut = RecursiveTransform(|schema: &mut Schema| {
        if schema.remove("$ref").is_some() {
            schema.insert("type".into(), "object".into());
        }
        schema.remove("$defs");
        // The title is the name of a Rust type.
        schema.remove("title");
        if let Some(Json::String(description)) = schema.get_mut("description") {
            *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        }
    });
    settings.with_transform(cut).into_generator().into_root_schema_for::<T>().to_value()
}

/// A schema, compiled.
#[derive(Clone, Debug)]
pub enum Shape {
    Any,
    Scalar(Kind, Box<Constraints>),
    /// A record's id: text, for which a number is accepted.
    Id,
    Choice(Vec<Json>),
    List {
        item: Box<Shape>,
        len: Box<Constraints>,
        commas: bool,
    },
    Object {
        members: Vec<Member>,
        others: Option<Box<Shape>>,
    },
    Nullable(Box<Shape>),
    FirstOf(Vec<Shape>),
}

#[derive(Clone, Debug)]
pub struct Member {
    name: String,
    shape: Shape,
    required: bool,
}

impl Shape {
    /// The schema of `T` as callers receive it.
    pub fn output_schema<T: JsonSchema>() -> Json {
        standalone::<T>(SchemaSettings::draft2020_12().for_serialize())
    }

    /// The members of an object that hold one comparable value, with their kinds. They last as long as the process.
    pub fn scalars(&self) -> Vec<(String, Kind)> {
        let Self::Object { members, .. } = self else { return Vec::new() };
        members.iter().filter_map(|member| Some((member.name.clone(), member.shape.scalar_kind()?))).collect()
    }

    fn scalar_kind(&self) -> Option<Kind> {
        match self {
            Self::Scalar(kind, _) => Some(kind.clone()),
            Self::Nullable(inner) => inner.scalar_kind(),
            Self::Choice(values) => {
                let values = values.iter().map(|value| Some(&*value.as_str()?.to_owned().leak()));
                Some(Kind::Enum(values.collect::<Option<Vec<_>>>()?.leak()))
            }
            _ => None,
        }
    }

    /// Fails, with a sentence for the author, where a constraint does not suit its type.
    pub fn compile(schema: &Json) -> Result<Self, String> {
        let mut types: Vec<&str> = match &schema["type"] {
            Json::Array(types) => types.iter().filter_map(Json::as_str).collect(),
            one => one.as_str().into_iter().collect(),
        };
        let mut branches: Vec<&Json> =
            ["anyOf", "oneOf"].iter().filter_map(|k| schema[k].as_array()).flatten().collect();
        let nullable = types.contains(&"null") || branches.iter().any(|branch| branch["type"] == "null");
        types.retain(|kind| *kind != "null");
        branches.retain(|branch| branch["type"] != "null");

        let shape = match (types.as_slice(), branches.as_slice()) {
            (_, [only]) => Self::compile(only)?,
            (_, [_, ..]) => Self::FirstOf(branches.into_iter().map(Self::compile).collect::<Result<_, _>>()?),
            _ if schema.get("x-id").is_some() => Self::Id,
            _ if schema.get("const").is_some() => Self::Choice(vec![schema["const"].clone()]),
            _ if schema["enum"].is_array() => {
                let choices = schema["enum"].as_array().into_iter().flatten();
                Self::Choice(choices.filter(|choice| !choice.is_null()).cloned().collect())
            }
            ([kind], []) => Self::compile_typed(kind, schema)?,
            _ => Self::Any,
        };
        Ok(if nullable { Self::Nullable(Box::new(shape)) } else { shape })
    }

    fn compile_typed(kind: &str, schema: &Json) -> Result<Self, String> {
        let limits = Limits::of(schema);
        let scale = schema["x-scale"].as_u64().and_then(|scale| u8::try_from(scale).ok());
        let kind = match (kind, schema["format"].as_str()) {
            ("object", _) => return Self::compile_object(schema),
            ("array", _) => {
                return Ok(Self::List {
                    item: Box::new(Self::compile(&schema["items"])?),
                    len: Box::new(Constraints::new(&Kind::List(Box::new(Kind::Text)), &limits)?),
                    commas: schema.get("x-commas").is_some(),
                });
            }
            ("boolean", _) => Kind::Bool,
            ("integer", Some("int16")) => Kind::I16,
            ("integer", Some("int32")) => Kind::I32,
            ("integer", _) => Kind::I64,
            ("number", _) => Kind::F64,
            _ if schema.get(File::KEYWORD).is_some() => return Ok(Self::Scalar(Kind::Uuid, Box::default())),
            (_, Some("uuid")) => Kind::Uuid,
            (_, Some("date")) => Kind::Date,
            (_, Some("date-time")) => Kind::Timestamp,
            _ => scale.map_or(Kind::Text, Kind::Decimal),
        };
        let constraints = Constraints::new(&kind, &limits)?;
        Ok(Self::Scalar(kind, Box::new(constraints)))
    }

    fn compile_object(schema: &Json) -> Result<Self, String> {
        let members = schema["properties"].as_object().into_iter().flatten().map(|(name, member)| {
            let shape = Self::compile(member).map_err(|why| format!("`{name}`: {why}"))?;
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|n| n == name));
            Ok(Member { name: name.clone(), shape, required })
        });
        let others = match &schema["additionalProperties"] {
            Json::Bool(false) => None,
            others => Some(Box::new(Self::compile(others)?)),
        };
        Ok(Self::Object { members: members.collect::<Result<_, String>>()?, others })
    }

    /// Drops the optional arguments that a model filled with null or an empty string. Where `keep_text` is set, an
    /// empty string stays in an argument that is declared as text, and nested objects are left as they are.
    pub fn drop_blanks(&self, arguments: &mut Map<String, Json>, keep_text: bool) {
        let Self::Object { members, .. } = self else { return };
        for member in members.iter().filter(|member| !member.required) {
            let literal = keep_text && member.shape.is_text();
            if arguments.get(&member.name).is_some_and(|given| given.is_null() || (given == "" && !literal)) {
                arguments.shift_remove(&member.name);
            }
        }
        for member in members.iter().filter(|_| !keep_text) {
            arguments.get_mut(&member.name).into_iter().for_each(|given| member.shape.drop_blanks_within(given));
        }
    }

    fn drop_blanks_within(&self, given: &mut Json) {
        match (self, given) {
            (Self::Nullable(inner), given) => inner.drop_blanks_within(given),
            (Self::List { item, .. }, Json::Array(items)) => {
                items.iter_mut().for_each(|given| item.drop_blanks_within(given))
            }
            (_, Json::Object(members)) => self.drop_blanks(members, false),
            _ => {}
        }
    }

    fn is_text(&self) -> bool {
        match self {
            Self::Nullable(inner) => inner.is_text(),
            shape => matches!(shape, Self::Scalar(Kind::Text, _) | Self::Any),
        }
    }

    /// The value in its canonical form. It is of no use where a fault was added.
    pub(crate) fn conform(&self, given: Json, path: &str, faults: &mut FieldErrors) -> Json {
        let outcome = match self {
            Self::Any => Ok(given),
            Self::Nullable(_) if given.is_null() => Ok(given),
            Self::Nullable(inner) => Ok(inner.conform(given, path, faults)),
            Self::Scalar(kind, constraints) => kind
                .parse_present(&given)
                .and_then(|value| constraints.check(kind, &value).map(|()| kind.to_json(&value))),
            Self::Id if given.is_number() => Ok(given.to_string().into()),
            Self::Id => Kind::Text.parse_present(&given).map(|_| given),
            Self::Choice(choices) if choices.contains(&given) => Ok(given),
            Self::Choice(choices) => {
                let names: Vec<&str> = choices.iter().filter_map(Json::as_str).collect();
                Err(spelling::unknown("value", &given.as_str().map_or_else(|| given.to_string(), Into::into), &names))
            }
            Self::List { item, len, commas } => list_items(given, *commas).and_then(|items| {
                len.check_len(items.len(), "item")?;
                let items = items.into_iter().enumerate();
                Ok(items.map(|(at, given)| item.conform(given, &format!("{path}[{at}]"), faults)).collect())
            }),
            Self::Object { members, others } => match decoded(given) {
                Json::Object(given) => Ok(conform_object(members, others.as_deref(), given, path, faults)),
                _ => Err("Must be an object.".into()),
            },
            Self::FirstOf(shapes) => {
                let mut attempts = shapes.iter().filter_map(|shape| {
                    let mut faults = FieldErrors::default();
                    Some(shape.conform(given.clone(), path, &mut faults)).filter(|_| faults.is_empty())
                });
                attempts.next().ok_or_else(|| "Has none of the forms that its schema lists.".to_owned())
            }
        };
        faults.keep(path, outcome).unwrap_or_default()
    }
}

fn decoded(given: Json) -> Json {
    if given.is_string() { unwrap_string(&given).into_owned() } else { given }
}

fn list_items(given: Json, commas: bool) -> Result<Vec<Json>, String> {
    match decoded(given) {
        Json::Array(items) => Ok(items),
        Json::String(text) if commas => Ok(split_names(&text).map(Json::from).collect()),
        _ => Err("Must be a list.".into()),
    }
}

fn conform_object(
    members: &[Member],
    others: Option<&Shape>,
    mut given: Map<String, Json>,
    path: &str,
    faults: &mut FieldErrors,
) -> Json {
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    for member in members.iter().filter(|member| member.required && !given.contains_key(&member.name)) {
        faults.add(below(&member.name), "Is required.");
    }
    for (name, value) in &mut given {
        match (members.iter().find(|member| member.name == *name), others) {
            (Some(member), _) => *value = member.shape.conform(value.take(), &below(name), faults),
            (None, Some(Shape::Any)) => {}
            (None, Some(shape)) => *value = shape.conform(value.take(), &below(&spelling::excerpt(name)), faults),
            (None, None) => faults.add_with(below(&spelling::excerpt(name)), || {
                let accepted: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
                spelling::unknown("argument", name, &accepted)
            }),
        }
    }
    given.into()
}

/// Splits at the commas that are outside parentheses and quotes.
pub fn split_names(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0_usize, None);
    let parts = text.split(move |c| {
        match (c, quote) {
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('\'' | '"', _) => quote = Some(c),
            ('(', _) => depth += 1,
            (')', _) => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0 && quote.is_none()
    });
    parts.map(str::trim)
}
