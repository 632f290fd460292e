//! Fetches a page of one room's messages from its platform, or on DingTalk from the store, and words
//! it for the model: the messages, what range they cover, what was cut, and how to go on.

use std::cmp::Reverse;

use futures::future::join_all;
use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use teamhand_protocol::{
    Adapter, Bound, Failure, History, HistoryRange, Mention, Mentioned, MessageAddress, MessageId,
    PastMessage, Place, Room, SendError,
};

use super::{arguments::scope_note, attachments};
use crate::{
    domain::fence,
    engine::{
        rooms::{Cursor, Label, Lines, ReadableRooms},
        tools::{HandlerResult, ToolContext, ToolOutput},
        workspace::store_failed,
    },
    store::room_messages,
    text::{counted, explain, local_time, tokens},
};

/// A page shortens a longer message. Its link opens it whole.
const MAX_MESSAGE_TOKENS: u64 = 500;
/// What a line takes besides its text: the link, the time and the author.
const LINE_TOKENS: u64 = 50;
const NOTE_TOKENS: u64 = 450;
/// How many of a page's threads come with their replies. Each costs a call to the platform.
const MAX_THREADS: usize = 12;
const MAX_OLDER_THREADS: usize = 30;
const MAX_REPLIES: usize = 25;
/// How many of the channel's earlier messages come with one that is opened.
const PRECEDING: usize = 5;
const NOT_STORED: &str = "This platform lets a bot read no history, and the bot has no copy of these \
    messages. It keeps what is said to it only in groups that are searchable, and never in a DM.";

/// The newest messages of a channel or a thread, within times in milliseconds since 1970.
pub struct Wanted {
    pub place: Place,
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub before: Option<MessageId>,
}

pub struct Reader<'a> {
    context: &'a ToolContext<'a>,
    readable: &'a ReadableRooms,
    room: &'a Room,
    zone: TimeZone,
    max_tokens: u64,
}

/// A message that a page may show.
struct Entry {
    place: Place,
    message: PastMessage,
    /// The time of its thread's first message, which keeps a thread together.
    thread_at: i64,
    /// It is one of the messages that were asked for, and not a reply to one or their root.
    is_listed: bool,
}

impl<'a> Reader<'a> {
    pub fn new(context: &'a ToolContext<'a>, readable: &'a ReadableRooms, room: &'a Room) -> Self {
        let zone = context.conversation.preferences.time_zone();
        Self {
            context,
            readable,
            room,
            zone,
            max_tokens: context.result_tokens.saturating_sub(NOTE_TOKENS),
        }
    }

    pub async fn read(&self, wanted: Wanted) -> HandlerResult {
        let Wanted { place, since, until, before } = &wanted;
        let before = before.as_ref().map(Bound::Message).or(until.map(Bound::Time));
        let after = since.map(|at| Bound::Time(at - 1));
        let history = self.history(place, (after, before), History::MAX_MESSAGES).await?;
        let (older, listed) = (history.older.clone(), history.messages.len());
        let entries = self.entries(place, history).await;
        let (mut output, shown) = self.show(&entries, MAX_MESSAGE_TOKENS, self.max_tokens).await;

        let on_page = Vec::from_iter(shown.iter().filter(|it| it.is_listed).map(|it| &it.message));
        let rest = match on_page.last() {
            Some(oldest) if on_page.len() < listed => Some(oldest.id.clone()),
            _ => older,
        };
        let mut notes = vec![self.coverage(&wanted, &on_page, rest.is_some())];
        notes.extend(rest.map(|before| {
            let cursor =
                Cursor { room: place.room(), thread: place.thread.clone(), since: *since, before };
            format!("Older messages were cut. For those, call again with the cursor {cursor}")
        }));
        notes.extend(self.left_out(&wanted, shown));
        notes.extend(self.older_threads(&wanted).await);
        output.text += &fence::note(&notes.join("\n"));
        Ok(output)
    }

