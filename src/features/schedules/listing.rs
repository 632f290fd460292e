//! Shows schedules and watches as rows and cards, with the names of their rooms and owners.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, PersonId, RoomKind, Row};
use teamhand_text::one_line;

use super::{Schedule, storage};
use crate::{
    domain::{ButtonValue, Member},
    engine::{commands::ActionRequest, directory::Directories},
    store::audience,
};

pub const MAX_LISTED_TASK_CHARS: usize = 200;
const MAX_CARD_ROWS: usize = 8;

/// A schedule with the names to show.
pub struct Listed {
    pub schedule: Schedule,
    /// None for a DM.
    room: Option<String>,
    /// None for the reader's own.
    owner: Option<String>,
}

impl Listed {
    /// `own` are the reader's accounts.
    pub async fn all(
        schedules: Vec<Schedule>,
        directories: Directories<'_>,
        own: &[PersonId],
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for schedule in schedules {
            let (mut room, mut owner) = (None, None);
            if schedule.place.kind != RoomKind::Direct {
                room = Some(directories.room_name(&schedule.place).await);
            }
            if !own.contains(&schedule.owner) {
                owner = Some(directories.name_of(&Member::Person(schedule.owner.clone())).await);
            }
            all.push(Self { schedule, room, owner });
        }
        all
    }

    /// Its next time, rule, room and owner.
    pub fn details(&self) -> String {
        let names = self.room.iter().chain(&self.owner).cloned();
        self.schedule.facts().into_iter().chain(names).join(" · ")
    }

    /// Its card on a page, which has its own way to `show_time`.
    pub fn card(&self, show_time: impl Fn(Timestamp) -> String) -> Card {
        let names = self.room.iter().chain(&self.owner).cloned();
        let details = self.schedule.facts_with(show_time).into_iter().chain(names).join(" · ");
        let mut rows = vec![Row::text(self.schedule.shown_task()), Row::text(details)];
        rows.extend(
            self.schedule
                .watch
                .as_ref()
                .map(|watch| Row::text(super::words::limits_in_words(watch))),
        );
        Card { title: String::new(), rows, buttons: self.buttons("") }
    }

    /// The cards of a list in chat, whose buttons name it as `list`.
    pub fn cards(all: &[Self], title: &str, list: &str) -> Vec<Content> {
        let rows = |(number, it): (usize, &Self)| {
            let task = one_line(&it.schedule.shown_task(), MAX_LISTED_TASK_CHARS);
            [
                Row::text(format!("{number}. {}\n{task}", it.details())),
                Row::Buttons(it.buttons(list)),
            ]
        };
        let card = |page: &[Self]| Card {
            title: title.into(),
            rows: (1..).zip(page).flat_map(rows).collect(),
            buttons: Vec::new(),
        };
        all.chunks(MAX_CARD_ROWS).map(card).map(Content::Card).collect()
    }

    fn buttons(&self, list: &str) -> Vec<Button> {
        let (schedule, id) = (&self.schedule, &self.schedule.id);
        let button = |verb: &str| Button {
            label: t!(format!("button.{verb}")).into(),
            value: ButtonValue::Schedule { verb: verb.into(), id: id.clone(), list: list.into() }
                .to_string(),
            style: ButtonStyle::Plain,
            typed: format!("!schedules {verb} {id}"),
        };
        let switch = (!schedule.is_one_off()).then_some(if schedule.is_paused() {
            "resume"
        } else {
            "pause"
        });
        ["cancel"]
            .into_iter()
            .chain(switch)
            .chain(self.owner.as_ref().map(|_| "take"))
            .map(button)
            .collect()
    }
}

/// The person's own schedules and those of the rooms that they own, for a page that only they see.
pub async fn visible_to(request: &ActionRequest<'_>) -> anyhow::Result<Vec<Listed>> {
    let own = audience::accounts(request.store.on(), &request.by.id).await?;
    let (mut visible, mut owns) = (Vec::new(), HashMap::new());
    for schedule in storage::all_schedules(request.store).await? {
        let room = schedule.place.room();
        if schedule.is_of_room() && !owns.contains_key(&room) {
            owns.insert(room.clone(), request.is_owner_of(&schedule.place).await?);
        }
        if own.contains(&schedule.owner) || owns.get(&room) == Some(&true) {
            visible.push(schedule);
        }
    }
    Ok(Listed::all(visible, request.directories, &own).await)
}
