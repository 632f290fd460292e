//! Reminders and recurring tasks: the `schedule` tool, `!schedules`, and the clock that fires them.
//! Watches are stored, listed and managed with them.

mod clock;
mod commands;
mod cron;
mod last_result;
mod listing;
mod manage;
mod moment;
mod silence;
pub mod storage;
mod tool;
mod words;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use jiff::{Timestamp, tz::TimeZone};
use rust_i18n::t;
use teamhand_protocol::{Mention, PersonId, Place, RoomKind, Route};
use teamhand_text::one_line;

use self::{commands::ScheduleCommand, cron::Recurrence};
pub use self::{
    listing::{Listed, visible_to},
    manage::{Change, change, pause_and_notify},
    moment::moment,
    tool::{cancel, check_count, list, typed_urls},
    words::{limits_in_words, watch_in_words},
};
use crate::{
    domain::{
        ApprovedCall, ButtonValue, Limits, ScheduleId, ScheduledRun, Trigger, TypedNames, Watch,
    },
    engine::{
        commands::{Action, Command, Invocation, Response, SlashArgument, first_word},
        deactivation::owners_in,
        feature::{Feature, SessionState},
        jobs::{JobContext, POLL_INTERVAL, every},
        session::ActiveSession,
        tools::Tool,
    },
    store::{Store, Tx, erasure},
    text::{inline_code, local_time},
};

/// The schedules feature. Holds the operator's limits on schedules.
pub struct SchedulesFeature(pub Arc<Limits>);

#[async_trait]
impl Feature for SchedulesFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(&self.0), silence::tool()]
    }

    fn commands(&self) -> Vec<Command> {
        let schedules = |typed: &Invocation<'_>| {
            let (verb, id) = first_word(typed.arguments);
            Response::act(ScheduleCommand::of(verb, id, None))
        };
        vec![Command::new("schedules", schedules).in_help().with_slash(SlashArgument::Optional)]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Schedule { verb, id, list }, None) = (value, form) else { return None };
        Some(Box::new(ScheduleCommand::of(verb, id.as_str(), Some(list))))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok(session.gate.caller.watch().is_none().then(|| Box::new(last_result::LastResult) as _))
    }

    /// A terminal then shows what it has missed before its prompt.
    async fn start(&self, store: &Store, routes: &[Route]) -> anyhow::Result<()> {
        clock::tick(store, routes).await
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        vec![every(POLL_INTERVAL, "fire schedules", async || {
            clock::tick(context.store, context.routes).await.map(|()| false)
        })]
    }

    async fn holders(&self, store: &Store) -> anyhow::Result<Vec<PersonId>> {
        owners_in(store, "SELECT DISTINCT owner FROM schedules").await
    }

    async fn revoke(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        manage::revoke(tx, person).await
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM schedules WHERE owner = $1"], person).await
    }
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub id: ScheduleId,
    pub owner: PersonId,
    /// Where its results go.
    pub place: Place,
    pub task: String,
    /// None for a one-off and for a watch.
    pub cron: Option<String>,
    pub zone: TimeZone,
    /// The URLs in the task that the person typed, as opposed to those that the model added.
    pub typed_urls: Vec<String>,
    /// Whom the person named. Its runs may notify those people.
    pub typed_names: TypedNames,
    /// The call that the person approved for each run.
    pub call: Option<ApprovedCall>,
    /// None while it is paused, and for a watch.
    pub due: Option<Timestamp>,
    pub watch: Option<Watch>,
    /// When the watch was last switched on. None while it is paused.
    pub watching_since: Option<Timestamp>,
}

impl Schedule {
    /// The task as people read it, with names for its mentions.
    pub fn shown_task(&self) -> String {
        Mention::replace_all(&self.task, |mention| mention.plain())
    }

    pub fn is_paused(&self) -> bool {
        self.due.is_none() && self.watching_since.is_none()
    }

    fn is_one_off(&self) -> bool {
        self.cron.is_none() && self.watch.is_none()
    }

    /// Whether a room's owners may see and manage it. They do not for a DM or a private thread.
    pub fn is_of_room(&self) -> bool {
        matches!(self.place.kind, RoomKind::Group | RoomKind::Shared)
    }

    pub fn trigger(&self) -> Trigger {
        match (&self.watch, &self.cron) {
            (Some(_), _) => Trigger::Watch(self.id.clone()),
            (None, Some(_)) => Trigger::Recurring(self.id.clone()),
            (None, None) => Trigger::Once(self.id.clone()),
        }
    }

    /// Its run for that time.
    pub fn run(&self, due: Timestamp) -> ScheduledRun {
        let Self { task, typed_urls, typed_names, call, .. } = self.clone();
        ScheduledRun {
            typed_urls,
            typed_names,
            call,
            ..ScheduledRun::new(self.trigger(), task, due, local_time(due, &self.zone))
        }
    }

    /// Its code, its next time or state, and its rule.
    pub fn facts(&self) -> Vec<String> {
        self.facts_with(|due| local_time(due, &self.zone))
    }

    fn facts_with(&self, show_time: impl Fn(Timestamp) -> String) -> Vec<String> {
        let state = match self.due {
            Some(due) => show_time(due),
            None => {
                t!(if self.is_paused() { "schedules.is_paused" } else { "watches.is_on" }).into()
            }
        };
        [state].into_iter().chain(self.rule_in_words()).collect()
    }

    /// The start of its task, as Markdown that names it in a notice.
    fn quoted_task(&self) -> String {
        inline_code(&one_line(&self.shown_task(), 100))
    }

    /// What starts its runs, in words. None for a one-off.
    pub fn rule_in_words(&self) -> Option<String> {
        self.watch
            .as_ref()
            .map(watch_in_words)
            .or_else(|| Some(words::in_words(self.cron.as_ref()?, &self.zone)))
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        Recurrence::parse(self.cron.as_ref()?).ok()?.next_after(time, &self.zone)
    }
}
