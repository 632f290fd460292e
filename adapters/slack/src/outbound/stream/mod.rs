//! Streams a draft (the answer so far) to Slack: starts, extends, stops and deletes its messages.
//! If the reader presses Slack's stop button, it sends `!stop` to the core in their name. A draft's
//! whole state is in its stored handle, so any process can continue or end it.

mod ending;
mod text;

use std::{sync::Weak, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;
use slack_morphism::prelude::*;
use teamhand_kit::{ApiError, Result, none_if_code};
use teamhand_protocol::{
    Delivery, Destination, Incoming, MessageHandle, MessageId, PersonId, Place, UserId,
};
use tracing::{debug, warn};

use self::text::{Fingerprint, Growth};
use super::Target;
use crate::{
    PLATFORM, SlackAdapter,
    api::{Api, Method, wait},
    timestamp,
};

/// Slack ends a stream after about five minutes.
const MAX_STREAM_AGE: Duration = Duration::from_secs(240);
const MAX_MESSAGES: usize = 12;
const STREAM_ENDED: &str = "message_not_in_streaming_state";
/// If new text changes how the old renders, this many bytes may wait before a new message begins.
const MAX_BACKLOG_BYTES: usize = 600;

#[derive(Serialize, Deserialize)]
pub struct Draft {
    target: Target,
    /// The start of the answer that is in Slack.
    shown: Fingerprint,
    /// Earlier messages of the draft, whose streams have ended.
    ended: Vec<SlackTs>,
    live: Option<LiveStream>,
    /// Whether appending has stopped. Appends have no offset, so an unconfirmed one ends them.
    halted: bool,
    /// The fingerprint by which to find a stream that may have started without a response.
    stray: Option<Fingerprint>,
}

/// The message that is being appended to.
#[derive(Serialize, Deserialize)]
struct LiveStream {
    ts: SlackTs,
    /// The byte offset in the answer at which it begins.
    start: usize,
    markup: Fingerprint,
}

/// Shows as much of the answer as the rate limit allows right now.
pub async fn show(slack: &SlackAdapter, delivery: &Delivery, answer: &str) -> MessageHandle {
    let unchanged = || delivery.replaces.clone().unwrap_or_else(|| MessageHandle::new(""));
    let Destination::Place(place) = &delivery.to else { return unchanged() };
    if place.thread.is_none() || delivery.owner.platform != PLATFORM {
        return unchanged();
    }
    let earlier = delivery.replaces.as_ref().and_then(Draft::parse);
    let mut draft = earlier.unwrap_or_else(|| Draft::new(Target::of(place)));
    if draft.halted {
        return unchanged();
    }
    if delivery.in_doubt {
        let start = draft.shown.rest(answer).map_or(0, |_| draft.shown.bytes);
        draft.stray =
            text::opening(answer, start).map(|piece| Fingerprint::of_letters(&piece.markup));
        draft.halted = true;
    } else if let Err(error) = draft.advance(&slack.api, &delivery.owner.user, answer).await {
        draft.halted = !matches!(error, ApiError::Throttled(_));
        if let Some(live) = draft.live.as_ref().filter(|_| error.has_code(&["stopped_by_user"])) {
            stop_run(slack, place, &delivery.owner, &live.ts).await;
        }
        debug!(cause = %error, "A draft was not streamed");
    }
    MessageHandle::new(json!(draft).to_string())
}

/// Sends `!stop` for the stream's recipient, who pressed Slack's own stop button.
async fn stop_run(slack: &SlackAdapter, place: &Place, reader: &PersonId, stream: &SlackTs) {
    let Some(gateway) = slack.gateway.get().and_then(Weak::upgrade) else { return };
    let id = MessageId::new(format!("{}/stop", stream.0));
    let stop = Incoming::command(id, place.clone(), reader.clone(), "!stop".into());
    // A task of its own stores it: a send can be left unpolled, and must not hold a transaction.
    if let Ok(Err(cause)) = tokio::spawn(async move { gateway.message(stop).await }).await {
        warn!(%cause, "A run goes on although its reader stopped the stream");
    }
}

impl Draft {
    fn new(target: Target) -> Self {
        let (shown, ended) = (Fingerprint::of(""), Vec::new());
        Self { target, shown, ended, live: None, halted: false, stray: None }
    }

    pub fn parse(handle: &MessageHandle) -> Option<Self> {
        serde_json::from_str(handle.as_str()).ok()
    }

    async fn advance(&mut self, api: &Api, reader: &UserId, answer: &str) -> Result<()> {
        if self.shown.rest(answer).is_none() {
            // The model has started its answer again, so the messages so far are deleted.
            self.remove(api, &[], wait::IF_SPARE).await?;
            *self = Self::new(self.target.clone());
        }
        let is_extended = self.extend(api, answer).await?;
        if is_extended || self.ended.len() >= MAX_MESSAGES || !api.has_spare(Method::STOP_STREAM) {
            return Ok(());
        }
        if let Some(live) = &self.live {
            self.stop(api, &live.ts).await?;
            self.ended.extend(self.live.take().map(|live| live.ts));
        }
        self.start(api, reader, answer).await
    }

    /// Appends to the live stream. Returns false if the new text needs a new message.
    async fn extend(&mut self, api: &Api, answer: &str) -> Result<bool> {
        let Some(live) = &mut self.live else { return Ok(false) };
        let piece = match text::growth(answer, live.start, self.shown.bytes) {
            Growth::Nothing => return Ok(true),
            Growth::TooLong => return Ok(false),
            Growth::To(piece) => piece,
        };
        let Some(new) = live.markup.rest(&piece.markup) else {
            return Ok(piece.end - self.shown.bytes < MAX_BACKLOG_BYTES);
        };
        if new.is_empty() {
            return Ok(true);
        }
        if timestamp::parse(&live.ts.0) < Some(timestamp::ago(MAX_STREAM_AGE)) {
            return Ok(false);
        }
        let (slack, channel) = (api.session().await?, self.target.channel.as_str().into());
        let request = SlackApiChatAppendStreamRequest::new(channel, live.ts.clone())
            .with_markdown_text(new.into());
        let append = || slack.chat_append_stream(&request);
        let appended = api.call(Method::APPEND_STREAM, wait::NONE, append).await;
        if none_if_code(&[STREAM_ENDED], appended)?.is_none() {
            self.ended.extend(self.live.take().map(|live| live.ts));
            return Ok(false);
        }
        (live.markup, self.shown) =
            (Fingerprint::of(&piece.markup), Fingerprint::of(&answer[..piece.end]));
        Ok(true)
    }

    async fn start(&mut self, api: &Api, reader: &UserId, answer: &str) -> Result<()> {
        let start = self.shown.bytes;
        let Some(piece) = text::opening(answer, start) else { return Ok(()) };
        let request = SlackApiChatStartStreamRequest::new(self.target.channel.as_str().into())
            .opt_thread_ts(self.target.thread.clone())
            .with_recipient_user_id(reader.as_str().into())
            .with_recipient_team_id(api.identity().await?.team.as_str().into())
            .with_markdown_text(piece.markup.clone());
        let slack = api.session().await?;
        let open = || slack.chat_start_stream(&request);
        let started = api.call(Method::START_STREAM, wait::NONE, open).await;
        if started.as_ref().is_err_and(ApiError::may_have_taken_effect) {
            self.stray = Some(Fingerprint::of_letters(&piece.markup));
        }
        self.live =
            Some(LiveStream { ts: started?.ts, start, markup: Fingerprint::of(&piece.markup) });
        self.shown = Fingerprint::of(&answer[..piece.end]);
        Ok(())
    }
}
