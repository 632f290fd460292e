//! The front door: who may talk, how often, and which messages are commands. What it accepts is
//! stored before it returns.

mod access;
mod clicks;
mod command;
mod messages;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use governor::{DefaultKeyedRateLimiter, Quota};
use teamhand_protocol::{Adapter, Click, Gateway, Incoming, NotStored, PersonId, Route};

pub use self::{
    access::{Access, Audience, look_up},
    clicks::stop_button,
};
use crate::{config::Config, store::Store};

/// The gateway of one adapter.
pub struct Door {
    adapter: Arc<dyn Adapter>,
    store: Store,
    access: Access,
    admins: Vec<PersonId>,
    limiter: DefaultKeyedRateLimiter<PersonId>,
}

impl Door {
    pub fn new(adapter: Arc<dyn Adapter>, store: Store, config: &Config) -> Self {
        Self {
            adapter,
            store,
            access: Access::new(config.access.clone()),
            admins: config.admins.clone(),
            limiter: DefaultKeyedRateLimiter::keyed(Quota::per_minute(
                config.limits.messages_per_minute,
            )),
        }
    }
}

#[async_trait]
impl Gateway for Door {
    async fn message(&self, message: Incoming) -> Result<(), NotStored> {
        self.receive(&message).await.map_err(not_stored)
    }

    async fn click(&self, click: Click) -> Result<(), NotStored> {
        self.press(&click).await.map_err(not_stored)
    }

    async fn settled(&self, route: &Route) -> Result<(), NotStored> {
        let mut done = self.store.bells().done.subscribe();
        while self.store.is_busy(route).await.map_err(not_stored)? {
            let _ = tokio::time::timeout(Duration::from_secs(1), done.changed()).await;
        }
        Ok(())
    }
}

fn not_stored(error: anyhow::Error) -> NotStored {
    NotStored(format!("{error:#}"))
}
