//! Matches tool calls against the operator's `[[policy]]` rules, which allow a call, deny it or
//! require approval. A restriction is a rule that denies or requires approval.

mod caller;
mod checks;
mod condition;
mod defaults;
mod names;
mod rule;
#[cfg(test)]
mod tests;
mod trace;

use teamhand_protocol::PersonId;

pub use self::{
    caller::Caller,
    names::{Fallback, ToolPattern},
    rule::{CallRate, Rule, RuleAction, RuleSummary},
    trace::{RuleOutcome, trace},
};
use super::{JsonObject, Tool};
use crate::{
    domain::{Groups, People},
    engine::approvals::Deciders,
};

/// The approval that one rule or default requires.
pub(super) struct RequiredApproval {
    pub deciders: Deciders,
    /// The rule names approvers.
    pub is_named: bool,
    /// It may be given once for the rest of the conversation.
    pub may_last: bool,
}

impl RequiredApproval {
    pub fn of(requester: &PersonId) -> Self {
        Self { deciders: Deciders::only(requester), is_named: false, may_last: false }
    }
}

#[derive(Clone)]
pub struct Policy {
    rules: Vec<Rule>,
    groups: Groups,
}

impl Policy {
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Whether some rule is only for the members of a directory's group.
    pub fn needs_memberships(&self) -> bool {
        self.rules.iter().any(|rule| !self.groups.expand(&rule.askers).groups.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Each rule's pattern, with each of its approvers.
    pub fn approvers(&self) -> impl Iterator<Item = (String, PersonId)> {
        self.rules.iter().flat_map(|rule| {
            let people = self.groups.expand(&rule.approvers).people.into_iter();
            people.map(|person| (rule.tool.glob.to_string(), person))
        })
    }

    /// The rules for this tool, asker and agent, in order, with their numbers. If the directory
    /// has not said whether a rule is for the asker, it is only if it restricts.
    fn candidates(
        &self,
        tool: &Tool,
        caller: &Caller,
        agent: &str,
    ) -> impl Iterator<Item = (usize, &Rule)> {
        (1..).zip(&self.rules).filter(move |(_, rule)| {
            rule.covers(tool)
                && self.is_for_person(rule, caller).unwrap_or(rule.is_restriction())
                && rule.is_for_place(&caller.place)
                && rule.is_for_agent(agent)
        })
    }

    fn is_for_person(&self, rule: &Rule, caller: &Caller) -> Option<bool> {
        if rule.askers.is_empty() {
            return Some(true);
        }
        self.groups.expand(&rule.askers).includes(&caller.person, &caller.memberships)
    }

    /// For each agent from the top down to the asker, the rules that decide, or None if there is
    /// none.
    ///
    /// That is the first rule that holds and names the tool in full, with every restriction before
    /// it that covers the tool some other way. Those only add to it: an `ask` that was written for
    /// another tool must not lift a later `deny`.
    pub(super) fn rules_for(
        &self,
        tool: &Tool,
        caller: &Caller,
        arguments: &JsonObject,
    ) -> Vec<Option<(usize, &Rule)>> {
        let mut all = Vec::new();
        for agent in caller.agents() {
            let before = all.len();
            let candidates = self.candidates(tool, caller, agent);
            for (number, rule) in candidates.filter(|(_, rule)| rule.holds_for(tool, arguments)) {
                all.push(Some((number, rule)));
                if rule.tool.matches_in_full(tool) && self.is_for_person(rule, caller).is_some() {
                    break;
                }
            }
            if all.len() == before {
                all.push(None);
            }
        }
        all
    }

    /// The rule by which no arguments could get this asker a call to the tool, with its number.
    pub(super) fn denial(&self, tool: &Tool, caller: &Caller) -> Option<(usize, &Rule)> {
        caller.agents().find_map(|agent| {
            let deciding =
                self.candidates(tool, caller, agent).find(|(_, rule)| match rule.action {
                    RuleAction::Deny => rule.arguments.is_empty(),
                    RuleAction::Allow | RuleAction::Ask => rule.tool.matches_in_full(tool),
                });
            deciding.filter(|(_, rule)| rule.action == RuleAction::Deny)
        })
    }

    pub(super) fn denies_everyone(&self, tool: &Tool) -> bool {
        let first = self.rules.iter().find(|rule| rule.tool.matches_in_full(tool));
        first.is_some_and(|rule| rule.action == RuleAction::Deny && rule.is_unconditional())
    }

    /// Each rule's pattern, and whether the rule is a restriction.
    pub(super) fn patterns(&self) -> impl Iterator<Item = (&ToolPattern, bool)> {
        self.rules.iter().map(|rule| (&rule.tool, rule.is_restriction()))
    }

    /// A copy in which restrictions that match no tool cover likely ones. None if none needs to.
    pub(super) fn with_fallbacks(
        &self,
        fallback: impl Fn(&ToolPattern) -> Option<Fallback>,
    ) -> Option<Self> {
        let mut changed = None::<Self>;
        for (at, rule) in self.rules.iter().enumerate().filter(|(_, rule)| rule.is_restriction()) {
            if let Some(fallback) = fallback(&rule.tool) {
                changed.get_or_insert_with(|| self.clone()).rules[at].fallback = Some(fallback);
            }
        }
        changed
    }

    /// The approval that the rule requires for this requester's call. None unless the rule asks.
    pub(super) fn approval_under(
        &self,
        rule: &Rule,
        requester: &PersonId,
    ) -> Option<RequiredApproval> {
        if rule.action != RuleAction::Ask {
            return None;
        }
        let is_named = !rule.approvers.is_empty();
        let People { mut people, groups } = self.groups.expand(&rule.approvers);
        people.retain(|person| rule.self_approval || person != requester);
        people.extend((!is_named).then(|| requester.clone()));
        let deciders = Deciders {
            people,
            quorum: rule.quorum,
            room: rule.approvals_room.clone(),
            counts_requester: rule.self_approval || !is_named,
            groups,
            ..Deciders::default()
        };
        Some(RequiredApproval { deciders, is_named, may_last: rule.allow_for_conversation })
    }
}
