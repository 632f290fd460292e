//! Sends a delivery: makes the messages that it replaces, if any, into the pages that it has.

mod card;
mod ephemeral;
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

pub use self::{
    ephemeral::Followups, page::LAYOUT, read_back::FreshFailures, target::Targets, typing::Typing,
};
use self::{page::Page, target::Target};
use crate::{
    Discord,
    api::{Fault, Need, code, found},
    models::Named,
};

/// One message of a delivery. A [`Posted`] is a list of these.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shown {
    channel: ChannelId,
    id: MessageId,
    /// Of the page that it shows, where that is certain.
    digest: Option<u64>,
}

/// What the attempts at a delivery have done so far.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The messages that show its pages, or are still to be edited into them.
    shown: Vec<Shown>,
    /// How many pages are as they should be.
    done: usize,
    /// The messages that are still to be deleted.
    outdated: Vec<Shown>,
    follow_ups: usize,
}

impl Progress {
    fn has_begun(&self) -> bool {
        self.done > 0 || !self.outdated.is_empty()
    }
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
        let checkpoint = &delivery.checkpoint;
        let mut progress: Progress = checkpoint.load();
        if !progress.has_begun() {
            let replaced = delivery.replaces.as_ref().map_or("", Posted::as_str);
            progress.shown = serde_json::from_str(replaced).unwrap_or_default();
        }
        if let Destination::Aside(place, person) = &to
            && progress.shown.is_empty()
            && self.follow_up(place, person, &pages, checkpoint).await?
        {
            return Ok(Posted::new(""));
        }

        let is_draft = matches!(delivery.content, Content::Draft(_));
        let need = if is_draft { Need::Optional } else { Need::Essential };
        match (Sending { discord: self, delivery, to, need }).show(&pages, &mut progress).await {
            Ok(()) => {}
            Err(fault) if is_draft => debug!("A draft was skipped: {fault}"),
            Err(fault) => {
                if !delivery.in_doubt && !matches!(fault, Fault::Throttled(_)) {
                    self.failures.put(delivery.key.clone(), ());
                }
                if progress.has_begun() {
                    checkpoint.update(|saved| *saved = progress);
                }
                return Err(fault);
            }
        }
        let shown = [progress.shown, progress.outdated].concat();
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
    /// Keeps `progress` true to what is in Discord, however far it gets.
    async fn show(&self, pages: &[Page<'_>], progress: &mut Progress) -> Result<(), Fault> {
        let is_answer = matches!(self.delivery.content, Content::Answer(_));
        while let Some(page) = pages.get(progress.done).filter(|page| page.file.is_none())
            && let Some(message) = progress.shown.get_mut(progress.done)
        {
            match self.edit(message, page).await {
                Ok(true) => progress.done += 1,
                Ok(false) => break,
                // An answer whose draft cannot be edited at the second try is posted anew.
                Err(Fault::Passing(_) | Fault::Unconfirmed(..))
                    if is_answer && self.delivery.in_doubt =>
                {
                    break;
                }
                Err(fault) => return Err(fault),
            }
        }
        let kept = progress.done.min(progress.shown.len());
        progress.outdated.extend(progress.shown.drain(kept..));
        if !is_answer {
            self.delete_outdated(progress).await?;
        }
        self.post_rest(pages, progress).await?;
        self.delivery.checkpoint.mark_shown();
        // A draft that can never be deleted must not make its answer count as lost.
        found(self.delete_outdated(progress).await).map(drop)
    }

    async fn post_rest(&self, pages: &[Page<'_>], progress: &mut Progress) -> Result<(), Fault> {
        let (first, Delivery { key, checkpoint, in_doubt, .. }) = (progress.done, self.delivery);
        let Some(rest) = pages.get(first..).filter(|rest| !rest.is_empty()) else { return Ok(()) };
        let target = self.discord.target(&self.to, self.need).await?;
        let nonces_hold = self.discord.failures.get(key).is_some();
        let mut arrived = Vec::new();
        if *in_doubt && !nonces_hold && self.need == Need::Essential {
            arrived = self.discord.read_back(target.channel, rest, checkpoint).await?;
        }
        // An edit that seemed to fail can have made the draft into the answer.
        progress.outdated.retain(|message| !arrived.contains(&message.id));
        for (offset, page) in rest.iter().enumerate() {
            let post = self.create(target, first + offset, page);
            let id = match arrived.get(offset) {
                Some(id) => Some(*id),
                None if nonces_hold => Some(post.await.inspect(|_| checkpoint.confirm())?),
                None => checkpoint.post_at_most_twice(post).await?,
            };
            // A nonce may bring back the message of an attempt that had other text.
            let digest = (!in_doubt).then(|| page.digest());
            progress.shown.extend(id.map(|id| Shown { channel: target.channel, id, digest }));
            progress.done += 1;
        }
        Ok(())
    }

    async fn delete_outdated(&self, progress: &mut Progress) -> Result<(), Fault> {
        while let Some(&message) = progress.outdated.last() {
            self.delete(message).await?;
            progress.outdated.pop();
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
            Err(Fault::Passing(_) | Fault::Unconfirmed(..)) if self.need == Need::Optional => {
                post(Need::Essential).await
            }
            posted => posted,
        };
        Ok(posted?.id)
    }

    /// False if somebody has deleted the message.
    async fn edit(&self, message: &mut Shown, page: &Page<'_>) -> Result<bool, Fault> {
        let digest = Some(page.digest());
        // A card may show a version that was superseded while its edit was in doubt.
        let is_card = matches!(self.delivery.content, Content::Card(_));
        if message.digest == digest && !self.delivery.in_doubt && !is_card {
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
