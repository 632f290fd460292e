//! Checks that a message is for the bot and that its author has access and is within the limits.
//! Then it stores the message once, and queues it for the agent, runs its command, or applies it as
//! an edit to a tool call that awaits approval. Replies and refusals are queued in the outbox.

use std::time::Duration;

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{
    Addressing, Content, Destination, Failure, Freshness, Incoming, Membership, MessageId, Person,
    Place, Profile, RoomId, RoomKind,
};

use super::{
    ChatGateway,
    commands::{Parsed, is_too_long},
    refusals,
};
use crate::{
    domain::{Input, Session},
    engine::{
        access::AccessDenied,
        approvals::{self},
        commands::{Action, ActionResult, Invocation, Response, notice_place},
    },
    store::{
        InboxId, Outgoing, Tx, ignored, inbox, outbox, queue,
        revisions::second_key,
        threads::{self, FollowUp},
    },
    text::explain,
};

/// How a message reached the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrival<'a> {
    Live,
    /// From the history, with the time at which it was written. Such messages come all at once
    /// through no fault of their author's, so no rate limit applies.
    Missed(Timestamp),
    /// As an edit that arrived before its message, with the key of that edit.
    Edited(&'a str),
}

impl Arrival<'_> {
    pub fn is_missed(self) -> bool {
        matches!(self, Self::Missed(_))
    }
}

