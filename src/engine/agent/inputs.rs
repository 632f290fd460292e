//! Acts on a session's queued inputs between steps: messages, edits, decisions, subagents' reports
//! and commands such as stop. It may end runs, withdraw approval requests and stop subagents. All
//! of that, and its chat notices, are written through the journal.

use rust_i18n::t;
use teamhand_protocol::{Content, Person};

use super::{
    Worker,
    calls::{self, CallRunner, WantedTools, decisions, deferred},
    delegation, ending, models, prompt, revisions, scheduled_run, subagent, user_message,
};
use crate::{
    domain::{CallStage, Choice, Event, Input, NextStep, Relay, RunId, RunOutcome, ThreadPosition},
    engine::{
        runs,
        session::{ActiveSession, end_run, end_suspended_runs, suspend_run_unless},
        subagents::{self, Stopping},
    },
    store::Inputs,
};

pub async fn take_all(worker: &mut Worker<'_>) -> anyhow::Result<()> {
    let Inputs { batch, later_revisions, last_stop, .. } = worker.session.journal.inputs().await?;
    let last_stop = last_stop.max(*worker.session.signals.stop.borrow());
    let mut has_stopped = false;
    let mut batch = batch.into_iter();
    for (id, input) in batch.by_ref() {
        if must_wait(&worker.session, &input).await? {
            if last_stop < id {
                break;
            }
            // A stop further back in the queue must not wait behind this.
            stop(worker, &mut has_stopped).await?;
        }
        if input == Input::Stop {
            stop(worker, &mut has_stopped).await?;
        } else if take(worker, input).await?.is_none() {
            return Ok(());
        }
        worker.session.journal.take(id);
    }
    // A change to the current request must be seen before its next call, whatever waits ahead.
    let Worker { session, models, .. } = worker;
    for (id, input) in batch.chain(later_revisions) {
        if let (Input::Revised(revised), Some(active)) = (input, session.journal.run_id())
            && revisions::run_to_notify(session, &revised).await? == Some(active)
        {
            revisions::take(session, models, *revised).await?;
            // The inputs ahead of it go on waiting, so `last_taken` stays.
            session.journal.pending.taken.push(id);
        }
    }
    Ok(())
}

/// Whether the input has to stay in the inbox until the current work is done or waits.
async fn must_wait(session: &ActiveSession<'_>, input: &Input) -> anyhow::Result<bool> {
    let (state, journal) = (session.state(), &session.journal);
    if state.next() == NextStep::Idle {
        return Ok(false);
    }
    // All that reaches a subagent concerns its one task.
    let active = journal.run_id().filter(|_| !journal.is_subagent() && !input.waits_for_idle());
    let Some(active) = active else { return Ok(input.waits_for_idle()) };
    let is_other_run = |run: Option<&RunId>| run.is_some_and(|run| *run != active);
    Ok(match input {
        // A run that is shared with the admins takes no more messages, since its person agreed to
        // share only what they were shown.
        Input::Message(_) => {
            !state.is_steerable() || runs::is_run_shared(journal.store(), &active).await?
        }
        Input::Revised(revised) => {
            is_other_run(revisions::run_to_notify(session, revised).await?.as_ref())
        }
        Input::Decided(decision) => is_other_run(state.run_awaiting(&decision.approval)),
        Input::Reported { fan_out } => {
            let stage = CallStage::Delegated(fan_out.clone());
            let call = state.calls.iter().find(|open| open.stage == stage);
            call.is_none_or(|open| is_other_run(open.made_in.as_ref()))
        }
        Input::WaitEnded { wait, .. } => {
            state.deferred_call(wait).is_none_or(|open| is_other_run(open.made_in.as_ref()))
        }
        _ => false,
    })
}

