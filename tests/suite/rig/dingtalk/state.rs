//! The fake DingTalk's state: messages, cards, injected faults and recorded calls, behind one lock.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tokio::time::Instant;

use super::{cards::Card, media::Media, stream::Streams};
use crate::rig::{chat::Post, unreliable::RandomFaults};

#[derive(Default)]
pub struct State {
    pub url: String,
    pub socket_url: String,
    pub streams: Streams,
    pub token: Option<String>,
    pub outsiders: HashSet<String>,
    /// Everybody who was ever named.
    pub people: HashSet<String>,
    pub job_titles: HashMap<String, String>,
    /// Each one's name and staff. Their ids count from 2, below the organisation's 1.
    pub departments: Vec<(String, Vec<String>)>,
    pub former_staff: HashSet<String>,
    pub groups: HashSet<String>,
    /// By session: the conversation, and when it expires.
    pub webhooks: HashMap<String, (String, i64)>,
    /// Oldest first. Recalled ones are gone.
    pub messages: Vec<Message>,
    pub cards: HashMap<String, Card>,
    pub own_templates: HashSet<String>,
    pub uploads: HashMap<String, Media>,
    pub downloads: HashMap<String, Vec<u8>>,
    pub latest_message: Value,
    pub faults: Faults,
    pub calls: Vec<Call>,
    pub violations: Vec<String>,
    pub transcript: Vec<String>,
    pub serial: usize,
}

#[derive(Default)]
pub struct Faults {
    pub random_faults: RandomFaults,
    pub lose_next_card: bool,
    pub edits_fail: bool,
    pub garbles_posts: bool,
    pub is_address_blocked: bool,
    pub cards_undelivered: bool,
    pub throttle: Throttle,
    pub refused_rooms: HashSet<String>,
    pub lacking_permissions: HashSet<String>,
    pub calls_spent: bool,
    pub messages_spent: bool,
    pub webhook_life_ms: Option<i64>,
}

#[derive(Default)]
pub enum Throttle {
    #[default]
    Off,
    /// Once this many more posts have gone through.
    After(usize),
    On {
        conversation: String,
        until: Instant,
    },
}

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub body: Value,
    pub at: Instant,
}

/// The way that one of the robot's messages came by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Webhook,
    Robot,
    Card,
}

pub struct Message {
    pub conversation: String,
    pub route: Route,
    /// Its `id` is the `processQueryKey`, which a webhook does not tell.
    pub post: Post,
    /// Staff ids. Empty if everybody sees it.
    pub only_for: Vec<String>,
    pub is_read: bool,
}

impl State {
    pub fn fresh(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}+{}/==", self.serial)
    }

    pub fn add(
        &mut self,
        conversation: &str,
        route: Route,
        mut post: Post,
        only_for: Vec<String>,
    ) -> String {
        let key = self.fresh("key");
        post.id = key.clone();
        let files: Vec<_> = post.files.iter().map(|(name, _)| name).collect();
        let Post { text, buttons, .. } = &post;
        self.note(format!("[{conversation}] {route:?} {only_for:?}: {text} {buttons:?} {files:?}"));
        let conversation = conversation.to_owned();
        self.messages.push(Message { conversation, route, post, only_for, is_read: false });
        key
    }

    pub fn note(&mut self, line: String) {
        self.transcript.push(line.chars().take(2_000).collect::<String>().replace('\n', "\n    "));
    }

    pub fn violated(&mut self, violation: String) {
        self.note(format!("!! {violation}"));
        self.violations.push(violation);
    }
}
