//! The console's form for a room's settings: a field for each that the configuration leaves open.

use rust_i18n::t;
use serde_json::Value;
use teamhand_protocol::{Field, Form, RoomId};

use super::view::{RoomView, as_text, label};
use crate::{
    domain::{ButtonValue, RoomSettings, SettingChanges},
    engine::room_rules::RoomsConfig,
};

fn open_settings<'c>(
    config: &'c RoomsConfig,
    room: &'c RoomId,
) -> impl Iterator<Item = &'static str> + 'c {
    RoomSettings::NAMES.into_iter().filter(|name| !config.is_fixed(room, name))
}

pub fn form(config: &RoomsConfig, view: &RoomView) -> Form {
    let room = view.place.channel_room();
    let field = |name| {
        let options = match name {
            "model" => config.models_for(&room),
            "listen" => vec!["mentions".into(), "questions".into()],
            "searchable" => vec!["true".into(), "false".into()],
            _ => Vec::new(),
        };
        Field {
            label: label(name),
            options,
            required: false,
            value: as_text(&view.chosen.get(name)),
            is_multiple: false,
        }
    };
    Form {
        id: ButtonValue::Room {
            verb: "edit".into(),
            version: view.setup.version,
            room: room.clone(),
        }
        .to_string(),
        title: view.name.clone(),
        submit: t!("room.save").into(),
        cancel: t!("button.cancel").into(),
        fields: open_settings(config, &room).map(field).collect(),
    }
}

/// The fields that differ from `shown`, the settings that the form was opened with, so that it does
/// not undo what somebody else has changed since. None if it is not this room's form of today.
pub fn changes(
    config: &RoomsConfig,
    room: &RoomId,
    shown: &RoomSettings,
    values: &[String],
) -> Option<SettingChanges> {
    let fields = open_settings(config, room).zip(values.iter().map(|text| text.trim()));
    let edited = fields.filter(|(name, text)| *text != as_text(&shown.get(name)).trim());
    let changes = edited.map(|(name, text)| (name.to_owned(), parse(name, text))).collect();
    (open_settings(config, room).count() == values.len()).then_some(changes)
}

fn parse(name: &str, text: &str) -> Value {
    match name {
        _ if text.is_empty() => Value::Null,
        "owners" | "tools" | "skills" | "collections" => {
            text.split([',', '，', '\n']).map(str::trim).filter(|it| !it.is_empty()).collect()
        }
        "searchable" | "tokens_per_day" => {
            text.replace([',', '_', ' '], "").parse().unwrap_or_else(|_| text.into())
        }
        _ => text.into(),
    }
}