    /// Shows one message whole, with its files and what was said around it.
    pub async fn open(&self, address: MessageAddress) -> HandlerResult {
        let rooms = self.adapter()?.rooms().ok_or("This platform has no links to messages.")?;
        let found = rooms.message(&address).await.map_err(failed)?;
        let mut message = found.ok_or("That message is not there. It may have been deleted.")?;
        let images =
            attachments::read_into(self.adapter()?, &mut message, self.max_tokens / 3).await;

        let opened = message.details.thread.as_ref().map(|(thread, _)| thread.clone());
        let place =
            Place { thread: address.place.thread.clone().or(opened), ..address.place.clone() };
        let (before, limit) = match place.thread {
            Some(_) => (None, History::MAX_MESSAGES),
            None => (Some(Bound::Message(&address.id)), PRECEDING),
        };
        let mut history = self.history(&place, (None, before), limit).await?;
        history.root.take_if(|root| root.id == address.id);
        history.messages.retain(|other| other.id != address.id);
        let (is_whole, around) = (history.older.is_none(), listing(&place, history));

        let linked = [Entry { place: address.place, thread_at: 0, message, is_listed: true }];
        let (mut output, _) = self.show(&linked, self.max_tokens * 2 / 3, self.max_tokens).await;
        let tokens_left = self.max_tokens.saturating_sub(tokens::in_text(&output.text));
        let (others, shown) = self.show(&around, MAX_MESSAGE_TOKENS, tokens_left).await;
        let note = match (&place.thread, is_whole && shown.len() == around.len()) {
            (None, _) => "The messages before it follow.".into(),
            (Some(_), true) => "The rest of its thread follows.".into(),
            (Some(thread), false) => format!(
                "The newest part of its thread follows. For all of it, read the thread {thread}."
            ),
        };
        output.text +=
            &fence::note(&format!("That is the linked message, in {}. {note}", self.name()));
        output.text += &format!("\n{}", others.text);
        output.effects.extend(others.effects);
        Ok(ToolOutput { images, ..output })
    }

    fn adapter(&self) -> Result<&dyn Adapter, String> {
        let adapter = self.context.platforms.adapter(self.room.place.platform);
        adapter.ok_or_else(|| "That room's platform is not connected.".into())
    }

    async fn history(
        &self,
        place: &Place,
        (after, before): (Option<Bound<'_>>, Option<Bound<'_>>),
        limit: usize,
    ) -> Result<History, String> {
        let range = HistoryRange { place, after, before, limit, in_background: false };
        let adapter = self.adapter()?;
        match adapter.rooms() {
            Some(_) => adapter.history(range).await.map_err(failed),
            None => {
                let stored = room_messages::history(self.context.tree.store, range).await;
                stored.map_err(store_failed)?.ok_or_else(|| NOT_STORED.into())
            }
        }
    }

    /// The messages from the newest back. In a channel, each is followed by its newest replies.
    async fn entries(&self, place: &Place, history: History) -> Vec<Entry> {
        let listed = listing(place, history);
        if place.thread.is_some() {
            return listed;
        }
        let (mut estimate, mut threads) = (0, 0);
        let fetching = listed.iter().map(|Entry { message, .. }| {
            let thread = message.details.thread.as_ref();
            let replies = thread.map_or(0, |(_, replies)| MAX_REPLIES.min(*replies as usize));
            let is_wanted = replies > 0 && estimate < self.max_tokens && threads < MAX_THREADS;
            let size = LINE_TOKENS + tokens::in_text(&message.markdown).min(MAX_MESSAGE_TOKENS);
            (estimate, threads) =
                (estimate + size + LINE_TOKENS * replies as u64, threads + usize::from(is_wanted));
            let place = thread
                .filter(|_| is_wanted)
                .map(|(id, _)| Place { thread: Some(id.clone()), ..place.clone() });
            async move {
                let place = place?;
                let replies = self.history(&place, (None, None), MAX_REPLIES).await.ok()?;
                Some((place, replies.messages))
            }
        });
        let fetched = join_all(Vec::from_iter(fetching)).await;
        let mut entries = Vec::new();
        for (root, thread) in listed.into_iter().zip(fetched) {
            let thread_at = root.message.at;
            entries.push(root);
            let Some((place, replies)) = thread else { continue };
            let reply =
                |message| Entry { place: place.clone(), message, thread_at, is_listed: false };
            entries.extend(replies.into_iter().rev().map(reply));
        }
        entries
    }

