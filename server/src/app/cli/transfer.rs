//! The `import` and `export` commands.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::io::AsyncWriteExt;

use super::say;
use crate::{
    engine::{Engine, Surface},
    modules::{
        identity::as_operator,
        transfer::{ImportOptions, Imported, Input, Source, export_file, import_files, sources_in},
    },
    schema::{Error, Result, conformed, members_of},
};

#[derive(clap::Args)]
pub struct Import {
    #[arg(required_unless_present = "dir", requires = "file")]
    entity: Option<String>,
    file: Option<PathBuf>,
    /// Load every file in this folder that is named after an entity
    #[arg(long, conflicts_with = "entity")]
    dir: Option<PathBuf>,
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: ImportFlags,
}

#[derive(clap::Args, Serialize)]
struct ImportFlags {
    /// insert or upsert [default: insert]
    #[arg(long)]
    mode: Option<String>,
    /// The unique fields that an upsert matches on [default: the first key that a row has]
    #[arg(long, value_name = "FIELDS")]
    on: Option<String>,
    /// Gives a column to a field, as in Band=artist. It can be repeated
    #[arg(long, value_name = "HEADING=FIELD", value_parser = mapping)]
    #[serde(serialize_with = "as_object")]
    map: Vec<(String, String)>,
    /// The columns to leave out, by heading or by place, as in Notes,#3
    #[arg(long, value_name = "HEADINGS", value_delimiter = ',')]
    skip: Vec<String>,
    /// csv, tsv, jsonl, json, xlsx, xls or ods [default: by the file's ending]
    #[arg(long)]
    format: Option<String>,
    /// Such as windows-1252 [default: what the file's bytes show]
    #[arg(long)]
    encoding: Option<String>,
    /// dmy, mdy or ymd, for dates such as 01/02/2021
    #[arg(long, alias = "date_format")]
    date_format: Option<String>,
    /// point or comma, for numbers such as 1,234
    #[arg(long)]
    decimal: Option<String>,
    /// A zone such as Europe/Oslo or UTC, or an offset such as +02:00, for times that name none
    #[arg(long, alias = "time_zone", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// null or text, for words such as NULL and \N in an optional text column
    #[arg(long, alias = "null_words")]
    null_words: Option<String>,
    /// The sheet of a workbook
    #[arg(long)]
    sheet: Option<String>,
}

fn mapping(given: &str) -> Result<(String, String), &'static str> {
    let (heading, field) = given.rsplit_once('=').ok_or("write it as HEADING=FIELD")?;
    Ok((heading.to_owned(), field.trim().to_owned()))
}

fn as_object<S: serde::Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    if pairs.is_empty() { serializer.serialize_none() } else { serializer.collect_map(pairs.iter().cloned()) }
}

#[derive(clap::Args, Serialize)]
pub struct Export {
    entity: String,
    /// csv, jsonl or xlsx [default: csv]
    #[arg(long)]
    format: Option<String>,
    /// A filter, as JSON
    #[arg(long)]
    filter: Option<String>,
    /// Words to search for
    #[arg(long)]
    search: Option<String>,
    /// Fields or paths, joined by commas
    #[arg(long)]
    fields: Option<String>,
    /// Fields or paths; a leading - sorts downwards
    #[arg(long, allow_hyphen_values = true)]
    sort: Option<String>,
}

/// It is drawn on standard error, and only at a terminal.
async fn show_progress(bar: &ProgressBar, sources: &[Arc<Source>]) -> std::convert::Infallible {
    loop {
        let done = |source: &Arc<Source>| source.progress.load(Ordering::Relaxed);
        bar.set_position(sources.iter().map(done).sum());
        bar.set_message(
            sources.iter().rfind(|source| done(source) > 0).map(|source| source.name.clone()).unwrap_or_default(),
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn import(engine: &Engine, Import { entity, file, dir, dry_run, options }: Import) -> Result<()> {
    let operator = as_operator(engine, Surface::Cli).await?;
    let (view, options) =
        (operator.view(engine.registry), conformed::<ImportOptions>(members_of(serde_json::to_value(options)?))?);
    let (sources, skipped) = match entity.zip(file) {
        // Some files are read twice.
        Some((_, path)) if path.exists() && !path.is_file() => {
            return Err(Error::invalid(format!("{} is not a plain file. For a folder use --dir.", path.display())));
        }
        Some((entity, path)) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (vec![Source::new(&view, &entity, Input::open(&path)?, (&name, ""), options)?], Vec::new())
        }
        None => sources_in(&view, &dir.unwrap_or_default(), &options)?,
    };
    skipped.iter().for_each(|path| eprintln!("Skipping {}: no entity has that name.", path.display()));

    let sources: Vec<_> = sources.into_iter().map(Arc::new).collect();
    let bar = ProgressBar::new(sources.len() as u64 * 1_000)
        .with_style(ProgressStyle::with_template("{bar:40} {percent:>3}% {elapsed} {msg}")?);
    let outcome = tokio::select! {
        outcome = import_files(engine, &operator, &sources, dry_run) => outcome,
        never = show_progress(&bar, &sources) => match never {},
    };
    bar.finish_and_clear();
    let outcome = outcome?;
    sources.iter().zip(&outcome.rows).for_each(|(source, count)| say(format!("{count:>8} {}", source.entity.name)));
    outcome.notes.iter().for_each(|note| eprintln!("{note}"));
    outcome.ignored.iter().for_each(|field| eprintln!("The server works out {field}, so its column was left out."));
    let (total, Imported { created, updated, unchanged, .. }) = (outcome.rows.iter().sum::<usize>(), outcome);
    let parts = if created == total {
        String::new()
    } else {
        format!(": {created} created, {updated} updated, {unchanged} unchanged")
    };
    let records = if total == 1 { "record" } else { "records" };
    say(format!("{total:>8} {records} {}{parts}", if dry_run { "would be imported" } else { "imported" }));
    Ok(())
}

pub async fn export(engine: &Engine, export: Export) -> Result<()> {
    let export = conformed(members_of(serde_json::to_value(export)?))?;
    let (mut file, mut output) =
        (export_file(engine, &as_operator(engine, Surface::Cli).await?, export).await?, tokio::io::stdout());
    while let Some(chunk) = file.chunks.try_next().await? {
        match output.write_all(&chunk).await.and(output.flush().await) {
            // A reader that has left, as `head` does, is no error.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            written => written?,
        }
    }
    Ok(())
}
