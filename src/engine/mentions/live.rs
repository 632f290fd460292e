//! Decides which of an answer's mentions notify: those of people whom the asker or the operator
//! named, and of people who have written in the thread. Nothing that a model, a tool or a third
//! person wrote counts. It asks the platform and the store, but only if somebody is mentioned.

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Bound, Content, Destination, History, HistoryRange, Membership, Mention, Mentioned,
    Person, PersonId, Place, RoomKind, markdown,
};
use tokio::time::timeout;

use crate::{
    domain::{Conversation, Session, Trigger, TypedNames},
    engine::{scheduled_runs, session::Journal},
    store::{Outgoing, Sql, Store},
};

/// How many of an answer's people are considered, since each may cost a call.
const MAX_CANDIDATES: usize = 40;
const HISTORY_PAGE: usize = 100;
const MAX_HISTORY_PAGES: usize = 10;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// A person is told once in this time that the same people were not notified in a room.
const NOTICE_INTERVAL: Duration = Duration::from_secs(3_600);

/// The people whom a text may notify.
#[derive(Debug, Default)]
pub struct LiveMentions {
    pub people: Vec<Person>,
    /// They would be notified, but cannot read the room.
    cannot_read: Vec<Person>,
    /// They would be notified, but for the limit.
    over_limit: Vec<Person>,
}

impl LiveMentions {
    /// Decides on Markdown that is to be posted in the session's place. In doubt, nobody is live.
    pub async fn of(text: &str, journal: &Journal<'_>, adapter: &dyn Adapter) -> Self {
        let (store, session, state) = (journal.store(), journal.session(), journal.state());
        let Session { owner, place, .. } = session;
        let mentioned = people_in(text, place);
        if mentioned.is_empty() {
            return Self::default();
        }
        let typed = typed_names(store, session, state).await.unwrap_or_else(|error| {
            tracing::warn!("cannot tell whom a schedule's owner named: {error:#}");
            TypedNames::default()
        });
        let is_webhook = matches!(trigger(state), Some(Trigger::Webhook(_)));
        let is_named = |it: &Candidate| {
            it.id == *owner && !is_webhook || typed.includes(&it.id, it.name.as_deref())
        };
        let found = join_all(mentioned.into_iter().map(|id| Candidate::look_up(adapter, id))).await;
        let (named, others): (Vec<_>, Vec<_>) = found.into_iter().flatten().partition(is_named);
        let writers = writers_among(&others, store, adapter, place).await;
        let others = others.into_iter().filter(|it| writers.contains(&it.id));

        let mut live = Self::default();
        for Candidate { id, name } in named.into_iter().chain(others).collect_vec() {
            let list = if live.people.len() >= Outgoing::MAX_LIVE_MENTIONS {
                &mut live.over_limit
            } else if id != *owner && is_shut_out(adapter, &id, place).await {
                &mut live.cannot_read
            } else {
                &mut live.people
            };
            list.push(Person { name: name.unwrap_or_else(|| id.user.to_string()), id });
        }
        live
    }

    pub fn ids(&self) -> Vec<PersonId> {
        self.people.iter().map(|person| person.id.clone()).collect()
    }

    /// Queues a private notice of those who were not notified, to follow the answer.
    pub fn report_missed(&self, journal: &mut Journal<'_>) {
        let Session { owner, place, .. } = journal.session();
        for (key, people) in
            [("mentions.cannot_read", &self.cannot_read), ("mentions.over_limit", &self.over_limit)]
        {
            if people.is_empty() {
                continue;
            }
            let mention =
                |it: &Person| Mention::new(Mentioned::Person(it.id.clone()), Some(&it.name));
            let names = people.iter().map(mention).join(", ");
            let notice =
                Content::Notice(t!(key, names = names, limit = Outgoing::MAX_LIVE_MENTIONS).into());
            let once = teamhand_text::digest([&owner.to_string(), &place.key(), &names]);
            let notice =
                Outgoing::new(Destination::Ephemeral(place.clone(), owner.clone()), notice);
            let notice = notice.once_in(NOTICE_INTERVAL, format!("unnotified/{once}"));
            journal.pending.outbox.push(notice.with_ordering_key(place.key()));
        }
    }
}

