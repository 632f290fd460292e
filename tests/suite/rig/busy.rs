//! A fake platform on a bad day, with a crowd on it and several replicas of the bot. Unlike with
//! [`Chat`], nothing here insists that the bot reacts.

use std::collections::BTreeMap;

use async_trait::async_trait;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::chat::{Chat, Post, Spot};

/// The share of calls that meets each kind of mishap.
const CHANCE: f64 = 0.007;

#[derive(Clone, Copy)]
pub enum Address<'a> {
    Dm,
    /// A mention in the named room, and in this conversation there if that can be written to.
    Room(&'a str, Option<&'a Spot>),
}

pub struct Written {
    /// The platform's id of the message.
    pub id: String,
    /// Where its answer belongs.
    pub spot: Spot,
    /// The bot owes it an answer. Each fake says when that is so.
    pub is_accepted: bool,
}

#[async_trait]
pub trait Busy: Chat {
    /// From now on calls meet mishaps, and one over a rate limit is only refused, since no replica
    /// knows what the others have spent.
    fn become_unreliable(&self, seed: u64);

    fn mishaps(&self) -> BTreeMap<Mishap, usize>;

    /// Returns once the message is accepted, or the platform has given up on it.
    async fn write_once(&self, who: &str, to: Address<'_>, text: &str, redeliver: bool) -> Written;

    /// Says whether the bot acknowledged the click in a way that promises that it was stored.
    async fn click_once(&self, who: &str, post: &Post, label: &str) -> bool;

    /// The bot's posts as they stand, oldest first, whose [`rank`] is above this.
    fn posts_after(&self, rank: u64) -> Vec<(Spot, Post)>;

    /// Cuts one connection without a word.
    fn drop_a_socket(&self);

    /// Its author replaces its text, and keeps the mention of the bot. These three return once the
    /// event is on its way. They do nothing on DingTalk, which tells of no such change.
    fn edit_message(&self, _message: &Written, _text: &str) {}

    fn delete_message(&self, _message: &Written) {}

    /// The platform adds a link's preview, which raises the same event as an edit.
    fn add_link_preview(&self, _message: &Written) {}

    /// While it is set, every read of a channel's or a thread's history gets a 500.
    fn fail_history_reads(&self, _failing: bool) {}
}

/// On every fake, the digits in a post's id grow with time.
pub fn rank(id: &str) -> u64 {
    id.replace(|letter: char| !letter.is_ascii_digit(), "").parse().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    Throttled,
    ServerError,
    /// The call takes effect, and then its connection breaks.
    LostResponse,
}

/// By default there are none.
#[derive(Default)]
pub struct Mishaps {
    dice: Option<StdRng>,
    pub so_far: BTreeMap<Mishap, usize>,
}

impl Mishaps {
    pub fn seeded(seed: u64) -> Self {
        Self { dice: Some(StdRng::seed_from_u64(seed)), so_far: BTreeMap::new() }
    }

    pub fn are_on(&self) -> bool {
        self.dice.is_some()
    }

    /// What befalls the next call.
    pub fn draw(&mut self) -> Option<Mishap> {
        let dice = self.dice.as_mut()?;
        let kinds = [Mishap::Throttled, Mishap::ServerError, Mishap::LostResponse];
        let mishap = kinds.into_iter().find(|_| dice.random_bool(CHANCE))?;
        *self.so_far.entry(mishap).or_default() += 1;
        Some(mishap)
    }
}
