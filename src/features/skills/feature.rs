//! Registers the skills' tools, commands and session state, and deletes a person's on erasure.

use async_trait::async_trait;
use teamhand_protocol::PersonId;

use super::{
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
        tools::Tool,
    },
    store::{Tx, erasure},
};

pub struct SkillsFeature {
    pub library: SkillLibrary,
    pub saver: SaveSkill,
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

    fn button(&self, value: &ButtonValue, _: Option<&[String]>) -> Option<Box<dyn Action>> {
        let ButtonValue::Skill { verb, id } = value else { return None };
        Some(Box::new(ManageSkills::new(self.library.clone(), SkillCommand::pressed(verb, id)?)))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        let (team, all) =
            self.library.skills.for_audience(session.journal.store(), &session.audience).await?;
        let caller = &session.gate.caller;
        let team = team.within(&caller.room.skills);
        let all =
            if caller.watch().is_some() { team.clone() } else { all.within(&caller.room.skills) };
        Ok(Some(Box::new(SessionSkills::new(all, team.list_for_model()))))
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        erasure::delete_rows(tx, &["DELETE FROM skills WHERE owner = $1"], person).await
    }
}
