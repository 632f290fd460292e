//! `teamhand schedules`: lists everybody's schedules and watches, and changes one. The task of one that
//! was made in somebody else's DM is not shown.

use std::io::Write;

use anyhow::Context;
use clap::Subcommand;
use teamhand_protocol::{PersonId, RoomKind};
use teamhand_text::one_line;

use crate::{
    app::config::Settings,
    domain::ScheduleId,
    features::schedules::{self, Change, Schedule, storage},
    store::Store,
};

#[derive(Subcommand)]
pub enum SchedulesCommand {
    /// List everybody's schedules and watches, oldest first
    List,
    /// Delete one, and tell its owner
    Cancel {
        /// Its code, as `list` shows it
        code: String,
    },
    /// Stop one from running until it is resumed
    Pause { code: String },
    /// Start a paused one again
    Resume { code: String },
    /// Make one in a room somebody else's, so that it runs with their rights
    Transfer {
        code: String,
        /// The new owner, as <platform>:<user id>
        person: PersonId,
    },
}

pub async fn run(
    command: SchedulesCommand,
    settings: &Settings,
    me: &PersonId,
) -> anyhow::Result<()> {
    settings.config.locale.activate();
    let store = settings.open_store().await?;
    let text = match command {
        SchedulesCommand::List => list(&store, me).await,
        SchedulesCommand::Cancel { code } => change(&store, &code, Change::Cancel).await,
        SchedulesCommand::Pause { code } => change(&store, &code, Change::Pause).await,
        SchedulesCommand::Resume { code } => change(&store, &code, Change::Resume).await,
        SchedulesCommand::Transfer { code, person } => {
            change(&store, &code, Change::TakeOver(person)).await
        }
    };
    store.close().await;
    Ok(std::io::stdout().write_all(text?.as_bytes())?)
}

async fn list(store: &Store, me: &PersonId) -> anyhow::Result<String> {
    let all = storage::all_schedules(store).await?;
    Ok(if all.is_empty() {
        "There are no schedules.\n".into()
    } else {
        all.iter().map(|it| entry(it, me)).collect()
    })
}

async fn change(store: &Store, code: &str, change: Change) -> anyhow::Result<String> {
    let (id, mut tx) = (ScheduleId::new(code.trim().to_ascii_lowercase()), store.begin().await?);
    let schedule = storage::lock_schedule(&mut tx, &id).await?;
    let schedule =
        schedule.context("no schedule has that code. `teamhand schedules list` shows them.")?;
    let reply =
        schedules::change(&mut tx, &schedule, &change, None).await?.map_err(anyhow::Error::msg)?;
    tx.commit().await?;
    Ok(match change {
        Change::Cancel => format!("Cancelled {id}, and {} will be told.\n", schedule.owner),
        _ => format!("{reply}\n"),
    })
}

fn entry(schedule: &Schedule, me: &PersonId) -> String {
    let (mut facts, is_in_dm) = (
        [vec![schedule.id.to_string()], schedule.facts()].concat(),
        schedule.place.kind == RoomKind::Direct,
    );
    facts.extend((!is_in_dm).then(|| schedule.place.room().to_string()));
    let task = match is_in_dm && schedule.owner != *me {
        true => "(made in a DM)".into(),
        false => one_line(&schedule.shown_task(), 100),
    };
    format!("{} · {}\n    {task}\n", facts.join(" · "), schedule.owner)
}
