//! Reminds the approvers of a request. Each gets one list of all that waits for them, which also
//! counts as their reminder of the others on it.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle, Card, Content, Destination, Platform, Row};
use teamhand_text::one_line;

use super::{Request, messages::post_all, storage};
use crate::{
    domain::{ButtonValue, Session},
    store::{Outgoing, Tx, outbox},
};

const MAX_LISTED: usize = 8;
const MAX_COUNTED: usize = 200;

pub(super) async fn remind(
    tx: &mut Tx<'_>,
    session: &Session,
    request: &Request,
) -> anyhow::Result<()> {
    let first = request.first();
    // In one order, so that two replicas cannot lock each other out.
    let awaited =
        Vec::from_iter(first.deciders.recipients().filter(|it| request.awaits(it)).sorted());
    if awaited.is_empty() {
        // Only a group can decide, and its members are not known.
        let card = Content::Card(list(&[request], false));
        let rooms = first.copies.iter().filter(|to| matches!(to, Destination::Place(_)));
        let once = |to: &Destination| format!("reminder/{}/{}", request.id, to.ordering_key());
        let reminders = rooms.map(|to| Outgoing::new(to.clone(), card.clone()).once(once(to)));
        return post_all(tx, session, &Vec::from_iter(reminders)).await;
    }
    for person in awaited {
        let to = match *person == session.owner {
            true => Destination::private(person, &session.place),
            false if person.platform == Platform::Terminal => continue,
            false => Destination::Person(person.clone()),
        };
        if storage::claim_reminders(tx, person, &first.id).await? {
            let open = storage::requests_of_participant(tx, person, None, MAX_COUNTED).await?;
            let card = list(&Vec::from_iter(open.iter().filter(|it| it.awaits(person))), true);
            // It is kept no longer than needed, since it quotes several people's requests.
            let reminder = Outgoing::new(to, Content::Card(card)).cleared_once_sent();
            outbox::queue(tx, person, &session.place.room(), &reminder).await?;
        }
    }
    Ok(())
}

fn list(requests: &[&Request], has_buttons: bool) -> Card {
    let mut rows = Vec::new();
    for (number, request) in (1..).zip(requests.iter().take(MAX_LISTED)) {
        let (first, id) = (request.first(), &request.id);
        let (who, expiry) = (one_line(&first.asker.requester.name, 80), first.expires_in());
        rows.push(Row::text(format!(
            "{number}. {}\n{}{who} · {expiry}",
            request.summary(),
            t!("approval.asked_by")
        )));
        let value = ButtonValue::Show { request: id.clone() }.to_string();
        let show = Button {
            label: t!("button.show").into(),
            value,
            style: ButtonStyle::Plain,
            typed: format!("!pending {id}"),
        };
        rows.extend(has_buttons.then(|| Row::Buttons(vec![show])));
    }
    let more = requests.len().saturating_sub(MAX_LISTED);
    rows.extend((more > 0).then(|| Row::text(t!("approval.more_waiting", count = more))));
    Card { title: t!("approval.reminder").into(), rows, buttons: Vec::new() }
}
