//! Shows in Slack that the bot is working: sets a thread's status line, or elsewhere adds and later
//! removes a reaction, since a status line would open a thread. One background task for each busy
//! conversation keeps its calls in order.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use slack_morphism::prelude::*;
use teamhand_kit::{ApiError, Result};
use teamhand_protocol::{MessageId, Place, ProgressTarget, ThreadId};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::debug;

use crate::{
    api::{Api, Method, wait},
    timestamp,
};

/// The wait before an indicator is shown, so that an instant answer costs no call.
const DELAY: Duration = Duration::from_millis(300);
/// A status line lapses after two minutes, and whenever the bot posts in its thread.
const RENEW_INTERVAL: Duration = Duration::from_secs(30);
const MAX_DURATION: Duration = Duration::from_secs(3_600);
/// Work on a message that is older than this may have been begun by a process that died.
const RECENT: Duration = Duration::from_millis(1_500);
const REACTION: &str = "eyes";

#[derive(Default)]
pub struct TypingIndicators(Mutex<HashMap<Place, PlaceState>>);

#[derive(Default)]
struct PlaceState {
    /// Several people can wait in one thread. The latest comes last.
    targets: Vec<(ProgressTarget, Instant)>,
    changed: Arc<Notify>,
    /// Messages that may have another process's reaction, to be removed however soon the work ends.
    inherited: HashSet<MessageId>,
    /// Another process goes on with a run here, and will remove the indicator.
    is_handed_over: bool,
}

#[derive(PartialEq)]
enum Indicator {
    Status(ThreadId, String),
    Reaction(MessageId),
}

impl TypingIndicators {
    pub fn start(self: &Arc<Self>, api: &Arc<Api>, target: &ProgressTarget) {
        let Some(indicator) = Indicator::of(target) else { return };
        let mut places = self.0.lock();
        let state = places.entry(target.place.clone()).or_insert_with(|| {
            let (state, place) = (PlaceState::default(), target.place.clone());
            tokio::spawn(self.clone().run(api.clone(), place, state.changed.clone()));
            state
        });
        if let Indicator::Reaction(message) = indicator
            && timestamp::parse(message.as_str()) < Some(timestamp::ago(RECENT))
        {
            state.inherited.insert(message);
        }
        if !state.targets.is_empty() {
            state.remove(target);
        }
        state.targets.push((target.clone(), Instant::now()));
    }

    pub fn stop(&self, target: &ProgressTarget) {
        if let Some(state) = self.0.lock().get_mut(&target.place) {
            state.remove(target);
        }
    }

    /// Stops tracking the run and leaves its indicator up, for the process that takes the run over.
    pub fn hand_over(&self, target: &ProgressTarget) {
        if let Some(state) = self.0.lock().get_mut(&target.place) {
            state.is_handed_over = true;
            state.inherited.clear();
            state.remove(target);
        }
    }

    /// Keeps one place's indicator in step with its state, until nobody waits there.
    async fn run(self: Arc<Self>, api: Arc<Api>, place: Place, changed: Arc<Notify>) {
        loop {
            sleep(DELAY).await;
            let indicator = match self.wanted_or_remove(&place) {
                Ok(indicator) => indicator,
                Err(removed) => {
                    for message in removed.inherited {
                        Indicator::Reaction(message).hide(&api, &place).await;
                    }
                    return;
                }
            };
            let mut is_shown = false;
            while self.wanted(&place).as_ref() == Some(&indicator) {
                if !is_shown || matches!(indicator, Indicator::Status(..)) {
                    is_shown |= indicator.show(&api, &place).await;
                }
                timeout(RENEW_INTERVAL, changed.notified()).await.ok();
            }
            if is_shown && !self.0.lock().get(&place).is_some_and(|state| state.is_handed_over) {
                indicator.hide(&api, &place).await;
                if let Indicator::Reaction(message) = indicator
                    && let Some(state) = self.0.lock().get_mut(&place)
                {
                    state.inherited.remove(&message);
                }
            }
        }
    }

    fn wanted(&self, place: &Place) -> Option<Indicator> {
        self.0.lock().get(place)?.wanted()
    }

    fn wanted_or_remove(&self, place: &Place) -> Result<Indicator, PlaceState> {
        let mut places = self.0.lock();
        let wanted = places.get(place).and_then(PlaceState::wanted);
        wanted.ok_or_else(|| places.remove(place).unwrap_or_default())
    }
}

impl PlaceState {
    fn remove(&mut self, target: &ProgressTarget) {
        self.targets.retain(|(other, _)| other.person != target.person);
        self.changed.notify_one();
    }

    fn wanted(&self) -> Option<Indicator> {
        let (target, _) =
            self.targets.last().filter(|(_, since)| since.elapsed() < MAX_DURATION)?;
        Indicator::of(target)
    }
}

impl Indicator {
    fn of(target: &ProgressTarget) -> Option<Self> {
        let message = target.message.as_ref().filter(|id| timestamp::parse(id.as_str()).is_some());
        let status =
            target.place.thread.clone().map(|root| Self::Status(root, target.status.clone()));
        status.or(message.cloned().map(Self::Reaction))
    }

    /// Shows or renews it. Returns whether it may be visible now.
    async fn show(&self, api: &Api, place: &Place) -> bool {
        if matches!(self, Self::Reaction(_)) && !api.has_spare(Method::REMOVE_REACTION) {
            return false;
        }
        let Err(error) = self.set(api, place, true).await else { return true };
        let may_show = error.may_have_taken_effect() || error.has_code(&["already_reacted"]);
        debug!(cause = %error, "Cannot show that the bot is working");
        may_show
    }

    async fn hide(&self, api: &Api, place: &Place) {
        let mut outcome = self.set(api, place, false).await;
        if outcome.as_ref().is_err_and(ApiError::may_have_taken_effect) {
            outcome = self.set(api, place, false).await;
        }
        if let Err(error) = outcome {
            debug!(cause = %error, "Cannot remove the typing indicator");
        }
    }

    async fn set(&self, api: &Api, place: &Place, is_shown: bool) -> Result<()> {
        let (slack, channel) = (api.session().await?, place.channel.as_str().into());
        // Removal may wait: nobody waits for this task, and a reaction left on stays for good.
        let wait = if is_shown { wait::NONE } else { wait::LONG };
        match self {
            Self::Status(root, words) => {
                let (status, root) = (if is_shown { words } else { "" }, root.as_str().into());
                let request =
                    SlackApiAssistantThreadsSetStatusRequest::new(channel, status.into(), root);
                let set = || slack.assistant_threads_set_status(&request);
                api.call(Method::SET_STATUS, wait, set).await.map(drop)
            }
            Self::Reaction(ts) if is_shown => {
                let request =
                    SlackApiReactionsAddRequest::new(channel, REACTION.into(), ts.as_str().into());
                let add = || slack.reactions_add(&request);
                api.call(Method::ADD_REACTION, wait, add).await.map(drop)
            }
            Self::Reaction(ts) => {
                let request = SlackApiReactionsRemoveRequest::new(REACTION.into());
                let request = request.with_channel(channel).with_timestamp(ts.as_str().into());
                let remove = || slack.reactions_remove(&request);
                api.call(Method::REMOVE_REACTION, wait, remove).await.map(drop)
            }
        }
    }
}
