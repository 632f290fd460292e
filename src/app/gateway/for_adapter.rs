//! The `Gateway` that an adapter is given. It passes each event to the gateway of the configuration
//! that is in force, and stores ratings, socket leases, rate limits and *gaps* (periods of history
//! that the adapter missed) itself.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use teamhand_protocol::{
    Bookmark, Click, Failure, Form, Gap, GapChannel, Gateway, Incoming, NextGap, NotStored,
    Reaction, Revision, RoomChange, Route, SlashCommand, SocketLease, Submission,
};
use tokio::sync::watch;

use super::{ChatGateway, intake::not_stored, messages::Arrival, refusals::RefusalReason};
use crate::{
    domain::{Rating, canonical_emoji},
    engine::{commands::ActionResult, deactivation::Deactivation, feature::RoomEvent, runs},
    store::{Store, Wakeup, backlog, gaps, shared_rates, socket_leases, threads},
};

pub struct AdapterGateway {
    current: watch::Receiver<Arc<ChatGateway>>,
    store: Store,
    route: Route,
}

impl AdapterGateway {
    pub fn new(current: watch::Receiver<Arc<ChatGateway>>) -> Self {
        let first = current.borrow().clone();
        Self { store: first.store.clone(), route: first.route.clone(), current }
    }

    fn current(&self) -> Arc<ChatGateway> {
        self.current.borrow().clone()
    }
}

#[async_trait]
impl Gateway for AdapterGateway {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        self.current().take_message(message).await
    }

    async fn missed(&self, message: Incoming, written_at: i64) -> Result<(), NotStored> {
        let gateway = self.current();
        gateway.accept_missed(gateway.observe_missed(message, written_at).await?, written_at).await
    }

    async fn missed_in_room(&self, message: Incoming, written_at: i64) -> Result<(), NotStored> {
        self.current().observe_missed(message, written_at).await.map(drop)
    }

    async fn unreadable(&self, message: Incoming) -> Result<(), NotStored> {
        self.current().report_unread(message, RefusalReason::Unreadable, Arrival::Live).await
    }

    async fn revised(&self, mut revision: Revision) -> Result<(), NotStored> {
        let gateway = self.current();
        if let Revision::Edited { message, .. } = &mut revision {
            **message = gateway.scrubbed(Incoming::clone(message));
        }
        gateway.notify_features(RoomEvent::Revised(&revision)).await?;
        gateway.revise(revision).await
    }

    async fn room_changed(&self, change: RoomChange) -> Result<(), NotStored> {
        let gateway = self.current();
        gateway.notify_features(RoomEvent::Changed(&change)).await?;
        let RoomChange::PersonLeft(person) = change else { return Ok(()) };
        let ChatGateway { store, features, access, .. } = &*gateway;
        Deactivation { store, features, access, directories: gateway.directories() }
            .check(&person)
            .await
            .map_err(not_stored)
    }

    async fn withheld(&self, message: Incoming, why: Failure) -> Result<(), NotStored> {
        self.current().report_withheld(&message, &why).await.map_err(not_stored)
    }

    async fn click(&self, click: Click) -> Result<Option<Form>, NotStored> {
        let reaction = self.current().handle_click(&click, None, true).await.map_err(not_stored)?;
        Ok(if let ActionResult::Form(form) = reaction { Some(form) } else { None })
    }

    async fn submit(&self, Submission { click, values }: Submission) -> Result<(), NotStored> {
        self.current().handle_click(&click, Some(values), true).await.map(drop).map_err(not_stored)
    }

    async fn reacted(&self, mut reaction: Reaction) -> Result<(), NotStored> {
        reaction.emoji = canonical_emoji(&reaction.emoji);
        self.current().notify_features(RoomEvent::Reacted(&reaction)).await?;
        let rating = match reaction.emoji.as_str() {
            "👍" if reaction.may_be_on_own => Rating::Good,
            "👎" if reaction.may_be_on_own => Rating::Bad,
            _ => return Ok(()),
        };
        let Reaction { by, message, is_added, .. } = reaction;
        runs::rate_answer(&self.store, &by, &message, rating, is_added).await.map_err(not_stored)
    }

    async fn bookmarks(&self) -> Result<Vec<Bookmark>, NotStored> {
        threads::bookmarks(&self.store, &self.route).await.map_err(not_stored)
    }

    async fn record_listening(&self, after_break: bool) -> Result<Option<i64>, NotStored> {
        gaps::record_listening(&self.store, &self.route, after_break).await.map_err(not_stored)
    }

    async fn claim_gap(&self) -> Result<NextGap, NotStored> {
        gaps::claim_gap(&self.store, &self.route).await.map_err(not_stored)
    }

    async fn open_gaps(&self, channels: &[GapChannel], since: i64) -> Result<(), NotStored> {
        gaps::open_gaps(&self.store, &self.route, channels, since).await.map_err(not_stored)
    }

    async fn close_gap(&self, gap: &Gap) -> Result<(), NotStored> {
        gaps::close_gap(&self.store, &self.route, gap).await.map_err(not_stored)
    }

    fn secret_masker(&self) -> Arc<dyn Fn(&str) -> String + Send + Sync> {
        let current = self.current.clone();
        Arc::new(move |text| current.borrow().secrets.scrub(text).into_owned())
    }

    fn slash_commands(&self) -> Vec<SlashCommand> {
        self.current().commands.slash_commands()
    }

    async fn wait_until_idle(&self, route: &Route) -> Result<(), NotStored> {
        let mut done = self.store.wakeups.listen(Wakeup::Done);
        while backlog::is_busy(&self.store, route).await.map_err(not_stored)? {
            let _ = tokio::time::timeout(Duration::from_secs(1), done.changed()).await;
        }
        Ok(())
    }

    async fn acquire_socket_lease(&self) -> Result<Option<SocketLease>, NotStored> {
        socket_leases::acquire(&self.store, &self.route).await.map_err(not_stored)
    }

    async fn renew_socket_lease(&self, state: &str) -> Result<bool, NotStored> {
        socket_leases::renew(&self.store, &self.route, state).await.map_err(not_stored)
    }

    async fn release_socket_lease(&self, state: Option<&str>) -> Result<(), NotStored> {
        socket_leases::release(&self.store, &self.route, state).await.map_err(not_stored)
    }

    async fn take_rate_token(&self, of: &str, per_minute: u32) -> Result<bool, NotStored> {
        shared_rates::take_token(&self.store, &self.route, of, per_minute).await.map_err(not_stored)
    }
}
