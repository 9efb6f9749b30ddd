//! Installs, seeds and starts each contender, on a database of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk};
use onefold::{
    Result, Uuid,
    serde_json::{Value as Json, json},
    testing::TestDatabase,
};
use tempfile::TempDir;

use crate::{
    cases::Case,
    process::{Server, free_port, output},
    seed::Seeder,
};

const PLATFORMATIC: &str = "@platformatic/db@3.67.0";
const TOOLBOX: &str = "toolbox-server==1.15.0";
const USER: &str = "clerk@example.com";

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Onefold,
    Platformatic,
    Toolbox,
    Floor,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub product: Product,
    pub on_postgres: bool,
    pub rows: u32,
    pub is_large: bool,
}

pub fn entries(rows: u32, large: Option<u32>) -> Vec<Entry> {
    use Product::*;
    let usual =
        [(Onefold, true), (Platformatic, true), (Toolbox, true), (Floor, true), (Onefold, false), (Floor, false)];
    let usual = usual.map(|(product, on_postgres)| Entry { product, on_postgres, rows, is_large: false });
    let large = large.into_iter().flat_map(|rows| {
        [true, false].map(|on_postgres| Entry { product: Onefold, on_postgres, rows, is_large: true })
    });
    usual.into_iter().chain(large).collect()
}

impl Entry {
    pub fn name(self) -> String {
        let product = ["Onefold", "Platformatic", "Toolbox", "Floor"][self.product as usize];
        let size = if self.is_large { format!(", {} rows", self.rows) } else { String::new() };
        format!("{product}, {}{size}", if self.on_postgres { "PostgreSQL" } else { "SQLite" })
    }

    pub fn has(self, case: Case) -> bool {
        match self.product {
            Product::Onefold => true,
            Product::Toolbox => case.is_mcp(),
            Product::Floor => !case.is_mcp(),

            Product::Platformatic => {
                matches!(case, Case::Get | Case::Page | Case::Mix | Case::Create | Case::Update)
            }
        }
    }
}

pub struct Contender {
    pub server: Server,
    pub entry: Entry,
    pub port: u16,
    /// For REST, and for MCP.
    pub tokens: [String; 2],
    pub user: Uuid,
    pub url: String,
    /// What starts its server.
    pub command: Command,
    pub idle_megabytes: f64,
    pub folder: TempDir,
    _database: Option<TestDatabase>,
}

pub struct Stage {
    peers: PathBuf,
    binaries: PathBuf,
    /// On the same disk as the build, since the usual temporary folder may be in memory, where a commit is free.
    folder: TempDir,
}

impl Stage {
    pub fn new(peers: &Path) -> Result<Self> {
        let binaries = std::env::current_exe()?.with_file_name("");
        let stage = Self { peers: std::path::absolute(peers)?, folder: tempfile::tempdir_in(&binaries)?, binaries };
        output(Command::new("openssl").args(["genrsa", "-out"]).arg(stage.key()).arg("2048"))?;
        Ok(stage)
    }

    fn key(&self) -> PathBuf {
        self.folder.path().join("key.pem")
    }

    fn sign(&self, mut claims: Json) -> Result<String> {
        let (key, now) = (EncodingKey::from_rsa_pem(&fs::read(self.key())?)?, onefold::chrono::Utc::now().timestamp());
        (claims["iat"], claims["exp"]) = (now.into(), (now + 86_400).into());
        let kid = jwk::Jwk::from_encoding_key(&key, Algorithm::RS256)?.thumbprint(jwk::ThumbprintHash::SHA256)?;
        Ok(jsonwebtoken::encode(
            &Header { typ: Some("at+jwt".into()), kid: Some(kid), ..Header::new(Algorithm::RS256) },
            &claims,
            &key,
        )?)
    }

    /// With no rows in the entry, it has `memos` in one tenant and nothing else.
    pub async fn start(&self, entry: Entry, memos: u32) -> Result<Contender> {
        let (folder, port) = (tempfile::tempdir_in(self.folder.path())?, free_port()?);
        let database = if entry.on_postgres { Some(TestDatabase::create().await?) } else { None };
        let file = folder.path().join("bench.db");
        let url = database
            .as_ref()
            .map_or_else(|| format!("sqlite://{}", file.display()), |database| database.url().to_owned());
        let mut tokens = [self.sign(json!({"sub": "1", "role": "clerk"}))?, String::new()];
        let mut user = Uuid::max();
        let mut command = match entry.product {
            Product::Onefold => self.onefold(&url, port, &mut tokens, &mut user)?,

            Product::Platformatic => self.platformatic(&url, port, folder.path())?,
            Product::Toolbox => self.toolbox(&url, port, folder.path())?,
            Product::Floor => {
                let mut command = Command::new(self.binaries.join("bench-floor"));
                fs::File::create(file)?;
                command.arg(&url).arg(format!("127.0.0.1:{port}"));
                command
            }
        };
        let seeder = Seeder::open(&url, entry.product == Product::Onefold).await?;
        if entry.product != Product::Onefold {
            seeder.make_tables().await?;
        }
        if entry.rows > 0 {
            seeder.items(entry.rows).await?;
        }
        seeder.memos(memos, if entry.rows > 0 { 100 } else { 1 }, user).await?;
        seeder.analyze().await?;
        seeder.db.close().await?;
        // The second start is the one that counts: the first makes the admin's password, and reads the binary from disk.
        drop(Server::start(command.current_dir(folder.path()), port).await?);
        if entry.on_postgres {
            let seeder = Seeder::open(&url, false).await?;
            seeder.analyze().await?;
            seeder.db.close().await?;
        }
        let server = Server::start(&mut command, port).await?;
        Ok(Contender {
            idle_megabytes: server.megabytes("VmRSS")?,
            server,
            entry,
            port,
            tokens,
            user,
            url,
            command,
            folder,
            _database: database,
        })
    }

