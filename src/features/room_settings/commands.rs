//! `!room`, `!room history` and `!room undo`, and the console's buttons and form for a room. A change
//! is for the room's owners, and the room is told of it.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Form, RoomId, RoomKind};
use teamhand_text::one_line;

use super::{
    change::{self, SettingsChange},
    form,
    view::{RoomReader, RoomView, label},
};
use crate::{
    domain::SettingChanges,
    engine::commands::{Action, ActionRequest, ActionResult, CommandContext},
    features::{
        room_search::SearchPolicy,
        schedules::{self, Listed},
    },
    store::{Outgoing, outbox},
    text::{code_block, inline_code},
};

pub enum Verb {
    Show,
    History,
    /// Goes back to this version, or else to the one before the latest.
    Restore(Option<i64>),
    OpenForm,
    /// The values of a form that was opened at this version.
    Submit {
        version: i64,
        values: Vec<String>,
    },
}

pub struct RoomCommand {
    search: Arc<SearchPolicy>,
    verb: Verb,
    /// None for the room that the command is given in.
    room: Option<RoomId>,
    outcome: Outcome,
}

enum Outcome {
    Reply(String),
    Form(Form),
    Change(SettingsChange),
}

impl RoomCommand {
    pub fn new(search: Arc<SearchPolicy>, verb: Verb, room: Option<RoomId>) -> Self {
        Self { search, verb, room, outcome: Outcome::Reply(String::new()) }
    }

    async fn work_out(&self, request: &ActionRequest<'_>) -> anyhow::Result<Outcome> {
        let ActionRequest { store, directories, rules, by, .. } = *request;
        let reader = RoomReader { store, directories, rules, search: &self.search };
        let reply = |key: &str| Ok(Outcome::Reply(t!(key).into()));
        let place = match &self.room {
            Some(room) => reader.all_rooms().await?.into_iter().find(|place| place.room() == *room),
            None if request.place.kind == RoomKind::Direct => return reply("room.in_dm"),
            None => Some(request.place.clone()),
        };
        let only_reads = matches!(self.verb, Verb::Show | Verb::History);
        let Some(place) = place else { return reply("room.not_owner") };
        if !only_reads && !request.is_owner_of(&place).await? {
            return reply("room.not_owner");
        }
        let (view, room) = (reader.read(&place).await?, place.channel_room());
        let changes = match &self.verb {
            Verb::Show => return Ok(Outcome::Reply(show(&reader, &view).await?)),
            Verb::History => return Ok(Outcome::Reply(history(&reader, &room).await?)),
            Verb::OpenForm => return Ok(Outcome::Form(form::form(&rules.config, &view))),
            Verb::Restore(version) => {
                let earlier =
                    reader.chosen_at(&room, version.unwrap_or(view.setup.version - 1)).await?;
                let Some(earlier) = earlier else { return reply("room.no_such_version") };
                // The stored version is compared, so `searchable` changes only if one of those in between did.
                let latest = reader.chosen_at(&room, view.setup.version).await?.unwrap_or_default();
                let changes = latest.changes_to(&earlier).into_iter();
                changes
                    .filter(|(name, _)| !rules.config.is_fixed(&room, name))
                    .collect::<SettingChanges>()
            }
            Verb::Submit { version, values } => {
                let shown = if *version == view.setup.version {
                    Some(view.chosen.clone())
                } else {
                    reader.chosen_at(&room, *version).await?
                };
                let changes =
                    shown.and_then(|shown| form::changes(&rules.config, &room, &shown, values));
                let Some(changes) = changes else { return reply("click.bad_form") };
                changes
            }
        };
        Ok(
            match change::check(&reader, &view, &changes)
                .map(|after| view.chosen.changes_to(&after))
            {
                Err(why) => Outcome::Reply(why),
                Ok(changes) if changes.is_empty() => return reply("room.unchanged"),
                Ok(changes) => Outcome::Change(SettingsChange {
                    place,
                    by: by.id.clone(),
                    changes,
                    search: self.search.clone(),
                }),
            },
        )
    }
}

#[async_trait]
impl Action for RoomCommand {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        self.outcome = self.work_out(request).await?;
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        let change = match self.outcome {
            Outcome::Reply(text) => return Ok(ActionResult::Notice(text)),
            Outcome::Form(form) => return Ok(ActionResult::Form(form)),
            Outcome::Change(change) => change,
        };
        let (version, settings) =
            (change.apply(tx).await?, change.changes.keys().map(|name| label(name)).join(", "));
        let notice = t!(
            "room.changed",
            name = inline_code(&one_line(&by.name, 80)),
            settings = settings,
            version = version
        );
        let post =
            Outgoing::new(Destination::Place(change.place.clone()), Content::Notice(notice.into()));
        outbox::post(tx, &by.id, &change.place, &post).await?;
        Ok((*place != change.place).then(|| t!("room.saved").into_owned()).into())
    }
}

/// The reply to `!room`. What people wrote is shown as code, so that it stays text.
async fn show(reader: &RoomReader<'_>, view: &RoomView) -> anyhow::Result<String> {
    let line = |(label, value): &(String, String)| match value.contains('\n')
        || value.chars().count() > 100
    {
        true => format!("**{label}**\n{}", code_block(value)),
        false => format!("**{label}**: {}", inline_code(value)),
    };
    let mut parts = vec![view.lines.iter().map(line).join("\n")];
    let schedules = schedules::storage::schedules_in(reader.store.on(), &view.place.room()).await?;
    let listed = Listed::all(schedules, reader.directories, &[]).await;
    let entry = |it: &Listed| {
        format!(
            "- {}: {}",
            inline_code(&it.details()),
            inline_code(&one_line(&it.schedule.shown_task(), 200))
        )
    };
    parts.push(match listed.is_empty() {
        true => t!("room.no_schedules").into(),
        false => format!("**{}**\n{}", t!("room.schedules"), listed.iter().map(entry).join("\n")),
    });
    parts.push(t!("room.how_to_change").into());
    Ok(parts.join("\n\n"))
}

async fn history(reader: &RoomReader<'_>, room: &RoomId) -> anyhow::Result<String> {
    let lines = reader
        .history(room)
        .await?
        .iter()
        .map(|(_, line)| format!("- {}", inline_code(line)))
        .join("\n");
    Ok(if lines.is_empty() {
        t!("room.no_history").into()
    } else {
        format!("{lines}\n\n{}", t!("room.how_to_undo"))
    })
}
