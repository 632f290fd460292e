//! Runs, refuses or asks approval for each of the model's tool calls, as the session's gate (the
//! policy check) decides. Results, audit entries and files are written through its journal. It also
//! starts subagents, and checks the requester's access with the chat platform.

mod approvers;
mod asking;
mod checks;
pub mod decisions;
pub mod deferred;
mod named_ids;
pub mod questions;
pub mod results;
mod shared_changes;

use std::time::{Duration, Instant};

use futures::future::join_all;
use teamhand_llm::ToolCall;
use teamhand_protocol::Freshness;
use teamhand_text::clip;

pub use self::approvers::Approvers;
use self::asking::WantedApproval;
use super::{Agent, delegation, feature_states::FeatureStates, long_text};
use crate::{
    domain::{CallStage, Event, OpenCall, Session, fence},
    engine::{
        access::look_up_profile,
        rooms::drop_stale_caches,
        session::{ActiveSession, OnShutdown},
        tools::{
            CallPermit, CallVerdict, Caller, ResultSource, SideEffects, Tool, ToolContext,
            ToolError,
        },
    },
    store::AuditKind,
    text::tokens,
};

const MAX_CONCURRENT_CALLS: usize = 16;
const MAX_DIRECTORY_WAIT: Duration = Duration::from_secs(600);
const MAX_FAULT_CHARS: usize = 4_000;

/// The calls that are to run together, each with the gate's permit.
type Batch = Vec<(OpenCall, CallPermit)>;

pub struct CallRunner<'r> {
    pub agent: &'r Agent,
    pub approvers: &'r mut Approvers,
    pub features: &'r FeatureStates,
    /// The most tokens that one result may take.
    pub max_tokens: u64,
}

/// Which tools' servers a refresh of the gate waits for, besides those of the open calls.
#[derive(Clone, Copy)]
pub enum WantedTools<'w> {
    OpenCalls,
    NewCalls(&'w [ToolCall]),
    AllServers,
}

