//! Writes and parses the handle on a sent message: a string that the core stores for later edits.
//!
//! A handle is the `processQueryKey`, DingTalk's id for the message, which a quote of it carries.
//! While the message can still be edited, a space follows, and then [`Editable`] as JSON.

use serde::{Deserialize, Serialize};
use teamhand_protocol::MessageHandle;

use crate::ids::TrackId;

#[derive(Clone, Debug, Default)]
pub struct Handle {
    /// The `processQueryKey`. It is empty for a webhook message, or if a card's response was lost.
    pub query_key: String,
    pub editable: Option<Editable>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Editable {
    Card {
        /// The card's id, or None if it had to go out as a plain message.
        track: Option<TrackId>,
        /// The fingerprints of the lines that went out in a plain message.
        #[serde(rename = "told")]
        posted_lines: Vec<u64>,
    },
    Draft {
        track: TrackId,
        is_typing: bool,
    },
}

impl Handle {
    pub fn uneditable(query_key: String) -> Self {
        Self { query_key, editable: None }
    }

    pub fn parse(posted: &MessageHandle) -> Self {
        let (query_key, rest) = posted.as_str().split_once(' ').unwrap_or((posted.as_str(), ""));
        Self { query_key: query_key.to_owned(), editable: serde_json::from_str(rest).ok() }
    }

    pub fn posted(&self) -> MessageHandle {
        let Some(editable) = &self.editable else { return MessageHandle::new(&self.query_key) };
        MessageHandle::new(format!("{} {}", self.query_key, serde_json::json!(editable)))
    }
}
