//! Takes the model's calls through the gate: each is run, refused, or put to a person.

use std::time::{Duration, Instant};

use futures::future::join_all;
use teamhand_protocol::Progress;

use super::{Work, waiting::OnShutdown};
use crate::{
    gateway::look_up,
    model::ToolCall,
    session::{Event, OpenCall, Stage, signature},
    store::Act,
    tools::{Cleared, Context, Nature, Output, ToolError, Verdict, is_among},
};

const MOST_AT_ONCE: usize = 16;
const TIME_FOR_THE_DIRECTORY: Duration = Duration::from_secs(600);

impl Work<'_> {
    /// Runs one batch: the reads that come first in the step, together, or else one other call.
    /// So no call overtakes one that could change what it sees.
    pub(super) async fn settle_calls(&mut self) -> anyhow::Result<()> {
        self.repair_amended_calls();
        if self.prepare_calls().await?.is_none() || self.look_up_approvers().await?.is_none() {
            return Ok(());
        }
        let batch = self.next_batch().await?;
        if batch.is_empty() || !self.requester_still_may(&batch).await? {
            return Ok(());
        }
        self.run_batch(&batch).await
    }

    /// Judges every open call, and gives those that are to run now.
    async fn next_batch(&mut self) -> anyhow::Result<Vec<(OpenCall, Cleared)>> {
        let mut cleared = Vec::new();
        for open in self.state().calls.clone() {
            let is_fresh =
                open.stage == Stage::Ready && open.answers.is_empty() && open.sign_ins == 0;
            if is_fresh
                && (self.joins_twin(&open).await?
                    || self.is_over_rate(&open.call, &cleared).await?)
            {
                continue;
            }
            cleared.extend(self.judge(&open).map(|leave| (open, leave)));
        }
        let reads = cleared.iter().take_while(|(_, leave)| leave.tool.nature == Nature::ReadOnly);
        cleared.truncate(reads.count().clamp(1, MOST_AT_ONCE));
        Ok(cleared)
    }

    /// An approval can come days later, when the person who asked may have left. The batch is then
    /// denied. Also false if the look-up was interrupted.
    async fn requester_still_may(&mut self, batch: &[(OpenCall, Cleared)]) -> anyhow::Result<bool> {
        if batch.iter().all(|(open, _)| open.granted_by.is_empty()) {
            return Ok(true);
        }
        let session = self.journal.session();
        let lookup = look_up(self.adapter, &session.owner, TIME_FOR_THE_DIRECTORY);
        let Some(profile) = self.wait(lookup, OnShutdown::Drop).await? else { return Ok(false) };
        let why = match profile.map(|profile| self.agent.access.admit(&profile, &session.place)) {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(_)) => "The person who asked no longer has access.",
            Err(_) => "The platform would not confirm that the person who asked still has access.",
        };
        batch.iter().for_each(|(open, _)| self.deny(&open.call, why));
        Ok(false)
    }

    /// Denies a call that a rule's rate has no room for, after those that are `ahead` of it.
    async fn is_over_rate(
        &mut self,
        call: &ToolCall,
        ahead: &[(OpenCall, Cleared)],
    ) -> anyhow::Result<bool> {
        let owner = &self.journal.session().owner;
        for (rule, rate) in self.gate.rates(call) {
            let started = self.agent.store.calls_started(owner, rate.period).await?;
            let ahead = ahead.iter().map(|(open, _)| (self.gate.rule_name(&open.call), 1));
            let under_it =
                started.into_iter().chain(ahead).filter(|(rules, _)| is_among(&rule, rules));
            if under_it.map(|(_, count)| count).sum::<i64>() >= i64::from(rate.calls) {
                let minutes = rate.period.as_secs() / 60;
                self.deny(call, &format!("The operator's policy allows each person {} such calls in {minutes} min, and those are used.", rate.calls));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Ends a call that would do the same as one that already waits, here or in a subagent.
    async fn joins_twin(&mut self, open: &OpenCall) -> anyhow::Result<bool> {
        if !open.granted_by.is_empty() {
            return Ok(false);
        }
        let word = match self.state().twin_of(&open.call).map(OpenCall::waits_for) {
            Some(Some(request)) => format!(
                "The same call already waits for a person, as request {request}. You will be told its outcome."
            ),
            Some(None) => {
                "Subagents are already at work on the same tasks. You will get their reports."
                    .into()
            }
            None if !self.gate.reaches_outside(&open.call) => return Ok(false),
            None => match self
                .agent
                .store
                .request_of_kin(self.journal.session(), &signature(&open.call))
                .await?
            {
                Some(request) => format!(
                    "Another agent of this conversation made the same call, and it waits for a person as \
                     request {request}. It was not made again."
                ),
                None => return Ok(false),
            },
        };
        self.confirm(&open.call.id, &word);
        Ok(true)
    }

    fn judge(&mut self, open: &OpenCall) -> Option<Cleared> {
        let call = &open.call;
        match open.stage {
            Stage::Waiting(_) | Stage::Delegated(_) => {}
            Stage::Started { repeatable: false } => self.ask_outcome(call),
            Stage::Ready | Stage::Started { repeatable: true } => {
                match self.gate.judge(open, self.state()) {
                    Verdict::Run(leave) => return Some(leave),
                    Verdict::Ask(deciders, ground) => self.ask_approval(call, deciders, ground),
                    Verdict::Incomplete(completion) => self.complete(call, completion),
                    // It is prepared when the calls are next settled.
                    Verdict::Unprepared => {}
                    Verdict::Invalid(why) => self.refuse(&call.id, &why),
                    Verdict::Deny(why) => self.deny(call, &why),
                    Verdict::Unapprovable => self.refuse_unapprovable(call),
                }
            }
        }
        None
    }

    async fn run_batch(&mut self, batch: &[(OpenCall, Cleared)]) -> anyhow::Result<()> {
        let repeatable = batch.iter().all(|(_, leave)| leave.tool.is_repeatable());
        for (open, leave) in batch {
            self.start_call(&open.call, leave);
        }
        // The start is on record, under a lease that is still ours, before anything is done.
        loop {
            let asked = Instant::now();
            self.journal.flush().await?;
            // After a pause, word of that commit is old: somebody may have had the call run again.
            if repeatable || asked.elapsed() < self.agent.store.lease() / 2 {
                break;
            }
        }

        let session = self.journal.session();
        let outcomes = {
            let (conversation, tree, gate) =
                (self.journal.snapshot(), self.tree(), self.gate.clone());
            let (result_tokens, abilities) = (self.share_of_step(), self.abilities);
            let (conversation, tree, gate) = (&*conversation, &tree, &*gate);
            let running = join_all(batch.iter().map(|(open, leave)| async move {
                let answers = &open.answers;
                gate.run(
                    leave,
                    &Context {
                        session,
                        conversation,
                        tree,
                        gate,
                        result_tokens,
                        abilities,
                        answers,
                    },
                )
                .await
            }));
            self.wait(running, if repeatable { OnShutdown::Drop } else { OnShutdown::Finish })
                .await?
        };
        for ((open, leave), outcome) in batch.iter().zip(outcomes.into_iter().flatten()) {
            self.conclude(&open.call, leave, outcome);
        }
        if repeatable { Ok(()) } else { self.journal.flush().await }
    }

    fn start_call(&mut self, call: &ToolCall, leave: &Cleared) {
        self.journal.record(Event::ToolStarted {
            call: call.id.clone(),
            tool: call.name.clone(),
            repeatable: leave.tool.is_repeatable(),
        });
        self.audit(Act::Started, call);
        let agent = self.agent;
        for progress in agent.hooks.iter().filter_map(|hook| hook.before_tool(call)) {
            if let Progress::Tool(preview) = &progress {
                self.status.now_doing(preview);
            }
            self.show(progress);
        }
    }

    fn conclude(&mut self, call: &ToolCall, leave: &Cleared, outcome: Result<Output, ToolError>) {
        match outcome {
            Ok(output) => self.deliver(&call.id, &leave.tool, output),
            Err(ToolError::Asks(inquiry)) => self.inquire(&call.id, *inquiry),
            Err(ToolError::Delegates(tasks)) => self.delegate(&call.id, tasks),
            Err(ToolError::NeedsSignIn { server, link }) => {
                self.ask_to_sign_in(&call.id, server, &link)
            }
            Err(ToolError::CutOff(_)) if !leave.tool.is_repeatable() => self.ask_outcome(call),
            Err(ToolError::CutOff(why) | ToolError::ForModel(why)) => self.refuse(&call.id, &why),
        }
    }

    /// Ends the calls that are not waiting for a person, without running any.
    pub(super) fn abandon_calls(&mut self) {
        for OpenCall { call, stage, granted_by, .. } in self.state().calls.clone() {
            match stage {
                Stage::Ready if !granted_by.is_empty() => {
                    self.deny(&call, "The run was stopped first.")
                }
                Stage::Ready => self.decline(&call, "The run was stopped first."),
                Stage::Started { repeatable: true } => {
                    self.refuse(&call.id, "The call was cancelled.")
                }
                Stage::Started { repeatable: false } => self.ask_outcome(&call),
                Stage::Waiting(_) | Stage::Delegated(_) => {}
            }
        }
    }

    pub(super) fn deny(&mut self, call: &ToolCall, why: &str) {
        self.audit(Act::Denied, call);
        self.decline(call, why);
    }

    pub(super) fn audit(&mut self, act: Act, call: &ToolCall) {
        self.journal.audit(act, &call.name, self.gate.rule_name(call));
    }
}