impl CallRunner<'_> {
    /// Runs one batch: the reads that come first in the step, together, or else one other call. So
    /// no call overtakes one that could change what it sees.
    pub async fn run_next_batch(&mut self, session: &mut ActiveSession<'_>) -> anyhow::Result<()> {
        decisions::repair_amended_calls(session);
        if self.prepare(session).await?.is_none()
            || self.approvers.look_up(session, self.agent).await?.is_none()
        {
            return Ok(());
        }
        let batch = self.choose_batch(session).await?;
        // The look-ups can take long, and the policy may have changed meanwhile.
        if batch.is_empty()
            || !self.requester_still_has_access(session, &batch).await?
            || session.is_leaving()
        {
            return Ok(());
        }
        let batch = checks::count_calls(session, batch).await?;
        if batch.is_empty() { Ok(()) } else { self.run(session, &batch).await }
    }

    /// Lets tools fetch and check what their calls are about, so that a card shows what would
    /// really be used. None if it was interrupted.
    async fn prepare(&self, session: &mut ActiveSession<'_>) -> anyhow::Result<Option<()>> {
        let (gate, chat) =
            (session.gate.clone(), (session.presenter.capabilities, session.platforms));
        let unprepared = session.state().calls.iter().filter(|open| {
            matches!(open.stage, CallStage::Ready | CallStage::Started { repeatable: true })
                && gate.needs_preparation(open, session.state())
        });
        for open in unprepared.cloned().collect::<Vec<_>>() {
            let outcome = {
                let tree = self.features.file_tree(self.agent, session);
                let states = self.features.for_tools();
                let context = ToolContext::new(&tree, &gate, &states, self.max_tokens, chat);
                session.wait(gate.prepare(&open, &context), OnShutdown::Drop).await?
            };
            let call = open.call;
            match outcome {
                None => return Ok(None),
                Some(Ok(arguments)) => {
                    session.journal.record(Event::Prepared { call: call.id, arguments })
                }
                Some(Err(mut faults)) => {
                    results::audit(session, AuditKind::Failed, &call);
                    session.hooks.after_tool(&mut faults);
                    // The errors are marked as untrusted data, since they can quote fetched text.
                    let faults = fence::data(&call.name, &clip(&faults, MAX_FAULT_CHARS));
                    let note = fence::note("It did not run, and nobody was asked. The faults:");
                    results::fail(session, &call.id, format!("{note}\n{faults}"));
                }
            }
        }
        Ok(Some(()))
    }

    /// Checks every open call, ends or holds those that may not run, and returns those to run now.
    async fn choose_batch(&self, session: &mut ActiveSession<'_>) -> anyhow::Result<Batch> {
        let (mut wanted, mut unhindered) = (Vec::new(), Vec::new());
        for mut open in session.state().calls.clone() {
            let server_changed = checks::route(session, &mut open);
            if checks::is_fresh(&open)
                && (checks::repeats_wanted(&open, &wanted)
                    || checks::joins_duplicate(session, &open).await?
                    || checks::is_over_rate(session, &open.call).await?)
            {
                continue;
            }
            match self.judge(session, &open) {
                Some(CallVerdict::Ask(deciders, reason)) => {
                    match self.approvers.able(session, deciders) {
                        Some(deciders) => {
                            wanted.push(WantedApproval { open, deciders, reason, server_changed })
                        }
                        None => results::deny_unapprovable(session, &open.call),
                    }
                }
                Some(CallVerdict::Run(permit)) => unhindered.push((open, Some(permit))),
                // A later step prepares it.
                Some(CallVerdict::Unprepared) => unhindered.push((open, None)),
                _ => {}
            }
        }
        if !wanted.is_empty() && Box::pin(asking::ask(self, session, wanted)).await?.is_none() {
            return Ok(Batch::new());
        }
        let mut batch = Batch::new();
        for (open, permit) in unhindered {
            if open.stage == CallStage::Ready && session.gate.must_queue(&open, session.state()) {
                session.journal.record(Event::Queued { call: open.call.id });
            } else if let Some(permit) = permit
                && !self.approvers.ask_after_restore(session, &open).await?
            {
                batch.push((open, permit));
            }
        }
        let effects = batch.iter().map(|(_, permit)| permit.tool.properties.side_effects);
        let reads = effects.take_while(|it| *it == SideEffects::ReadOnly).count();
        batch.truncate(reads.clamp(1, MAX_CONCURRENT_CALLS));
        Ok(batch)
    }

    /// Refuses a call or asks its own question, if that is due. Returns any other verdict.
    fn judge(
        &self,
        session: &mut ActiveSession<'_>,
        open @ OpenCall { call, stage, .. }: &OpenCall,
    ) -> Option<CallVerdict> {
        match stage {
            CallStage::Waiting(_)
            | CallStage::Queued
            | CallStage::Delegated(_)
            | CallStage::Deferred(_) => {}
            CallStage::Started { repeatable: false } => self.approvers.ask_outcome(session, call),
            CallStage::Ready | CallStage::Started { repeatable: true } => {
                match session.gate.judge(open, session.state()) {
                    verdict @ (CallVerdict::Run(_)
                    | CallVerdict::Ask(..)
                    | CallVerdict::Unprepared) => return Some(verdict),
                    CallVerdict::Incomplete(missing) => questions::complete(session, call, missing),
                    CallVerdict::Invalid(why) => results::refuse(session, &call.id, &why),
                    CallVerdict::Deny(why) => results::deny(session, call, &why),
                    CallVerdict::Unapprovable => results::deny_unapprovable(session, call),
                }
            }
        }
        None
    }

    /// Checks the requester's access again, since an approval can come days later and the lists
    /// can change. If they have lost it, the batch is denied. Also false if the look-up was interrupted.
    async fn requester_still_has_access(
        &self,
        session: &mut ActiveSession<'_>,
        batch: &Batch,
    ) -> anyhow::Result<bool> {
        let (Session { owner, place, .. }, access) =
            (session.journal.session(), &self.agent.access);
        let is_shut_out = access.denies_person(owner) || access.admit_room(place).is_err();
        if !is_shut_out && batch.iter().all(|(open, _)| open.granted_by.is_empty()) {
            return Ok(true);
        }
        let lookup = look_up_profile(session.presenter.adapter, owner, MAX_DIRECTORY_WAIT);
        let Some(profile) = session.wait(lookup, OnShutdown::Drop).await? else { return Ok(false) };
        let why = match profile.map(|profile| access.admit(&profile, place)) {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(_)) => "The person who asked no longer has access.",
            Err(_) => "The platform would not confirm that the person who asked still has access.",
        };
        batch.iter().for_each(|(open, _)| results::deny(session, &open.call, why));
        Ok(false)
    }

    /// Runs the calls together, and records what comes of each.
    async fn run(&self, session: &mut ActiveSession<'_>, batch: &Batch) -> anyhow::Result<()> {
        let repeatable = batch.iter().all(|(_, permit)| permit.tool.is_repeatable());
        batch.iter().for_each(|(open, permit)| results::start(session, &open.call, &permit.tool));
        // Commits the start, under a lease that is still ours, before any tool runs.
        loop {
            let flush_started = Instant::now();
            session.journal.flush().await?;
            // A slow commit may have outlived the lease, so the lease is then confirmed again.
            if repeatable || flush_started.elapsed() < self.agent.store().lease / 2 {
                break;
            }
        }

        let (outcomes, is_private) = {
            let (gate, chat) =
                (&session.gate.clone(), (session.presenter.capabilities, session.platforms));
            let tree = self.features.file_tree(self.agent, session);
            let states = self.features.for_tools();
            let context = &ToolContext::new(&tree, gate, &states, self.max_tokens, chat);
            let running = join_all(batch.iter().map(|(open, permit)| async move {
                gate.run(
                    permit,
                    &ToolContext {
                        answers: &open.answers,
                        granted_by: &open.granted_by,
                        ..*context
                    },
                )
                .await
            }));
            let on_shutdown = if repeatable { OnShutdown::Drop } else { OnShutdown::Finish };
            (session.wait(running, on_shutdown).await?, tree.is_private())
        };
        if is_private {
            results::mark_private(&mut session.journal);
        }
        let mut memory = Vec::new();
        for ((open, permit), outcome) in batch.iter().zip(outcomes.into_iter().flatten()) {
            let (call, tool) = (&open.call, &*permit.tool);
            match outcome {
                Ok(mut output) => {
                    memory.extend(output.memory.take());
                    session.journal.record_all(session.gate.addresses_read(
                        (open, permit),
                        &output.text,
                        session.state(),
                    ));
                    output.text = self.fence_result(session, tool, output.text).await;
                    Box::pin(self.deliver(session, (&call.id, tool), output)).await?;
                }
                Err(ToolError::Asks(inquiry)) => questions::inquire(session, &call.id, *inquiry),
                Err(ToolError::Delegates(tasks)) => delegation::delegate(session, &call.id, tasks),
                Err(ToolError::Defers { wait, start }) => {
                    deferred::begin(session, call, wait, start)
                }
                Err(ToolError::NeedsSignIn { server, link }) => {
                    questions::ask_to_sign_in(session, &call.id, server, &link)
                }
                Err(ToolError::CutOff(_)) if !tool.is_repeatable() => {
                    self.approvers.ask_outcome(session, call)
                }
                Err(ToolError::CutOff(why) | ToolError::ForModel(why)) => {
                    results::refuse(session, &call.id, &why)
                }
            }
        }
        // A wait may have ended as it began, and the next step must then find its result.
        let has_deferred = batch.iter().any(|(open, _)| {
            let now = session.state().calls.iter().find(|it| it.call.id == open.call.id);
            now.is_some_and(|it| matches!(it.stage, CallStage::Deferred(_)))
        });
        let can_wait = repeatable && memory.is_empty() && !has_deferred;
        if can_wait { Ok(()) } else { session.journal.flush().await }
    }

    /// Scrubs a result. An external one is marked as untrusted data, and saved to a file if long.
    async fn fence_result(
        &self,
        session: &mut ActiveSession<'_>,
        tool: &Tool,
        mut text: String,
    ) -> String {
        session.hooks.after_tool(&mut text);
        match tool.properties.source {
            ResultSource::BuiltIn => text,
            ResultSource::Outside if text.trim().is_empty() => {
                fence::note("The tool returned no text.")
            }
            ResultSource::Outside if tokens::in_text(&text) > self.max_tokens => {
                let tree = self.features.file_tree(self.agent, session);
                let paging =
                    long_text::page_result(&mut session.journal, tree, text, self.max_tokens / 2);
                let (note, start) = paging.await;
                format!("{}\n{}", fence::note(&note), fence::data(tool.name(), &start))
            }
            ResultSource::Outside => fence::data(tool.name(), &text),
        }
    }
}

