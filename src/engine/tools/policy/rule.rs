//! Parses and validates one `[[policy]]` rule, and matches it against tools and arguments.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use serde::Deserialize;
use teamhand_protocol::{PersonId, RoomId, RoomKind};
use teamhand_text::digest;
use wildmatch::WildMatch;

use super::{
    condition::Condition,
    names::{Fallback, ToolPattern},
};
use crate::engine::{
    access::room,
    tools::{JsonObject, Tool},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub struct Rule {
    pub(super) tool: ToolPattern,
    /// Set on a restriction whose pattern matches none of a step's tools.
    pub(super) fallback: Option<Fallback>,
    /// A digest of what the rule matches. Its rate is counted under this, wherever it is in the
    /// file.
    pub key: String,
    pub(super) arguments: BTreeMap<String, Condition>,
    /// An empty `askers`, `rooms` or `agents` matches any.
    pub(super) askers: Vec<RulePerson>,
    pub(super) rooms: Vec<RuleRoom>,
    pub(super) agents: Vec<WildMatch>,
    pub(super) action: RuleAction,
    /// When this is empty, the requester approves.
    pub(super) approvers: Vec<RulePerson>,
    pub(super) quorum: usize,
    pub(super) self_approval: bool,
    pub(super) approvals_room: Option<RoomId>,
    pub(super) allow_for_conversation: bool,
    pub(super) reason: Option<String>,
    pub rate: Option<CallRate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum RuleAction {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug)]
pub(super) enum RulePerson {
    Person(PersonId),
    Group(String),
}

#[derive(Clone, Debug)]
pub(super) enum RuleRoom {
    AnyDirect,
    One(RoomId),
}

/// How often one person may make calls under a rule.
#[derive(Clone, Copy, Debug)]
pub struct CallRate {
    pub calls: u32,
    pub period: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    tool: String,
    #[serde(default)]
    arguments: toml::Table,
    person: Option<Names>,
    group: Option<Names>,
    room: Option<Names>,
    agent: Option<Names>,
    action: RuleAction,
    approvers: Option<Names>,
    quorum: Option<NonZeroUsize>,
    #[serde(default)]
    self_approval: bool,
    approvals_room: Option<String>,
    #[serde(default)]
    allow_for_conversation: bool,
    reason: Option<String>,
    rate: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name in quotes, or a list of them")]
enum Names {
    One(String),
    Many(Vec<String>),
}

/// Reads one name or a list. An empty list is refused, since it would match everybody.
fn read_list<T>(
    key: &str,
    names: Option<Names>,
    read: impl Fn(String) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    match names {
        None => Ok(Vec::new()),
        Some(Names::One(name)) => Ok(vec![read(name)?]),
        Some(Names::Many(names)) if names.is_empty() => {
            Err(format!("`{key}` is an empty list. Name some, or leave the key out."))
        }
        Some(Names::Many(names)) => names.into_iter().map(read).collect(),
    }
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(rule: WrittenRule) -> Result<Self, String> {
        let (tool, action) = (rule.tool.clone(), rule.action);
        let conflict = match action {
            RuleAction::Allow | RuleAction::Deny
                if rule.approvers.is_some() || rule.quorum.is_some() =>
            {
                Some("approvers and a quorum count only with action = \"ask\"")
            }
            RuleAction::Allow | RuleAction::Deny if rule.allow_for_conversation => {
                Some("allow_for_conversation counts only with action = \"ask\"")
            }
            _ if rule.approvals_room.is_some() && rule.approvers.is_none() => Some(
                "nobody in the approvals room could decide. Name approvers, or leave the room out",
            ),
            RuleAction::Allow | RuleAction::Ask if rule.reason.is_some() => {
                Some("a reason counts only with action = \"deny\"")
            }
            RuleAction::Deny if rule.rate.is_some() => {
                Some("a rate does not count with action = \"deny\"")
            }
            RuleAction::Ask
                if rule.approvers.is_none()
                    && rule.quorum.is_some_and(|quorum| quorum.get() > 1) =>
            {
                Some("only the person who asks can approve. Name approvers, or lower the quorum")
            }
            _ => None,
        };
        conflict
            .map_or_else(|| rule.read(), |cause| Err(format!("{cause}.")))
            .map_err(|cause| format!("in the rule for `{tool}`, {cause}"))
    }
}

impl WrittenRule {
    fn key(&self) -> String {
        let mut arguments = serde_json::to_value(&self.arguments).unwrap_or_default();
        arguments.sort_all_objects();
        let lists = [&self.person, &self.group, &self.room, &self.agent].map(|names| {
            let mut names = match names {
                None => Vec::new(),
                Some(Names::One(name)) => vec![name.clone()],
                Some(Names::Many(names)) => names.clone(),
            };
            names.sort();
            digest(names)
        });
        digest([self.tool.to_lowercase(), arguments.to_string()].into_iter().chain(lists))
    }

    fn read(self) -> Result<Rule, String> {
        let who = |name: String| match name.strip_prefix("group:") {
            Some(group) => Ok(RulePerson::Group(group.to_owned())),
            None => match name.parse::<PersonId>() {
                Ok(person) => Ok(RulePerson::Person(person)),
                Err(why) => Err(format!("{why}, or group:<name> for a name under [groups]")),
            },
        };
        let group = |name: String| match name.strip_prefix("group:") {
            Some(bare) => Err(format!("`group` takes a name with no prefix. Write \"{bare}\".")),
            None => Ok(RulePerson::Group(name)),
        };
        let key = self.key();
        let mut askers =
            read_list("person", self.person, |name| name.parse().map(RulePerson::Person))?;
        askers.extend(read_list("group", self.group, group)?);
        Ok(Rule {
            tool: ToolPattern::new(&self.tool),
            fallback: None,
            key,
            arguments: Condition::read_all(self.arguments)?,
            askers,
            rooms: read_list("room", self.room, |name| {
                if name == "dm" { Ok(RuleRoom::AnyDirect) } else { room(name).map(RuleRoom::One) }
            })?,
            agents: read_list("agent", self.agent, |name| Ok(WildMatch::new(&name)))?,
            action: self.action,
            approvers: read_list("approvers", self.approvers, who)?,
            quorum: self.quorum.map_or(1, NonZeroUsize::get),
            self_approval: self.self_approval,
            approvals_room: self.approvals_room.map(room).transpose()?,
            allow_for_conversation: self.allow_for_conversation,
            reason: self.reason,
            rate: self.rate.as_deref().map(rate).transpose()?,
        })
    }
}

fn rate(text: &str) -> Result<CallRate, String> {
    let read = || {
        let (calls, period) = text.split_once('/')?;
        let periods = [("minute", 60), ("hour", 3_600), ("day", 86_400)];
        let (_, seconds) = periods.into_iter().find(|(name, _)| *name == period.trim())?;
        Some(CallRate {
            calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?,
            period: Duration::from_secs(seconds),
        })
    };
    read().ok_or_else(|| {
        format!("`{text}` is not a rate. Write calls a minute, hour or day, as in \"10/hour\".")
    })
}

impl Rule {
    pub(super) fn is_restriction(&self) -> bool {
        self.action != RuleAction::Allow
    }

    pub(super) fn covers(&self, tool: &Tool) -> bool {
        self.tool.matches_in_full(tool)
            || (self.is_restriction() && self.tool.matches_bare(tool))
            || self.fallback.is_some_and(|fallback| self.tool.may_mean(tool, fallback))
    }

    pub(super) fn holds_for(&self, tool: &Tool, arguments: &JsonObject) -> bool {
        self.arguments.iter().all(|(path, condition)| match self.is_restriction() {
            true => condition.might_hold(arguments, &tool.spec.parameters, path),
            false => condition.surely_holds(arguments, path),
        })
    }

    pub(super) fn is_unconditional(&self) -> bool {
        self.arguments.is_empty()
            && self.askers.is_empty()
            && self.rooms.is_empty()
            && self.agents.is_empty()
    }

    /// The rule's name in the audit log.
    pub fn name(&self, number: usize) -> String {
        format!("{number}: {}", self.tool.glob())
    }
}

impl RulePerson {
    pub fn group(&self) -> Option<&String> {
        match self {
            Self::Group(group) => Some(group),
            Self::Person(_) => None,
        }
    }
}

impl RuleRoom {
    pub fn matches(&self, rooms: &[RoomId], kind: RoomKind) -> bool {
        match self {
            Self::AnyDirect => kind == RoomKind::Direct,
            Self::One(room) => rooms.contains(room),
        }
    }
}
