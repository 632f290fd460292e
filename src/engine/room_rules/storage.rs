//! Stores each version of a room's settings, and audits the change.

use itertools::Itertools;
use jiff::Timestamp;
use teamhand_protocol::{PersonId, Place, RoomId, Route};

use crate::{
    domain::{Member, RoomSettings, SettingChanges},
    store::{AuditAction, On, Sql, SqlRow, Store, Tx, audit},
};

/// What a room's owners had set after one change. The default is the state before the first.
#[derive(Clone, Debug, Default)]
pub struct SettingsVersion {
    pub number: i64,
    pub settings: RoomSettings,
    pub by: Option<PersonId>,
    pub at: Timestamp,
}

fn version_from(row: &SqlRow) -> anyhow::Result<SettingsVersion> {
    Ok(SettingsVersion {
        number: row.int("version")?,
        settings: row.json("settings")?,
        by: row.maybe_text("owner")?.and_then(|owner| owner.parse().ok()),
        at: Timestamp::from_millisecond(row.int("created_at")?)?,
    })
}

/// The room's versions up to the one numbered `last`, newest first.
pub async fn versions(
    on: On<'_>,
    room: &RoomId,
    last: i64,
    limit: i64,
) -> anyhow::Result<Vec<SettingsVersion>> {
    let select = Sql::read(
        "SELECT * FROM room_settings WHERE room = $1 AND version <= $2 ORDER BY version DESC LIMIT $3",
    );
    select.text(room).int(last).int(limit).rows(on).await?.iter().map(version_from).collect()
}

pub async fn latest(on: On<'_>, room: &RoomId) -> anyhow::Result<SettingsVersion> {
    Ok(versions(on, room, i64::MAX, 1).await?.pop().unwrap_or_default())
}

/// Stores the next version, made of the latest and these changes. Returns its number.
pub async fn save(
    tx: &mut Tx<'_>,
    place: &Place,
    by: &PersonId,
    changes: &SettingChanges,
) -> anyhow::Result<i64> {
    let (room, place) = (place.channel_room(), Place { thread: None, ..place.clone() });
    // If another change takes the number first, this one is made on top of it.
    loop {
        let SettingsVersion { number, settings, .. } = latest(tx.on(), &room).await?;
        let insert = Sql::write(
            "INSERT INTO room_settings (room, version, place, settings, owner, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS) ON CONFLICT DO NOTHING",
        );
        let settings = settings.with(changes).map_err(anyhow::Error::msg)?;
        if insert
            .text(&room)
            .int(number + 1)
            .json(&place)?
            .json(&settings)?
            .text(by)
            .run(tx.on())
            .await?
            == 1
        {
            let on = &format!("{room} version {}: {}", number + 1, changes.keys().join(", "));
            let action =
                AuditAction { act: "room_changed", by: Some(by), on, whose: None, run: None };
            return audit::audit_action(tx, action).await.map(|()| number + 1);
        }
    }
}

/// The rooms on a route that have settings, or in which the bot has been spoken to.
pub async fn known_places(store: &Store, route: &Route) -> anyhow::Result<Vec<Place>> {
    let select = Sql::read(
        "SELECT place FROM indexed_rooms WHERE route = $1 UNION SELECT place FROM room_settings",
    );
    let rows = select.text(route).rows(store.on()).await?;
    let places: Vec<Place> = rows.iter().map(|row| row.json("place")).try_collect()?;
    Ok(places.into_iter().filter(|place| place.route() == *route).unique_by(Place::room).collect())
}

/// Takes a person out of every version, as its author and as an owner. The settings are the room's, and stay.
pub async fn erase(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
    let select = Sql::read(r#"SELECT * FROM room_settings WHERE settings LIKE '%"' || $1 || '"%'"#);
    let mut changed = 0;
    for row in select.text(person).rows(tx.on()).await? {
        let SettingsVersion { number, mut settings, .. } = version_from(&row)?;
        settings
            .owners
            .iter_mut()
            .for_each(|all| all.retain(|it| *it != Member::Person(person.clone())));
        let update =
            Sql::write("UPDATE room_settings SET settings = $3 WHERE room = $1 AND version = $2");
        changed += update.text(row.text("room")?).int(number).json(&settings)?.run(tx.on()).await?;
    }
    let update = Sql::write("UPDATE room_settings SET owner = NULL WHERE owner = $1");
    Ok(changed + update.text(person).run(tx.on()).await?)
}
