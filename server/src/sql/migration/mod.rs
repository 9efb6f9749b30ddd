//! Migrations: planned from snapshots of the declarations, kept as SQL files, and applied under a lock.

mod convert;
mod ddl;
mod matching;
pub(super) mod plan;
pub(super) mod script;
pub(super) mod shapes;
pub(super) mod snapshot;
pub(super) mod step;

use include_dir::Dir;
use sha2::{Digest, Sha256};

use super::dialect::Dialect;
use crate::schema::{Result, secrets};

/// The version of the runtime's storage format, which is the number of its own migrations.
pub const STORAGE_FORMAT: usize = RUNTIME.len();

/// The runtime's own migrations: a name, and the SQL for SQLite and for PostgreSQL. Released ones never change.
const RUNTIME: [(&str, &str, &str); 5] = [
    (
        "0001_initial",
        include_str!("../../../migrations/0001_initial/sqlite.sql"),
        include_str!("../../../migrations/0001_initial/postgres.sql"),
    ),
    (
        "0002_safe_defaults",
        include_str!("../../../migrations/0002_safe_defaults/sqlite.sql"),
        include_str!("../../../migrations/0002_safe_defaults/postgres.sql"),
    ),
    (
        "0003_agents",
        include_str!("../../../migrations/0003_agents/sqlite.sql"),
        include_str!("../../../migrations/0003_agents/postgres.sql"),
    ),
    (
        "0004_indexes_and_numbers",
        include_str!("../../../migrations/0004_indexes_and_numbers/sqlite.sql"),
        include_str!("../../../migrations/0004_indexes_and_numbers/postgres.sql"),
    ),
    (
        "0005_automation",
        include_str!("../../../migrations/0005_automation/sqlite.sql"),
        include_str!("../../../migrations/0005_automation/postgres.sql"),
    ),
];

/// One folder under `spec/migrations/`.
#[derive(Clone, Debug)]
pub struct Migration {
    /// The folder's name, such as `0002_add_track_rating`.
    pub name: String,
    pub sqlite: String,
    pub postgres: String,
    /// The schema after it, as JSON.
    pub schema: String,
}

impl Migration {
    pub const FILES: [&str; 3] = ["sqlite.sql", "postgres.sql", "schema.json"];

    pub fn runtime() -> &'static [Self] {
        static ALL: std::sync::LazyLock<[Migration; STORAGE_FORMAT]> = std::sync::LazyLock::new(|| {
            RUNTIME.map(|(name, sqlite, postgres)| Migration::new(name, [sqlite, postgres, ""].map(str::to_owned)))
        });
        &*ALL
    }

    pub fn new(name: &str, [sqlite, postgres, schema]: [String; 3]) -> Self {
        Self { name: name.to_owned(), sqlite, postgres, schema }
    }

    /// Reads the folders with these names. `read` gives the text of one file in one folder.
    pub fn read_all(mut names: Vec<String>, read: impl Fn(&str, &str) -> Option<String>) -> Result<Vec<Self>, String> {
        names.sort();
        let migrations = names.iter().enumerate().map(|(at, name)| {
            if !name.starts_with(&format!("{:04}_", at + 1)) {
                let cure = "If two branches each added one, delete the one that no database has applied, and run `cargo xtask gen`";
                return Err(format!("migration `{name}` should have the number {:04}. {cure}", at + 1));
            }
            let [sqlite, postgres, schema] = Self::FILES.map(|file| read(name, file).ok_or_else(|| format!("migration `{name}` lacks its {file}")));
            Ok(Self::new(name, [sqlite?, postgres?, schema?]))
        });
        migrations.collect()
    }

    pub fn embedded(folder: &Dir<'_>) -> Result<Vec<Self>, String> {
        let names = folder.dirs().filter_map(|dir| Some(dir.path().to_str()?.to_owned())).collect();
        Self::read_all(names, |name, file| Some(folder.get_file(format!("{name}/{file}"))?.contents_utf8()?.to_owned()))
    }

    pub fn sql(&self, dialect: Dialect) -> &str {
        match dialect {
            Dialect::Sqlite => &self.sqlite,
            Dialect::Postgres => &self.postgres,
        }
    }

    /// Line endings do not count, since git may change them.
    pub fn checksum(&self, dialect: Dialect) -> String {
        secrets::hex(&Sha256::digest(self.sql(dialect).replace("\r\n", "\n")))
    }
}
