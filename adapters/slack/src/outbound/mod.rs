//! Sends a delivery: rewrites what it replaces, and posts the parts that are not in Slack yet.

mod card;
mod chat;
mod page;
mod read_back;

use slack_morphism::prelude::SlackTs;
use teamhand_protocol::{
    ChannelId, Content, Delivery, Destination, Place, Posted, RoomKind, SendError, UserId,
};
use tracing::{debug, warn};

use self::page::Page;
use crate::{
    SlackAdapter,
    api::{Fault, Patience},
};

pub async fn send(slack: &SlackAdapter, delivery: &Delivery) -> Result<Posted, SendError> {
    let pages = match &delivery.content {
        Content::Answer(text) | Content::Notice(text) | Content::Failure(text) => {
            Page::of_markdown(text)
        }
        Content::Card(card) => card::pages(card, room_kind(&delivery.to)),
        Content::Draft(_) | Content::File(_) | Content::Nothing => Vec::new(),
    };
    if pages.is_empty() && delivery.content != Content::Nothing {
        return Err(SendError::Permanent("the message is empty, and Slack takes none".into()));
    }
    let sending = Sending { slack, delivery, pages };
    let sent = match delivery.replaces.as_ref().and_then(Sent::read) {
        Some(earlier) => Some(sending.rewrite(earlier).await?),
        None if sending.pages.is_empty() => None,
        None => sending.post().await?,
    };
    Ok(sent.map_or_else(|| Posted::new(""), |sent| sent.handle()))
}

fn room_kind(to: &Destination) -> RoomKind {
    match to {
        Destination::Place(place) | Destination::Aside(place, _) => place.kind,
        Destination::Person(_) => RoomKind::Direct,
    }
}

struct Target {
    channel: ChannelId,
    thread: Option<SlackTs>,
}

impl Target {
    fn of(place: &Place) -> Self {
        let thread = place.thread.as_ref().map(|root| root.as_str().into());
        Self { channel: place.channel.clone(), thread }
    }
}

/// The messages of a delivery that can be edited. An ephemeral one leaves none.
struct Sent {
    target: Target,
    parts: Vec<SlackTs>,
}

impl Sent {
    /// `<channel>/<thread or nothing>/<ts>,<ts>`
    fn handle(&self) -> Posted {
        let thread = self.target.thread.as_ref().map_or("", |root| &root.0);
        let parts: Vec<_> = self.parts.iter().map(|ts| ts.0.as_str()).collect();
        Posted::new(format!("{}/{thread}/{}", self.target.channel, parts.join(",")))
    }

    fn read(handle: &Posted) -> Option<Self> {
        let (channel, rest) = handle.as_str().split_once('/')?;
        let (thread, parts) = rest.split_once('/')?;
        let thread = (!thread.is_empty()).then(|| thread.into());
        let parts = parts.split_terminator(',').map(SlackTs::from).collect();
        Some(Self { target: Target { channel: ChannelId::new(channel), thread }, parts })
    }
}

struct Sending<'a> {
    slack: &'a SlackAdapter,
    delivery: &'a Delivery,
    pages: Vec<Page>,
}

impl Sending<'_> {
    async fn post(&self) -> Result<Option<Sent>, Fault> {
        let target = match &self.delivery.to {
            Destination::Place(place) => Target::of(place),
            Destination::Aside(place, _) if place.kind == RoomKind::Direct => Target::of(place),
            Destination::Aside(place, person) => match self.whisper(place, &person.user).await {
                Ok(()) => return Ok(None),
                Err(fault) if fault.is_permanent() => {
                    debug!(cause = %SendError::from(fault), "An aside goes by DM instead");
                    self.dm(&person.user).await?
                }
                Err(fault) => return Err(fault),
            },
            Destination::Person(person) => self.dm(&person.user).await?,
        };
        self.complete(target, vec![None; self.pages.len()]).await.map(Some)
    }

    /// Ephemeral messages cannot be read back, so one that is in doubt is repeated.
    async fn whisper(&self, place: &Place, reader: &UserId) -> Result<(), Fault> {
        let target = Target::of(place);
        for (part, page) in self.pages.iter().enumerate() {
            let label = read_back::label(&self.delivery.key, part);
            chat::post_ephemeral(&self.slack.api, &target, reader, page, label, patience(part))
                .await?;
        }
        Ok(())
    }

    async fn dm(&self, user: &UserId) -> Result<Target, Fault> {
        Ok(Target { channel: chat::open_dm(&self.slack.api, user).await?, thread: None })
    }

    async fn rewrite(&self, earlier: Sent) -> Result<Sent, Fault> {
        let (api, channel) = (&self.slack.api, &earlier.target.channel);
        let mut parts = Vec::new();
        for (part, ts) in earlier.parts.into_iter().enumerate() {
            match self.pages.get(part) {
                Some(page) => {
                    parts.push(chat::update(api, channel, &ts, page).await?.then_some(ts))
                }
                None => chat::delete(api, channel, &ts).await?,
            }
        }
        parts.resize(self.pages.len(), None);
        self.complete(earlier.target, parts).await
    }

    /// Posts every part that has no message yet.
    async fn complete(
        &self,
        target: Target,
        mut known: Vec<Option<SlackTs>>,
    ) -> Result<Sent, Fault> {
        let (api, key) = (&self.slack.api, &self.delivery.key);
        if self.delivery.in_doubt && known.contains(&None) {
            let me = self.slack.identity().await?;
            match read_back::find(api, me, &target, key, &mut known).await {
                Err(fault) if fault.is_permanent() => warn!(
                    cause = %SendError::from(fault),
                    "Cannot tell whether a message reached Slack, so it is sent again"
                ),
                outcome => outcome?,
            }
        }
        let mut parts = Vec::new();
        for (part, (page, ts)) in self.pages.iter().zip(known).enumerate() {
            let label = read_back::label(key, part);
            parts.push(match ts {
                Some(ts) => ts,
                None => chat::post(api, &target, page, label, patience(part)).await?,
            });
        }
        Ok(Sent { target, parts })
    }
}

fn patience(part: usize) -> Patience {
    if part == 0 { Patience::USUAL } else { Patience::MIDWAY }
}
