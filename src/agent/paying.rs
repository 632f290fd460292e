//! What goes with every model call: a reservation in the budgets, a turn at its provider, and its cost.

use std::time::Duration;

use teamhand_protocol::Content;

use super::{Work, waiting::OnShutdown};
use crate::{
    limits::{Amount, Budget, Verdict},
    model::{Assistant, Candidate, ErrorClass, ModelError, Usage},
    runs::label,
    session::{Event, Halt, Outcome},
    store::Act,
    text::tokens,
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Work<'_> {
    /// None if it was interrupted, or has ended the run because a budget is spent.
    /// The reservation is written with the journal, so it costs no commit of its own.
    pub(super) async fn reserve(
        &mut self,
        model: &Candidate,
        input: u64,
    ) -> anyhow::Result<Option<()>> {
        let (agent, mut pause) = (self.agent, FIRST_PAUSE);
        loop {
            match self.journal.reserve(Amount::at_most(&model.endpoint, input)).await? {
                Verdict::Reserved => break,
                Verdict::Spent(budget) => {
                    self.stop_for_budget(budget);
                    return Ok(None);
                }
                Verdict::Contended => {
                    if self.wait(tokio::time::sleep(pause), OnShutdown::Drop).await?.is_none() {
                        return Ok(None);
                    }
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
        let (owner, is_unattended) =
            (&self.journal.session().owner, self.state().unattended.is_some());
        let turn = async {
            match is_unattended {
                true => agent.providers.unattended_turn(&agent.store, &model.endpoint).await,
                false => agent.providers.turn(&agent.store, &model.endpoint, owner).await,
            }
        };
        let turn = self.wait(turn, OnShutdown::Drop).await?;
        if turn.is_none() {
            self.journal.end_reservation();
        }
        Ok(turn)
    }

    /// For a reply that does not enter the conversation.
    pub(super) fn pay(&mut self, model: &Candidate, usage: Usage) {
        self.journal.spend(&model.endpoint.name, usage);
        self.journal.record(Event::Spent { model: model.endpoint.name.clone(), usage });
    }

    /// A call that broke off or was stopped reports no usage, but is billed all the same.
    pub(super) fn pay_for_unfinished(
        &mut self,
        model: &Candidate,
        (input, text): (u64, String),
        error: Option<&ModelError>,
    ) {
        if text.is_empty() && error.is_some_and(|error| error.class != ErrorClass::Interrupted) {
            return self.journal.end_reservation();
        }
        self.pay(model, estimate(model, input, &Assistant { text, ..Assistant::default() }));
    }

    /// Work that was begun gets a report and Continue. A request that was not gets only the reason.
    fn stop_for_budget(&mut self, budget: Budget) {
        self.journal.audit(
            Act::Named("budget_stop"),
            &format!("{}_budget", label(budget)),
            "limits".into(),
        );
        if self.role().is_some() || self.state().run.as_ref().is_some_and(|run| run.steps > 0) {
            return self.halt(Halt::Budget(budget));
        }
        self.journal.say(Content::Failure(self.agent.store.budgets.stop(budget)));
        self.end_run(Outcome::Halted(Halt::Budget(budget)));
    }
}

/// For a server that reports no usage, so that budgets hold there too.
pub(super) fn estimate(candidate: &Candidate, input: u64, reply: &Assistant) -> Usage {
    let arguments = reply.calls.iter().map(|call| tokens::in_text(&call.arguments));
    let usage = Usage {
        input,
        output: tokens::in_text(&reply.text) + arguments.sum::<u64>(),
        ..Usage::default()
    };
    Usage { cost: candidate.endpoint.price.map(|price| price.of(&usage)), ..usage }
}
