//! SQL for the versions of people's own skills. A person may offer (propose) a version to the team,
//! and an admin may promote it, which copies it to the team's skills. Restoring a version marks the
//! later ones as "set aside". An audience is one person in one room.

use async_trait::async_trait;
use teamhand_protocol::{PersonId, RoomId, string_id};

use super::{package::SkillPackage, stored::PersonalSkill};
use crate::{
    domain::{Session, random_code},
    engine::tools::FeatureWrite,
    store::{Audience, Sql, SqlRow, Store, Tx, audience},
};

/// How many versions of one skill from one room are kept. Older ones are deleted.
const MAX_VERSIONS: i64 = 20;

string_id!(
    /// One offer of one version to the team, and the team's copy that came of it.
    OfferId
);

#[derive(Clone, Debug)]
pub struct NewSkill {
    /// In lower case.
    pub name: String,
    pub description: String,
    pub agent: Option<String>,
    pub package: SkillPackage,
}

#[derive(Default)]
pub struct SkillsInUse {
    pub promoted: Vec<OfferId>,
    pub own: Vec<PersonalSkill>,
}

/// One version of a person's skill, without its text.
#[derive(Clone, Debug)]
pub struct SkillVersion {
    pub id: i64,
    pub owner: PersonId,
    /// None once it is used everywhere.
    pub room: Option<RoomId>,
    pub name: String,
    pub number: i64,
    pub description: String,
    pub agent: Option<String>,
    pub is_set_aside: bool,
}

impl SkillVersion {
    fn read(row: &SqlRow) -> anyhow::Result<Self> {
        Ok(Self {
            id: row.int("id")?,
            owner: row.person("owner")?,
            room: Some(row.text("room")?).filter(|room| *room != "*").map(RoomId::new),
            name: row.text("name")?.into(),
            number: row.int("version")?,
            description: row.text("description")?.into(),
            agent: row.maybe_text("agent")?.map(Into::into),
            is_set_aside: row.int("is_set_aside")? == 1,
        })
    }

    /// Loads its text. None if it was deleted just now.
    pub async fn package(&self, tx: &mut Tx<'_>) -> anyhow::Result<Option<SkillPackage>> {
        let select = Sql::read("SELECT package FROM skills WHERE id = $1").int(self.id);
        select.row(tx.on()).await?.map(|row| row.json("package")).transpose()
    }

    pub async fn use_everywhere(&self, tx: &mut Tx<'_>) -> anyhow::Result<()> {
        let update = Sql::write("UPDATE skills SET room = '*' WHERE id = $1");
        update.int(self.id).run(tx.on()).await.map(drop)
    }

    /// Makes this the version in use. The later ones are kept, and can be restored in turn.
    pub async fn restore(&self, tx: &mut Tx<'_>) -> anyhow::Result<()> {
        let accounts = audience::accounts(tx.on(), &self.owner).await?;
        let update = Sql::write(
            "UPDATE skills SET is_set_aside = CASE WHEN id = $3 THEN 0 ELSE 1 END
            WHERE owner IN (SELECT value FROM ID_LIST) AND name = $2 AND id >= $3",
        );
        update.json(&accounts)?.text(&self.name).int(self.id).run(tx.on()).await.map(drop)
    }

    /// Deletes every version of its skill, and so any offer of one.
    pub async fn delete_skill(&self, tx: &mut Tx<'_>) -> anyhow::Result<()> {
        let accounts = audience::accounts(tx.on(), &self.owner).await?;
        let delete = Sql::write(
            "DELETE FROM skills WHERE owner IN (SELECT value FROM ID_LIST) AND name = $2",
        );
        delete.json(&accounts)?.text(&self.name).run(tx.on()).await.map(drop)
    }

    /// Offers it to the team. None if it is on offer already.
    pub async fn offer(&self, tx: &mut Tx<'_>) -> anyhow::Result<Option<OfferId>> {
        let offer = OfferId::new(random_code(10));
        let update = Sql::write("UPDATE skills SET offer = $1 WHERE id = $2 AND offer IS NULL");
        Ok((update.text(&offer).int(self.id).run(tx.on()).await? == 1).then_some(offer))
    }

    /// Copies it to the team's skills, replacing a promoted skill of the same name.
    pub async fn promote(&self, tx: &mut Tx<'_>, offer: &OfferId) -> anyhow::Result<()> {
        let upsert = Sql::write(
            "INSERT INTO team_skills (name, offer, package, created_at)
            SELECT name, $2, package, NOW_MS FROM skills WHERE id = $1
            ON CONFLICT (name) DO UPDATE
            SET offer = excluded.offer, package = excluded.package, created_at = excluded.created_at",
        );
        upsert.int(self.id).text(offer).run(tx.on()).await.map(drop)
    }
}

