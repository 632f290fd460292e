//! The skills that one session may use. Reads the person's own from the database, serves all under
//! `/skills/`, and loads requested ones into the prompt, recording that in the journal.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_text::one_line;

use super::{
    catalogue::{Catalogue, skill_key},
    fields::safe_name,
    load_tool,
    skill::Skill,
    storage::{self, NewSkill},
    stored::PersonalSkill,
};
use crate::{
    domain::{Conversation, Event, OwnSkills, RequestMode, fence},
    engine::{
        feature::{NewTask, SessionState, TaskContext, TaskOrigin},
        session::{ActiveSession, Journal},
        tools::bounded_list,
        workspace::{FileTree, Location, MISSING, Mount},
    },
};

const FOLDER: &str = "skills";
const MAX_OWN_LIST_BYTES: usize = 2_000;

/// One session's skills. The team's stay as they were when the worker started, so that no run has
/// its prompt changed. The person's own, which the system message does not name, are read again.
pub struct SessionSkills {
    catalogue: Mutex<Arc<Catalogue>>,
    system_text: Arc<str>,
    /// Nothing has happened since the person's own skills were read.
    is_fresh: bool,
}

impl SessionSkills {
    pub fn new(catalogue: Arc<Catalogue>, system_text: Arc<str>) -> Self {
        Self { catalogue: catalogue.into(), system_text, is_fresh: true }
    }

    pub fn catalogue(&self) -> Arc<Catalogue> {
        self.catalogue.lock().clone()
    }

    /// The skills that the model may load or read.
    pub fn visible(&self, conversation: &Conversation) -> Vec<Arc<Skill>> {
        self.catalogue().all().filter(|skill| is_visible(skill, conversation)).cloned().collect()
    }

    /// One of the visible skills. The error is for the model.
    pub fn find(&self, name: &str, conversation: &Conversation) -> Result<Arc<Skill>, String> {
        let skill =
            self.catalogue().get(name).filter(|skill| is_visible(skill, conversation)).cloned();
        skill.ok_or_else(|| {
            format!("There is no skill named {name:?} that you may load. find_tools searches them.")
        })
    }

    /// Adds a skill that the person has just saved, so that it can be loaded from the next step on.
    pub fn add_own(&self, new: &NewSkill) {
        let mut catalogue = self.catalogue.lock();
        let mut own = catalogue.own().to_vec();
        own.retain(|it| skill_key(&it.skill.name) != new.name);
        own.extend(PersonalSkill::new(&new.package, new.agent.clone()));
        own.sort_by_key(|it| skill_key(&it.skill.name));
        *catalogue = catalogue.with_own(own);
    }

    /// The names of the skills that a task starts with: the one that `!skill` names, or a
    /// subagent's. These may be skills that the model could not load by itself.
    fn requested(&self, origin: TaskOrigin<'_>) -> Vec<String> {
        match origin {
            TaskOrigin::Person(RequestMode::WithSkill(name)) => vec![name.clone()],
            TaskOrigin::Parent(role, _) => {
                let catalogue = self.catalogue();
                let assigned =
                    catalogue.own().iter().filter(|it| it.agent.as_ref() == Some(&role.name));
                role.skills.iter().chain(assigned.map(|it| &it.skill.name)).cloned().collect()
            }
            TaskOrigin::Person(_) | TaskOrigin::ScheduledRun(_) => Vec::new(),
        }
    }
}

#[async_trait]
impl SessionState for SessionSkills {
    fn system_text(&self) -> Option<Arc<str>> {
        Some(self.system_text.clone())
    }

    fn mount(&self) -> Option<&dyn Mount> {
        Some(self)
    }

    fn needs_tools_for(&self, origin: TaskOrigin<'_>) -> bool {
        !self.requested(origin).is_empty()
    }

    async fn add_context(
        &mut self,
        session: &mut ActiveSession<'_>,
        task: &NewTask<'_>,
        context: &mut TaskContext,
    ) -> anyhow::Result<()> {
        let ActiveSession { journal, audience, .. } = session;
        // Reloads the person's skills, which they can change while a worker outlasts a run.
        if !std::mem::take(&mut self.is_fresh) && task.gate.caller.watch().is_none() {
            let own = storage::skills_in_use(journal.store(), audience).await?.own;
            *self.catalogue.get_mut() = self.catalogue().with_own(own);
        }
        let catalogue = self.catalogue();
        if task.gate.has("load_skill") {
            context.background.extend(own_skills_note(journal, &catalogue));
        }
        for name in self.requested(task.origin) {
            let Some(skill) = catalogue.get(&name) else {
                let is_left_out = !task.gate.caller.room.skills.allows(&name);
                context.instructions.extend(is_left_out.then(|| {
                    fence::note(&format!(
                        "This room's settings leave out the skill {name}. Say so."
                    ))
                }));
                continue;
            };
            let loaded = load_tool::load(skill, task.gate, task.max_tokens).await;
            context.instructions.push(loaded.text.clone());
            if let TaskOrigin::Person(_) = task.origin {
                let note = fence::note("The person asks you to use that skill now.");
                context.instructions.push(note);
            }
            journal.record(Event::SkillLoaded(loaded));
        }
        Ok(())
    }

