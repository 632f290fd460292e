//! Keeps the table of the bot's rooms in step with the platform's list, and starts or stops the
//! indexing of each as the policy says. A start queues the room's back-fill and a notice to it.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Content, Destination, PersonId, Place, Platform, Room, RoomId, UserId,
};

use super::SearchPolicy;
use crate::store::{
    DAY_MS, On, Outgoing, Sql, SqlRow, Store, Tx, Wakeup, outbox, room_backfills,
    room_messages::person_digest,
};

const BACKFILL_DAYS: i64 = 90;
/// A room's messages are kept for this long after it is missing from the list with no event. That
/// may be an outage, and a back-fill would not bring the older ones back. Meanwhile nobody finds them.
const MAX_MISSING_MS: i64 = 3_600_000;
/// A room that is switched off and on again within this time is not told twice.
const NOTICE_INTERVAL: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Off,
    On,
    /// Its stored messages are being deleted. It is switched on again only after that.
    Removing,
}

/// What a platform says of a room.
#[derive(PartialEq, Eq)]
pub struct Listing {
    pub place: Place,
    /// True too where the platform gives only what is said to the bot, which needs no consent.
    pub is_public: bool,
    pub owner_digest: Option<String>,
    /// Whether the platform lets the bot read the room.
    has_history: bool,
}

pub struct KnownRoom {
    pub listing: Listing,
    pub is_listed: bool,
    missing_since: Option<i64>,
    pub choice: Option<bool>,
    pub state: State,
    pub indexed_since: Option<i64>,
}

impl Listing {
    pub fn of(room: &Room) -> Self {
        let platform = room.place.platform;
        let owner = room.owner.clone().map(|user| person_digest(&PersonId { platform, user }));
        let place = room.place.clone();
        Self { place, is_public: room.is_public, owner_digest: owner, has_history: true }
    }

    /// A group in which the bot hears only what is said to it.
    pub fn without_history(place: &Place) -> Self {
        let place = Place { thread: None, ..place.clone() };
        Self { place, is_public: true, owner_digest: None, has_history: false }
    }
}

impl KnownRoom {
    pub fn from_row(row: &SqlRow) -> anyhow::Result<Self> {
        let indexed_since = row.maybe_int("indexed_since")?;
        let listing = Listing {
            place: row.json("place")?,
            is_public: row.flag("is_public")?,
            owner_digest: row.maybe_text("owner_digest")?.map(Into::into),
            has_history: indexed_since.is_some(),
        };
        Ok(Self {
            listing,
            is_listed: row.flag("is_listed")?,
            missing_since: row.maybe_int("missing_since")?,
            choice: row.maybe_int("choice")?.map(|choice| choice == 1),
            state: row.text("state")?.parse()?,
            indexed_since,
        })
    }

    pub fn is_searchable(&self, policy: &SearchPolicy) -> bool {
        let Listing { place, is_public, .. } = &self.listing;
        self.is_listed && policy.is_searchable(place, *is_public, self.choice)
    }

    fn next_state(&self, policy: &SearchPolicy) -> Option<State> {
        match (self.state, self.is_searchable(policy)) {
            (State::Off, true) => Some(State::On),
            (State::On, false) => Some(State::Removing),
            _ => None,
        }
    }
}

/// Brings the adapter's rooms up to date. If they cannot be listed, nothing changes.
pub async fn sync(
    store: &Store,
    policy: &SearchPolicy,
    adapter: &dyn Adapter,
) -> anyhow::Result<()> {
    // These are read first, so that none is newer than the list.
    let select = Sql::read("SELECT * FROM indexed_rooms WHERE route = $1");
    let mut known = HashMap::new();
    for row in select.text(adapter.route()).rows(store.on()).await? {
        known.insert(RoomId::new(row.text("room")?), KnownRoom::from_row(&row)?);
    }
    let listed: Vec<_> = match adapter.rooms() {
        Some(_) if !policy.allows_any_room() => Vec::new(),
        Some(rooms) => rooms.list().await?.iter().map(Listing::of).collect(),
        None => known.values().map(|it| Listing::without_history(&it.listing.place)).collect(),
    };
    for listing in listed {
        let is_current = known.remove(&listing.place.room()).is_some_and(|old| {
            old.is_listed
                && old.missing_since.is_none()
                && old.listing == listing
                && old.next_state(policy).is_none()
        });
        if !is_current {
            record_listed(store, policy, &listing).await?;
        }
    }
    let now = Timestamp::now().as_millisecond();
    for (room, old) in known.iter().filter(|(_, old)| old.is_listed) {
        let is_gone = old.missing_since.is_some_and(|since| now - since > MAX_MISSING_MS);
        if is_gone || !old.is_searchable(policy) {
            record_left(store, policy, room).await?;
        } else if old.missing_since.is_none() {
            let update = Sql::write("UPDATE indexed_rooms SET missing_since = $2 WHERE room = $1");
            update.text(room).int(now).run(store.on()).await?;
        }
    }
    Ok(())
}

