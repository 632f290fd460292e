//! Makes and changes card instances, whatever their template.

use serde_json::{Value, json};
use teamhand_protocol::{
    Cause,
    markdown::{Dialect, Limit, Part, render_unlinked},
};

use super::{Sending, Underway, addressable};
use crate::{
    api::{Fault, Method, Need},
    ids::{Chat, Track},
};

/// The most bytes in one variable of a card.
pub const FIELD: usize = 1_000;

pub fn field_parts(markdown: &str) -> Vec<Part> {
    render_unlinked(markdown, Dialect::DingTalkCard, Limit::Bytes(FIELD))
}

pub fn as_one_field(markdown: &str) -> Option<String> {
    let [only] = <[Part; 1]>::try_from(field_parts(markdown)).ok()?;
    Some(only.markup)
}

impl Sending<'_> {
    /// Gives its carrier, unless an earlier attempt made it.
    pub(super) async fn create_card(
        &self,
        need: Need,
        template: &str,
        variables: Value,
        only_for: Option<&str>,
    ) -> Result<String, Fault> {
        let (api, underway) = (&self.shared.api, self.underway());
        let undelivered = || Fault::Impossible(Cause::Other, "the card was not delivered");
        if underway.card_undelivered {
            return Err(undelivered());
        }
        let mut request = json!({
            "cardTemplateId": template, "outTrackId": self.track, "callbackType": "STREAM",
            "cardData": {"cardParamMap": variables}, "userIdType": 1,
        });
        // A forwarded card would take its buttons to another chat.
        let space = json!({"supportForward": false});
        match &self.chat {
            Chat::Group(channel) => {
                request["openSpaceId"] = format!("dtv1.card//IM_GROUP.{channel}").into();
                request["imGroupOpenSpaceModel"] = space;
                request["imGroupOpenDeliverModel"] = json!({"robotCode": api.robot_code()});
                if let Some(staff_id) = only_for {
                    request["imGroupOpenDeliverModel"]["recipients"] = json!([staff_id]);
                }
            }
            Chat::Direct(user) => {
                request["openSpaceId"] =
                    format!("dtv1.card//IM_ROBOT.{}", addressable(user)?).into();
                request["imRobotOpenSpaceModel"] = space;
                request["imRobotOpenDeliverModel"] = json!({"spaceType": "IM_ROBOT"});
            }
        }
        let answer = match api.call_as(need, Method::CreateCard, &request).await {
            Err(Fault::Refused(code)) if code == "param.cardAlreadyExist" => {
                return Ok(String::new());
            }
            answer => answer?,
        };
        let delivered = &answer["result"]["deliverResults"][0];
        if delivered["success"] != true {
            self.checkpoint.update(|it: &mut Underway| it.card_undelivered = true);
            return Err(undelivered());
        }
        Ok(delivered["carrierId"].as_str().unwrap_or_default().to_owned())
    }

    pub(super) async fn update_card(
        &self,
        need: Need,
        track: &Track,
        variables: Value,
    ) -> Result<(), Fault> {
        let request = json!({
            "outTrackId": track, "cardData": {"cardParamMap": variables},
            "cardUpdateOptions": {"updateCardDataByKey": true},
        });
        let answer = self.shared.api.call_as(need, Method::UpdateCard, &request).await?;
        match answer["success"] == false {
            true => Err(Fault::Impossible(Cause::Other, "the card was not updated")),
            false => Ok(()),
        }
    }
}
