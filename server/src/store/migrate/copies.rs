//! The copies of a SQLite database that are made before migrations.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::{schema::Result, store::Store};

pub const KEPT: Duration = Duration::from_secs(7 * 24 * 3_600);

/// `migration` is its number, after `runtime-` for one of the runtime's.
pub async fn make(store: &Store, migration: &str) -> Result<()> {
    let Some(file) = store.file() else { return Ok(()) };
    let copy = PathBuf::from(format!("{}.before-{migration}", file.display()));
    store.copy_to(&copy).await?;
    tracing::info!(backup = %copy.display(), "backed up before migrating");
    Ok(())
}

/// Each file, and whether it is a whole copy rather than a copy's log or one that was cut short.
fn files(store: &Store) -> Result<Vec<(PathBuf, bool)>> {
    let Some(file) = store.file().map(std::path::absolute).transpose()? else { return Ok(Vec::new()) };
    let start = format!("{}.before-", file.file_name().unwrap_or_default().display());
    let mut found = Vec::new();
    for entry in fs::read_dir(file.parent().unwrap_or(&file))? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        let database = name.trim_end_matches("-wal").trim_end_matches("-shm");
        let number = database.strip_prefix(&start).map(|rest| rest.trim_start_matches("runtime-"));
        let is_copy = number.is_some_and(|number| number.parse::<u16>().is_ok());
        if is_copy || (name.starts_with(".tmp") && name.ends_with(".partial")) {
            found.push((entry.path(), is_copy && database == name));
        }
    }
    Ok(found)
}

pub fn list(store: &Store) -> Result<Vec<PathBuf>> {
    Ok(files(store)?.into_iter().filter(|(_, is_whole)| *is_whole).map(|(path, _)| path).collect())
}

pub fn remove_all(store: &Store) -> Result<()> {
    files(store)?.into_iter().try_for_each(|(path, _)| Ok(fs::remove_file(path)?))
}

pub fn remove_expired(store: &Store) -> Result<()> {
    for (path, _) in files(store)? {
        if fs::metadata(&path)?.modified()? + KEPT < SystemTime::now() {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
