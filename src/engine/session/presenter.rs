//! Shows a run in the chat: progress, the status card, streamed drafts and the answer. Progress
//! goes straight to the platform's adapter, and messages are queued through the session's journal.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Button, ButtonStyle, Capabilities, Card, Content, Destination, File, Mention,
    Mentioned, MessageId, PersonId, Progress, ProgressTarget, Row,
    markdown::{self, Layout},
};
use tokio::time::Instant;

use super::{draft::Draft, open_journal::Journal};
use crate::{
    domain::{ButtonValue, Event, Limits, Session, random_code},
    store::Outgoing,
    text::tokens,
};

/// Status edits are rare, since platforms rate-limit edits and answers need them more.
const STATUS_EDIT_INTERVAL: Duration = Duration::from_secs(15);
/// A longer answer is sent as a file.
const MAX_ANSWER_CHARS: usize = 20_000;
/// The most that is shown of an answer that is sent as a file.
const PREVIEW_TOKENS: u64 = 300;

pub struct Presenter<'a> {
    pub adapter: &'a dyn Adapter,
    /// The platform's capabilities. A subagent has no status card and no drafts.
    pub capabilities: Capabilities,
    pub target: ProgressTarget,
    pub draft: Arc<Draft>,
    status: StatusCard,
    status_delay: Duration,
}

/// The card that a long run posts, with its latest tool call and a Stop button.
struct StatusCard {
    due: Instant,
    latest_call: Option<String>,
    is_current: bool,
}

impl StatusCard {
    fn due_in(delay: Duration) -> Self {
        Self { due: Instant::now() + delay, latest_call: None, is_current: false }
    }
}

impl<'a> Presenter<'a> {
    pub fn new(adapter: &'a dyn Adapter, journal: &Journal<'_>, limits: &Limits) -> Self {
        let (Session { owner, place, .. }, state) = (journal.session(), journal.state());
        let request = state.last_message.as_ref().filter(|_| state.run.is_some());
        let target = ProgressTarget {
            place: place.clone(),
            person: owner.clone(),
            message: request.map(|position| position.message.clone()),
            status: t!("session.status").into(),
        };
        let mut capabilities = adapter.capabilities();
        capabilities.status_card &= !journal.is_subagent();
        capabilities.drafts &= !journal.is_subagent();
        let status_delay = Duration::from_secs(limits.seconds_before_status.into());
        let draft = Arc::new(Draft::new(limits, place.platform));
        let status = StatusCard::due_in(status_delay);
        Self { adapter, capabilities, target, draft, status, status_delay }
    }

    /// Shows progress, if anybody waits for it. A subagent's progress shows only on its card.
    pub fn show(&self, journal: &Journal<'_>, progress: Progress) {
        if journal.is_watched() {
            self.adapter.show_progress(&self.target, progress);
        }
    }

    /// Moves the typing indicator to the person's newest message.
    pub fn move_indicator(&mut self, journal: &Journal<'_>, message: Option<MessageId>) {
        if self.target.message != message {
            self.show(journal, Progress::Idle);
            self.target.message = message;
            self.show(journal, Progress::Working);
        }
    }

    /// Shows that a call starts, and keeps its preview for the status card.
    pub fn show_call(&mut self, journal: &Journal<'_>, preview: String) {
        self.status.is_current &= self.status.latest_call.as_ref() == Some(&preview);
        self.status.latest_call = Some(preview.clone());
        self.show(journal, Progress::Tool(preview));
    }

    /// When the status card should next be posted or edited, if it should.
    pub fn status_due(&self) -> Option<Instant> {
        (self.capabilities.status_card && !self.status.is_current).then_some(self.status.due)
    }

    pub fn post_status(&mut self, journal: &mut Journal<'_>) {
        (self.status.is_current, self.status.due) = (true, Instant::now() + STATUS_EDIT_INTERVAL);
        let Some(run) = journal.run_id() else { return };
        let slot = journal.state().status_slot.clone().unwrap_or_else(|| {
            let slot = format!("status/{}", random_code(10));
            journal.record(Event::Status { slot: Some(slot.clone()) });
            slot
        });
        let stop = Button {
            label: t!("button.stop").into(),
            value: ButtonValue::Stop { session: journal.session().id, run }.to_string(),
            style: ButtonStyle::Danger,
            typed: "!stop".into(),
        };
        let rows = self.status.latest_call.iter().map(Row::text).collect();
        let card = Card { title: t!("session.working").into(), rows, buttons: vec![stop] };
        journal.post_in_slot(slot, Content::Card(card));
    }

