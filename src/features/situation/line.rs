//! Writes the line that tells the model where it is: the room, the person's time zone, what is
//! switched off and what is left out. It comes with the first request, and again when it changes.
//! The adapter has the room's name and the profile cached, from taking the message in.

use std::time::Duration;

use async_trait::async_trait;
use teamhand_protocol::{Mention, Mentioned, Place, Platform, RoomKind};
use tokio::time::timeout;

use crate::{
    domain::{Event, Preference, Preferences, fence},
    engine::{
        agent::{SITUATION, last_situation},
        feature::{NewTask, SessionState, TaskContext, TaskOrigin},
        session::ActiveSession,
        tools::Gate,
    },
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_FORBIDDEN_NAMED: usize = 8;

pub struct SituationLine;

#[async_trait]
impl SessionState for SituationLine {
    async fn add_context(
        &mut self,
        session: &mut ActiveSession<'_>,
        task: &NewTask<'_>,
        context: &mut TaskContext,
    ) -> anyhow::Result<()> {
        let mut place = session.journal.session().place.clone();
        if let TaskOrigin::ScheduledRun(kind) = task.origin {
            place.kind = kind;
        }
        // A subagent has its parent's time zone already, and none of the person's memory.
        let is_subagent = session.journal.is_subagent();
        if !is_subagent {
            update_time_zone(session).await;
        }
        let adapter = session.presenter.adapter;
        let name = match place.kind {
            RoomKind::Direct => None,
            _ => timeout(LOOKUP_TIMEOUT, adapter.room_name(&place)).await.ok().flatten(),
        };
        let before = last_situation(session.state());
        let name = name.or_else(|| Mention::find_all(before?).next()?.1.name);

        let mut line = format!("{SITUATION}{}.", room(&place, name.as_deref()));
        line += &format!(" Time zone: {}.", time_zone(&session.state().preferences));
        let is_unreadable = matches!(place.platform, Platform::Chat(_))
            && adapter.rooms().is_none()
            && !task.gate.is_recorded();
        let off = switched_off(task.gate, session.sees_images, is_unreadable);
        if !off.is_empty() {
            line += &format!(" Off: {}.", off.join(", "));
        }
        if task.gate.caller.watch().is_some() {
            line += " Left out: the person's memory and sign-ins.";
        } else if place.kind != RoomKind::Direct && !is_subagent {
            line += " Left out: the person's memory and files from DMs and other rooms.";
        }
        let line = fence::note(&line);
        if before != Some(line.as_str()) {
            context.background.insert(0, line);
        }
        Ok(())
    }
}

/// Records the zone in the person's profile. If the directory does not answer, the last one stays.
async fn update_time_zone(session: &mut ActiveSession<'_>) {
    let (adapter, owner) = (session.presenter.adapter, session.journal.session().owner.clone());
    let Ok(Ok(profile)) = timeout(LOOKUP_TIMEOUT, adapter.profile(&owner)).await else { return };
    let before = &session.state().preferences;
    let preferences = before.clone().with_profile_time_zone(profile.time_zone.as_deref());
    if preferences != *before {
        session.journal.record(Event::PreferencesChanged { preferences });
    }
}

fn room(place: &Place, name: Option<&str>) -> String {
    let (platform, room) = (place.platform, Mention::new(Mentioned::Room(place.room()), name));
    let kind = match (platform, place.kind) {
        (Platform::Terminal, _) => return "a terminal".into(),
        (Platform::Web, _) => return "the web console".into(),
        (_, RoomKind::Direct) => return format!("a DM on {platform}"),
        (_, RoomKind::PrivateThread) => "private thread",
        (_, RoomKind::Group) => "channel",
        (_, RoomKind::Shared) => "shared channel",
    };
    let is_in_thread = place.thread.is_some() && place.kind != RoomKind::PrivateThread;
    format!("{}the {kind} {room}", if is_in_thread { "a thread in " } else { "" })
}

fn time_zone(preferences: &Preferences) -> String {
    match (preferences.get(Preference::TimeZone), preferences.profile_time_zone()) {
        (Some(zone), _) => zone.into(),
        (None, Some(zone)) => format!("{zone}, from their profile"),
        (None, None) => "unknown".into(),
    }
}

/// What a person might ask for that cannot be done here, each with its cause.
fn switched_off(gate: &Gate, sees_images: bool, is_unreadable: bool) -> Vec<String> {
    let is_missing = |tool| gate.registry.get(tool).is_none();
    let has_fixed_tools = !gate.caller.own_tools().is_empty() && !gate.has("find_tools");
    let causes = [
        (is_missing("execute"), "running code (no sandbox on this machine)"),
        (is_missing("web_search"), "web search (not set up)"),
        (!sees_images, "pictures (this model cannot see them)"),
        (is_unreadable, "chat history (this platform passes on only DMs and mentions of you)"),
        (has_fixed_tools, "more tools (your role has a fixed list)"),
    ];
    let holding = causes.into_iter().filter(|(holds, _)| *holds);
    let mut off = Vec::from_iter(holding.map(|(_, what)| what.to_owned()));
    let room = &gate.caller.room;
    for (kind, list) in [
        ("tools", &room.tools),
        ("skills", &room.skills),
        ("knowledge collections", &room.collections),
    ] {
        off.extend(
            list.lists().map(|names| format!("{kind} other than [{names}] (this room's settings)")),
        );
    }
    let forbidden = gate.forbidden_tools();
    if !forbidden.is_empty() {
        let (named, rest) = forbidden.split_at(forbidden.len().min(MAX_FORBIDDEN_NAMED));
        let more = if rest.is_empty() { "" } else { " and more" };
        let reason = if gate.has("find_tools") { "; find_tools gives its reason" } else { "" };
        off.push(format!("{}{more} (the operator's policy{reason})", named.join(", ")));
    }
    off
}
