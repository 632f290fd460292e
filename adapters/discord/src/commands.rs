//! Registers slash commands with Discord: in each configured server, and globally for DMs only.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use serenity::all::{
    ApplicationId, Command, CommandOptionType, CreateCommand, CreateCommandOption, GuildId, Http,
    InstallationContext, InteractionContext,
};
use teamhand_kit::{ApiError, Result};
use teamhand_protocol::SlashCommand;
use tracing::warn;

use crate::{api::Api, directory::Directory};

/// The name of a command's one option.
const ARGUMENT: &str = "text";
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(4))
    .with_factor(4.0)
    .with_max_delay(Duration::from_secs(256))
    .with_max_times(4);

/// A failure is only logged, since the commands can also be typed as messages.
pub async fn register(
    directory: Arc<Directory>,
    application: ApplicationId,
    commands: Vec<SlashCommand>,
) {
    for guild in Vec::from_iter(directory.listed_guilds.iter().copied().map(Some).chain([None])) {
        let attempt = || async {
            directory.api.http().await?.set_application_id(application);
            update(&directory.api, guild, &commands).await
        };
        if let Err(error) = attempt.retry(BACKOFF).when(ApiError::is_transient).await {
            warn!("Slash commands are not registered; run `teamhand doctor`: {error}");
        }
    }
}

/// Writes a server's commands, or with None those for DMs, if they have changed. Discord limits
/// how often commands are written.
async fn update(api: &Api, guild: Option<GuildId>, wanted: &[SlashCommand]) -> Result<()> {
    let for_dms = guild.is_none();
    let present = match guild {
        Some(guild) => api.typed(|http| http.get_guild_commands(guild)).await?,
        None => api.typed(Http::get_global_commands).await?,
    };
    let is_present = |command| present.iter().any(|it| is_same(it, command, for_dms));
    if present.len() == wanted.len() && wanted.iter().all(is_present) {
        return Ok(());
    }
    let commands: Vec<_> = wanted.iter().map(|command| definition(command, for_dms)).collect();
    match guild {
        Some(guild) => api.typed(|http| http.create_guild_commands(guild, &commands)).await?,
        None => api.typed(|http| http.create_global_commands(&commands)).await?,
    };
    Ok(())
}

fn is_same(present: &Command, wanted: &SlashCommand, for_dms: bool) -> bool {
    let arguments = present.options.iter().map(|it| (&it.description, it.required));
    present.name == wanted.name
        && present.description == wanted.description
        && arguments.eq(wanted.argument.iter().map(|(what, required)| (what, *required)))
        && (!for_dms || present.contexts.as_deref() == Some(&[InteractionContext::BotDm]))
}

fn definition(command: &SlashCommand, for_dms: bool) -> CreateCommand {
    let mut definition = CreateCommand::new(command.name).description(&command.description);
    if let Some((what, required)) = &command.argument {
        let argument = CreateCommandOption::new(CommandOptionType::String, ARGUMENT, what);
        definition = definition.add_option(argument.required(*required));
    }
    if for_dms {
        definition = definition
            .contexts(vec![InteractionContext::BotDm])
            .integration_types(vec![InstallationContext::Guild]);
    }
    definition
}
