//! Where the secret key comes from: the operator's variable, or a file that the first start makes.

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Keyring, stored};
use crate::{
    schema::{Error, Result, secrets},
    sql::Dialect,
    store::{Store, private_folder},
};

pub struct KeySource {
    /// The operator's key, and any earlier ones. With these the file is not read.
    given: Vec<String>,
    /// A key on each line, the current one first.
    file: PathBuf,
}

impl KeySource {
    /// The file is beside a SQLite database, so that the two stay together.
    pub fn new(given: Vec<String>, store: &Store, data_dir: &Path) -> Self {
        Self {
            given,
            file: store.file().map_or_else(|| data_dir.join("onefold.key"), |file| file.with_extension("key")),
        }
    }

    fn failure(&self, error: std::io::Error) -> Error {
        Error::invalid(format!("The key file {} cannot be used: {error}.", self.file.display()))
    }

    fn read(&self) -> Result<Vec<String>> {
        match std::fs::read_to_string(&self.file) {
            _ if !self.given.is_empty() => Ok(self.given.clone()),
            Ok(text) => Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(self.failure(error)),
        }
    }

    /// Puts a new key before these. It is on the disk before anything is encrypted with it.
    fn write(&self, earlier: &[String]) -> std::io::Result<()> {
        let folder = self.file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        private_folder(folder)?;
        // Its mode is 0600.
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        [&secrets::random()].into_iter().chain(earlier).try_for_each(|key| writeln!(new, "{key}"))?;
        new.as_file().sync_all()?;
        match if earlier.is_empty() { new.persist_noclobber(&self.file) } else { new.persist(&self.file) } {
            // Another first start has made it.
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }

    /// The keys for this database. It refuses, and changes nothing, where they are not the database's own.
    pub async fn load(&self, store: &Store, has_secrets: bool) -> Result<Arc<Keyring>> {
        let (recorded, is_postgres) =
            (stored::recorded_key(&store.reader()).await?, store.dialect() == Dialect::Postgres);
        let is_required = recorded.is_some() || has_secrets || !self.given.is_empty();
        if is_postgres && is_required && self.given.is_empty() {
            return Err(Error::invalid(match recorded {
                Some(_) => {
                    "This database's secrets are encrypted. Set ONEFOLD_SECRET_KEY to the key that it was started with."
                }
                None => {
                    "This application keeps secrets, and on PostgreSQL their key must outlast this machine. Set \
                    ONEFOLD_SECRET_KEY to 32 or more random characters, such as from `openssl rand -base64 32`, the same \
                    on every replica, and keep a copy."
                }
            }));
        }
        let mut keys = self.read()?;
        if keys.is_empty() && recorded.is_none() {
            keys = match self.write(&[]) {
                Ok(()) => self.read()?,
                // A container may have no folder to write to. Only its own signing key is then lost with it.
                Err(_) if is_postgres => vec![secrets::random()],
                Err(error) => return Err(self.failure(error)),
            };
        }
        let keyring = (!keys.is_empty()).then(|| Keyring::new(&keys, is_required)).transpose()?;
        let fits = |keyring: &Arc<Keyring>| recorded.as_ref().is_none_or(|prefix| keyring.key_of(prefix).is_some());
        keyring.filter(fits).ok_or_else(|| self.wrong_key(keys.is_empty()))
    }

    fn wrong_key(&self, is_missing: bool) -> Error {
        let file = self.file.display();
        let (wrong, cure) = match (self.given.is_empty(), is_missing) {
            (true, true) => {
                (format!("is missing: there is none in {file}"), "Put that file back, or set ONEFOLD_SECRET_KEY to it.")
            }
            (true, false) => (format!("is not in {file}"), "Put the right file back, or set ONEFOLD_SECRET_KEY to it."),
            (false, _) => (
                "is not the one in ONEFOLD_SECRET_KEY".to_owned(),
                "Set that to the key which the database was last started with, from its variable or its key file. \
                 To change keys, give that one as ONEFOLD_OLD_SECRET_KEY.",
            ),
        };
        Error::invalid(format!(
            "The key of this database's secrets {wrong}. {cure} Nothing has changed. \
             If the key is lost, `onefold secret-key forget` clears the secrets and keeps all else."
        ))
    }

    /// Makes a new key in the file, which keeps the earlier ones for the backups that were made with them.
    pub fn add_key(&self) -> Result<()> {
        self.write(&self.read()?).map_err(|error| self.failure(error))
    }
}
