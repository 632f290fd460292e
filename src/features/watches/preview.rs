//! Says what a watch would have fired on in the last week, and about what that would have cost. It
//! reads the room's history from the platform, and calls no model.

use jiff::{Timestamp, tz::TimeZone};
use rust_i18n::t;
use teamhand_protocol::{Adapter, Bound, History, HistoryRange, PastMessage, Place};
use teamhand_text::one_line;

use super::{
    rule,
    storms::{JOIN_WINDOW_MS, Wording},
};
use crate::{
    domain::{Watch, WatchEvent, canonical_emoji},
    engine::budgets::Amount,
    store::{DAY_MS, Sql, Store},
    text::{local_time, plain_mentions},
};

const MAX_PAGES: usize = 5;
const MAX_EXAMPLES: usize = 3;
/// Assumed for a run until the team has had some.
const USUAL_RUN_TOKENS: i64 = 20_000;

pub async fn preview(
    store: &Store,
    adapter: &dyn Adapter,
    (place, zone): (&Place, &TimeZone),
    watch: &Watch,
) -> anyhow::Result<String> {
    let (messages, is_whole) = match last_week(adapter, place).await {
        Ok(found) => found,
        Err(_) => return Ok(t!("watches.preview.unreadable").into()),
    };
    let matching = Vec::from_iter(messages.iter().filter(|it| would_match(watch, it)));
    let firsts = would_start_runs(watch, &matching);
    let period = if is_whole {
        t!("watches.preview.week")
    } else {
        t!("watches.preview.latest", count = messages.len())
    };
    if firsts.is_empty() {
        return Ok(t!("watches.preview.nothing", period = period).into());
    }
    let mut lines = vec![
        t!(
            "watches.preview.found",
            period = period,
            messages = matching.len(),
            runs = firsts.len()
        )
        .into_owned(),
    ];
    for PastMessage { at, markdown, .. } in firsts.iter().rev().take(MAX_EXAMPLES) {
        let at = local_time(Timestamp::from_millisecond(*at)?, zone);
        lines.push(format!("  {at}: {}", one_line(&plain_mentions(markdown), 100)));
    }
    let (each, runs) = (cost_of_a_run(store).await?, i64::try_from(firsts.len())?);
    let cost = Amount { tokens: each.tokens * runs, microdollars: each.microdollars * runs };
    lines.push(t!("watches.preview.cost", cost = cost.describe()).into());
    Ok(lines.join("\n"))
}

/// The messages at the top of the room, oldest first, and whether they reach a week back.
async fn last_week(
    adapter: &dyn Adapter,
    place: &Place,
) -> anyhow::Result<(Vec<PastMessage>, bool)> {
    let after = Some(Bound::Time(Timestamp::now().as_millisecond() - 7 * DAY_MS));
    let (mut all, mut before) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let range = HistoryRange {
            place,
            after,
            before: before.as_ref().map(Bound::Message),
            limit: History::MAX_MESSAGES,
            in_background: false,
        };
        let History { messages, older, .. } = adapter.history(range).await?;
        all.splice(..0, messages);
        before = older;
        if before.is_none() {
            break;
        }
    }
    Ok((all, before.is_none()))
}

fn would_match(watch: &Watch, PastMessage { markdown, details, is_own, .. }: &PastMessage) -> bool {
    match &watch.on {
        WatchEvent::Reaction { emoji } => {
            rule::has_required_text(watch, markdown)
                && details.reactions.iter().any(|(it, _)| canonical_emoji(it) == *emoji)
        }
        WatchEvent::Unanswered { .. } if details.thread.is_some() => false,
        _ => !is_own && rule::matches(watch, markdown, details.author.is_none()),
    }
}

/// Leaves out the messages that would have joined an earlier one's run.
fn would_start_runs<'m>(watch: &Watch, matching: &[&'m PastMessage]) -> Vec<&'m PastMessage> {
    let joins = watch.on == WatchEvent::BotMessage;
    let mut firsts: Vec<(&PastMessage, Wording)> = Vec::new();
    for message in matching {
        let wording = Wording::of(&message.author, &message.markdown);
        let mut recent =
            firsts.iter().rev().take_while(|(first, _)| message.at - first.at < JOIN_WINDOW_MS);
        if !joins
            || !recent.any(|(first, earlier)| earlier.is_like(&wording, message.at - first.at))
        {
            firsts.push((message, wording));
        }
    }
    firsts.into_iter().map(|(first, _)| first).collect()
}

/// The mean of the team's latest runs.
async fn cost_of_a_run(store: &Store) -> anyhow::Result<Amount> {
    let select = Sql::read("SELECT COUNT(DISTINCT run_id) AS runs, CAST(SUM(input - cache_read + cache_read / 10 + output) AS BIGINT) AS tokens,
        CAST(SUM(microdollars) AS BIGINT) AS microdollars FROM (SELECT * FROM usage WHERE run_id IS NOT NULL ORDER BY id DESC LIMIT 2000) AS latest");
    let usual = Amount { tokens: USUAL_RUN_TOKENS, microdollars: 0 };
    let Some(row) = select.lengthy().row(store.on()).await? else { return Ok(usual) };
    let (runs, sum) =
        (row.int("runs")?, |column| row.maybe_int(column).map(Option::unwrap_or_default));
    Ok(if runs < 10 {
        usual
    } else {
        Amount { tokens: sum("tokens")? / runs, microdollars: sum("microdollars")? / runs }
    })
}
