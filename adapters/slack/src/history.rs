//! Fetches earlier messages of a channel, a DM or a thread from Slack, with their authors' names.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use teamhand_kit::{ApiError, Result, WaitPolicy, none_if_code};
use teamhand_protocol::{
    Bound, Cause, ChannelId, History, HistoryRange, MessageId, PastMessage, UserId,
};

use crate::{
    api::{Api, wait},
    directory::Directory,
    inbound::Message,
    listing::Listing,
    timestamp,
};

/// A thread is listed oldest first, so its newest replies are found only by reading to its end.
const MAX_THREAD_PAGES: usize = 30;
/// How many more than are wanted a page of a channel has, since Slack's notices take up some.
const PAGE_MARGIN: usize = 20;

pub struct Reader<'a> {
    pub api: &'a Api,
    pub directory: &'a Directory,
}

/// A [`HistoryRange`] in Slack's terms.
struct Query<'a> {
    channel: &'a ChannelId,
    oldest: Option<String>,
    /// It is always sent. With only `oldest`, Slack would list the oldest messages of a channel.
    latest: String,
    limit: usize,
    wait: WaitPolicy,
}

/// A [`History`] whose authors have no names yet.
struct Found {
    root: Option<Message>,
    messages: VecDeque<Message>,
    older: Option<MessageId>,
}

impl Reader<'_> {
    pub async fn read(&self, range: HistoryRange<'_>) -> Result<History> {
        let query = Query::of(range);
        let Found { root, messages, older } = match &range.place.thread {
            Some(thread) => self.thread(&query, thread.as_str()).await?,
            None => self.channel(&query).await?,
        };
        let has_root = root.is_some();
        let all = root.into_iter().chain(messages).collect();
        let mut messages = self.with_authors(all, query.wait).await?;
        Ok(History { root: has_root.then(|| messages.remove(0)), messages, older })
    }

    /// Fetches one message, at the top of the channel or in any of its threads.
    pub async fn message(
        &self,
        channel: &ChannelId,
        id: &MessageId,
    ) -> Result<Option<PastMessage>> {
        let found = Vec::from_iter(self.fetch(channel, id).await?);
        Ok(self.with_authors(found, wait::READING).await?.pop())
    }

    /// One message as Slack gives it, if it is still there.
    pub async fn fetch(&self, channel: &ChannelId, id: &MessageId) -> Result<Option<Message>> {
        let ts = id.as_str();
        if timestamp::parse(ts).is_none() {
            return Ok(None);
        }
        let listing = Listing::messages(self.api, channel, Some(ts), wait::READING);
        let mut listing = listing.with("oldest", ts).with("latest", ts).with("inclusive", "true");
        let page = none_if_code(&["thread_not_found"], listing.next(Message::parse).await)?;
        Ok(page.into_iter().flatten().flatten().find(|it| it.ts == *id && it.is_written()))
    }

    async fn channel(&self, query: &Query<'_>) -> Result<Found> {
        let mut listing = query.listing(self.api, None).in_pages_of(query.limit + PAGE_MARGIN);
        let mut messages = VecDeque::new();
        let mut read_back_to = MessageId::new(query.latest.as_str());
        while let Some(page) = listing.next(Message::parse).await? {
            for message in page {
                // What is left of a deleted message is the only way to its thread.
                let is_wanted = message.is_written() || message.is_tombstone();
                if is_wanted && messages.len() == query.limit {
                    return Ok(Found { root: None, messages, older: Some(read_back_to) });
                }
                if messages.len() < query.limit {
                    read_back_to = message.ts.clone();
                }
                if is_wanted {
                    messages.push_front(message);
                }
            }
        }
        Ok(Found { root: None, messages, older: listing.has_more().then_some(read_back_to) })
    }

    /// Reads the thread that has this message, be it the root or a reply.
    async fn thread(&self, query: &Query<'_>, ts: &str) -> Result<Found> {
        if timestamp::parse(ts).is_none() {
            return Err(ApiError::invalid(Cause::Gone, "no Slack thread has such an id"));
        }
        let mut found = self.replies(query, ts).await?;
        let named = found.root.as_ref().filter(|it| it.ts.as_str() == ts);
        if let Some(root) = named.and_then(Message::root).cloned() {
            found = self.replies(query, root.as_str()).await?;
        }
        found.root = found.root.filter(|root| query.oldest.is_none() && root.is_written());
        Ok(found)
    }

    async fn replies(&self, query: &Query<'_>, ts: &str) -> Result<Found> {
        let mut listing = query.listing(self.api, Some(ts)).in_full_pages(MAX_THREAD_PAGES);
        let (mut root, mut messages, mut is_cut) = (None, VecDeque::new(), false);
        while let Some(page) = listing.next(Message::parse).await? {
            for message in page {
                if message.ts.as_str() == ts {
                    root = Some(message);
                } else if message.is_written() {
                    messages.push_back(message);
                }
                if messages.len() > query.limit {
                    messages.pop_front();
                    is_cut = true;
                }
            }
        }
        if listing.has_more() {
            let why = "the thread is too long to read to its end; ask for a shorter period";
            return Err(ApiError::invalid(Cause::Other, why));
        }
        let first = messages.front().map_or(query.latest.as_str(), |it| it.ts.as_str());
        let older = is_cut.then(|| MessageId::new(first));
        Ok(Found { root, messages, older })
    }

    /// For somebody who is waiting, an id stands in for a name that cannot be had now. Background
    /// work fails instead, since it would keep the id.
    async fn with_authors(
        &self,
        messages: Vec<Message>,
        wait: WaitPolicy,
    ) -> Result<Vec<PastMessage>> {
        let me = self.api.identity().await?;
        let author = |it: &Message| it.user.as_ref().or(it.bot_id.as_ref()).map(UserId::new);
        let nameless = messages.iter().filter(|it| it.bot_name().is_none()).filter_map(author);
        let nameless = nameless.collect();
        let mut names = HashMap::new();
        for (user, name) in self.directory.names(nameless, wait).await {
            match name {
                Ok(name) => _ = names.insert(user, name),
                Err(error) if wait.is_low_priority && error.is_transient() => return Err(error),
                Err(_) => _ = names.insert(user.clone(), user.to_string()),
            }
        }
        let as_past = |message: &Message| {
            let listed = || names.get(&author(message)?).map(String::as_str);
            message.as_past(message.bot_name().or_else(listed).unwrap_or_default().into(), me)
        };
        Ok(messages.iter().map(as_past).collect())
    }
}

