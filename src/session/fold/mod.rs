//! How each event changes a conversation.
//!
//! Two things hold after any event. Each call's result sits straight after its call, and within an
//! epoch nothing that a model was sent ever changes.

mod calls;

use super::{
    Conversation, Event, Heritage, LoadedSkill, Mark, Note, OpenCall, Outcome, Run, Said, Stage,
    fence, run::signature,
};
use crate::{
    model::{Assistant, CallId, Image, Message, ToolCall, Usage},
    subagents::{Effort, Report},
};

const PLAN_FIRST: &str = "Plan first. Write the steps with the todo tool, looking things up if you \
    need to, and sum the plan up in a sentence or two. Change nothing: the person will press Go.";
const REQUESTS_KEPT: usize = 5;
pub const RELAYS_KEPT: usize = 3;
const SKILLS_KEPT: usize = 8;
const SOURCES_KEPT: usize = 120;
const URLS_KEPT: usize = 200;

impl Conversation {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Opened { id, with, introduction, since } => {
                *self = Self { last_heard: since.clone(), ..Self::default() };
                (self.id, self.with) = (id.clone(), Some(with.clone()));
                self.introduction = introduction.clone();
            }
            Event::Said(said) => self.hear(said),
            Event::Briefed { said, heritage } => {
                self.hear(said);
                self.unattended.clone_from(&heritage.unattended);
                // A model wrote the task, so the addresses in it do not count as typed.
                let Heritage { known_urls, doubted, .. } = heritage.clone();
                (self.known_urls, self.doubted) = (known_urls, doubted);
            }
            Event::Fired { said, unattended, typed_urls } => {
                self.hear(said);
                (self.unattended, self.known_urls) = (Some(unattended.clone()), typed_urls.clone());
            }
            Event::Relayed { text } => {
                let heading =
                    fence::note("Meanwhile a schedule of the person's ran, and posted here:");
                self.relayed.push(format!("{heading}\n{}\n", fence::data("schedule", text)));
                self.relayed.drain(..self.relayed.len().saturating_sub(RELAYS_KEPT));
            }
            Event::Preferred { preferences } => self.preferences = preferences.clone(),
            Event::Pinned { entries } => self.pinned = Some(entries.clone()),
            Event::Remembered { entries } => self.written.extend(entries.iter().cloned()),
            Event::MemoryFull => self.in_run(|run| run.found_memory_full = true),
            Event::RunStarted { run, .. } => self.run = Some(Run::new(run.clone())),
            Event::EpochStarted { fingerprint } => self.start_epoch(fingerprint),
            Event::ModelReplied { message, usage, worked_ms, .. } => {
                self.model_replied(message, usage);
                self.in_run(|run| run.worked_ms += worked_ms);
            }
            Event::ModelFailed { worked_ms, .. } => self.in_run(|run| run.worked_ms += worked_ms),
            Event::Noted { note, text } => {
                self.tell(fence::note(text));
                if self.conclusion.take_if(|_| *note == Note::GoOn).is_some() {
                    self.this_try = Effort::default();
                }
                let resumes_plan = *note == Note::GoOn && self.plan_in_hand;
                self.in_run(|run| {
                    run.notes.push((*note, run.steps));
                    run.follows_plan |= resumes_plan;
                });
            }
            Event::Asked { call, approval, outcome_unknown } => {
                self.asked(call, approval, *outcome_unknown);
            }
            Event::Inquired { call, approval, asking } => self.in_call(call, |open| {
                (open.stage, open.asking) =
                    (Stage::Waiting(approval.clone()), Some(asking.clone()));
            }),
            Event::Answered { call, inquiry, values } => self.in_call(call, |open| {
                (open.stage, open.asking) = (Stage::Ready, None);
                open.answers.push((inquiry.clone(), values.clone()));
            }),
            Event::Amended { call, arguments, how } => self.in_call(call, |open| {
                let call = ToolCall { arguments: arguments.clone(), ..open.call.clone() };
                let (amended, prepared) = (Some(how.clone()), open.prepared.take());
                let anew = OpenCall::new(call, open.made_in.take());
                *open = OpenCall { late: open.late, amended, prepared, ..anew };
            }),
            Event::Prepared { call, arguments } => self.in_call(call, |open| {
                (open.call.arguments, open.prepared) = (arguments.clone(), Some(arguments.clone()));
                open.granted_by.clear();
            }),
            Event::Allowed(allowance) => self.allowances.push(allowance.clone()),
            Event::Delegated { call, fan_out } => {
                self.in_call(call, |open| open.stage = Stage::Delegated(fan_out.clone()));
            }
            Event::Collected { effort, doubted } => {
                self.in_run(|run| run.owed = run.owed.plus(*effort));
                doubted.iter().for_each(|call| self.doubt(call.clone()));
            }
            Event::Told { text } => self.tell(text.clone()),
            Event::Concluded(conclusion) => {
                (self.conclusion, self.conclusions) =
                    (Some(conclusion.clone()), self.conclusions + 1);
            }
            Event::StoodIn => self.stand_in(),
            Event::Invited { approval } => self.invitation = Some(approval.clone()),
            Event::Decided(decision) => self.decided(decision),
            Event::Withdrawn { approval } => {
                self.invitation.take_if(|open| open == approval);
            }
            Event::ToolStarted { call, repeatable, .. } => {
                if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) {
                    open.stage = Stage::Started { repeatable: *repeatable };
                    open.is_under_way = true;
                    self.doubted.retain(|doubted| *doubted != signature(&open.call));
                }
            }
            Event::ToolFinished { result, worked_ms } => {
                self.tool_finished(result);
                self.in_run(|run| run.worked_ms += worked_ms);
            }
            Event::ToolsOffered { names } => self.offered = names.clone(),
            Event::SkillLoaded(skill) => self.load(skill),
            Event::OwnSkillsChanged(now) => {
                self.skills.retain(|loaded| !self.own_skills.outdates(now, loaded));
                self.own_skills = now.clone();
            }
            Event::UrlsFound { urls } => self.know(urls.iter().cloned()),
            Event::Retrieved { sources } => {
                self.sources.retain(|known| !sources.contains(known));
                self.sources.splice(..0, sources.iter().cloned());
                self.sources.truncate(SOURCES_KEPT);
            }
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
                *self = Self { pinned: None, written: Vec::new(), ..(**state).clone() };
                (self.compaction_wanted, self.compaction_skipped_at) = (None, None);
                self.end_epoch();
            }
            Event::CompactionSkipped { tokens } => {
                (self.compaction_wanted, self.compaction_skipped_at) = (None, Some(*tokens));
            }
            Event::Spent { usage, .. } => self.in_run(|run| run.spend(usage)),
            Event::InputRemoved => self.remove_newest_input(),
            Event::Status { slot } => self.status_slot = slot.clone(),
            Event::Drafting { slot } => self.draft_slot = slot.clone(),
            Event::RunEnded { outcome, .. } => self.end_run(*outcome),
        }
    }

    fn in_run(&mut self, change: impl FnOnce(&mut Run)) {
        self.run.as_mut().map(change);
    }

    fn in_call(&mut self, call: &CallId, change: impl FnOnce(&mut OpenCall)) {
        self.calls.iter_mut().find(|open| open.call.id == *call).map(change);
    }

    fn tell(&mut self, text: String) {
        self.show(text, Vec::new());
    }

    fn show(&mut self, text: String, images: Vec<Image>) {
        let text = match self.messages.is_empty() {
            true => format!("{}\n{text}", fence::note(&self.introduction)),
            false => text,
        };
        self.in_run(|run| run.read_untrusted |= fence::holds_data(&text) || !images.is_empty());
        self.messages.push(Message::User { text, images });
        self.news = true;
    }

    fn hear(&mut self, said: &Said) {
        let mut heading = said
            .at
            .to_zoned_datetime(self.preferences.time_zone())
            .strftime("%a %F %H:%M %Q")
            .to_string();
        self.planning |= said.plan_first;
        if self.planning {
            heading = format!("{heading}. {PLAN_FIRST}");
        }
        if self.messages.is_empty() {
            self.opening_request = said.text.clone();
        }
        self.know(crate::text::urls(&said.text));
        self.latest_requests.push(said.text.clone());
        self.latest_requests.drain(..self.latest_requests.len().saturating_sub(REQUESTS_KEPT));
        if let Some(message) = said.message.clone() {
            self.last_heard = Some(Mark { message, at: said.at });
        }
        let text =
            format!("{}\n{}\n{}", said.context, fence::note(&heading), fence::defuse(&said.text));
        let text = std::mem::take(&mut self.relayed).concat() + &text;
        self.show(text.trim_start().to_owned(), said.images.clone());
        self.in_run(|run| (run.trail, run.unsent) = Default::default());
    }

    fn load(&mut self, skill: &LoadedSkill) {
        let is_new = !self.skills.iter().any(|loaded| loaded.name == skill.name);
        self.skills.retain(|loaded| loaded.name != skill.name);
        self.skills.push(skill.clone());
        self.skills.drain(..self.skills.len().saturating_sub(SKILLS_KEPT));
        // Loading it again must not buy more rounds.
        self.in_run(|run| {
            let last_round = skill.max_rounds.map(|rounds| run.steps.saturating_add(rounds));
            if skill.is_personal {
                // Nor may a person's own skill lift the limit that a team's has set.
                run.last_round = run.last_round.into_iter().chain(last_round).min();
            } else if is_new || run.last_round.is_none() {
                run.last_round = run.last_round.max(last_round);
            }
        });
    }

    fn know(&mut self, urls: impl Iterator<Item = String>) {
        self.known_urls.splice(..0, urls.take(URLS_KEPT));
        self.known_urls.truncate(URLS_KEPT);
    }

    fn start_epoch(&mut self, fingerprint: &str) {
        self.epoch += 1;
        self.pinned.get_or_insert_default();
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
        (self.news, self.results, self.conclusion) = (false, false, None);
        self.in_run(|run| {
            run.steps += 1;
            run.spend(usage);
            run.pay_for_subagents();
            run.wrote(message);
            run.empty_replies = if empty { run.empty_replies + 1 } else { 0 };
            if message.calls.is_empty() { run.trail.clear() } else { run.called(&message.calls) }
        });
        let run = self.run.as_ref().map(|run| &run.id);
        self.calls.extend(message.calls.iter().map(|it| OpenCall::new(it.clone(), run.cloned())));
        if !empty {
            self.messages.push(Message::Assistant(message.clone()));
        }
    }

    fn remove_newest_input(&mut self) {
        let removed = fence::note("Removed: the model's provider refused this content.");
        let first_is_summary = usize::from(self.summary.is_some());
        for (at, message) in self.messages.iter_mut().enumerate().skip(first_is_summary).rev() {
            match message {
                Message::Assistant(_) => break,
                Message::User { text, images } => {
                    images.clear();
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
        let Report { effort, this_try, .. } = self.report();
        (self.effort, self.this_try) = (effort, this_try);
        self.last_run = self.run.take().map(|run| run.id).or(self.last_run.take());
        (self.news, self.results) = (false, false);
    }
}
