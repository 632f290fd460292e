//! Lets a room's owners change its settings: the `room_settings` tool, `!room`, and the console's form.

mod change;
mod commands;
mod form;
mod tool;
mod view;

use std::sync::Arc;

use async_trait::async_trait;
use teamhand_protocol::PersonId;

use self::commands::{RoomCommand, Verb};
pub use self::view::RoomReader;
use crate::{
    domain::ButtonValue,
    engine::{
        commands::{Action, Command, Invocation, Response, SlashArgument},
        feature::Feature,
        room_rules,
        tools::Tool,
    },
    features::room_search::SearchPolicy,
    store::Tx,
};

pub struct RoomSettingsFeature(pub Arc<SearchPolicy>);

#[async_trait]
impl Feature for RoomSettingsFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(self.0.clone())]
    }

    fn commands(&self) -> Vec<Command> {
        let search = self.0.clone();
        let room = move |typed: &Invocation<'_>| {
            let (verb, number) = typed.code();
            let verb = match (verb.as_str(), number.parse()) {
                ("", _) => Verb::Show,
                ("history", _) => Verb::History,
                ("undo", _) if number.is_empty() => Verb::Restore(None),
                ("undo", Ok(version)) => Verb::Restore(Some(version)),
                _ => return Response::Help,
            };
            Response::act(RoomCommand::new(search.clone(), verb, None))
        };
        vec![Command::new("room", room).in_help().with_slash(SlashArgument::Optional)]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let ButtonValue::Room { verb, version, room } = value else { return None };
        let verb = match (verb.as_str(), form) {
            ("edit", None) => Verb::OpenForm,
            ("edit", Some(values)) => Verb::Submit { version: *version, values: values.into() },
            ("restore", None) => Verb::Restore(Some(*version)),
            _ => return None,
        };
        Some(Box::new(RoomCommand::new(self.0.clone(), verb, Some(room.clone()))))
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        room_rules::storage::erase(tx, person).await
    }
}
