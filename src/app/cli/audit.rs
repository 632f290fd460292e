//! `teamhand audit`: prints the audit log. With `--private` it also adds an entry for that read.

use std::{
    io::{Write, stdout},
    pin::pin,
};

use clap::Args;
use futures::TryStreamExt;
use jiff::civil::Date;
use teamhand_protocol::PersonId;

use super::runs::{operator, read_private};
use crate::{
    app::{
        audit_export::{AuditFormat, day_range, pages},
        config::Settings,
    },
    store::AuditFilter,
};

#[derive(Args)]
pub struct AuditOptions {
    /// Who asked or acted, such as slack:U0MEI
    #[arg(long)]
    person: Option<PersonId>,
    /// A tool's name, in which * stands for anything
    #[arg(long)]
    tool: Option<String>,
    /// Such as asked, approve, reject, succeeded or denied
    #[arg(long)]
    act: Option<String>,
    /// A run's id. Its subagents are included
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// The first day, as in 2026-03-01
    #[arg(long, value_name = "DAY")]
    since: Option<Date>,
    /// The last day
    #[arg(long, value_name = "DAY")]
    until: Option<Date>,
    #[arg(long, value_enum, default_value = "text")]
    format: AuditFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Include the arguments of calls from DMs that were not shared. The log records it
    #[arg(long)]
    private: bool,
}

pub async fn run(options: AuditOptions, settings: &Settings, me: &PersonId) -> anyhow::Result<()> {
    let store = settings.open_store().await?;
    let reader = match options.private {
        true => read_private(&store, "audit", None).await?,
        false => operator(&store, me).await?,
    };
    let (since, until) = day_range(options.since, options.until, &store.limits.budget_time_zone);
    let filter = AuditFilter {
        person: options.person.map(|it| it.to_string()).unwrap_or_default(),
        tool: options.tool.unwrap_or_default(),
        act: options.act.unwrap_or_default(),
        run: options.run.unwrap_or_default(),
        since,
        until,
        before_id: None,
    };
    let format = if options.json { AuditFormat::Json } else { options.format };
    let mut pages = pin!(pages(store.clone(), reader, filter, format));
    while let Some(page) = pages.try_next().await? {
        stdout().write_all(&page)?;
    }
    store.close().await;
    Ok(())
}
