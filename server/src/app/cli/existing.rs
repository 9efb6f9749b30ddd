//! The settings for a database that has tables of others, and the application that serves one as it is.

use std::path::{Path, PathBuf};

use crate::{
    app::{App, open_store},
    schema::{Error, Result},
    sql::{Catalog, Reflection, TableChoice},
    store::{Beside, StoreOptions},
};

#[derive(clap::Args)]
pub struct ExistingSettings {
    /// Use a database that has its tables already: a postgres:// URL, or a SQLite file
    #[arg(long, global = true, env = "ONEFOLD_EXISTING", value_name = "URL", hide_env_values = true)]
    pub existing: Option<String>,
    /// With --existing, let the admin write to its tables
    #[arg(long, global = true, env = "ONEFOLD_ALLOW_WRITES", value_parser = clap::builder::BoolishValueParser::new())]
    allow_writes: bool,
    /// Take only the tables of these schemas
    #[arg(long, global = true, env = "ONEFOLD_SCHEMA", value_name = "NAME", value_delimiter = ',')]
    schema: Vec<String>,
    /// Take only these tables and views
    #[arg(long, global = true, env = "ONEFOLD_ONLY", value_name = "TABLE", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these tables and views out
    #[arg(long, global = true, env = "ONEFOLD_EXCEPT", value_name = "TABLE", value_delimiter = ',')]
    except: Vec<String>,
    /// Hide these columns, as credentials are
    #[arg(long, global = true, env = "ONEFOLD_HIDE", value_name = "TABLE.COLUMN", value_delimiter = ',')]
    hide: Vec<String>,
    /// Show these columns, though they look like credentials
    #[arg(long, global = true, env = "ONEFOLD_SHOW", value_name = "TABLE.COLUMN", value_delimiter = ',')]
    show: Vec<String>,
    /// The schema for Onefold's own tables, beside those of others on PostgreSQL
    #[arg(long, global = true, env = "ONEFOLD_OWN_SCHEMA", value_name = "ONEFOLD_OWN_SCHEMA", default_value = Beside::USUAL_SCHEMA)]
    own_schema: String,
}

/// The SQLite file that a URL or a path names.
pub fn file_of(url: &str) -> Option<&Path> {
    let path = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")).or((!url.contains("://")).then_some(url));
    path.map(Path::new)
}

fn stem_of(url: &str) -> String {
    file_of(url).and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into_owned()
}

impl ExistingSettings {
    pub fn url(&self) -> Option<String> {
        let given = self.existing.as_deref().filter(|url| !url.is_empty())?;
        Some(file_of(given).map_or(given.into(), |path| format!("sqlite://{}", path.display())))
    }

    pub fn choice(&self) -> TableChoice {
        TableChoice { schemas: self.schema.clone(), only: self.only.clone(), except: self.except.clone() }
    }

    pub fn beside(&self, url: &str, folder: &Path, may_write: bool) -> Beside {
        let file: PathBuf = folder.join(format!("{}.onefold.db", stem_of(url)));
        Beside { schema: self.own_schema.clone(), file, may_write, only_looks: false }
    }

    /// It changes nothing, in the database or beside it.
    pub async fn catalog(&self, url: &str) -> Result<Catalog> {
        let folder = tempfile::tempdir()?;
        let beside = Some(Beside { only_looks: true, ..self.beside(url, folder.path(), false) });
        let store = open_store(url, StoreOptions { beside, ..Default::default() }).await?;
        let catalog = store.catalog().await;
        store.close().await;
        let mut catalog = catalog?;
        for (names, is_hidden) in [(&self.show, false), (&self.hide, true)] {
            names.iter().try_for_each(|name| catalog.mark_hidden(name, is_hidden))?;
        }
        Ok(Catalog { database: if catalog.database.is_empty() { stem_of(url) } else { catalog.database }, ..catalog })
    }

    pub fn reflect(&self, catalog: &Catalog, is_read_only: bool) -> Result<Reflection> {
        let reflection = catalog.reflect(catalog.choose(&self.choice())?, &[], is_read_only);
        if reflection.entities.is_empty() {
            return Err(Error::invalid(
                format!("{} has no table to serve. {}", catalog.database, reflection.notices.join("\n")).trim_end(),
            ));
        }
        Ok(reflection)
    }

    /// With `--existing`, an application that declares none of its tables gives way to one that has them all.
    pub async fn resolve(&self, app: App) -> Result<App> {
        let Some(url) = self.url().filter(|_| app.declared.adopts().is_none()) else {
            let is_chosen = self.allow_writes
                || [&self.schema, &self.only, &self.except, &self.hide, &self.show]
                    .iter()
                    .any(|names| !names.is_empty());
            let misplaced = "--allow-writes, --schema, --only, --except, --hide and --show go with --existing, where no table is declared.";
            return if is_chosen { Err(Error::invalid(misplaced)) } else { Ok(app) };
        };
        let catalog = self.catalog(&url).await?;
        let Reflection { entities, mut notices } = self.reflect(&catalog, !self.allow_writes)?;
        notices.extend(
            (!self.allow_writes).then(|| "The tables are read-only. To change that, add --allow-writes.".into()),
        );
        let name = catalog.database.replace(|c: char| !c.is_ascii_alphanumeric(), "-").to_lowercase();
        let mut reflected =
            App::new(if name.trim_matches('-').is_empty() { "database" } else { name.leak() }, app.declared.version);
        (reflected.declared.entities, reflected.notices) = (entities, notices);
        Ok(reflected)
    }
}
