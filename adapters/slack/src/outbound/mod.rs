//! Sends a delivery: rewrites what it replaces, and posts the parts that are not in Slack yet.

mod card;
mod chat;
mod handle;
mod message_part;
mod read_back;
mod stream;
mod upload;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slack_morphism::prelude::SlackTs;
use teamhand_protocol::{
    Cause, ChannelId, Content, Delivery, Destination, Failure, Place, Posted, RoomKind, SendError,
    UserId,
};
use tracing::{debug, warn};

pub use self::message_part::LAYOUT;
use self::{
    handle::{Sent, Target},
    message_part::Page,
    stream::Draft,
};
use crate::{
    SlackAdapter,
    api::{Fault, Patience},
    rooms::{Room, open_dm},
};

/// What earlier attempts at a delivery have done.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    dm: Option<ChannelId>,
    /// The parts that are out, by number. One that is taken to be out has no timestamp.
    posted: BTreeMap<usize, Option<SlackTs>>,
    ephemeral_parts: usize,
    /// A file that is uploaded, and not yet shared.
    file_id: Option<String>,
}

pub async fn send(slack: &SlackAdapter, delivery: &Delivery) -> Result<Posted, SendError> {
    let pages = match &delivery.content {
        Content::Draft(answer) => return Ok(stream::show(slack, delivery, answer).await),
        Content::Answer(text) | Content::Notice(text) | Content::Failure(text) => {
            Page::of_markdown(text)
        }
        Content::Card(card) => card::pages(card, room_kind(slack, &delivery.to).await?),
        Content::File(_) | Content::Nothing => Vec::new(),
    };
    let is_empty =
        pages.is_empty() && !matches!(delivery.content, Content::File(_) | Content::Nothing);
    let (sending, earlier) = (Sending { slack, delivery, pages }, delivery.replaces.as_ref());
    let sent = match earlier.and_then(Draft::read) {
        Some(draft) => sending.supersede(&draft).await?,
        None => match earlier.and_then(Sent::read).filter(|_| !is_empty) {
            Some(earlier) => sending.rewrite(earlier).await?,
            None => sending.post().await?,
        },
    };
    if is_empty {
        let detail = "the message is empty, and Slack takes none";
        return Err(SendError::Permanent(Failure::new(Cause::ContentRefused, detail)));
    }
    Ok(sent.map_or_else(|| Posted::new(""), |sent| sent.handle()))
}

async fn room_kind(slack: &SlackAdapter, to: &Destination) -> Result<RoomKind, Fault> {
    let (Destination::Place(place) | Destination::Aside(place, _)) = to else {
        return Ok(RoomKind::Direct);
    };
    if !place.is_only_named() {
        return Ok(place.kind);
    }
    match Room::ask(&slack.api, &place.channel, Patience::USUAL).await {
        Ok(room) => Ok(room.kind()),
        Err(fault) if fault.is_final() => {
            warn!(
                cause = %SendError::from(fault),
                "Cannot tell whether a channel is shared, so clicks in it count as if it were"
            );
            Ok(RoomKind::Shared)
        }
        Err(fault) => Err(fault),
    }
}

struct Sending<'a> {
    slack: &'a SlackAdapter,
    delivery: &'a Delivery,
    pages: Vec<Page>,
}

