//! The fault test's model and tool list. The model makes the tool call that each message asks for,
//! and then names the messages in its answer. It decides from each request alone, so its answers
//! show what the bot has kept of a conversation.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::json;

use super::{
    plan::Intent,
    posts::{Reply, tags},
};
use crate::rig::{
    World,
    model::{Gate, ModelRequest, Role, SeenCall, Step, answers, breaks_after, calls, fails},
    unreliable::{RandomFault, RandomFaults},
};

pub const ORDER: &str = "order_create";
pub const PARCEL: &str = "parcel_send";
pub const LOOKUP: &str = "stock_get";

/// Matches the parts of a prompt that a person did not write.
static FENCED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<untrusted .*?</untrusted>|<teamhand>.*?</teamhand>").unwrap()
});
static INTENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"m([0-9]+) wants ([A-Za-z]+)").unwrap());

/// The text of a planned message, from which the model reads what to do.
pub fn message_text(message: usize, intent: Intent) -> String {
    format!("m{message} wants {intent:?}")
}

/// A handle on the scripted model's behaviour, through which faults are injected.
#[derive(Clone)]
pub struct Assistant(Arc<Mutex<State>>);

struct State {
    random_faults: RandomFaults,
    replies: u64,
    stall: Option<Stall>,
    /// When the current outage ends. Until then, every request fails.
    outage_ends: Instant,
}

/// Conversations whose replies are held back until the gate is released.
struct Stall {
    gate: Gate,
    /// Their cache keys. A replica that takes one of them over is kept waiting too.
    conversations: HashSet<String>,
    takes_more: bool,
}

impl Assistant {
    pub fn install(world: &World, seed: u64) -> Self {
        let tool = |name: &str| {
            json!({
                "name": name, "description": name, "annotations": {"readOnlyHint": name == LOOKUP},
                "inputSchema": {"type": "object", "properties": {"item": {"type": "string"}}},
            })
        };
        world.shop.lists([ORDER, PARCEL, LOOKUP].map(tool).into());
        let (random_faults, outage_ends) = (RandomFaults::seeded(seed), Instant::now());
        let state = State { random_faults, replies: 0, stall: None, outage_ends };
        let assistant = Self(Arc::new(Mutex::new(state)));
        let answering = assistant.clone();
        world.model.allow_stale_requests();
        world.model.respond_with(move |request| answering.0.lock().respond(request));
        assistant
    }

    pub fn random_faults(&self) -> BTreeMap<RandomFault, usize> {
        self.0.lock().random_faults.counts.clone()
    }

    /// Every conversation that asks from now on gets no answer until the gate is released.
    pub fn stall(&self) -> Gate {
        let (gate, conversations) = (Gate::new(), HashSet::new());
        self.0.lock().stall = Some(Stall { gate: gate.clone(), conversations, takes_more: true });
        gate
    }

    pub fn start_outage(&self, time: Duration) {
        self.0.lock().outage_ends = Instant::now() + time;
    }

    pub fn outage_left(&self) -> Duration {
        self.0.lock().outage_ends.saturating_duration_since(Instant::now())
    }

    pub fn stalled(&self) -> usize {
        self.0.lock().stall.as_ref().map_or(0, |stall| stall.conversations.len())
    }

    pub fn stall_no_others(&self) {
        self.0.lock().stall.iter_mut().for_each(|stall| stall.takes_more = false);
    }
}

impl State {
    fn respond(&mut self, request: &ModelRequest) -> Step {
        let error = |message| json!({"error": {"message": message}});
        if Instant::now() < self.outage_ends {
            return fails(503, error("The service is unavailable."));
        }
        let step = match self.random_faults.draw() {
            Some(RandomFault::Throttled) => {
                fails(429, error("Rate limit reached.")).with_header("retry-after", "1")
            }
            Some(RandomFault::ServerError) => fails(500, error("The server had an error.")),
            Some(RandomFault::LostResponse) => breaks_after("Rep"),
            None => {
                self.replies += 1;
                next_step(request, self.replies)
            }
        };
        let Some(stall) = &mut self.stall else { return step };
        if stall.takes_more {
            stall.conversations.insert(request.cache_key.clone());
        }
        if stall.conversations.contains(&request.cache_key) { step.held(&stall.gate) } else { step }
    }
}

/// The message that a call was made for.
pub fn cause_of(call: &SeenCall) -> usize {
    tags(&call.arguments.to_string()).next().unwrap()
}

/// The request's tool calls, without those that a deletion cancelled before they ran. A cancelled
/// call for another message is made again.
pub fn uncancelled_calls(request: &ModelRequest) -> Vec<&SeenCall> {
    let cancelled =
        request.messages.iter().filter(|it| it.text.contains("changed their message first"));
    let cancelled: HashSet<_> = cancelled.filter_map(|it| it.result_of.as_ref()).collect();
    request.calls().into_iter().filter(|call| !cancelled.contains(&call.id)).collect()
}

/// Makes the call that each message asks for, one at a time, and then answers.
fn next_step(request: &ModelRequest, serial: u64) -> Step {
    let (mut intents, mut heard, mut done) =
        (Vec::<(usize, Intent)>::new(), Vec::new(), Vec::new());
    let made = uncancelled_calls(request);
    for message in &request.messages {
        let text = &message.text;
        match message.role {
            Role::User if text.contains("The person has deleted") => {
                let quoted = text.split_once("message began:").and_then(|(_, it)| tags(it).next());
                let latest = intents.last().filter(|_| text.contains("their latest message"));
                let deleted = quoted.or(latest.map(|(message, _)| *message));
                intents.retain(|(message, _)| Some(*message) != deleted);
                heard.retain(|message| Some(*message) != deleted);
            }
            Role::User => {
                for intent in INTENT.captures_iter(&FENCED.replace_all(text, "")) {
                    let kind = Intent::ALL.into_iter().find(|it| format!("{it:?}") == intent[2]);
                    intents.push((intent[1].parse::<usize>().unwrap(), kind.unwrap()));
                    heard.extend(tags(&intent[0]));
                }
                let late = text.split("<teamhand>Your earlier call ").skip(1);
                done.extend(late.filter_map(|result| tags(result).next()));
            }
            Role::Tool if text.contains("No result yet") => {}
            Role::Tool => {
                let call = made.iter().find(|call| Some(&call.id) == message.result_of.as_ref());
                done.extend(call.map(|call| cause_of(call)));
            }
            Role::Assistant if message.calls.is_empty() => (heard, done) = (Vec::new(), Vec::new()),
            Role::Assistant => {}
        }
    }
    let served: HashSet<_> = made.into_iter().map(cause_of).collect();
    let mut unserved = intents.into_iter().filter(|(message, _)| !served.contains(message));
    let call = unserved.find_map(|(message, intent)| {
        let shop = |tool| calls(&format!("shop__{tool}"), json!({"item": format!("m{message}")}));
        let tasks =
            [Intent::Lookup, Intent::Parcel].map(|it| json!({"goal": message_text(message, it)}));
        match intent {
            Intent::Answer => None,
            Intent::Lookup => Some(shop(LOOKUP)),
            Intent::Order => Some(shop(ORDER)),
            Intent::Parcel => Some(shop(PARCEL)),
            Intent::FanOut => Some(calls("delegate_task", json!({"tasks": tasks}))),
            Intent::Schedule => {
                let task =
                    format!("As m{message} asked, {}", message_text(message + 1, Intent::Parcel));
                Some(calls("schedule", json!({"task": task, "at": "in 30 days"})))
            }
        }
    });
    call.unwrap_or_else(|| answers(Reply { serial, heard, done }.write()))
}
