//! What is stored about a sent message.
//!
//! A handle is the message's `processQueryKey`, which is what a quote of it carries. While the
//! message can still be edited, a space follows, and what an edit needs.

use serde::{Deserialize, Serialize};
use teamhand_protocol::Posted;

use crate::ids::Track;

#[derive(Clone, Debug, Default)]
pub struct Handle {
    /// Empty for what went through a webhook, and for a card whose response was lost.
    pub carrier: String,
    pub editable: Option<Editable>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Editable {
    Card {
        /// None if it had to go out as a plain message.
        track: Option<Track>,
        /// The fingerprints of the lines that went out in a plain message.
        told: Vec<u64>,
    },
    Draft {
        track: Track,
        is_typing: bool,
    },
}

impl Handle {
    pub fn fixed(carrier: String) -> Self {
        Self { carrier, editable: None }
    }

    pub fn read(posted: &Posted) -> Self {
        let (carrier, rest) = posted.as_str().split_once(' ').unwrap_or((posted.as_str(), ""));
        Self { carrier: carrier.to_owned(), editable: serde_json::from_str(rest).ok() }
    }

    pub fn posted(&self) -> Posted {
        match &self.editable {
            Some(editable) => {
                Posted::new(format!("{} {}", self.carrier, serde_json::json!(editable)))
            }
            None => Posted::new(&self.carrier),
        }
    }
}