    /// The tokens are what its own OAuth server would sign for a grant.
    fn onefold(&self, url: &str, port: u16, tokens: &mut [String; 2], user: &mut Uuid) -> Result<Command> {
        let command = |arguments: &[&str]| {
            let (mut command, address) = (Command::new(self.binaries.join("bench-app")), format!("127.0.0.1:{port}"));
            command.args(arguments).env_clear().env("ONEFOLD_SIGNING_KEY", self.key());
            command.envs([
                ("ONEFOLD_DATABASE_URL", url),
                ("ONEFOLD_LISTEN", &address),
                ("ONEFOLD_LOG", "error"),
                ("ONEFOLD_RATE_LIMIT", "1000000"),
            ]);
            command
        };
        let first_word = |arguments| {
            output(&mut command(arguments)).map(|text| text.split(' ').next().unwrap_or_default().to_owned())
        };
        *user = first_word(&["user", "add", USER, "--role", "clerk"])?.parse()?;
        first_word(&["token", "create", USER])?;
        let (grant, issuer) = (first_word(&["token", "list", USER])?, format!("http://127.0.0.1:{port}"));
        for (token, resource) in tokens.iter_mut().zip(["/api/v1", "/mcp"]) {
            let audience = issuer.clone() + resource;
            *token = self.sign(json!({"iss": issuer, "aud": audience, "sub": user, "jti": grant, "grant_id": grant, "client_id": "wrk", "scope": "delete"}))?;
        }
        Ok(command(&["serve"]))
    }

    fn platformatic(&self, url: &str, port: u16, folder: &Path) -> Result<Command> {
        let home = self.peers.join("platformatic");
        if !home.join("node_modules/@platformatic/db").exists() {
            fs::create_dir_all(&home).and_then(|()| fs::write(home.join("package.json"), "{}"))?;
            let install =
                ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", PLATFORMATIC];
            output(Command::new("npm").args(install).current_dir(&home))?;
        }
        let public = output(Command::new("openssl").args(["pkey", "-pubout", "-in"]).arg(self.key()))?;
        let settings = json!({
            "server": {"hostname": "127.0.0.1", "port": port, "logger": {"level": "error"}, "disableRequestLogging": true},
            "db": {"connectionString": url, "poolSize": 16, "graphql": false, "openapi": true, "events": false},
            "watch": false,
            "authorization": {
                "jwt": {"secret": {"public": public}, "verify": {"algorithms": ["RS256"], "cache": true}},
                "roleKey": "role",
                "rules": [{"role": "clerk", "entity": "item", "find": true, "save": true, "delete": false}],
            },
        });
        fs::write(folder.join("platformatic.json"), settings.to_string())?;
        fs::write(home.join("start.mjs"), include_str!("platformatic.mjs"))?;
        let mut command = Command::new("node");
        command.arg("--no-deprecation").arg(home.join("start.mjs")).env("NODE_ENV", "production");
        Ok(command)
    }

    /// It checks no token.
    fn toolbox(&self, url: &str, port: u16, folder: &Path) -> Result<Command> {
        let (home, url) = (self.peers.join("toolbox"), reqwest::Url::parse(url)?);
        if !home.exists() {
            output(
                Command::new("python3")
                    .args(["-m", "pip", "install", "--disable-pip-version-check", TOOLBOX, "--target"])
                    .arg(&home),
            )?;
        }
        let tool = |name: &str, parameter: &str, kind: &str, rest: &str| {
            let parameters = json!([{"name": parameter, "type": kind, "description": parameter}]);
            let statement = format!("SELECT * FROM item WHERE {parameter} = $1{rest}");
            json!({"kind": "tool", "name": name, "type": "postgres-sql", "source": "pg", "description": name, "parameters": parameters, "statement": statement})
        };
        let source = json!({
            "kind": "source", "name": "pg", "type": "postgres", "host": url.host_str(), "port": url.port().unwrap_or(5432),
            "database": url.path()[1..], "user": url.username(), "password": url.password().unwrap_or("unused"),
            "queryParams": {"pool_max_conns": "16", "sslmode": "disable"},
        });
        let parts = [
            source,
            tool("get_item", "id", "integer", ""),
            tool("list_items", "category", "string", " ORDER BY name, id LIMIT 50"),
        ];
        fs::write(folder.join("tools.yaml"), parts.map(|part| part.to_string()).join("\n---\n"))?;
        // The package's own command is a wrapper, whose child would outlive it.
        let binary = home.join("toolbox_server/bin/toolbox");
        output(Command::new("chmod").arg("+x").arg(&binary))?;
        let mut command = Command::new(binary);
        command.args(["--config", "tools.yaml", "--address", "127.0.0.1", "--port", &port.to_string()]);
        command.args(["--disable-version-check", "--disable-reload", "--log-level", "ERROR"]);
        Ok(command)
    }
}
