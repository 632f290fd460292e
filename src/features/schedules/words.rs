//! Puts a cron pattern into words, such as "weekdays at 09:00, Berlin time", so that people can
//! check what they approve. A pattern that has no short wording is shown as it is.

use itertools::Itertools;
use jiff::tz::TimeZone;
use rust_i18n::t;

use crate::{
    domain::{Watch, WatchEvent},
    engine::budgets::grouped,
};

const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MAX_TIMES: usize = 4;

pub fn in_words(pattern: &str, zone: &TimeZone) -> String {
    let city = zone.iana_name().and_then(|name| name.rsplit('/').next()).unwrap_or("UTC");
    let when = worded(&pattern.to_lowercase()).unwrap_or_else(|| format!("cron {pattern}"));
    t!("recurrence.in_zone", when = when, city = city.replace('_', " ")).into()
}

fn worded(pattern: &str) -> Option<String> {
    let (minute, hour, day, "*", weekday) = pattern.split_whitespace().collect_tuple()? else {
        return None;
    };
    let comma = t!("recurrence.comma");
    let days = match (day, weekday) {
        ("*", "*") => t!("recurrence.every_day"),
        ("*", weekdays) => {
            match &numbers(weekdays, 7)?.into_iter().map(|it| it % 7).sorted().dedup().collect_vec()
                [..]
            {
                [1, 2, 3, 4, 5] => t!("recurrence.weekdays"),
                [0, 6] => t!("recurrence.weekends"),
                days => {
                    let from_monday = days.iter().sorted_by_key(|day| (**day + 6) % 7);
                    let mut names = from_monday
                        .map(|day| t!(format!("recurrence.{}", DAYS[*day])).into_owned());
                    t!("recurrence.every", days = names.join(&comma))
                }
            }
        }
        ("l", "*") => t!("recurrence.last_day"),
        (days, "*") => t!("recurrence.of_month", days = numbers(days, 31)?.iter().join(&comma)),
        _ => return None,
    };
    Some(
        match (minute.strip_prefix("*/"), hour) {
            (Some(step @ ("5" | "10" | "15" | "20" | "30")), "*") => {
                t!("recurrence.minutes", days = days, step = step)
            }
            (None, "*") => t!(
                "recurrence.hourly",
                days = days,
                minute = format!("{:02}", minute.parse::<u8>().ok()?)
            ),
            _ => {
                let times = numbers(hour, 23)?.into_iter().cartesian_product(numbers(minute, 59)?);
                let times =
                    times.map(|(hour, minute)| format!("{hour:02}:{minute:02}")).collect_vec();
                (times.len() <= MAX_TIMES)
                    .then(|| t!("recurrence.at", days = days, times = times.join(&comma)))?
            }
        }
        .into(),
    )
}

/// The values of a field that is a list of numbers, weekdays' names and rising ranges, in order.
fn numbers(field: &str, max: usize) -> Option<Vec<usize>> {
    let number = |it: &str| it.parse().ok().or_else(|| DAYS.iter().position(|day| *day == it));
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(number(first)?..=number(last)?).filter(|it| !it.is_empty() && *it.end() <= max)
    };
    let ranges: Option<Vec<_>> = field.split(',').map(range).collect();
    Some(ranges?.into_iter().flatten().sorted().dedup().collect())
}

/// A watch's tools, rate and budget.
pub fn limits_in_words(Watch { runs_per_hour, limits, .. }: &Watch) -> String {
    let tools = limits
        .tools
        .as_ref()
        .map_or(t!("watches.default_tools"), |names| t!("watches.tools", names = names.join(", ")));
    let tokens = grouped(limits.tokens_per_day.get().try_into().unwrap_or(i64::MAX));
    format!("{tools}\n{}", t!("watches.limits", runs = runs_per_hour, tokens = tokens))
}

/// A watch's rule, as in "when a bot posts a message with “disk”".
pub fn watch_in_words(Watch { on, contains, .. }: &Watch) -> String {
    let with = contains.as_ref().map(|text| t!("watches.with", text = text)).unwrap_or_default();
    match on {
        WatchEvent::Message => t!("watches.on_message", with = with),
        WatchEvent::BotMessage => t!("watches.on_bot_message", with = with),
        WatchEvent::Reaction { emoji } => t!("watches.on_reaction", with = with, emoji = emoji),
        WatchEvent::Unanswered { minutes } => {
            t!("watches.on_unanswered", with = with, minutes = minutes)
        }
    }
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_patterns_get_words_and_the_rest_stay_as_they_are() {
        let zone = TimeZone::get("America/New_York").unwrap();
        for (pattern, words) in [
            ("0 9 * * 1-5", "weekdays at 09:00"),
            ("0 9 * * MON-FRI", "weekdays at 09:00"),
            ("30 17,8 * * *", "every day at 08:30, 17:30"),
            ("0 10 * * 6-7", "weekends at 10:00"),
            ("0 10 * * sun,wed", "every Wednesday, Sunday at 10:00"),
            ("0 7 1,15 * *", "day 1, 15 of each month at 07:00"),
            ("0 18 L * *", "the last day of each month at 18:00"),
            ("5 * * * *", "every day, each hour at :05"),
            ("*/15 * * * 1-5", "weekdays, every 15 minutes"),
            ("*/25 * * * *", "cron */25 * * * *"),
            ("0 9-17 * * *", "cron 0 9-17 * * *"),
            ("0 9 1 * 1", "cron 0 9 1 * 1"),
            ("0 9 * * 5-1", "cron 0 9 * * 5-1"),
            ("0 9 * * 1#2", "cron 0 9 * * 1#2"),
            ("0 9 29 2 *", "cron 0 9 29 2 *"),
            ("@daily", "cron @daily"),
        ] {
            assert_eq!(in_words(pattern, &zone), format!("{words}, New York time"));
        }
    }
}
