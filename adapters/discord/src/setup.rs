//! The set-up steps that `teamhand init` prints, and the read-only calls to Discord with which
//! `teamhand doctor` checks the token, the application's settings and the bot's permissions.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serenity::all::{
    ApplicationFlags, ApplicationId, CurrentApplicationInfo, GuildId, Http, Permissions,
};
use teamhand_protocol::{Check, SetupQuestion};

use crate::{
    Result,
    api::Api,
    config::PORTAL,
    directory::Directory,
    socket::{foreign_gateway, intent_is_off, session_limit_delay},
};

/// The permissions that the bot needs, with the names that Discord shows for them.
const PERMISSIONS: [(Permissions, &str); 6] = [
    (Permissions::VIEW_CHANNEL, "View Channels"),
    (Permissions::SEND_MESSAGES, "Send Messages"),
    (Permissions::SEND_MESSAGES_IN_THREADS, "Send Messages in Threads"),
    (Permissions::CREATE_PUBLIC_THREADS, "Create Public Threads"),
    (Permissions::ATTACH_FILES, "Attach Files"),
    (Permissions::READ_MESSAGE_HISTORY, "Read Message History"),
];

pub const QUESTIONS: &[SetupQuestion] = &[
    SetupQuestion::Secret { label: "Bot token", key: "token", variable: "DISCORD_TOKEN" },
    SetupQuestion::List { label: "Server ids", key: "guilds", parse: server_ids },
];

/// The steps to take in Discord. With the token, a line follows with the link that invites the bot.
pub fn steps(token: Option<&str>) -> String {
    let link = token.and_then(application_of).map(invite_link);
    let invite = link.map(|link| format!("The invite link is {link}\n")).unwrap_or_default();
    format!(
        "1. At {PORTAL}, choose New Application.\n\
         2. Under Bot, switch on Message Content Intent, then choose Reset Token and copy the token.\n\
         3. In Discord's advanced settings, switch on Developer Mode. Right-click your server and \
         choose Copy Server ID.\n\
         4. Add the bot to the server with its invite link, which is printed once the token is \
         given, and by `teamhand doctor`.\n{invite}"
    )
}

fn server_ids(answer: &str) -> std::result::Result<Vec<String>, String> {
    let ids: Vec<_> = answer.split([',', ' ']).filter(|id| !id.is_empty()).collect();
    let is_id = |id: &&str| id.parse::<u64>().is_ok_and(|n| n > 0 && n.to_string() == *id);
    if ids.is_empty() || !ids.iter().all(is_id) {
        return Err("give one or more numbers, with commas between them. With Developer Mode on, \
                    right-click the server and choose Copy Server ID"
            .into());
    }
    Ok(ids.into_iter().map(str::to_owned).collect())
}

/// Reads the application's id from a token, which starts with it in Base64.
fn application_of(token: &str) -> Option<ApplicationId> {
    let id = token.trim().trim_start_matches("Bot ").split('.').next()?.trim_end_matches('=');
    String::from_utf8(STANDARD_NO_PAD.decode(id).ok()?).ok()?.parse().ok()
}

fn invite_link(application: ApplicationId) -> String {
    let permissions: u64 = PERMISSIONS.iter().map(|(permission, _)| permission.bits()).sum();
    format!(
        "https://discord.com/oauth2/authorize?client_id={application}\
         &scope=bot+applications.commands&permissions={permissions}"
    )
}

/// What is in order, or else the problem and its remedy.
type Outcome = Result<String, String>;

/// Checks the token, the application's settings, the gateway and each listed server.
pub async fn check(directory: &Directory) -> Vec<Check> {
    let check = |subject: &str, outcome| Check { subject: subject.to_owned(), outcome };
    let flatten = |asked: Result<_>| asked.unwrap_or_else(|error| Err(error.to_string()));
    let application = match directory.api.typed(Http::get_current_application_info).await {
        Ok(application) => application,
        Err(error) if error.is_transient() => {
            let remedy = format!("{error}; check the network and discord.api_url");
            return vec![check("token", Err(remedy))];
        }
        Err(error) => return vec![check("token", Err(error.to_string()))],
    };
    let mut checks = vec![
        check("token", Ok(format!("accepted for the application {}", application.name))),
        check("intents", check_intent(&application)),
        check("interactions", check_interactions(&application)),
        check("gateway", flatten(check_gateway(&directory.api).await)),
    ];
    for &guild in &directory.listed_guilds {
        let outcome = flatten(check_guild(directory, guild, application.id).await);
        checks.push(check(&format!("server {guild}"), outcome));
    }
    checks
}

fn check_intent(application: &CurrentApplicationInfo) -> Outcome {
    let either = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
        | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
    if application.flags.is_some_and(|flags| flags.intersects(either)) {
        Ok("Message Content Intent is on".into())
    } else {
        Err(intent_is_off().0)
    }
}

fn check_interactions(application: &CurrentApplicationInfo) -> Outcome {
    if application.interactions_endpoint_url.as_deref().is_none_or(str::is_empty) {
        Ok("clicks and commands come over the gateway".into())
    } else {
        Err(format!(
            "clicks and commands go to a web address instead of the gateway; clear \
             Interactions Endpoint URL under General Information at {PORTAL}"
        ))
    }
}

async fn check_gateway(api: &Api) -> Result<Outcome> {
    let gateway = api.typed(Http::get_bot_gateway).await?;
    let limit = gateway.session_start_limit;
    let left = format!("{} of the day's {} sessions are left", limit.remaining, limit.total);
    Ok(if api.allow(&gateway.url).is_none() {
        Err(foreign_gateway().0)
    } else if session_limit_delay(&limit).is_zero() {
        Ok(left)
    } else {
        Err(format!("only {left}; find what keeps restarting with this token, and stop it"))
    })
}

async fn check_guild(
    directory: &Directory,
    guild: GuildId,
    application: ApplicationId,
) -> Result<Outcome> {
    let (bot, invite) = (directory.bot_id().await?, invite_link(application));
    let Some(member) = directory.fetch_member(guild, bot).await? else {
        return Ok(Err(format!(
            "the bot is not in this server; check the id in discord.guilds, or add it at {invite}"
        )));
    };
    let guild = directory.guild(guild).await?;
    let granted = guild.member_permissions(&member);
    let missing = PERMISSIONS.iter().filter(|(needed, _)| !granted.contains(*needed));
    let missing = missing.map(|(_, name)| *name).collect::<Vec<_>>().join(", ");
    Ok(if missing.is_empty() {
        Ok(format!("the bot is in {} with the permissions that it needs", guild.name))
    } else {
        Err(format!("the bot lacks {missing}; give its role these, or add it again at {invite}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_invite_link_names_the_tokens_application_and_not_the_token() {
        let linked = steps(Some("MTIzNDU2Nzg5MDEyMzQ1Njc4OQ.made.up"));
        assert!(linked.contains("client_id=1234567890123456789&scope=bot+"), "{linked}");
        assert!(!linked.contains("made.up"));
        assert!(!steps(Some("not a token")).contains("client_id"));
    }

    #[test]
    fn the_token_adds_the_invite_link_and_changes_no_step() {
        let linked = steps(Some("MTIzNDU2Nzg5MDEyMzQ1Njc4OQ.made.up"));
        let added = linked.strip_prefix(steps(None).as_str()).unwrap();
        assert!(added.starts_with("The invite link is https://"), "{added}");
    }
}