    /// Formats as many of the entries as fit, in the order in which they were written.
    async fn show<'e>(
        &self,
        entries: &'e [Entry],
        max_tokens_each: u64,
        max_tokens: u64,
    ) -> (ToolOutput, &'e [Entry]) {
        let candidates =
            &entries[..entries.len().min((max_tokens / (LINE_TOKENS / 2)) as usize + 1)];
        if candidates.is_empty() {
            return (ToolOutput::default(), candidates);
        }
        let messages = candidates.iter().map(|it| (it.place.clone(), it.message.clone())).collect();
        let reader = (self.context.session, &self.zone);
        let max_tokens_each = max_tokens_each.min(self.max_tokens * 2 / 3);
        let mut lines =
            Lines::of(self.context.platforms, reader, messages, Label::Link, max_tokens_each).await;
        lines.keep_first(max_tokens);
        let shown = &entries[..lines.len()];
        lines.reorder(|at| (shown[at].thread_at, shown[at].message.at, Reverse(at)));
        let (text, read) = lines.into_prompt("read_room");
        (ToolOutput::text(text + "\n").with_events(read), shown)
    }

    /// Says which part of the room a page covers. `on_page` is newest first.
    fn coverage(&self, wanted: &Wanted, on_page: &[&PastMessage], is_cut: bool) -> String {
        let time =
            |at: i64| local_time(Timestamp::from_millisecond(at).unwrap_or_default(), &self.zone);
        let start = match (on_page.last().filter(|_| is_cut), wanted.since) {
            (Some(oldest), _) => time(oldest.at),
            (None, Some(since)) => time(since),
            (None, None) => "its start".into(),
        };
        let end = match (&wanted.before, wanted.until) {
            (Some(_), _) => "the cursor".into(),
            (None, Some(until)) => time(until),
            (None, None) => "now".into(),
        };
        let (what, noun) = match wanted.place == self.room.place {
            true => ("", "message"),
            false => ("a thread of ", "later message"),
        };
        format!(
            "This covers {what}{} from {start} to {end}: {}.",
            self.name(),
            counted(on_page.len(), noun)
        )
    }

    /// Says what a page lacks within the range that it covers.
    fn left_out(&self, wanted: &Wanted, shown: &[Entry]) -> Vec<String> {
        let lacks_replies = |entry: &&Entry| {
            let Some((thread, replies)) = &entry.message.details.thread else { return false };
            let in_thread = shown.iter().filter(|it| it.place.thread.as_ref() == Some(thread));
            wanted.place.thread.is_none() && in_thread.count() < *replies as usize
        };
        let partial =
            Vec::from_iter(shown.iter().filter(lacks_replies).map(|it| it.message.id.as_str()));
        let has_more = |Entry { message, .. }: &Entry| {
            !message.files.is_empty() || tokens::in_text(&message.markdown) > MAX_MESSAGE_TOKENS
        };
        let has_rooms = self.adapter().is_ok_and(|adapter| adapter.rooms().is_some());
        let notes = [
            (!partial.is_empty()).then(|| {
                format!(
                    "These threads have replies that are not shown; read each with `thread`: {}.",
                    partial.join(", ")
                )
            }),
            (has_rooms && shown.iter().any(has_more))
                .then(|| "A message's link as `room` opens all of its text and its files.".into()),
            (!has_rooms).then(|| scope_note(self.readable, self.context).into()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// A platform lists a thread by its first message, so only the index knows which of those from
    /// before the range have replies in it. The first page says this for the whole range.
    async fn older_threads(
        &self,
        Wanted { place, since, until, before }: &Wanted,
    ) -> Option<String> {
        let since = since.filter(|_| place.thread.is_none() && before.is_none())?;
        let (rooms, store) = (self.adapter().ok()?.rooms()?, self.context.tree.store);
        let range = since..until.unwrap_or(i64::MAX);
        let Ok(Some(mut threads)) =
            room_messages::active_threads(store, &place.room(), range).await
        else {
            return Some(
                "New replies in threads that began before this range are not covered.".into(),
            );
        };
        threads.retain(|it| {
            rooms.written_at(&MessageId::new(it.as_str())).is_some_and(|at| at < since)
        });
        let more = if threads.len() > MAX_OLDER_THREADS { " and more" } else { "" };
        let named = threads.iter().take(MAX_OLDER_THREADS).join(", ");
        (!threads.is_empty()).then(|| {
            format!("These older threads have new replies; read each with `thread` and `since`: {named}{more}.")
        })
    }

    fn name(&self) -> String {
        Mention::new(Mentioned::Room(self.room.place.room()), Some(&self.room.name)).to_string()
    }
}

/// A thread's first message, and then the others from the newest back.
fn listing(place: &Place, History { root, messages, .. }: History) -> Vec<Entry> {
    let entry = |(message, is_listed): (PastMessage, bool)| Entry {
        place: place.of_message(&message.id),
        thread_at: message.at,
        message,
        is_listed,
    };
    let listed = messages.into_iter().rev().map(|message| (message, true));
    root.map(|root| (root, false)).into_iter().chain(listed).map(entry).collect()
}

fn failed(error: SendError) -> String {
    match error {
        SendError::Throttled(delay) => {
            format!(
                "The platform's rate limit is reached. Try again in {} s, and say what is unread.",
                delay.as_secs().max(1)
            )
        }
        other => {
            tracing::warn!("cannot read a room: {other}");
            format!("The room could not be read. {}", explain(&Failure::from(other)))
        }
    }
}