/// What the person typed for this run, or when making its schedule, or the operator as its
/// webhook's prompt. A schedule's task is a model's words, and a subagent's too.
pub async fn typed_names(
    store: &Store,
    session: &Session,
    state: &Conversation,
) -> anyhow::Result<TypedNames> {
    let mut typed = TypedNames::default();
    if !session.lineage.is_empty() {
        return Ok(typed);
    }
    match trigger(state) {
        Some(Trigger::Webhook(_) | Trigger::Question(_)) => typed.read(&state.opening_request),
        Some(Trigger::Once(_) | Trigger::Recurring(_) | Trigger::Watch(_)) => {
            typed = scheduled_runs::typed_names(store, session.id).await?;
        }
        None => {
            // The latest message is often only a reply. Outside a thread, the first may be long past.
            let opening = session.place.thread.as_ref().map(|_| &state.opening_request);
            opening
                .into_iter()
                .chain(&state.latest_requests)
                .for_each(|request| typed.read(request));
        }
    }
    Ok(typed)
}

fn trigger(state: &Conversation) -> Option<&Trigger> {
    state.unattended.as_ref().map(|unattended| &unattended.trigger)
}

/// The mentioned people who could be notified there. In a DM, nobody else reads along.
fn people_in(text: &str, place: &Place) -> Vec<PersonId> {
    if place.kind == RoomKind::Direct {
        return Vec::new();
    }
    let people = markdown::mentions(text).into_iter().filter_map(|(_, it)| match it.target {
        Mentioned::Person(person) => Some(person).filter(|it| it.platform == place.platform),
        Mentioned::Room(_) | Mentioned::Group(..) => None,
    });
    people.unique().take(MAX_CANDIDATES).collect()
}

struct Candidate {
    id: PersonId,
    /// The directory's name for them, if it gave one.
    name: Option<String>,
}

impl Candidate {
    /// None for a closed account, and for a bot, which a mention might set to work.
    async fn look_up(adapter: &dyn Adapter, id: PersonId) -> Option<Self> {
        let Ok(Ok(profile)) = timeout(LOOKUP_TIMEOUT, adapter.profile(&id)).await else {
            return Some(Self { id, name: None });
        };
        let name = Some(profile.person.name).filter(|name| name != id.user.as_str());
        (!matches!(profile.membership, Membership::Bot | Membership::Gone))
            .then_some(Self { id, name })
    }
}

/// Whether the platform says that the person cannot read the place.
async fn is_shut_out(adapter: &dyn Adapter, person: &PersonId, place: &Place) -> bool {
    matches!(timeout(LOOKUP_TIMEOUT, adapter.room_access(&person.user, place)).await, Ok(Ok(None)))
}

/// Those who have written in the thread or, where the bot cannot read a room, to the bot in it.
async fn writers_among(
    people: &[Candidate],
    store: &Store,
    adapter: &dyn Adapter,
    place: &Place,
) -> HashSet<PersonId> {
    let mut writers = HashSet::new();
    let finding = async {
        if place.thread.is_some() {
            add_thread_authors(&mut writers, people, adapter, place).await?;
        } else if adapter.rooms().is_none() && !people.is_empty() {
            let select = Sql::read(
                "SELECT owner FROM sessions
                WHERE owner IN (SELECT value FROM ID_LIST) AND room = $2 AND heard_at IS NOT NULL",
            );
            let ids = people.iter().map(|it| &it.id).collect_vec();
            for row in select.json(&ids)?.text(place.room()).rows(store.on()).await? {
                writers.insert(row.person("owner")?);
            }
        }
        anyhow::Ok(())
    };
    if let Err(error) = finding.await {
        tracing::warn!("cannot tell who has written in a thread, so fewer are notified: {error:#}");
    }
    writers
}

/// Reads the thread from its end, until all of these people are found.
async fn add_thread_authors(
    authors: &mut HashSet<PersonId>,
    wanted: &[Candidate],
    adapter: &dyn Adapter,
    place: &Place,
) -> anyhow::Result<()> {
    let mut before = None;
    for _ in 0..MAX_HISTORY_PAGES {
        if wanted.iter().all(|it| authors.contains(&it.id)) {
            break;
        }
        let range = HistoryRange {
            place,
            after: None,
            before: before.as_ref().map(Bound::Message),
            limit: HISTORY_PAGE,
            in_background: false,
        };
        let History { root, messages, older } =
            timeout(LOOKUP_TIMEOUT, adapter.history(range)).await??;
        authors.extend(root.into_iter().chain(messages).filter_map(|it| it.details.author));
        before = older;
        if before.is_none() {
            break;
        }
    }
    Ok(())
}
