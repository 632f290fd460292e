//! A scripted adapter that sends a case's messages and clicks. It posts nowhere.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_protocol::{
    Adapter, Addressing, Attachment, Button, Capabilities, Card, ChannelId, Click, Content,
    Delivery, Destination, DownloadError, Gateway, History, HistoryRange, Incoming, ListenResult,
    Membership, MessageHandle, MessageId, Misconfigured, NotStored, PastMessage, Person, PersonId,
    Place, Platform, Profile, RoomKind, Route, Row, SendError, Span, Submission, ThreadId, UserId,
    WorkspaceId,
};
use tokio_util::sync::CancellationToken;

use super::case::{Case, CaseResponse, Upload};
use crate::domain::random_code;

/// Button names that are never sent as a message, even if their card does not come.
const DECISIONS: [&str; 10] = [
    "approve",
    "allow_here",
    "reject",
    "run_again",
    "was_done",
    "skip",
    "continue",
    "go",
    "cancel",
    "leave_blank",
];

pub struct ScriptedPlatform {
    case: Case,
    person: PersonId,
    place: Place,
    /// The cards that still have buttons, oldest first.
    cards: Mutex<Vec<(MessageHandle, Card)>>,
    /// The answers since the case's own message.
    pub answers: Mutex<Vec<String>>,
}

impl ScriptedPlatform {
    pub fn new(case: Case) -> Self {
        let anybody = PersonId { platform: Platform::chat("slack"), user: UserId::new("U0PERSON") };
        let person = case.person.clone().unwrap_or(anybody);
        let workspace = WorkspaceId::new("eval");
        let place = match case.room.as_ref().and_then(Place::top_level_of) {
            Some(room) => Place { workspace, thread: Some(ThreadId::new("thread")), ..room },
            None => {
                let (platform, channel) = (person.platform, ChannelId::new("dm"));
                Place { platform, workspace, channel, thread: None, kind: RoomKind::Direct }
            }
        };
        Self { case, person, place, cards: Mutex::default(), answers: Mutex::default() }
    }

    async fn play(&self, gateway: &dyn Gateway) -> Result<(), NotStored> {
        for exchange in &self.case.earlier {
            self.send_message(gateway, &exchange.message, false).await?;
        }
        self.answers.lock().clear();
        self.send_message(gateway, &self.case.message, true).await?;
        for response in &self.case.responses {
            match response {
                CaseResponse::Form(values) => {
                    _ = self.click_button(gateway, "fill", values).await?
                }
                CaseResponse::Words(words)
                    if self.click_button(gateway, words, &[]).await?
                        || DECISIONS.contains(&words.as_str()) => {}
                CaseResponse::Words(words) => self.send_message(gateway, words, false).await?,
            }
        }
        Ok(())
    }

    async fn send_message(
        &self,
        gateway: &dyn Gateway,
        text: &str,
        with_context: bool,
    ) -> Result<(), NotStored> {
        let attachment =
            |it: &Upload| Attachment { name: it.name.clone(), size: None, handle: it.text.clone() };
        let message = Incoming {
            is_by_bot: false,
            id: MessageId::new(random_code(12)),
            place: self.place.clone(),
            author: self.person.clone(),
            markdown: text.into(),
            addressing: Addressing::Bot,
            in_thread: with_context && !self.case.thread.is_empty(),
            files: self.case.files.iter().filter(|_| with_context).map(attachment).collect(),
            quote: None,
        };
        gateway.message(message).await?;
        gateway.wait_until_idle(&self.route()).await
    }

    /// Clicks the button as each person that the card names, until the card is closed. False if no
    /// card has that button.
    async fn click_button(
        &self,
        gateway: &dyn Gateway,
        name: &str,
        values: &[String],
    ) -> Result<bool, NotStored> {
        let is_match = |button: &&Button| {
            button.value.rsplit(':').next() == Some(name) || button.label.eq_ignore_ascii_case(name)
        };
        let found = self.cards.lock().iter().find_map(|(posted, card)| {
            Some((posted.clone(), card.clone(), card.buttons.iter().find(is_match)?.value.clone()))
        });
        let Some((posted, card, value)) = found else { return Ok(false) };
        let mut clickers = vec![self.person.clone()];
        for row in card.rows {
            let Row::Text(spans) = row else { continue };
            clickers.extend(spans.into_iter().filter_map(|span| match span {
                Span::Person(person) => Some(person.id),
                _ => None,
            }));
        }
        // Clicks in reverse order, since those who may decide are named last.
        for clicker in clickers.into_iter().rev() {
            let click = |value| Click {
                id: MessageId::new(random_code(12)),
                place: self.place.clone(),
                clicker: clicker.clone(),
                value,
            };
            if let Some(form) = gateway.click(click(value.clone())).await? {
                gateway.submit(Submission { click: click(form.id), values: values.into() }).await?;
            }
            gateway.wait_until_idle(&self.route()).await?;
            if self.cards.lock().iter().all(|(open, _)| *open != posted) {
                break;
            }
        }
        Ok(true)
    }
}

#[async_trait]
impl Adapter for ScriptedPlatform {
    fn route(&self) -> Route {
        self.place.route()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            status_card: false,
            drafts: false,
            forms: true,
            shows_full_lists: true,
            long_answers_as_files: false,
            max_file_bytes: usize::MAX,
            layout: None,
            listens_during_shutdown: false,
        }
    }

    async fn listen(&self, gateway: Arc<dyn Gateway>, _: CancellationToken) -> ListenResult {
        let played = self.play(&*gateway).await;
        played.map_err(|error| Misconfigured(format!("the temporary store failed: {error}")))
    }

    fn is_ready(&self) -> bool {
        true
    }

    async fn profile(&self, id: &PersonId) -> Result<Profile, SendError> {
        let person = Person { id: id.clone(), name: id.user.to_string() };
        Ok(Profile::new(person, Membership::Member))
    }

    async fn send(&self, delivery: &Delivery) -> Result<MessageHandle, SendError> {
        let posted = delivery.replaces.clone().unwrap_or_else(|| MessageHandle::new(&delivery.key));
        let mut cards = self.cards.lock();
        let at = cards.iter().position(|(open, _)| *open == posted).unwrap_or(cards.len());
        cards.retain(|(open, _)| *open != posted);
        match &delivery.content {
            _ if delivery.to != Destination::Place(self.place.clone()) => {}
            Content::Answer(text) => self.answers.lock().push(text.clone()),
            Content::Card(card) if !card.buttons.is_empty() => {
                cards.insert(at, (posted.clone(), card.clone()))
            }
            _ => {}
        }
        Ok(posted)
    }

    async fn history(&self, _: HistoryRange<'_>) -> Result<History, SendError> {
        let replies = self.case.thread.iter().zip(0..).map(|(past, at)| PastMessage {
            details: Default::default(),
            id: MessageId::new(at.to_string()),
            author: past.from.trim_start_matches('@').into(),
            is_own: false,
            at,
            markdown: past.text.clone(),
            files: Vec::new(),
        });
        Ok(History { messages: replies.collect(), ..History::default() })
    }

    /// A file's handle is its text.
    async fn download(&self, file: &Attachment, _: usize) -> Result<Vec<u8>, DownloadError> {
        Ok(file.handle.clone().into())
    }
}
