//! Acts on a button or a form at once. Only the consequences are queued.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Click, Content, Destination, Form, Standing};

use super::{Door, look_up};
use crate::{
    approvals::{self, ApprovalId, Vote},
    session::{Input, RunId, SessionId},
    store::{Outgoing, Tx},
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
    /// `values` are those of a submitted form. Returns the form to open, if that is what was asked.
    pub(super) async fn press(
        &self,
        click: &Click,
        values: Option<Vec<String>>,
    ) -> anyhow::Result<Option<Form>> {
        // No platform delivers a click again, so a hiccup must not lose it.
        let profile = look_up(&*self.adapter, &click.clicker.user, Duration::from_secs(25)).await?;
        let (clicker, mut tx) = (&profile.person, self.store.begin().await?);
        let admitted =
            self.access.admit(&profile, &click.place).map_err(|refusal| refusal.notice());
        let outcome = match (admitted, values, &click.value.split(':').collect::<Vec<_>>()[..]) {
            _ if profile.standing == Standing::Bot => return Ok(None),
            (Err(why), ..) => Err(why),
            (_, Some(values), [id]) => {
                approvals::decide(&mut tx, &ApprovalId::new(*id), Vote::Form(values), clicker)
                    .await?
            }
            (_, None, ["decide", id, choice]) => {
                approvals::decide(
                    &mut tx,
                    &ApprovalId::new(*id),
                    Vote::Button((*choice).into()),
                    clicker,
                )
                .await?
            }
            (_, None, ["stop", session, run]) => {
                self.stop(&mut tx, click, session, &RunId::new(*run)).await?.map(|()| None)
            }
            _ => Err(t!("click.unknown").into()),
        };
        if let Err(why) = &outcome {
            let to = Destination::Aside(click.place.clone(), click.clicker.clone());
            let once = format!("click/{}/{}", click.clicker, click.id);
            let notice = Outgoing::new(to, Content::Notice(why.clone())).once(once);
            tx.post(&click.clicker, &click.place, &notice).await?;
        }
        tx.commit().await?;
        Ok(outcome.unwrap_or_default())
    }

    async fn stop(
        &self,
        tx: &mut Tx<'_>,
        click: &Click,
        session: &str,
        run: &RunId,
    ) -> anyhow::Result<Result<(), String>> {
        let running = match session.parse() {
            Ok(id) => tx.session_running(SessionId(id), run).await?,
            Err(_) => None,
        };
        let Some(session) = running else { return Ok(Err(t!("click.run_over").into())) };
        if click.clicker != session.owner && !self.admins.contains(&click.clicker) {
            return Ok(Err(t!("click.not_your_run").into()));
        }
        tx.enqueue_once(&session, &format!("stop/{run}"), &Input::Stop).await.map(Ok)
    }
}
