//! Fetches the bot's own user, bot and workspace ids from Slack's `auth.test`.

use serde::Deserialize;
use teamhand_kit::ApiError;
use teamhand_protocol::{Cause, UserId, WorkspaceId};

use crate::{
    api::{Api, Method, wait},
    config::Token,
};

#[derive(Clone, Debug)]
pub struct Identity {
    pub user: UserId,
    pub bot: String,
    pub team: WorkspaceId,
    /// The Enterprise Grid organisation that the workspace is part of.
    pub enterprise: Option<String>,
}

impl Identity {
    pub async fn fetch(api: &Api) -> Result<Self, ApiError> {
        /// slack-morphism's response lacks `enterprise_id`.
        #[derive(Deserialize)]
        struct Response {
            user_id: UserId,
            team_id: WorkspaceId,
            bot_id: Option<String>,
            enterprise_id: Option<String>,
        }
        let response: Response = api.get(Method::AuthTest, &[], wait::BRIEF).await?;
        let bot = response.bot_id.ok_or_else(|| {
            let (key, remedy) = (Token::Bot.key(), Token::Bot.remedy());
            ApiError::invalid(
                Cause::Other,
                format!("{key} holds a person's token, not a bot's; {remedy}"),
            )
        })?;
        let enterprise = response.enterprise_id.filter(|id| !id.is_empty());
        Ok(Self { user: response.user_id, bot, team: response.team_id, enterprise })
    }

    pub fn is_author(&self, user: Option<&str>, bot: Option<&str>) -> bool {
        user == Some(self.user.as_str()) || bot == Some(&self.bot)
    }
}
