//! Calls the model for one step, with retries, fallback models and compaction. It reserves budget,
//! streams text to the chat, records the cost, and acts on the reply or ends the run as failed.

use std::time::Duration;

use rust_i18n::t;
use teamhand_llm::{
    ConfiguredModel, ModelError, ModelSet, Recovery, RecoveryAction, Reply, Request,
};
use teamhand_protocol::Content;
use teamhand_text::digest;
use tokio::time::sleep;

use super::{
    Agent,
    calls::{self, WantedTools},
    compaction::{Compaction, CompactionReason},
    ending,
    feature_states::FeatureStates,
    models, outage,
    prompt::{PromptSize, SystemPrompt},
    reply::{self, FilteredReply},
    stream::ReplyStream,
};
use crate::{
    domain::Event,
    engine::{
        budgets::estimate_usage,
        session::{ActiveSession, Journal, OnShutdown},
    },
};

/// Raise this when a code change makes the same events give a different prompt. Each conversation
/// then starts a new epoch (a span in which the prompt's prefix is fixed). Otherwise a provider
/// would refuse the reasoning that it signed for the old prompt.
const PROMPT_VERSION: &str = "2";
/// The tokens that a call and the tags around its result add to the prompt.
const CALL_OVERHEAD_TOKENS: u64 = 100;

/// One step of a session's model, with what its prompt is made of.
pub struct ModelStep<'s> {
    pub agent: &'s Agent,
    pub models: &'s ModelSet,
    pub system: &'s SystemPrompt,
    pub features: &'s mut FeatureStates,
}