/// Takes one input. Each arm waits before it records anything, so that an input and its effects are
/// stored together. None if a shutdown leaves the input to the next worker.
async fn take(worker: &mut Worker<'_>, input: Input) -> anyhow::Result<Option<()>> {
    let is_allowance = matches!(&input, Input::Decided(it) if it.choice == Choice::AllowHere);
    if is_allowance && wait_for_tools(worker).await?.is_none() {
        return Ok(None);
    }
    let Worker { agent, session, models, approvers, features, .. } = worker;
    match input {
        Input::Message(message) => return user_message::take(worker, *message).await,
        Input::Briefed(brief) => return subagent::take_brief(worker, *brief).await,
        Input::Triggered(run) => return scheduled_run::take(worker, *run).await,
        Input::Revised(revised) => revisions::take(session, models, *revised).await?,
        Input::Decided(decision) => decisions::apply(session, decision),
        Input::Reported { fan_out } => {
            delegation::read_reports(session, &fan_out, models::max_result_tokens(models)).await?
        }
        Input::WaitEnded { wait, tool, result } => {
            let max_tokens = models::max_result_tokens(models);
            let runner = CallRunner { agent, approvers, features, max_tokens };
            deferred::end(&runner, session, (&wait, &tool), result).await
        }
        Input::Retry => decisions::ask_model_to_continue(session),
        Input::New { by, since } => start_new_conversation(worker, by, since),
        Input::Compact { mut focus } => {
            suspend_run_unless(session, None);
            session.hooks.before_run(&mut focus);
            session.journal.record(Event::CompactionWanted { focus });
        }
        // This is a scheduled run's answer. The model sees it with the person's next message, so
        // the current work is not disturbed. `with` is None until a conversation is open.
        Input::Relayed(Relay { to, text }) => {
            if session.state().with.is_none() {
                session.journal.record(prompt::opening(to, &session.gate.caller, None));
            }
            session.journal.record(Event::Relayed { text });
        }
        Input::Stop => {}
        feature_input @ Input::SkillWanted { .. } => features.take_input(session, &feature_input),
    }
    Ok(Some(()))
}

/// Refreshes the MCP tools before an input that needs them. None if the process is shutting down.
pub async fn wait_for_tools(worker: &mut Worker<'_>) -> anyhow::Result<Option<()>> {
    let Worker { session, agent, .. } = worker;
    let refreshed = calls::refresh_tools(session, agent, WantedTools::OpenCalls).await?;
    Ok((refreshed.is_some() || !session.is_closing()).then_some(()))
}

/// Opens a new conversation. Subagents that need nobody go on, and so do calls that wait for a
/// feature. Their results reach the new one.
fn start_new_conversation(worker: &mut Worker<'_>, by: Person, since: Option<ThreadPosition>) {
    let session = &mut worker.session;
    calls::withdraw_requests(session, worker.agent);
    session.journal.stop_subagents(Stopping::Asking);
    if session.state().run.is_some() {
        end_run(session, RunOutcome::Stopped);
    }
    end_suspended_runs(session);
    ending::withdraw_retries_beyond(&mut session.journal, 0);
    session.journal.record(prompt::opening(by, &session.gate.caller, since));
    session.journal.say(Content::Notice(t!("session.new").into()));
}

/// Stops all work. One stop can end several requests in a row, and the person is told once.
async fn stop(worker: &mut Worker<'_>, was_notified: &mut bool) -> anyhow::Result<()> {
    let Worker { session, agent, approvers, .. } = worker;
    let waits = deferred::open_waits(session).await?;
    let journal = &mut session.journal;
    let state = journal.state();
    let is_idle = state.next() == NextStep::Idle
        && waits.is_empty()
        && state.calls.is_empty()
        && state.start_button.is_none()
        && !subagents::any_active(journal.store(), journal.session().id).await?;
    if !journal.is_subagent() && !std::mem::replace(was_notified, true) {
        let notice = if is_idle { t!("session.nothing_to_stop") } else { t!("session.stopped") };
        journal.say(Content::Notice(notice.into()));
    }
    // A second click on Cancel must not withdraw the question about a call that the first cut off.
    if is_idle || subagent::is_cancelled(journal.state()) && journal.state().run.is_none() {
        return Ok(());
    }
    calls::withdraw_requests(session, agent);
    delegation::stop_subagents(session);
    deferred::withdraw(session, waits);
    calls::abandon(session, approvers);
    if session.journal.is_subagent() {
        subagent::conclude_cancelled(session);
    }
    end_run(session, RunOutcome::Stopped);
    end_suspended_runs(session);
    Ok(())
}
