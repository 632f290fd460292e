//! `!schedules` and its buttons: sends a person their schedules privately, cancels (deletes) or
//! resumes one, and updates the posted list.

use async_trait::async_trait;
use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, PersonId, Place, RoomKind, Row,
};
use teamhand_text::one_line;

use super::{Schedule, storage};
use crate::{
    domain::{ButtonValue, ScheduleId, random_code},
    engine::commands::{Action, ActionResult, CommandContext},
    store::{Outgoing, Tx, outbox},
    text::local_time,
};

const MAX_CARD_ROWS: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub enum ScheduleCommand {
    List,
    /// A button also names the list that it is on.
    Cancel(ScheduleId, Option<String>),
    Resume(ScheduleId, Option<String>),
}

impl ScheduleCommand {
    pub fn of(verb: &str, id: &str, list: Option<&str>) -> Self {
        let id = ScheduleId::new(id.trim_matches('`').to_ascii_lowercase());
        match verb.to_ascii_lowercase().as_str() {
            _ if id.as_str().is_empty() => Self::List,
            "cancel" => Self::Cancel(id, list.map(Into::into)),
            "resume" => Self::Resume(id, list.map(Into::into)),
            _ => Self::List,
        }
    }
}

/// Runs the command. Returns a private reply, if there is one.
async fn run_command(
    tx: &mut Tx<'_>,
    command: ScheduleCommand,
    person: &PersonId,
    place: &Place,
) -> anyhow::Result<Option<String>> {
    let schedules = storage::schedules_of(tx, person).await?;
    let own = |id: &ScheduleId| schedules.iter().find(|schedule| schedule.id == *id);
    let (reply, list) = match command {
        ScheduleCommand::List if schedules.is_empty() => {
            return Ok(Some(t!("schedules.none").into()));
        }
        ScheduleCommand::List => {
            let list = random_code(10);
            for (page, card) in cards(&schedules, &list).enumerate() {
                let card = Outgoing::new(Destination::private(person, place), card);
                outbox::post(tx, person, place, &card.in_slot(slot(&list, page))).await?;
            }
            return Ok((place.kind != RoomKind::Direct).then(|| t!("schedules.by_dm").into()));
        }
        ScheduleCommand::Cancel(id, list) if own(&id).is_some() => {
            storage::remove_schedule(tx, &id).await?;
            (t!("schedules.cancelled", id = id), list)
        }
        ScheduleCommand::Resume(id, list) if let Some(schedule) = own(&id) => {
            let next = schedule.due.or_else(|| schedule.next_after(Timestamp::now()));
            if schedule.due.is_none() {
                storage::reset_schedule(tx, &id, next).await?;
            }
            let next = next.map(|next| local_time(next, &schedule.zone)).unwrap_or_default();
            (t!("schedules.resumed", id = id, time = next), list)
        }
        ScheduleCommand::Cancel(_, list) | ScheduleCommand::Resume(_, list) => {
            (t!("schedules.unknown"), list)
        }
    };
    if let Some(list) = list {
        redraw(tx, &list, person, place).await?;
    }
    Ok(Some(reply.into()))
}

/// Updates a list's cards. Its name comes from the client, so only cards that were sent to this
/// person are touched.
async fn redraw(
    tx: &mut Tx<'_>,
    list: &str,
    person: &PersonId,
    place: &Place,
) -> anyhow::Result<()> {
    let schedules = storage::schedules_of(tx, person).await?;
    let mut cards = cards(&schedules, list);
    for slot in (0..).map(|page| slot(list, page)) {
        let Some(to) = outbox::destination_of(tx, person, &slot).await? else { break };
        let card = Outgoing::new(to, cards.next().unwrap_or(Content::Nothing));
        outbox::post(tx, person, place, &card.in_slot(slot)).await?;
    }
    Ok(())
}

fn slot(list: &str, page: usize) -> String {
    format!("schedules/{list}/{page}")
}

fn cards(schedules: &[Schedule], list: &str) -> impl Iterator<Item = Content> {
    schedules.chunks(MAX_CARD_ROWS).map(move |page| {
        let rows = (1..).zip(page).flat_map(|(number, it)| it.rows(number, list)).collect();
        Content::Card(Card { title: t!("schedules.title").into(), rows, buttons: Vec::new() })
    })
}

impl Schedule {
    pub fn card(&self) -> Card {
        let rows = vec![Row::text(&self.task), Row::text(self.details())];
        Card { title: String::new(), rows, buttons: self.buttons("") }
    }

    fn rows(&self, number: usize, list: &str) -> [Row; 2] {
        let text = format!("{number}. {}\n{}", self.details(), one_line(&self.task, 200));
        [Row::text(text), Row::Buttons(self.buttons(list))]
    }

    fn details(&self) -> String {
        let mut parts = vec![self.id.to_string()];
        parts.push(
            self.due.map_or(t!("schedules.is_paused").into(), |it| local_time(it, &self.zone)),
        );
        parts.extend(self.cron.clone());
        parts.extend((self.place.kind != RoomKind::Direct).then(|| self.place.room().to_string()));
        parts.join(" · ")
    }

    fn buttons(&self, list: &str) -> Vec<Button> {
        let id = &self.id;
        let button = |verb: &str| Button {
            label: t!(format!("button.{verb}")).into(),
            value: ButtonValue::Schedule { verb: verb.into(), id: id.clone(), list: list.into() }
                .to_string(),
            style: ButtonStyle::Plain,
            typed: format!("!schedules {verb} {id}"),
        };
        ["cancel"].into_iter().chain(self.due.is_none().then_some("resume")).map(button).collect()
    }
}

#[async_trait]
impl Action for ScheduleCommand {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        run_command(context.tx, *self, &context.by.id, context.place).await.map(Into::into)
    }
}
