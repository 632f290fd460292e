//! Reaching colleagues: `tell`, `ask_people`, the replies to a question, and `!mute`.
//!
//! Each call is one [`ColleagueMessage`](message::ColleagueMessage) in the store. The call waits
//! until that is delivered or, for a question, answered.

mod cards;
mod held;
mod lifecycle;
mod message;
mod mutes;
mod recipients;
mod replies;
mod report;
mod revised_replies;
mod storage;
mod tools;
mod typed_replies;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_protocol::{Adapter, PersonId};

use self::{
    held::Deliver,
    lifecycle::StopWaiting,
    mutes::SetMuted,
    replies::{Reply, Respond},
};
use crate::{
    domain::{ButtonValue, Limits, WaitId},
    engine::{
        commands::{Action, Command, Invocation, Response},
        feature::{Feature, RoomEvent},
        jobs::{JobContext, POLL_INTERVAL, every},
        tools::Tool,
    },
    store::{Cutoffs, Store, Tx, erasure, retention},
};

/// The colleagues feature. Holds the operator's limits on what one person may send.
pub struct ColleaguesFeature(pub Arc<Limits>);

#[async_trait]
impl Feature for ColleaguesFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tools::tell(&self.0), tools::ask_people(&self.0)]
    }

    fn commands(&self) -> Vec<Command> {
        let respond = |code, reply| Response::act(Respond { question: WaitId::new(code), reply });
        vec![
            Command::new("mute", |_| Response::act(SetMuted(true))).in_help(),
            Command::new("unmute", |_| Response::act(SetMuted(false))),
            Command::new("reply", move |typed| {
                let (code, text) = typed.code();
                let is_bare = text.is_empty() && typed.message.files.is_empty();
                respond(code, if is_bare { Reply::Begin } else { Reply::typed(text, typed) })
            })
            .in_help(),
            Command::new("decline", move |typed| respond(typed.code().0, Reply::Decline)),
            Command::new("collect", |typed| {
                Response::act(StopWaiting(WaitId::new(typed.code().0)))
            }),
            Command::new("deliver", |typed| {
                let (message, number) = typed.code();
                Response::act(Deliver { message, number: number.parse().ok() })
            }),
        ]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        match (value, form) {
            (ButtonValue::Reply { question, choice }, _) => {
                let reply = Reply::clicked(choice.as_deref(), form)?;
                Some(Box::new(Respond { question: question.clone(), reply }))
            }
            (ButtonValue::StopWaiting(question), None) => {
                Some(Box::new(StopWaiting(question.clone())))
            }
            (ButtonValue::Deliver { message, number }, None) => {
                Some(Box::new(Deliver { message: message.clone(), number: Some(*number) }))
            }
            _ => None,
        }
    }

    async fn intercept(&self, typed: &Invocation<'_>) -> anyhow::Result<Option<Response>> {
        typed_replies::interpret(typed).await
    }

    async fn observe(
        &self,
        store: &Store,
        _: &dyn Adapter,
        event: RoomEvent<'_>,
    ) -> anyhow::Result<()> {
        let RoomEvent::Revised(revision) = event else { return Ok(()) };
        held::revise(store, revision).await?;
        revised_replies::revise(store, revision).await
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        vec![every(POLL_INTERVAL, "follow up on messages to colleagues", async || {
            lifecycle::tick(context.store, context.platforms.access).await
        })]
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        let statements = [
            // Somebody else's question may now have nobody left to wait for.
            "UPDATE colleague_messages SET due_at = NOW_MS WHERE closed_at IS NULL
                AND id IN (SELECT message_id FROM colleague_recipients WHERE recipient = $1)",
            "DELETE FROM colleague_recipients WHERE recipient = $1
                OR message_id IN (SELECT id FROM colleague_messages WHERE owner = $1)",
            "DELETE FROM colleague_messages WHERE owner = $1",
            // The cards in their DM belong to the askers, and show their replies.
            "DELETE FROM outbox WHERE lane = $1 AND slot LIKE 'colleague/%'",
            "DELETE FROM typed_replies WHERE owner = $1 OR message_id NOT IN (SELECT id FROM colleague_messages)",
            "DELETE FROM respondents WHERE owner = $1",
            "DELETE FROM held_messages WHERE owner = $1",
            "DELETE FROM mutes WHERE owner = $1",
        ];
        erasure::delete_rows(tx, &statements, person).await
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        let statements = [
            "DELETE FROM colleague_recipients
                WHERE message_id IN (SELECT id FROM colleague_messages WHERE closed_at < $1)",
            "DELETE FROM typed_replies WHERE message_id IN (SELECT id FROM colleague_messages WHERE closed_at < $1)",
            "DELETE FROM colleague_messages WHERE closed_at < $1",
            "DELETE FROM respondents WHERE acted_at < $1",
            "DELETE FROM held_messages WHERE created_at < $1",
        ];
        retention::prune(store, &statements, cutoffs.leftovers.max(cutoffs.history.unwrap_or(0)))
            .await
    }
}