pub async fn record_listed(
    store: &Store,
    policy: &SearchPolicy,
    listing: &Listing,
) -> anyhow::Result<()> {
    // A yes was given for the room as it was, so it lapses when the room turns public or private.
    let upsert = Sql::write(
        "INSERT INTO indexed_rooms
            (room, route, place, is_listed, is_public, owner_digest, state, indexed_since)
        VALUES ($1, $2, $3, 1, $4, $5, 'off', $6)
        ON CONFLICT (room) DO UPDATE SET place = $3, is_listed = 1, missing_since = NULL,
            is_public = $4, owner_digest = $5,
            choice = CASE WHEN indexed_rooms.is_public = $4 THEN indexed_rooms.choice
                ELSE NULLIF(indexed_rooms.choice, 1) END",
    );
    let Listing { place, is_public, owner_digest, has_history } = listing;
    let upsert = upsert.text(place.room()).text(place.route()).json(place)?.flag(*is_public);
    let upsert = upsert.maybe_text(owner_digest.as_ref()).int(has_history.then_some(0));
    let mut tx = store.begin().await?;
    if let Some(since) = lock(&mut tx, &place.room()).await?.and_then(|old| old.missing_since) {
        room_backfills::add_gap(&mut tx, &place.route(), Some(&place.room()), since).await?;
    }
    upsert.run(tx.on()).await?;
    apply_policy(&mut tx, policy, &place.room()).await?;
    tx.commit().await
}

/// Records that the bot can no longer read the room. A no from its owner is kept for its return.
pub async fn record_left(
    store: &Store,
    policy: &SearchPolicy,
    room: &RoomId,
) -> anyhow::Result<()> {
    let mut tx = store.begin().await?;
    let update = Sql::write(
        "UPDATE indexed_rooms SET is_listed = 0, choice = NULLIF(choice, 1) WHERE room = $1",
    );
    update.text(room).run(tx.on()).await?;
    apply_policy(&mut tx, policy, room).await?;
    tx.commit().await
}

pub async fn record_choice(
    tx: &mut Tx<'_>,
    policy: &SearchPolicy,
    room: &RoomId,
    is_searchable: Option<bool>,
) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE indexed_rooms SET choice = $2 WHERE room = $1");
    update.text(room).int(is_searchable.map(i64::from)).run(tx.on()).await?;
    apply_policy(tx, policy, room).await
}

/// Records that nothing of the room is stored any more.
pub async fn record_removed(
    tx: &mut Tx<'_>,
    policy: &SearchPolicy,
    room: &RoomId,
) -> anyhow::Result<()> {
    set_state(tx, room, State::Off).await?;
    apply_policy(tx, policy, room).await
}

/// Whether the room is searchable, and what its owners chose. None for a room that the bot cannot read.
pub async fn searchability(
    on: On<'_>,
    policy: &SearchPolicy,
    room: &RoomId,
) -> anyhow::Result<Option<(bool, Option<bool>)>> {
    let select = Sql::read("SELECT * FROM indexed_rooms WHERE room = $1 AND is_listed = 1");
    let known = select.text(room).row(on).await?.as_ref().map(KnownRoom::from_row).transpose()?;
    Ok(known.map(|it| (it.is_searchable(policy), it.choice)))
}

pub async fn lock(tx: &mut Tx<'_>, room: &RoomId) -> anyhow::Result<Option<KnownRoom>> {
    let select = Sql::read("SELECT * FROM indexed_rooms WHERE room = $1 FOR UPDATE");
    select.text(room).row(tx.on()).await?.as_ref().map(KnownRoom::from_row).transpose()
}

async fn apply_policy(tx: &mut Tx<'_>, policy: &SearchPolicy, room: &RoomId) -> anyhow::Result<()> {
    let Some(known) = lock(tx, room).await? else { return Ok(()) };
    let Some(state) = known.next_state(policy) else { return Ok(()) };
    set_state(tx, room, state).await?;
    match state {
        State::On if known.listing.has_history => start_reading(tx, policy, &known.listing).await,
        State::On | State::Off => Ok(()),
        State::Removing => {
            tx.wakeups.push(Wakeup::RoomHistory);
            room_backfills::remove_room(tx, room).await
        }
    }
}

async fn set_state(tx: &mut Tx<'_>, room: &RoomId, state: State) -> anyhow::Result<()> {
    let update = Sql::write("UPDATE indexed_rooms SET state = $2 WHERE room = $1");
    update.text(room).text(state).run(tx.on()).await.map(drop)
}

/// Queues the room's back-fill, and tells the room that it is indexed.
async fn start_reading(
    tx: &mut Tx<'_>,
    policy: &SearchPolicy,
    Listing { place, is_public, .. }: &Listing,
) -> anyhow::Result<()> {
    let (room, now) = (place.room(), Timestamp::now().as_millisecond());
    let since = policy.within_retention(now - BACKFILL_DAYS * DAY_MS, now);
    let update = Sql::write("UPDATE indexed_rooms SET indexed_since = $2 WHERE room = $1");
    update.text(&room).int(since).run(tx.on()).await?;
    room_backfills::add_room(tx, place, since).await?;

    let mut notice = t!("room_search.indexed", days = (now - since) / DAY_MS).into_owned();
    if policy.fixed(place).is_none() {
        notice = format!("{notice} {}", t!("room_search.how_to_stop"));
    }
    let notice = Outgoing::new(Destination::Place(place.clone()), Content::Notice(notice));
    let notice = notice.once_in(NOTICE_INTERVAL, format!("indexed/{room}/{is_public}"));
    // It is nobody's message, so nobody gets it by DM if the room refuses it.
    let nobody = PersonId { platform: Platform::Terminal, user: UserId::new("teamhand") };
    outbox::post(tx, &nobody, place, &notice).await
}
