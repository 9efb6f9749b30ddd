//! Operating guides for models: Markdown files with a title and a summary in their front matter.

use super::role::Roles;
use crate::schema::Result;

#[derive(Clone, Debug)]
pub struct Guide {
    pub topic: &'static str,
    pub title: &'static str,
    pub summary: &'static str,
    /// The role that may read it, where not everyone may.
    pub audience: Option<&'static str>,
    pub body: &'static str,
}

impl Guide {
    /// `arguments` is given for a prompt, and takes what follows each `argument:`.
    pub fn parse(
        topic: &'static str,
        text: &'static str,
        roles: &Roles,
        mut arguments: Option<&mut Vec<&'static str>>,
    ) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let (front, body) = text
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"))
            .ok_or("it must start with `title:` and `summary:` lines between two `---` lines")?;
        let mut guide = Guide { topic, title: "", summary: "", audience: None, body: body.trim() };
        for line in front.lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.trim();
            let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            match (name.trim().to_lowercase().as_str(), unquoted.unwrap_or(value)) {
                ("title", title) => guide.title = title,
                ("summary", summary) => guide.summary = summary,
                ("audience", role) if roles.get(role).is_some() => guide.audience = Some(role),
                ("audience", role) => return Err(format!("its audience `{role}` is not a declared role")),
                ("argument", _) if let Some(arguments) = &mut arguments => arguments.push(value),
                (name, _) => return Err(format!("its front matter has `{name}`; use title, summary and audience")),
            }
        }
        for (part, text, most) in
            [("title", guide.title, 60), ("summary", guide.summary, 90), ("body", guide.body, 16_000)]
        {
            let length = text.chars().count();
            if !(1..=most).contains(&length) {
                return Err(format!("its {part} has {length} characters; it must have 1 to {most}"));
            }
        }
        Ok(guide)
    }

    /// The words in backticks that look like the name of a tool: snake_case, starting with a verb that one of
    /// `tools` starts with.
    pub fn tools_named(&self, tools: &[&str]) -> Vec<&'static str> {
        let verb = |name: &'_ str| name.split_once('_').map(|(verb, _)| verb.to_owned());
        let is_name = |word: &&str| word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
        let quoted = self.body.split('`').skip(1).step_by(2).filter(is_name);
        quoted.filter(|word| verb(word).is_some() && tools.iter().any(|tool| verb(tool) == verb(word))).collect()
    }
}
