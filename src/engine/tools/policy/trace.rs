//! Says what each rule made of one call, for `teamhand policy explain`.

use super::{Caller, Policy, Rule};
use crate::engine::tools::{JsonObject, Tool};

/// What became of a rule that covers the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleOutcome {
    Applies,
    OtherPerson,
    OtherRoom,
    OtherAgent,
    OtherArguments,
    /// It would match, but an earlier rule has decided.
    NotReached,
}

/// Each rule that covers the tool, in order, with its number and what became of it.
pub fn trace<'p>(
    policy: &'p Policy,
    tool: &Tool,
    caller: &Caller,
    arguments: &JsonObject,
) -> Vec<(usize, &'p Rule, RuleOutcome)> {
    let deciding = policy.rules_for(tool, caller, arguments);
    let outcome = |number, rule: &Rule| match rule {
        _ if deciding.iter().flatten().any(|(it, _)| *it == number) => RuleOutcome::Applies,
        _ if policy.is_for_person(rule, caller) != Some(true) => RuleOutcome::OtherPerson,
        _ if !rule.is_for_place(&caller.place) => RuleOutcome::OtherRoom,
        _ if !caller.agents().any(|agent| rule.is_for_agent(agent)) => RuleOutcome::OtherAgent,
        _ if !rule.holds_for(tool, arguments) => RuleOutcome::OtherArguments,
        _ => RuleOutcome::NotReached,
    };
    let covering = (1..).zip(&policy.rules).filter(|(_, rule)| rule.covers(tool));
    covering.map(|(number, rule)| (number, rule, outcome(number, rule))).collect()
}
