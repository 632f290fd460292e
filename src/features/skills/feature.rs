//! What skills give the engine: their tools, commands, session state and erasure.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_protocol::PersonId;
use teamhand_text::one_line;

use super::{
    catalogue::Catalogue,
    commands::{self, ManageSkills, SkillCommand, SkillLibrary},
    context::SessionSkills,
    load_tool,
    save_tool::{self, SaveSkill},
};
use crate::{
    domain::ButtonValue,
    engine::{
        commands::{Action, Command, SlashArgument},
        feature::{Feature, SessionState},
        session::ActiveSession,
        tools::{Tool, bounded_list},
    },
    store::{Tx, erasure},
};

const MAX_LIST_BYTES: usize = 4_000;

pub struct SkillsFeature {
    library: SkillLibrary,
    saver: SaveSkill,
    /// The system message's list of skills, with the catalogue that it was written from.
    listed: Mutex<Option<(Arc<Catalogue>, Arc<str>)>>,
}

impl SkillsFeature {
    pub fn new(library: SkillLibrary, saver: SaveSkill) -> Self {
        Self { library, saver, listed: Mutex::default() }
    }

    fn system_text(&self, team: Arc<Catalogue>) -> Arc<str> {
        let mut listed = self.listed.lock();
        let current = listed.take().filter(|(written_from, _)| Arc::ptr_eq(written_from, &team));
        listed
            .insert(current.unwrap_or_else(|| (team.clone(), list_for_model(&team).into())))
            .1
            .clone()
    }
}

#[async_trait]
impl Feature for SkillsFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![load_tool::tool(), save_tool::tool(self.saver.clone())]
    }

    fn commands(&self) -> Vec<Command> {
        let command = |name: &'static str| {
            let library = self.library.clone();
            Command::with_lookup(name, move |typed| {
                Box::pin(commands::interpret(library.clone(), name, typed))
            })
        };
        vec![
            command("skills").in_help().with_slash(SlashArgument::None),
            command("skill").in_help().with_slash(SlashArgument::Required),
        ]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Skill { verb, id }, None) = (value, form) else { return None };
        Some(Box::new(ManageSkills(self.library.clone(), SkillCommand::pressed(verb, id)?)))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        let (team, all) =
            self.library.skills.for_audience(session.journal.store(), &session.audience).await?;
        Ok(Some(Box::new(SessionSkills::new(all, self.system_text(team)))))
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM skills WHERE owner = $1"], person).await
    }
}

fn list_for_model(team: &Catalogue) -> String {
    let listed: Vec<_> = team.all().filter(|skill| skill.model_may_invoke).collect();
    // The fewer there are, the more of each description is shown.
    let each = (MAX_LIST_BYTES / listed.len().max(1)).saturating_sub(40).clamp(100, 400);
    let lines = listed
        .iter()
        .map(|skill| format!("{}: {}", skill.name, one_line(&skill.description, each)));
    format!("Skills, for load_skill:{}", bounded_list(MAX_LIST_BYTES, lines))
}
