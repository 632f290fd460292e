//! Calls the model for one step, with retries, fallback models and compaction. It streams the text
//! to the chat, records the cost in the journal, and then acts on the reply.

use std::{sync::Arc, time::Duration};

use rust_i18n::t;
use teamhand_llm::{ConfiguredModel, ModelError, Recovery, RecoveryAction, Reply, Request};
use teamhand_protocol::Content;
use teamhand_text::digest;
use tokio::time::sleep;

use super::{
    calls::{CallRunner, WantedTools},
    compaction::{Compaction, CompactionReason, Compactor},
    ending,
    feature_states::FeatureStates,
    models::{self, Models},
    outage::{self, AfterFailure},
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

pub struct ModelStep<'a> {
    pub models: Models<'a>,
    /// It stays as it was when the worker started, so that no run has its prompt changed.
    pub system: Arc<SystemPrompt>,
}

impl ModelStep<'_> {
    fn prompt_size(&self, session: &ActiveSession<'_>, features: &FeatureStates) -> PromptSize {
        let tools = session.gate.offered(session.state()).tokens;
        PromptSize::of(session.state(), self.system.tokens + features.filled_in_tokens() + tools)
    }

    /// The most tokens that each of a step's results may take, so that all survive a compaction.
    pub fn max_tokens_per_call(
        &self,
        session: &ActiveSession<'_>,
        features: &FeatureStates,
    ) -> u64 {
        let size = self.prompt_size(session, features);
        let limit = size.estimated(self.models.roster.first().prompt_limit());
        let for_step = limit.saturating_sub(size.fixed) / 2;
        let share = for_step / session.state().calls_in_step().max(1) as u64;
        let for_result = share.saturating_sub(CALL_OVERHEAD_TOKENS).max(CALL_OVERHEAD_TOKENS);
        for_result.min(self.models.max_result_tokens())
    }

    /// Calls the models, with retries and fallbacks, and acts on the outcome. Returns a delay if
    /// they are down, and the step is to be tried again after that long.
    pub async fn ask(
        &self,
        session: &mut ActiveSession<'_>,
        calls: &CallRunner<'_>,
        features: &mut FeatureStates,
    ) -> anyhow::Result<Option<Duration>> {
        add_placeholder_results(&mut session.journal);
        let mut recovery = Recovery::new(self.models.roster);
        let (model, error) = loop {
            let (model, window) = (recovery.model(), recovery.model().window());
            let compactor = self.compactor(session, features, model);
            let routine = Box::pin(compactor.compact(session, CompactionReason::Routine)).await?;
            if routine == Compaction::Interrupted {
                return Ok(None);
            }
            let error = match self.attempt(session, features, model).await? {
                None => return Ok(None),
                Some(Ok(reply)) => {
                    return self
                        .accept(session, calls, features, model, reply)
                        .await
                        .map(|()| None);
                }
                Some(Err(error)) => error,
            };
            let is_last = !recovery.has_fallback();
            let mut remedy = recovery.after(&error);
            if is_last {
                match outage::after_last_model(session, &error, remedy) {
                    AfterFailure::Follow(instead) => remedy = instead,
                    AfterFailure::RetryLater(delay) => {
                        models::record_failure(session, model, &error, RecoveryAction::Wait(delay));
                        outage::record(session, delay, &error);
                        return Ok(Some(delay));
                    }
                }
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
                    let compactor = self.compactor(session, features, model);
                    match Box::pin(compactor.compact(session, CompactionReason::Overflow)).await? {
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
        ending::fail(session, features, model, &error);
        Ok(None)
    }

    /// Acts on a reply, or only pays for it if the wait for its tools is interrupted.
    async fn accept(
        &self,
        session: &mut ActiveSession<'_>,
        calls: &CallRunner<'_>,
        features: &FeatureStates,
        model: &ConfiguredModel,
        filtered: FilteredReply,
    ) -> anyhow::Result<()> {
        let Reply { message, usage, .. } = &filtered.reply;
        // A tool that was called without being offered may be of a server that is still starting.
        let wanted = WantedTools::NewCalls(&message.calls);
        let has_tools = message.calls.is_empty()
            || Box::pin(calls.refresh_tools(session, wanted)).await?.is_some();
        let estimate =
            || estimate_usage(model, self.prompt_size(session, features).tokens, message);
        let usage = usage.unwrap_or_else(estimate);
        if has_tools {
            reply::accept(session, features, model, usage, filtered);
        } else {
            models::pay(&mut session.journal, model, usage);
            session.discard_draft();
        }
        Ok(())
    }

    /// Makes one call to one model. None if it was interrupted.
    async fn attempt(
        &self,
        session: &mut ActiveSession<'_>,
        features: &mut FeatureStates,
        candidate: &ConfiguredModel,
    ) -> anyhow::Result<Option<Result<FilteredReply, ModelError>>> {
        let (offered, model) = (session.gate.offered(session.state()), candidate.model());
        let window = candidate.window().to_string();
        let features_fingerprint = Box::pin(features.before_request(session)).await?;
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

        let input = self.prompt_size(session, features).tokens;
        if Box::pin(self.models.reserve(session, features, candidate, input)).await?.is_none() {
            return Ok(None);
        }
        let conversation = session.journal.snapshot();
        let request = Request {
            system: &self.system.text,
            tools: &offered.specs,
            messages: features.messages(&conversation),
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
    pub async fn compact_on_request(
        &self,
        session: &mut ActiveSession<'_>,
        features: &FeatureStates,
    ) -> anyhow::Result<()> {
        let focus = &session.state().compaction_wanted.clone().unwrap_or_default();
        let by_model = session.state().compaction_by_model();
        add_placeholder_results(&mut session.journal);
        let compactor = self.compactor(session, features, self.models.roster.first());
        let notice = match compactor.compact(session, CompactionReason::Asked { focus }).await? {
            Compaction::Done { from, to } => t!("session.compacted", from = from, to = to),
            Compaction::Skipped => t!("session.nothing_to_compact"),
            Compaction::Interrupted => return Ok(()),
        };
        if !by_model {
            session.journal.say(Content::Notice(notice.into()));
        }
        Ok(())
    }

    fn compactor<'c>(
        &'c self,
        session: &ActiveSession<'_>,
        features: &'c FeatureStates,
        model: &'c ConfiguredModel,
    ) -> Compactor<'c> {
        let size = self.prompt_size(session, features);
        Compactor { models: self.models, features, model, size }
    }
}

/// Gives the calls that still wait a placeholder for a result, so that the conversation can go on.
fn add_placeholder_results(journal: &mut Journal<'_>) {
    if journal.state().needs_placeholders() {
        journal.record(Event::StoodIn);
    }
}
