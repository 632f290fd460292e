//! Shows Discord's typing indicator while the agent works, from a background task that renews it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serenity::{all::ChannelId, http::Route};
use teamhand_protocol::{PersonId, Place, ProgressTarget};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::Priority,
    directory::Directory,
    ids::{self, Location},
};

/// An answer that comes sooner than this needs no indicator.
const START_DELAY: Duration = Duration::from_millis(300);
/// Discord shows the indicator for ten seconds.
const RENEW_INTERVAL: Duration = Duration::from_secs(8);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_DURATION: Duration = Duration::from_secs(1_800);

/// One task for each person who is waiting, which renews the indicator.
#[derive(Default)]
pub struct Typing(Mutex<HashMap<(Place, PersonId), AbortOnDropHandle<()>>>);

impl Typing {
    pub fn start(&self, directory: &Arc<Directory>, target: &ProgressTarget) {
        let Ok(location) = Location::of(&target.place) else { return };
        // A thread on the message itself is skipped: it does not exist until the answer opens it.
        let is_its_root = |thread| target.message == Some(ids::message(ids::root_of(thread)));
        let thread = location.thread.filter(|thread| !is_its_root(*thread));
        let typing = Priority::Optional.scope(keep_typing(directory.clone(), location, thread));
        let task = tokio::spawn(async { timeout(MAX_DURATION, typing).await.unwrap_or_default() });
        let key = (target.place.clone(), target.person.clone());
        self.0.lock().insert(key, AbortOnDropHandle::new(task));
    }

    pub fn stop(&self, target: &ProgressTarget) {
        self.0.lock().remove(&(target.place.clone(), target.person.clone()));
    }
}

async fn keep_typing(directory: Arc<Directory>, location: Location, thread: Option<ChannelId>) {
    sleep(START_DELAY).await;
    // The thread is looked up, because only the connected replica hears of new threads.
    if let Some(thread) = thread {
        directory.location(location.guild, thread).await.ok();
    }
    loop {
        let route = Route::ChannelTyping { channel_id: directory.visible_channel(location) };
        match directory.api.post(route).send().await {
            Ok(()) => sleep(RENEW_INTERVAL).await,
            Err(error) if error.is_transient() => sleep(RETRY_DELAY).await,
            Err(_) => return,
        }
    }
}
