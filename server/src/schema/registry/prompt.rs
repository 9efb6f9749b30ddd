//! Prompts that a person can pick in their MCP host: guides with arguments to fill in.

use regex::{Captures, Regex};

use super::{entity::Entity, guide::Guide, role::Roles};
use crate::schema::{Kind, Result};

/// What an argument takes, and so what it is completed from.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Text,
    Entity,
    /// A record of the entity with this name.
    Record(&'static str),
    Value(&'static [&'static str]),
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub is_required: bool,
    pub choice: Choice,
    pub description: &'static str,
}

#[derive(Clone, Debug)]
pub struct Prompt {
    pub text: Guide,
    pub arguments: Vec<Argument>,
    placeholder: Regex,
}

impl Argument {
    /// Such as `status? (ticket.status) Only those in this state.`
    fn parse(line: &'static str, entities: &[Entity]) -> Result<Self, String> {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let typed = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (kind, description) = typed.map_or(("text", rest), |(kind, rest)| (kind.trim(), rest));
        let entity = |name: &str| entities.iter().find(|entity| entity.name == name);
        let choice = match (kind, kind.split_once('.')) {
            ("text", _) => Some(Choice::Text),
            ("entity", _) => Some(Choice::Entity),
            (_, Some((name, field))) => {
                match entity(name).and_then(|entity| entity.field(field)).map(|field| &field.kind) {
                    Some(Kind::Enum(values)) => Some(Choice::Value(values)),
                    _ => None,
                }
            }
            _ => entity(kind).map(|entity| Choice::Record(entity.name)),
        };
        let choice = choice
            .ok_or(format!("`({kind})` must be text, entity, an entity's name, or entity.field of an enumeration"))?;
        Ok(Self {
            name: name.trim_end_matches('?'),
            is_required: !name.ends_with('?'),
            choice,
            description: description.trim(),
        })
    }
}

impl Prompt {
    pub fn parse(name: &'static str, text: &'static str, roles: &Roles, entities: &[Entity]) -> Result<Self, String> {
        let mut lines = Vec::new();
        let text = Guide::parse(name, text, roles, Some(&mut lines))?;
        let arguments: Vec<_> =
            lines.into_iter().map(|line| Argument::parse(line, entities)).collect::<Result<_, _>>()?;
        let placeholder = Regex::new(r"\{\{\s*(\w+)\s*\}\}").map_err(|error| error.to_string())?;
        let used: Vec<_> = placeholder.captures_iter(text.body).map(|found| found.extract::<1>().1[0]).collect();
        let count = |name: &str| arguments.iter().filter(|argument| argument.name == name).count();
        if let Some(name) = used.iter().find(|name| count(name) != 1) {
            return Err(format!("its `{{{{{name}}}}}` needs one line `argument: {name}` in the front matter"));
        } else if let Some(unused) = arguments.iter().find(|argument| !used.contains(&argument.name)) {
            return Err(format!("its body has no `{{{{{}}}}}`", unused.name));
        }
        Ok(Self { text, arguments, placeholder })
    }

    /// The body with the values in place. A line with an argument that has none is left out.
    pub fn filled<'a>(&self, value: impl Fn(&str) -> Option<&'a str>) -> String {
        let is_whole = |line: &&str| self.placeholder.captures_iter(line).all(|found| value(&found[1]).is_some());
        let fill =
            |line| self.placeholder.replace_all(line, |found: &Captures<'_>| value(&found[1]).unwrap_or_default());
        self.text.body.lines().filter(is_whole).map(fill).collect::<Vec<_>>().join("\n")
    }
}