    pub fn remove_status(&mut self, journal: &mut Journal<'_>) {
        self.status = StatusCard::due_in(self.status_delay);
        if let Some(slot) = journal.state().status_slot.clone() {
            journal.post_in_slot(slot, Content::Nothing);
            journal.record(Event::Status { slot: None });
        }
    }

    pub fn post_draft(&self, journal: &mut Journal<'_>, mut text: String) {
        text.truncate(Mention::trim_unfinished(&text).len());
        if text.is_empty() || journal.state().unattended.is_some() {
            return self.discard_draft(journal);
        }
        // The last version stays, until the answer turns out to be a file.
        if self.capabilities.layout.is_some_and(|layout| !layout.fits(&text)) {
            return;
        }
        let slot = journal.state().draft_slot.clone().unwrap_or_else(|| {
            let slot = format!("draft/{}", random_code(10));
            journal.record(Event::Drafting { slot: Some(slot.clone()) });
            slot
        });
        journal.post_in_slot(slot, Content::Draft(text));
    }

    /// Removes the streamed text, since it is not part of the answer.
    pub fn discard_draft(&self, journal: &mut Journal<'_>) {
        self.show(journal, Progress::Discard);
        remove_draft(journal);
    }

    /// Posts the answer, or its start and a file where it is too long for the chat. Its mentions
    /// of the people in `live` notify them.
    pub fn post_answer(&self, journal: &mut Journal<'_>, text: String, live: Vec<PersonId>) {
        let layout = self.capabilities.layout;
        let is_long =
            self.capabilities.long_answers_as_files && text.chars().count() > MAX_ANSWER_CHARS;
        if !is_long && layout.is_none_or(|layout| layout.fits(&text)) {
            return replace_draft(journal, Content::Answer(text), live);
        }
        // A file notifies nobody, so its live mentions lead the message.
        let is_live =
            |it: &Mention| matches!(&it.target, Mentioned::Person(id) if live.contains(id));
        let mentions = markdown::mentions(&text).into_iter().map(|(_, it)| it).filter(is_live);
        let pings: String =
            mentions.unique_by(|it| it.target.clone()).map(|it| format!("{it} ")).collect();
        let text = markdown::with_plain_mentions(&text);
        let start = format!("{pings}{}\n\n{}", t!("files.long_answer"), preview(&text, layout));
        replace_draft(journal, Content::Answer(start), live);
        let file = File { name: "answer.md".into(), bytes: text.into() };
        let to = Destination::Place(journal.session().place.clone());
        journal.pending.outbox.push(Outgoing::document(to, file));
    }
}

/// Removes the draft's message, if one is up.
pub fn remove_draft(journal: &mut Journal<'_>) {
    if journal.state().draft_slot.is_some() {
        replace_draft(journal, Content::Nothing, Vec::new());
    }
}

/// Posts the content, in place of the draft if there is one.
fn replace_draft(journal: &mut Journal<'_>, content: Content, live: Vec<PersonId>) {
    let message = journal.here(content).mentioning(live);
    let Some(slot) = journal.state().draft_slot.clone() else {
        return journal.pending.outbox.push(message);
    };
    journal.pending.outbox.push(message.in_slot(slot));
    journal.record(Event::Drafting { slot: None });
}

/// The start of a text, in whole lines where it has them, and within one message.
fn preview(text: &str, layout: Option<Layout>) -> &str {
    let one_message = layout.map(|layout| Layout { max_messages: 1, ..layout });
    let mut starts = (0..8).map(|halvings| {
        let start = tokens::head(text, PREVIEW_TOKENS >> halvings);
        without_half_of_code(
            text,
            start.rsplit_once('\n').map_or(start, |(whole_lines, _)| whole_lines),
        )
    });
    starts.find(|start| one_message.is_none_or(|layout| layout.fits(start))).unwrap_or_default()
}

/// Ends the start of a text before code that it cuts in two, if that would turn the code into markup.
fn without_half_of_code<'t>(text: &'t str, start: &'t str) -> &'t str {
    let cut = markdown::code_ranges(text).into_iter().find(|code| code.contains(&start.len()));
    let stays_code = |at: usize| {
        markdown::code_ranges(start).iter().any(|it| it.start == at && it.end == start.len())
    };
    cut.filter(|code| !stays_code(code.start)).map_or(start, |code| &text[..code.start])
}
