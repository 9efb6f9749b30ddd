//! The view that MCP hosts show in a chat (MCP Apps): one page with the console's own scripts and styles in it.
//!
//! A host lets the page load nothing, not even a module from a data URL. So the modules are linked into one script
//! here, each as a function that gives its exports.

use std::sync::LazyLock;

use indexmap::IndexMap;
use maud::{DOCTYPE, PreEscaped, html};
use regex::{Captures, Regex};

use super::ASSETS;
use crate::schema::{CoreTool, Error, Operation, Result};

pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
pub const URI: &str = "ui://onefold/view";
pub const MEDIA_TYPE: &str = "text/html;profile=mcp-app";

const STYLES: [&str; 7] = ["base", "controls", "page", "tables", "changes", "charts", "view"];

/// Whether a tool's results are shown in it: records, groups, and whatever can be a dry run or a proposal.
pub fn shows(operation: &Operation) -> bool {
    use CoreTool::*;
    match operation.tool {
        Some(tool) if tool != CreateUploadLink => {
            operation.writes() || matches!(tool, ListRecords | GetRecord | AggregateRecords)
        }
        _ => !operation.builtin && operation.writes(),
    }
}

fn asset(path: &str) -> Result<&'static str> {
    ASSETS
        .get_file(path)
        .and_then(|file| file.contents_utf8())
        .ok_or_else(|| Error::internal(format!("no asset {path}")))
}

struct Linker {
    import: Regex,
    export: Regex,
    /// By path, each after those that it imports.
    modules: IndexMap<String, String>,
}

impl Linker {
    /// `above` has the modules that wait for this one.
    fn add(&mut self, path: &str, above: &[&str]) -> Result<()> {
        if above.contains(&path) {
            return Err(Error::internal(format!("the module {path} imports itself, through {above:?}")));
        } else if self.modules.contains_key(path) {
            return Ok(());
        }
        let (here, mut needed) = (url::Url::parse(&format!("asset:/{path}"))?, Vec::new());
        let body = self.import.replace_all(asset(path)?, |found: &Captures<'_>| {
            let other = here.join(&found[2]).map(|url| url.path()[1..].to_owned()).unwrap_or_default();
            needed.push(other.clone());
            format!("const {} = $linked[{other:?}];", found[1].replace(" as ", ": "))
        });
        let names: Vec<_> = self.export.captures_iter(&body).map(|found| found[2].to_owned()).collect();
        let body = self.export.replace_all(&body, "$1$2").into_owned();
        needed.iter().try_for_each(|other| self.add(other, &[above, &[path]].concat()))?;
        self.modules.insert(
            path.into(),
            format!("$linked[{path:?}] = (() => {{\n{body}return {{ {} }};\n}})();\n", names.join(", ")),
        );
        Ok(())
    }
}

static SCRIPT: LazyLock<Result<String>> = LazyLock::new(|| {
    let import = Regex::new(r#"(?m)^import (\{[^}]*\}) from "([^"]+)";"#)?;
    let export = Regex::new(r"(?m)^export ((?:async )?(?:function|const|class) )(\w+)")?;
    let mut linker = Linker { import, export, modules: IndexMap::new() };
    linker.add("view/main.js", &[])?;
    Ok(format!("const $linked = {{}};\n{}", linker.modules.into_values().collect::<String>()))
});

/// `origin` is where its links lead.
pub fn page(origin: &str) -> Result<String> {
    let styles: String = STYLES.iter().map(|name| asset(&format!("styles/{name}.css"))).collect::<Result<_>>()?;
    let script = SCRIPT.as_ref().map_err(Clone::clone)?;
    let page = html! {
        (DOCTYPE)
        html lang="en" data-origin=(origin) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                style { (PreEscaped(styles)) }
            }
            body { script type="module" { (PreEscaped(script)) } }
        }
    };
    Ok(page.into_string())
}
