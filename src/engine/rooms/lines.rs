//! Formats chat messages for the model, as one line of JSON each, so that none can pass for one by
//! somebody else. It asks the platforms for names and links, and masks secrets.

use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Map, Value, json};
use teamhand_protocol::{Mention, Mentioned, MessageAddress, PastMessage, Place};
use teamhand_text::one_line;

use super::{Names, Platforms};
use crate::{
    domain::{AddressKey, Event, Session, ShownMessage, fence},
    text::tokens,
};

const OWN_AUTHOR: &str = "you, the assistant";
const MAX_REACTIONS: usize = 8;
/// A message counts as read this long before it is formatted, so an edit in between is not missed.
const MAX_READ_MS: i64 = 30_000;

/// What a line starts with.
#[derive(Clone, Copy)]
pub enum Label {
    /// The message's id, for messages that the person has in front of them.
    Id,
    /// A link that the model can cite.
    Link,
}

/// Messages as the model reads them.
#[derive(Default)]
pub struct Lines(Vec<(Option<ShownMessage>, String)>);

impl Lines {
    /// Formats messages for a run of the session, in the order given. Each comes with the place that it
    /// is in, which has a thread only for a reply. A text is shortened to `max_tokens_each`.
    pub async fn of(
        platforms: Platforms<'_>,
        (session, zone): (&Session, &TimeZone),
        messages: Vec<(Place, PastMessage)>,
        label: Label,
        max_tokens_each: u64,
    ) -> Self {
        let text_of = |past: &PastMessage| tokens::shorten(&past.markdown, max_tokens_each);
        let mut texts = Vec::from_iter(messages.iter().map(|(_, past)| text_of(past)));
        let mut authors = Vec::from_iter(messages.iter().map(|(_, past)| author(past)));
        // The store keeps no names, which change.
        let unnamed = authors.iter_mut().zip(&messages).filter(|(_, (_, it))| it.author.is_empty());
        let mut to_name = Vec::from_iter(unnamed.map(|(author, _)| author).chain(&mut texts));
        Names::new(platforms, &session.place).read_by(&session.owner).fill_in(&mut to_name).await;
        let (mut lines, version) = (Vec::new(), Timestamp::now().as_millisecond() - MAX_READ_MS);
        for ((place, past), named) in messages.into_iter().zip(authors.into_iter().zip(texts)) {
            let address = MessageAddress { place, id: past.id.clone() };
            let start = start_of_line(platforms, &address, label).await;
            let mut rest = fields(&past, named, zone);
            if matches!(label, Label::Link) && address.place.thread.is_some() {
                rest.insert("in_thread".into(), true.into());
            }
            rest.values_mut().for_each(|value| mask(platforms, value));
            let rest = Value::Object(rest).to_string();
            let line = fence::escape_fences(&format!("{start},{}", &rest[1..]));
            // The bot's own posts in the person's thread may be from the store, without their ids.
            let is_tracked = !past.is_own || matches!(label, Label::Link);
            // Nor is a copy that was forwarded from another room known by its id here.
            let rooms = platforms.adapter(address.place.platform).and_then(|it| it.rooms());
            let is_tracked = is_tracked && rooms.is_none_or(|it| it.written_at(&past.id).is_some());
            lines.push((is_tracked.then_some(ShownMessage { address, start, version }), line));
        }
        Self(lines)
    }

    /// Says that the messages were read at that time, and not just now.
    pub fn read_at(mut self, time: Timestamp) -> Self {
        let messages = self.0.iter_mut().filter_map(|(message, _)| message.as_mut());
        messages.for_each(|it| it.version = time.as_millisecond() - MAX_READ_MS);
        self
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps as many lines from the start as fit, and at least one.
    pub fn keep_first(&mut self, max_tokens: u64) {
        let mut used = 0;
        let fitting = self.0.iter().take_while(|(_, line)| {
            used += tokens::in_text(line) + 1;
            used <= max_tokens
        });
        self.0.truncate(fitting.count().max(1));
    }

    /// Puts the lines in another order. `key` is given each one's position.
    pub fn reorder<K: Ord>(&mut self, key: impl Fn(usize) -> K) {
        let mut numbered = Vec::from_iter(self.0.drain(..).enumerate());
        numbered.sort_by_key(|(at, _)| key(*at));
        self.0.extend(numbered.into_iter().map(|(_, line)| line));
    }

    /// The lines as untrusted data, and the events to record with them. The first is what lets an
    /// edit, a deletion or the loss of a room take a line out of the prompt again.
    pub fn into_prompt(self, source: &str) -> (String, Vec<Event>) {
        let (messages, lines): (Vec<_>, Vec<String>) = self.0.into_iter().unzip();
        let messages = Vec::from_iter(messages.into_iter().flatten());
        let mut rooms = Vec::from_iter(messages.iter().map(|it| it.address.place.room()));
        rooms.sort();
        rooms.dedup();
        // Of the bot's own posts only the links to them count, since the model wrote the rest.
        let from_bot = format!("\"from\":\"{OWN_AUTHOR}\"");
        let by_others = lines.iter().filter_map(|line| line.split(&from_bot).next()).join("\n");
        let read = [Event::MessagesRead { rooms, messages }].into_iter();
        let events = read.chain(Event::addresses_read(AddressKey::all_in(&by_others)));
        (fence::data(source, &lines.join("\n")), events.collect())
    }
}

fn author(past: &PastMessage) -> String {
    let name = Some(past.author.as_str());
    match &past.details.author {
        _ if past.is_own => OWN_AUTHOR.into(),
        Some(id) => Mention::new(Mentioned::Person(id.clone()), name).to_string(),
        // Brackets are dropped, or a name could pass for a mention of somebody else.
        None => format!("@{}", one_line(&past.author, 60).replace(['<', '>'], "")),
    }
}

async fn start_of_line(platforms: Platforms<'_>, address: &MessageAddress, label: Label) -> String {
    let rooms = platforms.adapter(address.place.platform).and_then(|it| it.rooms());
    if let (Label::Link, Some(rooms)) = (label, rooms)
        && let Ok(link) = rooms.link(address).await
    {
        return format!("{{\"link\":{}", json!(link));
    }
    format!("{{\"id\":{}", json!(address.id))
}

fn fields(
    past: &PastMessage,
    (author, text): (String, String),
    zone: &TimeZone,
) -> Map<String, Value> {
    let PastMessage { at, files, details, .. } = past;
    let at = Timestamp::from_millisecond(*at).unwrap_or_default().to_zoned_datetime(zone.clone());
    let reactions = details.reactions.iter().take(MAX_REACTIONS);
    let reactions = reactions.map(|(emoji, count)| format!("{} {count}", one_line(emoji, 40)));
    let fields = [
        ("at", json!(at.strftime("%a %F %R").to_string())),
        ("from", json!(author)),
        ("text", json!(text)),
        ("edited", json!(details.is_edited.then_some(true))),
        ("files", Value::from_iter(files.iter().map(|file| one_line(&file.name, 80)))),
        ("reactions", Value::from_iter(reactions)),
        ("replies", json!(details.thread.as_ref().map(|(_, replies)| replies))),
    ];
    let is_given = |value: &Value| !value.is_null() && *value != json!([]);
    fields.into_iter().filter(|(_, it)| is_given(it)).map(|(name, it)| (name.into(), it)).collect()
}

fn mask(platforms: Platforms<'_>, value: &mut Value) {
    match value {
        Value::String(text) => platforms.hooks.after_tool(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(platforms, item)),
        _ => {}
    }
}
