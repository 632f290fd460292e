//! `Thread`: a test's handle on a thread, DM or channel of the fake Slack, for awaiting the bot's
//! messages there.

use super::socket::DeliveryId;
use super::state::State;
use super::{FakeSlack, Message, User};

/// A thread, or the unthreaded part of a DM or a channel. All handles on one place share its cursor.
#[derive(Clone)]
pub struct Thread {
    slack: FakeSlack,
    channel: String,
    root: Option<String>,
    said: Option<Message>,
    /// The envelopes of the action that gave this handle.
    pub(super) deliveries: Vec<DeliveryId>,
}

impl Thread {
    pub(super) fn new(slack: FakeSlack, channel: &str, root: Option<&str>) -> Self {
        let (channel, root) = (channel.into(), root.map(String::from));
        Self { slack, channel, root, said: None, deliveries: Vec::new() }
    }

    /// Where an answer to this message belongs: in its thread, but unthreaded after an unthreaded DM.
    pub(super) fn around(slack: FakeSlack, said: Message) -> Self {
        let is_dm = slack.0.state.lock().directory.is_dm(said.channel());
        let thread = Self::new(slack, said.channel(), said.root().or((!is_dm).then(|| said.ts())));
        Self { said: Some(said), ..thread }
    }

    /// The thread under one of the messages here, such as one in a DM.
    pub fn under(&self, message: &Message) -> Self {
        Self::new(self.slack.clone(), &self.channel, Some(message.ts()))
    }

    pub fn channel(&self) -> &str {
        &self.channel
    }

    pub fn root(&self) -> Option<&str> {
        self.root.as_deref()
    }

    /// The person's message that gave this handle.
    pub fn said(&self) -> &Message {
        self.said.as_ref().expect("this handle did not come from a person's message")
    }

    /// Waits until the app has acknowledged the action that gave this handle.
    pub async fn acknowledged(&self) {
        self.wait("an acknowledgement", |state| {
            self.deliveries.iter().all(|&id| state.sockets.is_acknowledged(id)).then_some(())
        })
        .await;
    }

    /// Waits for the bot's first message that no earlier call returned or passed over.
    /// A live stream is not a message yet.
    pub async fn next_message(&self) -> Message {
        self.next_message_where(|_| true).await
    }

    /// The same, passing over messages that are not wanted as they stand.
    pub async fn next_message_where(&self, wanted: impl Fn(&Message) -> bool) -> Message {
        let wanted = |state: &State, it: &Message| !state.streams.contains(it.ts()) && wanted(it);
        self.wait("the bot's next message", |state| self.take(state, wanted)).await
    }

    /// Waits until a live stream here shows this text, among other.
    pub async fn streaming(&self, text: &str) -> Message {
        self.wait(&format!("a stream with {text:?}"), |state| {
            let mut live = self.bot_messages(state).filter(|it| state.streams.contains(it.ts()));
            live.find(|stream| stream.text().contains(text)).cloned()
        })
        .await
    }

    /// The bot's messages here as they stand now, oldest first.
    pub fn messages(&self) -> Vec<Message> {
        self.bot_messages(&self.slack.0.state.lock()).cloned().collect()
    }

    /// Waits until a message stands as wanted, and gives the new copy.
    pub async fn edited(&self, message: &Message, wanted: impl Fn(&Message) -> bool) -> Message {
        self.wait(&format!("an edit of {:?}", message.text()), |state| {
            state.find(message.channel(), message.ts()).filter(|now| wanted(now)).cloned()
        })
        .await
    }

    pub async fn deleted(&self, message: &Message) {
        self.wait(&format!("the deletion of {:?}", message.text()), |state| {
            state.find(message.channel(), message.ts()).is_none().then_some(())
        })
        .await;
    }

    /// Waits for the next message that only this person sees, in this thread or unthreaded in its channel.
    pub async fn next_ephemeral(&self, user: &User) -> Message {
        let what = format!("an ephemeral message to {}", user.id());
        self.wait(&what, |state| self.take_ephemeral(state, user)).await
    }

    pub(super) fn take(
        &self,
        state: &mut State,
        wanted: impl Fn(&State, &Message) -> bool,
    ) -> Option<Message> {
        let place = (self.channel.clone(), self.root.clone());
        let cursor = state.cursors.get(&place).map_or("", String::as_str);
        let next = self.bot_messages(state).find(|m| m.ts() > cursor && wanted(state, m))?.clone();
        state.cursors.insert(place, next.ts().into());
        Some(next)
    }

    pub(super) fn take_ephemeral(&self, state: &mut State, user: &User) -> Option<Message> {
        let index = state.ephemerals.iter().position(|(reader, message)| {
            reader == user.id()
                && message.channel() == self.channel
                && (message.root().is_none() || message.root() == self.root())
        })?;
        Some(state.ephemerals.remove(index).1)
    }

    fn bot_messages<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Message> {
        state.messages.iter().filter(|message| {
            message.is_from_bot()
                && message.channel() == self.channel
                && message.root() == self.root()
        })
    }

    pub(super) async fn wait<T>(&self, what: &str, look: impl FnMut(&mut State) -> Option<T>) -> T {
        let thread = self.root().map(|root| format!(" thread {root}")).unwrap_or_default();
        self.slack.wait(&format!("{what} in [{}{thread}]", self.channel), look).await
    }
}
