//! Registers the slash commands: in each listed server, and globally for direct messages only.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serenity::{
    all::{
        ApplicationId, CommandOptionType, CreateCommand, CreateCommandOption, InstallationContext,
        InteractionContext,
    },
    http::{LightMethod, Route},
};
use teamhand_protocol::SlashCommand;
use tracing::warn;

use crate::{Discord, api::Fault};

const ARGUMENT: &str = "text";
const TRIES: u32 = 5;

#[derive(Deserialize)]
struct Registered {
    name: String,
    description: String,
    options: Option<Vec<Argument>>,
    contexts: Option<Vec<InteractionContext>>,
}

#[derive(Deserialize)]
struct Argument {
    description: String,
    #[serde(default)]
    required: bool,
}

impl Registered {
    fn is(&self, wanted: &SlashCommand, for_dms: bool) -> bool {
        let arguments = self.options.iter().flatten().map(|it| (&it.description, it.required));
        self.name == wanted.name
            && self.description == wanted.description
            && arguments.eq(wanted.argument.iter().map(|(what, required)| (what, *required)))
            && (!for_dms || self.contexts.as_deref() == Some(&[InteractionContext::BotDm]))
    }
}

/// A failure is only logged, since every command can also be typed.
pub async fn register(
    discord: Arc<Discord>,
    application_id: ApplicationId,
    commands: Vec<SlashCommand>,
) {
    let guilds = discord.guilds.iter();
    let scopes = guilds.map(|&guild_id| Route::GuildCommands { application_id, guild_id });
    for route in scopes.chain([Route::Commands { application_id }]).collect::<Vec<_>>() {
        for attempt in 1..=TRIES {
            match update(&discord, route, &commands).await {
                Ok(()) => break,
                Err(fault) if fault.may_pass() && attempt < TRIES => {
                    tokio::time::sleep(Duration::from_secs(4_u64.pow(attempt))).await;
                }
                Err(fault) => {
                    warn!("Slash commands are not registered; run `teamhand doctor`: {fault}");
                    break;
                }
            }
        }
    }
}

/// Discord limits how often commands are written, so they are read first.
async fn update(discord: &Discord, route: Route<'_>, wanted: &[SlashCommand]) -> Result<(), Fault> {
    let for_dms = matches!(route, Route::Commands { .. });
    let present: Vec<Registered> = discord.api.get(route).read().await?;
    let is_present = |command| present.iter().any(|registered| registered.is(command, for_dms));
    if present.len() == wanted.len() && wanted.iter().all(is_present) {
        return Ok(());
    }
    let commands: Vec<_> = wanted.iter().map(|command| definition(command, for_dms)).collect();
    discord.api.call(LightMethod::Put, route).json(commands).done().await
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
