//! `[[policy]]`: which calls run, which ask first, and which never run.

mod condition;
mod rule;

use std::collections::BTreeMap;

use anyhow::anyhow;
use serde_json::{Map, Value};
use teamhand_protocol::{PersonId, Place};

use self::rule::{Action, Who};
pub use self::rule::{Rate, Rule};
use super::{Registry, Tool};
use crate::{approvals::Deciders, config::Config};

/// The name of the agent that people talk to, as against a subagent.
pub const MAIN_AGENT: &str = "main";

/// Who makes a call, and where.
#[derive(Clone)]
pub struct Asker {
    pub person: PersonId,
    pub place: Place,
    pub agent: String,
}

pub(super) enum Judgement {
    Allow,
    Ask(Deciders),
    Deny { reason: Option<String> },
}

pub struct Policy {
    rules: Vec<Rule>,
    groups: BTreeMap<String, Vec<PersonId>>,
}

impl Policy {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let policy = Self { rules: config.policy.clone(), groups: config.groups.clone() };
        for (number, rule) in (1..).zip(&policy.rules) {
            let fault = |cause| anyhow!("[[policy]] rule {number}, for `{}`, {cause}", rule.tool);
            let mut groups = rule.askers.iter().chain(&rule.approvers).filter_map(Who::group);
            if let Some(group) = groups.find(|group| !policy.groups.contains_key(*group)) {
                return Err(fault(format!(
                    "names the group `{group}`, which is not under [groups]. Add it there."
                )));
            }
            let approvers =
                if rule.approvers.is_empty() { 1 } else { policy.people(&rule.approvers).len() };
            if rule.quorum > approvers {
                let quorum = rule.quorum;
                return Err(fault(format!(
                    "needs {quorum} approvals, but only {approvers} can give one. Name more approvers, or lower the quorum."
                )));
            }
        }
        Ok(policy)
    }

    fn people(&self, list: &[Who]) -> Vec<PersonId> {
        let people = list.iter().flat_map(|who| match who {
            Who::Person(person) => std::slice::from_ref(person),
            Who::Group(group) => self.groups.get(group).map_or(&[][..], Vec::as_slice),
        });
        let mut people: Vec<_> = people.cloned().collect();
        people.sort();
        people.dedup();
        people
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Each rule's pattern, with each of its approvers.
    pub fn approvers(&self) -> impl Iterator<Item = (String, PersonId)> {
        self.rules.iter().flat_map(|rule| {
            self.people(&rule.approvers).into_iter().map(|person| (rule.tool.to_string(), person))
        })
    }

    /// The rules for this tool and asker, in order, with their numbers.
    fn rules_for(&self, tool: &Tool, asker: &Asker) -> impl Iterator<Item = (usize, &Rule)> {
        let rooms = [asker.place.room(), asker.place.channel_room()];
        (1..).zip(&self.rules).filter(move |(_, rule)| {
            rule.covers(tool)
                && (rule.askers.is_empty() || self.people(&rule.askers).contains(&asker.person))
                && (rule.rooms.is_empty()
                    || rule.rooms.iter().any(|room| room.matches(&rooms, asker.place.kind)))
                && (rule.agents.is_empty()
                    || rule.agents.iter().any(|agent| agent.matches(&asker.agent)))
        })
    }

    pub(super) fn rule_for(
        &self,
        tool: &Tool,
        asker: &Asker,
        arguments: &Map<String, Value>,
    ) -> Option<(usize, &Rule)> {
        self.rules_for(tool, asker).find(|(_, rule)| {
            rule.arguments.iter().all(|(path, condition)| {
                condition.holds(arguments, path, rule.action == Action::Allow)
            })
        })
    }

    /// Whether no arguments could get this asker a call to the tool.
    pub(super) fn denies(&self, tool: &Tool, asker: &Asker) -> bool {
        let deciding = self
            .rules_for(tool, asker)
            .find(|(_, rule)| rule.action != Action::Deny || rule.arguments.is_empty());
        deciding.is_some_and(|(_, rule)| rule.action == Action::Deny)
    }

    pub(super) fn denies_everyone(&self, tool: &Tool) -> bool {
        let first = self.rules.iter().find(|rule| rule.covers(tool));
        first.is_some_and(|rule| rule.action == Action::Deny && rule.is_unconditional())
    }

    /// The patterns that match none of the tools, which are likely to be misspelled.
    pub(super) fn idle_rules(&self, registry: &Registry) -> Vec<String> {
        let idle = self.rules.iter().filter(|rule| !registry.all().any(|tool| rule.covers(tool)));
        idle.map(|rule| rule.tool.to_string()).collect()
    }

    pub(super) fn judge(&self, rule: &Rule, requester: &PersonId) -> Judgement {
        match rule.action {
            Action::Allow => Judgement::Allow,
            Action::Deny => Judgement::Deny { reason: rule.reason.clone() },
            Action::Ask if rule.approvers.is_empty() => Judgement::Ask(Deciders::only(requester)),
            Action::Ask => {
                let mut people = self.people(&rule.approvers);
                people.retain(|person| rule.self_approval || person != requester);
                Judgement::Ask(Deciders { people, quorum: rule.quorum })
            }
        }
    }
}
