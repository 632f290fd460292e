//! Handles typed `!skills` and `!skill`: posts the list of skills, runs a management command, or
//! queues a task that starts with the named skill loaded.

use itertools::Itertools;
use rust_i18n::t;
use teamhand_protocol::{Content, Incoming};
use teamhand_text::one_line;

use super::{ManageSkills, SkillLibrary, parse::SkillCommand};
use crate::{
    domain::RequestMode,
    engine::{
        commands::{Invocation, Response, first_word},
        workspace::file_name,
    },
    features::skills::catalogue::Catalogue,
    store::{Audience, Outgoing},
};

/// Responds to `!skills` or `!skill`, whichever `name` is.
pub async fn interpret(
    library: SkillLibrary,
    name: &str,
    typed: &Invocation<'_>,
) -> anyhow::Result<Option<Response>> {
    if name == "skills" && !typed.arguments.is_empty() {
        let command = SkillCommand::typed(typed.arguments).map(|it| ManageSkills::new(library, it));
        return Ok(Some(command.map_or(Response::Help, Response::act)));
    }
    let Incoming { author, place, .. } = typed.message;
    let audience = Audience::of(typed.store, author, place).await?;
    let (team, all) = library.skills.for_audience(typed.store, &audience).await?;
    let (wanted, task) = first_word(typed.arguments);
    Ok(Some(match all.get(&wanted.to_lowercase()) {
        _ if wanted.is_empty() => {
            let reply = Outgoing::new(typed.reply_to(), Content::Notice(skill_list(&team)));
            Response::act(ManageSkills::new(library, SkillCommand::List(reply.into())))
        }
        Some(skill) => {
            Response::Queue(vec![typed.request(task, RequestMode::WithSkill(skill.name.clone()))])
        }
        None => Response::Reply(Content::Failure(
            t!("gateway.unknown_skill", name = file_name(wanted)).into(),
        )),
    }))
}

fn skill_list(skills: &Catalogue) -> String {
    const DESCRIBED: usize = 30;
    const NAMED: usize = 300;
    let mut lines = vec![t!("gateway.skills").into_owned(), String::new()];
    let mut skills = skills.all();
    for skill in skills.by_ref().take(DESCRIBED) {
        lines.push(format!("- `{}`: {}", skill.name, one_line(&skill.description, 140)));
    }
    let others = skills.by_ref().take(NAMED).map(|skill| format!("`{}`", skill.name)).join(", ");
    lines.extend((!others.is_empty()).then(|| format!("\n{others}")));
    let count = skills.count();
    lines.extend((count > 0).then(|| format!("\n{}", t!("gateway.more_skills", count = count))));
    lines.join("\n")
}
