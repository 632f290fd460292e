//! The front door: who may talk, how often, and which messages are commands. What it accepts is
//! stored before it returns.

mod access;
mod audience;
mod belongings;
mod clicks;
mod command;
mod feedback;
mod intake;
mod linking;
mod messages;
mod presses;
mod refusals;
mod response;
mod revisions;
mod skills;
mod throttle;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use teamhand_protocol::{
    Adapter, Bookmark, Click, Failure, Form, Gap, GapChannel, Gateway, Incoming, NextGap,
    NotStored, PersonId, Revision, Route, SlashCommand, Submission, Thumb, Turn,
};
use url::Url;

pub use self::{
    access::{Access, look_up},
    audience::Audience,
    belongings::Belongings,
    clicks::stop_button,
    linking::LinkRequest,
    presses::Reaction,
    refusals::report_refusals,
};
use self::{intake::not_stored, messages::Arrival, refusals::Reason};
use crate::{
    config::Config,
    runs::Rating,
    skills::Skills,
    store::{Bell, Store},
    text::Secrets,
};

/// The gateway of one adapter.
pub struct Door {
    adapter: Arc<dyn Adapter>,
    store: Store,
    skills: Skills,
    access: Access,
    admins: Vec<PersonId>,
    public_url: Url,
    secrets: Secrets,
    throttle: throttle::Throttle,
}

impl Door {
    pub fn new(
        adapter: Arc<dyn Adapter>,
        store: Store,
        skills: Skills,
        config: &Config,
        public_url: Url,
        secrets: Secrets,
    ) -> Self {
        Self {
            public_url,
            secrets,
            adapter,
            store,
            skills,
            access: Access::new(config.access.clone()),
            admins: config.admins.clone(),
            throttle: throttle::Throttle::new(&config.limits),
        }
    }
}

#[async_trait]
impl Gateway for Door {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        self.take_in(message, Arrival::Live).await
    }

    async fn missed(&self, message: Incoming, written_at: i64) -> Result<(), NotStored> {
        self.take_missed(message, written_at).await
    }

    async fn unreadable(&self, message: Incoming) -> Result<(), NotStored> {
        self.report_unread(message, Reason::Unreadable, Arrival::Live).await.map_err(not_stored)
    }

    async fn revised(&self, revision: Revision) -> Result<(), NotStored> {
        self.revise(revision).await
    }

    async fn withheld(&self, message: Incoming, why: Failure) -> Result<(), NotStored> {
        self.report_withheld(&message, &why).await.map_err(not_stored)
    }

    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored> {
        let reaction = self.take_click(&click, None, true).await.map_err(not_stored)?;
        Ok(if let Reaction::Form(form) = reaction { Some(form) } else { None })
    }

    async fn submit(&self, submission: Submission) -> Result<(), NotStored> {
        self.take_click(&submission.click, Some(submission.values), true)
            .await
            .map(drop)
            .map_err(not_stored)
    }

    async fn thumb(&self, Thumb { by, message, is_up, is_added }: Thumb) -> Result<(), NotStored> {
        let rating = if is_up { Rating::Good } else { Rating::Bad };
        self.store.rate_answer(&by, &message, rating, is_added).await.map_err(not_stored)
    }

    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored> {
        self.store.bookmarks(&self.adapter.route()).await.map_err(not_stored)
    }

    async fn record_listening(&self, after_break: bool) -> Result<Option<i64>, NotStored> {
        self.store.record_listening(&self.adapter.route(), after_break).await.map_err(not_stored)
    }

    async fn claim_gap(&self) -> Result<NextGap, NotStored> {
        self.store.claim_gap(&self.adapter.route()).await.map_err(not_stored)
    }

    async fn open_gaps(&self, channels: &[GapChannel], since: i64) -> Result<(), NotStored> {
        self.store.open_gaps(&self.adapter.route(), channels, since).await.map_err(not_stored)
    }

    async fn close_gap(&self, gap: &Gap) -> Result<(), NotStored> {
        self.store.close_gap(&self.adapter.route(), gap).await.map_err(not_stored)
    }

    fn scrubber(&self) -> Arc<dyn Fn(&str) -> String + Send + Sync> {
        let secrets = self.secrets.clone();
        Arc::new(move |text| secrets.scrub(text).into_owned())
    }

    fn slash_commands(&self) -> Vec<SlashCommand> {
        command::slash_commands()
    }

    async fn settled(&self, route: &Route) -> Result<(), NotStored> {
        let mut done = self.store.bells().listen(Bell::Done);
        while self.store.is_busy(route).await.map_err(not_stored)? {
            let _ = tokio::time::timeout(Duration::from_secs(1), done.changed()).await;
        }
        Ok(())
    }

    async fn take_turn(&self) -> Result<Option<Turn>, NotStored> {
        self.store.take_turn(&self.adapter.route()).await.map_err(not_stored)
    }

    async fn keep_turn(&self, note: &str) -> Result<bool, NotStored> {
        self.store.keep_turn(&self.adapter.route(), note).await.map_err(not_stored)
    }

    async fn end_turn(&self, note: Option<&str>) -> Result<(), NotStored> {
        self.store.end_turn(&self.adapter.route(), note).await.map_err(not_stored)
    }

    async fn ration(&self, of: &str, per_minute: u32) -> Result<bool, NotStored> {
        self.store.ration(&self.adapter.route(), of, per_minute).await.map_err(not_stored)
    }
}
