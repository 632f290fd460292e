//! Where an outgoing Slack message goes, and the handle (a string of channel, thread and message
//! timestamps) that the core stores so that the message can be edited later.

use serde::{Deserialize, Serialize};
use slack_morphism::prelude::SlackTs;
use teamhand_protocol::{ChannelId, MessageHandle, Place};

use crate::{
    api::{Api, wait},
    listing::Listing,
};

/// A channel, or a thread in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub channel: ChannelId,
    pub thread: Option<SlackTs>,
}

impl Target {
    pub fn of(place: &Place) -> Self {
        let thread = place.thread.as_ref().map(|root| root.as_str().into());
        Self { channel: place.channel.clone(), thread }
    }

    pub fn listing<'a>(&'a self, api: &'a Api) -> Listing<'a> {
        let root = self.thread.as_ref().map(|root| root.0.as_str());
        Listing::messages(api, &self.channel, root, wait::NORMAL)
    }
}

/// The messages of a delivery that can be edited. An ephemeral one leaves none.
pub struct SentMessages {
    pub target: Target,
    pub parts: Vec<SlackTs>,
}

impl SentMessages {
    /// Writes the handle as `<channel>/<thread or nothing>/<ts>,<ts>`.
    pub fn handle(&self) -> MessageHandle {
        let thread = self.target.thread.as_ref().map_or("", |root| &root.0);
        let parts: Vec<_> = self.parts.iter().map(|ts| ts.0.as_str()).collect();
        MessageHandle::new(format!("{}/{thread}/{}", self.target.channel, parts.join(",")))
    }

    pub fn parse(handle: &MessageHandle) -> Option<Self> {
        let (channel, rest) = handle.as_str().split_once('/')?;
        let (thread, parts) = rest.split_once('/')?;
        let thread = (!thread.is_empty()).then(|| thread.into());
        let parts = parts.split_terminator(',').map(SlackTs::from).collect();
        Some(Self { target: Target { channel: ChannelId::new(channel), thread }, parts })
    }
}
