//! Accounts for each model call: reserves budget, waits for the provider's rate limit, and records
//! the cost or the failure in the session's journal. It ends the run if a budget is spent.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use teamhand_llm::{
    AssistantMessage, ConfiguredModel, ErrorClass, ModelError, ModelSet, RecoveryAction, Usage,
};
use tokio::time::sleep;

use super::{ending, model_step::ModelStep};
use crate::{
    domain::Event,
    engine::{
        budgets::{Amount, ReserveOutcome, estimate_usage},
        session::{ActiveSession, Journal, OnShutdown},
    },
};

const MAX_RESULT_TOKENS: u64 = 20_000;
/// The pauses while other calls' reservations may use up what is left of a budget.
const CONTENDED_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

/// The most tokens that one tool result may put into the prompt.
pub fn max_result_tokens(models: &ModelSet) -> u64 {
    MAX_RESULT_TOKENS.min(models.first().window() / 6)
}

impl ModelStep<'_> {
    /// Reserves the most that a call can cost, and waits for a turn at its provider. None if it was
    /// interrupted, or has ended the run because a budget is spent.
    pub async fn reserve(
        &self,
        session: &mut ActiveSession<'_>,
        model: &ConfiguredModel,
        input: u64,
    ) -> anyhow::Result<Option<()>> {
        // The reservation is written with the journal, so it costs no commit of its own.
        for pause in CONTENDED_BACKOFF.build() {
            match session.journal.reserve(Amount::at_most(&model.endpoint, input)).await? {
                ReserveOutcome::Reserved => break,
                ReserveOutcome::Spent(budget) => {
                    ending::stop_for_budget(session, self.features, budget);
                    return Ok(None);
                }
                ReserveOutcome::Contended => {
                    if session.wait(sleep(pause), OnShutdown::Drop).await?.is_none() {
                        return Ok(None);
                    }
                }
            }
        }
        let (store, owner) = (session.journal.store(), &session.journal.session().owner);
        let waiting = session.state().unattended.is_none().then_some(owner);
        let turn = self.agent.providers.turn(store, &model.endpoint, waiting);
        let turn = session.wait(turn, OnShutdown::Drop).await?;
        session.journal.pending.ends_reservation |= turn.is_none();
        Ok(turn)
    }
}

/// Records the cost of a reply that does not enter the conversation.
pub fn pay(journal: &mut Journal<'_>, model: &ConfiguredModel, usage: Usage) {
    journal.spend(&model.endpoint.name, usage);
    journal.record(Event::Spent { model: model.endpoint.name.clone(), usage });
}

/// Records the cost of a call that broke off or was stopped, which is billed but reports no usage.
pub fn pay_for_unfinished(
    journal: &mut Journal<'_>,
    model: &ConfiguredModel,
    input: u64,
    text: String,
    error: Option<&ModelError>,
) {
    if text.is_empty() && error.is_some_and(|error| error.class != ErrorClass::Interrupted) {
        journal.pending.ends_reservation = true;
    } else {
        let written = AssistantMessage { text, ..AssistantMessage::default() };
        pay(journal, model, estimate_usage(model, input, &written));
    }
}

pub fn record_failure(
    session: &mut ActiveSession<'_>,
    model: &ConfiguredModel,
    error: &ModelError,
    remedy: RecoveryAction,
) {
    let (model, class, worked_ms) =
        (model.endpoint.name.clone(), error.class, session.journal.take_elapsed_ms());
    // The provider's error text can quote the request, so it goes to the journal and not the log.
    tracing::warn!(model, ?class, ?remedy, "a model call failed");
    let detail = session.hooks.filter(&error.detail);
    session.journal.record(Event::ModelFailed { model, class, detail, remedy, worked_ms });
}
