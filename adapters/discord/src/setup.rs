//! What `teamhand init` tells the operator, and what `teamhand doctor` checks.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::Deserialize;
use serenity::{
    all::{ApplicationFlags, ApplicationId, BotGateway, GuildId, Permissions},
    http::Route,
};
use teamhand_protocol::Check;

use crate::{
    Discord,
    api::Fault,
    config::PORTAL,
    permissions::permissions,
    socket::{foreign_socket, intent_is_off, quota_pause},
};

const PERMISSIONS: [(Permissions, &str); 6] = [
    (Permissions::VIEW_CHANNEL, "View Channels"),
    (Permissions::SEND_MESSAGES, "Send Messages"),
    (Permissions::SEND_MESSAGES_IN_THREADS, "Send Messages in Threads"),
    (Permissions::CREATE_PUBLIC_THREADS, "Create Public Threads"),
    (Permissions::ATTACH_FILES, "Attach Files"),
    (Permissions::READ_MESSAGE_HISTORY, "Read Message History"),
];

/// The steps to take in Discord. With the token, a line follows with the link that invites the bot.
pub fn setup_steps(token: Option<&str>) -> String {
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

/// A token starts with the bot's id in Base64, and a bot has its application's id.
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

#[derive(Deserialize)]
struct Application {
    id: ApplicationId,
    name: String,
    flags: Option<ApplicationFlags>,
    interactions_endpoint_url: Option<String>,
}

type Finding = Result<String, String>;

impl Application {
    fn intent(&self) -> Finding {
        let either = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
            | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        if self.flags.is_some_and(|flags| flags.intersects(either)) {
            Ok("Message Content Intent is on".into())
        } else {
            Err(intent_is_off().0)
        }
    }

    fn interactions(&self) -> Finding {
        if self.interactions_endpoint_url.as_deref().is_none_or(str::is_empty) {
            Ok("clicks and commands come over the gateway".into())
        } else {
            Err(format!(
                "clicks and commands go to a web address instead of the gateway; clear \
                 Interactions Endpoint URL under General Information at {PORTAL}"
            ))
        }
    }
}

impl Discord {
    pub async fn check(&self) -> Vec<Check> {
        let check = |subject: &str, outcome| Check { subject: subject.to_owned(), outcome };
        let settled = |found: Result<_, Fault>| found.unwrap_or_else(|why| Err(why.to_string()));
        let asked = self.api.get(Route::Oauth2ApplicationCurrent).read::<Application>().await;
        let application = match asked {
            Ok(application) => application,
            Err(fault) if fault.may_pass() => {
                let remedy = format!("{fault}; check the network and discord.api_url");
                return vec![check("token", Err(remedy))];
            }
            Err(fault) => return vec![check("token", Err(fault.to_string()))],
        };
        let mut checks = vec![
            check("token", Ok(format!("accepted for the application {}", application.name))),
            check("intents", application.intent()),
            check("interactions", application.interactions()),
            check("gateway", settled(self.check_gateway().await)),
        ];
        for &guild in &self.guilds {
            let outcome = settled(self.check_guild(guild, application.id).await);
            checks.push(check(&format!("server {guild}"), outcome));
        }
        checks
    }

    async fn check_gateway(&self) -> Result<Finding, Fault> {
        let gateway: BotGateway = self.api.get(Route::GatewayBot).read().await?;
        let limit = gateway.session_start_limit;
        let left = format!("{} of the day's {} sessions are left", limit.remaining, limit.total);
        Ok(if self.api.endpoint.admit(&gateway.url).is_none() {
            Err(foreign_socket().0)
        } else if quota_pause(&limit).is_zero() {
            Ok(left)
        } else {
            Err(format!("only {left}; find what keeps restarting with this token, and stop it"))
        })
    }

    async fn check_guild(
        &self,
        guild: GuildId,
        application: ApplicationId,
    ) -> Result<Finding, Fault> {
        let (me, invite) = (self.me().await?, invite_link(application));
        let Some(member) = self.member(guild, me, crate::api::Need::Essential).await? else {
            return Ok(Err(format!(
                "the bot is not in this server; check the id in discord.guilds, or add it at {invite}"
            )));
        };
        let guild = self.guild(guild).await?;
        let granted = permissions(&guild, me, &member.roles, &[]);
        let missing = PERMISSIONS.iter().filter(|(needed, _)| !granted.contains(*needed));
        let missing = missing.map(|(_, name)| *name).collect::<Vec<_>>().join(", ");
        Ok(if missing.is_empty() {
            Ok(format!("the bot is in {} with the permissions that it needs", guild.name))
        } else {
            Err(format!(
                "the bot lacks {missing}; give its role these, or add it again at {invite}"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_invite_link_names_the_tokens_application_and_not_the_token() {
        let steps = setup_steps(Some("MTIzNDU2Nzg5MDEyMzQ1Njc4OQ.made.up"));
        assert!(steps.contains("client_id=1234567890123456789&scope=bot+"), "{steps}");
        assert!(!steps.contains("made.up"));
        assert!(!setup_steps(Some("not a token")).contains("client_id"));
    }

    #[test]
    fn the_token_adds_the_invite_link_and_changes_no_step() {
        let steps = setup_steps(Some("MTIzNDU2Nzg5MDEyMzQ1Njc4OQ.made.up"));
        let added = steps.strip_prefix(setup_steps(None).as_str()).unwrap();
        assert!(added.starts_with("The invite link is https://"), "{added}");
    }
}
