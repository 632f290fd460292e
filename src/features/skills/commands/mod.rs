//! Runs `!skills` commands, which list, show, share, restore and delete a person's stored skills,
//! or offer one to the team for an admin to promote (accept), decline or later retract. Changes are
//! audited. Replies that name a person's own skill go to that person alone.

mod offers;
mod parse;
mod promotion;
mod typed;

use async_trait::async_trait;
use itertools::Itertools;
use rust_i18n::t;
use serde_json::json;
use teamhand_protocol::{
    Button, Card, Content, Destination, File, Person, PersonId, Place, RoomKind, Row,
};
use teamhand_text::one_line;

use self::parse::{SkillAction, SkillTarget};
pub use self::{parse::SkillCommand, typed::interpret};
use super::{
    Skills,
    package::SkillPackage,
    storage::{self, SkillVersion},
};
use crate::{
    domain::ButtonValue,
    engine::{
        approvals::code_rows,
        commands::{Action, ActionRequest, ActionResult, CommandContext},
        directory::RoomNames,
    },
    features::everywhere::Confirmation,
    store::{AuditKind, CallAudit, Outgoing, Tx, audit, inbox, outbox},
};

const MAX_CARD_ROWS: usize = 8;

/// A confirmation or refusal for the person alone, if there is one.
type CommandResult = anyhow::Result<Option<String>>;

/// Runs one person's `!skills` command in a transaction.
struct SkillCommandRunner<'e, 's> {
    library: &'e SkillLibrary,
    /// Who is sent offers.
    admins: &'e [PersonId],
    rooms: &'e RoomNames,
    tx: &'e mut Tx<'s>,
    by: &'e Person,
    place: &'e Place,
}

/// The team's skills.
#[derive(Clone)]
pub struct SkillLibrary {
    pub skills: Skills,
}

pub struct ManageSkills {
    library: SkillLibrary,
    command: SkillCommand,
    admins: Vec<PersonId>,
    rooms: RoomNames,
}

impl ManageSkills {
    pub fn new(library: SkillLibrary, command: SkillCommand) -> Self {
        Self { library, command, admins: Vec::new(), rooms: RoomNames::new() }
    }
}

#[async_trait]
impl Action for ManageSkills {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        self.admins = request.directories.to_notify(&request.rules.admins).await;
        if matches!(self.command, SkillCommand::List(_) | SkillCommand::Own(SkillAction::View, _)) {
            let mut tx = request.store.begin().await?;
            let versions = storage::skill_versions(&mut tx, &request.by.id).await?;
            tx.roll_back().await?;
            let rooms = versions.into_iter().filter_map(|version| version.room).collect();
            self.rooms = request.directories.room_names(rooms).await;
        }
        Ok(())
    }

    async fn run(
        self: Box<Self>,
        mut context: CommandContext<'_, '_>,
    ) -> anyhow::Result<ActionResult> {
        let Self { library, command, admins, rooms } = &*self;
        if let SkillCommand::Own(SkillAction::Everywhere, target) = command {
            return ask_about_everywhere(&mut context, target).await;
        }
        let CommandContext { tx, by, place, is_admin, .. } = context;
        let mut runner = SkillCommandRunner { library, admins, rooms, tx, by, place };
        let private_reply = match command {
            SkillCommand::List(team_list) => runner.list(team_list).await?,
            SkillCommand::Own(action, target) => runner.manage_own(*action, target).await?,
            _ if !is_admin => Some(t!("skills.admins_only").into()),
            SkillCommand::Team(decision, offer) => runner.decide_offer(*decision, offer).await?,
            SkillCommand::Retract(wanted) => Some(runner.retract(wanted).await?),
        };
        Ok(private_reply.into())
    }
}

