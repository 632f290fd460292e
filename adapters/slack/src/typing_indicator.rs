//! Shows that the bot is working: a thread's status line, or elsewhere a reaction, since a status
//! line would open a thread. One task for each busy place keeps its calls in order.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use teamhand_protocol::{MessageId, Place, SendError, ThreadId, Waiter};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::debug;

use crate::{
    api::{Api, Fault, Method, Patience},
    timestamp,
};

/// An instant answer costs no call.
const GRACE: Duration = Duration::from_millis(300);
/// A status line lapses after two minutes, and whenever the bot posts in its thread.
const RENEW_EVERY: Duration = Duration::from_secs(30);
const LONGEST_SHOWN: Duration = Duration::from_secs(3_600);
/// Work on a message that is older than this may have been begun by a process that died.
const FRESH: Duration = Duration::from_millis(1_500);
const REACTION: &str = "eyes";

#[derive(Default)]
pub struct Signs(Mutex<HashMap<Place, Busy>>);

#[derive(Default)]
struct Busy {
    /// Several people can wait in one thread. The latest comes last.
    waiters: Vec<(Waiter, Instant)>,
    changed: Arc<Notify>,
    /// Messages that may bear another process's reaction, however soon the work ends here.
    inherited: HashSet<MessageId>,
    /// Another process goes on with a run here, and will take the sign down.
    is_handed_over: bool,
}

#[derive(PartialEq)]
enum Sign {
    Status(ThreadId, String),
    Reaction(MessageId),
}

impl Signs {
    pub fn raise(self: &Arc<Self>, api: &Arc<Api>, waiter: &Waiter) {
        let Some(sign) = Sign::of(waiter) else { return };
        let mut places = self.0.lock();
        let busy = places.entry(waiter.place.clone()).or_insert_with(|| {
            let busy = Busy::default();
            tokio::spawn(self.clone().tend(
                api.clone(),
                waiter.place.clone(),
                busy.changed.clone(),
            ));
            busy
        });
        if let Sign::Reaction(message) = sign
            && timestamp::time(message.as_str()) < Some(timestamp::ago(FRESH))
        {
            busy.inherited.insert(message);
        }
        if !busy.waiters.is_empty() {
            busy.dismiss(waiter);
        }
        busy.waiters.push((waiter.clone(), Instant::now()));
    }

    pub fn lower(&self, waiter: &Waiter) {
        if let Some(busy) = self.0.lock().get_mut(&waiter.place) {
            busy.dismiss(waiter);
        }
    }

    pub fn leave(&self, waiter: &Waiter) {
        if let Some(busy) = self.0.lock().get_mut(&waiter.place) {
            busy.is_handed_over = true;
            busy.inherited.clear();
            busy.dismiss(waiter);
        }
    }

    async fn tend(self: Arc<Self>, api: Arc<Api>, place: Place, changed: Arc<Notify>) {
        loop {
            sleep(GRACE).await;
            let sign = match self.wanted_or_forget(&place) {
                Ok(sign) => sign,
                Err(forgotten) => {
                    for message in forgotten.inherited {
                        Sign::Reaction(message).take_down(&api, &place).await;
                    }
                    return;
                }
            };
            let mut is_up = false;
            while self.wanted(&place).as_ref() == Some(&sign) {
                if !is_up || matches!(sign, Sign::Status(..)) {
                    is_up |= sign.put_up(&api, &place).await;
                }
                timeout(RENEW_EVERY, changed.notified()).await.ok();
            }
            if is_up && !self.0.lock().get(&place).is_some_and(|busy| busy.is_handed_over) {
                sign.take_down(&api, &place).await;
                if let (Sign::Reaction(message), Some(busy)) = (sign, self.0.lock().get_mut(&place))
                {
                    busy.inherited.remove(&message);
                }
            }
        }
    }

    fn wanted(&self, place: &Place) -> Option<Sign> {
        self.0.lock().get(place)?.wanted()
    }

    fn wanted_or_forget(&self, place: &Place) -> Result<Sign, Busy> {
        let mut places = self.0.lock();
        let wanted = places.get(place).and_then(Busy::wanted);
        wanted.ok_or_else(|| places.remove(place).unwrap_or_default())
    }
}

impl Busy {
    fn dismiss(&mut self, waiter: &Waiter) {
        self.waiters.retain(|(other, _)| other.person != waiter.person);
        self.changed.notify_one();
    }

    fn wanted(&self) -> Option<Sign> {
        let (waiter, _) =
            self.waiters.last().filter(|(_, since)| since.elapsed() < LONGEST_SHOWN)?;
        Sign::of(waiter)
    }
}

impl Sign {
    fn of(waiter: &Waiter) -> Option<Self> {
        let message = waiter.message.as_ref().filter(|id| timestamp::time(id.as_str()).is_some());
        waiter
            .place
            .thread
            .clone()
            .map(|root| Self::Status(root, waiter.status.clone()))
            .or(message.cloned().map(Self::Reaction))
    }

    /// Whether it may be showing now.
    async fn put_up(&self, api: &Api, place: &Place) -> bool {
        if matches!(self, Self::Reaction(_)) && !api.has_spare(Method::RemoveReaction) {
            return false;
        }
        let Err(fault) = self.set(api, place, true).await else { return true };
        let may_show = fault.is_doubtful() || fault.is(&["already_reacted"]);
        debug!(cause = %SendError::from(fault), "Cannot show that the bot is working");
        may_show
    }

    async fn take_down(&self, api: &Api, place: &Place) {
        let mut outcome = self.set(api, place, false).await;
        if outcome.as_ref().is_err_and(Fault::is_doubtful) {
            outcome = self.set(api, place, false).await;
        }
        if let Err(fault) = outcome {
            debug!(cause = %SendError::from(fault), "Cannot take down the sign of work");
        }
    }

    async fn set(&self, api: &Api, place: &Place, shown: bool) -> Result<IgnoredAny, Fault> {
        let (method, request) = match self {
            Self::Status(root, words) => {
                let status = if shown { words.as_str() } else { "" };
                let request =
                    json!({"channel_id": place.channel, "thread_ts": root, "status": status});
                (Method::SetStatus, request)
            }
            Self::Reaction(ts) => (
                if shown { Method::AddReaction } else { Method::RemoveReaction },
                json!({"channel": place.channel, "timestamp": ts, "name": REACTION}),
            ),
        };
        // Nobody waits for this task, and a reaction that is not removed stays for good.
        let patience = if shown { Patience::NONE } else { Patience::MIDWAY };
        api.post(method, None, &request, patience).await
    }
}
