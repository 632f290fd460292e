//! Asks the small model one question outside any run, within the budgets and the provider's rate limit.

use std::time::Duration;

use teamhand_llm::{ConfiguredModel, Message, Request};
use tokio::time::timeout;

use crate::{
    domain::{Session, random_code},
    engine::{
        budgets,
        budgets::{Amount, ReservationHolder, ReserveOutcome, Spend, estimate_usage},
        jobs::JobContext,
    },
    text::tokens,
};

/// Reserves budget for the session's owner and calls the model. None if that failed, or would exceed
/// a budget. The caller charges what was spent, and ends the reservation.
pub async fn ask(
    context: &JobContext<'_>,
    (session, holder): (&Session, ReservationHolder),
    system: &str,
    question: String,
) -> anyhow::Result<Option<(String, Spend)>> {
    let candidate = model(context);
    let (messages, cache_key) = ([Message::user(question)], format!("memory{}-1", random_code(10)));
    let request =
        Request { system, tools: &[], messages: messages[..].into(), cache_key: &cache_key };
    let input = tokens::in_text(system) + tokens::in_messages(&messages);
    let mut tx = context.store.begin().await?;
    let estimated = Amount::at_most(&candidate.endpoint, input);
    if budgets::reserve(&mut tx, context.budgets, session, holder, estimated).await?
        != ReserveOutcome::Reserved
    {
        return Ok(None);
    }
    tx.commit().await?;

    context.providers.turn(context.store, &candidate.endpoint, Some(&session.owner)).await;
    let (model, mut unseen) = (candidate.model(), |_: &str| {});
    let limit = Duration::from_secs(context.store.limits.seconds_per_run.get().into());
    let Ok(Ok(reply)) = timeout(limit, model.complete(request, &mut unseen)).await else {
        return Ok(None);
    };
    let usage = reply.usage.unwrap_or_else(|| estimate_usage(candidate, input, &reply.message));
    let text = context.hooks.filter(&reply.message.text);
    Ok(Some((text, Spend { run: None, model: candidate.endpoint.name.clone(), usage })))
}

/// `[model.small]`, or else the main model.
pub fn model<'c>(context: &JobContext<'c>) -> &'c ConfiguredModel {
    context.models.small.as_ref().unwrap_or(context.models.first())
}
