//! Plain messages: through the chat's webhook while it lasts, and otherwise through the robot API.

use std::sync::Weak;

use serde_json::{Value, json};
use teamhand_protocol::{
    Cause,
    markdown::{Dialect, Layout, Limit, Part, render_unlinked},
};

use super::{Sending, Underway, addressable};
use crate::{
    api::{A_WHILE, Fault, Method},
    ids::{self, Chat},
};

/// The robot API takes 15,000 bytes of JSON, title included, and a webhook more.
pub const MOST_JSON_BYTES: usize = 14_500;
/// A file has to be zipped, so prose is posted as text up to a length that few answers reach.
pub const LAYOUT: Layout =
    Layout { dialect: Dialect::DingTalk, limit: Limit::Bytes(PART_BYTES), max_messages: 8 };
const PART_BYTES: usize = 12_000;
const TITLE_CHARACTERS: usize = 40;
const WEBHOOK_EXPIRED: &str = "300001";

/// JSON makes most text a little longer, quotes twice as long, and control characters six times.
pub fn parts(markdown: &str) -> Vec<Part> {
    let within = |bytes| render_unlinked(markdown, Dialect::DingTalk, Limit::Bytes(bytes));
    let fit =
        |parts: &Vec<Part>| parts.iter().all(|part| json_len(&part.markup) <= MOST_JSON_BYTES);
    [PART_BYTES, 7_000].into_iter().map(within).find(fit).unwrap_or_else(|| within(2_400))
}

pub fn json_len(text: &str) -> usize {
    json!(text).to_string().len()
}

impl Sending<'_> {
    /// Gives the first part's `processQueryKey`, if it has one.
    pub(super) async fn say(&self, parts: &[Part]) -> Result<String, Fault> {
        for part in parts.iter().skip(self.underway().parts) {
            let markdown = json!({"title": preview(&part.plain), "text": part.markup});
            let post = async {
                match self.reply(&markdown).await? {
                    true => Ok(String::new()),
                    false => self.robot("sampleMarkdown", &markdown).await,
                }
            };
            let carrier = self.post_at_most_twice(post).await?;
            self.checkpoint.update(|underway: &mut Underway| {
                underway.parts += 1;
                if underway.carrier.is_empty() {
                    underway.carrier = carrier;
                }
            });
        }
        Ok(self.underway().carrier)
    }

    /// Makes a post that gives a `processQueryKey`. The one repeat of a post in doubt is kept back
    /// until DingTalk answers again, so that an outage does not use it up.
    pub(super) async fn post_at_most_twice(
        &self,
        post: impl Future<Output = Result<String, Fault>>,
    ) -> Result<String, Fault> {
        if self.checkpoint.unconfirmed() > 0 {
            self.shared.api.probe().await?;
        }
        let carrier = self.checkpoint.post_at_most_twice(post).await?;
        Ok(carrier.unwrap_or_default())
    }

    /// Returns false if it is left to the robot API.
    async fn reply(&self, markdown: &Value) -> Result<bool, Fault> {
        let channel = self.chat.channel();
        let Some(webhook) = self.shared.webhooks.live(&channel) else { return Ok(false) };
        let is_only_way = matches!(&self.chat, Chat::Direct(user) if ids::staff_id(user).is_none());
        let gateway = self.shared.gateway.get().and_then(Weak::upgrade);
        if !webhook.take_turn(&channel, gateway).await {
            return if is_only_way { Err(Fault::Throttled(A_WHILE)) } else { Ok(false) };
        }
        let body = json!({"msgtype": "markdown", "markdown": markdown});
        match self.shared.api.call_webhook(&webhook.url, &body).await {
            Ok(_) => Ok(true),
            Err(Fault::Refused(code)) if code == WEBHOOK_EXPIRED => {
                self.shared.webhooks.retire(&channel, &webhook);
                Ok(false)
            }
            Err(fault) if is_only_way => Err(fault),
            Err(fault @ Fault::Throttled(_)) => Err(fault),
            Err(fault @ (Fault::Unanswered(_) | Fault::Unconfirmed(..))) => {
                // The next attempt goes the other way, in case only this one is down.
                self.shared.webhooks.retire(&channel, &webhook);
                Err(fault)
            }
            Err(_) => Ok(false),
        }
    }

    pub(super) async fn robot(&self, template: &str, fields: &Value) -> Result<String, Fault> {
        let api = &self.shared.api;
        let mut request = json!({
            "robotCode": api.robot_code(), "msgKey": template, "msgParam": fields.to_string(),
        });
        let method = match &self.chat {
            Chat::Group(channel) => {
                request["openConversationId"] = channel.as_str().into();
                Method::SendToGroup
            }
            Chat::Direct(user) => {
                request["userIds"] = json!([addressable(user)?]);
                Method::SendToPerson
            }
        };
        let answer = api.call(method, &request).await?;
        if answer["invalidStaffIdList"].get(0).is_some() {
            return Err(Fault::Impossible(
                Cause::NoAccount,
                "no such staff id, or the app is not visible to them",
            ));
        }
        if answer["flowControlledStaffIdList"].get(0).is_some() {
            return Err(Fault::Throttled(A_WHILE));
        }
        Ok(answer["processQueryKey"].as_str().unwrap_or_default().to_owned())
    }
}

/// What the list of chats shows. It is required.
fn preview(plain: &str) -> String {
    let line = plain.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("…");
    line.chars().take(TITLE_CHARACTERS).collect()
}
