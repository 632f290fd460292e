//! The overview page for admins: the last 30 days, and the state of each connection.

use std::collections::BTreeMap;

use askama::Template;
use jiff::{Timestamp, ToSpan, civil::Date};
use teamhand_protocol::Platform;

use crate::{
    app::console::{
        Console,
        figures::{dollars, duration},
        frame::{Page, Ui},
        visitor::Admin,
    },
    domain::{DayTotals, label},
    engine::{budgets::grouped, runs},
};

const DAYS: i64 = 30;

struct Chart {
    title: String,
    headline: String,
    /// The highest bar's value, formatted.
    top: String,
    /// What the figure leaves out.
    warning: Option<String>,
    /// Each bar's offset from the left, its height out of 100, and its label.
    bars: Vec<(i64, i64, String)>,
}

struct Service {
    kind: String,
    name: String,
    /// `good`, `bad` or `open`.
    class: &'static str,
    state: String,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'o> {
    ui: &'o Ui,
    first_day: Date,
    last_day: Date,
    charts: Vec<Chart>,
    causes: Vec<(String, i64)>,
    services: Vec<Service>,
}

/// None unless a run was answered or has failed.
fn success_percent(day: &DayTotals) -> Option<i64> {
    let ended = day.answered + day.failed;
    (day.answered * 100 + ended / 2).checked_div(ended)
}

/// None if there were calls, and none of them had a price.
fn cost(day: &DayTotals) -> Option<i64> {
    (day.microdollars > 0 || day.unpriced_calls == 0).then_some(day.microdollars)
}

pub async fn overview(Admin(visitor): Admin) -> Page {
    let (console, ui) = (&visitor.console, &visitor.ui);
    let last_day = Timestamp::now().to_zoned_datetime(ui.zone.clone()).date();
    let first_day = last_day.saturating_sub((DAYS - 1).days());
    let since = first_day.to_zoned_datetime(ui.zone.clone())?.timestamp();
    let charts = charts(ui, first_day, &runs::days(&console.store, since).await?);
    let (causes, services) = (runs::causes(&console.store, since).await?, services(ui, console));
    visitor.page("overview", Overview { ui, first_day, last_day, charts, causes, services }).await
}

/// Builds the charts. The keys of `days` count days since `first_day`.
fn charts(ui: &Ui, first_day: Date, days: &BTreeMap<i64, DayTotals>) -> Vec<Chart> {
    let total = days.values().fold(DayTotals::default(), |sum, day| DayTotals {
        runs: sum.runs + day.runs,
        answered: sum.answered + day.answered,
        failed: sum.failed + day.failed,
        p95_ms: sum.p95_ms.max(day.p95_ms),
        tokens: sum.tokens + day.tokens,
        microdollars: sum.microdollars + day.microdollars,
        unpriced_calls: sum.unpriced_calls + day.unpriced_calls,
    });
    let chart = |key: &str,
                 value: fn(&DayTotals) -> Option<i64>,
                 format_value: fn(i64) -> String| {
        let top = days.values().filter_map(value).max();
        let bars = days.iter().filter_map(|(nth, day)| {
            let (date, value) = (first_day.saturating_add(nth.days()), value(day)?);
            let height = (value * 100 / top?.max(1)).max(1);
            Some(((*nth).min(DAYS - 1) * 10, height, format!("{date}: {}", format_value(value))))
        });
        Chart {
            title: ui.t(&format!("chart.{key}")),
            headline: value(&total).map_or("–".into(), format_value),
            top: top.map_or("–".into(), format_value),
            warning: None,
            bars: bars.collect(),
        }
    };
    let warning = (total.unpriced_calls > 0)
        .then(|| ui.about("overview.unpriced", grouped(total.unpriced_calls)));
    vec![
        chart("runs", |day| Some(day.runs), grouped),
        chart("success", success_percent, |percent| format!("{percent}%")),
        chart("failed", |day| Some(day.failed), grouped),
        chart("tokens", |day| Some(day.tokens), grouped),
        Chart { warning, ..chart("cost", cost, |micro| dollars(&Some(micro as f64 / 1e6))) },
        chart("latency", |day| (day.runs > 0).then_some(day.p95_ms), duration),
    ]
}

fn services(ui: &Ui, console: &Console) -> Vec<Service> {
    let service = |kind: &str, name: &str, state: Option<Result<(), String>>| {
        let (class, state) = match state {
            None => ("open", ui.t("health.untried")),
            Some(Ok(())) => ("good", ui.t("health.up")),
            Some(Err(why)) => ("bad", why),
        };
        Service { kind: ui.t(&format!("health.{kind}")), name: name.into(), class, state }
    };
    let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(ui.t(fault)) };
    let up = |is_up| require(is_up, "health.down");
    let health = &console.health;
    let platforms = health.adapters.iter().filter(|it| it.route() != Platform::Web.route());
    let platforms = platforms.map(|adapter| {
        let has_quota = !adapter.quotas().iter().any(|quota| quota.is_spent);
        let state = up(adapter.is_ready()).and(require(has_quota, "health.quota"));
        service("platform", adapter.route().as_str(), Some(state))
    });
    let models = health.models.iter().map(|name| {
        service(
            "model",
            name,
            console
                .store
                .metrics
                .latest_call(name)
                .map(|it| it.map_err(|class| ui.word("cause", &label(class)))),
        )
    });
    let servers = health.servers.states().map(|(name, is_up)| service("mcp", name, is_up.map(up)));
    platforms.chain(models).chain(servers).collect()
}
