//! Notices that only one person sees. Discord has them only in the wake of an interaction.

use serenity::{
    all::{ApplicationId, ChannelId, UserId},
    http::Route,
};
use teamhand_protocol::{Checkpoint, PersonId, Place};
use tokio::sync::watch;

use super::{Progress, page::Page};
use crate::{
    Discord,
    api::{Fault, found},
    cache::Cache,
    ids::{self, Site},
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
    /// Discord takes no follow-up before the first answer, so notices wait to be told of one.
    /// If the sender is dropped instead, they go by DM.
    pub fn offer(
        &self,
        user: UserId,
        channel: ChannelId,
        application_id: ApplicationId,
        token: &str,
    ) -> watch::Sender<bool> {
        let (sender, answered) = watch::channel(false);
        self.0.put((user, channel), Followup { application_id, token: token.into(), answered });
        sender
    }
}

impl Discord {
    /// False if the pages have to go by DM instead.
    pub(super) async fn follow_up(
        &self,
        place: &Place,
        person: &PersonId,
        pages: &[Page<'_>],
        checkpoint: &Checkpoint,
    ) -> Result<bool, Fault> {
        let (site, user) = (Site::of(place)?, ids::parse(person.user.as_str())?);
        let is_text = pages.iter().all(Page::is_only_text);
        let latest = self.followups.0.get(&(user, self.in_view(site)));
        let Some(mut followup) = latest.filter(|_| is_text && site.guild.is_some()) else {
            return Ok(false);
        };
        if followup.answered.wait_for(|is_answered| *is_answered).await.is_err() {
            return Ok(false);
        }
        let Followup { application_id, token, .. } = &followup;
        let route = Route::WebhookFollowupMessages { application_id: *application_id, token };
        for (index, page) in pages.iter().enumerate().skip(checkpoint.load::<Progress>().follow_ups)
        {
            // A follow-up has no nonce, and cannot be read back.
            let post = self.api.post(route).json(page.followup()).done();
            if found(checkpoint.post_at_most_twice(post).await)?.is_none() {
                return Ok(false);
            }
            checkpoint.update(|progress: &mut Progress| progress.follow_ups = index + 1);
        }
        Ok(true)
    }
}
