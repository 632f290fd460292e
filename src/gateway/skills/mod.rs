//! `!skills` for a person's own skills. Whatever names one of them goes to that person alone.

mod order;
mod promotion;

use rust_i18n::t;
use teamhand_protocol::{Button, Card, Content, Destination, File, Person, Place, RoomKind, Row};

pub(super) use self::order::SkillOrder;
use self::order::{Deed, Target};
use super::Door;
use crate::{
    approvals::code_rows,
    skills::Package,
    store::{Outgoing, SkillVersion, Tx},
    text::one_line,
};

const ROWS_ON_A_CARD: usize = 8;

/// Somebody who gave an order, and the transaction in which it is carried out.
struct Errand<'e, 's> {
    door: &'e Door,
    tx: &'e mut Tx<'s>,
    by: &'e Person,
    place: &'e Place,
}

impl Door {
    /// Returns what to tell the person privately, be it a receipt or a refusal.
    pub(super) async fn tend_skill(
        &self,
        tx: &mut Tx<'_>,
        order: &SkillOrder,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let mut errand = Errand { door: self, tx, by, place };
        match order {
            SkillOrder::Own(deed, target) => errand.tend(*deed, target).await,
            _ if !self.admins.contains(&by.id) => Ok(Some(t!("skills.admins_only").into())),
            SkillOrder::Team(ruling, offer) => errand.rule(*ruling, offer).await,
            SkillOrder::Retract(wanted) => errand.retract(wanted).await.map(Some),
        }
    }

    /// Each of the person's skills that is in use, with all its text.
    pub(super) async fn own_skill_cards(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Vec<Card>> {
        let (mut errand, mut cards) = (Errand { door: self, tx, by, place }, Vec::new());
        let versions = errand.tx.skill_versions(&by.id).await?;
        for version in in_use(&versions) {
            let mut rows = vec![Row::text(&version.description)];
            rows.extend(
                errand.tx.skill_package(version).await?.map(|it| Row::Code(it.full_text())),
            );
            let mut buttons = adjustments(version, &versions);
            buttons.extend([Deed::Offer.button(version), Deed::Delete.button(version)]);
            cards.push(Card { title: errand.standing(version).await?, rows, buttons });
        }
        Ok(cards)
    }

    /// Sends the person a list of their own skills, if they have any.
    pub(super) async fn list_own_skills(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let mut errand = Errand { door: self, tx, by, place };
        let versions = errand.tx.skill_versions(&by.id).await?;
        let in_use = in_use(&versions);
        for page in in_use.chunks(ROWS_ON_A_CARD) {
            let mut rows = Vec::new();
            for (number, version) in (1..).zip(page) {
                let (standing, about) = (errand.standing(version).await?, &version.description);
                let line = format!("{number}. {standing}\n{}", one_line(about, 140));
                let buttons = [Deed::View.button(version)].into_iter();
                let buttons = buttons.chain(adjustments(version, &versions));
                rows.extend([Row::text(line), Row::Buttons(buttons.collect())]);
            }
            let card = Card { title: t!("skills.yours").into(), rows, buttons: Vec::new() };
            errand.send(&Outgoing::new(errand.in_private(), Content::Card(card))).await?;
        }
        Ok(errand.pointer().filter(|_| !in_use.is_empty()))
    }
}

impl Errand<'_, '_> {
    async fn tend(&mut self, deed: Deed, target: &Target) -> anyhow::Result<Option<String>> {
        // The session's row is locked before any other, as everywhere.
        self.tx.session(&self.by.id, self.place).await?;
        let versions = self.tx.skill_versions(&self.by.id).await?;
        let meant = versions.iter().find(|it| match target {
            Target::Row(id) => it.id == *id,
            Target::Named { name, number } => {
                it.name == *name && number.map_or(!it.is_set_aside, |number| it.number == number)
            }
        });
        let Some(mut version) = meant else { return Ok(Some(t!("skills.no_such").into())) };
        if deed == Deed::Restore && matches!(target, Target::Named { number: None, .. }) {
            let Some(before) = earlier(version, &versions) else {
                return Ok(Some(t!("skills.no_earlier").into()));
            };
            version = before;
        }
        let (name, number) = (&version.name, version.number);
        let act = match deed {
            Deed::View => return self.view(version, &versions).await,
            Deed::Offer => return self.offer(version).await.map(Some),
            Deed::Everywhere if version.is_set_aside => {
                return Ok(Some(t!("skills.set_aside", name = name, version = number).into()));
            }
            Deed::Everywhere => {
                self.tx.use_skill_everywhere(version).await.map(|()| "skill_shared")
            }
            Deed::Restore => self.tx.restore_skill(version).await.map(|()| "skill_restored"),
            Deed::Delete => self.tx.delete_skill(version).await.map(|()| "skill_deleted"),
        }?;
        self.audit(act, version).await?;
        Ok(Some(t!(format!("skills.done.{}", deed.as_str()), name = name, version = number).into()))
    }

