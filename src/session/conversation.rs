//! The state of a session: a fold over its events.
//!
//! Two things hold after any event. Each call's result sits straight after its call, and within an
//! epoch nothing that a model was sent ever changes.

use serde::{Deserialize, Serialize};
use teamhand_protocol::{Person, PersonId};

use super::{Event, Note, Outcome, Plan, Run, Said, fence, run::signature};
use crate::{
    approvals::{ApprovalId, Choice, Decision},
    model::{Assistant, CallId, Message, ToolCall, ToolResult, Usage},
};

const PLAN_FIRST: &str = "Plan first. Write the steps with the todo tool, looking things up if you \
    need to, and sum the plan up in a sentence or two. Change nothing: the person will press Go.";
const REQUESTS_KEPT: usize = 5;
const DOUBTS_KEPT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// Random, so that a provider can be told it.
    pub id: String,
    /// None until the conversation is opened.
    pub with: Option<Person>,
    /// Who is asking and where. It leads the first message.
    pub introduction: String,
    pub messages: Vec<Message>,
    /// The calls that have no real result yet.
    pub calls: Vec<OpenCall>,
    pub run: Option<Run>,
    pub epoch: u32,
    pub fingerprint: String,
    /// How many of the messages the provider last counted, and as how many tokens.
    pub measured: Option<(usize, u64)>,
    /// On-demand tools that the model has asked to see.
    pub offered: Vec<String>,
    pub plan: Plan,
    /// The last run was following the plan.
    plan_in_hand: bool,
    /// Nothing may be changed until the person presses Go.
    pub planning: bool,
    pub invitation: Option<ApprovalId>,
    pub status_slot: Option<String>,
    /// The first thing that the person said, and the latest few, word for word. The very last is
    /// often only a reply to a question.
    pub opening_request: String,
    pub latest_requests: Vec<String>,
    /// Once there is one, the first message holds it.
    pub summary: Option<String>,
    /// The focus of a compaction that was asked for.
    pub compaction_wanted: Option<String>,
    pub compaction_skipped_at: Option<u64>,
    /// Calls whose outcome is unknown. Repeating one takes a click, whatever the policy says.
    doubted: Vec<String>,
    /// The model has not yet responded to something other than its last step's results.
    news: bool,
    results: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    pub call: ToolCall,
    pub stage: Stage,
    /// Who has approved exactly this call.
    pub granted_by: Vec<PersonId>,
    /// It has a stand-in result, so the real one arrives as news.
    pub late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Ready,
    Waiting(ApprovalId),
    Started { repeatable: bool },
}

