//! `room_settings`: shows the room's settings, or changes them after a click on a card with the
//! difference. An owner gives that click, so anybody else's call reaches the owners as a request.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_protocol::{Mention, Mentioned, RoomKind};

use super::{
    change::{self, SettingsChange},
    view::{RoomReader, RoomView},
};
use crate::{
    domain::{Conversation, Listen, People, RoomSettings, SHOWN_ARGUMENT, SettingChanges, fence},
    engine::{
        approvals::Deciders,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, drop_empty,
        },
        workspace::store_failed,
    },
    features::room_search::SearchPolicy,
};

/// The prepared argument with the version that the card's difference starts from.
const VERSION: &str = "_version";
/// The prepared argument with the room's owners, if the requester is not one of them.
const DECIDERS: &str = "_deciders";

pub fn tool(search: Arc<SearchPolicy>) -> Tool {
    let description = "Change how you work in this channel, for everybody: standing instructions, model, \
        tools, listening, budget, owners. With no argument it shows the settings. A value replaces the old one, \
        so read that first to add to it. Call it for anybody: an owner gets a card to approve.";
    let properties =
        ToolProperties::internal(Offer::OnDemand, Agents::Attended).with_purpose(Purpose::Control);
    Tool::built_in::<Arguments>(
        ("room_settings", description),
        properties,
        RoomSettingsTool(search),
    )
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it gives the schema, and the values are read by their names")]
struct Arguments {
    instructions: Option<String>,
    model: Option<String>,
    /// The only tools to allow, as names or patterns such as tickets__*, or ["none"]
    tools: Option<Vec<String>>,
    /// Likewise
    skills: Option<Vec<String>>,
    /// Likewise, of the knowledge base
    collections: Option<Vec<String>>,
    /// questions: also answer what people ask the channel, where a source covers it
    listen: Option<Listen>,
    searchable: Option<bool>,
    /// Ids of people or groups
    owners: Option<Vec<String>>,
    tokens_per_day: Option<u64>,
    /// Names of settings to return to their defaults
    reset: Option<Vec<String>>,
}

struct RoomSettingsTool(Arc<SearchPolicy>);

fn changes_in(arguments: &JsonObject) -> SettingChanges {
    let is_reset = |name: &str| {
        arguments
            .get("reset")
            .and_then(Value::as_array)
            .is_some_and(|all| all.contains(&name.into()))
    };
    let change = |name: &str| {
        Some((
            name.to_owned(),
            arguments.get(name).cloned().or(is_reset(name).then_some(Value::Null))?,
        ))
    };
    RoomSettings::NAMES.into_iter().filter_map(change).collect()
}

impl RoomSettingsTool {
    async fn read<'c>(
        &'c self,
        context: &ToolContext<'c>,
    ) -> Result<(RoomReader<'c>, RoomView), String> {
        let ToolContext { session, tree, platforms, .. } = *context;
        if session.place.kind == RoomKind::Direct {
            return Err("A DM has no room settings. They are changed in the channel itself, or in the console.".into());
        }
        let reader = RoomReader {
            store: tree.store,
            directories: platforms.directories(),
            rules: platforms.rules,
            search: &self.0,
        };
        Ok((reader, reader.read(&session.place).await.map_err(store_failed)?))
    }
}

#[async_trait]
impl ToolHandler for RoomSettingsTool {
    /// Turns mentions into ids. An empty argument is dropped, or resets its setting if it is the only one.
    fn normalise(&self, arguments: &mut Value) {
        let Some(arguments) = arguments.as_object_mut() else { return };
        let only = arguments.keys().exactly_one().ok().filter(|name| *name != "reset").cloned();
        drop_empty(arguments);
        if let (Some(name), true) = (only, arguments.is_empty()) {
            arguments.insert("reset".into(), json!([name]));
        }
        for owner in arguments.get_mut("owners").and_then(Value::as_array_mut).into_iter().flatten()
        {
            match owner
                .as_str()
                .and_then(|text| Mention::find_all(text).next())
                .map(|(_, it)| it.target)
            {
                Some(Mentioned::Person(id)) => *owner = json!(id),
                Some(Mentioned::Group(platform, id)) => *owner = json!(format!("{platform}:{id}")),
                Some(Mentioned::Room(_)) | None => {}
            }
        }
    }

