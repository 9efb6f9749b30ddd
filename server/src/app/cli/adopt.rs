//! The `adopt` command: declarations for the tables that have appeared, beside those that the application has.

use std::{collections::BTreeSet, fs, path::Path};

use super::{say, settings::Settings};
use crate::{
    app::{App, generate},
    schema::{Entity, Error, Result},
    sql::{Catalog, identifier},
};

const SEEN: &str = "spec/adopted.txt";
const HEADING: &str = "# The tables that `adopt` has met. It declares one of these again only if --only names it.";

/// Adds a line for a module after the last such line, unless the file has it.
fn declare_module(root: &Path, path: &str, module: &str) -> Result<()> {
    let (text, line) =
        (fs::read_to_string(root.join(path)).unwrap_or_default(), format!("pub mod {};", identifier(module)));
    let mut lines: Vec<_> = text.lines().collect();
    if lines.iter().any(|known| known.ends_with(&line["pub ".len()..])) {
        return Ok(());
    }
    let is_module = |known: &&str| known.starts_with("pub mod ") && known.ends_with(';');
    let later =
        lines.iter().position(|known| is_module(known) && known.trim_end_matches(';') > line.trim_end_matches(';'));
    lines.insert(later.or(lines.iter().rposition(is_module).map(|last| last + 1)).unwrap_or(lines.len()), &line);
    generate::write(root, path, &(lines.join("\n") + "\n"))
}

/// Writes no file that is there, and gives the paths of the new ones.
pub fn write_declarations(
    root: &Path,
    catalog: &Catalog,
    entities: &[Entity],
    known: &[Entity],
) -> Result<Vec<String>> {
    let files = catalog.source_of(entities, known);
    let path = |module: &str, name: &str| format!("spec/{module}/{name}.rs");
    if let Some(taken) =
        entities.iter().map(|entity| path(entity.module, entity.name)).find(|path| root.join(path).exists())
    {
        return Err(Error::invalid(format!(
            "Nothing was written, since {taken} is in the way. Move it, or use --except."
        )));
    }
    let mut written = Vec::new();
    for file in files.iter().filter(|file| !root.join(path(file.module, file.name)).exists()) {
        let flat = format!("spec/{}.rs", file.module);
        generate::write(root, &path(file.module, file.name), &file.text)?;
        declare_module(root, &if root.join(&flat).exists() { flat } else { path(file.module, "mod") }, file.name)?;
        declare_module(root, "spec/lib.rs", file.module)?;
        written.push(path(file.module, file.name));
    }
    Ok(written)
}

fn seen(root: &Path) -> BTreeSet<String> {
    fs::read_to_string(root.join(SEEN))
        .unwrap_or_default()
        .lines()
        .filter(|line| *line != HEADING)
        .map(Into::into)
        .collect()
}

pub fn note_seen(root: &Path, titles: impl Iterator<Item = String>) -> Result<()> {
    let all: BTreeSet<_> = seen(root).into_iter().chain(titles).collect();
    generate::write(root, SEEN, &all.iter().fold(format!("{HEADING}\n"), |text, title| text + title + "\n"))
}

pub async fn run(app: &App, settings: &Settings, root: &Path) -> Result<()> {
    if !root.join("spec/lib.rs").is_file() {
        return Err(Error::invalid(format!(
            "There is no spec/lib.rs in {}. Run this in the application's folder.",
            root.display()
        )));
    }
    let (known, choice) = (&app.registry(&[])?.entities, settings.existing.choice());
    let catalog = settings.existing.catalog(&settings.existing_url()?).await?;
    let (mut tables, seen) = (catalog.choose(&choice)?, seen(root));
    tables.retain(|table| {
        let is_declared =
            known.iter().any(|entity| catalog.table_of(entity).is_some_and(|own| std::ptr::eq(own, *table)));
        !is_declared && (!choice.only.is_empty() || !seen.contains(&catalog.title(table)))
    });
    let reflection = catalog.reflect(tables, known, false);
    let written = write_declarations(root, &catalog, &reflection.entities, known)?;
    let met = catalog.tables.iter().filter(|table| table.may_read()).filter(|table| {
        choice.only.is_empty() || reflection.entities.iter().any(|entity| entity.mapping.table == table.name)
    });
    note_seen(root, met.map(|table| catalog.title(table)))?;
    reflection.notices.iter().for_each(say);
    written.iter().for_each(|path| say(format!("Wrote {path}")));
    say(if written.is_empty() {
        "There is no new table."
    } else {
        "Give them their rules, and run `cargo xtask gen`."
    });
    Ok(())
}
