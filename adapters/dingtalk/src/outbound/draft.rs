//! Shows a draft (the answer so far) on DingTalk's streaming card, and turns it into the final
//! text. If DingTalk refuses a draft, all drafts are paused for ten minutes.

use std::time::Duration;

use serde_json::json;
use teamhand_kit::{ApiError, Result};
use tracing::{debug, warn};

use super::{
    Attempt,
    card_api::{as_one_field, field_parts},
};
use crate::{
    api::{Method, Priority},
    handle::{Editable, Handle},
    ids::TrackId,
};

/// The AI card that DingTalk's SDK uses, its variable, and the states that it goes through.
const TEMPLATE: &str = "382e4302-551d-4880-bf29-a30acfab2e71.schema";
const CONTENT: &str = "msgContent";
const PROCESSING: &str = "1";
const TYPING: &str = "2";
const FINISHED: &str = "3";
/// How long drafts stop after a refusal, since a refused one still counts against the quota.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10 * 60);

impl Attempt<'_> {
    pub async fn draft(&self, mut handle: Handle, text: &str) -> Handle {
        let is_reachable = !self.chat.is_outsiders_dm();
        // A card holds little, so a long draft shows its end.
        let Some(end) = field_parts(text).pop().filter(|_| is_reachable) else { return handle };
        match self.show_draft(&mut handle, &end.markup).await {
            Err(error) if !error.is_transient() => {
                warn!("Answers on DingTalk are not streamed for ten minutes: {error}");
                self.shared.api.pause_drafts(PAUSE_AFTER_REFUSAL);
            }
            Err(error) => debug!("A draft was skipped: {error}"),
            Ok(()) => {}
        }
        handle
    }

    async fn show_draft(&self, handle: &mut Handle, markdown: &str) -> Result<()> {
        if handle.editable.is_none() {
            let order = json!({"order": [CONTENT]}).to_string();
            let variables = json!({"flowStatus": PROCESSING, "sys_full_json_obj": order});
            let made = self.create_card(Priority::Draft, TEMPLATE, variables, None).await;
            // A card that may exist has to be finished, or it would seem to work for ever.
            if matches!(made, Ok(_) | Err(ApiError::Transient(_))) {
                let track = self.track.clone();
                handle.editable = Some(Editable::Draft { track, is_typing: false });
            }
            handle.query_key = made?;
        }
        let Some(Editable::Draft { track, is_typing }) = &mut handle.editable else {
            return Ok(());
        };
        if *is_typing {
            return self.stream(Priority::Draft, track, markdown).await;
        }
        self.update_card(Priority::Draft, track, json!({"flowStatus": TYPING, CONTENT: markdown}))
            .await?;
        *is_typing = true;
        Ok(())
    }

    /// Makes the draft show the final text. Returns false if that has to go out as a message.
    pub async fn finish_draft(&self, track: &TrackId, text: &str) -> Result<bool> {
        let Some(markdown) = as_one_field(text) else { return Ok(false) };
        if let Err(error) = self.stream(Priority::Normal, track, &markdown).await
            && error.is_transient()
        {
            return Err(error);
        }
        let variables = json!({"flowStatus": FINISHED, CONTENT: markdown});
        match self.update_card(Priority::Normal, track, variables).await {
            Err(error) if !error.is_transient() => Ok(false),
            updated => updated.map(|()| true),
        }
    }

    /// Replaces the card's text. A call of normal priority is the last, and ends the stream.
    async fn stream(&self, priority: Priority, track: &TrackId, markdown: &str) -> Result<()> {
        let request = json!({
            "outTrackId": track, "guid": self.delivery.key, "key": CONTENT, "content": markdown,
            "isFull": true, "isFinalize": priority == Priority::Normal, "isError": false,
        });
        self.shared.api.call_with((Method::STREAM_CARD, priority), &request).await.map(drop)
    }
}
