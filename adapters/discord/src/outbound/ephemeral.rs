//! Sends notices that only one person sees. Discord allows them only as follow-ups to a click or a
//! slash command, so the token of each person's latest one is kept in memory.

use serenity::{
    all::{ApplicationId, ChannelId, UserId},
    http::Route,
};
use teamhand_kit::{Cache, Result};
use teamhand_protocol::Destination;
use tokio::sync::watch;

use super::{Attempt, Progress, page::Page};
use crate::{
    Discord,
    api::none_if_refused,
    ids::{self, Location},
};

/// Each person's latest interaction in a channel. Its token lasts 15 minutes.
#[derive(Default)]
pub struct Followups(Cache<(UserId, ChannelId), Followup, 840>);

#[derive(Clone)]
struct Followup {
    application_id: ApplicationId,
    token: String,
    answered: watch::Receiver<bool>,
}

impl Followups {
    /// Remembers an interaction. Discord takes no follow-up before its first response, so notices
    /// wait until the returned sender says true. If it is dropped instead, they go by DM.
    pub fn register(
        &self,
        user: UserId,
        channel: ChannelId,
        application_id: ApplicationId,
        token: &str,
    ) -> watch::Sender<bool> {
        let (sender, answered) = watch::channel(false);
        self.0.insert((user, channel), Followup { application_id, token: token.into(), answered });
        sender
    }
}

impl Attempt<'_> {
    /// Sends the pages as follow-ups. Returns false if they have to go by DM instead.
    pub async fn follow_up(&self, pages: &[Page<'_>]) -> Result<bool> {
        let Destination::Ephemeral(place, person) = &self.to else { return Ok(false) };
        let Discord { directory, followups, .. } = self.discord;
        let checkpoint = &self.delivery.checkpoint;
        let (location, user) = (Location::of(place)?, ids::parse(person.user.as_str())?);
        let is_text = pages.iter().all(Page::is_only_text);
        let latest = followups.0.get(&(user, directory.visible_channel(location)));
        let Some(mut followup) = latest.filter(|_| is_text && location.guild.is_some()) else {
            return Ok(false);
        };
        if followup.answered.wait_for(|is_answered| *is_answered).await.is_err() {
            return Ok(false);
        }
        let Followup { application_id, ref token, .. } = followup;
        let route = Route::WebhookFollowupMessages { application_id, token };
        let Progress { follow_ups, .. } = checkpoint.load();
        for (index, page) in pages.iter().enumerate().skip(follow_ups) {
            // A follow-up has no nonce, and cannot be read back.
            let post = directory.api.post(route).json(page.followup_body()).send();
            if none_if_refused(checkpoint.post_at_most_twice(post).await)?.is_none() {
                return Ok(false);
            }
            checkpoint.update(|progress: &mut Progress| progress.follow_ups = index + 1);
        }
        Ok(true)
    }
}
