//! Finds the ids of people and rooms in a call's arguments, and asks the directories for their names.

use std::collections::BTreeMap;

use itertools::Itertools;
use teamhand_protocol::{Adapter, Mention, Mentioned, PersonId, Platform, RoomId};

use crate::engine::{approvals::CallDetails, rooms::Names, tools::texts_in};

/// The name for each value that is an id, and for each mention within a value.
pub async fn look_up(
    call: &CallDetails,
    names: &Names<'_>,
    chat: (Platform, &dyn Adapter),
) -> BTreeMap<String, String> {
    let arguments = call.parsed_arguments();
    let texts =
        arguments.as_object().filter(|_| call.readable.is_none()).map(texts_in).unwrap_or_default();
    let written = Vec::from_iter(
        texts.into_iter().map(|(_, text)| text).unique().flat_map(|text| candidates(text, chat)),
    );
    let mut filled = Vec::from_iter(written.iter().map(|(_, mention)| mention.to_string()));
    names.fill_in(&mut Vec::from_iter(&mut filled)).await;
    let named = written.into_iter().zip(filled).filter_map(|((text, given), filled)| {
        let (_, found) = Mention::find_all(&filled).next().filter(|(_, it)| it.name.is_some())?;
        // A name of the model's own is part of the value, and must not be hidden.
        (given.name.is_none() || given.name == found.name).then(|| (text.to_owned(), found.plain()))
    });
    named.collect()
}

/// Whom or what the text or its mentions may stand for. A bare id is taken as this platform's.
fn candidates<'t>(
    text: &'t str,
    (platform, adapter): (Platform, &dyn Adapter),
) -> Vec<(&'t str, Mention)> {
    let id = match text.parse::<PersonId>() {
        Ok(_) => text.to_owned(),
        Err(_) if adapter.looks_like_id(text) => format!("{platform}:{text}"),
        Err(_) => {
            return Mention::find_all(text).map(|(at, mention)| (&text[at], mention)).collect();
        }
    };
    let targets = id
        .parse()
        .ok()
        .map(Mentioned::Person)
        .into_iter()
        .chain([Mentioned::Room(RoomId::new(id))]);
    targets.map(|target| (text, Mention::new(target, None))).collect()
}
