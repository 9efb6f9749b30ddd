//! Prints the medians and the ratios, as Markdown.

use crate::{
    cases::{Case, Run},
    contenders::{Contender, Entry, Product},
};

pub struct Line {
    case: Case,
    entry: Entry,
    median: Run,
    /// The least and the most requests a second.
    range: [f64; 2],
}

impl Line {
    pub fn of(case: Case, entry: Entry, mut runs: Vec<Run>) -> Self {
        runs.sort_by(|a, b| a.per_second.total_cmp(&b.per_second));
        Self {
            case,
            entry,
            range: [runs[0].per_second, runs[runs.len() - 1].per_second],
            median: runs.swap_remove(runs.len() / 2),
        }
    }

    /// Onefold is compared with the peer on the same database, and on the large table with itself.
    fn is_measured_against(&self, other: &Line) -> bool {
        let is_alike =
            other.case == self.case && other.entry.on_postgres == self.entry.on_postgres && !other.entry.is_large;
        is_alike
            && self.entry.product == Product::Onefold
            && (other.entry.product == Product::Onefold) == self.entry.is_large
    }
}

pub fn print(lines: &[Line], contenders: &[Contender]) {
    println!(
        "| Case | Contender | Requests a second | Range | p99 (ms) | CPU (µs) | Ratio |\n|---|---|--:|--:|--:|--:|---|"
    );
    for line @ Line { case, entry, median: Run { per_second, p99_ms, cpu_us }, range: [least, most] } in lines {
        let other = lines.iter().find(|other| line.is_measured_against(other));
        let ratio = other
            .map(|other| format!("{:.2} × {}", per_second / other.median.per_second, other.entry.name()))
            .unwrap_or_default();
        println!(
            "| {case:?} | {} | {per_second:.0} | {least:.0}–{most:.0} | {p99_ms:.1} | {cpu_us:.0} | {ratio} |",
            entry.name()
        );
    }
    println!("\n| Contender | Idle (MB) | Most (MB) | Start to first answer (s) |\n|---|--:|--:|--:|");
    for Contender { entry, server, idle_megabytes, .. } in contenders {
        let most = server.megabytes("VmHWM").unwrap_or(f64::NAN);
        println!("| {} | {idle_megabytes:.0} | {most:.0} | {:.3} |", entry.name(), server.start.as_secs_f64());
    }
}