/// Brings the gate up to date with the MCP servers' tools. None if it was interrupted.
pub async fn refresh_tools(
    session: &mut ActiveSession<'_>,
    agent: &Agent,
    wanted: WantedTools<'_>,
) -> anyhow::Result<Option<()>> {
    let conversation = session.journal.snapshot();
    // A reply that calls tools is kept only if they are found.
    let (new_calls, on_shutdown) = match wanted {
        WantedTools::OpenCalls => (&[][..], OnShutdown::Drop),
        WantedTools::NewCalls(calls) => (calls, OnShutdown::FinishInChat),
        WantedTools::AllServers => (&[][..], OnShutdown::FinishInChat),
    };
    let calls = new_calls.iter().chain(conversation.calls.iter().map(|open| &open.call));
    let names = Vec::from_iter(calls.map(|call| call.name.clone()));
    let needs_all = matches!(wanted, WantedTools::AllServers);
    let mut caller = session.gate.caller.clone();
    let gate = async {
        look_up_requester(agent, &mut caller).await;
        agent.toolbox.gate(caller, &conversation, &names, needs_all).await
    };
    let gate = session.wait_if_slow(gate, on_shutdown).await?;
    Ok(gate.map(|gate| session.gate = gate.into()))
}

/// Brings the requester's directory groups up to date, if the policy depends on them.
pub async fn look_up_requester(agent: &Agent, Caller { person, memberships, .. }: &mut Caller) {
    if agent.toolbox.policy.needs_memberships() {
        let is_current =
            Box::pin(drop_stale_caches(agent.platforms(), agent.store())).await.is_ok();
        let freshness = if is_current { Freshness::WithinAMinute } else { Freshness::Now };
        Box::pin(agent.platforms().directories().look_up_groups(person, freshness, memberships))
            .await;
    }
}

