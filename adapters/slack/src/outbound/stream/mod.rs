//! Drafts as native streams. All that is known of one is in its handle, so any process can go on
//! with it or end it.

mod ending;
mod text;

use std::{sync::Weak, time::Duration};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;
use slack_morphism::prelude::SlackTs;
use teamhand_protocol::{
    Addressing, Delivery, Destination, Incoming, MessageId, PersonId, Place, Platform, Posted,
    SendError, UserId,
};
use tracing::{debug, warn};

use self::text::{Growth, Print};
use super::Target;
use crate::{
    SlackAdapter,
    api::{Api, Fault, Method, Patience},
    timestamp,
};

/// Slack ends a stream after about five minutes.
const LONGEST_LIFE: Duration = Duration::from_secs(240);
const MOST_MESSAGES: usize = 12;
/// When new text changes how the old reads, this many bytes may pile up before a new message begins.
const LONGEST_BACKLOG: usize = 600;

#[derive(Serialize, Deserialize)]
pub struct Draft {
    target: Target,
    /// The start of the answer that is in Slack.
    shown: Print,
    /// Earlier messages, which were rolled over.
    ended: Vec<SlackTs>,
    live: Option<Live>,
    /// Nothing more is added. An append has no offset, so after a doubtful one no other is safe.
    halted: bool,
    /// The letters of a stream whose start is in doubt, by which to find it.
    stray: Option<Print>,
}

#[derive(Serialize, Deserialize)]
struct Live {
    ts: SlackTs,
    /// Where in the answer it begins.
    start: usize,
    markup: Print,
}

/// Shows as much of the answer as the budget allows at once.
pub async fn show(slack: &SlackAdapter, delivery: &Delivery, answer: &str) -> Posted {
    let unchanged = || delivery.replaces.clone().unwrap_or_else(|| Posted::new(""));
    let Destination::Place(place) = &delivery.to else { return unchanged() };
    if place.thread.is_none() || delivery.owner.platform != Platform::Slack {
        return unchanged();
    }
    let earlier = delivery.replaces.as_ref().and_then(Draft::read);
    let mut draft = earlier.unwrap_or_else(|| Draft::new(Target::of(place)));
    if draft.halted {
        return unchanged();
    }
    if delivery.in_doubt {
        let start = draft.shown.rest(answer).map_or(0, |_| draft.shown.bytes);
        draft.stray = text::opening(answer, start).map(|piece| Print::of_letters(&piece.markup));
        draft.halted = true;
    } else if let Err(fault) = draft.advance(slack, &delivery.owner.user, answer).await {
        draft.halted = !matches!(fault, Fault::Throttled(_));
        if let Some(live) = draft.live.as_ref().filter(|_| fault.is(&["stopped_by_user"])) {
            stop_run(slack, place, &delivery.owner, &live.ts).await;
        }
        debug!(cause = %SendError::from(fault), "A draft was not streamed");
    }
    Posted::new(json!(draft).to_string())
}

/// Slack's own stop button does what `!stop` in the thread does, for the stream's recipient.
async fn stop_run(slack: &SlackAdapter, place: &Place, reader: &PersonId, stream: &SlackTs) {
    let Some(gateway) = slack.gateway.get().and_then(Weak::upgrade) else { return };
    let stop = Incoming {
        id: MessageId::new(format!("{}/stop", stream.0)),
        place: place.clone(),
        author: reader.clone(),
        markdown: "!stop".into(),
        addressing: Addressing::SlashCommand,
        in_thread: true,
        files: Vec::new(),
        quote: None,
    };
    // A send can be left unpolled, and must not hold a transaction open meanwhile.
    if let Ok(Err(cause)) = tokio::spawn(async move { gateway.message(stop).await }).await {
        warn!(%cause, "A run goes on although its reader stopped the stream");
    }
}

impl Draft {
    fn new(target: Target) -> Self {
        Self {
            target,
            shown: Print::of(""),
            ended: Vec::new(),
            live: None,
            halted: false,
            stray: None,
        }
    }

    pub fn read(handle: &Posted) -> Option<Self> {
        serde_json::from_str(handle.as_str()).ok()
    }

    async fn advance(
        &mut self,
        slack: &SlackAdapter,
        reader: &UserId,
        answer: &str,
    ) -> Result<(), Fault> {
        let api = &slack.api;
        if self.shown.rest(answer).is_none() {
            // The model has started again.
            self.withdraw(slack, &[], Patience::SPARE_NOW).await?;
            *self = Self::new(self.target.clone());
        }
        if self.extend(api, answer).await? {
            return Ok(());
        }
        if self.ended.len() >= MOST_MESSAGES || !api.has_spare(Method::StopStream) {
            return Ok(());
        }
        if let Some(live) = &self.live {
            self.stop(api, &live.ts, Patience::NONE).await?;
            self.ended.extend(self.live.take().map(|live| live.ts));
        }
        self.start(slack, reader, answer).await
    }

    /// Returns false if there is new text that needs a new message.
    async fn extend(&mut self, api: &Api, answer: &str) -> Result<bool, Fault> {
        let Some(live) = &mut self.live else { return Ok(false) };
        let piece = match text::growth(answer, live.start, self.shown.bytes) {
            Growth::Nothing => return Ok(true),
            Growth::TooLong => return Ok(false),
            Growth::To(piece) => piece,
        };
        let Some(new) = live.markup.rest(&piece.markup) else {
            return Ok(piece.end - self.shown.bytes < LONGEST_BACKLOG);
        };
        if new.is_empty() {
            return Ok(true);
        }
        if timestamp::time(&live.ts.0) < Some(timestamp::ago(LONGEST_LIFE)) {
            return Ok(false);
        }
        let request = json!({"channel": self.target.channel, "ts": live.ts, "markdown_text": new});
        match api.post::<IgnoredAny>(Method::AppendStream, None, &request, Patience::NONE).await {
            Err(fault) if fault.is(&["message_not_in_streaming_state"]) => {
                self.ended.extend(self.live.take().map(|live| live.ts));
                return Ok(false);
            }
            outcome => outcome?,
        };
        (live.markup, self.shown) = (Print::of(&piece.markup), Print::of(&answer[..piece.end]));
        Ok(true)
    }

    async fn start(
        &mut self,
        slack: &SlackAdapter,
        reader: &UserId,
        answer: &str,
    ) -> Result<(), Fault> {
        #[derive(Deserialize)]
        struct Started {
            ts: SlackTs,
        }
        let start = self.shown.bytes;
        let Some(piece) = text::opening(answer, start) else { return Ok(()) };
        let request = json!({
            "channel": self.target.channel,
            "thread_ts": self.target.thread,
            "recipient_user_id": reader,
            "recipient_team_id": slack.identity().await?.team,
            "markdown_text": piece.markup,
        });
        let started = slack.api.post(Method::StartStream, None, &request, Patience::NONE).await;
        if started.as_ref().is_err_and(Fault::is_doubtful) {
            self.stray = Some(Print::of_letters(&piece.markup));
        }
        let Started { ts } = started?;
        self.live = Some(Live { ts, start, markup: Print::of(&piece.markup) });
        self.shown = Print::of(&answer[..piece.end]);
        Ok(())
    }
}
