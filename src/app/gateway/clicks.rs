//! Handles a button click or a form submission: checks access, runs its feature's action in one
//! transaction, and queues any notice for the clicker. A duplicate is rolled back.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Click, Content, Destination, Form, Freshness, Membership, Place, Profile};

use super::ChatGateway;
use crate::{
    domain::ButtonValue,
    engine::{
        access::look_up_profile,
        commands::{Action, ActionRequest, ActionResult, CommandContext},
    },
    store::{Outgoing, Tx, inbox, outbox},
};

impl ChatGateway {
    /// The action of the feature whose button or form this is.
    fn find_action(&self, value: &str, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let value = ButtonValue::parse(value)?;
        self.features.iter().find_map(|feature| feature.button(&value, form))
    }

    pub(super) fn command_context<'c, 's>(
        &self,
        tx: &'c mut Tx<'s>,
        ActionRequest { by, place, is_admin, .. }: ActionRequest<'c>,
        is_click: bool,
    ) -> CommandContext<'c, 's> {
        let capabilities = self.adapter.capabilities();
        CommandContext { tx, by, place, is_admin, capabilities, is_click }
    }

    /// The form that a click would open, if any. Its action is rolled back, so nothing changes.
    pub async fn form_of(
        &self,
        value: &str,
        profile: &Profile,
        place: &Place,
    ) -> anyhow::Result<Option<Form>> {
        let action = self.find_action(value, None);
        let (Some(mut action), Ok(())) = (action, self.access.admit(profile, place)) else {
            return Ok(None);
        };
        let request = self.request(&profile.person, place, Freshness::WithinAMinute).await;
        action.prepare(&request).await?;
        let mut tx = self.store.begin().await?;
        let result = action.run(self.command_context(&mut tx, request, true)).await?;
        tx.roll_back().await?;
        Ok(if let ActionResult::Form(form) = result { Some(form) } else { None })
    }

    /// Runs a click's action. `values` are those of a submitted form. With `posts_notice`, a notice
    /// for the clicker is posted as well as returned.
    pub async fn handle_click(
        &self,
        click: &Click,
        mut values: Option<Vec<String>>,
        posts_notice: bool,
    ) -> anyhow::Result<ActionResult> {
        values.iter_mut().flatten().for_each(|value| self.scrub(value));
        // Retries the lookup, since no platform delivers a click again after a brief failure.
        let profile =
            look_up_profile(&*self.adapter, &click.clicker, Duration::from_secs(25)).await?;
        let mut action = self.find_action(&click.value, values.as_deref());
        let (admitted, request) = (
            self.access.admit(&profile, &click.place),
            self.request(&profile.person, &click.place, Freshness::Now).await,
        );
        if let (Some(action), Ok(())) = (&mut action, admitted) {
            action.prepare(&request).await?;
        }
        let mut tx = self.store.begin().await?;
        // Keeps replies for this process to send: only it knows when the click has been
        // acknowledged, and its card must not change before that.
        tx.is_for_this_process = true;
        let is_first = inbox::record_click(&mut tx, &click.clicker, click.id.as_str()).await?;
        let response = match (admitted, action) {
            _ if profile.membership == Membership::Bot => return Ok(ActionResult::None),
            (Err(why), _) => ActionResult::Notice(why.notice()),
            (_, None) => ActionResult::Notice(t!("click.unknown").into()),
            (_, Some(action)) => action.run(self.command_context(&mut tx, request, true)).await?,
        };
        if let (ActionResult::Notice(notice), true) = (&response, posts_notice) {
            let to = Destination::Ephemeral(click.place.clone(), click.clicker.clone());
            let notice = Outgoing::new(to, Content::Notice(notice.clone()));
            outbox::post(&mut tx, &click.clicker, &click.place, &notice).await?;
        }
        // A duplicate changes nothing, but still gets a result: the platform may show its form.
        match is_first {
            true => tx.commit().await?,
            false => tx.roll_back().await?,
        }
        Ok(response)
    }
}
