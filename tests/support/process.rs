//! The real binary, on a database of its own.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use onefold::testing::TestDatabase;
use tempfile::TempDir;

use super::Api;

pub const ADMIN_TOKEN: &str = "an-admin-token-of-more-than-32-characters";

pub const SECRET_KEY: &str = "a-secret-key-of-more-than-32-characters";

pub struct Installation {
    pub folder: TempDir,
    pub database: TestDatabase,
}

pub struct Served {
    child: Child,
    pub url: String,
    /// What it printed on standard output while it started.
    pub banner: String,
    log: PathBuf,
    pub database_url: String,
}

impl Installation {
    pub async fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: TestDatabase::create().await.unwrap() }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_onefold"));
        command.args(arguments).current_dir(self.folder.path()).env_clear();
        command.envs([
            ("ONEFOLD_DATABASE_URL", self.database.url()),
            ("ONEFOLD_LISTEN", "127.0.0.1:0"),
            ("ONEFOLD_RATE_LIMIT", "0"),
            ("ONEFOLD_ADMIN_TOKEN", ADMIN_TOKEN),
            ("ONEFOLD_SECRET_KEY", SECRET_KEY),
        ]);
        command
    }

    /// What the command printed: on standard output if it succeeded, and on standard error if not.
    pub fn run(&self, arguments: &[&str]) -> Result<String, String> {
        outcome(&mut self.command(arguments))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    pub fn serve(&self) -> Served {
        self.start(&mut self.command(&["serve"]))
    }

    pub fn start(&self, command: &mut Command) -> Served {
        let log = self.folder.path().join(format!("{}.log", onefold::Uuid::now_v7()));
        let mut child = command.stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut banner = String::new();
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            banner += &format!("{line}\n");
            if line.contains("mcp add") {
                break;
            }
        }
        let url = banner.split_whitespace().find_map(|word| word.strip_suffix("/api/v1"));
        let url = url.unwrap_or_else(|| panic!("it did not start: {}", fs::read_to_string(&log).unwrap())).to_owned();
        let named =
            command.get_envs().find(|(name, _)| *name == "ONEFOLD_DATABASE_URL").and_then(|(_, url)| url?.to_str());
        Served { child, url, banner, log, database_url: named.unwrap_or_default().into() }
    }
}

/// The time within which a server must see a change that another process has made to users or credentials.
pub async fn let_access_settle() {
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
}

pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

impl Served {
    pub fn admin(&self) -> Api {
        Api::new(&self.url, Some(ADMIN_TOKEN)).attended(&self.database_url)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[cfg(unix)]
    pub fn ask_to_stop(&self) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]).status().unwrap().success()
        );
    }

    #[cfg(unix)]
    pub fn ends_well(&mut self) -> bool {
        self.child.wait().unwrap().success()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}
