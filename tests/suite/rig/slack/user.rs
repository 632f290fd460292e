//! `User`: a test's handle for writing, clicking and reacting as one person in the fake Slack.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::directory::{ChannelKind, Role};
use super::message::unescape;
use super::socket::DeliveryId;
use super::state::State;
use super::{BOT_USER, FakeSlack, Message, Thread};
use crate::rig::chat::Upload;

/// A person, or another bot. Text goes out as given, so write it as Slack would: `&lt;`, `<@U0OMAR>`.
#[derive(Clone)]
pub struct User {
    slack: FakeSlack,
    id: String,
}

impl User {
    pub(super) fn new(slack: FakeSlack, id: &str) -> Self {
        Self { slack, id: id.into() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Mentions the bot in a channel, and gives the thread under that message.
    pub fn mentions(&self, channel: &str, text: &str) -> Sent {
        self.says(channel, &mention(text))
    }

    /// Writes in a channel without a mention, and gives the thread under that message.
    pub fn says(&self, channel: &str, text: &str) -> Sent {
        self.post(channel, None, json!({"text": text}))
    }

    pub fn mentions_in(&self, thread: &Thread, text: &str) -> Sent {
        self.replies(thread, &mention(text))
    }

    /// Writes in a thread without a mention.
    pub fn replies(&self, thread: &Thread, text: &str) -> Sent {
        self.writes(thread, text, json!({}))
    }

    /// Writes a message with further fields, such as `blocks` or `attachments`.
    pub fn writes(&self, thread: &Thread, text: &str, mut fields: Value) -> Sent {
        fields["text"] = text.into();
        self.post(thread.channel(), thread.root(), fields)
    }

    pub fn uploads(&self, thread: &Thread, text: &str, file: Upload) -> Sent {
        self.uploads_all(thread, text, vec![file])
    }

    pub fn uploads_all(&self, thread: &Thread, text: &str, files: Vec<Upload>) -> Sent {
        let stored =
            files.into_iter().map(|file| self.slack.change(|state| state.store_file(file)));
        let files = Vec::from_iter(stored);
        self.writes(thread, text, json!({"subtype": "file_share", "files": files}))
    }

    /// Forwards a message, with a comment.
    pub fn shares(&self, thread: &Thread, text: &str, shared: &Message) -> Sent {
        let author = self.slack.0.state.lock().directory.profile(shared.author()).unwrap();
        let attachment = json!({
            "is_share": true, "is_msg_unfurl": true, "ts": shared.ts(), "channel_id": shared.channel(),
            "author_id": shared.author(), "author_name": author["real_name"],
            "text": shared.raw()["text"], "files": shared.raw()["files"],
        });
        self.writes(thread, text, json!({"attachments": [attachment]}))
    }

    /// Types `/teamhand` and this text, and gives the unthreaded part of the channel.
    pub fn commands(&self, channel: &str, text: &str) -> Sent {
        let delivery = self.slack.change(|state| state.slash_command(&self.id, channel, text));
        Sent::new(self.slack.channel(channel), vec![delivery])
    }

    /// Waits for a modal, submits these values by label, and gives the view as it was opened.
    pub async fn fills_modal(&self, values: &[(&str, &str)]) -> Value {
        let view = self.slack.wait("a modal", |state| state.modals.remove(&self.id)).await;
        let delivery = self.slack.change(|state| state.submit(&self.id, view.clone(), values));
        let is_taken = |state: &mut State| state.sockets.is_acknowledged(delivery).then_some(());
        self.slack.wait("the modal to close", is_taken).await;
        view
    }

    pub fn dms(&self, text: &str) -> Sent {
        self.replies(&self.dm(), text)
    }

    /// The unthreaded part of this person's DM with the bot.
    pub fn dm(&self) -> Thread {
        self.slack.channel(&self.slack.change(|state| state.directory.open_dm(&self.id)))
    }

    /// Replaces the whole text of a message, such as `thread.said()`.
    pub fn edits(&self, message: &Message, text: &str) -> Sent {
        assert_eq!(message.author(), self.id, "people edit only their own messages");
        let mut raw = message.raw().clone();
        raw["text"] = text.into();
        let (after, delivery) = self.slack.change(|state| state.edit(message, raw));
        Sent::new(Thread::around(self.slack.clone(), after), vec![delivery])
    }

    /// Adds a reaction by its name, or takes it off.
    pub fn reacts(&self, message: &Message, name: &str, is_added: bool) -> Sent {
        let delivery = self.slack.change(|state| state.react(&self.id, message, name, is_added));
        Sent::new(self.slack.channel(message.channel()), vec![delivery])
    }

    /// Clicks a button on this copy of a message, even if the message has changed since.
    #[track_caller]
    pub fn clicks(&self, message: &Message, label: &str) -> Sent {
        self.click(message, action(message, label))
    }

    /// The same, from a client that sends another value than the button's.
    #[track_caller]
    pub fn clicks_forged(&self, message: &Message, label: &str, value: &str) -> Sent {
        let mut action = action(message, label);
        action["value"] = value.into();
        self.click(message, action)
    }

    pub(super) fn presses(&self, message: &Message, own_value: &str, sent: &str) -> Sent {
        let mut action = action_of(message.button(|button| button["value"] == own_value).unwrap());
        action["value"] = sent.into();
        self.click(message, action)
    }

    /// From now on ephemeral messages there cannot reach this person.
    pub fn leaves(&self, channel: &str) {
        self.slack.change(|state| state.directory.remove_from(channel, &self.id));
    }

    fn post(&self, channel: &str, root: Option<&str>, mut raw: Value) -> Sent {
        let (message, deliveries) = self.slack.change(|state| {
            if state.directory.channel(channel).is_none() {
                state.directory.add_channel(channel, ChannelKind::Ordinary);
            }
            let team = state.directory.team_of(&self.id);
            raw["user"] = self.id.as_str().into();
            raw["team"] = team.into();
            if state.directory.role(&self.id) == Some(Role::Bot) {
                raw["bot_id"] = self.id.replacen('U', "B", 1).into();
            } else {
                raw["client_msg_id"] = format!("client-{}", state.next_ts()).into();
            }
            if state.directory.role(&self.id) == Some(Role::Outsider)
                || state.directory.channel(channel) == Some(&ChannelKind::Shared)
            {
                raw["user_team"] = team.into();
                raw["source_team"] = team.into();
            }
            let message = state.add(channel, root, raw);
            let deliveries = state.announce(&message);
            (message, deliveries)
        });
        Sent::new(Thread::around(self.slack.clone(), message), deliveries)
    }

    fn click(&self, message: &Message, action: Value) -> Sent {
        let delivery = self.slack.change(|state| {
            let label = &action["text"]["text"];
            state.note(format!("[{}] {} clicks {label}", message.channel(), self.id));
            state.click(&self.id, message, action)
        });
        let thread = Thread::new(self.slack.clone(), message.channel(), message.root());
        Sent::new(thread, vec![delivery])
    }
}

fn mention(text: &str) -> String {
    format!("<@{BOT_USER}> {text}").trim_end().into()
}

#[track_caller]
fn action(message: &Message, label: &str) -> Value {
    let Some(found) = message.button(|button| unescape(&button["text"]["text"]) == label) else {
        panic!("There is no {label:?} button on: {message}");
    };
    action_of(found)
}

fn action_of((block, button): (&Value, &Value)) -> Value {
    let mut action = button.clone();
    action["block_id"] = block["block_id"].clone();
    if action["action_id"].is_null() {
        action["action_id"] = "auto".into();
    }
    action
}

/// Something that has just happened in Slack. Awaiting it waits until the app has acknowledged it.
#[must_use = "await it, or call without_waiting"]
pub struct Sent(Thread);

impl Sent {
    pub(super) fn new(mut thread: Thread, deliveries: Vec<DeliveryId>) -> Self {
        thread.deliveries = deliveries;
        Self(thread)
    }

    pub fn without_waiting(self) -> Thread {
        self.0
    }
}

impl IntoFuture for Sent {
    type Output = Thread;
    type IntoFuture = BoxFuture<'static, Thread>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.0.acknowledged().await;
            self.0
        })
    }
}
