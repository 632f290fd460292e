//! Finds what an attempt in doubt has posted, once Discord may have forgotten its nonce.
//!
//! A message keeps no mark of its delivery, so it is known by its looks. The same words may have
//! been an earlier answer, and a repeat beats a loss: only the very end of the channel counts.

use std::time::Duration;

use serenity::{
    all::{ChannelId, MessageId},
    http::Route,
};
use teamhand_protocol::Checkpoint;

use super::page::Page;
use crate::{
    Discord,
    api::{Fault, found},
    cache::Cache,
    ids,
    models::Message,
};

/// Discord promises "a few minutes".
const NONCE_SECONDS: u64 = 60;
const MAX_LISTED: u64 = 100;
/// Short of a day, so that yesterday's reminder is not taken for today's.
const OLDEST: Duration = Duration::from_secs(12 * 3_600);

/// The keys of deliveries whose first attempt failed so lately that their nonces still hold.
pub type FreshFailures = Cache<String, (), NONCE_SECONDS>;

impl Discord {
    /// The messages that are the first of these pages. If it can tell that they arrived, or that
    /// nothing like them did, it confirms the checkpoint.
    pub(super) async fn read_back(
        &self,
        channel_id: ChannelId,
        pages: &[Page<'_>],
        checkpoint: &Checkpoint,
    ) -> Result<Vec<MessageId>, Fault> {
        let me = self.me().await?;
        let listing = self.api.get(Route::ChannelMessages { channel_id });
        let listing = listing.query("limit", MAX_LISTED);
        let mut latest: Vec<Message> = found(listing.read().await)?.unwrap_or_default();
        latest.retain(Message::is_written);
        latest.sort_by_key(|message| message.id);

        let ages = ids::message_aged(OLDEST)..ids::message_aged(Duration::from_secs(NONCE_SECONDS));
        let is_page = |(it, page): (&Message, &Page)| it.author.id == me && page.looks_like(it);
        let is_ours = |tail: &&[Message]| {
            tail.len() <= pages.len()
                && tail.first().is_some_and(|first| ages.contains(&first.id))
                && tail.iter().zip(pages).all(is_page)
        };
        let posted = (0..latest.len()).map(|start| &latest[start..]).find(is_ours);
        let has_look_alike = latest.iter().any(|it| pages.iter().any(|page| is_page((it, page))));
        // Without the right to read history, Discord lists nothing.
        if posted.is_some() || !(latest.is_empty() || has_look_alike) {
            checkpoint.confirm();
        }
        Ok(posted.unwrap_or_default().iter().map(|message| message.id).collect())
    }
}
