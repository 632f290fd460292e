//! Sends a delivery: makes the messages that it replaces, if any, into the pages that it has.

mod aside;
mod card;
mod page;
mod read_back;
mod target;
mod typing;

use serde::{Deserialize, Serialize};
use serenity::{
    all::{ChannelId, EditThread, MessageId},
    http::{LightMethod, Route},
};
use teamhand_protocol::{Content, Delivery, Destination, Posted, RoomKind};
use tracing::debug;

pub use self::{aside::Followups, read_back::FreshFailures, target::Targets, typing::Typing};
use self::{page::Page, target::Target};
use crate::{
    Discord,
    api::{Fault, Need, code},
    wire::Named,
};

/// One message of a delivery. A [`Posted`] is a list of these.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shown {
    channel: ChannelId,
    id: MessageId,
    /// Of the page that it shows, where that is certain.
    digest: Option<u64>,
}

impl Discord {
    pub async fn send(&self, delivery: &Delivery) -> Result<Posted, Fault> {
        let to = match &delivery.to {
            Destination::Place(place) => Destination::Place(self.locate(place).await?),
            Destination::Aside(place, person) => {
                Destination::Aside(self.locate(place).await?, person.clone())
            }
            to @ Destination::Person(_) => to.clone(),
        };
        // A mention would add the person to a private thread.
        let is_private =
            matches!(&to, Destination::Place(place) if place.kind == RoomKind::PrivateThread);
        let pages = page::pages(&delivery.content, !is_private);
        let replaced = delivery.replaces.as_ref().map_or("", Posted::as_str);
        let mut shown: Vec<Shown> = serde_json::from_str(replaced).unwrap_or_default();
        if let Destination::Aside(place, person) = &to
            && shown.is_empty()
            && self.follow_up(place, person, &pages).await?
        {
            return Ok(Posted::new(""));
        }

        let is_draft = matches!(delivery.content, Content::Draft(_));
        let need = if is_draft { Need::Optional } else { Need::Essential };
        match (Sending { discord: self, delivery, to, need }).show(&pages, &mut shown).await {
            Ok(()) => {}
            Err(fault) if is_draft => debug!("A draft was skipped: {fault}"),
            Err(fault) => {
                if !delivery.in_doubt {
                    self.failures.put(delivery.key.clone(), ());
                }
                return Err(fault);
            }
        }
        let handle = serde_json::to_string(&shown).ok().filter(|_| !shown.is_empty());
        Ok(Posted::new(handle.unwrap_or_default()))
    }
}

struct Sending<'a> {
    discord: &'a Discord,
    delivery: &'a Delivery,
    to: Destination,
    need: Need,
}

impl Sending<'_> {
    /// Keeps `shown` true to what is in Discord, however far it gets.
    async fn show(&self, pages: &[Page<'_>], shown: &mut Vec<Shown>) -> Result<(), Fault> {
        let mut kept = 0;
        while let Some((page, message)) = pages.get(kept).zip(shown.get_mut(kept)) {
            if page.file.is_some() || !self.edit(message, page).await? {
                break;
            }
            kept += 1;
        }
        while let Some(&surplus) = shown.get(kept..).and_then(<[_]>::last) {
            self.delete(surplus).await?;
            shown.pop();
        }
        if kept == pages.len() {
            return Ok(());
        }

        let target = self.discord.target(&self.to, self.need).await?;
        let nonces_hold = self.discord.failures.get(&self.delivery.key).is_some();
        let mut arrived = Vec::new();
        if self.delivery.in_doubt && !nonces_hold && self.need == Need::Essential {
            arrived = self.discord.read_back(target.channel, &pages[kept..]).await?;
        }
        for (index, page) in pages.iter().enumerate().skip(kept) {
            let id = match arrived.get(index - kept) {
                Some(id) => *id,
                None => self.create(target, index, page).await?,
            };
            // A nonce may bring back the message of an attempt that had other text.
            let digest = (!self.delivery.in_doubt).then(|| page.digest());
            shown.push(Shown { channel: target.channel, id, digest });
        }
        Ok(())
    }

    async fn create(
        &self,
        target: Target,
        index: usize,
        page: &Page<'_>,
    ) -> Result<MessageId, Fault> {
        let message = page.creation(format!("{}-{index}", self.delivery.key), target);
        let post = |need| {
            let call = self.discord.api.post(Route::ChannelMessages { channel_id: target.channel });
            call.json(&message).file(page.file).need(need).read::<Named<MessageId>>()
        };
        let posted = match post(self.need).await {
            // Nobody sends a draft again, and one whose id is unknown would stay for good.
            Err(Fault::Passing(_)) if self.need == Need::Optional => post(Need::Essential).await,
            posted => posted,
        };
        Ok(posted?.id)
    }

    /// False if somebody has deleted the message.
    async fn edit(&self, message: &mut Shown, page: &Page<'_>) -> Result<bool, Fault> {
        let digest = Some(page.digest());
        if message.digest == digest && !self.delivery.in_doubt {
            return Ok(true);
        }
        message.digest = None;
        let (api, channel_id) = (&self.discord.api, message.channel);
        let route = Route::ChannelMessage { channel_id, message_id: message.id };
        let edit = || api.call(LightMethod::Patch, route).json(page.edit()).need(self.need).done();
        let mut edited = edit().await;
        if edited.as_ref().is_err_and(|fault| fault.is(code::THREAD_ARCHIVED)) {
            let reopening = api.call(LightMethod::Patch, Route::Channel { channel_id });
            reopening.json(EditThread::new().archived(false)).need(self.need).done().await?;
            edited = edit().await;
        }
        match edited {
            Err(fault) if is_gone(&fault) => return Ok(false),
            edited => edited?,
        }
        message.digest = digest;
        Ok(true)
    }

    async fn delete(&self, message: Shown) -> Result<(), Fault> {
        let route = Route::ChannelMessage { channel_id: message.channel, message_id: message.id };
        match self.discord.api.call(LightMethod::Delete, route).need(self.need).done().await {
            Err(fault) if is_gone(&fault) => Ok(()),
            deleted => deleted,
        }
    }
}

fn is_gone(fault: &Fault) -> bool {
    fault.is(code::UNKNOWN_MESSAGE) || fault.is(code::UNKNOWN_CHANNEL)
}
