//! Moves records in from files, through the same rules, hooks and audit as any write.

mod csv_file;

use std::path::{Path, PathBuf};

use csv_file::CsvFile;

use crate::{
    Cx, Error, Result,
    engine::{Creation, LateReferences},
    registry::{Entity, Registry},
};

/// Records, and bytes, between two flushes of what an import holds in memory.
const BATCH: usize = 1_000;
const BATCH_BYTES: usize = 8 << 20;

/// A name as people write it: `Unit Price`, `UnitPrice` and `unit_price` are the same.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub struct Source {
    pub entity: &'static Entity,
    pub path: PathBuf,
}

/// The CSV files in a folder that are named after an entity, each after those that it refers to; and the other CSV files.
pub fn sources_in(registry: &'static Registry, folder: &Path) -> Result<(Vec<Source>, Vec<PathBuf>)> {
    let unreadable = |error| Error::invalid(format!("The folder {} cannot be read: {error}.", folder.display()));
    let mut paths = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .map_err(unreadable)?;
    paths.retain(|path| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv") || ending.eq_ignore_ascii_case("tsv"))
    });
    paths.sort();
    let (mut waiting, mut others) = (Vec::new(), Vec::new());
    for path in paths {
        let stem = plain(&path.file_stem().unwrap_or_default().to_string_lossy());
        match registry.entities.iter().find(|entity| plain(entity.name) == stem) {
            Some(entity) => waiting.push(Source { entity, path }),
            None => others.push(path),
        }
    }
    if waiting.is_empty() {
        return Err(Error::invalid(format!("No CSV file in {} is named after an entity.", folder.display())));
    }

    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_waiting = |name: &str| waiting.iter().any(|source| source.entity.name == name);
        let is_ready = |source: &Source| {
            registry
                .references(source.entity)
                .all(|hop| hop.target.name == source.entity.name || !is_waiting(hop.target.name))
        };
        // In a circle any may go first, since references are checked at the end.
        ordered.push(waiting.remove(waiting.iter().position(is_ready).unwrap_or_default()));
    }
    Ok((ordered, others))
}

/// Creates a record for each row, and gives the count for each source.
pub async fn import(cx: &Cx, sources: &[Source]) -> Result<Vec<usize>> {
    let mut references = LateReferences::default();
    let mut counts = Vec::new();
    for Source { entity, path } in sources {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut file = CsvFile::open(path, entity).map_err(|error| error.during(&name))?;
        let (mut count, mut weight) = (0, 0);
        while let Some((line, data)) = file.next_row().map_err(|error| error.during(&name))? {
            let place = format!("{name}, line {line}");
            let record =
                cx.create_record(entity, &data, Creation::Imported).await.map_err(|error| error.during(&place))?;
            references.add(cx, &record, &place).await?;
            count += 1;
            weight += record.weight();
            if count % BATCH == 0 || weight > BATCH_BYTES {
                weight = 0;
                cx.flush().await?;
            }
        }
        cx.flush().await?;
        counts.push(count);
    }
    references.finish(cx).await.map(|()| counts)
}
