//! Developer commands: `cargo xtask COMMAND`.

use std::{
    env,
    path::Path,
    process::{Command, ExitCode},
};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Commands:
  gen  Write the contract and the next migration from the declarations (see `cargo xtask gen --help`)";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments.first().is_none_or(|command| command != "gen") {
        eprintln!("{USAGE}");
        return ExitCode::FAILURE;
    }
    // Only the application's own binary knows its declarations.
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let cargo = env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    let mut command = Command::new(cargo);
    // These describe xtask, and some build scripts watch them: passed on, they would rebuild half the dependencies.
    let own = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in own.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
        command.env_remove(name);
    }
    match command.current_dir(root).args(["run", "--quiet", "--"]).args(&arguments).status() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: cargo could not be started: {error}");
            ExitCode::FAILURE
        }
    }
}