impl SkillLibrary {
    /// Returns a card for each of the person's skills that is in use, with all its text.
    pub async fn own_skill_cards(
        &self,
        tx: &mut Tx<'_>,
        by: &Person,
        place: &Place,
    ) -> anyhow::Result<Vec<Card>> {
        let versions = storage::skill_versions(tx, &by.id).await?;
        let rooms = &RoomNames::new();
        let mut runner = SkillCommandRunner { library: self, admins: &[], rooms, tx, by, place };
        let mut cards = Vec::new();
        for version in in_use(&versions) {
            let package = version.package(runner.tx).await?;
            let mut rows = vec![Row::text(&version.description)];
            rows.extend(package.map(|package| Row::Code(package.full_text())));
            let title = runner.status_line(version).await?;
            cards.push(Card { title, rows, buttons: all_buttons(version, &versions) });
        }
        Ok(cards)
    }
}

impl SkillCommandRunner<'_, '_> {
    /// Posts the team's list, and sends the person a list of their own skills if they have any.
    async fn list(&mut self, team_list: &Outgoing) -> CommandResult {
        self.send(team_list).await?;
        let versions = storage::skill_versions(self.tx, &self.by.id).await?;
        let in_use = in_use(&versions);
        for page in in_use.chunks(MAX_CARD_ROWS) {
            let mut rows = Vec::new();
            for (number, version) in (1..).zip(page) {
                let status_line = self.status_line(version).await?;
                let line =
                    format!("{number}. {status_line}\n{}", one_line(&version.description, 140));
                let mut buttons = version_buttons(version, &versions);
                buttons.insert(0, SkillAction::View.button(version));
                rows.extend([Row::text(line), Row::Buttons(buttons)]);
            }
            let card = Card { title: t!("skills.yours").into(), rows, buttons: Vec::new() };
            self.send(&Outgoing::new(self.in_private(), Content::Card(card))).await?;
        }
        Ok(self.sent_by_dm_notice().filter(|_| !in_use.is_empty()))
    }

    async fn manage_own(&mut self, action: SkillAction, target: &SkillTarget) -> CommandResult {
        // The session's row is locked before any other, as everywhere.
        inbox::session(self.tx, &self.by.id, self.place).await?;
        let versions = storage::skill_versions(self.tx, &self.by.id).await?;
        let Some(mut version) = target.among(&versions) else {
            return Ok(Some(t!("skills.no_such").into()));
        };
        if action == SkillAction::Restore && matches!(target, SkillTarget::Named(_, None)) {
            let Some(before) = earlier(version, &versions) else {
                return Ok(Some(t!("skills.no_earlier").into()));
            };
            version = before;
        }
        let (name, number) = (&version.name, version.number);
        let act = match action {
            SkillAction::View => return self.view(version, &versions).await,
            SkillAction::Offer => return self.offer(version).await.map(Some),
            SkillAction::Everywhere | SkillAction::Confirm if version.is_set_aside => {
                return Ok(Some(t!("skills.set_aside", name = name, version = number).into()));
            }
            SkillAction::Everywhere | SkillAction::Confirm => {
                version.use_everywhere(self.tx).await.map(|()| "skill_shared")
            }
            SkillAction::Restore => version.restore(self.tx).await.map(|()| "skill_restored"),
            SkillAction::Delete => version.delete_skill(self.tx).await.map(|()| "skill_deleted"),
        }?;
        self.audit(act, name, Some(number)).await?;
        Ok(Some(t!(format!("skills.done.{action}"), name = name, version = number).into()))
    }

    async fn view(&mut self, version: &SkillVersion, versions: &[SkillVersion]) -> CommandResult {
        let Some(package) = version.package(self.tx).await? else {
            return Ok(Some(t!("skills.no_such").into()));
        };
        let kept = versions.iter().filter(|it| it.name == version.name).take(30);
        let kept = kept.map(|it| it.number).join(", ");
        let rows = vec![
            Row::text(self.status_line(version).await?),
            Row::text(t!("skills.versions", list = kept, name = version.name)),
        ];
        let buttons = all_buttons(version, versions);
        let mut card = Card { title: t!("skills.one").into(), rows, buttons };
        let to = self.in_private();
        if let Some(file) = add_full_text(&mut card, &version.name, &package) {
            self.send(&Outgoing::document(to.clone(), file)).await?;
        }
        self.send(&Outgoing::new(to, Content::Card(card))).await?;
        Ok(self.sent_by_dm_notice())
    }