    fn before_step(&mut self) {
        self.is_fresh = false;
    }
}

#[async_trait]
impl Mount for SessionSkills {
    fn folder(&self) -> &'static str {
        FOLDER
    }

    fn holds_instructions(&self) -> bool {
        true
    }

    async fn read(&self, tree: &FileTree<'_>, path: &str) -> Result<Vec<u8>, String> {
        let (name, inside) = split_name(path).ok_or(MISSING)?;
        self.find(name, &tree.conversation)?.read(inside).await
    }

    /// Lists one skill's files or, for the whole folder, only each skill's SKILL.md.
    async fn list(&self, tree: &FileTree<'_>, path: &str) -> Result<Vec<(String, u64)>, String> {
        let Some((name, _)) = split_name(path) else {
            let manifest = |skill: Arc<Skill>| {
                (format!("/{FOLDER}/{}/SKILL.md", skill.name), skill.body.len() as u64)
            };
            return Ok(self.visible(&tree.conversation).into_iter().map(manifest).collect());
        };
        let files = self.find(name, &tree.conversation)?.files().await.into_iter();
        Ok(files.map(|(inside, size)| (format!("/{FOLDER}/{name}/{inside}"), size)).collect())
    }
}

fn is_visible(skill: &Skill, conversation: &Conversation) -> bool {
    skill.model_may_invoke || conversation.skills.iter().any(|loaded| loaded.name == skill.name)
}

fn split_name(path: &str) -> Option<(&str, &str)> {
    Some(path.split_once('/').unwrap_or((path, ""))).filter(|(name, _)| !name.is_empty())
}

/// The skill that a location lies in, and the path inside that skill.
pub fn split_skill_path(location: &Location) -> Option<(&str, &str)> {
    match location {
        Location::Mounted { folder, inside } if folder == FOLDER => split_name(inside),
        _ => None,
    }
}

/// Spells the skill's name in a location as skills are looked up.
pub fn normalise_skill_path(location: &mut Location) {
    let parts = split_skill_path(location).map(|(name, inside)| (safe_name(name), inside));
    if let Some((name, inside)) = parts.filter(|(name, _)| !name.is_empty()) {
        *location = Location::Mounted { folder: FOLDER.into(), inside: format!("{name}/{inside}") };
    }
}

/// Tells the model of the person's own skills, since the system message is the same for everyone.
/// None if it knows them already.
fn own_skills_note(journal: &mut Journal<'_>, catalogue: &Catalogue) -> Option<String> {
    let (now, Conversation { own_skills: before, skills: loaded, .. }) =
        (own_skills(catalogue), journal.state());
    if now == *before {
        return None;
    }
    let mut news = Vec::from_iter((now.list != before.list).then(|| match now.list.as_str() {
        "" => "This person has no skills of their own here now.".to_owned(),
        list => list.to_owned(),
    }));
    let outdated = loaded.iter().filter(|skill| before.outdates(&now, skill));
    news.extend(outdated.map(|skill| {
        format!("What you loaded as {} no longer holds. Load it again if it is listed.", skill.name)
    }));
    journal.record(Event::OwnSkillsChanged(now));
    (!news.is_empty()).then(|| fence::note(&news.join("\n")))
}

fn own_skills(catalogue: &Catalogue) -> OwnSkills {
    let is_used =
        |it: &&PersonalSkill| catalogue.get(&it.skill.name).is_some_and(|it| it.is_personal);
    let used = || catalogue.own().iter().filter(is_used);
    let listed: Vec<_> = used().filter(|it| it.skill.model_may_invoke).collect();
    let each = (MAX_OWN_LIST_BYTES / listed.len().max(1)).saturating_sub(40).clamp(80, 300);
    let lines = listed.iter().map(|PersonalSkill { skill, agent, .. }| {
        let agent = agent.as_ref().map(|name| format!(" (agent: {name})")).unwrap_or_default();
        format!("{}{agent}: {}", skill.name, one_line(&skill.description, each))
    });
    let list = match bounded_list(MAX_OWN_LIST_BYTES, lines) {
        none if none.is_empty() => none,
        lines => format!("This person's own skills, for load_skill, are now:{lines}"),
    };
    let digests = used().map(|it| (it.skill.name.clone(), it.digest.clone())).collect();
    OwnSkills { list, digests }
}
