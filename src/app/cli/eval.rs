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
    fn is_regression(&self) -> bool {
        !self.verdict.passed && self.baseline.as_ref().is_none_or(|baseline| baseline.passed)
    }
}

pub async fn eval(
    EvalOptions { dir, live, baseline, json }: EvalOptions,
    config: Option<&Path>,
) -> anyhow::Result<()> {
    let mut lines = Vec::new();
    for (name, case) in read_cases(&dir)? {
        let before = match &baseline {
            Some(file) => Some(play(&case, Some(file), live).await?),
            None => None,
        };
        lines.push(ReportLine {
            verdict: play(&case, config, live).await?,
            case: name,
            baseline: before,
        });
    }
    writeln!(stdout(), "{}", if json { serde_json::to_string(&lines)? } else { table(&lines) })?;
    let mut verdicts = lines.iter().flat_map(|line| line.baseline.iter().chain([&line.verdict]));
    if let Some(unplayed) = verdicts.find(|it| it.got_no_model) {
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
    ensure!(
        !cases.is_empty(),
        "{} holds no .toml file. `teamhand runs export ID` makes a case.",
        dir.display()
    );
    Ok(cases)
}

fn table(lines: &[ReportLine]) -> String {
    let width = lines.iter().map(|line| line.case.chars().count()).fold(5, usize::max);
    let row = |name: &str, cells: Vec<[String; 3]>| {
        let cells = cells
            .iter()
            .map(|[result, tokens, cost]| format!("   {result:<13} {tokens:>10} {cost:>9}"));
        format!("{name:<width$}{}", String::from_iter(cells))
    };
    let cells = |result: String, verdicts: &[&CaseVerdict]| {
        let dollars = verdicts.iter().filter_map(|it| it.dollars).reduce(|a, b| a + b);
        let tokens = grouped(verdicts.iter().map(|it| it.tokens.cast_signed()).sum());
        [result, tokens, dollars.map_or("-".into(), |it| format!("${it:.4}"))]
    };
    let baselines = Vec::from_iter(lines.iter().filter_map(|line| line.baseline.as_ref()));
    let sides =
        [("baseline", baselines), ("result", lines.iter().map(|line| &line.verdict).collect())];
    let sides = || sides.iter().filter(|(_, verdicts)| !verdicts.is_empty());

    let mut rows = vec![row(
        "case",
        sides().map(|(name, _)| [*name, "tokens", "cost"].map(Into::into)).collect(),
    )];
    for line in lines {
        let of = |verdict: &CaseVerdict| {
            cells(if verdict.passed { "pass" } else { "FAIL" }.into(), &[verdict])
        };
        rows.push(row(&line.case, line.baseline.iter().chain([&line.verdict]).map(of).collect()));
        rows.extend(
            line.verdict.faults.iter().map(|fault| format!("  - {}", printable_line(fault))),
        );
    }
    let totals = sides().map(|(_, verdicts)| {
        let passed = verdicts.iter().filter(|it| it.passed).count();
        cells(format!("{passed}/{} ({}%)", verdicts.len(), passed * 100 / verdicts.len()), verdicts)
    });
    rows.push(row("total", totals.collect()));
    rows.join("\n")
}
