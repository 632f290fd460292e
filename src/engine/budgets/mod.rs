//! The caps on model tokens and cost, per person per day and per team per month: their arithmetic,
//! and the text of their warnings and reports. The submodules store the spending.

mod caps;
mod ledger;
mod spending;

use std::{num::NonZeroU64, ops::Add};

use jiff::{Timestamp, ToSpan, ZonedDateTime, tz::TimeZone};
use parking_lot::Mutex;
use rust_i18n::t;
use teamhand_llm::{AssistantMessage, ConfiguredModel, Endpoint, Usage};
use teamhand_protocol::PersonId;

pub use self::{
    caps::{DailyCap, charge_caps, spent_cap},
    ledger::{Grouping, Spend, UsageLine, spend, usage},
    spending::{ReservationHolder, end_reservation, reserve, spent_by_team, usage_report_for},
};
use crate::{
    domain::{Budget, Limits, label},
    text::tokens,
};

/// No call comes near this, and sums of it stay within the store's integers.
const MAX_AMOUNT: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// Cached input counts a tenth.
    pub tokens: i64,
    pub microdollars: i64,
}

impl Amount {
    pub fn of(usage: &Usage) -> Self {
        let microdollars = (usage.cost.unwrap_or_default() * 1e6).round() as i64;
        Self {
            tokens: usage.budget_tokens().try_into().unwrap_or(i64::MAX).min(MAX_AMOUNT),
            microdollars: microdollars.clamp(0, MAX_AMOUNT),
        }
    }

    /// The most that a call can cost. `input` may be only our estimate, so it gets a margin.
    pub fn at_most(endpoint: &Endpoint, input: u64) -> Self {
        Self::of(&priced(endpoint, input.saturating_add(input / 4), endpoint.max_output_tokens))
    }

    fn dollars(self) -> String {
        format!("${:.2}", self.microdollars as f64 / 1e6)
    }

    pub fn describe(self) -> String {
        let tokens = t!("budget.tokens", count = grouped(self.tokens));
        if self.microdollars > 0 { format!("{tokens} ({})", self.dollars()) } else { tokens.into() }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            microdollars: self.microdollars + other.microdollars,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReserveOutcome {
    Reserved,
    /// Calls that are under way may use up what is left. Ask again.
    Contended,
    Spent(Budget),
}

pub struct Budgets {
    /// The caps, which are zero where there is none.
    day: Amount,
    month: Amount,
    zone: TimeZone,
    /// Who is warned of the team's budget.
    admins: Mutex<Vec<PersonId>>,
}

impl Budgets {
    pub fn new(limits: &Limits, admins: &[PersonId]) -> Self {
        let cap = |tokens: Option<NonZeroU64>, dollars: Option<f64>| Amount {
            tokens: tokens.map_or(0, |it| it.get().try_into().unwrap_or(i64::MAX)),
            microdollars: dollars.map_or(0, |it| (it * 1e6).ceil() as i64),
        };

        Self {
            day: cap(Some(limits.tokens_per_day), limits.dollars_per_day),
            month: cap(limits.tokens_per_month, limits.dollars_per_month),
            zone: limits.budget_time_zone.clone(),
            admins: admins.to_vec().into(),
        }
    }

    /// Replaces the admins, whose groups' members can change.
    pub fn warn(&self, admins: Vec<PersonId>) {
        *self.admins.lock() = admins;
    }

    fn cap(&self, budget: Budget) -> Amount {
        match budget {
            Budget::Day => self.day,
            Budget::Month => self.month,
            // Each has its own [`DailyCap`].
            Budget::Room | Budget::Watch => Amount::default(),
        }
    }

    pub fn has(&self, budget: Budget) -> bool {
        self.cap(budget) != Amount::default()
    }

    pub fn counts_money(&self) -> bool {
        self.day.microdollars > 0 || self.month.microdollars > 0
    }

    /// The share of a budget that an amount uses: of its tokens or its money, whichever is more.
    fn share(&self, budget: Budget, of: Amount) -> f64 {
        let cap = self.cap(budget);
        let pairs = [(of.tokens, cap.tokens), (of.microdollars, cap.microdollars)].into_iter();
        let capped = pairs.filter(|(_, cap)| *cap > 0);
        capped.map(|(used, cap)| used as f64 / cap as f64).fold(0.0, f64::max)
    }

    /// A call may start while anything is left after other calls' reservations, so the total stays
    /// within one call of the cap.
    fn verdict(&self, budget: Budget, spent: Amount, reserved: Amount) -> ReserveOutcome {
        match (self.share(budget, spent), self.share(budget, spent + reserved)) {
            (1.0.., _) => ReserveOutcome::Spent(budget),
            (_, 1.0..) => ReserveOutcome::Contended,
            _ => ReserveOutcome::Reserved,
        }
    }

    pub fn now(&self) -> ZonedDateTime {
        Timestamp::now().to_zoned_datetime(self.zone.clone())
    }

    /// The budget's current period, as in `2026-03-31`, or `2026-03`.
    fn period(&self, budget: Budget) -> String {
        self.now().strftime(if budget != Budget::Month { "%F" } else { "%Y-%m" }).to_string()
    }

    fn reset_notice(&self, budget: Budget) -> String {
        let now = self.now();
        let last_day =
            if budget != Budget::Month { now.date() } else { now.date().last_of_month() };
        let first_day = last_day.saturating_add(1.day());
        let reset = first_day.to_zoned_datetime(self.zone.clone()).unwrap_or(now.clone());
        let minutes = now.duration_until(&reset).as_mins() + 1;
        let wait = match minutes / 60 {
            hours @ ..48 => t!("budget.in_hours", hours = hours, minutes = minutes % 60),
            hours => t!("budget.in_days", days = hours / 24),
        };
        t!("budget.resets", time = reset.strftime("%F %H:%M %Q"), wait = wait).into()
    }

    fn describe_cap(&self, budget: Budget) -> String {
        let cap = self.cap(budget);
        let tokens =
            (cap.tokens > 0).then(|| t!("budget.tokens", count = grouped(cap.tokens)).into());
        let dollars = (cap.microdollars > 0).then(|| cap.dollars());
        Vec::from_iter(tokens.into_iter().chain(dollars)).join(" / ")
    }

    pub fn status_line(&self, budget: Budget, spent: Amount) -> String {
        let key = if budget == Budget::Day { "budget.day" } else { "budget.month" };
        let percent = (self.share(budget, spent) * 100.0).floor();
        let used =
            t!(key, used = spent.describe(), percent = percent, cap = self.describe_cap(budget));
        format!("{used} {}", self.reset_notice(budget))
    }

    /// Says that a budget is spent, and when it resets.
    pub fn spent_notice(&self, budget: Budget) -> String {
        let key = format!("budget.{}_spent", label(budget));
        format!("{} {}", t!(key, cap = self.describe_cap(budget)), self.reset_notice(budget))
    }
}

/// Formats a number with commas between the thousands.
pub fn grouped(number: i64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}

/// Estimates the usage of a call to a server that reports none, so that budgets hold there too.
pub fn estimate_usage(candidate: &ConfiguredModel, input: u64, reply: &AssistantMessage) -> Usage {
    let arguments = reply.calls.iter().map(|call| tokens::in_text(&call.arguments));
    priced(&candidate.endpoint, input, tokens::in_text(&reply.text) + arguments.sum::<u64>())
}

fn priced(endpoint: &Endpoint, input: u64, output: u64) -> Usage {
    let usage = Usage { input, output, ..Usage::default() };
    Usage { cost: endpoint.price.map(|price| price.cost(&usage)), ..usage }
}
