//! The files of a folder that are named after entities, in the order in which to load them.

use std::path::{Path, PathBuf};

use super::{
    input::Input,
    options::ImportOptions,
    source::{Source, is_named_after, plain},
};
use crate::{
    schema::{Error, Result},
    sql::View,
};

const ENDINGS: [&str; 8] = ["csv", "tsv", "jsonl", "ndjson", "json", "xlsx", "xls", "ods"];

/// Each source comes after those that it refers to. The other files of a known format are given too.
pub fn sources_in(view: &View<'_>, folder: &Path, options: &ImportOptions) -> Result<(Vec<Source>, Vec<PathBuf>)> {
    let unreadable = |error| Error::invalid(format!("The folder {} cannot be read: {error}.", folder.display()));
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(unreadable)?;
    paths.retain(|path| {
        path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    });
    paths.sort();
    let (mut waiting, mut others) = (Vec::new(), Vec::new());
    for path in paths {
        let [stem, name] =
            [path.file_stem(), path.file_name()].map(|part| part.unwrap_or_default().to_string_lossy().into_owned());
        // Excel's lock files start with `~$`, and macOS's resource files with `._`.
        let named = view.entities().filter(|entity| is_named_after(&stem, entity) && !stem.starts_with(['~', '.']));
        match named.min_by_key(|entity| plain(entity.name) != plain(&stem)) {
            Some(entity) => {
                waiting.push(Source::new(view, entity.name, Input::open(&path)?, (&name, ""), options.clone())?)
            }
            None => others.push(path),
        }
    }
    if waiting.is_empty() {
        return Err(Error::invalid(format!("No file in {} is named after an entity.", folder.display())));
    }
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_waiting = |name: &str| waiting.iter().any(|source| source.entity.name == name);
        let is_ready = |source: &Source| {
            let mut targets = view.registry.references(source.entity).map(|hop| hop.target.name);
            targets.all(|target| target == source.entity.name || !is_waiting(target))
        };
        // In a circle any may go first, since references are checked at the end.
        ordered.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or_default()));
    }
    Ok((ordered, others))
}
