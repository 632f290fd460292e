//! `UnreliableChat`: drives a fake platform that fails calls at random, for tests with many users
//! and several replicas. Unlike those of [`Chat`], its methods do not panic if the bot fails to
//! react.

use std::collections::BTreeMap;

use async_trait::async_trait;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::chat::{Chat, Post, Spot};

/// The share of calls that gets each kind of random fault.
const FAULT_RATE: f64 = 0.007;

/// Where a person sends a message.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Dm,
    /// A mention in the named room, and in this conversation there if that can be written to.
    Room(&'a str, Option<&'a Spot>),
}

/// A message that a person has sent.
pub struct SentMessage {
    /// The platform's id of the message.
    pub id: String,
    /// Where its answer belongs.
    pub spot: Spot,
    /// Whether the bot must answer it. Each fake's implementation says when that is so.
    pub is_accepted: bool,
}

#[async_trait]
pub trait UnreliableChat: Chat {
    /// Makes calls fail at random from now on. A call over a rate limit is then refused but is no
    /// violation, since no replica knows what the others have spent.
    fn enable_random_faults(&self, seed: u64);

    /// How many random faults of each kind were injected.
    fn random_faults(&self) -> BTreeMap<RandomFault, usize>;

    /// Sends a message, and returns once it is accepted or the platform has given up on it.
    async fn write_once(
        &self,
        who: &str,
        to: Destination<'_>,
        text: &str,
        redeliver: bool,
    ) -> SentMessage;

    /// Says whether the bot acknowledged the click in a way that promises that it was stored.
    async fn click_once(&self, who: &str, post: &Post, label: &str) -> bool;

    /// The bot's posts as they stand, oldest first, whose [`sequence_number`] is above this.
    fn posts_after(&self, sequence_number: u64) -> Vec<(Spot, Post)>;

    /// Cuts one connection without a closing frame.
    fn drop_a_socket(&self);

    /// Its author replaces its text, and keeps the mention of the bot. These three return once the
    /// event is on its way. They do nothing on DingTalk, which tells of no such change.
    fn edit_message(&self, _message: &SentMessage, _text: &str) {}

    fn delete_message(&self, _message: &SentMessage) {}

    /// The platform adds a link's preview, which raises the same event as an edit.
    fn add_link_preview(&self, _message: &SentMessage) {}

    /// While it is set, every read of a channel's or a thread's history gets a 500.
    fn fail_history_reads(&self, _failing: bool) {}
}

/// The digits of a post's id, which grow with time on every fake.
pub fn sequence_number(id: &str) -> u64 {
    id.replace(|letter: char| !letter.is_ascii_digit(), "").parse().unwrap()
}

/// A fault that one API call can get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RandomFault {
    Throttled,
    ServerError,
    /// The call takes effect, and then its connection breaks.
    LostResponse,
}

/// A seeded source of random faults, which counts them. The default injects none.
#[derive(Default)]
pub struct RandomFaults {
    rng: Option<StdRng>,
    pub counts: BTreeMap<RandomFault, usize>,
}

impl RandomFaults {
    pub fn seeded(seed: u64) -> Self {
        Self { rng: Some(StdRng::seed_from_u64(seed)), counts: BTreeMap::new() }
    }

    pub fn is_enabled(&self) -> bool {
        self.rng.is_some()
    }

    /// Draws the fault for the next call, if it gets one.
    pub fn draw(&mut self) -> Option<RandomFault> {
        let rng = self.rng.as_mut()?;
        let kinds = [RandomFault::Throttled, RandomFault::ServerError, RandomFault::LostResponse];
        let random_fault = kinds.into_iter().find(|_| rng.random_bool(FAULT_RATE))?;
        *self.counts.entry(random_fault).or_default() += 1;
        Some(random_fault)
    }
}