    async fn view(
        &mut self,
        version: &SkillVersion,
        versions: &[SkillVersion],
    ) -> anyhow::Result<Option<String>> {
        let Some(package) = self.tx.skill_package(version).await? else {
            return Ok(Some(t!("skills.no_such").into()));
        };
        let kept = versions.iter().filter(|it| it.name == version.name).take(30);
        let kept: Vec<_> = kept.map(|it| it.number.to_string()).collect();
        let rows = vec![
            Row::text(self.standing(version).await?),
            Row::text(t!("skills.versions", list = kept.join(", "), name = version.name)),
        ];
        let mut buttons = adjustments(version, versions);
        buttons.extend([Deed::Offer.button(version), Deed::Delete.button(version)]);
        let card = Card { title: t!("skills.one").into(), rows, buttons };
        let (file, card) = with_full_text(card, &version.name, &package);
        let to = self.in_private();
        if let Some(file) = file {
            self.send(&Outgoing::document(to.clone(), file)).await?;
        }
        self.send(&Outgoing::new(to, Content::Card(card))).await?;
        Ok(self.pointer())
    }

    /// Its name, its version, and where it is used.
    async fn standing(&mut self, version: &SkillVersion) -> anyhow::Result<String> {
        let name = &version.name;
        let is_outranked = self.door.skills.current().await.get(name).is_some()
            || self.tx.promoted_skills().await?.iter().any(|(promoted, _)| promoted == name);
        let reach = match &version.room {
            _ if version.is_set_aside => t!("skills.reach.set_aside"),
            _ if is_outranked => t!("skills.reach.outranked"),
            None => t!("skills.reach.everywhere"),
            Some(room) if *room == self.place.room() && self.is_in_dm() => t!("skills.reach.dm"),
            Some(_) => t!("skills.reach.where_saved"),
        };
        let number = t!("skills.version", version = version.number);
        let agent = version.agent.as_ref().map(|agent| t!("skills.agent", agent = agent));
        let parts = [name.into(), number, reach].into_iter().chain(agent);
        Ok(parts.collect::<Vec<_>>().join(" · "))
    }

    fn is_in_dm(&self) -> bool {
        self.place.kind == RoomKind::Direct
    }

    fn in_private(&self) -> Destination {
        Destination::private(&self.by.id, self.place)
    }

    /// Where to look for a card that was asked for in a room.
    fn pointer(&self) -> Option<String> {
        (!self.is_in_dm()).then(|| t!("skills.by_dm").into())
    }

    async fn send(&mut self, outgoing: &Outgoing) -> anyhow::Result<()> {
        self.tx.post(&self.by.id, self.place, outgoing).await
    }

    async fn audit(&mut self, act: &'static str, of: &SkillVersion) -> anyhow::Result<()> {
        self.tx.audit_skill((&self.by.id, self.place), act, (&of.name, Some(of.number))).await
    }
}

/// The newest version of each skill that is not set aside, by name.
fn in_use(versions: &[SkillVersion]) -> Vec<&SkillVersion> {
    let mut in_use: Vec<_> = versions.iter().filter(|it| !it.is_set_aside).collect();
    in_use.sort_by_key(|version| &version.name);
    in_use.dedup_by_key(|version| &version.name);
    in_use
}

/// The version that would be in use without this one. `versions` has the newest first.
fn earlier<'v>(than: &SkillVersion, versions: &'v [SkillVersion]) -> Option<&'v SkillVersion> {
    versions.iter().find(|it| it.name == than.name && it.id < than.id && !it.is_set_aside)
}

fn adjustments(version: &SkillVersion, versions: &[SkillVersion]) -> Vec<Button> {
    if version.is_set_aside {
        return Vec::new();
    }
    let everywhere = version.room.is_some().then(|| Deed::Everywhere.button(version));
    everywhere
        .into_iter()
        .chain(earlier(version, versions).map(|it| Deed::Restore.button(it)))
        .collect()
}

/// Puts the skill on the card, or in a file to send just before it if it is too long.
fn with_full_text(mut card: Card, name: &str, package: &Package) -> (Option<File>, Card) {
    let (text, name) = (package.full_text(), format!("{name}.txt"));
    if let Some(rows) = code_rows(&text) {
        card.rows.extend(rows);
        return (None, card);
    }
    card.rows.push(Row::text(t!("skills.in_file", name = name)));
    (Some(File { name, bytes: text.into() }), card)
}
