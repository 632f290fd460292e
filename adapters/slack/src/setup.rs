//! What `teamhand init` prints and what `teamhand doctor` tries.

use serde::Deserialize;
use teamhand_protocol::{Check, SendError};

use crate::{
    SlackAdapter,
    api::{Api, Fault, Method, Patience, lacking},
    config::Token,
    identity::Identity,
    socket,
};

const MANIFEST: &str = include_str!("../../../config/slack-manifest.yaml");

/// How to make the Slack app, with the manifest to paste.
pub fn setup_steps() -> String {
    format!(
        "1. At https://api.slack.com/apps, choose Create New App, then From a manifest, and paste \
         this as YAML:\n\n{MANIFEST}\n\
         2. Under Basic Information, generate an App-Level Token with the scope \
         connections:write. It starts with xapp- and is SLACK_APP_TOKEN.\n\
         3. Under OAuth & Permissions, install the app and copy the Bot User OAuth Token. It \
         starts with xoxb- and is SLACK_BOT_TOKEN.\n\
         4. Once Teamhand runs, send it a DM, or /invite @Teamhand to a channel and mention it.\n"
    )
}

fn manifest_scopes() -> impl Iterator<Item = &'static str> {
    let listed = MANIFEST.lines().map(str::trim).skip_while(|line| *line != "bot:").skip(1);
    listed.map_while(|line| line.strip_prefix("- "))
}

pub async fn check(slack: &SlackAdapter) -> Vec<Check> {
    let finding = |subject: &str, outcome: Result<String, Fault>| Check {
        subject: subject.into(),
        outcome: outcome.map_err(|fault| SendError::from(fault).to_string()),
    };
    let (me, bot) = match slack.identity().await {
        Ok(me) => (Some(me), Ok(format!("the bot {} in the workspace {}", me.user, me.team))),
        Err(fault) => (None, Err(fault)),
    };
    let mut checks = vec![finding("Slack bot token", bot)];
    if me.is_some() {
        checks.push(finding("Slack scopes", scopes(&slack.api).await));
    }
    checks.push(finding("Slack app token", app_token(&slack.api, me).await));
    checks
}

async fn scopes(api: &Api) -> Result<String, Fault> {
    match api.missing_scopes(manifest_scopes()).await? {
        None => Ok("not checked, because the server does not list them".into()),
        Some(missing) if missing.is_empty() => Ok("all that the manifest asks for".into()),
        Some(missing) => Err(Fault::Misconfigured(lacking(&missing.join(", ")))),
    }
}

/// The socket is not opened, since it would take events away from a running process.
async fn app_token(api: &Api, me: Option<&Identity>) -> Result<String, Fault> {
    socket::address(api).await?;
    if let (Some(named), Some(me)) = (api.app_named_in_token(), me)
        && let Some(own) = app_of(api, me).await
        && own != named
    {
        let (app, bot, remedy) = (Token::App.key(), Token::Bot.key(), Token::App.remedy());
        return Err(Fault::Misconfigured(format!(
            "{app} is of the app {named}, and {bot} of the app {own}; for {own}, {remedy}"
        )));
    }
    Ok("it can open a socket".into())
}

async fn app_of(api: &Api, me: &Identity) -> Option<String> {
    #[derive(Deserialize)]
    struct Answer {
        bot: Bot,
    }
    #[derive(Deserialize)]
    struct Bot {
        app_id: String,
    }
    let query = [("bot", Some(me.bot.as_str()))];
    Some(api.get::<Answer>(Method::BotInfo, &query, Patience::BRIEF).await.ok()?.bot.app_id)
}