/// Returns the promoted skills' ids, and the newest readable version of each of the person's own.
pub async fn skills_in_use(store: &Store, audience: &Audience) -> anyhow::Result<SkillsInUse> {
    let select = Sql::read(
        "SELECT name, offer, NULL AS agent, NULL AS package FROM team_skills
        UNION ALL SELECT name, NULL, agent, package FROM skills WHERE id IN (
            SELECT MAX(id) FROM skills WHERE IN_AUDIENCE AND is_set_aside = 0 GROUP BY name)
        ORDER BY name",
    );
    let mut in_use = SkillsInUse::default();
    for row in select.audience(audience)?.rows(store.on()).await? {
        let agent = row.maybe_text("agent")?.map(Into::into);
        match row.maybe_text("offer")? {
            Some(offer) => in_use.promoted.push(OfferId::new(offer)),
            None => in_use.own.extend(PersonalSkill::new(&row.json("package")?, agent)),
        }
    }
    Ok(in_use)
}

pub async fn team_skills(store: &Store) -> anyhow::Result<Vec<(OfferId, SkillPackage)>> {
    let select = Sql::read("SELECT offer, package FROM team_skills ORDER BY name");
    let read = |row: &SqlRow| Ok((OfferId::new(row.text("offer")?), row.json("package")?));
    select.rows(store.on()).await?.iter().map(read).collect()
}

#[async_trait]
impl FeatureWrite for NewSkill {
    /// Saves it as the skill's next version, and deletes versions beyond the limit.
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
        let Self { name, description, agent, package } = self;
        let (owner, room) = (&session.owner, session.place.room());
        let accounts = audience::accounts(tx.on(), owner).await?;
        let insert = Sql::write(
            "INSERT INTO skills (owner, room, name, version, description, agent, package, created_at)
            SELECT $2, $3, $4, COALESCE(MAX(version), 0) + 1, $5, $6, $7, NOW_MS FROM skills
            WHERE owner IN (SELECT value FROM ID_LIST) AND name = $4",
    );
        let insert = insert.json(&accounts)?.text(owner).text(&room).text(name).text(description);
        insert.maybe_text(agent.as_ref()).json(package)?.run(tx.on()).await?;
        let prune = Sql::write(
            "DELETE FROM skills WHERE owner = $1 AND room = $2 AND name = $3 AND offer IS NULL
            AND id NOT IN (SELECT id FROM skills WHERE owner = $1 AND room = $2 AND name = $3
                ORDER BY id DESC LIMIT $4)",
        );
        prune.text(owner).text(&room).text(name).int(MAX_VERSIONS).run(tx.on()).await.map(drop)
    }
}

/// Returns the person's versions from every room, newest first. Use it only for a private reply.
pub async fn skill_versions(
    tx: &mut Tx<'_>,
    person: &PersonId,
) -> anyhow::Result<Vec<SkillVersion>> {
    let accounts = audience::accounts(tx.on(), person).await?;
    let select = Sql::read(
        "SELECT id, owner, room, name, version, description, agent, is_set_aside
        FROM skills WHERE owner IN (SELECT value FROM ID_LIST) ORDER BY id DESC",
    );
    select.json(&accounts)?.rows(tx.on()).await?.iter().map(SkillVersion::read).collect()
}

/// Closes an offer and returns its version. Of two admins who click at once, only one gets it.
pub async fn close_offer(tx: &mut Tx<'_>, offer: &OfferId) -> anyhow::Result<Option<SkillVersion>> {
    let update = Sql::write(
        "UPDATE skills SET offer = NULL WHERE offer = $1
        RETURNING id, owner, room, name, version, description, agent, is_set_aside",
    );
    update.text(offer).row(tx.on()).await?.as_ref().map(SkillVersion::read).transpose()
}

/// Returns the versions that are on offer, oldest first. Use it only for an admin.
pub async fn open_offers(
    store: &Store,
) -> anyhow::Result<Vec<(OfferId, SkillVersion, SkillPackage)>> {
    let select = Sql::read("SELECT * FROM skills WHERE offer IS NOT NULL ORDER BY id");
    let read = |row: &SqlRow| {
        Ok((OfferId::new(row.text("offer")?), SkillVersion::read(row)?, row.json("package")?))
    };
    select.rows(store.on()).await?.iter().map(read).collect()
}

pub async fn promoted_skills(tx: &mut Tx<'_>) -> anyhow::Result<Vec<(String, OfferId)>> {
    let rows = Sql::read("SELECT name, offer FROM team_skills").rows(tx.on()).await?;
    rows.iter().map(|it| Ok((it.text("name")?.into(), OfferId::new(it.text("offer")?)))).collect()
}

pub async fn retract_skill(tx: &mut Tx<'_>, offer: &OfferId) -> anyhow::Result<()> {
    Sql::write("DELETE FROM team_skills WHERE offer = $1").text(offer).run(tx.on()).await.map(drop)
}
