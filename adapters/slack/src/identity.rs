//! Who the bot is, and whether its token can do the job.

use serde::Deserialize;
use teamhand_protocol::{UserId, WorkspaceId};

use crate::{
    api::{Api, Fault, Method, Patience, lacking},
    config::Token,
};

/// Without the manifest's other scopes the bot can do less, but works.
const NEEDED_SCOPES: [&str; 5] =
    ["app_mentions:read", "chat:write", "im:history", "im:write", "users:read"];

#[derive(Clone, Debug)]
pub struct Identity {
    pub user: UserId,
    pub bot: String,
    pub team: WorkspaceId,
    /// The Enterprise Grid organisation that the workspace is part of.
    pub enterprise: Option<String>,
}

impl Identity {
    pub async fn ask(api: &Api) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Answer {
            user_id: UserId,
            team_id: WorkspaceId,
            bot_id: Option<String>,
            enterprise_id: Option<String>,
        }
        let answer: Answer = api.get(Method::AuthTest, &[], Patience::BRIEF).await?;
        let bot = answer.bot_id.ok_or_else(|| {
            let (key, remedy) = (Token::Bot.key(), Token::Bot.remedy());
            Fault::Misconfigured(format!("{key} holds a person's token, not a bot's; {remedy}"))
        })?;
        let enterprise = answer.enterprise_id.filter(|id| !id.is_empty());
        Ok(Self { user: answer.user_id, bot, team: answer.team_id, enterprise })
    }

    pub fn wrote(&self, user: Option<&str>, bot: Option<&str>) -> bool {
        user == Some(self.user.as_str()) || bot == Some(&self.bot)
    }
}

pub async fn check_scopes(api: &Api) -> Result<(), Fault> {
    let missing = api.missing_scopes(NEEDED_SCOPES).await?.unwrap_or_default();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Fault::Misconfigured(lacking(&missing.join(", "))))
    }
}
