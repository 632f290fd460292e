//! Finds what was said to the bot while no socket was open. The core drops what it has seen.

use std::{cmp::Reverse, time::Duration};

use teamhand_protocol::{Addressing, Bookmark, ChannelId, Incoming, RoomKind, SendError};
use tracing::{info, warn};

use super::intake::Intake;
use crate::{
    api::{Fault, Patience},
    inbound::{Event, Message},
    listing::Listing,
    rooms::Room,
    timestamp,
};

const OLDEST_MESSAGE: Duration = Duration::from_secs(24 * 3_600);
/// Each thread costs a call, so one that has been quiet for this long is not read.
const QUIETEST_THREAD: Duration = Duration::from_secs(3 * 24 * 3_600);
/// Before each further try at a channel. What made the gap may not be quite over.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const MOST_CHANNELS: usize = 100;
const MOST_THREADS_IN_A_CHANNEL: usize = 20;
const MOST_MESSAGES_IN_A_CHANNEL: usize = 100;

/// A channel that the bot was spoken to in.
struct Known<'a> {
    channel: &'a ChannelId,
    kind: RoomKind,
    /// The socket was open when the channel's newest bookmark came, so nothing before was missed.
    heard_until: Duration,
    threads: Vec<&'a str>,
}

pub async fn run(intake: &Intake, bookmarks: &[Bookmark]) {
    let mut passed = 0;
    for known in channels(bookmarks) {
        let mut missed = known.missed(intake).await;
        for pause in PAUSES {
            if missed.as_ref().is_err_and(|fault| !fault.is_permanent()) {
                tokio::time::sleep(pause).await;
                missed = known.missed(intake).await;
            }
        }
        let missed = missed.unwrap_or_else(|fault| {
            let cause = SendError::from(fault);
            warn!(channel = %known.channel, %cause, "Cannot look for missed Slack messages");
            Vec::new()
        });
        for message in missed {
            if is_overtaken(intake, &message).await {
                continue;
            }
            match intake.store(Event::Message(message)).await {
                Ok(()) => passed += 1,
                Err(cause) => warn!(%cause, "A missed Slack message was not stored"),
            }
        }
    }
    if passed > 0 {
        info!(messages = passed, "Caught up with Slack");
    }
}

/// A missed `!new` or `!stop` was not meant for what has been said there since.
async fn is_overtaken(intake: &Intake, missed: &Incoming) -> bool {
    let command = missed.markdown.trim().trim_start_matches(['!', '！']).to_lowercase();
    if command.len() == missed.markdown.trim().len() || !matches!(command.as_str(), "new" | "stop")
    {
        return false;
    }
    let is_later = |bookmark: &Bookmark| {
        bookmark.place.channel == missed.place.channel
            && timestamp::time(bookmark.last.as_str()) > timestamp::time(missed.id.as_str())
    };
    intake.gateway.bookmarks().await.is_ok_and(|bookmarks| bookmarks.iter().any(is_later))
}

fn channels(bookmarks: &[Bookmark]) -> Vec<Known<'_>> {
    let mut channels: Vec<Known> = Vec::new();
    for Bookmark { place, last } in bookmarks {
        let Some(time) = timestamp::time(last.as_str()) else { continue };
        let thread = place.thread.as_ref().filter(|_| time > timestamp::ago(QUIETEST_THREAD));
        let thread = thread.map(|root| root.as_str());
        if let Some(known) = channels.iter_mut().find(|known| *known.channel == place.channel) {
            known.heard_until = known.heard_until.max(time);
            known.threads.extend(thread);
        } else if channels.len() < MOST_CHANNELS {
            let threads = thread.into_iter().collect();
            channels.push(Known {
                channel: &place.channel,
                kind: place.kind,
                heard_until: time,
                threads,
            });
        }
    }
    // A DM is one conversation, so there the order matters most.
    channels.sort_by_key(|known| known.kind != RoomKind::Direct);
    channels
}

impl Known<'_> {
    /// Oldest first.
    async fn missed(&self, intake: &Intake) -> Result<Vec<Incoming>, Fault> {
        let (mut missed, mut threads) = (Vec::new(), Vec::new());
        self.read(intake, None, |message| {
            if message.reply_count.is_some_and(|replies| replies > 0) {
                threads.push(message.ts.to_string());
            }
            missed.extend(self.addressed(intake, message));
        })
        .await?;
        let threads = self.threads.iter().copied().chain(threads.iter().map(String::as_str));
        for root in threads.take(MOST_THREADS_IN_A_CHANNEL).collect::<Vec<_>>() {
            let take = |message| missed.extend(self.addressed(intake, message));
            match self.read(intake, Some(root), take).await {
                Err(fault) if fault.is(&["thread_not_found"]) => {}
                outcome => outcome?,
            }
        }
        missed.sort_by_key(|message| Reverse(timestamp::time(message.id.as_str())));
        missed.dedup_by(|a, b| a.id == b.id);
        missed.truncate(MOST_MESSAGES_IN_A_CHANNEL);
        missed.reverse();

        if self.kind == RoomKind::Group && !missed.is_empty() {
            // It may have been shared with another organisation meanwhile.
            let kind = Room::ask(&intake.api, self.channel, Patience::SPARE).await?.kind();
            missed.iter_mut().for_each(|message| message.place.kind = kind);
        }
        Ok(missed)
    }

    async fn read(
        &self,
        intake: &Intake,
        root: Option<&str>,
        mut take: impl FnMut(Message),
    ) -> Result<(), Fault> {
        let since = self.heard_until.max(timestamp::ago(OLDEST_MESSAGE));
        let after = timestamp::write(since);
        let listing = Listing::of(&intake.api, self.channel, root, Patience::SPARE);
        let mut listing = listing.between(Some(&after), None);
        while let Some(mut page) = listing.next().await? {
            page.retain(|message| timestamp::time(message.ts.as_str()) > Some(since));
            page.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    fn addressed(&self, intake: &Intake, message: Message) -> Option<Incoming> {
        let incoming = message.into_incoming(self.channel.clone(), self.kind, &intake.me)?;
        (incoming.addressing == Addressing::Bot).then_some(incoming)
    }
}
