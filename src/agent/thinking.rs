//! One step of the model: ask until there is a reply or no remedy is left, then act on the reply.

use super::{
    Work,
    compaction::{Compaction, Reason},
    hooks::Filters,
    outage::AfterFailure,
    paying::estimate,
    prompt::Size,
    stream::Stream,
    waiting::OnShutdown,
};
use crate::{
    model::{Assistant, CallId, Candidate, ModelError, Recovery, Remedy, Reply, Request},
    session::{Event, Halt, Note, random_code},
    text::digest,
};

const MOST_CALLS_IN_A_STEP: usize = 64;
/// Raise it when the same events come to make another prompt. Each conversation then starts an epoch,
/// without which a provider would refuse the reasoning that it signed for the old one.
const PROMPT_VERSION: &str = "2";

/// The last attempt at a step, and the model that it was made with.
type LastAttempt<'a> = (&'a Candidate, Result<Filtered, ModelError>);

/// A reply whose text is what the hooks' filters let through.
struct Filtered {
    reply: Reply,
    wrote_a_call: bool,
}

impl<'a> Work<'a> {
    pub(super) async fn ask_model(&mut self) -> anyhow::Result<()> {
        self.stand_in_for_waiting_calls();
        match self.keep_trying().await? {
            Some((model, Ok(filtered))) => {
                // A tool that it calls unseen may be one of a server that is still starting.
                let called: Vec<_> =
                    filtered.reply.message.calls.iter().map(|call| call.name.clone()).collect();
                if called.is_empty() || Box::pin(self.refresh_tools(called)).await?.is_some() {
                    self.accept(model, filtered);
                } else {
                    let Reply { message, usage, .. } = filtered.reply;
                    self.pay(
                        model,
                        usage.unwrap_or_else(|| estimate(model, self.size().tokens, &message)),
                    );
                    self.discard_draft();
                }
            }
            Some((model, Err(error))) => self.fail(model, &error),
            None => {}
        }
        Ok(())
    }