impl OpenCall {
    pub fn waits_for(&self) -> Option<&ApprovalId> {
        match &self.stage {
            Stage::Waiting(approval) => Some(approval),
            Stage::Ready | Stage::Started { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    SettleCalls,
    Compact,
    AskModel,
    Rest,
}

impl Conversation {
    pub fn next(&self) -> Next {
        if self.calls.iter().any(|open| open.waits_for().is_none()) {
            Next::SettleCalls
        } else if self.compaction_wanted.is_some() {
            Next::Compact
        } else if self.news || (self.results && !self.needs_stand_ins()) {
            Next::AskModel
        } else {
            Next::Rest
        }
    }

    pub fn needs_stand_ins(&self) -> bool {
        self.calls.iter().any(|open| !open.late)
    }

    /// Whether it is the model that wants a compaction, since a person's waits until it is done.
    pub fn compaction_by_model(&self) -> bool {
        self.results && !self.needs_stand_ins()
    }

    /// How many calls the last step made.
    pub fn calls_in_step(&self) -> usize {
        let mut steps = self.messages.iter().rev().filter_map(|message| match message {
            Message::Assistant(assistant) => Some(assistant.calls.len()),
            Message::User { .. } | Message::Tool(_) => None,
        });
        steps.next().unwrap_or_default()
    }

    pub fn doubts(&self, call: &ToolCall) -> bool {
        !self.doubted.is_empty() && self.doubted.contains(&signature(call))
    }

    /// The open request for this very call, if there is one.
    pub fn request_for(&self, call: &ToolCall) -> Option<&ApprovalId> {
        let waiting = self.calls.iter().filter(|open| open.call.name == call.name);
        waiting
            .filter(|open| signature(&open.call) == signature(call))
            .find_map(OpenCall::waits_for)
    }

    pub fn uses_id(&self, id: &CallId) -> bool {
        self.calls.iter().any(|open| open.call.id == *id)
            || self
                .messages
                .iter()
                .any(|m| matches!(m, Message::Tool(result) if result.call == *id))
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Opened { id, with, introduction } => {
                *self = Self::default();
                (self.id, self.with) = (id.clone(), Some(with.clone()));
                self.introduction = introduction.clone();
            }
            Event::Said(said) => self.hear(said),
            Event::RunStarted { run } => self.run = Some(Run::new(run.clone())),
            Event::EpochStarted { fingerprint } => self.start_epoch(fingerprint),
            Event::ModelReplied { message, usage, worked_ms, .. } => {
                self.model_replied(message, usage);
                self.in_run(|run| run.worked_ms += worked_ms);
            }
            Event::ModelFailed { worked_ms, .. } => self.in_run(|run| run.worked_ms += worked_ms),
            Event::Noted { note, text } => {
                self.tell(fence::note(text));
                let resumes_plan = *note == Note::GoOn && self.plan_in_hand;
                self.in_run(|run| {
                    run.notes.push((*note, run.steps));
                    run.follows_plan |= resumes_plan;
                });
            }
            Event::Asked { call, approval, outcome_unknown } => {
                self.asked(call, approval, *outcome_unknown);
            }
            Event::StoodIn => self.stand_in(),
            Event::Invited { approval } => self.invitation = Some(approval.clone()),
            Event::Decided(decision) => self.decided(decision),
            Event::Withdrawn { approval } => {
                self.invitation.take_if(|open| open == approval);
            }
            Event::ToolStarted { call, repeatable } => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) {
                    open.stage = Stage::Started { repeatable: *repeatable };
                    self.doubted.retain(|doubted| *doubted != signature(&open.call));
                }
            }
            Event::ToolFinished { result, worked_ms } => {
                self.tool_finished(result);
                self.in_run(|run| run.worked_ms += worked_ms);
            }
            Event::ToolsOffered { names } => self.offered = names.clone(),
            Event::Planned(plan) => {
                self.plan = plan.clone();
                self.in_run(|run| run.follows_plan = true);
            }
            Event::PlanCancelled => {
                // The model learns of it with whatever the person says next, and not before.
                let news = self.news;
                self.tell(fence::note("The person cancelled that plan. Do not carry it out."));
                self.news = news;
            }
            Event::CompactionWanted { focus } => self.compaction_wanted = Some(focus.clone()),
            Event::Compacted { state, .. } => {
                *self = (**state).clone();
                (self.compaction_wanted, self.compaction_skipped_at) = (None, None);
                self.end_epoch();
            }
            Event::CompactionSkipped { tokens } => {
                (self.compaction_wanted, self.compaction_skipped_at) = (None, Some(*tokens));
            }
            Event::Spent { usage, .. } => self.in_run(|run| run.spend(usage)),
            Event::InputRemoved => self.remove_newest_input(),
            Event::Status { slot } => self.status_slot = slot.clone(),
            Event::RunEnded { outcome } => self.end_run(*outcome),
        }
    }

    fn in_run(&mut self, change: impl FnOnce(&mut Run)) {
        self.run.as_mut().map(change);
    }

    fn tell(&mut self, text: String) {
        let text = match self.messages.is_empty() {
            true => format!("{}\n{text}", fence::note(&self.introduction)),
            false => text,
        };
        self.messages.push(Message::User { text });
        self.news = true;
    }

    fn hear(&mut self, said: &Said) {
        let mut heading = said.at.strftime("%a %F %H:%M UTC").to_string();
        self.planning |= said.plan_first;
        if self.planning {
            heading = format!("{heading}. {PLAN_FIRST}");
        }
        if self.messages.is_empty() {
            self.opening_request = said.text.clone();
        }
        self.latest_requests.push(said.text.clone());
        self.latest_requests.drain(..self.latest_requests.len().saturating_sub(REQUESTS_KEPT));
        self.tell(format!("{}\n{}", fence::note(&heading), fence::defuse(&said.text)));
        self.in_run(|run| (run.trail, run.unsent) = Default::default());
    }

    fn start_epoch(&mut self, fingerprint: &str) {
        self.epoch += 1;
        self.fingerprint = fingerprint.to_owned();
        // Providers refuse signed reasoning once anything before it has changed.
        for message in &mut self.messages {
            if let Message::Assistant(assistant) = message {
                assistant.reasoning = None;
            }
        }
    }

    /// No request matches the fingerprint now, so the next one starts an epoch.
    fn end_epoch(&mut self) {
        self.fingerprint.clear();
        self.measured = None;
    }

    fn model_replied(&mut self, message: &Assistant, usage: &Usage) {
        let empty = message.text.is_empty() && message.calls.is_empty();
        self.measured = Some((self.messages.len(), usage.input));
        (self.news, self.results) = (false, false);
        self.in_run(|run| {
            run.steps += 1;
            run.spend(usage);
            run.wrote(message);
            run.empty_replies = if empty { run.empty_replies + 1 } else { 0 };
            if message.calls.is_empty() { run.trail.clear() } else { run.called(&message.calls) }
        });
        self.calls.extend(message.calls.iter().map(|call| OpenCall {
            call: call.clone(),
            stage: Stage::Ready,
            granted_by: Vec::new(),
            late: false,
        }));
        if !empty {
            self.messages.push(Message::Assistant(message.clone()));
        }
    }

