//! An answer that is still being written, on DingTalk's streaming card.

use std::time::Duration;

use serde_json::json;
use tracing::{debug, warn};

use super::{
    Sending, addressable,
    card_api::{as_one_field, field_parts},
};
use crate::{
    api::{Fault, Method, Need},
    handle::{Editable, Handle},
    ids::{Chat, Track},
};

/// The AI card that DingTalk's SDK uses, its variable, and the states that it goes through.
const TEMPLATE: &str = "382e4302-551d-4880-bf29-a30acfab2e71.schema";
const CONTENT: &str = "msgContent";
const PROCESSING: &str = "1";
const TYPING: &str = "2";
const FINISHED: &str = "3";
/// A refused draft still counts against the quota.
const AFTER_DENIAL: Duration = Duration::from_secs(10 * 60);

impl Sending<'_> {
    pub(super) async fn draft(&self, mut handle: Handle, text: &str) -> Handle {
        let is_reachable = !matches!(&self.chat, Chat::Direct(user) if addressable(user).is_err());
        // A card holds little, so a long draft shows its end.
        let Some(end) = field_parts(text).pop().filter(|_| is_reachable) else { return handle };
        match self.show_draft(&mut handle, &end.markup).await {
            Err(fault) if fault.is_lasting() => {
                warn!("Answers on DingTalk are not streamed for ten minutes: {fault}");
                self.shared.api.pace.hold_drafts(AFTER_DENIAL);
            }
            Err(fault) => debug!("A draft was skipped: {fault}"),
            Ok(()) => {}
        }
        handle
    }

    async fn show_draft(&self, handle: &mut Handle, markdown: &str) -> Result<(), Fault> {
        if handle.editable.is_none() {
            let order = json!({"order": [CONTENT]}).to_string();
            let variables = json!({"flowStatus": PROCESSING, "sys_full_json_obj": order});
            let made = self.create_card(Need::Spare, TEMPLATE, variables, None).await;
            // A card that may exist has to be finished, or it would seem to work for ever.
            if matches!(made, Ok(_) | Err(Fault::Unanswered(_))) {
                let track = self.track.clone();
                handle.editable = Some(Editable::Draft { track, is_typing: false });
            }
            handle.carrier = made?;
        }
        let Some(Editable::Draft { track, is_typing }) = &mut handle.editable else {
            return Ok(());
        };
        if *is_typing {
            return self.stream(Need::Spare, track, markdown).await;
        }
        self.update_card(Need::Spare, track, json!({"flowStatus": TYPING, CONTENT: markdown}))
            .await?;
        *is_typing = true;
        Ok(())
    }

    /// Returns false if the text has to go out as a message.
    pub(super) async fn finish_draft(&self, track: &Track, text: &str) -> Result<bool, Fault> {
        let Some(markdown) = as_one_field(text) else { return Ok(false) };
        if let Err(fault) = self.stream(Need::Firm, track, &markdown).await
            && !fault.is_lasting()
        {
            return Err(fault);
        }
        let variables = json!({"flowStatus": FINISHED, CONTENT: markdown});
        match self.update_card(Need::Firm, track, variables).await {
            Err(fault) if fault.is_lasting() => Ok(false),
            updated => updated.map(|()| true),
        }
    }

    /// Only the last version is one that must get through.
    async fn stream(&self, need: Need, track: &Track, markdown: &str) -> Result<(), Fault> {
        let request = json!({
            "outTrackId": track, "guid": self.key, "key": CONTENT, "content": markdown,
            "isFull": true, "isFinalize": need == Need::Firm, "isError": false,
        });
        self.shared.api.call_as(need, Method::StreamCard, &request).await.map(drop)
    }
}
