//! `!files` and the buttons of a notice that files were deleted or replaced. They list, restore and
//! purge the files that are kept from a person's requests.

use async_trait::async_trait;
use itertools::Itertools;
use jiff::tz::TimeZone;
use rust_i18n::t;

use crate::{
    domain::RunId,
    engine::{
        commands::{Action, ActionResult, CommandContext, first_word},
        workspace::kept::{self, KeptFile, Readers, Restoration, Space},
    },
    store::{
        Audience,
        audit::{self, AuditAction},
    },
    text::{code_block, inline_code, local_time},
};

const PAGE_SIZE: usize = 8;

pub enum FilesCommand {
    /// Lists this page, counted from 1.
    List(usize),
    Undo(RunId),
    /// Lists what a purge of everything would delete, and says how to go ahead.
    OfferPurge,
    /// Purges one request's files, or all that the person has in the room.
    Purge(Option<RunId>),
}

impl FilesCommand {
    /// From the words after `!files`.
    pub fn typed(words: &str) -> Option<Self> {
        let words = words.to_ascii_lowercase();
        match first_word(&words) {
            ("" | "undo", "") => Some(Self::List(1)),
            ("purge", "") => Some(Self::OfferPurge),
            ("purge", "yes") => Some(Self::Purge(None)),
            (page, "") => page.parse().ok().map(Self::List),
            (verb, code) => Self::for_run(verb, RunId::new(code.trim_matches('`'))),
        }
    }

    pub fn for_run(verb: &str, run: RunId) -> Option<Self> {
        match verb {
            "undo" => Some(Self::Undo(run)),
            "purge" => Some(Self::Purge(Some(run))),
            _ => None,
        }
    }
}

#[async_trait]
impl Action for FilesCommand {
    async fn run(
        self: Box<Self>,
        mut context: CommandContext<'_, '_>,
    ) -> anyhow::Result<ActionResult> {
        let audience = Audience::in_private(context.tx, &context.by.id, context.place).await?;
        let reply = match *self {
            Self::List(page) => Some(list(&mut context, &audience, page.max(1)).await?),
            Self::OfferPurge => Some(format!(
                "{}\n\n{}",
                t!("kept.not_purged_yet"),
                list(&mut context, &audience, 1).await?
            )),
            Self::Undo(run) => undo(&mut context, &audience, &run).await?,
            Self::Purge(run) => purge(&mut context, &audience, run.as_ref()).await?,
        };
        Ok(reply.into())
    }
}

async fn list(
    context: &mut CommandContext<'_, '_>,
    audience: &Audience,
    page: usize,
) -> anyhow::Result<String> {
    let files = kept::list(context.tx, audience).await?;
    let requests = files.into_iter().into_group_map_by(|file| file.run.clone()).into_values();
    let latest = |files: &Vec<KeptFile>| files.iter().map(|file| file.kept_at).max();
    let requests = Vec::from_iter(requests.sorted_by_key(latest).rev());
    let shown = requests.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default();
    let mut parts =
        vec![t!(if shown.is_empty() { "kept.nothing" } else { "kept.list" }).into_owned()];
    for files in shown {
        let Some(KeptFile { run, kept_at, .. }) = files.first() else { continue };
        let (time, command) =
            (local_time(*kept_at, &TimeZone::UTC), inline_code(&kept::undo_command(run)));
        let heading = t!("kept.request", time = time, command = command);
        parts.push(format!(
            "{heading}\n{}",
            code_block(&kept::describe(files, Readers::Person).join("\n"))
        ));
    }
    if requests.len() > page.saturating_mul(PAGE_SIZE) {
        parts.push(t!("kept.more", page = page + 1).into());
    }
    let Space { quota, used, kept } =
        kept::space(context.tx, &context.by.id, &context.place.room()).await?;
    parts.push(t!("kept.space", used = mebibytes(used), most = quota >> 20).into());
    parts.extend((kept > 0).then(|| t!("kept.how_to_purge", kept = mebibytes(kept)).into()));
    Ok(parts.join("\n\n"))
}

fn mebibytes(bytes: u64) -> String {
    let tenths = (bytes * 10).div_ceil(1 << 20);
    format!("{}.{}", tenths / 10, tenths % 10)
}

async fn undo(
    context: &mut CommandContext<'_, '_>,
    audience: &Audience,
    run: &RunId,
) -> anyhow::Result<Option<String>> {
    let refusal =
        match kept::restore(context.tx, run, (audience.accounts(), context.place)).await? {
            Restoration::Restored { files, has_notice } => {
                record(context, "files_restored").await?;
                // Whoever clicks sees the notice change, but one who types may be far from it.
                let is_seen = has_notice && context.is_click;
                return Ok((!is_seen)
                    .then(|| code_block(&kept::describe(&files, Readers::Person).join("\n"))));
            }
            Restoration::RestoredBefore => t!("kept.restored_before"),
            Restoration::NotAllowed => t!("kept.not_yours"),
            Restoration::Gone => t!("kept.gone"),
        };
    Ok(Some(refusal.into()))
}

async fn purge(
    context: &mut CommandContext<'_, '_>,
    audience: &Audience,
    run: Option<&RunId>,
) -> anyhow::Result<Option<String>> {
    let count = match run {
        Some(run) => kept::purge_run(context.tx, run, audience.accounts()).await?,
        None => kept::purge_room(context.tx, &context.by.id, &context.place.room()).await?,
    };
    if count == 0 {
        return Ok(Some(t!("kept.nothing_to_purge").into()));
    }
    record(context, "files_purged").await?;
    Ok((!context.is_click).then(|| t!("kept.purged_now", count = count).into()))
}

async fn record(context: &mut CommandContext<'_, '_>, act: &'static str) -> anyhow::Result<()> {
    let action = AuditAction { act, by: Some(&context.by.id), on: "files", whose: None, run: None };
    audit::audit_action(context.tx, action).await
}
