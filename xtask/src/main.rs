//! Developer commands: `cargo xtask COMMAND`.

mod scale;

use std::{
    env,
    error::Error,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Commands:
  gen     Write the contract and the next migration from the declarations (see `cargo xtask gen --help`)
  bench   Measure requests beside other products, and large jobs beside plain SQL (see `cargo xtask bench --help`)
  paging  Measure the first and the last page of 1,000,000 records
  search  Time searches in 1,000,000 records; or, given the Cranfield collection's folder, grade their ranking
  scale   Measure the rebuild with 50 entities, and the tool listing with 200";

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // These describe xtask, and some build scripts watch them: passed on, they would rebuild half the dependencies.
    let own = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in own.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
        command.env_remove(name);
    }
    command.current_dir(root()).args(arguments.split(' '));
    command
}

/// A command that fails has said why, so the error is empty.
fn run(command: &mut Command) -> Outcome {
    if command.status()?.success() { Ok(()) } else { Err("".into()) }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.first().map(String::as_str) {
        // Only the application's own binary knows its declarations.
        Some("gen") => run(cargo("run --quiet --").args(&arguments)),
        Some("bench") => run(&mut cargo(
            "build --profile dist --package onefold-bench --bin bench-app --bin bench-floor",
        ))
        .and_then(|()| {
            run(cargo("run --quiet --profile dist --package onefold-bench --bin bench --").args(&arguments[1..]))
        }),
        Some("paging") => run(&mut cargo("run --quiet --profile dist --package onefold-bench --bin bench-paging")),
        Some("search") => {
            run(cargo("run --quiet --release --package onefold-bench --bin bench-search --").args(&arguments[1..]))
        }
        Some("scale") => scale::measure(),
        _ => Err(USAGE.into()),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
