//! `!searchable [on|off]`: says whether a room is indexed, and lets its owner or an admin choose.

use std::sync::Arc;

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{Content, RoomKind};

use super::{SearchPolicy, registry};
use crate::{
    domain::SettingChanges,
    engine::{
        commands::{Action, ActionRequest, ActionResult, Command, CommandContext, Response},
        room_rules,
    },
    store::Wakeup,
};

pub fn command(policy: Arc<SearchPolicy>) -> Command {
    let command = Command::new("searchable", move |typed| {
        let wanted = match typed.arguments.to_lowercase().as_str() {
            "" => None,
            "on" => Some(true),
            "off" => Some(false),
            _ => return Response::Reply(Content::Failure(t!("room_search.usage").into())),
        };
        Response::act(Choose { policy: policy.clone(), wanted, is_owner: false })
    });
    command.in_help()
}

struct Choose {
    policy: Arc<SearchPolicy>,
    /// None only asks.
    wanted: Option<bool>,
    is_owner: bool,
}

#[async_trait]
impl Action for Choose {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        self.is_owner = self.wanted.is_some() && request.is_owner_of(request.place).await?;
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        let known = registry::lock(tx, &place.room()).await?.filter(|known| known.is_listed);
        let notice = match (self.policy.fixed(place), known, self.wanted) {
            _ if matches!(place.kind, RoomKind::Direct | RoomKind::PrivateThread) => {
                t!("room_search.never")
            }
            (Some(true), ..) => t!("room_search.fixed_on"),
            (Some(false), ..) => t!("room_search.fixed_off"),
            (None, None, _) => {
                tx.wakeups.push(Wakeup::RoomList);
                t!("room_search.unknown_room")
            }
            (None, Some(known), None) => match known.is_searchable(&self.policy) {
                true => t!("room_search.is_on"),
                false => t!("room_search.is_off"),
            },
            (None, Some(_), Some(_)) if !self.is_owner => {
                t!("room_search.not_owner")
            }
            (None, Some(_), Some(wanted)) => {
                registry::record_choice(tx, &self.policy, &place.room(), Some(wanted)).await?;
                let changes = SettingChanges::from_iter([("searchable".into(), wanted.into())]);
                room_rules::storage::save(tx, place, &by.id, &changes).await?;
                if wanted { t!("room_search.turned_on") } else { t!("room_search.turned_off") }
            }
        };
        Ok(ActionResult::Notice(notice.into()))
    }
}
