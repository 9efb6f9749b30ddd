//! A Claude plugin for the application: its MCP servers, and a skill that tells the model how to start.
//!
//! It holds no credential. The client signs in with OAuth when it first connects.

use serde_json::{Map, json};

use super::tools;
use crate::{
    modules::net::{base_of, parse_base_url},
    schema::{Error, Exposure, Registry, Result},
};

const LOCAL: (&str, &str) = ("local", "http://127.0.0.1:8080");

fn kebab_case(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// Each file's path in the plugin, and its text.
pub fn files(instances: &[(&str, &str)], registry: &Registry) -> Result<Vec<(String, String)>> {
    let (name, mut servers) = (kebab_case(registry.name), Map::new());
    for (instance, url) in if instances.is_empty() { &[LOCAL] } else { instances } {
        let url =
            parse_base_url(url).map_err(|why| Error::invalid(format!("The URL of the instance {instance}: {why}.")))?;
        let server = json!({"type": "http", "url": format!("{}/mcp", base_of(&url))});
        if servers.insert(kebab_case(instance), server).is_some() {
            return Err(Error::invalid(format!("Two instances are named {instance}.")));
        }
    }
    let own = registry.entities.iter().filter(|entity| !entity.builtin && entity.exposure == Exposure::Everywhere);
    let mut subjects = own.map(|entity| entity.name).collect::<Vec<_>>().join(", ");
    // A skill's description may have 1,024 characters.
    subjects.truncate(subjects.get(..600).and_then(|start| start.rfind(',')).unwrap_or(subjects.len()));
    let description =
        format!("Work with the records and operations of {name}. Use it when the person asks about: {subjects}.");
    let choice = match servers.len() {
        1 => String::new(),
        _ => format!(
            "Each server is an instance with data of its own: {}. Ask which is meant, if it is not clear.\n\n",
            servers.keys().cloned().collect::<Vec<_>>().join(", ")
        ),
    };
    let skill = format!(
        "---\nname: {name}\ndescription: {}\n---\n\n# {name}\n\n{choice}\
         If the tools are missing or ask for sign-in, have the person run `/mcp` and sign in. Never ask for a password or a token.\n\n\
         {}\n\nMove files with create_upload_link and export_records, and never through the conversation. \
         Give the person a result's `_web_url` when they may want to look.\n\n## Guides\n\n{}\n",
        json!(description),
        tools::instructions(registry),
        registry.guide_index().replacen("Topics:\n", "", 1),
    );
    let manifest = json!({"name": name, "version": registry.version, "description": format!("The records and operations of {name}, over MCP.")});
    Ok(vec![
        (".claude-plugin/plugin.json".into(), serde_json::to_string_pretty(&manifest)? + "\n"),
        (".mcp.json".into(), serde_json::to_string_pretty(&json!({"mcpServers": servers}))? + "\n"),
        (format!("skills/{name}/SKILL.md"), skill),
    ])
}
