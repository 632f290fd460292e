//! How a draft ends: it becomes the answer where it can, and is removed otherwise.

use serde::de::IgnoredAny;
use serde_json::json;
use slack_morphism::prelude::SlackTs;
use teamhand_protocol::{
    Delivery, SendError,
    markdown::{self, Dialect},
};
use tracing::warn;

use super::{Draft, text::Print};
use crate::{
    SlackAdapter,
    api::{Api, Fault, Method, Patience},
    outbound::{Sent, chat, message_part::MARKDOWN_LIMIT, read_back},
};

impl Draft {
    /// Completes the stream, if that gives exactly what a post would. It never does for an answer
    /// with links, which a stream can hold only as code.
    pub(in crate::outbound) async fn finish(
        &self,
        api: &Api,
        delivery: &Delivery,
        answer: &str,
    ) -> Result<Option<Sent>, Fault> {
        let is_certain = !self.halted && !delivery.in_doubt && self.ended.is_empty();
        let Some(live) = self.live.as_ref().filter(|_| is_certain) else { return Ok(None) };
        let parts = markdown::render(answer, Dialect::Slack, MARKDOWN_LIMIT);
        let [part] = parts.as_slice() else { return Ok(None) };
        let Some(rest) = live.markup.rest(&part.markup) else { return Ok(None) };
        if parts != markdown::render_unlinked(answer, Dialect::Slack, MARKDOWN_LIMIT) {
            return Ok(None);
        }
        let label = read_back::label(&delivery.key, 0);
        let mut request = json!({"channel": self.target.channel, "ts": live.ts, "metadata": label});
        if !rest.is_empty() {
            request["markdown_text"] = rest.into();
        }
        match api.post::<IgnoredAny>(Method::StopStream, None, &request, Patience::BRIEF).await {
            Ok(_) => Ok(Some(Sent { target: self.target.clone(), parts: vec![live.ts.clone()] })),
            // The next attempt tells by the label whether it took effect.
            Err(fault) if fault.is_doubtful() => Err(fault),
            Err(_) => Ok(None),
        }
    }

    /// Removes every message of the draft but those in `kept`. It can be repeated.
    pub(in crate::outbound) async fn withdraw(
        &self,
        slack: &SlackAdapter,
        kept: &[SlackTs],
        patience: Patience,
    ) -> Result<(), Fault> {
        let stray = tolerate(self.find_stray(slack).await)?;
        let live = self.live.iter().map(|live| &live.ts).chain(&stray);
        for ts in live.filter(|ts| !kept.contains(ts)).collect::<Vec<_>>() {
            // The stop matters only if Slack will not delete a live stream.
            let stopped = self.stop(&slack.api, ts, Patience::NONE).await;
            let deleted = chat::delete(&slack.api, &self.target.channel, ts, patience).await;
            tolerate(deleted.or_else(|fault| stopped.and(Err(fault))))?;
        }
        for ts in &self.ended {
            tolerate(chat::delete(&slack.api, &self.target.channel, ts, patience).await)?;
        }
        Ok(())
    }

    pub(super) async fn stop(
        &self,
        api: &Api,
        ts: &SlackTs,
        patience: Patience,
    ) -> Result<(), Fault> {
        let request = json!({"channel": self.target.channel, "ts": ts});
        match api.post::<IgnoredAny>(Method::StopStream, None, &request, patience).await {
            Err(fault) if fault.is(&["message_not_in_streaming_state"]) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// A stream takes no label until it stops. Every finished answer has one, so none can be taken.
    async fn find_stray(&self, slack: &SlackAdapter) -> Result<Option<SlackTs>, Fault> {
        let Some(letters) = self.stray else { return Ok(None) };
        let me = slack.identity().await?;
        let (mut listing, mut found) = (self.target.listing(&slack.api), None);
        while let Some(page) = listing.next().await? {
            for message in page {
                let ts = SlackTs::from(message.ts.as_str());
                if message.is_own(me)
                    && !read_back::is_labelled(&message)
                    && message.files.as_array().is_none_or(Vec::is_empty)
                    && !self.ended.contains(&ts)
                    && Print::of_letters(&message.visible(me).markdown) == letters
                {
                    found = Some(ts);
                }
            }
        }
        Ok(found)
    }
}

/// A draft that can never be removed must not make its answer count as lost.
fn tolerate<T: Default>(outcome: Result<T, Fault>) -> Result<T, Fault> {
    match outcome {
        Err(fault) if fault.is_final() => {
            warn!(cause = %SendError::from(fault), "A draft may be left in Slack");
            Ok(T::default())
        }
        outcome => outcome,
    }
}