    fn needs_own_click(&self, arguments: &JsonObject) -> bool {
        !changes_in(arguments).is_empty()
    }

    fn other_deciders(&self, arguments: &JsonObject) -> Option<Deciders> {
        // Only a call that needs a click is prepared. In any other, this would be the model's own.
        Deciders::deserialize(arguments.get(DECIDERS).filter(|_| self.needs_own_click(arguments))?)
            .ok()
    }

    fn preview_effect(&self, arguments: &JsonObject, _: &Conversation) -> Option<String> {
        Some(
            rust_i18n::t!(if arguments.contains_key(DECIDERS) {
                "room.card_request"
            } else {
                "room.card_own"
            })
            .into(),
        )
    }

    async fn prepare(
        &self,
        mut arguments: JsonObject,
        _: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        let (reader, view) = self.read(context).await?;
        let changes = changes_in(&arguments);
        let after = change::check(&reader, &view, &changes)?;
        if after == view.chosen {
            return Err("The room has those settings already.".into());
        }
        if changes.contains_key("tools") {
            context.gate.check_tool_patterns(after.tools.iter().flatten())?;
        }
        arguments.shift_remove(DECIDERS);
        if !context.is_by_room_owner().await? {
            arguments.insert(DECIDERS.into(), json!(owners_as_deciders(&reader, &view).await?));
        }
        arguments.insert(VERSION.into(), view.setup.version.into());
        arguments
            .insert(SHOWN_ARGUMENT.into(), change::difference(&reader, &view, &after).await.into());
        Ok(arguments.into())
    }

    /// Checks everything again, since the click can come days after the card.
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let ((reader, view), changes) = (self.read(context).await?, changes_in(&arguments));
        if changes.is_empty() {
            return Ok(ToolOutput::text(describe(&reader, &view).await));
        }
        let mut by = None;
        for person in context.granted_by {
            if by.is_none() && context.is_room_owner(person).await? {
                by = Some(person.clone());
            }
        }
        let by =
            by.ok_or("Nothing was changed: nobody who approved it is an owner of this room now.")?;
        let after = change::check(&reader, &view, &changes)?;
        let version = arguments.get(VERSION).and_then(Value::as_i64).unwrap_or_default();
        let shown = reader
            .chosen_at(&view.place.channel_room(), version)
            .await
            .map_err(store_failed)?
            .unwrap_or_default();
        if version != view.setup.version
            && changes.keys().any(|name| shown.get(name) != view.chosen.get(name))
        {
            return Err("Nothing was changed: somebody changed the same setting after the card was posted. Read the settings, and ask again.".into());
        }
        let change = SettingsChange {
            changes: view.chosen.changes_to(&after),
            place: view.place,
            by,
            search: self.0.clone(),
        };
        Ok(ToolOutput::text("Changed, from now on. `!room undo` takes it back.")
            .with(Effect::Write(Box::new(change))))
    }
}

/// The owners get the request by DM. The admins may decide it too, and are sent it if there is nobody else.
async fn owners_as_deciders(reader: &RoomReader<'_>, view: &RoomView) -> Result<Deciders, String> {
    let (owners, admins) = (
        reader.rules.owners(reader.directories, &view.place, &view.setup).await,
        &reader.rules.admins,
    );
    let notified =
        reader.directories.to_notify(if owners.is_empty() { admins } else { &owners }).await;
    let People { people, groups } =
        reader.rules.groups.expand(&Vec::from_iter(owners.members().chain(admins.members())));
    let deciders = Deciders { people, groups, notified, quorum: 1, ..Deciders::default() };
    match deciders.are_enough() {
        true => Ok(deciders),
        false => Err("This room has no owner who could approve that. The operator names some under [rooms], or in `admins`.".into()),
    }
}

/// The settings for the model, with the ids that a change would need.
async fn describe(reader: &RoomReader<'_>, view: &RoomView) -> String {
    let (room, config) = (view.place.channel_room(), &reader.rules.config);
    let owners = reader.rules.owners(reader.directories, &view.place, &view.setup).await;
    let in_force = JsonObject::from_iter(
        view.lines.iter().map(|(label, value)| (label.clone(), json!(value))),
    );
    let settings = json!({"in_force": in_force, "set_by_owners": view.chosen, "owner_ids": owners.members().collect_vec(), "models_to_choose": config.models_for(&room)});
    fence::data("room_settings", &settings.to_string())
}
