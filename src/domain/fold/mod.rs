//! Builds a conversation's state in memory by applying its journal's events one at a time.
//!
//! Two things hold after any event. Each call's result sits straight after its call, and nothing
//! that a model was sent changes until a new *epoch* of the prompt starts, as after a compaction.

mod calls;
mod messages;
mod rewrite;
mod shown;
#[cfg(test)]
mod tests;

use teamhand_llm::{AssistantMessage, Message, Usage};
use teamhand_text::one_line;

use super::{
    ApprovalId, Citation, Conclusion, Conversation, Effort, Event, FailedRequest, LoadedSkill,
    Note, OpenCall, OwnSkills, Plan, Run, RunId, RunOutcome, Snapshot, SubagentReport, fence,
};
use crate::domain::{AddressKey, AddressOrigin};

/// How many answers of scheduled runs are kept for the model to read with the next message.
pub const MAX_RELAYS: usize = 3;
const MAX_LOADED_SKILLS: usize = 8;
const MAX_SOURCES: usize = 120;
const MAX_URLS: usize = 200;

impl Conversation {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Opened { id, with, introduction, since } => {
                *self = Self {
                    id: id.clone(),
                    with: Some(with.clone()),
                    introduction: introduction.clone(),
                    last_message: since.clone(),
                    ..Self::default()
                }
            }
            Event::Requested(request) => self.requested(request),
            Event::Briefed { request, inherited } => self.briefed(request, inherited),
            Event::Triggered { request, unattended, typed_urls } => {
                self.triggered(request, unattended, typed_urls)
            }
            Event::Relayed { text } => self.relay(text),
            Event::PreferencesChanged { preferences } => self.preferences = preferences.clone(),
            Event::Pinned { entries } => self.pinned = Some(entries.clone()),
            Event::Remembered { entries } => self.written.extend(entries.iter().cloned()),
            Event::MemoryFull => self.update_run(|run| run.found_memory_full = true),
            Event::RunStarted { run, continues } => self.start_run(run, continues),
            Event::RunSuspended => self.suspended.extend(self.run.take()),
            Event::RunResumed { run } => self.resume_run(run),
            Event::PredatesRestore => {}
            Event::EpochStarted { fingerprint } => self.start_epoch(fingerprint),
            Event::ModelReplied { message, usage, worked_ms, only_plans, .. } => {
                self.model_replied((message, *only_plans), usage, *worked_ms)
            }
            Event::ModelFailed { worked_ms, .. } => {
                self.update_run(|run| run.worked_ms += worked_ms)
            }
            Event::ModelAwaited(outage) => self.update_run(|run| run.outage = Some(*outage)),
            Event::Noted { note, text } => self.noted(*note, text),
            Event::Asked { call, .. }
            | Event::Queued { call }
            | Event::AskedAfterRestore { call, .. }
            | Event::Inquired { call, .. }
            | Event::Answered { call, .. }
            | Event::Amended { call, .. }
            | Event::Routed { call, .. }
            | Event::Delegated { call, .. }
            | Event::Deferred { call, .. }
            | Event::ToolStarted { call, .. } => self.update_call(call, event),
            Event::Prepared { call, arguments } => self.prepared(call, arguments),
            Event::ApprovedAhead(call) => self.approve_ahead(call),
            Event::Allowed(allowance) => self.allow(allowance),
            Event::Collected { effort, uncertain } => self.collected(*effort, uncertain),
            Event::ContextAdded { text } => self.push_text(text.clone()),
            Event::Concluded(conclusion) => self.conclude(conclusion),
            Event::PlaceholdersAdded => self.add_placeholder_results(),
            Event::StartButtonPosted { approval } => self.start_button_posted(approval),
            Event::RetryOffered { approval } => self.retry_offered(approval),
            Event::Decided(decision) => self.decided(decision),
            Event::Withdrawn { approval } => self.withdrawn(approval),
            Event::ToolFinished { result, worked_ms } => self.tool_finished(result, *worked_ms),
            Event::ToolsOffered { names } => self.offered = names.clone(),
            Event::SkillLoaded(skill) => self.load_skill(skill),
            Event::OwnSkillsChanged(now) => self.change_own_skills(now),
            Event::UrlsFound { urls } => self.add_known_urls(urls.iter().cloned()),
            Event::AddressesRead { keys } => self.addresses.add(AddressOrigin::Read, keys),
            Event::Retrieved { sources } => self.retrieved(sources),
            Event::AttachmentShown(file) => self.attachment_shown(file),
            Event::MessagesRead { rooms, messages } => self.messages_read(rooms, messages),
            Event::MessageRevised(revision) => self.message_revised(revision),
            Event::RoomsLost { rooms } => self.rooms_lost(rooms),
            Event::MovedFromRoom { place } => self.asked_in = Some(place.clone()),
            Event::PlanAdopted(plan) => self.adopt_plan(plan),
            Event::ThreadUpdated { update } => self.thread.update(update),
            Event::Planned(plan) => self.planned(plan),
            Event::PlanCancelled => self.plan_cancelled(),
            Event::CompactionWanted { focus } => self.compaction_wanted = Some(focus.clone()),
            Event::Compacted { state, .. } => *self = Snapshot::clone(state).into(),
            Event::CompactionSkipped { tokens } => self.compaction_skipped(*tokens),
            Event::Spent { usage, .. } => self.update_run(|run| run.spend(usage)),
            Event::InputRemoved => self.remove_newest_input(),
            Event::Status { slot } => self.status_slot = slot.clone(),
            Event::Drafting { slot } => self.draft_slot = slot.clone(),
            Event::RunEnded { outcome, worked_ms } => {
                // It includes a step that was cut off, which no other event counts.
                self.update_run(|run| run.worked_ms = run.worked_ms.max(*worked_ms));
                self.end_run(*outcome)
            }
        }
        self.release_queued_calls();
    }

    fn update_run(&mut self, change: impl FnOnce(&mut Run)) {
        self.run.as_mut().map(change);
    }

    fn start_run(&mut self, id: &RunId, continues: &Option<RunId>) {
        for open in self.calls.iter_mut().filter(|open| open.made_in == *continues) {
            open.made_in = Some(id.clone());
        }
        self.run = Some(Run { id: id.clone(), ..Run::default() });
    }

    fn resume_run(&mut self, id: &RunId) {
        let run = self.suspended.extract_if(.., |run| run.id == *id).next();
        self.run = run.map(|run| Run { was_resumed: true, ..run });
    }

    fn start_button_posted(&mut self, approval: &ApprovalId) {
        self.start_button = Some(approval.clone());
        self.start_button_run = self.run.as_ref().map(|run| run.id.clone());
    }

    fn retry_offered(&mut self, approval: &ApprovalId) {
        let words = self.latest_requests.last().map(|text| one_line(text, 200)).unwrap_or_default();
        let run = self.run.as_ref().map(|run| run.id.clone());
        self.failed.push(FailedRequest { approval: approval.clone(), run, words });
    }

    fn withdrawn(&mut self, approval: &ApprovalId) {
        self.start_button.take_if(|open| open == approval);
        self.failed.retain(|failed| failed.approval != *approval);
    }

    fn noted(&mut self, note: Note, text: &str) {
        self.push_text(fence::note(text));
        if self.conclusion.take_if(|_| note == Note::Continue).is_some() {
            self.since_retry = Effort::default();
        }
        let resumes_plan = note == Note::Continue && self.followed_plan;
        self.update_run(|run| {
            run.notes.push((note, run.steps));
            run.follows_plan |= resumes_plan;
        });
    }

    fn conclude(&mut self, conclusion: &Conclusion) {
        self.conclusion = Some(conclusion.clone());
        self.conclusions += 1;
    }

    fn adopt_plan(&mut self, plan: &Plan) {
        self.thread.adopt_plan(&self.plan, plan);
        self.plan = plan.clone();
    }

    fn planned(&mut self, plan: &Plan) {
        self.plan = plan.clone();
        self.update_run(|run| run.follows_plan = true);
    }

    fn change_own_skills(&mut self, now: &OwnSkills) {
        self.skills.retain(|loaded| !self.own_skills.outdates(now, loaded));
        self.own_skills = now.clone();
    }

    fn load_skill(&mut self, skill: &LoadedSkill) {
        let is_new = !self.skills.iter().any(|loaded| loaded.name == skill.name);
        self.skills.retain(|loaded| loaded.name != skill.name);
        self.skills.push(skill.clone());
        self.addresses.add(AddressOrigin::Chosen, &AddressKey::all_in(&skill.text));
        keep_last(&mut self.skills, MAX_LOADED_SKILLS);
        // Loading a skill again must not extend its round limit.
        self.update_run(|run| {
            let last_round = skill.max_rounds.map(|rounds| run.steps.saturating_add(rounds));
            if skill.is_personal {
                // Nor may a person's own skill lift the limit that a team's has set.
                run.last_round = run.last_round.into_iter().chain(last_round).min();
            } else if is_new || run.last_round.is_none() {
                run.last_round = run.last_round.max(last_round);
            }
        });
    }

    fn add_known_urls(&mut self, urls: impl Iterator<Item = String>) {
        self.known_urls.splice(..0, urls.take(MAX_URLS));
        self.known_urls.truncate(MAX_URLS);
    }

    fn retrieved(&mut self, sources: &[Citation]) {
        self.sources.retain(|known| !sources.contains(known));
        self.sources.splice(..0, sources.iter().cloned());
        self.sources.truncate(MAX_SOURCES);
        let names = sources.iter().flat_map(|source| AddressKey::all_in(&source.name));
        self.addresses.add(AddressOrigin::Read, &Vec::from_iter(names));
    }

    fn model_replied(
        &mut self,
        step @ (message, _): (&AssistantMessage, bool),
        usage: &Usage,
        worked_ms: u64,
    ) {
        self.measured = Some((self.messages.len(), usage.input));
        self.thread.model_replied();
        (self.unread_input, self.unread_results, self.conclusion) = (false, false, None);
        self.update_run(|run| run.record_step(step, usage, worked_ms));
        let run = self.run.as_ref().map(|run| &run.id);
        let step = message.calls.first().map(|first| &first.id);
        let open = |call| OpenCall {
            call,
            made_in: run.cloned(),
            step: step.cloned(),
            ..OpenCall::default()
        };
        self.calls.extend(message.calls.iter().cloned().map(open));
        if !message.text.is_empty() || !message.calls.is_empty() {
            self.messages.push(Message::Assistant(message.clone()));
        }
    }

    fn end_run(&mut self, outcome: RunOutcome) {
        let unanswered = match outcome {
            RunOutcome::Answered | RunOutcome::Silent => None,
            RunOutcome::Stopped => Some("The person stopped you before you finished."),
            RunOutcome::Halted(_) => Some("You were stopped before you finished."),
            RunOutcome::Failed => Some("An error kept you from answering."),
        };
        if let Some(why) = unanswered {
            self.add_placeholder_results();
            if !matches!(self.messages.last(), Some(Message::Assistant(_)) | None) {
                let note = format!("{why} Do not take that up again unless you are asked to.");
                self.messages.push(Message::user(fence::note(&note)));
            }
            self.compaction_wanted = None;
        }
        self.planning &= outcome != RunOutcome::Stopped;
        self.followed_plan = self.run.as_ref().is_some_and(|run| run.follows_plan);
        let SubagentReport { effort, since_retry, .. } = self.report();
        (self.effort, self.since_retry) = (effort, since_retry);
        self.last_run = self.run.take().map(|run| run.id).or(self.last_run.take());
        (self.unread_input, self.unread_results) = (false, false);
    }
}

/// Drops the oldest items of a list that has more than `count`.
pub(super) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}
