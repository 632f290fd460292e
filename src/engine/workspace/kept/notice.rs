//! The card that tells a chat which files a request has deleted or replaced. A request has one,
//! which is updated in place. Small edits alone get none.

use std::cmp::Reverse;

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, Destination, RoomKind, Row};
use teamhand_text::one_line;

use super::{Change, KeptFile, Space, State, of_run, space};
use crate::{
    domain::{ButtonValue, RunId, ThreadKey, add_optional_buttons},
    store::{
        Tx,
        outbox::{self, Outgoing},
    },
    text::printable,
};

const MAX_NAMED: usize = 8;
const MAX_NAME_CHARS: usize = 60;

/// Posts or updates a request's notice, and returns whether it has one.
pub(super) async fn show(tx: &mut Tx<'_>, run: &RunId) -> anyhow::Result<bool> {
    let files = of_run(tx, run).await?;
    let is_destroyed = |file: &&KeptFile| matches!(file.change, Change::Deleted | Change::Replaced);
    let Some(KeptFile { owner, place, .. }) = files.iter().find(is_destroyed) else {
        return Ok(false);
    };
    let rows = describe(&files, Readers::Room).into_iter().map(Row::text).collect();
    let mut card = Card { title: t!("kept.title").into(), rows, buttons: Vec::new() };
    if files.iter().any(KeptFile::is_kept) {
        card.rows.push(Row::text(t!("kept.for_a_week")));
        let mut buttons = vec![button("undo", run, t!("button.undo").into(), ButtonStyle::Plain)];
        // A button that cannot be undone stands beside Undo only where the space may be needed.
        let Space { quota, used, .. } = space(tx, owner, &place.room()).await?;
        if used > quota / 2
            && files.iter().any(|it| it.is_kept() && it.author.as_ref() == Some(owner))
        {
            card.rows.push(Row::text(t!("kept.space_is_short")));
            buttons.push(button("purge", run, t!("kept.purge").into(), ButtonStyle::Danger));
        }
        add_optional_buttons(&mut card, buttons, place);
    }
    let notice = Outgoing::new(Destination::Place(place.clone()), Content::Card(card));
    outbox::post(tx, owner, place, &notice.in_live_slot(format!("files/{run}"))).await?;
    Ok(true)
}

pub fn undo_command(run: &RunId) -> String {
    format!("!files undo {run}")
}

fn button(verb: &str, run: &RunId, label: String, style: ButtonStyle) -> Button {
    let value = ButtonValue::Files { verb: verb.into(), run: run.clone() }.to_string();
    Button { label, value, style, typed: format!("!files {verb} {run}") }
}

/// Who reads a description of kept files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// Somebody who may know all of their names.
    Person,
    /// Everybody in the place where the request ran.
    Room,
}

/// Lines of plain text that say what has become of the files.
pub fn describe(files: &[KeptFile], readers: Readers) -> Vec<String> {
    let heading = |file: &KeptFile| match file.state {
        State::Kept => format!("kept.{}", file.change),
        State::Restored if file.restored_as.as_ref() == Some(&file.path) => "kept.restored".into(),
        State::Restored => "kept.restored_beside".into(),
        State::Purged => "kept.purged".into(),
    };
    // The largest are named first, so that many empty files cannot hide them.
    let groups =
        files.iter().sorted_by_key(|it| Reverse(it.size)).into_group_map_by(|it| heading(it));
    let groups = groups.into_iter().sorted_by(|(one, _), (other, _)| one.cmp(other));
    groups.map(|(heading, files)| t!(heading, names = names(&files, readers)).into()).collect()
}

fn names(files: &[&KeptFile], readers: Readers) -> String {
    let name = |file: &&KeptFile| {
        let is_unshared =
            file.is_private || file.version.is_none() && ThreadKey::of(&file.place).is_some();
        if readers == Readers::Room && file.place.kind != RoomKind::Direct && is_unshared {
            return t!("kept.private").into();
        }
        let path = file.restored_as.as_ref().unwrap_or(&file.path);
        one_line(&printable(path.rsplit('/').next().unwrap_or_default()), MAX_NAME_CHARS)
    };
    let named = files.iter().take(MAX_NAMED).map(name).join(&t!("kept.separator"));
    match files.len().saturating_sub(MAX_NAMED) {
        0 => named,
        count => t!("kept.and_more", names = named, count = count).into(),
    }
}