impl ModelStep<'_> {
    pub(super) fn prompt_size(&self, session: &ActiveSession<'_>) -> PromptSize {
        let tools = session.gate.offered(session.state()).tokens;
        let fixed = self.system.tokens + self.features.filled_in_tokens() + tools;
        PromptSize::of(session.state(), fixed)
    }

    /// The most tokens that each of a step's results may take, so that all survive a compaction.
    pub fn max_tokens_per_call(&self, session: &ActiveSession<'_>) -> u64 {
        let size = self.prompt_size(session);
        let limit = size.estimated(self.models.first().prompt_limit());
        let for_step = limit.saturating_sub(size.fixed) / 2;
        let share = for_step / session.state().calls_in_step().max(1) as u64;
        let for_result = share.saturating_sub(CALL_OVERHEAD_TOKENS).max(CALL_OVERHEAD_TOKENS);
        for_result.min(models::max_result_tokens(self.models))
    }

    /// Calls the models, with retries and fallbacks, and acts on the outcome. Returns a delay if
    /// they are down, and the step is to be tried again after that long.
    pub async fn ask(
        &mut self,
        session: &mut ActiveSession<'_>,
    ) -> anyhow::Result<Option<Duration>> {
        add_placeholder_results(&mut session.journal);
        let mut recovery = Recovery::new(self.models);
        let (model, error) = loop {
            let (model, window) = (recovery.model(), recovery.model().window());
            let routine = self.compact(session, model, CompactionReason::Routine);
            if Box::pin(routine).await? == Compaction::Interrupted {
                return Ok(None);
            }
            let error = match self.attempt(session, model).await? {
                None => return Ok(None),
                Some(Ok(reply)) => return self.accept(session, model, reply).await.map(|()| None),
                Some(Err(error)) => error,
            };
            let is_last = !recovery.has_fallback();
            let mut remedy = recovery.after(&error);
            if is_last && let Some(delay) = outage::retry_delay(session, &error, &mut remedy) {
                models::record_failure(session, model, &error, RecoveryAction::Wait(delay));
                outage::record(session, delay, &error);
                return Ok(Some(delay));
            }
            models::record_failure(session, model, &error, remedy);
            match remedy {
                RecoveryAction::Fallback => {}
                RecoveryAction::Wait(delay) => {
                    if session.wait(sleep(delay), OnShutdown::Drop).await?.is_none() {
                        return Ok(None);
                    }
                }
                RecoveryAction::Shrink => {
                    let compacting = self.compact(session, model, CompactionReason::Overflow);
                    match Box::pin(compacting).await? {
                        Compaction::Done { .. } => {}
                        // The error revealed a smaller window, so the retry asks for fewer tokens.
                        Compaction::Skipped if model.window() < window => {}
                        Compaction::Skipped => break (model, error),
                        Compaction::Interrupted => return Ok(None),
                    }
                }
                RecoveryAction::GiveUp => break (model, error),
            }
        };
        ending::fail(session, self.features, model, &error);
        Ok(None)
    }

    /// Acts on a reply, or only pays for it if the wait for its tools is interrupted.
    async fn accept(
        &self,
        session: &mut ActiveSession<'_>,
        model: &ConfiguredModel,
        filtered: FilteredReply,
    ) -> anyhow::Result<()> {
        let Reply { message, usage, .. } = &filtered.reply;
        // A tool that was called without being offered may be of a server that is still starting.
        let wanted = WantedTools::NewCalls(&message.calls);
        let has_tools = message.calls.is_empty()
            || Box::pin(calls::refresh_tools(session, self.agent, wanted)).await?.is_some();
        let estimate = || estimate_usage(model, self.prompt_size(session).tokens, message);
        let usage = usage.unwrap_or_else(estimate);
        if has_tools {
            reply::accept(session, self.features, model, usage, filtered).await;
        } else {
            models::pay(&mut session.journal, model, usage);
            session.discard_draft();
        }
        Ok(())
    }

    /// Makes one call to one model. None if it was interrupted.
    async fn attempt(
        &mut self,
        session: &mut ActiveSession<'_>,
        candidate: &ConfiguredModel,
    ) -> anyhow::Result<Option<Result<FilteredReply, ModelError>>> {
        let (offered, model) = (session.gate.offered(session.state()), candidate.model());
        let window = candidate.window().to_string();
        let features_fingerprint = Box::pin(self.features.before_request(session)).await?;
        let fingerprint = digest([
            PROMPT_VERSION,
            &candidate.endpoint.origin,
            &window,
            &self.system.digest,
            &offered.digest,
            &features_fingerprint,
        ]);
        if session.state().fingerprint != fingerprint {
            session.journal.record(Event::EpochStarted { fingerprint });
        }

        let input = self.prompt_size(session).tokens;
        if Box::pin(self.reserve(session, candidate, input)).await?.is_none() {
            return Ok(None);
        }
        let conversation = session.journal.snapshot();
        let request = Request {
            system: &self.system.text,
            tools: &offered.specs,
            messages: self.features.messages(&conversation),
            cache_key: &format!("{}-{}", conversation.id, conversation.epoch),
        };
        let mut stream = ReplyStream::new(session, &conversation, candidate);
        let mut on_text = |chunk: &str| stream.pass(chunk, false);
        let mut outcome =
            session.wait(model.complete(request, &mut on_text), OnShutdown::FinishInChat).await?;
        if let Some(Ok(reply)) = &mut outcome {
            stream.finish(reply);
        }
        let (written, wrote_a_call) = stream.end();
        drop(conversation);
        if outcome.is_none() && !session.is_handing_over() {
            ending::keep_streamed_text(session, self.features, &written);
        }
        if !matches!(outcome, Some(Ok(_))) {
            let error = outcome.as_ref().and_then(|it| it.as_ref().err());
            models::pay_for_unfinished(&mut session.journal, candidate, input, written, error);
        }
        if outcome.as_ref().map_or(!session.is_handing_over(), Result::is_err) {
            session.discard_draft();
        }
        Ok(outcome.map(|outcome| outcome.map(|reply| FilteredReply { reply, wrote_a_call })))
    }

    /// Compacts because the person or the model asked for it.
    pub async fn compact_on_request(&self, session: &mut ActiveSession<'_>) -> anyhow::Result<()> {
        let focus = &session.state().compaction_wanted.clone().unwrap_or_default();
        let by_model = session.state().compaction_by_model();
        add_placeholder_results(&mut session.journal);
        let model = self.models.first();
        let notice = match self.compact(session, model, CompactionReason::Asked { focus }).await? {
            Compaction::Done { from, to } => t!("session.compacted", from = from, to = to),
            Compaction::Skipped => t!("session.nothing_to_compact"),
            Compaction::Interrupted => return Ok(()),
        };
        if !by_model {
            session.journal.say(Content::Notice(notice.into()));
        }
        Ok(())
    }
}

/// Gives the calls that still wait a placeholder for a result, so that the conversation can go on.
fn add_placeholder_results(journal: &mut Journal<'_>) {
    if journal.state().needs_placeholders() {
        journal.record(Event::PlaceholdersAdded);
    }
}
