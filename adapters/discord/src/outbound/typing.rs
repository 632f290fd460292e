//! The typing sign, kept up while a run is at work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serenity::http::Route;
use teamhand_protocol::{PersonId, Place, Waiter};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Discord, api::Need, ids::Site};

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
        let discord = self.clone();
        let task = tokio::spawn(async move {
            timeout(LONGEST, discord.keep_typing(site)).await.ok();
        });
        let key = (waiter.place.clone(), waiter.person.clone());
        self.typing.0.lock().insert(key, AbortOnDropHandle::new(task));
    }

    pub fn stop_typing(&self, waiter: &Waiter) {
        self.typing.0.lock().remove(&(waiter.place.clone(), waiter.person.clone()));
    }

    async fn keep_typing(&self, site: Site) {
        sleep(DELAY).await;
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
