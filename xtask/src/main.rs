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
    match Command::new(cargo).current_dir(root).args(["run", "--quiet", "--"]).args(&arguments).status() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: cargo could not be started: {error}");
            ExitCode::FAILURE
        }
    }
}
