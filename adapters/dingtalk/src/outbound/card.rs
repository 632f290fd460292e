//! Cards with buttons, and the plain message that stands in for one that DingTalk refuses.

use serde_json::{Value, json};
use teamhand_protocol::{Button, ButtonStyle, Card, Platform};
use tracing::{debug, warn};

use super::{
    Sending,
    card_api::{FIELD, as_one_field},
    card_text::Sheet,
};
use crate::{
    api::{Fault, Need},
    handle::{Editable, Handle},
    ids::{self, Chat, Track},
};

/// The template with Markdown and buttons that DingTalk's SDK uses. Every app can.
const SHARED_TEMPLATE: &str = "1366a1eb-bc54-4859-ac88-517c56a9acb1.schema";

impl Sending<'_> {
    /// Updates the card `shown`, or makes one. `told` is what earlier versions said in plain messages.
    pub(super) async fn card(
        &self,
        card: &Card,
        mut shown: Option<Track>,
        mut told: Vec<u64>,
        mut carrier: String,
    ) -> Result<Handle, Fault> {
        // A live list changes often, and every message about it would cost quota.
        let is_live = card.has_row_buttons();
        if is_live && shown.is_none() && !told.is_empty() {
            return Ok(Handle { carrier, editable: Some(Editable::Card { track: None, told }) });
        }
        let card = &card.with_buttons_last();
        let (sheet, buttons) = (Sheet::new(card), buttons(&card.buttons));
        let face = if is_live { sheet.abridged(buttons.len()) } else { sheet.face(&told) };
        if face.hides_news {
            self.say(&sheet.message(&[])).await?;
            told = sheet.fingerprints();
        }

        let variables = self.variables(&card.title, &face.markdown, buttons);
        let outcome = match &shown {
            Some(track) => {
                self.shared.callbacks.answered(track).await;
                self.update_card(Need::Firm, track, variables).await
            }
            None => {
                let mut made = self.create_card(Need::Firm, self.template(), variables, None).await;
                if made.as_ref().is_ok_and(String::is_empty) && card.is_request() {
                    made = self.confirm_delivery(card).await.and(made);
                }
                made.map(|made| (carrier, shown) = (made, Some(self.track.clone())))
            }
        };
        match outcome {
            Err(fault) if fault.is_lasting() && is_live && !told.is_empty() => {
                warn!("A DingTalk card is not brought up to date: {fault}");
            }
            Err(fault) if fault.is_lasting() => {
                warn!("A DingTalk card goes out as a plain message: {fault}");
                let said = self.say(&sheet.message(&told)).await?;
                told = sheet.fingerprints();
                if shown.is_none() {
                    carrier = said;
                }
            }
            outcome => outcome?,
        }
        Ok(Handle { carrier, editable: Some(Editable::Card { track: shown, told }) })
    }

    /// DingTalk says that an earlier attempt made the card, but not whether the group took it. So the
    /// owner alone is shown its commands there, which fails if the group takes no cards.
    async fn confirm_delivery(&self, card: &Card) -> Result<(), Fault> {
        let is_ours = self.owner.platform == Platform::DingTalk;
        let staff_id = ids::staff_id(&self.owner.user).filter(|_| is_ours);
        let (Chat::Group(_), Some(staff_id)) = (&self.chat, staff_id) else { return Ok(()) };
        let commands = Vec::from_iter(card.buttons.iter().map(|it| format!("`{}`", it.typed)));
        let markdown = as_one_field(&commands.join(" ")).unwrap_or_default();
        let notice = Sending { chat: self.chat.clone(), track: self.track.another(), ..*self };
        let variables = self.variables(&card.title, &markdown, Vec::new());
        notice.create_card(Need::Firm, self.template(), variables, Some(staff_id)).await.map(drop)
    }

    /// Shows a notice to one member of the group. None if it cannot be done this way.
    pub(super) async fn whisper(
        &self,
        staff_id: &str,
        text: &str,
    ) -> Result<Option<String>, Fault> {
        let Some(markdown) = as_one_field(text) else { return Ok(None) };
        let variables = self.variables("", &markdown, Vec::new());
        match self.create_card(Need::Firm, self.template(), variables, Some(staff_id)).await {
            Err(fault) if fault.is_lasting() => {
                debug!("A private notice goes out as a DingTalk DM: {fault}");
                Ok(None)
            }
            made => made.map(Some),
        }
    }

    fn template(&self) -> &str {
        self.shared.card_template.as_deref().unwrap_or(SHARED_TEMPLATE)
    }

    fn variables(&self, title: &str, markdown: &str, buttons: Vec<Value>) -> Value {
        let title = &title[..title.floor_char_boundary(FIELD)];
        let mut variables = json!({"title": title, "markdown": markdown});
        let (name, buttons) = match self.shared.card_template {
            Some(_) => ("buttons", json!(buttons)),
            None => ("sys_full_json_obj", json!({"msgButtons": buttons})),
        };
        variables[name] = buttons.to_string().into();
        variables
    }
}

/// As many as fit in a variable, in their order. The rest can still be typed.
fn buttons(buttons: &[Button]) -> Vec<Value> {
    let described = buttons.iter().map(|button| {
        let color = match button.style {
            ButtonStyle::Primary => "blue",
            ButtonStyle::Danger => "red",
            ButtonStyle::Plain => "gray",
        };
        json!({"text": button.label, "color": color, "id": button.value, "request": true})
    });
    let mut size = r#"{"msgButtons":[]}"#.len();
    let fits = |button: &Value| {
        size += button.to_string().len() + ",".len();
        size <= FIELD
    };
    described.take_while(fits).collect()
}