/// Ends the calls that are not waiting for a person, without running any.
pub fn abandon(session: &mut ActiveSession<'_>, approvers: &Approvers) {
    let why = "The run was stopped first.";
    for open @ OpenCall { call, stage, .. } in &session.state().calls.clone() {
        match stage {
            CallStage::Ready => results::cancel(session, open, why),
            CallStage::Started { repeatable: true } => {
                results::refuse(session, &call.id, "The call was cancelled.")
            }
            CallStage::Started { repeatable: false } => approvers.ask_outcome(session, call),
            CallStage::Waiting(_)
            | CallStage::Queued
            | CallStage::Delegated(_)
            | CallStage::Deferred(_) => {}
        }
    }
}

/// Withdraws open questions and any Continue or Go button, and ends the calls that waited.
pub fn withdraw_requests(session: &mut ActiveSession<'_>, agent: &Agent) {
    session.journal.withdraw_invitation();
    for open in session.state().calls.clone() {
        if open.stage == CallStage::Queued {
            results::cancel(
                session,
                &open,
                "The person withdrew an earlier call that it waited for.",
            );
        }
        let Some(approval) = open.waits_for() else { continue };
        session.journal.withdraw(approval.clone());
        let Some(tool_state) = open.tool_state() else {
            results::decline(session, &open.call, "The person withdrew this request.");
            continue;
        };
        agent.toolbox.servers.dismiss(&session.journal.session().owner, tool_state);
        let why = "The person stopped this call while its server waited for an answer. Part of it may have been done.";
        results::refuse(session, &open.call.id, why);
    }
}