impl Sending<'_> {
    async fn post(&self) -> Result<Option<Sent>, Fault> {
        let file = match &self.delivery.content {
            Content::File(file) => Some(file),
            _ if self.pages.is_empty() => return Ok(None),
            _ => None,
        };
        let target = match &self.delivery.to {
            Destination::Place(place) => Target::of(place),
            Destination::Aside(place, _) if place.kind == RoomKind::Direct => Target::of(place),
            Destination::Aside(place, person) if file.is_none() => {
                match self.whisper(place, &person.user).await {
                    Ok(()) => return Ok(None),
                    Err(fault) if fault.is_permanent() => {
                        debug!(cause = %SendError::from(fault), "An aside goes by DM instead");
                        self.dm(&person.user).await?
                    }
                    Err(fault) => return Err(fault),
                }
            }
            Destination::Aside(_, person) | Destination::Person(person) => {
                self.dm(&person.user).await?
            }
        };
        match file {
            Some(file) => {
                upload::send(self.slack, self.delivery, &target, file).await.map(|()| None)
            }
            None => self.complete(target, vec![None; self.pages.len()]).await.map(Some),
        }
    }

    /// The draft stays until what replaces it is out, so the reader is never left with nothing.
    async fn supersede(&self, draft: &Draft) -> Result<Option<Sent>, Fault> {
        if let Content::Answer(answer) = &self.delivery.content
            && self.progress().posted.is_empty()
            && let Some(sent) = draft.finish(&self.slack.api, self.delivery, answer).await?
        {
            return Ok(Some(sent));
        }
        let posted = self.post().await;
        let kept = match &posted {
            Ok(Some(sent)) => {
                self.delivery.checkpoint.mark_shown();
                sent.parts.as_slice()
            }
            Err(fault) if !fault.is_final() => return posted,
            Ok(None) | Err(_) => &[],
        };
        draft.withdraw(self.slack, kept, Patience::MIDWAY).await?;
        posted
    }

    /// Ephemeral messages cannot be read back, so one that is in doubt is repeated once.
    async fn whisper(&self, place: &Place, reader: &UserId) -> Result<(), Fault> {
        let target = Target::of(place);
        let (api, checkpoint) = (&self.slack.api, &self.delivery.checkpoint);
        for (part, page) in self.pages.iter().enumerate().skip(self.progress().ephemeral_parts) {
            let label = read_back::label(&self.delivery.key, part);
            let post = chat::post_ephemeral(api, &target, reader, page, label, patience(part));
            checkpoint.post_at_most_twice(post).await?;
            checkpoint.update(|progress: &mut Progress| progress.ephemeral_parts = part + 1);
        }
        Ok(())
    }

    async fn dm(&self, user: &UserId) -> Result<Target, Fault> {
        if let Some(channel) = self.progress().dm {
            return Ok(Target { channel, thread: None });
        }
        let channel = open_dm(&self.slack.api, user, Patience::USUAL).await?;
        self.delivery.checkpoint.update(|it: &mut Progress| it.dm = Some(channel.clone()));
        Ok(Target { channel, thread: None })
    }

    fn progress(&self) -> Progress {
        self.delivery.checkpoint.load()
    }

    async fn rewrite(&self, earlier: Sent) -> Result<Option<Sent>, Fault> {
        let (api, channel) = (&self.slack.api, &earlier.target.channel);
        let mut parts = Vec::new();
        for (part, ts) in earlier.parts.into_iter().enumerate() {
            match self.pages.get(part) {
                Some(page) => {
                    parts.push(chat::update(api, channel, &ts, page).await?.then_some(ts))
                }
                None => chat::delete(api, channel, &ts, Patience::USUAL).await?,
            }
        }
        if self.pages.is_empty() {
            return self.post().await;
        }
        parts.resize(self.pages.len(), None);
        self.complete(earlier.target, parts).await.map(Some)
    }

    /// Posts every part that has no message yet.
    async fn complete(
        &self,
        target: Target,
        mut known: Vec<Option<SlackTs>>,
    ) -> Result<Sent, Fault> {
        let (api, Delivery { key, checkpoint, .. }) = (&self.slack.api, self.delivery);
        let posted = self.progress().posted;
        for (part, ts) in known.iter_mut().enumerate() {
            *ts = ts.take().or_else(|| posted.get(&part)?.clone());
        }
        if self.delivery.in_doubt && known.contains(&None) {
            let me = self.slack.identity().await?;
            match read_back::find(api, me, &target, key, &mut known).await {
                Ok(()) => checkpoint.confirm(),
                Err(fault) if fault.is_permanent() => warn!(
                    cause = %SendError::from(fault),
                    "Cannot tell whether a message reached Slack, so it may be sent again"
                ),
                Err(fault) => return Err(fault),
            }
        }
        let mut parts = Vec::new();
        for (part, (page, mut ts)) in self.pages.iter().zip(known).enumerate() {
            if ts.is_none() && !posted.contains_key(&part) {
                let post =
                    chat::post(api, &target, page, read_back::label(key, part), patience(part));
                ts = checkpoint.post_at_most_twice(post).await?;
                checkpoint.update(|it: &mut Progress| _ = it.posted.insert(part, ts.clone()));
            }
            parts.extend(ts);
        }
        Ok(Sent { target, parts })
    }
}

fn patience(part: usize) -> Patience {
    if part == 0 { Patience::USUAL } else { Patience::MIDWAY }
}
