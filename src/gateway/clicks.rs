//! Acts on a button or a form at once. Only the consequences are queued.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Click, Content, Destination, Form, Standing};

use super::{Door, look_up, skills::SkillOrder};
use crate::{
    approvals::{self, ApprovalId, Ballot, Edit, Vote},
    schedules::{self, ScheduleOrder},
    session::{Input, RunId, SessionId},
    store::{Outgoing, Tx},
    subagents::{self, FanOutId, Move, Steering},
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

/// What a button or a form asks for.
enum Press {
    Decide(ApprovalId, Vote),
    Skill(SkillOrder),
    Steer(Steering),
    Stop(SessionId, RunId),
    Schedules(ScheduleOrder),
}

impl Press {
    /// The value comes from the client, and may be anything.
    fn of(value: &str, form: Option<Vec<String>>) -> Option<Self> {
        let decide = |id: &str, vote| Self::Decide(ApprovalId::new(id), vote);
        Some(match (&value.split(':').collect::<Vec<_>>()[..], form) {
            ([id], Some(values)) => decide(id, Vote::Form(values)),
            (["decide", id, choice], None) => decide(id, Vote::Button((*choice).into())),
            (["edit", id], Some(values)) => decide(id, Vote::Edit(Edit::Form(values))),
            (["edit", id, argument], values) => {
                decide(id, Vote::Edit(Edit::of(argument, values.map(|it| it.concat()))))
            }
            (["skill", verb, id], None) => Self::Skill(SkillOrder::pressed(verb, id)?),
            (["schedules", verb, id, list], None) => {
                Self::Schedules(ScheduleOrder::of(verb, id, Some(list)))
            }
            (["stop", session, run], None) => {
                Self::Stop(SessionId(session.parse().ok()?), RunId::new(*run))
            }
            ([chosen, fan_out, number, round], None) => Self::Steer(Steering {
                chosen: Move::named(chosen)?,
                fan_out: FanOutId::new(*fan_out),
                number: number.parse().ok()?,
                round: Some(round.parse().ok()?),
            }),
            _ => return None,
        })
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
        let is_first = tx.note_click(&click.clicker, click.id.as_str()).await?;
        let admitted =
            self.access.admit(&profile, &click.place).map_err(|refusal| refusal.notice());
        let outcome = match (admitted, Press::of(&click.value, values)) {
            _ if profile.standing == Standing::Bot => return Ok(None),
            (Err(why), _) => Err(why),
            (_, None) => Err(t!("click.unknown").into()),
            (_, Some(Press::Decide(id, vote))) => {
                let opens_forms = self.adapter.abilities().forms;
                let ballot = Ballot { vote, by: clicker, place: &click.place, opens_forms };
                approvals::decide(&mut tx, &id, ballot).await?
            }
            (_, Some(Press::Skill(order))) => {
                self.tend_skill(&mut tx, &order, clicker, &click.place).await?.map_or(Ok(None), Err)
            }
            (_, Some(Press::Steer(steering))) => {
                let by = (clicker, self.admins.contains(&clicker.id));
                subagents::steer(&mut tx, &steering, by, &click.place).await?.map(|()| None)
            }
            (_, Some(Press::Schedules(order))) => {
                let word = schedules::obey(&mut tx, order, &clicker.id, &click.place).await?;
                word.map_or(Ok(None), Err)
            }
            (_, Some(Press::Stop(session, run))) => {
                self.stop(&mut tx, click, session, &run).await?.map(|()| None)
            }
        };
        // A twin changes nothing, but may be the one whose form the platform takes.
        if !is_first {
            return Ok(outcome.unwrap_or_default());
        }
        if let Err(why) = &outcome {
            let to = Destination::Aside(click.place.clone(), click.clicker.clone());
            tx.post(&click.clicker, &click.place, &Outgoing::new(to, Content::Notice(why.clone())))
                .await?;
        }
        tx.commit().await?;
        Ok(outcome.unwrap_or_default())
    }

    async fn stop(
        &self,
        tx: &mut Tx<'_>,
        click: &Click,
        session: SessionId,
        run: &RunId,
    ) -> anyhow::Result<Result<(), String>> {
        let running = tx.session_running(session, run).await?;
        let Some(session) = running else { return Ok(Err(t!("click.run_over").into())) };
        if click.clicker != session.owner && !self.admins.contains(&click.clicker) {
            return Ok(Err(t!("click.not_your_run").into()));
        }
        tx.enqueue_once(&session, &format!("stop/{run}"), &Input::Stop).await.map(Ok)
    }
}
