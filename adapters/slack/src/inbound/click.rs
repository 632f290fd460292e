//! Parses Slack's payload for a click on a card's button, or a submitted form. It does no I/O.

use serde::Deserialize;
use slack_morphism::prelude::SlackBasicUserInfo;
use teamhand_protocol::{ChannelId, Click, MessageId, RoomKind, ThreadId};

use super::{Event, is_dm, person};
use crate::{identity::Identity, modal::View};

/// The id for a block of buttons. It says whether the channel is shared, which a click does not.
pub fn buttons_id(kind: RoomKind) -> &'static str {
    if kind == RoomKind::Shared { "buttons-shared" } else { "buttons" }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Interaction {
    BlockActions(ButtonClick),
    ViewSubmission {
        user: SlackBasicUserInfo,
        view: View,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct ButtonClick {
    user: SlackBasicUserInfo,
    trigger_id: String,
    container: Container,
    /// Slack's own copy of the card. An ephemeral one has none.
    message: Option<Message>,
    actions: Vec<Action>,
}

/// slack-morphism's model lacks `thread_ts`, which alone places an ephemeral card.
#[derive(Deserialize)]
struct Container {
    channel_id: Option<ChannelId>,
    message_ts: Option<String>,
    thread_ts: Option<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    thread_ts: Option<String>,
    #[serde(default)]
    blocks: Vec<Block>,
}

#[derive(Deserialize)]
struct Block {
    block_id: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    block_id: Option<String>,
    value: Option<String>,
    action_ts: String,
}

pub fn read(payload: &str, me: &Identity) -> serde_json::Result<Option<Event>> {
    Ok(match serde_json::from_str(payload)? {
        Interaction::BlockActions(click) => click.into_event(me),
        Interaction::ViewSubmission { user, view } => {
            view.into_submission(person(&user.id.0)).map(Event::Submission)
        }
        Interaction::Other => None,
    })
}

impl ButtonClick {
    fn into_event(self, me: &Identity) -> Option<Event> {
        let Container { channel_id, message_ts, thread_ts } = self.container;
        let (channel, action) = (channel_id?, self.actions.into_iter().next()?);
        let message = self.message.unwrap_or_default();

        let ids = message.blocks.iter().map(|block| &block.block_id).chain([&action.block_id]);
        let kind = if ids.flatten().any(|id| id.starts_with(buttons_id(RoomKind::Shared))) {
            RoomKind::Shared
        } else if is_dm(channel.as_str()) {
            RoomKind::Direct
        } else {
            RoomKind::Group
        };
        // An unthreaded card that somebody has replied to names itself as its thread.
        let root = thread_ts.or(message.thread_ts).filter(|root| Some(root) != message_ts.as_ref());
        let click = Click {
            id: MessageId::new(format!("{}/{}", action.action_ts, self.user.id.0)),
            place: me.place(channel, root.map(ThreadId::new), kind),
            clicker: person(&self.user.id.0),
            value: action.value?,
        };
        Some(Event::Click(click, self.trigger_id))
    }
}
