//! Has the small model pick, in one call, the messages of a batch that are worth a run.

use anyhow::Context;
use itertools::Itertools;
use serde_json::json;
use teamhand_protocol::PersonId;

use super::storage::WatchedMessage;
use crate::{
    domain::fence,
    engine::{
        budgets::{self, DailyCap, ReservationHolder},
        jobs::JobContext,
        small_model,
    },
    store::inbox,
    text::tokens,
};

const PROMPT: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/screening.md"));
const MAX_MESSAGE_TOKENS: u64 = 200;
const MIN_MESSAGE_TOKENS: u64 = 20;

pub const IS_QUESTION: &str = "It asks colleagues for information or help with work. Small talk, \
    greetings, jokes, rhetorical questions and social plans do not count.";
pub const IS_FOR_DOCUMENTS: &str = "It asks for information or help that a team's documents or systems \
    could give. Small talk, greetings, jokes, opinions, rhetorical questions and social plans do not count.";

pub fn is_for_task(task: &str) -> String {
    format!(
        "The following standing task applies to it. If the task names no kind of message, it applies to all.\nTask: {}",
        json!(task)
    )
}

/// Returns the messages that meet the condition. The call counts against `payer` and the caps.
pub async fn screen(
    context: &JobContext<'_>,
    (payer, caps): (&PersonId, &[DailyCap]),
    condition: &str,
    messages: Vec<WatchedMessage>,
) -> anyhow::Result<Vec<WatchedMessage>> {
    let Some(first) = messages.first() else { return Ok(messages) };
    let mut tx = context.store.begin().await?;
    let session = inbox::session(&mut tx, payer, &first.address.place).await?;
    tx.commit().await?;

    let share = small_model::model(context).prompt_limit() / 2 / messages.len() as u64;
    let line = |(number, it): (usize, &WatchedMessage)| {
        format!(
            "{number}: {}",
            json!(tokens::shorten(&it.text, share.clamp(MIN_MESSAGE_TOKENS, MAX_MESSAGE_TOKENS)))
        )
    };
    let question = format!(
        "Condition: {condition}\n\n{}",
        fence::data("room", &(1..).zip(&messages).map(line).join("\n"))
    );
    let holder = ReservationHolder::Screening;
    let reply = small_model::ask(context, (&session, holder), PROMPT, question).await?;

    let mut tx = context.store.begin().await?;
    budgets::end_reservation(&mut tx, &session, holder).await?;
    if let Some((_, spend)) = &reply {
        budgets::spend(&mut tx, context.budgets, &session, spend).await?;
        budgets::charge_caps(&mut tx, context.budgets, caps, spend).await?;
    }
    tx.commit().await?;

    let (reply, _) = reply.context("the small model did not answer, or a budget is spent")?;
    let picked = Vec::<usize>::from_iter(
        reply.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()),
    );
    Ok((1..)
        .zip(messages)
        .filter(|(number, _)| picked.contains(number))
        .map(|(_, message)| message)
        .collect())
}
