//! `read_room`: works out which messages a call asks for, in a room that the run may read, and has
//! [`Reader`] fetch them.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_protocol::{MessageAddress, MessageId, Place, Room, RoomKind, ThreadId};

use super::{
    arguments::{find_room, here, no_such_room, parse_end_time, parse_time, readable_rooms},
    reading::{Reader, Wanted},
};
use crate::engine::{
    rooms::{Cursor, ReadableRooms},
    tools::{
        Agents, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource, SideEffects,
        Tool, ToolContext, ToolHandler, ToolProperties, typed,
    },
};

pub fn tool() -> Tool {
    let description = "Read a chat channel or a thread by time, to catch up on it, or open a link to a message \
with its files. It gives the newest page first. Cite a message by its link.";
    let properties = ToolProperties {
        purpose: Purpose::Work,
        side_effects: SideEffects::ReadOnly,
        // It marks the messages as untrusted data itself, and never saves them to a file.
        source: ResultSource::BuiltIn,
        offer: Offer::OnDemand,
        asks: false,
        is_destructive: false,
        vouches_for_addresses: false,
        agents: Agents::IfListed,
        in_evaluation: InEvaluation::Recorded,
    };
    Tool::built_in::<Arguments>(("read_room", description), properties, ReadRoom)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A name such as #ops, an id, or a message's link. Default: this channel
    room: Option<String>,
    /// The id or link of a thread's first message
    thread: Option<String>,
    /// Such as 2027-01-31T09:00 (the person's time), yesterday or 3 hours
    since: Option<String>,
    until: Option<String>,
    /// From the last result. It needs no other argument
    cursor: Option<String>,
}

struct ReadRoom;

#[async_trait]
impl ToolHandler for ReadRoom {
    async fn run(&self, mut arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        arguments.retain(|_, value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
        let Arguments { room, thread, since, until, cursor } = typed(arguments)?;
        let (readable, zone) =
            (&readable_rooms(context).await?, context.conversation.preferences.time_zone());
        if let Some(cursor) = cursor {
            let Cursor { room, thread, since, before } = cursor.parse()?;
            let room = find_room(readable, room.as_str(), context)?;
            let wanted =
                Wanted { place: in_thread(room, thread), since, until: None, before: Some(before) };
            return Reader::new(context, readable, room).read(wanted).await;
        }
        let since =
            since.map(|it| parse_time(&it, &zone)).transpose()?.map(|it| it.as_millisecond());
        let until =
            until.map(|it| parse_end_time(&it, &zone)).transpose()?.map(|it| it.as_millisecond());
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err("`since` has to be before `until`.".into());
        }
        let linked_thread = resolve(thread.as_deref(), readable, context).await?;
        let linked_message = resolve(room.as_deref(), readable, context).await?;
        let by_id = thread.map(|id| ThreadId::new(id.trim()));
        let (room, thread) = match (linked_thread, linked_message, room) {
            (Some((room, address)), ..) => (room, Some(thread_of(address))),
            (_, Some((room, address)), _) if by_id.is_none() && since.or(until).is_none() => {
                return Reader::new(context, readable, room).open(address).await;
            }
            (_, Some((room, address)), _) => (room, by_id.or(address.place.thread)),
            (.., Some(name)) => (find_room(readable, &name, context)?, by_id),
            (.., None) => (here(readable)?, by_id),
        };
        let wanted = Wanted { place: in_thread(room, thread), since, until, before: None };
        Reader::new(context, readable, room).read(wanted).await
    }
}

/// The message that an argument links to, if it is a link. It has to be in a room that may be read.
async fn resolve<'r>(
    argument: Option<&str>,
    readable: &'r ReadableRooms,
    context: &ToolContext<'_>,
) -> Result<Option<(&'r Room, MessageAddress)>, String> {
    let link = argument.map(|text| text.trim().trim_matches(['<', '>']));
    let Some(link) = link.filter(|text| text.contains("://")) else { return Ok(None) };
    for rooms in context.platforms.adapters.iter().filter_map(|adapter| adapter.rooms()) {
        // A refusal would tell a room that may not be read from one that does not exist.
        if let Ok(Some(MessageAddress { place, id })) = rooms.resolve_link(link).await
            && let Some(room) = readable.get(&place.room())
        {
            return Ok(Some((room, MessageAddress { place: in_thread(room, place.thread), id })));
        }
    }
    Err(format!(
        "That link leads to no message that can be read. {}",
        no_such_room(readable, context)
    ))
}

fn thread_of(MessageAddress { place, id }: MessageAddress) -> ThreadId {
    let opened_by = |id: MessageId| ThreadId::new(id.as_str());
    place.thread.unwrap_or_else(|| opened_by(id))
}

/// A thread of the room. A private thread is a room of its own, and has none.
fn in_thread(room: &Room, thread: Option<ThreadId>) -> Place {
    match room.place.kind {
        RoomKind::PrivateThread => room.place.clone(),
        _ => Place { thread, ..room.place.clone() },
    }
}
