//! `teamhand eval`: replays evaluation cases from TOML files, and prints which of them pass. With
//! `--live` it calls the configured model.

use std::{
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde::Serialize;

use crate::{
    app::eval::{Case, CaseVerdict, play},
    engine::budgets::grouped,
    text::{counted, printable_line},
};

#[derive(Args)]
pub struct EvalOptions {
    /// A folder of cases, or one case
    dir: PathBuf,
    /// Ask the configured model, in place of each case's recorded replies
    #[arg(long)]
    live: bool,
    /// Also play them under this configuration, and fail only on what passes there and not here
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct ReportLine {
    case: String,
    #[serde(flatten)]
    verdict: CaseVerdict,
    baseline: Option<CaseVerdict>,
}

impl ReportLine {
    /// The verdict under the baseline, if there is one, and then under this configuration.
    fn verdicts(&self) -> impl Iterator<Item = &CaseVerdict> {
        self.baseline.iter().chain([&self.verdict])
    }

    fn is_regression(&self) -> bool {
        !self.verdict.passed && self.baseline.as_ref().is_none_or(|baseline| baseline.passed)
    }
}

pub async fn run(options: EvalOptions, config: Option<&Path>) -> anyhow::Result<()> {
    let EvalOptions { dir, live, baseline, json } = options;
    let mut lines = Vec::new();
    for (name, case) in read_cases(&dir)? {
        let before = match &baseline {
            Some(file) => Some(play(&case, Some(file), live).await?),
            None => None,
        };
        let verdict = play(&case, config, live).await?;
        lines.push(ReportLine { case: name, verdict, baseline: before });
    }
    writeln!(stdout(), "{}", if json { serde_json::to_string(&lines)? } else { table(&lines) })?;
    if let Some(unplayed) = lines.iter().flat_map(ReportLine::verdicts).find(|it| it.got_no_model) {
        let faults = printable_line(&unplayed.faults.join("; "));
        bail!("a model did not answer ({faults}). `teamhand doctor` says more.");
    }
    let count = lines.iter().filter(|line| line.is_regression()).count();
    let what =
        if baseline.is_some() { "passed under the baseline and failed here" } else { "failed" };
    ensure!(count == 0, "{count} of {} {what}.", counted(lines.len(), "case"));
    Ok(())
}

/// Reads all the cases before any is played, since a live model costs money.
fn read_cases(dir: &Path) -> anyhow::Result<Vec<(String, Case)>> {
    let mut cases = Vec::new();
    for entry in walkdir::WalkDir::new(dir).sort_by_file_name() {
        let file = entry.with_context(|| format!("cannot read {}", dir.display()))?.into_path();
        if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            let name =
                file.strip_prefix(dir).ok().filter(|it| it.file_name().is_some()).unwrap_or(&file);
            cases.push((name.with_extension("").display().to_string(), Case::read(&file)?));
        }
    }
    let dir = dir.display();
    ensure!(
        !cases.is_empty(),
        "{dir} holds no .toml file. `teamhand runs export ID` makes a case."
    );
    Ok(cases)
}

/// Lays the report out, with three columns for any baseline and three for the result.
fn table(lines: &[ReportLine]) -> String {
    let width = lines.iter().map(|line| line.case.chars().count()).fold(5, usize::max);
    let columns =
        |result: &str, tokens: &str, cost: &str| format!("   {result:<13} {tokens:>10} {cost:>9}");
    let summary = |result: &str, verdicts: &[&CaseVerdict]| {
        let dollars = verdicts.iter().filter_map(|it| it.dollars).reduce(|a, b| a + b);
        let tokens = grouped(verdicts.iter().map(|it| it.tokens.cast_signed()).sum());
        columns(result, &tokens, &dollars.map_or("-".into(), |it| format!("${it:.4}")))
    };
    let (mut head, mut total) = (format!("{:width$}", "case"), format!("{:width$}", "total"));
    let baselines = Vec::from_iter(lines.iter().filter_map(|line| line.baseline.as_ref()));
    let results = Vec::from_iter(lines.iter().map(|line| &line.verdict));
    for (name, verdicts) in [("baseline", baselines), ("result", results)] {
        let (passed, all) = (verdicts.iter().filter(|it| it.passed).count(), verdicts.len());
        if let Some(percent) = (passed * 100).checked_div(all) {
            head += &columns(name, "tokens", "cost");
            total += &summary(&format!("{passed}/{all} ({percent}%)"), &verdicts);
        }
    }
    let mut rows = vec![head];
    for line in lines {
        let cells =
            line.verdicts().map(|it| summary(if it.passed { "pass" } else { "FAIL" }, &[it]));
        rows.push(format!("{:width$}{}", line.case, String::from_iter(cells)));
        rows.extend(line.verdict.faults.iter().map(|it| format!("  - {}", printable_line(it))));
    }
    rows.push(total);
    rows.join("\n")
}
