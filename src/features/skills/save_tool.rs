//! `save_skill`: stores a personal skill in the database. Before the person is asked to approve, it
//! is downloaded if given by URL, validated, and its scripts are checked in the sandbox.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamhand_net::Hosts;
use teamhand_sandbox::Sandbox;
use teamhand_text::clip;
use teamhand_web::Page;
use url::{Url, form_urlencoded};

use super::{
    catalogue::{Catalogue, skill_key},
    context::SessionSkills,
    package::SkillPackage,
    skill::Skill,
    storage::NewSkill,
};
use crate::{
    domain::fence,
    engine::{
        subagents::SubagentDefinitions,
        tools::{
            Agents, Effect, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource,
            SideEffects, Tool, ToolContext, ToolHandler, ToolOutput, ToolProperties, typed,
        },
    },
    features::web_access::normalise_url,
    text::Secrets,
};

/// Limits a person's own skills, since each is read at every turn of theirs.
const MAX_SKILLS: usize = 50;

pub const SAVE_SKILL: &str = "save_skill";

#[derive(Clone)]
pub struct SaveSkill {
    /// The hosts that a skill may be downloaded from.
    pub hosts: Hosts,
    pub sandbox: Option<Arc<Sandbox>>,
    pub subagents: SubagentDefinitions,
    pub secrets: Secrets,
}

