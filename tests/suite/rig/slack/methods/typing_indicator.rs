//! The fake Slack's methods for a thread's status line and for reactions, which the bot uses as its
//! typing indicator.

use serde_json::json;

use super::{Answer, channel};
use crate::rig::slack::Thread;
use crate::rig::slack::api::{Args, Refusal};
use crate::rig::slack::state::State;

impl Thread {
    /// Waits until this thread has a status line, or has none.
    pub async fn shows_status(&self, shown: bool) {
        let root = self.root().expect("only a thread has a status line");
        let look = |state: &mut State| (state.statuses.contains(root) == shown).then_some(());
        self.wait(&format!("a status line: {shown}"), look).await;
    }

    /// Waits until the message that gave this handle has a reaction of the bot's, or has none.
    pub async fn shows_reaction(&self, shown: bool) {
        self.wait(&format!("a reaction: {shown}"), |state| {
            (state.reactions.iter().any(|(ts, _)| ts == self.said().ts()) == shown).then_some(())
        })
        .await;
    }
}

pub fn set_status(state: &mut State, args: &Args) -> Answer {
    let channel = channel(state, args.text("channel_id"))?;
    let root = args.text("thread_ts").filter(|root| state.find(channel, root).is_some());
    let root = root.ok_or_else(|| Refusal::new("invalid_thread_ts"))?;
    match args.text("status") {
        None => return Err(Refusal::misuse("invalid_arguments", "no status")),
        Some("") => state.statuses.remove(root),
        Some(_) => state.statuses.insert(root.into()),
    };
    Ok(json!({}))
}

pub fn react(state: &mut State, args: &Args) -> Answer {
    let is_new = state.reactions.insert(reaction(state, args)?);
    if is_new { Ok(json!({})) } else { Err(Refusal::new("already_reacted")) }
}

pub fn unreact(state: &mut State, args: &Args) -> Answer {
    let was_there = state.reactions.remove(&reaction(state, args)?);
    if was_there { Ok(json!({})) } else { Err(Refusal::new("no_reaction")) }
}

fn reaction(state: &State, args: &Args) -> Result<(String, String), Refusal> {
    let ts = args.text("timestamp").ok_or_else(|| Refusal::misuse("no_item_specified", "no ts"))?;
    let name = args.text("name").filter(|name| !name.is_empty() && !name.contains(':'));
    let name = name.ok_or_else(|| Refusal::misuse("invalid_name", "not an emoji's name"))?;
    let message = state.find(channel(state, args.text("channel"))?, ts);
    message.map(|_| (ts.into(), name.into())).ok_or_else(|| Refusal::new("message_not_found"))
}
