//! `search_rooms`: searches the rooms that the run may read, and says what that left out. It counts
//! as read-only, since all that it writes is the index, for messages that are not in it yet.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_protocol::{Mention, Mentioned, PastMessage, PersonId, Place, Room, RoomKind};

use super::{
    SearchPolicy,
    buffer::PostBuffer,
    indexing::searchable_text,
    search::{self, Coverage, Found},
};
use crate::{
    domain::fence,
    engine::{
        rooms::{Label, Lines, ReadableRooms, Scope},
        tools::{
            Agents, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource,
            SideEffects, Tool, ToolContext, ToolError, ToolHandler, ToolOutput, ToolProperties,
            typed,
        },
    },
    features::{
        history::excerpt::excerpt,
        rooms::{find_room, parse_time, readable_rooms, scope_note},
    },
    store::{SearchQuery, index::Filter, room_messages::RoomMessage},
};

const NAME: &str = "search_rooms";
const MAX_HITS: usize = 12;
/// More are ranked than shown, so that the newest of equal matches come first.
const CANDIDATES: usize = 30;
const MAX_EXCERPT_CHARS: usize = 500;
/// Enough for an excerpt in any script.
const MAX_HIT_TOKENS: u64 = 2 * MAX_EXCERPT_CHARS as u64;
const MAX_NAMED_ROOMS: usize = 8;
/// Of a result's tokens, these are kept for the note.
const NOTE_TOKENS: u64 = 400;

pub fn tool(policy: Arc<SearchPolicy>, buffer: Arc<PostBuffer>) -> Tool {
    let description = "Search what people said in the team's channels and threads, even weeks \
        ago, by keywords in the language they used. Gives messages with links to cite.";
    let properties = ToolProperties {
        purpose: Purpose::Work,
        side_effects: SideEffects::ReadOnly,
        source: ResultSource::BuiltIn,
        offer: Offer::OnDemand,
        asks: false,
        is_destructive: false,
        vouches_for_addresses: false,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::Recorded,
    };
    Tool::built_in::<Arguments>((NAME, description), properties, SearchRooms { policy, buffer })
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A few distinctive words.
    query: String,
    /// Only this room, such as #ops. Default: all that may be read here.
    room: Option<String>,
    /// Only this author, such as slack:U0LEAD.
    from: Option<String>,
    /// Only from this time on, such as 2026-03-01 or 2 weeks ago.
    since: Option<String>,
}

struct SearchRooms {
    policy: Arc<SearchPolicy>,
    buffer: Arc<PostBuffer>,
}

#[async_trait]
impl ToolHandler for SearchRooms {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { query, room, from, since } = typed(arguments)?;
        let [room, from, since] =
            [room, from, since].map(|it| it.filter(|it| !it.trim().is_empty()));
        let (query, zone) = (searchable_text(&query), context.conversation.preferences.time_zone());
        if SearchQuery::new(&query).terms.is_empty() {
            return Err("`query` has no words. Give some that the message would have.".into());
        }
        let filter = Filter {
            label: from.as_deref().map(author).transpose()?.map(|author| author.to_string()),
            since: since
                .map(|it| parse_time(&it, &zone))
                .transpose()?
                .map(|it| it.as_millisecond()),
        };
        let readable = readable_rooms(context).await?;
        let mut rooms = match &room {
            Some(room) => vec![find_room(&readable, room, context)?],
            None => readable.all().iter().collect(),
        };
        rooms.retain(|room| room.place.kind != RoomKind::Direct);
        if room.is_some() && rooms.is_empty() {
            return Err("A DM is never indexed. Leave `room` out to search the channels.".into());
        }

        let store = context.tree.store;
        self.buffer.flush(store).await.map_err(unavailable)?;
        let coverage = search::coverage(store, &self.policy, rooms).await.map_err(unavailable)?;
        let terms = SearchQuery::new(&query);
        let found = search::find(store, &coverage.searched, terms, &filter, CANDIDATES).await;
        let mut found = found.map_err(unavailable)?;
        found.messages.retain(|it| !is_the_request(it, context));
        let matches = found.messages.len();
        let hits = hits(&readable, std::mem::take(&mut found.messages), query).await?;
        let found_in = hits.iter().filter_map(|(place, _)| readable.get(&place.room()));
        let found_in = Vec::from_iter(found_in.unique_by(|room| room.place.room()));
        let reader = (context.session, &zone);
        let mut lines =
            Lines::of(context.platforms, reader, hits, Label::Link, MAX_HIT_TOKENS).await;
        lines.keep_first(context.result_tokens.saturating_sub(NOTE_TOKENS));

