//! `[[policy]]`: which calls run, which ask first, and which never run.

use std::num::NonZeroUsize;

use serde::Deserialize;
use teamhand_protocol::PersonId;
use wildmatch::WildMatch;

use super::{Nature, Source, Tool};
use crate::approvals::Deciders;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rule {
    tool: WildMatch,
    action: Action,
    /// Empty for the person who asked.
    approvers: Vec<PersonId>,
    quorum: usize,
    self_approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    tool: String,
    action: Action,
    approvers: Option<Vec<PersonId>>,
    quorum: Option<NonZeroUsize>,
    #[serde(default)]
    self_approval: bool,
}

impl TryFrom<Written> for Rule {
    type Error = String;

    fn try_from(rule: Written) -> Result<Self, String> {
        let Written { tool, action, approvers, quorum, self_approval } = rule;
        if action != Action::Ask && (approvers.is_some() || quorum.is_some()) {
            return Err(format!(
                "the rule for `{tool}` has approvers or a quorum, which count only with action = \"ask\""
            ));
        }
        if approvers.as_ref().is_some_and(Vec::is_empty) {
            return Err(format!(
                "the rule for `{tool}` lists no approvers. Name some, or leave the key out to let \
                 the person who asks approve."
            ));
        }
        let mut approvers = approvers.unwrap_or_default();
        approvers.sort();
        approvers.dedup();
        let quorum = quorum.map_or(1, NonZeroUsize::get);
        if quorum > approvers.len().max(1) {
            return Err(format!(
                "the rule for `{tool}` needs {quorum} approvals but names {} approvers. Name more, \
                 or lower the quorum.",
                approvers.len()
            ));
        }
        let tool = WildMatch::new_case_insensitive(&tool);
        Ok(Self { tool, action, approvers, quorum, self_approval })
    }
}

impl Rule {
    fn covers(&self, tool: &Tool) -> bool {
        self.tool.matches(tool.name()) || self.tool.matches(&tool.given_name)
    }
}

pub(super) enum Judgement {
    Allow,
    Ask(Deciders),
    Deny,
}

pub struct Policy(pub Vec<Rule>);

impl Policy {
    fn rule_for(&self, tool: &Tool) -> Option<&Rule> {
        self.0.iter().find(|rule| rule.covers(tool))
    }

    pub(super) fn denies(&self, tool: &Tool) -> bool {
        self.rule_for(tool).is_some_and(|rule| rule.action == Action::Deny)
    }

    /// What the audit log calls the rule that decides for the tool.
    pub(super) fn rule_name(&self, tool: &Tool) -> String {
        self.rule_for(tool).map_or_else(|| "default".to_owned(), |rule| rule.tool.to_string())
    }

    /// The patterns that match none of the tools, which are likely to be misspelled.
    pub(super) fn idle_rules(&self, tools: &[&Tool]) -> Vec<String> {
        let idle = self.0.iter().filter(|rule| !tools.iter().any(|tool| rule.covers(tool)));
        idle.map(|rule| rule.tool.to_string()).collect()
    }

    pub(super) fn judge(&self, tool: &Tool, requester: &PersonId) -> Judgement {
        let Some(rule) = self.rule_for(tool) else {
            let harmless = tool.source == Source::BuiltIn || tool.nature == Nature::ReadOnly;
            return if harmless {
                Judgement::Allow
            } else {
                Judgement::Ask(Deciders::only(requester))
            };
        };
        match rule.action {
            Action::Allow => Judgement::Allow,
            Action::Deny => Judgement::Deny,
            Action::Ask if rule.approvers.is_empty() => Judgement::Ask(Deciders::only(requester)),
            Action::Ask => {
                let counts = |person: &&PersonId| rule.self_approval || *person != requester;
                let people = rule.approvers.iter().filter(counts).cloned().collect();
                Judgement::Ask(Deciders { people, quorum: rule.quorum })
            }
        }
    }
}
