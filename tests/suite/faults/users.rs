//! The fault test's simulated users. They send the planned messages, read the bot's posts, click on
//! its cards, and record all that for the checker.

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
    assistant::{Assistant, LOOKUP, message_text},
    plan::{Conversation, Intent, Plan},
    posts::PostKind,
};
use crate::{
    approvals::code_in,
    rig::{
        chat::Post,
        platforms::PlatformKind,
        shop::Shop,
        unreliable::{Destination, SentMessage, UnreliableChat, sequence_number},
    },
};

const MAX_CONCURRENT_CONVERSATIONS: usize = 32;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a user waits for a reaction before writing on or clicking again.
const USER_TIMEOUT: Duration = Duration::from_secs(6);
/// The time within which every replica has stored a deletion.
const TIME_TO_STORE: Duration = Duration::from_secs(20);

/// All the simulated users of one platform.
pub struct UserGroup<'a> {
    pub platform: PlatformKind,
    pub chat: Arc<dyn UnreliableChat>,
    pub record: Mutex<Record>,
    plan: &'a Plan,
    shop: &'a Shop,
    assistant: &'a Assistant,
    /// One permit for each message that may be written before the next round.
    write_permits: Semaphore,
}

/// What the users sent and did, by the message's index in the plan.
#[derive(Default)]
pub struct Record {
    pub written: BTreeMap<usize, SentMessage>,
    /// The messages whose author clicked Approve, each with the number of the shop's calls until then.
    pub approved: HashMap<usize, usize>,
    /// The messages that were deleted, each with whether that was long before any model could read it.
    pub deleted: HashMap<usize, bool>,
    /// The messages that have had all the answer that they will get.
    answered: HashSet<usize>,
    /// A card has its request's code only while it has buttons, so that is noted then.
    cards: Vec<SeenCard>,
}

struct SeenCard {
    post: String,
    code: String,
    /// Its message, and whether it asks for an outcome.
    about: (usize, bool),
}

impl Record {
    /// The code of a card. One that was never seen open counts as a copy of any other like it.
    pub fn code_of(&self, post: &Post, about: (usize, bool)) -> String {
        let own = self.cards.iter().find(|it| it.post == post.id);
        let card = own.or_else(|| self.cards.iter().find(|it| it.about == about));
        card.map_or(format!("for {about:?}"), |it| it.code.clone())
    }
}

impl<'a> UserGroup<'a> {
    pub fn new(
        platform: PlatformKind,
        chat: Arc<dyn UnreliableChat>,
        plan: &'a Plan,
        (shop, assistant): (&'a Shop, &'a Assistant),
    ) -> Self {
        Self {
            platform,
            chat,
            record: Mutex::default(),
            plan,
            shop,
            assistant,
            write_permits: Semaphore::new(0),
        }
    }

    fn conversations(&self) -> impl Iterator<Item = &Conversation> {
        self.plan.conversations.iter().filter(|conversation| conversation.platform == self.platform)
    }

    pub fn begin_round(&self) {
        let messages: usize = self.conversations().map(|it| it.messages.len()).sum();
        self.write_permits.add_permits(messages.div_ceil(self.plan.rounds.len()));
    }

    pub fn has_finished_round(&self) -> bool {
        self.write_permits.available_permits() == 0
    }

    /// How many accepted messages still lack their answer.
    pub fn unanswered_count(&self) -> usize {
        let Record { written, answered, .. } = &*self.record.lock();
        written.iter().filter(|(tag, it)| it.is_accepted && !answered.contains(tag)).count()
    }

    /// The users to be erased whose messages have all been answered, by their ids in the
    /// configuration.
    pub fn leavers_who_are_done(&self) -> Vec<String> {
        let (record, mut are_done) = (self.record.lock(), BTreeMap::new());
        for tag in self.conversations().flat_map(|it| it.messages.clone()) {
            let message = &self.plan.messages[tag];
            if message.is_from_leaver() {
                *are_done.entry(&message.who).or_insert(true) &= record.answered.contains(&tag);
            }
        }
        are_done
            .into_iter()
            .filter(|(_, done)| *done)
            .map(|(who, _)| self.chat.person(who))
            .collect()
    }

    pub async fn run_conversations(&self) {
        let conversations = futures::stream::iter(self.conversations());
        conversations
            .for_each_concurrent(MAX_CONCURRENT_CONVERSATIONS, |it| self.run_conversation(it))
            .await;
    }

    async fn run_conversation(&self, conversation: &Conversation) {
        let mut spot = None;
        for tag in conversation.messages.clone() {
            self.write_permits.acquire().await.unwrap().forget();
            let (message, room) = (&self.plan.messages[tag], conversation.room.as_deref());
            let to = room.map_or(Destination::Dm, |room| Destination::Room(room, spot.as_ref()));
            let text = message_text(tag, message.intent);
            let model_was_down = !self.assistant.outage_left().is_zero();
            let mut written =
                self.chat.write_once(&message.who, to, &text, message.is_redelivered).await;
            spot = Some(written.spot.clone());
            if message.is_deleted {
                self.chat.delete_message(&written);
                let is_unread = model_was_down && self.assistant.outage_left() > TIME_TO_STORE;
                self.record.lock().deleted.insert(tag, is_unread && written.is_accepted);
                written.is_accepted = false;
            }
            if message.intent == Intent::Schedule {
                let (id, spot) = (String::new(), written.spot.clone());
                self.record.lock().written.insert(tag + 1, SentMessage { id, spot, ..written });
            }
            self.record.lock().written.insert(tag, written);
            let since = Instant::now();
            sleep(POLL_INTERVAL).await;
            while !(message.skips_waiting && !message.is_deleted
                || self.record.lock().answered.contains(&tag))
                && since.elapsed() < USER_TIMEOUT
            {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Polls the bot's posts, records its answers and clicks on its cards. Never returns.
    pub async fn read_and_click(&self) {
        let (mut seen, mut clicking) = (0, FuturesUnordered::new());
        let mut polls = interval(POLL_INTERVAL);
        loop {
            tokio::select! {
                _ = polls.tick() => {}
                Some(()) = clicking.next() => continue,
            }
            for (_, post) in self.chat.posts_after(seen) {
                seen = sequence_number(&post.id);
                match PostKind::of(&post.text) {
                    PostKind::Reply(reply) => {
                        let is_plain =
                            |tag: &usize| self.plan.messages[*tag].intent == Intent::Answer;
                        let plain = reply.heard.into_iter().filter(is_plain);
                        self.record.lock().answered.extend(plain.chain(reply.done));
                    }
                    PostKind::Request { message, asks_outcome } if !post.buttons.is_empty() => {
                        self.record.lock().cards.push(SeenCard {
                            post: post.id.clone(),
                            code: code_in(&post),
                            about: (message, asks_outcome),
                        });
                        clicking.push(self.decide(post, message, asks_outcome));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Clicks the planned button on a card, again and again until the bot acknowledges the click or
    /// closes the card.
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
            sleep(USER_TIMEOUT / 2).await;
            let now = self.chat.posts_after(sequence_number(&card.id) - 1).into_iter().next();
            if now.is_none_or(|(_, now)| now.id != card.id || now.buttons.is_empty()) {
                return;
            }
        }
    }
}
