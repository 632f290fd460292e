//! Which run a step belongs to. Each request has its own, so that its marks, cost, failure and
//! sharing reach nothing else. A session works on one at a time, and the others wait.

use super::Work;
use crate::session::{Event, Input, Next, Outcome, RunId, Stage, random_code};

impl Work<'_> {
    /// Whether the input has to stay in the inbox until the work in hand is done or waits.
    pub(super) async fn is_for_later(&self, input: &Input) -> anyhow::Result<bool> {
        let (state, active) = (self.state(), self.journal.run_id());
        if state.next() == Next::Rest {
            return Ok(false);
        }
        // All that reaches a subagent concerns its one task.
        let Some(active) = active.filter(|_| self.role().is_none() && !input.waits_its_turn())
        else {
            return Ok(input.waits_its_turn());
        };
        let is_another = |run: Option<&RunId>| run.is_some_and(|run| *run != active);
        Ok(match input {
            // Its person was shown what sharing opens, and this was not in it.
            Input::Heard(_) => {
                !state.is_steerable() || self.agent.store.is_run_shared(&active).await?
            }
            Input::Revised(revised) => is_another(self.run_to_tell(revised).await?.as_ref()),
            Input::Decided(decision) => is_another(state.run_awaiting(&decision.approval)),
            Input::Reported { fan_out } => {
                let stage = Stage::Delegated(fan_out.clone());
                let call = state.calls.iter().find(|open| open.stage == stage);
                call.is_none_or(|open| is_another(open.made_in.as_ref()))
            }
            _ => false,
        })
    }

    /// Suspends a run that only waits, unless it is the one to `keep`.
    pub(super) fn suspend_run_unless(&mut self, keep: Option<&RunId>) {
        let is_another = self.journal.run_id().is_some_and(|active| Some(&active) != keep);
        if is_another && self.role().is_none() && self.state().next() == Next::Rest {
            self.take_status_down();
            self.journal.record(Event::RunSuspended);
        }
    }

    /// Goes on with the request of an earlier run: in that run if it has not ended, else in a new one.
    pub(super) fn enter_run(&mut self, earlier: Option<RunId>) -> RunId {
        self.suspend_run_unless(earlier.as_ref());
        if let Some(active) = self.journal.run_id() {
            return active;
        }
        let (run, event) = match earlier {
            Some(run) if self.state().is_suspended(&run) => {
                (run.clone(), Event::RunResumed { run })
            }
            continues => {
                let run = RunId::new(random_code(12));
                (run.clone(), Event::RunStarted { run, continues })
            }
        };
        self.journal.record(event);
        run
    }

    /// The active run, which is started if there is none.
    pub(super) fn ensure_run(&mut self) -> RunId {
        self.enter_run(self.journal.run_id())
    }

    /// For when the active run has ended, and what the others waited for is withdrawn.
    pub(super) fn end_suspended_runs(&mut self) {
        for run in self.state().suspended.clone() {
            self.journal.record(Event::RunResumed { run: run.id });
            self.end_run(Outcome::Stopped);
        }
    }
}
