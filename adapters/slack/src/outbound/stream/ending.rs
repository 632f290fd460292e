//! Ends a draft, the messages that stream an answer while it is written. The draft becomes the
//! final answer if possible, and is deleted otherwise.

use serde::de::IgnoredAny;
use slack_morphism::prelude::*;
use teamhand_kit::{Result, WaitPolicy, none_if_code};
use teamhand_protocol::{
    Delivery,
    markdown::{self, Dialect},
};
use tracing::warn;

use super::{Draft, STREAM_ENDED, text::Fingerprint};
use crate::{
    api::{Api, Method, wait},
    inbound::Message,
    outbound::{SentMessages, message_part::MARKDOWN_LIMIT, read_back},
};

impl Draft {
    /// Completes the stream if that gives exactly what a post would, and otherwise returns None. An
    /// answer with links always gives None, since a stream can hold them only as code.
    pub async fn finish(
        &self,
        api: &Api,
        delivery: &Delivery,
        answer: &str,
    ) -> Result<Option<SentMessages>> {
        let is_certain = !self.halted && !delivery.in_doubt && self.ended.is_empty();
        let Some(live) = self.live.as_ref().filter(|_| is_certain) else { return Ok(None) };
        let parts = markdown::render(answer, Dialect::Slack, MARKDOWN_LIMIT);
        let [part] = parts.as_slice() else { return Ok(None) };
        let Some(rest) = live.markup.rest(&part.markup) else { return Ok(None) };
        if parts != markdown::render_unlinked(answer, Dialect::Slack, MARKDOWN_LIMIT) {
            return Ok(None);
        }
        let content = SlackMessageContent::new()
            .with_metadata(read_back::label(&delivery.key, 0))
            .opt_markdown_text((!rest.is_empty()).then(|| rest.into()));
        let parts = vec![live.ts.clone()];
        let channel = self.target.channel.as_str().into();
        let request = SlackApiChatStopStreamRequest::new(channel, live.ts.clone(), content);
        match api.post(Method::STOP_STREAM, &request, wait::BRIEF).await {
            Ok(IgnoredAny) => Ok(Some(SentMessages { target: self.target.clone(), parts })),
            // The next attempt reads the message's metadata to tell whether this one took effect.
            Err(error) if error.may_have_taken_effect() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Removes every message of the draft but those in `kept`. It can be repeated.
    pub async fn remove(&self, api: &Api, kept: &[SlackTs], wait: WaitPolicy) -> Result<()> {
        let stray = ignore_permanent(self.find_unconfirmed_stream(api).await)?;
        let live = self.live.iter().map(|live| &live.ts).chain(&stray);
        for ts in live.filter(|ts| !kept.contains(ts)).collect::<Vec<_>>() {
            // The stop matters only if Slack will not delete a live stream.
            let stopped = self.stop(api, ts).await;
            let deleted = self.target.delete(api, ts, wait).await;
            ignore_permanent(deleted.or_else(|error| stopped.and(Err(error))))?;
        }
        for ts in &self.ended {
            ignore_permanent(self.target.delete(api, ts, wait).await)?;
        }
        Ok(())
    }

    pub(super) async fn stop(&self, api: &Api, ts: &SlackTs) -> Result<()> {
        let channel = self.target.channel.as_str().into();
        let request =
            SlackApiChatStopStreamRequest::new(channel, ts.clone(), SlackMessageContent::new());
        let stopped = api.post::<IgnoredAny>(Method::STOP_STREAM, &request, wait::NONE).await;
        none_if_code(&[STREAM_ENDED], stopped).map(drop)
    }

    /// Finds a stream whose start request may have succeeded without a response, by a fingerprint
    /// of its text. Finished answers carry delivery metadata, so none is mistaken for it.
    async fn find_unconfirmed_stream(&self, api: &Api) -> Result<Option<SlackTs>> {
        let Some(expected) = self.stray else { return Ok(None) };
        let me = api.identity().await?;
        let (mut listing, mut found) = (self.target.listing(api), None);
        while let Some(page) = listing.next(Message::parse).await? {
            for message in page {
                let ts = SlackTs::from(message.ts.as_str());
                if message.is_own(me)
                    && !read_back::is_labelled(&message)
                    && message.files.as_array().is_none_or(Vec::is_empty)
                    && !self.ended.contains(&ts)
                    && Fingerprint::of_letters(&message.visible(me).markdown) == expected
                {
                    found = Some(ts);
                }
            }
        }
        Ok(found)
    }
}

/// Logs a permanent error: a draft that cannot be removed must not make its answer count as lost.
fn ignore_permanent<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_permanent() => {
            warn!(cause = %error, "A draft may be left in Slack");
            Ok(T::default())
        }
        outcome => outcome,
    }
}
