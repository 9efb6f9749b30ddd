//! The `new` command: a small application to start from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use super::{
    adopt::{note_seen, write_declarations},
    existing::{ExistingSettings, file_of},
    say,
};
use crate::{
    app::{App, Options, generate},
    schema::{Error, Result},
};

/// The starter's module is compiled in here too, so that its first migration is planned like any other.
#[allow(dead_code, reason = "only its declarations are used")]
#[path = "../../../starter/notes.rs"]
mod notes;

const GUIDE: &str = include_str!("../../../starter/notes.md");
const FILES: [(&str, &str); 11] = [
    ("Cargo.toml", include_str!("../../../starter/Cargo.toml.in")),
    ("README.md", include_str!("../../../starter/README.md.in")),
    (".gitignore", "/target\n/data\n"),
    (
        ".cargo/config.toml",
        "[alias]\n# Only the application's own binary knows its declarations.\nxtask = \"run --quiet --\"\n",
    ),
    ("guides/notes.md", GUIDE),
    // The build needs the folder, and git keeps no empty one.
    ("guides/.gitkeep", ""),
    ("spec/build.rs", include_str!("../../../starter/build.rs.in")),
    ("spec/lib.rs", include_str!("../../../starter/lib.rs.in")),
    ("spec/main.rs", include_str!("../../../starter/main.rs.in")),
    ("spec/notes.rs", include_str!("../../../starter/notes.rs")),
    ("tests/notes.rs", include_str!("../../../starter/test.rs.in")),
];
/// Names that Cargo or Rust would refuse, or take for something else.
const TAKEN: &str = "onefold test std core alloc proc_macro build deps examples incremental abstract as async await \
    become box break const continue crate do dyn else enum extern false final fn for gen if impl in let loop macro match \
    mod move mut override priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

#[derive(clap::Args)]
pub struct New {
    /// A folder that is new or empty
    dir: PathBuf,
    /// The package's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
    /// Depend on Onefold at this git URL [default: on this version, from the registry]
    #[arg(long, value_name = "URL")]
    git: Option<url::Url>,
    /// Depend on Onefold in this checkout
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
}

impl New {
    /// JSON's strings are TOML's too.
    fn dependency(&self) -> Result<String> {
        let Some(path) = &self.path else {
            return Ok(self.git.as_ref().map_or_else(
                || json!(env!("CARGO_PKG_VERSION")).to_string(),
                |url| format!("{{ git = {} }}", json!(url)),
            ));
        };
        let is_runtime = |folder: &PathBuf| folder.join("starter/Cargo.toml.in").is_file();
        let runtime = [path.join("server"), path.clone()].into_iter().find(is_runtime);
        let runtime =
            runtime.ok_or_else(|| Error::invalid(format!("{} is not a checkout of Onefold.", path.display())))?;
        Ok(format!("{{ path = {} }}", json!(runtime.canonicalize()?.to_string_lossy())))
    }

    fn package(&self, folder: &Path) -> Result<String> {
        let name = self.name.clone().unwrap_or_else(|| {
            folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace([' ', '.'], "-")
        });
        let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_".contains(&b));
        if is_plain
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.len() <= 64
            && !TAKEN.split(' ').any(|taken| taken == name.replace('-', "_"))
        {
            return Ok(name);
        }
        Err(Error::invalid(format!(
            "`{name}` cannot name a package. Give another with --name: lower-case letters, digits, - and _."
        )))
    }
}

/// The setting with which cargo runs the application. A password stays out of the project's files.
fn database_setting(url: &str) -> Result<(String, bool)> {
    let (url, has_password) = match file_of(url) {
        Some(file) => (format!("sqlite://{}", file.canonicalize()?.display()), false),
        None => {
            let mut url = url::Url::parse(url)?;
            let (secret, others): (Vec<_>, Vec<_>) =
                url.query_pairs().into_owned().partition(|(name, _)| name == "password");
            let has_password = url.password().is_some() || !secret.is_empty();
            _ = url.set_password(None);
            url.query_pairs_mut().clear().extend_pairs(others);
            (url.as_str().trim_end_matches('?').into(), has_password)
        }
    };
    Ok((format!("\n[env]\nONEFOLD_DATABASE_URL = {}\n", json!(url)), has_password))
}

pub async fn run(new: &New, existing: &ExistingSettings) -> Result<()> {
    let folder = std::path::absolute(&new.dir)?;
    let is_in_the_way = |entry: std::io::Result<fs::DirEntry>| !entry.is_ok_and(|entry| entry.file_name() == ".git");
    if folder.is_file() || fs::read_dir(&folder).is_ok_and(|mut entries| entries.any(is_in_the_way)) {
        return Err(Error::invalid(format!("{} is not empty. Name a new folder.", new.dir.display())));
    }
    let (name, dependency) = (new.package(&folder)?, new.dependency()?);
    let catalog = match existing.url() {
        Some(url) => Some((existing.catalog(&url).await?, database_setting(&url)?)),
        None => None,
    };
    let reflection = catalog.as_ref().map(|(catalog, _)| existing.reflect(catalog, false)).transpose()?;
    for (path, text) in FILES.into_iter().filter(|(path, _)| catalog.is_none() || !path.contains("notes")) {
        let text = text
            .replace("{name}", &name)
            .replace("{crate}", &name.replace('-', "_"))
            .replace("{dependency}", &dependency);
        let text = match (path, &catalog, &reflection) {
            (".cargo/config.toml", Some((_, (setting, _))), _) => text + setting,
            (_, _, Some(reflection)) => text.replace("mod notes", &format!("mod {}", reflection.entities[0].module)),
            _ => text,
        };
        generate::write(&folder, path, &text)?;
    }
    let mut app = App::new(name.leak(), "0.1.0");
    if let Some(((catalog, (_, has_password)), reflection)) = catalog.zip(reflection) {
        write_declarations(&folder, &catalog, &reflection.entities, &[])?;
        note_seen(&folder, catalog.tables.iter().filter(|table| table.may_read()).map(|table| catalog.title(table)))?;
        generate::write(&folder, "spec/migrations/.gitkeep", "")?;
        reflection.notices.iter().for_each(say);
        if has_password {
            say("The password is in no file. Put it in PGPASSWORD, or the whole URL in ONEFOLD_DATABASE_URL.");
        }
        app.declared.entities = reflection.entities;
    } else {
        app = app.modules_in(module_path!()).guide("notes", GUIDE);
    }
    generate::run(&app, &Options::first(folder))?;
    let dir = new.dir.to_string_lossy();
    say(format!("Wrote {dir}. To start it:\n  cd {}\n  cargo run -- serve", shlex::try_quote(&dir)?));
    if new.git.is_none() && new.path.is_none() {
        say("It depends on Onefold by version, which needs a registry that has it. Otherwise use --git or --path.");
    }
    Ok(())
}
