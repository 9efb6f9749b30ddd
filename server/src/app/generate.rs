//! `gen`: writes the contract and the next migration, or under `--check` fails where they are out of date.

use std::{
    fmt::Write as _,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value as Json, json};

use super::application::App;
use crate::{
    schema::{Error, Registry, Result, limits},
    sql::{Migration, Plan, Schema, Shapes},
    surfaces::contract::{access_table, advice, breaks, openapi, plugin, tools},
};

const GENERATED: &str = "spec/generated";
const SHAPES: &str = "spec/generated/shapes.json";
pub const MIGRATIONS: &str = "spec/migrations";

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if anything is out of date
    #[arg(long)]
    check: bool,
    /// Allow the step that loses the data of this entity or entity.field
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_loss: Vec<String>,
    /// Go on although the change would break callers
    #[arg(long)]
    allow_breaking: bool,
    /// Name the new migration
    #[arg(long)]
    name: Option<String>,
    /// Write a migration even if no table changes, to hold your own data steps
    #[arg(long, requires = "name", conflicts_with = "check")]
    data: bool,
    /// The application's folder
    #[arg(long, default_value = ".")]
    root: PathBuf,
}

impl Options {
    /// For an application that has no migration yet.
    pub fn first(root: PathBuf) -> Self {
        Self {
            check: false,
            allow_loss: Vec::new(),
            allow_breaking: false,
            name: Some("initial".into()),
            data: false,
            root,
        }
    }
}

pub fn write(root: &Path, path: &str, text: &str) -> Result<()> {
    let target = root.join(path);
    let written = target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&target, text));
    written.map_err(|error| Error::invalid(format!("{path} cannot be written: {error}.")))
}

/// Gives the report to print. Nothing is written unless all of it can be.
pub fn run(app: &App, options: &Options) -> Result<String> {
    let root = options.root.as_path();
    if !root.join("spec").is_dir() {
        return Err(Error::invalid(format!(
            "There is no spec folder in {}. Run this in the application's folder.",
            root.display()
        )));
    }
    let earlier = migrations_on_disk(&root.join(MIGRATIONS))?;
    let registry = app.registry(&earlier)?;
    let (mut last, declared) = (Schema::after(&earlier).map_err(Error::invalid)?, Schema::declared(&registry.entities));
    let kept = fs::read_to_string(root.join(SHAPES)).map_or(Ok(Shapes::new()), |text| serde_json::from_str(&text));
    let kept = kept.map_err(|error| {
        Error::invalid(format!("{SHAPES} cannot be read ({error}); restore it from version control."))
    })?;
    let shapes = last.complete_shapes(kept, &declared);
    let plan = Plan::between(last, declared, earlier.len() + 1);
    let writes_migration = !plan.is_empty() || options.data;
    let api = openapi::whole(registry);
    let listing = json!({"instructions": tools::instructions(registry), "tools": tools::all(registry).map(|tool| tools::definition(registry, tool)).collect::<Json>()});

    let mut files = vec![
        (format!("{GENERATED}/openapi.json"), serde_json::to_string_pretty(&api)? + "\n"),
        (format!("{GENERATED}/tools.json"), serde_json::to_string_pretty(&listing)? + "\n"),
        (format!("{GENERATED}/access.md"), access_table::markdown(registry)),
    ];
    files.extend(
        plugin::files(&app.instances, registry)?
            .into_iter()
            .map(|(path, text)| (format!("{GENERATED}/plugin/{path}"), text)),
    );
    if !shapes.is_empty() && !writes_migration {
        files.push((SHAPES.into(), serde_json::to_string_pretty(&shapes)? + "\n"));
    }
    let committed =
        |path: &str| fs::read_to_string(root.join(path)).map(|text| text.replace("\r\n", "\n")).unwrap_or_default();
    let [old_api, old_listing] =
        [0, 1].map(|at| serde_json::from_str::<Json>(&committed(&files[at].0)).unwrap_or_default());
    files.retain(|(path, text)| committed(path) != *text);

    if options.check {
        let stale: Vec<_> =
            files.iter().map(|(path, _)| path.as_str()).chain((!plan.is_empty()).then_some(MIGRATIONS)).collect();
        return match stale.is_empty() {
            true => Ok(format!("The generated files are up to date.\n{}", budget_line(registry))),
            false => Err(Error::invalid(format!("Out of date: {}. Run `cargo xtask gen`.", stale.join(", ")))),
        };
    }
    let broken: Vec<_> =
        breaks::in_openapi(&old_api, &api).into_iter().chain(breaks::in_tools(&old_listing, &listing)).collect();
    objections(&plan, &broken, options)?;

    let mut report = String::new();
    if writes_migration {
        let Migration { name, sqlite, postgres, schema } = plan.migration(options.name.as_deref());
        files.extend(
            Migration::FILES.iter().map(|file| format!("{MIGRATIONS}/{name}/{file}")).zip([sqlite, postgres, schema]),
        );
        writeln!(report, "Migration {name}:{}", bullets(&plan.steps))?;
    }
    if !broken.is_empty() {
        writeln!(report, "Breaks callers:{}", bullets(&broken))?;
    }
    let advice = advice::unwritable_fields(registry);
    if !advice.is_empty() {
        writeln!(report, "Warning:{}", bullets(&advice))?;
    }
    for (path, text) in &files {
        write(root, path, text)?;
        writeln!(report, "Wrote {path}")?;
    }
    if writes_migration && root.join(SHAPES).exists() {
        fs::remove_file(root.join(SHAPES))?;
    }
    Ok(report + if files.is_empty() { "Nothing changed.\n" } else { "" } + &budget_line(registry))
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  - {line}")).collect()
}

fn objections(plan: &Plan, broken: &[String], options: &Options) -> Result<()> {
    let losses = plan.losses.iter().filter(|loss| !options.allow_loss.contains(&loss.name));
    let (names, losses): (Vec<_>, Vec<_>) =
        losses.map(|loss| (loss.name.as_str(), format!("{}: {}", loss.name, loss.what))).unzip();
    let keep = "A renamed field can keep its old name with `alias = old_name` or `#[serde(rename = \"old_name\")]`";
    let sections = [
        (plan.refusals.as_slice(), "This cannot be migrated:", String::new()),
        (&losses, "This would lose data:", format!("\nTo allow it, add: --allow-loss {}", names.join(","))),
        (
            if options.allow_breaking { &[] } else { broken },
            "This would break callers:",
            format!("\n{keep}.\nTo allow it, add: --allow-breaking"),
        ),
    ];
    let sections = sections.into_iter().filter(|(lines, ..)| !lines.is_empty());
    let text: Vec<_> = sections.map(|(lines, heading, cure)| format!("{heading}{}{cure}", bullets(lines))).collect();
    if text.is_empty() { Ok(()) } else { Err(Error::invalid(format!("Nothing was written.\n{}", text.join("\n")))) }
}

fn budget_line(registry: &'static Registry) -> String {
    let (whole, builtin) = (
        tools::size(registry, tools::all(registry)),
        tools::size(registry, tools::all(registry).filter(|tool| tool.builtin)),
    );
    let count = tools::all(registry).count();
    format!(
        "Tool listing: {count} tools, {whole} of {} characters (built in: {builtin} of {}).",
        limits::LISTING_CHARS,
        limits::LISTING_BUILTIN_CHARS
    )
}

/// From the folder rather than the binary, which may have been built before the last `gen`.
fn migrations_on_disk(folder: &Path) -> Result<Vec<Migration>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    Migration::read_all(names, |name, file| fs::read_to_string(folder.join(name).join(file)).ok())
        .map_err(Error::invalid)
}
