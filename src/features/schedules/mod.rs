//! Reminders and recurring tasks: the `schedule` tool, `!schedules`, and the clock that fires them.

mod clock;
mod commands;
mod cron;
mod last_result;
mod moment;
mod silence;
mod storage;
mod tool;
mod words;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use jiff::{Timestamp, tz::TimeZone};
use teamhand_protocol::{Mention, PersonId, Place, Route};

use self::{commands::ScheduleCommand, cron::Recurrence};
pub use self::{
    commands::cancel_as_operator,
    moment::moment,
    storage::{all_schedules, schedules_of},
};
use crate::{
    domain::{ApprovedCall, ButtonValue, Limits, ScheduleId, TypedNames},
    engine::{
        commands::{Action, Command, Invocation, Response, SlashArgument, first_word},
        feature::{Feature, SessionState},
        jobs::{JobContext, POLL_INTERVAL, every},
        session::ActiveSession,
        tools::Tool,
    },
    store::{Store, Tx, erasure},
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
        _: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        Ok(Some(Box::new(last_result::LastResult)))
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
    /// None for a one-off.
    pub cron: Option<String>,
    pub zone: TimeZone,
    /// The URLs in the task that the person typed, as opposed to those that the model added.
    pub typed_urls: Vec<String>,
    /// Whom the person named. Its runs may notify those people.
    pub typed_names: TypedNames,
    /// The call that the person approved for each run.
    pub call: Option<ApprovedCall>,
    /// None while it is paused.
    pub due: Option<Timestamp>,
}

impl Schedule {
    /// The task as people read it, with names for its mentions.
    pub fn shown_task(&self) -> String {
        Mention::replace_all(&self.task, |mention| mention.plain())
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        Recurrence::parse(self.cron.as_ref()?).ok()?.next_after(time, &self.zone)
    }
}