    /// None if it was interrupted, or is to be tried again later.
    async fn keep_trying(&mut self) -> anyhow::Result<Option<LastAttempt<'a>>> {
        let mut recovery = Recovery::new(self.models);
        loop {
            let (model, window) = (recovery.model(), recovery.model().window());
            if Box::pin(self.compact(model, Reason::Routine)).await? == Compaction::Interrupted {
                return Ok(None);
            }
            let error = match self.attempt(model).await? {
                Some(Err(error)) => error,
                over => return Ok(over.map(|reply| (model, reply))),
            };
            let is_last = !recovery.has_fallback();
            let mut remedy = recovery.after(&error);
            if is_last {
                match self.after_last_model(&error, remedy) {
                    AfterFailure::Follow(instead) => remedy = instead,
                    AfterFailure::RetryLater(delay) => {
                        self.record_failure(model, &error, Remedy::Wait(delay));
                        self.retry_later(delay, &error);
                        return Ok(None);
                    }
                }
            }
            self.record_failure(model, &error, remedy);
            match remedy {
                Remedy::Fallback => {}
                Remedy::Wait(delay) => {
                    if self.wait(tokio::time::sleep(delay), OnShutdown::Drop).await?.is_none() {
                        return Ok(None);
                    }
                }
                Remedy::Shrink => match Box::pin(self.compact(model, Reason::Overflow)).await? {
                    Compaction::Done { .. } => {}
                    // Knowing the real window, we now ask for less room for the reply.
                    Compaction::Skipped if model.window() < window => {}
                    Compaction::Skipped => return Ok(Some((model, Err(error)))),
                    Compaction::Interrupted => return Ok(None),
                },
                Remedy::GiveUp => return Ok(Some((model, Err(error)))),
            }
        }
    }

    pub(super) fn stand_in_for_waiting_calls(&mut self) {
        if self.state().needs_stand_ins() {
            self.journal.record(Event::StoodIn);
        }
    }

    pub(super) fn size(&self) -> Size {
        Size::of(
            self.state(),
            self.system.tokens + self.memory_tokens() + self.gate.offered(self.state()).tokens,
        )
    }

    /// None if it was interrupted.
    async fn attempt(
        &mut self,
        candidate: &Candidate,
    ) -> anyhow::Result<Option<Result<Filtered, ModelError>>> {
        let (offered, system) = (self.gate.offered(self.state()), self.system.clone());
        let (model, window) = (candidate.model(), candidate.window().to_string());
        let memory = Box::pin(self.recollect()).await?;
        let fingerprint = digest([
            PROMPT_VERSION,
            model.origin().as_str(),
            &window,
            &system.digest,
            &offered.digest,
            &memory,
        ]);
        if self.state().fingerprint != fingerprint {
            self.journal.record(Event::EpochStarted { fingerprint });
        }

        let input = self.size().tokens;
        if Box::pin(self.reserve(candidate, input)).await?.is_none() {
            return Ok(None);
        }
        let conversation = self.journal.snapshot();
        let pinned = conversation.pinned.as_deref().unwrap_or_default();
        let request = Request {
            system: &system.text,
            tools: &offered.specs,
            messages: self.recollection.fill_in(&conversation.messages, pinned),
            cache_key: &format!("{}-{}", conversation.id, conversation.epoch),
        };
        let mut stream = Stream::new(self, &conversation, candidate);
        let mut on_text = |chunk: &str| stream.pass(chunk, false);
        let mut outcome =
            self.wait(model.complete(request, &mut on_text), OnShutdown::FinishInChat).await?;
        if let Some(Ok(reply)) = &mut outcome {
            stream.finish(reply);
        }
        let (written, wrote_a_call) = stream.end();
        drop(conversation);
        if !matches!(outcome, Some(Ok(_))) {
            let error = outcome.as_ref().and_then(|it| it.as_ref().err());
            self.pay_for_unfinished(candidate, (input, written), error);
        }
        if outcome.as_ref().map_or(!self.is_handing_over(), Result::is_err) {
            self.discard_draft();
        }
        Ok(outcome.map(|outcome| outcome.map(|reply| Filtered { reply, wrote_a_call })))
    }

    pub(super) fn record_failure(
        &mut self,
        candidate: &Candidate,
        error: &ModelError,
        remedy: Remedy,
    ) {
        let (model, class, worked_ms) =
            (candidate.endpoint.name.clone(), error.class, self.journal.lap());
        // The provider's words can quote the request, so they go to the journal and not the log.
        tracing::warn!(model, ?class, ?remedy, "a model call failed");
        let detail = self.scrubbed(&error.detail);
        self.journal.record(Event::ModelFailed { model, class, detail, remedy, worked_ms });
    }

    pub(super) fn scrubbed(&self, text: &str) -> String {
        Filters::new(&self.agent.hooks).push(text, true).text
    }

    fn accept(&mut self, candidate: &Candidate, filtered: Filtered) {
        let Filtered { reply: Reply { mut message, ending, usage }, wrote_a_call } = filtered;
        let usage = usage.unwrap_or_else(|| estimate(candidate, self.size().tokens, &message));
        self.agent.hooks.iter().for_each(|hook| hook.after_model(&mut message.calls));
        let refusals = self.repair_calls(&mut message);
        let (text, has_calls) = (message.text.clone(), !message.calls.is_empty());
        let (model, worked_ms) = (candidate.endpoint.name.clone(), self.journal.lap());
        self.journal.spend(&model, usage);
        self.journal.record(Event::ModelReplied { model, message, usage, worked_ms });
        for (call, why) in refusals {
            self.refuse(&call, &why);
        }

        if has_calls || text.is_empty() {
            self.discard_draft();
        }
        if has_calls {
            return;
        }
        if wrote_a_call && !text.is_empty() && self.may_send_back(Note::CallAsText) {
            self.discard_draft();
            let word = "You wrote a tool call as text, so nothing ran and the person has seen nothing. Make it as a real call, or answer without it.";
            self.note(Note::CallAsText, word);
        } else if !text.is_empty() {
            self.answer(text, ending);
        } else if self.state().run.as_ref().is_none_or(|run| run.empty_replies > 1) {
            self.halt(Halt::EmptyReplies);
        } else {
            self.note(
                Note::EmptyReply,
                "Your reply was empty. Answer the person, or make a real tool call.",
            );
        }
    }

    /// Gives each call an id that any provider takes, and returns the calls that must not run.
    fn repair_calls(&self, message: &mut Assistant) -> Vec<(CallId, String)> {
        let (mut ids, mut refusals) = (Vec::new(), Vec::new());
        for call in &mut message.calls {
            let is_fit = !call.id.as_str().is_empty() && call.id.is_portable();
            if !is_fit || ids.contains(&call.id) || self.state().uses_id(&call.id) {
                call.id = CallId::new(random_code(9));
            }
            ids.push(call.id.clone());
            let too_many = (ids.len() > MOST_CALLS_IN_A_STEP).then(|| {
                format!("A step makes at most {MOST_CALLS_IN_A_STEP} calls. This one did not run.")
            });
            refusals.extend(
                self.gate.repair(call).err().or(too_many).map(|why| (call.id.clone(), why)),
            );
        }
        refusals
    }
}
