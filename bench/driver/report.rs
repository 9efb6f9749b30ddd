//! Prints the medians and the ratios, as Markdown. A ratio is taken within each round.

use crate::{
    cases::{Case, Run},
    contenders::{Contender, Entry, Product},
};

pub struct Line {
    pub case: Case,
    pub entry: Entry,
    pub runs: Vec<Run>,
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    spread(figures)[1]
}

/// The least, the median and the most.
fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [0, figures.len() / 2, figures.len() - 1].map(|at| figures[at])
}

pub fn with_range(ratios: impl Iterator<Item = f64>) -> String {
    let [least, median, most] = spread(ratios);
    format!("{median:.2} ({least:.2}–{most:.2})")
}

impl Line {
    /// Onefold is compared with each peer on the same database, and on the large table with itself.
    fn is_measured_against(&self, other: &Line) -> bool {
        let is_alike =
            other.case == self.case && other.entry.on_postgres == self.entry.on_postgres && !other.entry.is_large;
        is_alike
            && self.entry.product == Product::Onefold
            && (other.entry.product == Product::Onefold) == self.entry.is_large
    }
}

pub fn print(lines: &[Line], contenders: &[Contender]) {
    println!("| Case | Contender | Requests a second | p99 (ms) | CPU (µs) | Ratio |\n|---|---|--:|--:|--:|---|");
    for line @ Line { case, entry, runs } in lines {
        let ratios = lines.iter().filter(|other| line.is_measured_against(other)).map(|other| {
            let rounds = runs.iter().zip(&other.runs).map(|(own, other)| own.per_second / other.per_second);
            format!("{} × {}", with_range(rounds), other.entry.name())
        });
        let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
        println!(
            "| {case:?} | {} | {:.0} | {:.1} | {:.0} | {} |",
            entry.name(),
            of(|run| run.per_second),
            of(|run| run.p99_ms),
            of(|run| run.cpu_us),
            ratios.collect::<Vec<_>>().join("; ")
        );
    }
    println!("\n| Contender | Idle (MB) | Most (MB) | Start to first answer (s) |\n|---|--:|--:|--:|");
    for Contender { entry, server, idle_megabytes, .. } in contenders {
        let most = server.megabytes("VmHWM").unwrap_or(f64::NAN);
        println!("| {} | {idle_megabytes:.0} | {most:.0} | {:.3} |", entry.name(), server.start.as_secs_f64());
    }
}
