//! Parses DingTalk's callback for a click on a card's button into who clicked what, and where.

use serde::Deserialize;
use serde_json::Value;
use teamhand_protocol::{ChannelId, Click, MessageId};

use super::{non_empty, number, parse_nested_json};
use crate::ids::{self, Chat, TrackId};

const BY_STAFF_ID: i64 = 1;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Callback {
    pub out_track_id: TrackId,
    user_id: Option<String>,
    #[serde(default)]
    user_id_type: Value,
    corp_id: Option<String>,
    space_id: Option<String>,
    #[serde(default)]
    content: Value,
}

impl Callback {
    /// Returns None if the callback lacks a button, a person or a chat. The person counts as staff
    /// only if the card's id shows that their organisation (corp) is ours.
    pub fn click(self, id: &str, own_corp: Option<&str>) -> Option<Click> {
        let content = parse_nested_json(self.content);
        let pressed = &content["cardPrivateData"];
        // A template of the operator's own names its buttons in a parameter.
        let value =
            non_empty(&pressed["params"]["action"]).or(non_empty(&pressed["actionIds"][0]))?;

        let (user, corp) = (self.user_id?, self.corp_id.unwrap_or_default());
        let is_staff = number(&self.user_id_type).is_none_or(|kind| kind == BY_STAFF_ID)
            && self.out_track_id.allows_staff_of(&corp, own_corp);
        let user = ids::user(is_staff.then_some(&user), &user)?;
        let chat = match self.out_track_id.is_in_group() {
            true => Chat::Group(ChannelId::new(self.space_id?)),
            false => Chat::Direct(user.clone()),
        };
        let (place, clicker) = (chat.place(&corp), ids::person(user));
        Some(Click { id: MessageId::new(id), place, clicker, value: value.to_owned() })
    }
}
