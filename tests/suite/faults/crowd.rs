//! The people on one platform. They write, read what comes back, and click.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, interval, sleep},
};

use super::{
    assistant::{Assistant, LOOKUP, wording},
    plan::{Conversation, Plan, Wish},
    posts::Reading,
};
use crate::rig::{
    busy::{Address, Busy, Written, rank},
    chat::Post,
    platforms::On,
    shop::Shop,
};

const CONVERSATIONS_AT_ONCE: usize = 32;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// After this long without a reaction, a person writes on or clicks again.
const FORBEARANCE: Duration = Duration::from_secs(6);
/// By then, every replica has had the time to store a deletion.
const TIME_TO_STORE: Duration = Duration::from_secs(20);

pub struct Crowd<'a> {
    pub on: On,
    pub chat: Arc<dyn Busy>,
    pub record: Mutex<Record>,
    plan: &'a Plan,
    shop: &'a Shop,
    assistant: &'a Assistant,
    /// The messages that may be written before the next round.
    turns: Semaphore,
}

#[derive(Default)]
pub struct Record {
    pub written: BTreeMap<usize, Written>,
    /// The messages whose author clicked Approve, each with the number of the shop's calls until then.
    pub approved: HashMap<usize, usize>,
    /// The messages that were deleted, each with whether that was long before any model could read it.
    pub deleted: HashMap<usize, bool>,
    /// The messages that have had all the answer that they will get.
    answered: HashSet<usize>,
}

impl<'a> Crowd<'a> {
    pub fn new(
        on: On,
        chat: Arc<dyn Busy>,
        plan: &'a Plan,
        (shop, assistant): (&'a Shop, &'a Assistant),
    ) -> Self {
        Self { on, chat, record: Mutex::default(), plan, shop, assistant, turns: Semaphore::new(0) }
    }

    fn conversations(&self) -> impl Iterator<Item = &Conversation> {
        self.plan.conversations.iter().filter(|conversation| conversation.on == self.on)
    }

    pub fn begin_round(&self) {
        let messages: usize = self.conversations().map(|it| it.messages.len()).sum();
        self.turns.add_permits(messages.div_ceil(self.plan.rounds.len()));
    }

    pub fn has_finished_round(&self) -> bool {
        self.turns.available_permits() == 0
    }

    /// How many accepted messages still lack their answer.
    pub fn owed(&self) -> usize {
        let Record { written, answered, .. } = &*self.record.lock();
        written.iter().filter(|(tag, it)| it.is_accepted && !answered.contains(tag)).count()
    }

    /// The leavers whose every message has had its answer, as the configuration writes them.
    pub fn leavers_who_are_done(&self) -> Vec<String> {
        let (record, mut are_done) = (self.record.lock(), BTreeMap::new());
        for tag in self.conversations().flat_map(|it| it.messages.clone()) {
            let message = &self.plan.messages[tag];
            if message.is_leavers() {
                *are_done.entry(&message.who).or_insert(true) &= record.answered.contains(&tag);
            }
        }
        are_done
            .into_iter()
            .filter(|(_, done)| *done)
            .map(|(who, _)| self.chat.person(who))
            .collect()
    }

    pub async fn talk(&self) {
        let conversations = futures::stream::iter(self.conversations());
        conversations.for_each_concurrent(CONVERSATIONS_AT_ONCE, |it| self.converse(it)).await;
    }

    async fn converse(&self, conversation: &Conversation) {
        let mut spot = None;
        for tag in conversation.messages.clone() {
            self.turns.acquire().await.unwrap().forget();
            let (message, room) = (&self.plan.messages[tag], conversation.room.as_deref());
            let to = room.map_or(Address::Dm, |room| Address::Room(room, spot.as_ref()));
            let text = wording(tag, message.wish);
            let model_was_away = !self.assistant.away_for().is_zero();
            let mut written =
                self.chat.write_once(&message.who, to, &text, message.comes_twice).await;
            spot = Some(written.spot.clone());
            if message.is_deleted {
                self.chat.delete_message(&written);
                let is_unread = model_was_away && self.assistant.away_for() > TIME_TO_STORE;
                self.record.lock().deleted.insert(tag, is_unread && written.is_accepted);
                written.is_accepted = false;
            }
            if message.wish == Wish::Schedule {
                let (id, spot) = (String::new(), written.spot.clone());
                self.record.lock().written.insert(tag + 1, Written { id, spot, ..written });
            }
            self.record.lock().written.insert(tag, written);
            let since = Instant::now();
            sleep(BETWEEN_LOOKS).await;
            while !(message.is_hasty && !message.is_deleted
                || self.record.lock().answered.contains(&tag))
                && since.elapsed() < FORBEARANCE
            {
                sleep(BETWEEN_LOOKS).await;
            }
        }
    }

    /// Never returns.
    pub async fn read_and_click(&self) {
        let (mut seen, mut clicking) = (0, FuturesUnordered::new());
        let mut looks = interval(BETWEEN_LOOKS);
        loop {
            tokio::select! {
                _ = looks.tick() => {}
                Some(()) = clicking.next() => continue,
            }
            for (_, post) in self.chat.posts_after(seen) {
                seen = rank(&post.id);
                match Reading::of(&post.text) {
                    Reading::Reply(reply) => {
                        let is_plain = |tag: &usize| self.plan.messages[*tag].wish == Wish::Answer;
                        let plain = reply.heard.into_iter().filter(is_plain);
                        self.record.lock().answered.extend(plain.chain(reply.done));
                    }
                    Reading::Request { message, asks_outcome, .. } if !post.buttons.is_empty() => {
                        clicking.push(self.decide(post, message, asks_outcome));
                    }
                    _ => {}
                }
            }
        }
    }

    /// A click that the bot has vouched for is not made again.
    async fn decide(&self, card: Post, tag: usize, asks_outcome: bool) {
        let (message, item) = (&self.plan.messages[tag], format!("m{tag}"));
        let label = if asks_outcome {
            let calls = self.shop.calls();
            let was_done = calls.iter().any(|(tool, it)| tool != LOOKUP && it["item"] == item);
            if was_done { "It was done" } else { "Run again" }
        } else if message.approves {
            self.record.lock().approved.entry(tag).or_insert(self.shop.call_count());
            "Approve"
        } else {
            "Reject"
        };
        while !self.chat.click_once(&message.who, &card, label).await {
            sleep(FORBEARANCE / 2).await;
            let now = self.chat.posts_after(rank(&card.id) - 1).into_iter().next();
            if now.is_none_or(|(_, now)| now.id != card.id || now.buttons.is_empty()) {
                return;
            }
        }
    }
}