impl<'a> Query<'a> {
    fn of(range: HistoryRange<'a>) -> Self {
        // The id of a click or a slash command is no point in time, and so no bound.
        let time = |bound: Option<Bound<'_>>, micros: u64| match bound? {
            Bound::Message(id) => timestamp::parse(id.as_str()),
            Bound::Time(at) => Some(
                Duration::from_millis(at.try_into().unwrap_or(0)) + Duration::from_micros(micros),
            ),
        };
        // A day ahead allows for a clock that is behind Slack's.
        let end = timestamp::ago(Duration::ZERO) + Duration::from_secs(86_400);
        // Slack takes a `latest` of zero for none.
        let latest = time(range.before, 0).unwrap_or(end).clamp(Duration::from_secs(1), end);
        Self {
            channel: &range.place.channel,
            oldest: time(range.after, 999).map(|oldest| timestamp::format(oldest.min(latest))),
            latest: timestamp::format(latest),
            limit: range.limit.min(History::MAX_MESSAGES),
            wait: if range.in_background { wait::IF_SPARE } else { wait::READING },
        }
    }

    fn listing<'q>(&'q self, api: &'q Api, thread: Option<&'q str>) -> Listing<'q> {
        let listing = Listing::messages(api, self.channel, thread, self.wait);
        listing.with("oldest", self.oldest.as_deref()).with("latest", self.latest.as_str())
    }
}
