//! Handles typed `!skills` and `!skill`: posts the list of skills, runs a management command, or
//! queues a task that starts with the named skill loaded.

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_protocol::{Content, Incoming};
use teamhand_text::one_line;

use super::{SkillLibrary, parse::SkillCommand};
use crate::{
    domain::RequestMode,
    engine::{
        commands::{Action, ActionResult, CommandContext, Invocation, Response, first_word},
        workspace::file_name,
    },
    features::skills::catalogue::Catalogue,
    store::{Audience, Outgoing, outbox},
};

/// Responds to `!skills` or `!skill`, whichever `name` is.
pub async fn interpret(
    library: SkillLibrary,
    name: &str,
    typed: &Invocation<'_>,
) -> anyhow::Result<Option<Response>> {
    if name == "skills" && !typed.arguments.is_empty() {
        let command = SkillCommand::typed(typed.arguments);
        return Ok(Some(
            command.map_or(Response::Help, |it| Response::act(ManageSkills(library, it))),
        ));
    }
    let Incoming { author, place, .. } = typed.message;
    let audience = Audience::of(typed.store, author, place).await?;
    let (team, all) = library.skills.for_audience(typed.store, &audience).await?;
    let (wanted, task) = first_word(typed.arguments);
    Ok(Some(match all.get(&wanted.to_lowercase()) {
        _ if wanted.is_empty() => {
            let reply = Outgoing::new(typed.reply_to(), Content::Notice(skill_list(&team)));
            Response::act(ListSkills { library, reply })
        }
        Some(skill) => {
            Response::Queue(vec![typed.request(task, RequestMode::WithSkill(skill.name.clone()))])
        }
        None => Response::Reply(Content::Failure(
            t!("gateway.unknown_skill", name = file_name(wanted)).into(),
        )),
    }))
}

/// Posts the list of the team's skills, and sends the person their own in private.
struct ListSkills {
    library: SkillLibrary,
    reply: Outgoing,
}

#[async_trait]
impl Action for ListSkills {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, .. } = context;
        outbox::post(tx, &by.id, place, &self.reply).await?;
        self.library.list_own_skills(tx, by, place).await.map(Into::into)
    }
}

pub struct ManageSkills(pub SkillLibrary, pub SkillCommand);

#[async_trait]
impl Action for ManageSkills {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        self.0.run_command(context.tx, &self.1, context.by, context.place).await.map(Into::into)
    }
}

/// The reply to `!skills`.
fn skill_list(skills: &Catalogue) -> String {
    const DESCRIBED: usize = 30;
    const NAMED: usize = 300;
    let mut lines = vec![t!("gateway.skills").into_owned(), String::new()];
    lines.extend(
        skills
            .all()
            .take(DESCRIBED)
            .map(|skill| format!("- `{}`: {}", skill.name, one_line(&skill.description, 140))),
    );
    let others: Vec<_> =
        skills.all().skip(DESCRIBED).take(NAMED).map(|skill| format!("`{}`", skill.name)).collect();
    lines.extend((!others.is_empty()).then(|| format!("\n{}", others.join(", "))));
    let unnamed = skills.all().skip(DESCRIBED + NAMED).count();
    lines
        .extend((unnamed > 0).then(|| format!("\n{}", t!("gateway.more_skills", count = unnamed))));
    lines.join("\n")
}