        let mut notes = vec![summary(lines.len(), matches, &coverage)];
        if !found_in.is_empty() {
            notes.push(format!(
                "They are from {}. A reply that did not match may reverse one, so open its link \
                 with read_room before you report an outcome.",
                names(&found_in)
            ));
        }
        notes.extend(self.omissions(&coverage, &found, &filter, &zone));
        let needs_scope = room.is_none() || readable.scope() == Scope::SaidToBot;
        notes.extend(needs_scope.then(|| scope_note(&readable, context).into()));
        let note = fence::note(notes.join(" ").trim_end());
        if lines.is_empty() {
            return Ok(ToolOutput::text(note));
        }
        let (text, events) = lines.into_prompt(NAME);
        Ok(ToolOutput::text(format!("{text}\n{note}")).with_events(events))
    }
}

impl SearchRooms {
    /// What the search did not cover, each with the way to the rest.
    fn omissions(
        &self,
        coverage: &Coverage<'_>,
        found: &Found,
        filter: &Filter,
        zone: &TimeZone,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if !coverage.skipped.is_empty() {
            notes.push(format!(
                "Not indexed, so not searched: {}. Read such a room directly. `!searchable` there \
                 says who can have it indexed.",
                names(&coverage.skipped)
            ));
        }
        if !coverage.incomplete.is_empty() {
            notes.push(format!(
                "The history of {} is still being indexed, so matches may be missing. Read such a \
                 room directly, or search later.",
                names(&coverage.incomplete)
            ));
        }
        let now = Timestamp::now().as_millisecond();
        let start = self.policy.within_retention(coverage.since.unwrap_or_default(), now);
        if start > filter.since.unwrap_or_default().max(0) && !coverage.searched.is_empty() {
            let start = Timestamp::from_millisecond(start).unwrap_or_default();
            let date = start.to_zoned_datetime(zone.clone()).date();
            notes.push(format!("Messages from before {date} may not be indexed."));
        }
        if found.is_behind {
            notes.push("Some messages are not indexed yet. Searching again covers more.".into());
        }
        if found.is_partial {
            notes.push(
                "With so many messages, only those with one of the query's rarest terms were \
                 ranked. Fewer words or one `room` lifts that."
                    .into(),
            );
        }
        notes
    }
}

fn summary(shown: usize, matches: usize, coverage: &Coverage<'_>) -> String {
    let rooms = crate::text::counted(coverage.searched.len(), "room");
    match shown {
        _ if coverage.searched.is_empty() => "No room was searched.".into(),
        0 => format!("Nothing matches in {rooms}. Try other words, or the other language."),
        _ if shown < matches => format!(
            "The best {shown} matches in {rooms}. For others, add words, `room`, `from` or `since`."
        ),
        _ => format!("The matches in {rooms}, best first."),
    }
}

fn names(rooms: &[&Room]) -> String {
    let mention = |room: &&Room| Mention::new(Mentioned::Room(room.place.room()), Some(&room.name));
    let named = rooms.iter().take(MAX_NAMED_ROOMS).map(mention).join(", ");
    match rooms.len().saturating_sub(MAX_NAMED_ROOMS) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Parses `from`: an id, or a mention.
fn author(given: &str) -> Result<PersonId, String> {
    let id = given.trim().trim_start_matches(['<', '@']).trim_end_matches('>');
    id.split('|').next().unwrap_or_default().parse()
}

/// Whether it is the message that asked for this search, which would match best of all.
fn is_the_request(found: &RoomMessage, context: &ToolContext<'_>) -> bool {
    found.room == context.session.place.room()
        && context.conversation.shown.own.last().is_some_and(|own| own.id == found.message.id)
}

/// The best messages with their places. A long one is cut down to the part that matches.
async fn hits(
    readable: &ReadableRooms,
    messages: Vec<RoomMessage>,
    query: String,
) -> Result<Vec<(Place, PastMessage)>, ToolError> {
    let placed = messages.into_iter().filter_map(|RoomMessage { room, thread, message }| {
        Some((Place { thread, ..readable.get(&room)?.place.clone() }, message))
    });
    let mut hits = Vec::from_iter(placed.take(MAX_HITS));
    let quoting = move || {
        let query = SearchQuery::new(&query);
        for (_, message) in &mut hits {
            if message.markdown.chars().count() > MAX_EXCERPT_CHARS {
                message.markdown = excerpt(&message.markdown, &query, MAX_EXCERPT_CHARS);
            }
        }
        hits
    };
    tokio::task::spawn_blocking(quoting).await.map_err(|error| unavailable(error.into()))
}

fn unavailable(error: anyhow::Error) -> ToolError {
    tracing::error!("cannot search rooms: {error:#}");
    "Rooms cannot be searched at the moment.".into()
}
