//! Acts on a button or a form at once. Only the consequences are queued.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Click, Content, Destination, Standing};

use super::{
    Door, look_up,
    presses::{Press, Reaction},
};
use crate::{
    session::{RunId, SessionId},
    store::Outgoing,
};

pub fn stop_button(session: SessionId, run: &RunId) -> Button {
    let value = format!("stop:{}:{run}", session.0);
    Button {
        label: t!("button.stop").into(),
        value,
        style: ButtonStyle::Danger,
        typed: "!stop".into(),
    }
}

impl Door {
    /// `values` are those of a submitted form. A word for the clicker is also posted, if it `tells`.
    pub async fn take_click(
        &self,
        click: &Click,
        mut values: Option<Vec<String>>,
        tells: bool,
    ) -> anyhow::Result<Reaction> {
        values.iter_mut().flatten().for_each(|value| self.scrub(value));
        // No platform delivers a click again, so a hiccup must not lose it.
        let profile = look_up(&*self.adapter, &click.clicker, Duration::from_secs(25)).await?;
        let (clicker, mut tx) = (&profile.person, self.store.begin().await?);
        // Only this process knows when the click has been answered, before which its card must not change.
        tx.keep_mail();
        let is_first = tx.note_click(&click.clicker, click.id.as_str()).await?;
        let admitted =
            self.access.admit(&profile, &click.place).map_err(|refusal| refusal.notice());
        let response = match (admitted, Press::of(&click.value, values)) {
            _ if profile.standing == Standing::Bot => return Ok(Reaction::None),
            (Err(why), _) => Reaction::Word(why),
            (_, None) => Reaction::Word(t!("click.unknown").into()),
            (_, Some(press)) => self.act(&mut tx, press, (clicker, &click.place), true).await?,
        };
        if let (Reaction::Word(word), true) = (&response, tells) {
            let to = Destination::Aside(click.place.clone(), click.clicker.clone());
            tx.post(
                &click.clicker,
                &click.place,
                &Outgoing::new(to, Content::Notice(word.clone())),
            )
            .await?;
        }
        // A twin changes nothing, but may be the one whose form the platform takes.
        if is_first {
            tx.commit().await?
        } else {
            tx.undo().await?
        }
        Ok(response)
    }
}
