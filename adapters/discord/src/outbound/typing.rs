//! The typing sign, kept up while a run is at work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serenity::{all::ChannelId, http::Route};
use teamhand_protocol::{PersonId, Place, Waiter};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Discord,
    api::Need,
    ids::{self, Site},
};

/// An instant answer needs no sign.
const DELAY: Duration = Duration::from_millis(300);
/// Discord shows the sign for ten seconds.
const RENEWAL: Duration = Duration::from_secs(8);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(1_800);

#[derive(Default)]
pub struct Typing(Mutex<HashMap<(Place, PersonId), AbortOnDropHandle<()>>>);

impl Discord {
    pub fn start_typing(self: &Arc<Self>, waiter: &Waiter) {
        let Ok(site) = Site::of(&waiter.place) else { return };
        // The thread on the message itself is opened only by the answer.
        let is_its_root = |thread| waiter.message == Some(ids::message(ids::root_of(thread)));
        let (discord, thread) = (self.clone(), site.thread.filter(|thread| !is_its_root(*thread)));
        let task = tokio::spawn(async move {
            timeout(LONGEST, discord.keep_typing(site, thread)).await.ok();
        });
        let key = (waiter.place.clone(), waiter.person.clone());
        self.typing.0.lock().insert(key, AbortOnDropHandle::new(task));
    }

    pub fn stop_typing(&self, waiter: &Waiter) {
        self.typing.0.lock().remove(&(waiter.place.clone(), waiter.person.clone()));
    }

    async fn keep_typing(&self, site: Site, thread: Option<ChannelId>) {
        sleep(DELAY).await;
        // Only the replica that holds the gateway hears of threads.
        if let Some(thread) = thread {
            self.site(site.guild, thread, Need::Optional).await.ok();
        }
        loop {
            let sign = self.api.post(Route::ChannelTyping { channel_id: self.in_view(site) });
            match sign.need(Need::Optional).done().await {
                Ok(()) => sleep(RENEWAL).await,
                Err(fault) if fault.may_pass() => sleep(RETRY).await,
                Err(_) => return,
            }
        }
    }
}
