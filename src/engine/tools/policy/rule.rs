//! Parses and validates one `[[policy]]` rule, and matches it against tools and arguments.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, time::Duration};

use itertools::Itertools;
use serde::Deserialize;
use teamhand_protocol::{Place, RoomId, RoomKind};
use teamhand_text::digest;
use wildmatch::WildMatch;

use super::{Fallback, ToolPattern, condition::Condition};
use crate::{
    domain::Member,
    engine::{
        access::room,
        tools::{JsonObject, Tool},
    },
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub struct Rule {
    pub(super) tool: ToolPattern,
    /// What an `ask` or `deny` rule covers instead, if its pattern matches none of a step's tools.
    pub(super) fallback: Option<Fallback>,
    /// A digest of what the rule matches. Its rate is counted under this, so reordering keeps it.
    pub key: String,
    pub(super) arguments: BTreeMap<String, Condition>,
    /// An empty `askers`, `rooms` or `agents` matches any.
    pub(super) askers: Vec<Member>,
    pub(super) rooms: Vec<RuleRoom>,
    pub(super) agents: Vec<WildMatch>,
    pub action: RuleAction,
    /// When this is empty, the requester approves.
    pub(super) approvers: Vec<Member>,
    pub(super) quorum: usize,
    pub(super) self_approval: bool,
    pub(super) approvals_room: Option<RoomId>,
    pub(super) allow_for_conversation: bool,
    /// The first line of its approval requests, with arguments' names in braces.
    pub summary: Option<String>,
    pub reason: Option<String>,
    pub rate: Option<CallRate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RuleAction {
    Allow,
    Ask,
    Deny,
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
    summary: Option<String>,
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
        let tool = rule.tool.clone();
        let read = rule.conflict().map_or_else(|| rule.read(), |cause| Err(format!("{cause}.")));
        read.map_err(|cause| format!("in the rule for `{tool}`, {cause}"))
    }
}

impl WrittenRule {
    /// Why the rule's keys contradict each other, if they do.
    fn conflict(&self) -> Option<&'static str> {
        let (asks, denies) = (self.action == RuleAction::Ask, self.action == RuleAction::Deny);
        if !asks && (self.approvers.is_some() || self.quorum.is_some()) {
            Some("approvers and a quorum count only with action = \"ask\"")
        } else if !asks && self.allow_for_conversation {
            Some("allow_for_conversation counts only with action = \"ask\"")
        } else if self.approvals_room.is_some() && self.approvers.is_none() {
            Some("nobody in the approvals room could decide. Name approvers, or leave the room out")
        } else if !denies && self.reason.is_some() {
            Some("a reason counts only with action = \"deny\"")
        } else if denies && self.summary.is_some() {
            Some("a summary does not count with action = \"deny\"")
        } else if denies && self.rate.is_some() {
            Some("a rate does not count with action = \"deny\"")
        } else if self.approvers.is_none() && self.quorum.is_some_and(|it| it.get() > 1) {
            Some("only the person who asks can approve. Name approvers, or lower the quorum")
        } else {
            None
        }
    }

    fn key(&self) -> String {
        let mut arguments = serde_json::to_value(&self.arguments).unwrap_or_default();
        arguments.sort_all_objects();
        let lists = [&self.person, &self.group, &self.room, &self.agent].map(|names| match names {
            None => digest([""; 0]),
            Some(Names::One(name)) => digest([name]),
            Some(Names::Many(names)) => digest(names.iter().sorted()),
        });
        digest([self.tool.to_lowercase(), arguments.to_string()].into_iter().chain(lists))
    }

    fn read(self) -> Result<Rule, String> {
        let member = |name: String| name.parse();
        let group = |name: String| match name.strip_prefix("group:") {
            Some(bare) => Err(format!("`group` takes a name with no prefix. Write \"{bare}\".")),
            None => Ok(name.parse().map_or(Member::Named(name), Member::Directory)),
        };
        let key = self.key();
        let mut askers = read_list("person", self.person, member)?;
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
            approvers: read_list("approvers", self.approvers, member)?,
            quorum: self.quorum.map_or(1, NonZeroUsize::get),
            self_approval: self.self_approval,
            approvals_room: self.approvals_room.map(room).transpose()?,
            allow_for_conversation: self.allow_for_conversation,
            summary: self.summary,
            reason: self.reason,
            rate: self.rate.as_deref().map(rate).transpose()?,
        })
    }
}

const PERIODS: [(&str, u64); 3] = [("minute", 60), ("hour", 3_600), ("day", 86_400)];

impl fmt::Display for CallRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = PERIODS.iter().find(|(_, seconds)| *seconds == self.period.as_secs());
        write!(f, "{}/{}", self.calls, period.map_or("", |(name, _)| name))
    }
}

fn rate(text: &str) -> Result<CallRate, String> {
    let invalid =
        || format!("`{text}` is not a rate. Write calls a minute, hour or day, as in \"10/hour\".");
    let (calls, period) = text.split_once('/').ok_or_else(invalid)?;
    let (_, seconds) =
        PERIODS.into_iter().find(|(it, _)| *it == period.trim()).ok_or_else(invalid)?;
    let calls = calls.trim().parse().ok().filter(|calls| *calls > 0).ok_or_else(invalid)?;
    Ok(CallRate { calls, period: Duration::from_secs(seconds) })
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

    pub(super) fn is_for_place(&self, place: &Place) -> bool {
        let is_here = |room: &RuleRoom| match room {
            RuleRoom::AnyDirect => place.kind == RoomKind::Direct,
            RuleRoom::One(room) => [place.room(), place.channel_room()].contains(room),
        };
        self.rooms.is_empty() || self.rooms.iter().any(is_here)
    }

    pub(super) fn is_for_agent(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.iter().any(|it| it.matches(agent))
    }

    /// What the model is told of a tool that this rule denies.
    pub fn refusal(&self, tool: &str) -> String {
        let reason = self.reason.as_ref().map(|it| format!(" Its reason: {it}"));
        format!("The operator's policy forbids {tool}.{}", reason.unwrap_or_default())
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
        format!("{number}: {}", self.tool.glob)
    }
}

impl RuleAction {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A rule's conditions and approvers, for showing it. An empty list matches any.
pub struct RuleSummary<'r> {
    pub tool: String,
    pub arguments: Vec<&'r str>,
    pub askers: &'r [Member],
    /// None stands for any DM.
    pub rooms: Vec<Option<&'r RoomId>>,
    pub agents: Vec<String>,
    pub approvers: &'r [Member],
    pub quorum: usize,
}

impl<'r> RuleSummary<'r> {
    pub fn of(rule: &'r Rule) -> Self {
        Self {
            tool: rule.tool.glob.to_string(),
            arguments: rule.arguments.keys().map(String::as_str).collect(),
            askers: &rule.askers,
            rooms: rule
                .rooms
                .iter()
                .map(|it| if let RuleRoom::One(room) = it { Some(room) } else { None })
                .collect(),
            agents: rule.agents.iter().map(ToString::to_string).collect(),
            approvers: &rule.approvers,
            quorum: rule.quorum,
        }
    }
}
