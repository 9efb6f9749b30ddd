//! The application's prompts, for those who may read them.

use serde_json::{Value as Json, json};

use super::{
    message::{Message, RpcError},
    methods::Exchange,
};
use crate::schema::{Choice, Prompt, Result, excerpt, spelling};

/// Characters in the value of one argument.
const VALUE_CHARS: usize = 10_000;

impl Exchange<'_> {
    fn usable_prompts(&self) -> impl Iterator<Item = &'static Prompt> {
        let view = self.requester.view(self.engine.registry);
        self.engine.registry.prompts.iter().filter(move |prompt| view.may_read_guide(&prompt.text))
    }

    pub fn prompt_named(&self, name: &str) -> Result<&'static Prompt, RpcError> {
        self.usable_prompts().find(|prompt| prompt.text.topic == name).ok_or_else(|| {
            let names: Vec<_> = self.usable_prompts().map(|prompt| prompt.text.topic).collect();
            RpcError::invalid_params(&spelling::unknown("prompt", name, &names))
        })
    }

    pub fn prompts(&self) -> Json {
        let prompts = self.usable_prompts().map(|Prompt { text, arguments, .. }| {
            let arguments = arguments.iter().map(|it| json!({"name": it.name, "description": it.description, "required": it.is_required}));
            json!({"name": text.topic, "title": text.title, "description": text.summary, "arguments": arguments.collect::<Json>()})
        });
        json!({"prompts": prompts.collect::<Json>()})
    }

    pub fn prompt(&self, message: &Message) -> Result<Json, RpcError> {
        let (prompt, given) = (self.prompt_named(message.text("name")?)?, message.params.get("arguments"));
        // Hosts send a field that was left blank as empty text.
        let value = |name: &str| given?[name].as_str().map(str::trim).filter(|value| !value.is_empty());
        let names: Vec<_> = prompt.arguments.iter().map(|argument| argument.name).collect();
        for (name, value) in given.and_then(Json::as_object).into_iter().flatten() {
            if !names.contains(&name.as_str()) {
                return Err(RpcError::invalid_params(&spelling::unknown("argument", name, &names)));
            } else if !value.is_null() && value.as_str().is_none_or(|text| text.chars().count() > VALUE_CHARS) {
                return Err(RpcError::invalid_params(&format!(
                    "{}: Must be text of at most {VALUE_CHARS} characters.",
                    excerpt(name)
                )));
            }
        }
        for argument in &prompt.arguments {
            let why = match (value(argument.name), argument.choice) {
                (None, _) if argument.is_required => "Is required.".into(),
                (Some(value), Choice::Value(values)) if !values.contains(&value) => {
                    spelling::unknown("value", value, values)
                }
                _ => continue,
            };
            return Err(RpcError::invalid_params(&format!("{}: {why}", argument.name)));
        }
        let content = json!({"type": "text", "text": prompt.filled(value)});
        Ok(json!({"description": prompt.text.summary, "messages": [{"role": "user", "content": content}]}))
    }
}
