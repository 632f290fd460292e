//! Runs `!skills` commands, which list, show, share, restore and delete a person's stored skills.
//! Changes are audited. Replies that name a person's own skill go to that person alone.

mod parse;
mod promotion;
mod typed;

use std::sync::Arc;

use rust_i18n::t;
use teamhand_protocol::{
    Button, Card, Content, Destination, File, Person, PersonId, Place, RoomKind, Row,
};
use teamhand_text::one_line;

use self::parse::{SkillAction, SkillTarget};
pub use self::{
    parse::SkillCommand,
    typed::{ManageSkills, interpret},
};
use super::{
    Skills,
    package::SkillPackage,
    storage::{self, SkillVersion},
};
use crate::{
    engine::approvals::code_rows,
    store::{Outgoing, Tx, inbox, outbox},
};

const MAX_CARD_ROWS: usize = 8;

/// Runs one person's `!skills` command in a transaction.
struct SkillCommandRunner<'e, 's> {
    library: &'e SkillLibrary,
    tx: &'e mut Tx<'s>,
    by: &'e Person,
    place: &'e Place,
}

/// The team's skills, and the admins who decide which of people's own join them.
#[derive(Clone)]
pub struct SkillLibrary {
    pub skills: Skills,
    pub admins: Arc<[PersonId]>,
}

impl SkillLibrary {
    /// Runs the command. Returns a private confirmation or refusal, if there is one.
    async fn run_command(
        &self,
        tx: &mut Tx<'_>,
        command: &SkillCommand,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let mut runner = SkillCommandRunner { library: self, tx, by, place };
        match command {
            SkillCommand::Own(action, target) => runner.manage_own(*action, target).await,
            _ if !self.admins.contains(&by.id) => Ok(Some(t!("skills.admins_only").into())),
            SkillCommand::Team(decision, offer) => runner.decide_offer(*decision, offer).await,
            SkillCommand::Retract(wanted) => runner.retract(wanted).await.map(Some),
        }
    }

