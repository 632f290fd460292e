//! The model and the tools of the fault test. The model goes by each request alone, so its answers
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
    plan::Wish,
    posts::{Reply, tags},
};
use crate::rig::{
    World,
    busy::{Mishap, Mishaps},
    model::{Gate, ModelRequest, Role, SeenCall, Step, answers, breaks_after, calls, fails},
};

pub const ORDER: &str = "order_create";
pub const PARCEL: &str = "parcel_send";
pub const LOOKUP: &str = "stock_get";

static FENCED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<untrusted .*?</untrusted>|<teamhand>.*?</teamhand>").unwrap()
});
static WISH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"m([0-9]+) wants ([A-Za-z]+)").unwrap());

pub fn wording(message: usize, wish: Wish) -> String {
    format!("m{message} wants {wish:?}")
}

#[derive(Clone)]
pub struct Assistant(Arc<Mutex<State>>);

struct State {
    mishaps: Mishaps,
    replies: u64,
    stall: Option<Stall>,
    /// Until then, every request fails.
    back_at: Instant,
}

struct Stall {
    gate: Gate,
    /// By cache key. Whoever takes one of them over is kept waiting too.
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
        let (mishaps, back_at) = (Mishaps::seeded(seed), Instant::now());
        let state = State { mishaps, replies: 0, stall: None, back_at };
        let assistant = Self(Arc::new(Mutex::new(state)));
        let answering = assistant.clone();
        world.model.expect_stragglers();
        world.model.respond_with(move |request| answering.0.lock().respond(request));
        assistant
    }

    pub fn mishaps(&self) -> BTreeMap<Mishap, usize> {
        self.0.lock().mishaps.so_far.clone()
    }

    /// Every conversation that asks from now on gets no answer until the gate is released.
    pub fn stall(&self) -> Gate {
        let (gate, conversations) = (Gate::new(), HashSet::new());
        self.0.lock().stall = Some(Stall { gate: gate.clone(), conversations, takes_more: true });
        gate
    }

    pub fn go_away(&self, time: Duration) {
        self.0.lock().back_at = Instant::now() + time;
    }

    pub fn away_for(&self) -> Duration {
        self.0.lock().back_at.saturating_duration_since(Instant::now())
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
        if Instant::now() < self.back_at {
            return fails(503, error("The service is unavailable."));
        }
        let step = match self.mishaps.draw() {
            Some(Mishap::Throttled) => {
                fails(429, error("Rate limit reached.")).with_header("retry-after", "1")
            }
            Some(Mishap::ServerError) => fails(500, error("The server had an error.")),
            Some(Mishap::LostResponse) => breaks_after("Rep"),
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

/// Without those that a deletion cancelled before they ran. One for another message is made again.
pub fn standing_calls(request: &ModelRequest) -> Vec<&SeenCall> {
    let cancelled =
        request.messages.iter().filter(|it| it.text.contains("changed their message first"));
    let cancelled: HashSet<_> = cancelled.filter_map(|it| it.result_of.as_ref()).collect();
    request.calls().into_iter().filter(|call| !cancelled.contains(&call.id)).collect()
}

/// Makes the call that each message asks for, one at a time, and then answers.
fn next_step(request: &ModelRequest, serial: u64) -> Step {
    let (mut wishes, mut heard, mut done) = (Vec::<(usize, Wish)>::new(), Vec::new(), Vec::new());
    let made = standing_calls(request);
    for message in &request.messages {
        let text = &message.text;
        match message.role {
            Role::User if text.contains("The person has deleted") => {
                let quoted = text.split_once("message began:").and_then(|(_, it)| tags(it).next());
                let latest = wishes.last().filter(|_| text.contains("their latest message"));
                let deleted = quoted.or(latest.map(|(message, _)| *message));
                wishes.retain(|(message, _)| Some(*message) != deleted);
                heard.retain(|message| Some(*message) != deleted);
            }
            Role::User => {
                for wish in WISH.captures_iter(&FENCED.replace_all(text, "")) {
                    let kind = Wish::ALL.into_iter().find(|it| format!("{it:?}") == wish[2]);
                    wishes.push((wish[1].parse::<usize>().unwrap(), kind.unwrap()));
                    heard.extend(tags(&wish[0]));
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
    let mut unserved = wishes.into_iter().filter(|(message, _)| !served.contains(message));
    let call = unserved.find_map(|(message, wish)| {
        let shop = |tool| calls(&format!("shop__{tool}"), json!({"item": format!("m{message}")}));
        let tasks = [Wish::Lookup, Wish::Parcel].map(|it| json!({"goal": wording(message, it)}));
        match wish {
            Wish::Answer => None,
            Wish::Lookup => Some(shop(LOOKUP)),
            Wish::Order => Some(shop(ORDER)),
            Wish::Parcel => Some(shop(PARCEL)),
            Wish::FanOut => Some(calls("delegate_task", json!({"tasks": tasks}))),
            Wish::Schedule => {
                let task = format!("As m{message} asked, {}", wording(message + 1, Wish::Parcel));
                Some(calls("schedule", json!({"task": task, "at": "in 30 days"})))
            }
        }
    });
    call.unwrap_or_else(|| answers(Reply { serial, heard, done }.write()))
}
