//! Use everywhere: lets a person use one of their entries in every room, once they have been told
//! who will be able to learn of it, and lets them stop that again.

use rust_i18n::t;

use super::{MemoryEntry, change::MemoryChange, storage};
use crate::{
    domain::ButtonValue,
    engine::commands::{ActionResult, CommandContext},
    features::everywhere::Confirmation,
    store::{Audience, Tx},
    text::{code_block, plain_mentions},
};

pub async fn ask(
    context: &mut CommandContext<'_, '_>,
    audience: &Audience,
    code: &str,
) -> anyhow::Result<ActionResult> {
    let Some(entry) = find(context.tx, audience, code).await? else {
        return Ok(ActionResult::Notice(t!("memory.gone").into()));
    };
    let confirmation = Confirmation {
        subject: plain_mentions(&entry.text),
        value: ButtonValue::Memory { verb: "confirm".into(), code: code.into() },
        typed: format!("!share {code} yes"),
    };
    confirmation.ask(context).await
}

/// `code` is an entry's, or a card's followed by how many entries it offered.
pub async fn confirm(
    context: &mut CommandContext<'_, '_>,
    audience: &Audience,
    code: &str,
) -> anyhow::Result<ActionResult> {
    let CommandContext { tx, by, .. } = context;
    let Some((code, count)) = code.split_once('-') else {
        return set(tx, audience, code, true).await;
    };
    storage::lock_versions(tx, audience).await?;
    let (Some(notice), Ok(count)) =
        (storage::find_notice(tx, audience, code).await?, count.parse())
    else {
        return Ok(ActionResult::Notice(t!("memory.not_your_offer").into()));
    };
    let mut entries = storage::offered_entries(tx, &notice).await?;
    entries.retain(|entry| notice.offered.iter().take(count).any(|id| *id == entry.id));
    if entries.is_empty() {
        return Ok(ActionResult::Notice(t!("memory.gone").into()));
    }
    store(tx, audience, entries, true).await?;
    notice.show(tx, by).await.map(|()| ActionResult::None)
}

pub async fn set(
    tx: &mut Tx<'_>,
    audience: &Audience,
    code: &str,
    everywhere: bool,
) -> anyhow::Result<ActionResult> {
    let Some(entry) = find(tx, audience, code).await? else {
        return Ok(ActionResult::Notice(t!("memory.gone").into()));
    };
    let reply = if everywhere { t!("memory.shared") } else { t!("memory.unshared") };
    let reply = format!("{reply}\n\n{}", code_block(&plain_mentions(&entry.text)));
    store(tx, audience, vec![entry], everywhere).await.map(|()| ActionResult::Notice(reply))
}

async fn find(
    tx: &mut Tx<'_>,
    audience: &Audience,
    code: &str,
) -> anyhow::Result<Option<MemoryEntry>> {
    let all = storage::memories(tx.on(), audience).await?;
    Ok(all.into_iter().find(|entry| entry.id.as_str() == code && entry.can_be_shared()))
}

async fn store(
    tx: &mut Tx<'_>,
    audience: &Audience,
    entries: Vec<MemoryEntry>,
    everywhere: bool,
) -> anyhow::Result<()> {
    let changed =
        |entry: MemoryEntry| (Some(entry.clone()), Some(MemoryEntry { everywhere, ..entry }));
    let change = MemoryChange {
        entries: entries.into_iter().map(changed).collect(),
        ..MemoryChange::default()
    };
    storage::remember(tx, audience.person(), &change).await
}
