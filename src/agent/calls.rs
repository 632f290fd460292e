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
    tools::{Cleared, Context, Nature, Output, RatedRule, ToolError, Verdict},
};

const MOST_AT_ONCE: usize = 16;
const TIME_FOR_THE_DIRECTORY: Duration = Duration::from_secs(600);

/// Whether the call is about to begin, and not to go on after a question, a sign-in or a crash.
fn is_fresh(open: &OpenCall) -> bool {
    open.stage == Stage::Ready && open.answers.is_empty() && open.sign_ins == 0
}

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
        let batch = self.count_against_rates(batch).await?;
        if batch.is_empty() { Ok(()) } else { self.run_batch(&batch).await }
    }

    /// Judges every open call, and gives those that are to run now.
    async fn next_batch(&mut self) -> anyhow::Result<Vec<(OpenCall, Cleared)>> {
        let mut cleared = Vec::new();
        for mut open in self.state().calls.clone() {
            let server_changed = self.route(&mut open);
            if is_fresh(&open)
                && (self.joins_twin(&open).await? || self.is_over_rate(&open.call).await?)
            {
                continue;
            }
            if let Some(leave) = self.judge(&open, server_changed)
                && !self.asks_after_restore(&open).await?
            {
                cleared.push((open, leave));
            }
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

    /// Denies a call that a rule's rate has no room for, before anybody is asked to approve it.
    async fn is_over_rate(&mut self, call: &ToolCall) -> anyhow::Result<bool> {
        let rules = self.gate.rates(call);
        let exhausted = self.agent.store.exhausted_rate(self.journal.session(), &rules).await?;
        Ok(exhausted.map(|rule| self.deny_over_rate(call, rule)).is_some())
    }

    /// Gives the calls that the rates have room for. Each is checked and counted in one transaction,
    /// since the person's other runs may be about to start such a call too.
    async fn count_against_rates(
        &mut self,
        batch: Vec<(OpenCall, Cleared)>,
    ) -> anyhow::Result<Vec<(OpenCall, Cleared)>> {
        let mut counted = Vec::new();
        for (open, leave) in batch {
            let rules = if is_fresh(&open) { self.gate.rates(&open.call) } else { Vec::new() };
            match self.agent.store.count_call(self.journal.session(), &rules).await? {
                Some(exhausted) => self.deny_over_rate(&open.call, exhausted),
                None => counted.push((open, leave)),
            }
        }
        Ok(counted)
    }

    fn deny_over_rate(&mut self, call: &ToolCall, RatedRule { rate, .. }: &RatedRule) {
        let (calls, minutes) = (rate.calls, rate.period.as_secs() / 60);
        self.deny(call, &format!("The operator's policy allows each person {calls} such calls in {minutes} min, and those are used."));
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

    /// Records which MCP server the call goes to, and says whether it went to another before. One that
    /// was cut off keeps its server until somebody has decided, so that Run again is for that one.
    fn route(&mut self, open: &mut OpenCall) -> bool {
        let Some(server) = self.gate.server_of(&open.call).map(str::to_owned) else { return false };
        let was_routed = open.server.is_some();
        let is_cut_off = open.stage == Stage::Started { repeatable: false };
        if open.is_parked() || (was_routed && is_cut_off) || open.server.as_ref() == Some(&server) {
            return false;
        }
        self.journal.record(Event::Routed { call: open.call.id.clone(), server });
        if let Some(routed) = self.state().calls.iter().find(|it| it.call.id == open.call.id) {
            open.clone_from(routed);
        }
        was_routed
    }

    fn judge(&mut self, open: &OpenCall, server_changed: bool) -> Option<Cleared> {
        let call = &open.call;
        match open.stage {
            Stage::Waiting(_) | Stage::Delegated(_) => {}
            Stage::Started { repeatable: false } => self.ask_outcome(call),
            Stage::Ready | Stage::Started { repeatable: true } => {
                match self.gate.judge(open, self.state()) {
                    Verdict::Run(leave) => return Some(leave),
                    Verdict::Ask(deciders, ground) => {
                        self.ask_approval(call, deciders, ground, server_changed)
                    }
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
        let mut memory = Vec::new();
        for ((open, leave), mut outcome) in batch.iter().zip(outcomes.into_iter().flatten()) {
            memory.extend(outcome.as_mut().ok().and_then(|output| output.memory.take()));
            self.conclude(&open.call, leave, outcome).await;
        }
        if repeatable && memory.is_empty() { Ok(()) } else { self.journal.flush().await }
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

    async fn conclude(
        &mut self,
        call: &ToolCall,
        leave: &Cleared,
        outcome: Result<Output, ToolError>,
    ) {
        match outcome {
            Ok(output) => self.deliver(&call.id, &leave.tool, output).await,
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