    /// Returns a card for each of the person's skills that is in use, with all its text.
    pub async fn own_skill_cards(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Vec<Card>> {
        let (mut runner, mut cards) =
            (SkillCommandRunner { library: self, tx, by, place }, Vec::new());
        let versions = storage::skill_versions(runner.tx, &by.id).await?;
        for version in in_use(&versions) {
            let mut rows = vec![Row::text(&version.description)];
            rows.extend(
                storage::skill_package(runner.tx, version)
                    .await?
                    .map(|it| Row::Code(it.full_text())),
            );
            let mut buttons = version_buttons(version, &versions);
            buttons
                .extend([SkillAction::Offer.button(version), SkillAction::Delete.button(version)]);
            cards.push(Card { title: runner.status_line(version).await?, rows, buttons });
        }
        Ok(cards)
    }

    /// Sends the person a list of their own skills, if they have any.
    async fn list_own_skills(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Option<String>> {
        let mut runner = SkillCommandRunner { library: self, tx, by, place };
        let versions = storage::skill_versions(runner.tx, &by.id).await?;
        let in_use = in_use(&versions);
        for page in in_use.chunks(MAX_CARD_ROWS) {
            let mut rows = Vec::new();
            for (number, version) in (1..).zip(page) {
                let (status_line, about) =
                    (runner.status_line(version).await?, &version.description);
                let line = format!("{number}. {status_line}\n{}", one_line(about, 140));
                let buttons = [SkillAction::View.button(version)].into_iter();
                let buttons = buttons.chain(version_buttons(version, &versions));
                rows.extend([Row::text(line), Row::Buttons(buttons.collect())]);
            }
            let card = Card { title: t!("skills.yours").into(), rows, buttons: Vec::new() };
            runner.send(&Outgoing::new(runner.in_private(), Content::Card(card))).await?;
        }
        Ok(runner.sent_by_dm_notice().filter(|_| !in_use.is_empty()))
    }
}

impl SkillCommandRunner<'_, '_> {
    async fn manage_own(
        &mut self,
        action: SkillAction,
        target: &SkillTarget,
    ) -> anyhow::Result<Option<String>> {
        // The session's row is locked before any other, as everywhere.
        inbox::session(self.tx, &self.by.id, self.place).await?;
        let versions = storage::skill_versions(self.tx, &self.by.id).await?;
        let meant = versions.iter().find(|it| match target {
            SkillTarget::Row(id) => it.id == *id,
            SkillTarget::Named { name, number } => {
                it.name == *name && number.map_or(!it.is_set_aside, |number| it.number == number)
            }
        });
        let Some(mut version) = meant else { return Ok(Some(t!("skills.no_such").into())) };
        if action == SkillAction::Restore
            && matches!(target, SkillTarget::Named { number: None, .. })
        {
            let Some(before) = earlier(version, &versions) else {
                return Ok(Some(t!("skills.no_earlier").into()));
            };
            version = before;
        }
        let (name, number) = (&version.name, version.number);
        let act = match action {
            SkillAction::View => return self.view(version, &versions).await,
            SkillAction::Offer => return self.offer(version).await.map(Some),
            SkillAction::Everywhere if version.is_set_aside => {
                return Ok(Some(t!("skills.set_aside", name = name, version = number).into()));
            }
            SkillAction::Everywhere => {
                storage::use_skill_everywhere(self.tx, version).await.map(|()| "skill_shared")
            }
            SkillAction::Restore => {
                storage::restore_skill(self.tx, version).await.map(|()| "skill_restored")
            }
            SkillAction::Delete => {
                storage::delete_skill(self.tx, version).await.map(|()| "skill_deleted")
            }
        }?;
        self.audit(act, version).await?;
        Ok(Some(
            t!(format!("skills.done.{}", action.as_str()), name = name, version = number).into(),
        ))
    }

    async fn view(
        &mut self,
        version: &SkillVersion,
        versions: &[SkillVersion],
    ) -> anyhow::Result<Option<String>> {
        let Some(package) = storage::skill_package(self.tx, version).await? else {
            return Ok(Some(t!("skills.no_such").into()));
        };
        let kept = versions.iter().filter(|it| it.name == version.name).take(30);
        let kept: Vec<_> = kept.map(|it| it.number.to_string()).collect();
        let rows = vec![
            Row::text(self.status_line(version).await?),
            Row::text(t!("skills.versions", list = kept.join(", "), name = version.name)),
        ];
        let mut buttons = version_buttons(version, versions);
        buttons.extend([SkillAction::Offer.button(version), SkillAction::Delete.button(version)]);
        let card = Card { title: t!("skills.one").into(), rows, buttons };
        let (file, card) = with_full_text(card, &version.name, &package);
        let to = self.in_private();
        if let Some(file) = file {
            self.send(&Outgoing::document(to.clone(), file)).await?;
        }
        self.send(&Outgoing::new(to, Content::Card(card))).await?;
        Ok(self.sent_by_dm_notice())
    }

    /// Describes a version: its name, its number, and where it is used.
    async fn status_line(&mut self, version: &SkillVersion) -> anyhow::Result<String> {
        let name = &version.name;
        let is_outranked = self.library.skills.current().await.get(name).is_some()
            || storage::promoted_skills(self.tx)
                .await?
                .iter()
                .any(|(promoted, _)| promoted == name);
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

    /// Returns the notice that a card went by DM, if it was asked for in a room.
    fn sent_by_dm_notice(&self) -> Option<String> {
        (!self.is_in_dm()).then(|| t!("skills.by_dm").into())
    }

    async fn send(&mut self, outgoing: &Outgoing) -> anyhow::Result<()> {
        outbox::post(self.tx, &self.by.id, self.place, outgoing).await
    }

    async fn audit(&mut self, act: &'static str, of: &SkillVersion) -> anyhow::Result<()> {
        storage::audit_skill(self.tx, (&self.by.id, self.place), act, (&of.name, Some(of.number)))
            .await
    }
}

/// Returns each skill's newest version that was not set aside by a restore, sorted by name.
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

fn version_buttons(version: &SkillVersion, versions: &[SkillVersion]) -> Vec<Button> {
    if version.is_set_aside {
        return Vec::new();
    }
    let everywhere = version.room.is_some().then(|| SkillAction::Everywhere.button(version));
    everywhere
        .into_iter()
        .chain(earlier(version, versions).map(|it| SkillAction::Restore.button(it)))
        .collect()
}

/// Puts the skill on the card, or in a file to send just before it if it is too long.
fn with_full_text(mut card: Card, name: &str, package: &SkillPackage) -> (Option<File>, Card) {
    let (text, name) = (package.full_text(), format!("{name}.txt"));
    if let Some(rows) = code_rows(&text) {
        card.rows.extend(rows);
        return (None, card);
    }
    card.rows.push(Row::text(t!("skills.in_file", name = name)));
    (Some(File { name, bytes: text.into() }), card)
}
