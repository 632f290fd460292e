//! `!schedules` and its buttons. It sends a person their schedules and watches in private, and an
//! owner of the room also the others' there. It checks the right to change one, and updates the list.

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, PersonId, Place, RoomKind};

use super::{
    Schedule,
    listing::Listed,
    manage::{self, Change},
    storage,
};
use crate::{
    domain::{ScheduleId, random_code},
    engine::commands::{Action, ActionRequest, ActionResult, CommandContext},
    store::{Outgoing, Tx, audience, outbox},
};

/// How the id of a list starts that has other people's schedules in one room.
const ROOM_LIST: &str = "room-";

pub struct ScheduleCommand {
    /// Any word that names no [`Change`] lists the schedules, and `codes` their codes.
    verb: String,
    id: ScheduleId,
    /// The list that the button is on. None for a typed command.
    list: Option<String>,
    own: Vec<Listed>,
    /// The others' in the room that the command is about, if the person owns it.
    of_room: Vec<Listed>,
}

impl ScheduleCommand {
    pub fn of(verb: &str, id: &str, list: Option<&str>) -> Self {
        let id = ScheduleId::new(id.trim_matches('`').to_ascii_lowercase());
        Self {
            verb: verb.to_ascii_lowercase(),
            id,
            list: list.map(Into::into),
            own: Vec::new(),
            of_room: Vec::new(),
        }
    }

    fn change(&self, by: &PersonId) -> Option<Change> {
        match self.verb.as_str() {
            _ if self.id.as_str().is_empty() => None,
            "cancel" => Some(Change::Cancel),
            "pause" => Some(Change::Pause),
            "resume" => Some(Change::Resume),
            "take" => Some(Change::TakeOver(by.clone())),
            _ => None,
        }
    }

    async fn send_lists(
        &self,
        tx: &mut Tx<'_>,
        person: &PersonId,
        place: &Place,
    ) -> anyhow::Result<ActionResult> {
        if self.own.is_empty() && self.of_room.is_empty() {
            return Ok(ActionResult::Notice(t!("schedules.none").into()));
        }
        if self.verb == "codes" {
            let all = self.own.iter().chain(&self.of_room).map(|it| &it.schedule);
            let lines = all.map(|it| format!("- `{}` {}", it.id, it.quoted_task()));
            return Ok(ActionResult::Notice(Vec::from_iter(lines).join("\n")));
        }
        for list in [random_code(10), format!("{ROOM_LIST}{}", random_code(10))] {
            for (page, card) in self.cards(&list).into_iter().enumerate() {
                let card = Outgoing::new(Destination::private(person, place), card);
                outbox::post(tx, person, place, &card.in_slot(slot(&list, page))).await?;
            }
        }
        Ok((place.kind != RoomKind::Direct).then(|| t!("schedules.by_dm").into_owned()).into())
    }

    fn cards(&self, list: &str) -> Vec<Content> {
        match list.starts_with(ROOM_LIST) {
            true => Listed::cards(&self.of_room, &t!("schedules.room_title"), list),
            false => Listed::cards(&self.own, &t!("schedules.title"), list),
        }
    }

    /// Updates a list's cards. The client names the list, so only this person's cards are touched.
    async fn redraw(
        mut self,
        tx: &mut Tx<'_>,
        person: &PersonId,
        place: &Place,
    ) -> anyhow::Result<()> {
        let Some(list) = self.list.take() else { return Ok(()) };
        let now = storage::schedule(tx.on(), &self.id).await?;
        for entries in [&mut self.own, &mut self.of_room] {
            entries.retain_mut(|it| {
                let same_owner = now.clone().filter(|now| now.owner == it.schedule.owner);
                it.schedule.id != self.id || same_owner.map(|now| it.schedule = now).is_some()
            });
        }
        let mut cards = self.cards(&list).into_iter();
        for slot in (0..).map(|page| slot(&list, page)) {
            let Some(to) = outbox::destination_of(tx, person, &slot).await? else { break };
            let card = Outgoing::new(to, cards.next().unwrap_or(Content::Nothing));
            outbox::post(tx, person, place, &card.in_slot(slot)).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Action for ScheduleCommand {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        let ActionRequest { store, directories, by, place, .. } = *request;
        let accounts = audience::accounts(store.on(), &by.id).await?;
        let own = storage::schedules_of(&mut store.begin().await?, &by.id).await?;
        self.own = Listed::all(own, directories, &accounts).await;

        let target = storage::schedule(store.on(), &self.id).await?.map(|it| it.place);
        let room = target.as_ref().unwrap_or(place);
        let mut others = storage::schedules_in(store.on(), &room.room()).await?;
        others.retain(|it: &Schedule| it.is_of_room() && !accounts.contains(&it.owner));
        if !others.is_empty() && request.is_owner_of(room).await? {
            self.of_room = Listed::all(others, directories, &accounts).await;
        }
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        let Some(change) = self.change(&by.id) else {
            return self.send_lists(tx, &by.id, place).await;
        };
        let listed = self.own.iter().chain(&self.of_room).find(|it| it.schedule.id == self.id);
        let stored = storage::lock_schedule(tx, &self.id).await?;
        let reply = match stored
            .filter(|it| listed.is_some_and(|listed| listed.schedule.owner == it.owner))
        {
            Some(schedule) => {
                manage::change(tx, &schedule, &change, Some(by)).await?.unwrap_or_else(|why| why)
            }
            None => t!("schedules.unknown").into(),
        };
        self.redraw(tx, &by.id, place).await?;
        Ok(ActionResult::Notice(reply))
    }
}

fn slot(list: &str, page: usize) -> String {
    format!("schedules/{list}/{page}")
}
