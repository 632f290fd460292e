//! Starts, suspends, resumes and ends a session's runs, as events in its journal. Suspending or
//! ending a run also removes its status card from the chat.
//!
//! Each request has its own run, so that its ratings, cost, failure and sharing affect no other. A
//! session works on one at a time.

use jiff::Timestamp;

use super::{ActiveSession, open_journal::Journal, presenter::remove_draft};
use crate::domain::{Event, NextStep, RunId, RunOutcome, ScheduledRunEnd, random_code};

/// Suspends a run that only waits, unless it is the one to `keep`.
pub fn suspend_run_unless(session: &mut ActiveSession<'_>, keep: Option<&RunId>) {
    let ActiveSession { journal, presenter, .. } = session;
    let is_other_run = journal.run_id().is_some_and(|active| Some(&active) != keep);
    if is_other_run && !journal.is_subagent() && journal.state().next() == NextStep::Idle {
        presenter.remove_status(journal);
        journal.record(Event::RunSuspended);
    }
}

/// Goes on with the request of an earlier run: in that run if it has not ended, else in a new one.
pub fn enter_run(session: &mut ActiveSession<'_>, earlier: Option<RunId>) -> RunId {
    suspend_run_unless(session, earlier.as_ref());
    if let Some(active) = session.journal.run_id() {
        return active;
    }
    let (run, event) = match earlier {
        Some(run) if session.state().is_suspended(&run) => (run.clone(), Event::RunResumed { run }),
        continues => {
            let run = RunId::new(random_code(12));
            (run.clone(), Event::RunStarted { run, continues })
        }
    };
    session.journal.record(event);
    run
}

/// The active run, which is started if there is none.
pub fn ensure_run(session: &mut ActiveSession<'_>) -> RunId {
    enter_run(session, session.journal.run_id())
}

pub fn end_run(session: &mut ActiveSession<'_>, outcome: RunOutcome) {
    let ActiveSession { journal, presenter, .. } = session;
    presenter.remove_status(journal);
    // A worker that handed the run over may have left a draft.
    remove_draft(journal);
    if journal.state().unattended.is_some() && !journal.is_subagent() {
        let end = ScheduledRunEnd::of(outcome, journal.state(), journal.requester());
        journal.pending.scheduled_run_end = Some(end);
    }
    let uncounted = journal.take_elapsed_ms();
    let worked_ms = journal.state().run.as_ref().map_or(0, |run| run.worked_ms + uncounted);
    tracing::info!(run = journal.run_id().map(display), ?outcome, worked_ms, "a run ended");
    journal.record(Event::RunEnded { outcome, worked_ms });
}

/// Ends the suspended runs, once the active one has ended and what they waited for is withdrawn.
pub fn end_suspended_runs(session: &mut ActiveSession<'_>) {
    for run in session.state().suspended.clone() {
        session.journal.record(Event::RunResumed { run: run.id });
        end_run(session, RunOutcome::Stopped);
    }
}

/// Marks the active run if what started it was sent or fell due before a backup was restored. It
/// may have been carried out already, so a person is asked before it changes another system.
pub fn mark_if_predates_restore(journal: &mut Journal<'_>, at: Timestamp) {
    if journal.store().restored_at.is_some_and(|restored| at < restored) {
        journal.record(Event::PredatesRestore);
    }
}