    /// Describes a version: its name, its number, and where it is used.
    async fn status_line(&mut self, version: &SkillVersion) -> anyhow::Result<String> {
        let name = &version.name;
        let is_outranked = self.library.skills.current().await.get(name).is_some()
            || self.is_promoted(name).await?;
        let reach = match &version.room {
            _ if version.is_set_aside => t!("skills.reach.set_aside"),
            _ if is_outranked => t!("skills.reach.outranked"),
            None => t!("skills.reach.everywhere"),
            Some(room) if *room == self.place.room() && self.is_in_dm() => t!("skills.reach.dm"),
            Some(room) => match self.rooms.get(room) {
                Some(name) => t!("skills.reach.in_room", room = name),
                None => t!("skills.reach.where_saved"),
            },
        };
        let number = t!("skills.version", version = version.number);
        let agent = version.agent.as_ref().map(|agent| t!("skills.agent", agent = agent));
        Ok([name.into(), number, reach].into_iter().chain(agent).join(" · "))
    }

    async fn is_promoted(&mut self, name: &str) -> anyhow::Result<bool> {
        Ok(storage::promoted_skills(self.tx).await?.iter().any(|(other, _)| other == name))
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

    /// Audits an action on a skill under the actor's name, so an admin's entry omits the author.
    async fn audit(
        &mut self,
        act: &'static str,
        name: &str,
        version: Option<i64>,
    ) -> anyhow::Result<()> {
        let session = inbox::session(self.tx, &self.by.id, self.place).await?;
        let entry = CallAudit {
            run: None,
            act: AuditKind::Named(act),
            actor: self.by.id.clone(),
            tool: "skills".into(),
            arguments: Some(json!({"name": name, "version": version}).to_string()),
            rule: None,
            approval: None,
        };
        audit::audit(self.tx, &session, &entry).await
    }
}

/// Asks the person to confirm that a version is to be used everywhere.
async fn ask_about_everywhere(
    context: &mut CommandContext<'_, '_>,
    target: &SkillTarget,
) -> anyhow::Result<ActionResult> {
    let versions = storage::skill_versions(context.tx, &context.by.id).await?;
    let Some(SkillVersion { id, name, number, is_set_aside, .. }) = target.among(&versions) else {
        return Ok(ActionResult::Notice(t!("skills.no_such").into()));
    };
    if *is_set_aside {
        return Ok(ActionResult::Notice(
            t!("skills.set_aside", name = name, version = number).into(),
        ));
    }
    let confirmation = Confirmation {
        subject: t!("skills.subject", name = name, version = number).into(),
        value: ButtonValue::Skill { verb: SkillAction::Confirm.to_string(), id: id.to_string() },
        typed: format!("!skills everywhere {name} {number} yes"),
    };
    confirmation.ask(context).await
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
    let restore = earlier(version, versions).map(|it| SkillAction::Restore.button(it));
    everywhere.into_iter().chain(restore).collect()
}

fn all_buttons(version: &SkillVersion, versions: &[SkillVersion]) -> Vec<Button> {
    let others = [SkillAction::Offer, SkillAction::Delete].map(|action| action.button(version));
    version_buttons(version, versions).into_iter().chain(others).collect()
}

/// Puts the skill on the card, or in a file to send just before it if it is too long.
fn add_full_text(card: &mut Card, name: &str, package: &SkillPackage) -> Option<File> {
    let (text, name) = (package.full_text(), format!("{name}.txt"));
    if let Some(rows) = code_rows(&text) {
        card.rows.extend(rows);
        return None;
    }
    card.rows.push(Row::text(t!("skills.in_file", name = name)));
    Some(File { name, bytes: text.into() })
}