impl ChatGateway {
    /// Checks a message, and then queues it or runs its command. Rare branches are boxed, or each
    /// of thousands of futures that wait for the store would hold memory for them.
    pub(super) async fn receive(
        &self,
        message: &Incoming,
        key: &str,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<()> {
        if !self.should_read(message).await? {
            return Ok(());
        }
        let Some(profile) = self.admit(message, arrival).await? else { return Ok(()) };
        let Incoming { author, place, .. } = message;
        let (by, parsed) = (&profile.person, Parsed::of(message));
        let at =
            if let Arrival::Missed(written_at) = arrival { written_at } else { Timestamp::now() };
        let invocation = Invocation { message, by, at, arguments: "", store: &self.store };
        let response = self.interpret(parsed, &invocation).await?;
        if response.is_stop() && Box::pin(self.stop_in_room(message, key)).await? {
            return Ok(());
        }

        let is_for_agent = matches!((parsed, &response), (Parsed::Words(_), Response::Queue(_)));
        let asked_in =
            if is_for_agent { self.place_of_open_question(message).await? } else { None };
        let place = asked_in.as_ref().unwrap_or(place);
        // Somebody who is over a limit must still be able to stop a run.
        let is_limited = !response.is_stop();
        let is_rate_limited = is_limited && !arrival.is_missed();
        let shared_delay = match is_rate_limited {
            true => self.throttle.count_shared(&self.store, message, key).await,
            false => Ok(None),
        };
        self.throttle.refresh_estimate(&self.store).await?;
        // Drops duplicate deliveries before the local rate limit.
        let Some((mut tx, session, event)) = self.record_message(message, place, key).await? else {
            return Ok(());
        };
        if let Arrival::Edited(edit_key) = arrival {
            // Marks the edit as handled, since the message has its text already.
            ignored::ignore_event(&mut tx, edit_key).await?;
        }
        if profile.membership == Membership::Bot && !self.throttle.admits_bot(message, key) {
            return tx.commit().await;
        }
        let mut delay = shared_delay.and_then(|shared| match is_rate_limited {
            // Redis's delay wins: this process may count the same messages in another order, and
            // would then delay one more of them.
            true => self.throttle.count_local(message, key).map(|here| shared.unwrap_or(here)),
            false => Ok(Duration::ZERO),
        });
        if is_limited && delay.is_ok() && matches!(response, Response::Queue(_)) {
            delay = self.throttle.check_queue(&mut tx, message, false).await?.and(delay);
        }
        let delay = match delay {
            Ok(delay) => delay,
            Err(reason) => {
                Box::pin(refusals::refuse(&mut tx, message, reason, arrival)).await?;
                return tx.commit().await;
            }
        };
        let reply = match response {
            Response::Queue(inputs) => {
                for (nth, input) in inputs.iter().enumerate() {
                    let event = match nth {
                        0 => Some(event),
                        _ => inbox::record_event(&mut tx, &session, &second_key(key)).await?,
                    };
                    let Some(event) = event else { continue };
                    queue::enqueue_after(&mut tx, delay, &session, event, input).await?;
                }
                return tx.commit().await;
            }
            Response::Reply(content) => content,
            Response::Help => Content::Notice(self.commands.help()),
            Response::Act(action) => {
                // The action may lock another session, so this one is released first.
                drop(tx);
                Box::pin(self.run_command_action(message, by, key, action)).await?;
                let Some((tx, ..)) = self.record_message(message, place, key).await? else {
                    return Ok(());
                };
                return tx.commit().await;
            }
        };
        outbox::post(&mut tx, author, place, &Outgoing::new(invocation.reply_to(), reply)).await?;
        tx.commit().await
    }

    /// Returns the author's profile, if they have access there. Somebody who has none is notified.
    pub(super) async fn admit(
        &self,
        message: &Incoming,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<Option<Profile>> {
        let profile = self.adapter.profile(&message.author).await?;
        let is_bot = profile.membership == Membership::Bot;
        match self.access.admit(&profile, &message.place) {
            // Drops a bot's denied messages and follow-ups silently, or two bots could loop.
            Err(_) if is_bot => Ok(None),
            Ok(()) if is_bot && message.addressing != Addressing::Bot => Ok(None),
            Err(why) => Box::pin(self.deny_access(message, why, arrival)).await.map(|()| None),
            Ok(()) => Ok(Some(profile)),
        }
    }

    /// Locks the author's session and records the message. None if it is a duplicate.
    async fn record_message(
        &self,
        message: &Incoming,
        place: &Place,
        key: &str,
    ) -> anyhow::Result<Option<(Tx<'_>, Session, InboxId)>> {
        let mut tx = self.store.begin().await?;
        let session = inbox::session(&mut tx, &message.author, place).await?;
        let Some(event) = inbox::record_event(&mut tx, &session, key).await? else {
            return tx.roll_back().await.map(|()| None);
        };
        let is_posted = message.addressing != Addressing::SlashCommand;
        threads::update_bookmark(&mut tx, &session, is_posted.then_some(&message.id)).await?;
        Ok(Some((tx, session, event)))
    }

    /// Runs the action of a typed command, once.
    async fn run_command_action(
        &self,
        message: &Incoming,
        by: &Person,
        key: &str,
        mut action: Box<dyn Action>,
    ) -> anyhow::Result<()> {
        let place = &notice_place(message);
        let request = self.request(by, place, Freshness::Now).await;
        action.prepare(&request).await?;
        let mut tx = self.store.begin().await?;
        if !inbox::record_click(&mut tx, &by.id, key).await? {
            return tx.roll_back().await;
        }
        let context = self.command_context(&mut tx, request, false);
        if let ActionResult::Notice(notice) = action.run(context).await? {
            let reply = ephemeral_reply(message, Content::Notice(notice));
            outbox::post(&mut tx, &by.id, place, &reply).await?;
        }
        tx.commit().await
    }

    /// Returns the channel, if a question waits there for the author. A run that a slash command
    /// started has no thread, so a typed reply to its question comes as a mention in the channel.
    async fn place_of_open_question(&self, message: &Incoming) -> anyhow::Result<Option<Place>> {
        if message.in_thread || message.place.thread.is_none() {
            return Ok(None);
        }
        let channel = Place { thread: None, ..message.place.clone() };
        Ok(approvals::awaits_typed_answer(&self.store, &message.author, &channel)
            .await?
            .then_some(channel))
    }

    /// Decides the response to a message. A feature may take plain words for itself.
    async fn interpret(
        &self,
        parsed: Parsed<'_>,
        invocation: &Invocation<'_>,
    ) -> anyhow::Result<Response> {
        if let (Parsed::Words(arguments), false) = (parsed, is_too_long(invocation.message)) {
            let typed = Invocation { arguments, ..*invocation };
            for feature in self.features.iter() {
                if let Some(response) = feature.intercept(&typed).await? {
                    return Ok(response);
                }
            }
        }
        self.commands.interpret(parsed, invocation).await
    }

    /// Whether the bot should read the message. Also updates who may follow up in the thread
    /// without a mention, which takes a write only if the message changes that.
    async fn should_read(&self, message: &Incoming) -> anyhow::Result<bool> {
        let Incoming { author, place, addressing, .. } = message;
        let in_room_thread = message.in_thread && place.kind != RoomKind::Direct;
        if !in_room_thread || *addressing == Addressing::SlashCommand {
            return Ok(is_addressed(message));
        }
        let Some(follow_up) = threads::follow_up(&self.store, place).await? else {
            return Ok(is_addressed(message));
        };
        if !is_addressed(message) && self.precedes(message, &follow_up) {
            return Ok(false);
        }
        if !is_addressed(message) && !follows_up(message, &follow_up) {
            return threads::end_follow_up(&self.store, place, &follow_up).await.map(|()| false);
        }
        if !follow_up.is_taken || follow_up.person != *author {
            threads::take_follow_up(&self.store, place, author).await?;
        }
        Ok(is_addressed(message) || has_content(message))
    }

    /// Whether somebody else wrote the message before the bot's last post, and so cannot be
    /// answering that. A platform may deliver a message late, or again after a crash.
    fn precedes(&self, message: &Incoming, follow_up: &FollowUp) -> bool {
        let written_at = self.adapter.rooms().and_then(|rooms| rooms.written_at(&message.id));
        message.author != follow_up.person && written_at.is_some_and(|at| at < follow_up.posted_at)
    }

    /// Whether the message is addressed to the bot, or follows up on what it just wrote.
    pub(super) async fn is_for_bot(&self, message: &Incoming) -> anyhow::Result<bool> {
        if may_be_follow_up(message) {
            let follow_up = threads::follow_up(&self.store, &message.place).await?;
            return Ok(follow_up
                .is_some_and(|it| follows_up(message, &it) && !self.precedes(message, &it)));
        }
        Ok(is_addressed(message))
    }

    /// Stops the person's runs, scheduled ones too, in the message's thread or else in the whole
    /// room. Returns false if there are none.
    async fn stop_in_room(&self, message: &Incoming, key: &str) -> anyhow::Result<bool> {
        let mut tx = self.store.begin().await?;
        let mut sessions =
            inbox::lock_active_sessions(&mut tx, &message.author, &message.place.room()).await?;
        sessions.retain(|it| !message.in_thread || it.place.key() == message.place.key());
        let Some(first) = sessions.first() else { return Ok(false) };
        if inbox::record_event(&mut tx, first, key).await?.is_some() {
            for session in &sessions {
                let key = format!("{key}/{}", session.id.0);
                inbox::enqueue_once(&mut tx, session, &key, &Input::Stop).await?;
            }
        }
        tx.commit().await.map(|()| true)
    }

    /// Tells the author that the platform withheld their message. It does so once a day at most,
    /// since the notice draws on a quota too.
    pub(super) async fn report_withheld(
        &self,
        message: &Incoming,
        why: &Failure,
    ) -> anyhow::Result<()> {
        let Incoming { author, place, .. } = message;
        if self.access.admit(&self.adapter.profile(author).await?, place).is_err() {
            return Ok(());
        }
        let notice = Content::Failure(t!("gateway.withheld", cause = explain(why)).into());
        let once = format!("withheld/{author}/{}", Timestamp::now().strftime("%F"));
        let mut tx = self.store.begin().await?;
        outbox::post(&mut tx, author, place, &ephemeral_reply(message, notice).once(once)).await?;
        tx.commit().await
    }

    async fn deny_access(
        &self,
        message: &Incoming,
        refusal: AccessDenied,
        arrival: Arrival<'_>,
    ) -> anyhow::Result<()> {
        let Incoming { author, place, .. } = message;
        if !is_addressed(message) {
            return Ok(());
        }
        let once = format!("refused/{refusal:?}/{author}/{}", Timestamp::now().strftime("%F"));
        let mut tx = self.store.begin().await?;
        // Marks it as ignored, or a catch-up would answer it once its author is given access.
        if !ignored::ignore_event(&mut tx, &message_key(message)).await? {
            return tx.roll_back().await;
        }
        let to = refusals::destination(author, &notice_place(message), arrival.is_missed());
        let notice = Outgoing::new(to, Content::Failure(refusal.notice()));
        outbox::post(&mut tx, author, place, &notice.once(once)).await?;
        tx.commit().await
    }
}

/// Whether the message is a DM, a mention of the bot or a slash command.
pub(super) fn is_addressed(message: &Incoming) -> bool {
    matches!(message.addressing, Addressing::Bot | Addressing::SlashCommand)
}

/// Whether the message is a reply in a thread that mentions nobody.
pub(super) fn may_be_follow_up(message: &Incoming) -> bool {
    message.addressing == Addressing::Nobody && message.in_thread
}

/// Whether the message answers the bot's last post, or goes on from its author's own answer to that.
fn follows_up(message: &Incoming, follow_up: &FollowUp) -> bool {
    may_be_follow_up(message) && (!follow_up.is_taken || follow_up.person == message.author)
}

pub(super) fn has_content(message: &Incoming) -> bool {
    !message.markdown.trim().is_empty() || !message.files.is_empty()
}

/// The key by which duplicates are found. It is the same for every delivery of a message.
pub(super) fn event_key(room: &RoomId, id: &MessageId) -> String {
    format!("{room}/{:?}", id.as_str())
}

pub(super) fn message_key(message: &Incoming) -> String {
    event_key(&message.place.room(), &message.id)
}

/// A reply that only the message's author sees.
fn ephemeral_reply(message: &Incoming, content: Content) -> Outgoing {
    Outgoing::new(Destination::Ephemeral(notice_place(message), message.author.clone()), content)
}