    fn asked(&mut self, call: &CallId, approval: &ApprovalId, outcome_unknown: bool) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        open.stage = Stage::Waiting(approval.clone());
        open.granted_by.clear();
        if outcome_unknown {
            self.doubted.insert(0, signature(&open.call));
            self.doubted.truncate(DOUBTS_KEPT);
        }
    }

    fn decided(&mut self, decision: &Decision) {
        if self.invitation.take_if(|open| *open == decision.approval).is_some() {
            self.planning &= decision.choice == Choice::Continue;
        }
        let waited =
            self.calls.iter_mut().find(|open| open.waits_for() == Some(&decision.approval));
        if let (Some(open), Choice::Approve | Choice::RunAgain) = (waited, decision.choice) {
            open.stage = Stage::Ready;
            open.granted_by = decision.by.iter().map(|person| person.id.clone()).collect();
        }
    }

    fn stand_in(&mut self) {
        let text = fence::note(
            "No result yet: this call waits for a person to decide on its card. You will be told \
             the outcome. Do not make it again, and do not say that it was done.",
        );
        let waiting = self.calls.iter_mut().filter(|open| !open.late).map(|open| {
            open.late = true;
            open.call.id.clone()
        });
        for call in waiting.collect::<Vec<_>>() {
            self.place(ToolResult {
                call,
                text: text.clone(),
                images: Vec::new(),
                is_error: false,
            });
        }
    }

    fn tool_finished(&mut self, result: &ToolResult) {
        let Some(at) = self.calls.iter().position(|open| open.call.id == result.call) else {
            return;
        };
        let OpenCall { call, late, .. } = self.calls.remove(at);
        self.in_run(|run| run.finished(&call, result));
        if late {
            let how = if result.is_error { "did not succeed" } else { "is finished" };
            let arguments = crate::text::clip(&call.arguments, 200);
            let heading = format!("Your earlier call {} {arguments} {how}:", call.name);
            self.tell(format!("{}\n{}", fence::note(&heading), result.text));
        } else {
            self.place(result.clone());
            self.results = true;
        }
    }

    /// Puts a result of the last step among its fellows, ahead of anything said since.
    fn place(&mut self, result: ToolResult) {
        let step = self.messages.iter().enumerate().rev().find_map(|(at, message)| match message {
            Message::Assistant(assistant) => Some((at, assistant)),
            Message::User { .. } | Message::Tool(_) => None,
        });
        let Some((at, step)) = step else { return };
        let rank = |id: &CallId| step.calls.iter().position(|call| call.id == *id);
        let earlier = self.messages[at + 1..].iter().take_while(
            |message| matches!(message, Message::Tool(other) if rank(&other.call) < rank(&result.call)),
        );
        self.messages.insert(at + 1 + earlier.count(), Message::Tool(result));
    }

    fn remove_newest_input(&mut self) {
        let removed = fence::note("Removed: the model's provider refused this content.");
        let first_is_summary = usize::from(self.summary.is_some());
        for (at, message) in self.messages.iter_mut().enumerate().skip(first_is_summary).rev() {
            match message {
                Message::Assistant(_) => break,
                Message::User { text } => {
                    self.latest_requests.pop_if(|said| text.ends_with(&fence::defuse(said)));
                    text.clone_from(&removed);
                    if at == 0 {
                        text.insert_str(0, &fence::note(&self.introduction));
                        self.opening_request.clear();
                    }
                }
                Message::Tool(result) => {
                    (result.text, result.images) = (removed.clone(), Vec::new())
                }
            }
        }
        self.end_epoch();
    }

    fn end_run(&mut self, outcome: Outcome) {
        let unanswered = match outcome {
            Outcome::Answered => None,
            Outcome::Stopped => Some("(The person stopped me before I finished.)"),
            Outcome::Halted(_) => Some("(I was stopped before I finished.)"),
            Outcome::Failed => Some("(An error kept me from answering.)"),
        };
        if let Some(text) = unanswered {
            self.stand_in();
            if !matches!(self.messages.last(), Some(Message::Assistant(_)) | None) {
                let closing = Assistant { text: text.to_owned(), ..Assistant::default() };
                self.messages.push(Message::Assistant(closing));
            }
            self.compaction_wanted = None;
        }
        self.planning &= outcome != Outcome::Stopped;
        self.plan_in_hand = self.run.as_ref().is_some_and(|run| run.follows_plan);
        (self.run, self.news, self.results) = (None, false, false);
    }
}
