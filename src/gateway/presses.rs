//! What is dealt with on the spot, whether it comes as a button, a form or a command.

use rust_i18n::t;
use teamhand_protocol::{Form, Person, Place};

use super::{Audience, Door, feedback::Feedback, linking, skills::SkillOrder};
use crate::{
    approvals::{self, ApprovalId, Ballot, Edit, Vote},
    memory::{self, Desk},
    schedules::{self, ScheduleOrder},
    session::{Input, RunId, SessionId},
    store::{Deed, Tx},
    subagents::{self, FanOutId, Move, Steering},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Press {
    Decide(ApprovalId, Vote),
    Pending,
    Usage,
    Console,
    Feedback(Feedback),
    Steer(Steering),
    Stop(SessionId, RunId),
    Memory(memory::Request),
    Link(linking::Step),
    Skill(SkillOrder),
    Schedules(ScheduleOrder),
}

pub enum Reaction {
    None,
    /// For the person alone.
    Word(String),
    Form(Form),
}

impl Press {
    /// The value comes from the client, and may be anything.
    pub(super) fn of(value: &str, form: Option<Vec<String>>) -> Option<Self> {
        let decide = |id: &str, vote| Self::Decide(ApprovalId::new(id), vote);
        Some(match (&value.split(':').collect::<Vec<_>>()[..], form) {
            ([id], Some(values)) => decide(id, Vote::Form(values)),
            (["decide", id, choice], None) => decide(id, Vote::Button((*choice).into())),
            (["edit", id], Some(values)) => decide(id, Vote::Edit(Edit::Form(values))),
            (["edit", id, argument], values) => {
                decide(id, Vote::Edit(Edit::of(argument, values.map(|it| it.concat()))))
            }
            (["memory", verb, code], None) => Self::Memory(memory::Request::pressed(verb, code)?),
            (["run", verb, run], None) => Self::Feedback(Feedback::pressed(verb, run)?),
            (["run", "share", run, shown], None) => Self::Feedback(Feedback::share(run, shown)),
            (["link", "unlink"], None) => Self::Link(linking::Step::Unlink),
            (["link", code, answer], None) => Self::Link(linking::Step::of(code, answer)),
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
    /// Only a click can open a form.
    pub(super) async fn act(
        &self,
        tx: &mut Tx<'_>,
        press: Press,
        (by, place): (&Person, &Place),
        is_click: bool,
    ) -> anyhow::Result<Reaction> {
        let (abilities, is_admin) = (self.adapter.abilities(), self.admins.contains(&by.id));
        let word = match press {
            Press::Decide(id, vote) => {
                let ballot = Ballot { vote, by, place, opens_forms: is_click && abilities.forms };
                match approvals::decide(tx, &id, ballot).await? {
                    Ok(Some(form)) => return Ok(Reaction::Form(form)),
                    decided => decided.err(),
                }
            }
            Press::Pending => Some(approvals::pending(tx, &by.id).await?),
            Press::Usage => Some(tx.account_of(&by.id).await?),
            Press::Console => self.send_console_link(tx, by, place).await?,
            Press::Feedback(feedback) => feedback.give(tx, &by.id, place).await?,
            Press::Steer(steering) => {
                subagents::steer(tx, &steering, (by, is_admin), place).await?.err()
            }
            Press::Stop(session, run) => stop_run(tx, session, &run, (by, is_admin)).await?,
            Press::Memory(request) => {
                let audience = &Audience::in_private(tx, &by.id, place).await?;
                Desk { tx, audience, by, place, whole_lists: abilities.whole_lists }
                    .serve(request)
                    .await?
            }
            Press::Link(step) => linking::link(tx, step, by, place).await?,
            Press::Skill(order) => self.tend_skill(tx, &order, by, place).await?,
            Press::Schedules(order) => schedules::obey(tx, order, &by.id, place).await?,
        };
        Ok(word.map_or(Reaction::None, Reaction::Word))
    }
}

/// Gives a word for the person alone, if there is one.
async fn stop_run(
    tx: &mut Tx<'_>,
    session: SessionId,
    run: &RunId,
    (by, is_admin): (&Person, bool),
) -> anyhow::Result<Option<String>> {
    let Some(session) = tx.session_running(session, run).await? else {
        return Ok(Some(t!("click.run_over").into()));
    };
    if session.owner != by.id {
        if !is_admin {
            return Ok(Some(t!("click.not_your_run").into()));
        }
        let (by, whose) = (Some(&by.id), Some(&session.owner));
        tx.audit_deed(Deed { act: "run_stopped", by, on: "runs", whose, run: Some(run) }).await?;
    }
    tx.enqueue_once(&session, &format!("stop/{run}"), &Input::Stop).await?;
    Ok(None)
}
