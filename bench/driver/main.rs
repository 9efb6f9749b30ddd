//! The benchmark: `cargo xtask bench`. `docs/performance.md` describes the method.

mod cases;
mod contenders;
mod jobs;
mod process;
mod report;
mod seed;

use std::{path::PathBuf, process::ExitCode};

use cases::Case;
use clap::Parser;
use contenders::{Contender, Entry, Stage};
use onefold::{Error, Result, tokio};

#[derive(Parser)]
struct Options {
    /// The rows to seed
    #[arg(long, default_value_t = 100_000)]
    rows: u32,
    /// Also run Onefold on this many rows, and compare
    #[arg(long, value_name = "ROWS")]
    large: Option<u32>,
    /// The times that each case is run on each contender
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// The length of one run
    #[arg(long, default_value_t = 4)]
    seconds: u32,
    /// Only these cases
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Only the contenders whose names contain one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Only the requests, or only the large jobs
    #[arg(long)]
    part: Option<Part>,
    /// The rows of the large jobs. A bulk write takes one in a hundred
    #[arg(long, default_value_t = 1_000_000)]
    job_rows: u32,
    /// The times that the import is run
    #[arg(long, default_value_t = 3)]
    job_rounds: usize,
    /// Where the peers are installed
    #[arg(long, default_value = "target/peers")]
    peers: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Requests,
    Jobs,
}

impl Options {
    fn wants(&self, entry: Entry) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| entry.name().to_lowercase().contains(&part.to_lowercase()))
    }
}

async fn run(options: Options) -> Result<()> {
    let stage = Stage::new(&options.peers)?;
    if options.part != Some(Part::Jobs) {
        requests(&stage, &options).await?;
    }
    if options.part != Some(Part::Requests) {
        jobs::run(&stage, options.job_rows, options.job_rounds, |entry| options.wants(entry)).await?;
    }
    Ok(())
}

async fn requests(stage: &Stage, options: &Options) -> Result<()> {
    let mut contenders: Vec<Contender> = Vec::new();
    for entry in contenders::entries(options.rows, options.large) {
        if options.wants(entry) {
            eprintln!("Starting {}", entry.name());
            contenders.push(stage.start(entry, entry.rows).await?);
        }
    }
    let mut results = Vec::new();
    for case in Case::ALL.into_iter().filter(|case| options.cases.is_empty() || options.cases.contains(case)) {
        let mut series: Vec<_> =
            contenders.iter().filter(|each| each.entry.has(case)).map(|each| (each, Vec::new())).collect();
        // Round 0 warms up. The contenders take turns, so that a slow minute of the machine hits them alike.
        for round in 0..=options.rounds {
            for (contender, runs) in &mut series {
                let run = case.run(contender, options.seconds)?;
                runs.extend((round > 0).then_some(run));
            }
        }
        eprintln!("Measured {case:?}");
        results.extend(series.into_iter().map(|(contender, runs)| report::Line { case, entry: contender.entry, runs }));
    }
    report::print(&results, &contenders);
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match std::env::var_os("ONEFOLD_TEST_DATABASE_URL").is_none() || options.rounds == 0 {
        true => {
            Err(Error::invalid("It needs a PostgreSQL server in ONEFOLD_TEST_DATABASE_URL, and at least one round."))
        }
        false => run(options).await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error:?}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
