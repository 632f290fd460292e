//! Reads a channel's latest messages to find what an unconfirmed attempt at sending has posted. It
//! is needed once Discord may have forgotten the nonce by which it drops repeated posts.
//!
//! A message carries no mark of its delivery, so it is recognised by its content. An earlier answer
//! may have had the same words, and a repeat is better than a loss, so only the last messages of
//! the channel count.

use std::time::{Duration, SystemTime};

use serenity::all::{ChannelId, MessageId};
use teamhand_kit::Result;
use teamhand_protocol::Checkpoint;

use super::page::Page;
use crate::{
    directory::Directory,
    history::{MAX_LISTED, list_messages},
    ids,
    models::Message,
};

/// How long a nonce is relied on. Discord promises "a few minutes".
const NONCE_LIFETIME: Duration = Duration::from_secs(60);
/// Older messages never count. It is under a day, so yesterday's reminder is not taken for today's.
const MAX_AGE: Duration = Duration::from_secs(12 * 3_600);

/// Whether Discord still drops repeats of a post that was made at this time.
pub fn is_nonce_valid(posted_at: SystemTime) -> bool {
    posted_at.elapsed().is_ok_and(|age| age < NONCE_LIFETIME)
}

/// Returns the messages that show the first of these pages. If they arrived, or nothing like them
/// did, it records in the checkpoint that the earlier attempts' outcome is known.
pub async fn find_posted(
    directory: &Directory,
    channel: ChannelId,
    pages: &[Page<'_>],
    checkpoint: &Checkpoint,
) -> Result<Vec<MessageId>> {
    let bot = directory.bot_id().await?;
    let (mut latest, _) = list_messages(&directory.api, channel, None, MAX_LISTED).await?;
    latest.retain(Message::is_written);

    let ages = ids::message_aged(MAX_AGE)..ids::message_aged(NONCE_LIFETIME);
    let is_page = |(it, page): (&Message, &Page)| it.author.id == bot && page.looks_like(it);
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