pub fn tool(handler: SaveSkill) -> Tool {
    let description = "Save a skill for this person, or a new version of one of theirs. Give `content` and any \
        `files`, or else `url`. They read all of it on a card first. The skill write-skill shows the format.";
    let properties = ToolProperties {
        purpose: Purpose::Personal,
        side_effects: SideEffects::Idempotent,
        source: ResultSource::BuiltIn,
        offer: Offer::OnDemand,
        asks: true,
        is_destructive: false,
        vouches_for_addresses: false,
        agents: Agents::MainOnly,
        in_evaluation: InEvaluation::Recorded,
    };
    Tool::built_in::<Arguments>((SAVE_SKILL, description), properties, handler)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Arguments {
    #[serde(flatten)]
    package: SkillPackage,
    /// It stays beside what was fetched, for the policy's rules and for the card.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(description = "A SKILL.md or an archive to install")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(description = "A named subagent that should start with it")]
    agent: Option<String>,
}

#[async_trait]
impl ToolHandler for SaveSkill {
    fn normalise(&self, arguments: &mut Value) {
        // Drops empty arguments, since some models fill in every one.
        if let Some(given) = arguments.as_object_mut() {
            given.retain(|_, value| value.as_str().is_none_or(|text| !text.trim().is_empty()));
        }
        normalise_url(arguments);
    }

    fn forbidden_reason(&self, arguments: &JsonObject) -> Option<String> {
        let is_listed = Url::parse(arguments.get("url")?.as_str()?)
            .is_ok_and(|it| self.hosts.contains_url(&it));
        (!is_listed).then(|| {
            "A skill is installed only from a host that the operator has listed in web.allow_hosts."
                .into()
        })
    }

    /// A call with only text can be replayed in an evaluation: it needs no download or sandbox.
    fn is_reproducible(&self, arguments: &JsonObject) -> bool {
        arguments.keys().all(|key| key == "content" || key == "agent")
    }

    fn prepares(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: JsonObject,
        earlier: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        let is_fetched = earlier.as_ref().is_some_and(|it| it.get("url") == arguments.get("url"));
        let Arguments { mut package, url, agent } =
            Arguments::deserialize(arguments).map_err(|error| error.to_string())?;
        match &url {
            Some(_) if earlier.is_none() && package != SkillPackage::default() => {
                return Err("Give either `url`, or `content` and `files`.".into());
            }
            Some(url) if !is_fetched => package = self.download(url, context).await?,
            _ if package.content.is_empty() => return Err("Give `content` or `url`.".into()),
            _ => {}
        }
        package.tidy();
        let agent = agent.map(|name| self.subagent(&name)).transpose()?;
        let (skill, _) = self.admit(&package, context)?;
        self.try_scripts(&package, &skill).await?;
        Ok(json!(Arguments { package, url, agent }))
    }

    fn readable(&self, arguments: &Value) -> Option<String> {
        let Arguments { package, url, agent } = Arguments::deserialize(arguments).ok()?;
        let others = [("url", url), ("agent", agent)].into_iter();
        let others = others.filter_map(|(name, value)| Some(format!("{name}: {}\n\n", value?)));
        Some(others.chain([package.full_text()]).collect())
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Arguments { package, agent, .. } = typed(arguments)?;
        // Validates again, since the name may have been taken while the approval was pending.
        let (Skill { name, description, .. }, warnings) = self.admit(&package, context)?;
        let skills = context.state::<SessionSkills>()?;
        let reach = if is_team_skill(&name, &skills.catalogue()) {
            "The team's skill of that name is still used instead, until an admin promotes this version."
        } else if context.tree.audience.sees_other_rooms() {
            "This version works in their direct messages only, until they press Use everywhere."
        } else {
            "This version works in this room and in their direct messages."
        };
        let mut text = format!(
            "Saved the skill {name} for this person. {reach} With `!skills` they can use it everywhere, \
             go back a version, delete it or offer it to the team."
        );
        if !warnings.is_empty() {
            text += &format!("\n{}", fence::data("save_skill", &clip(&warnings.join("\n"), 2_000)));
        }
        let skill = NewSkill { name: skill_key(&name), description, agent, package };
        skills.add_own(&skill);
        Ok(ToolOutput::text(text).with(Effect::Write(Box::new(skill))))
    }
}

fn is_team_skill(name: &str, catalogue: &Catalogue) -> bool {
    catalogue.get(name).is_some_and(|skill| !skill.is_personal)
}

impl SaveSkill {
    /// Downloads a skill. That comes before any approval, so it goes only where `web_fetch` could
    /// go without one.
    async fn download(&self, url: &str, context: &ToolContext<'_>) -> Result<SkillPackage, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let ToolContext { gate, conversation, .. } = context;
        let may_fetch = |url: &Url| {
            let arguments = json!({"url": url.as_str()});
            self.hosts.contains_url(url)
                && gate.runs_without_approval("web_fetch", arguments, conversation)
        };
        if !may_fetch(&url) {
            return Err("The operator's policy does not let that URL be fetched unasked.".into());
        }
        let wanted = form_urlencoded::parse(url.fragment().unwrap_or_default().as_bytes()).next();
        let wanted = wanted.map(|(name, _)| name.into_owned());
        let fetched = teamhand_web::fetch(url, &self.hosts, may_fetch).await;
        let bytes = match fetched.map_err(|why| format!("It could not be fetched: {why}."))?.page {
            Page::Text(text) => text.into_bytes(),
            Page::Binary(bytes) => bytes,
            Page::Redirect => return Err("It redirects to a URL that is not allowed.".into()),
        };
        let reading = move || SkillPackage::from_download(bytes, wanted.as_deref());
        let read = tokio::task::spawn_blocking(reading).await.map_err(|error| error.to_string())?;
        read.map_err(|error| format!("What was fetched cannot be saved: {error}"))
    }

    fn subagent(&self, wanted: &str) -> Result<String, String> {
        let names: Vec<_> = self.subagents.all().map(|it| it.name.as_str()).collect();
        let name = self.subagents.name_for(Some(wanted)).filter(|name| names.contains(name));
        name.map(Into::into).ok_or_else(|| {
            format!("There is no subagent {wanted:?}. Leave `agent` out, or name one of {names:?}.")
        })
    }

    /// The skill and the warnings about it, if this person may save it.
    fn admit(
        &self,
        package: &SkillPackage,
        context: &ToolContext<'_>,
    ) -> Result<(Skill, Vec<String>), String> {
        let (skill, warnings) = package.check(&self.secrets).map_err(|faults| faults.join("\n"))?;
        let catalogue = context.state::<SessionSkills>()?.catalogue();
        let (name, own) = (&skill.name, catalogue.own());
        // The author of a skill that the team has adopted may still save versions under its name.
        let is_new = !own.iter().any(|it| skill_key(&it.skill.name) == skill_key(name));
        if is_new && is_team_skill(name, &catalogue) {
            return Err(format!("The team has a skill named {name}. Choose another name."));
        }
        if is_new && own.len() >= MAX_SKILLS {
            return Err(format!(
                "The person has {MAX_SKILLS} skills. They can delete one with `!skills`."
            ));
        }
        Ok((skill, warnings))
    }

    async fn try_scripts(&self, package: &SkillPackage, skill: &Skill) -> Result<(), String> {
        let Some(job) = package.trial(&skill.name) else { return Ok(()) };
        let sandbox = self.sandbox.as_ref().ok_or(
            "There is no sandbox here, so scripts can neither be tried nor run. Save it without them.",
        )?;
        match sandbox.run(async { Ok(job) }).await {
            Ok(ran) if ran.succeeded => Ok(()),
            Ok(ran) => {
                Err(format!("A script failed its trial. {}\n{}", ran.notes.join(". "), ran.output))
            }
            Err(failure) => Err(failure.to_string()),
        }
    }
}
