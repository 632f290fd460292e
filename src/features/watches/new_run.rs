//! Builds the run that a group of messages starts: its owner, its thread and what it is shown.

use jiff::Timestamp;
use teamhand_protocol::{MessageDetails, MessageId, PastMessage, PersonId, Place, Rooms};

use super::{rule, selection::unless_gone, storage::WatchedMessage};
use crate::{
    domain::{ScheduledRun, Trigger, WatchEvent, Watched},
    engine::hooks::Hooks,
    features::schedules::Schedule,
    text::urls,
};

const MAX_MESSAGES_SHOWN: usize = 20;

/// A run that is ready to be queued.
pub struct NewRun {
    pub first: MessageId,
    pub owner: PersonId,
    pub place: Place,
    pub run: ScheduledRun,
}

impl NewRun {
    /// None if the group's first message is gone, or turns out not to meet the rule.
    pub async fn of(
        (rooms, hooks): (&dyn Rooms, &Hooks),
        schedule: Option<&Schedule>,
        group: &[WatchedMessage],
    ) -> anyhow::Result<Option<Self>> {
        let WatchedMessage { address, by, text, at, .. } = &group[0];
        let Some(place) = unless_gone(rooms.thread_of(address).await)? else {
            return Ok(None);
        };
        let first = address.id.clone();
        let Some((schedule, watch)) = schedule.and_then(|it| Some((it, it.watch.as_ref()?))) else {
            let run = ScheduledRun::new(
                Trigger::Question(address.clone()),
                text.clone(),
                *at,
                String::new(),
            );
            return Ok(Some(Self {
                first,
                owner: by.clone(),
                place,
                run: ScheduledRun { typed_urls: urls(text).collect(), ..run },
            }));
        };
        let mut messages =
            Vec::from_iter(group.iter().take(MAX_MESSAGES_SHOWN).map(as_past_message));
        let mut cause = match (&watch.on, group.len()) {
            (WatchEvent::Reaction { emoji }, _) => {
                format!("<@{by}> reacted to that message with {emoji}.")
            }
            (WatchEvent::Unanswered { minutes }, _) => {
                format!("Nobody has replied to that question in {minutes} minutes.")
            }
            (_, 1) => "That message was posted in this room.".into(),
            (_, count) => format!(
                "{count} messages were posted in this room together. Treat them as one matter."
            ),
        };
        if group.len() > messages.len() {
            cause += " Those are the first. If you need the rest, find_tools brings in read_room.";
        }
        if let WatchEvent::Reaction { .. } = watch.on {
            let found = rooms
                .message(address)
                .await?
                .filter(|it| rule::has_required_text(watch, &it.markdown));
            let Some(mut message) = found else { return Ok(None) };
            hooks.after_tool(&mut message.markdown);
            messages = vec![message];
        }
        let watched = Some(Watched { limits: watch.limits.clone(), cause, messages });
        Ok(Some(Self {
            first,
            owner: schedule.owner.clone(),
            place,
            run: ScheduledRun { watched, ..schedule.run(Timestamp::now()) },
        }))
    }
}

fn as_past_message(WatchedMessage { address, by, text, at, .. }: &WatchedMessage) -> PastMessage {
    let details = MessageDetails { author: Some(by.clone()), ..MessageDetails::default() };
    PastMessage {
        id: address.id.clone(),
        author: String::new(),
        is_own: false,
        at: at.as_millisecond(),
        markdown: text.clone(),
        files: Vec::new(),
        details,
    }
}
