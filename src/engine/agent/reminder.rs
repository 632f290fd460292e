//! Makes sure that a reminder in a room notifies somebody: its answer mentions whom it is for.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Card, Content, Mention, Mentioned, Person, PersonId, RoomKind, Row, Span,
};

use crate::{
    domain::{Reminded, Trigger},
    engine::{
        mentions,
        mentions::LiveMentions,
        session::{ActiveSession, Journal},
    },
};
/// Leaves the owner out of a reminder that is for others, and starts the text with any mention that it lacks.
pub async fn before_answer(
    session: &ActiveSession<'_>,
    text: &mut String,
    live: &mut LiveMentions,
) {
    if !is_reminder(&session.journal) {
        return;
    }
    let (journal, owner) = (&session.journal, session.journal.requester());
    let typed = mentions::typed_names(journal.store(), journal.session(), journal.state()).await;
    let is_other = |person: &Person| person.id != owner.id;
    let mut missing = match typed.map_or(Reminded::Writer, |typed| typed.reminded) {
        Reminded::Others(_) if live.people.iter().any(is_other) => {
            return live.people.retain(is_other);
        }
        Reminded::Others(mentioned) => others(journal, session.presenter.adapter, mentioned).await,
        Reminded::Unknown if !live.people.is_empty() => return,
        Reminded::Unknown | Reminded::Writer => Vec::new(),
    };
    if !missing.is_empty() {
        live.people.retain(is_other);
    } else if !live.ids().contains(&owner.id) {
        // It is for the owner, or nobody else can be reached and the owner has to pass it on.
        missing.push(owner);
    } else {
        return;
    }
    let mention = |it: &Person| Mention::new(Mentioned::Person(it.id.clone()), Some(&it.name));
    *text = format!("{}\n\n{text}", missing.iter().map(mention).join(" "));
    live.people.extend(missing);
}

/// The people besides the owner whom the task would notify, or else those whom the owner mentioned.
async fn others(
    journal: &Journal<'_>,
    adapter: &dyn Adapter,
    mentioned: Vec<PersonId>,
) -> Vec<Person> {
    let mentions =
        mentioned.into_iter().map(|id| Mention::new(Mentioned::Person(id), None)).join(" ");
    for text in [&journal.state().opening_request, &mentions] {
        let mut people = LiveMentions::of(text, journal, adapter).await.people;
        people.retain(|person| person.id != journal.session().owner);
        if !people.is_empty() {
            return people;
        }
    }
    Vec::new()
}

/// Notifies the owner of a reminder that ends without an answer.
pub fn before_failure(journal: &mut Journal<'_>) {
    if is_reminder(journal) {
        let owner = journal.requester();
        let rows = vec![Row::Text(vec![Span::Person(owner.clone())])];
        let card = Card { title: t!("schedules.is_due").into(), rows, buttons: Vec::new() };
        let card = journal.here(Content::Card(card)).mentioning(vec![owner.id]);
        journal.pending.outbox.push(card);
    }
}

fn is_reminder(journal: &Journal<'_>) -> bool {
    let trigger = journal.state().unattended.as_ref().map(|it| &it.trigger);
    matches!(trigger, Some(Trigger::Once(_))) && journal.session().place.kind != RoomKind::Direct
}
