//! `teamhand usage`: prints what was spent on models.

use std::io::{Write, stdout};

use anyhow::{Context, ensure};
use clap::Args;
use jiff::civil::Date;

use crate::{
    app::{audit_export::day_range, config::Settings},
    domain::Budget,
    engine::budgets::{self, Grouping, UsageLine, grouped},
};

#[derive(Args)]
pub struct UsageOptions {
    #[arg(long, value_enum, default_value = "person")]
    by: Grouping,
    /// The first day, as in 2026-03-01 [default: the first of this month]
    #[arg(long, value_name = "DAY")]
    since: Option<Date>,
    /// The last day [default: today]
    #[arg(long, value_name = "DAY")]
    until: Option<Date>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub async fn run(options: UsageOptions, settings: &Settings) -> anyhow::Result<()> {
    let UsageOptions { by, since, until, json } = options;
    let (store, budgets) = (settings.open_store().await?, settings.budgets());
    let now = budgets.now();
    let until = until.unwrap_or(now.date());
    let since = since.unwrap_or(until.first_of_month());
    ensure!(since <= until, "--since is {since}, which is after the last day, {until}.");
    let (from, to) = day_range(Some(since), Some(until), now.time_zone());
    let (from, to) = from.zip(to).context("--since or --until is out of range.")?;
    let lines = budgets::usage(&store, by, from.as_millisecond(), to.as_millisecond()).await?;
    let team = budgets::spent_by_team(&mut store.begin().await?, &budgets).await?;
    store.close().await;

    let mut out = stdout();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&lines)?)?);
    }
    let sum = |of: fn(&UsageLine) -> i64| lines.iter().map(of).sum();
    let total = UsageLine {
        name: "total".into(),
        calls: sum(|line| line.calls),
        input: sum(|line| line.input),
        cache_read: sum(|line| line.cache_read),
        output: sum(|line| line.output),
        tokens: sum(|line| line.tokens),
        dollars: lines.iter().filter_map(|line| line.dollars).reduce(|a, b| a + b),
    };
    let period = format!("{since} to {until}");
    let width = lines.iter().map(|line| line.name.chars().count()).fold(period.len(), usize::max);
    let mut print = |name: &str, cells: [String; 6]| {
        let cells = String::from_iter(cells.map(|cell| format!(" {cell:>14}")));
        writeln!(out, "{name:<width$}{cells}")
    };
    let headings = ["calls", "input", "of it cached", "output", "counted", "cost"];
    print(&period, headings.map(Into::into))?;
    for line in lines.iter().chain([&total]) {
        let [calls, input, cached, output, tokens] =
            [line.calls, line.input, line.cache_read, line.output, line.tokens].map(grouped);
        let cost = line.dollars.map_or("unknown".into(), |dollars| format!("${dollars:.4}"));
        print(&line.name, [calls, input, cached, output, tokens, cost])?;
    }
    if budgets.has(Budget::Month) {
        writeln!(out, "\n{}", budgets.status_line(Budget::Month, team))?;
    }
    Ok(())
}
