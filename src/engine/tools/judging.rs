//! Checks a tool call against its schema and the operator's policy, and returns a verdict: run it,
//! ask somebody first, or refuse it. It also describes calls for approval cards, and runs none.

use std::sync::Arc;

use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;
use teamhand_llm::ToolCall;
use teamhand_protocol::{PersonId, RoomKind};
use teamhand_text::{clip, one_line};

use super::{
    JsonObject, Tool,
    gate::{CallPermit, Gate},
    policy::{CallRate, RequiredApproval, Rule, RuleOutcome},
};
use crate::{
    domain::{Amendment, Completion, Conversation, OpenCall, signature},
    engine::approvals::{AskReason, CallDetails, Deciders},
};

const RULE_SEPARATOR: &str = " & ";

pub enum CallVerdict {
    Run(CallPermit),
    Ask(Deciders, AskReason),
    /// It will need approval, but the person is first asked for its missing arguments.
    Incomplete(Completion),
    /// Its tool has to prepare it first.
    Unprepared,
    /// The call cannot be made. The model reads why.
    Invalid(String),
    Deny(String),
    /// The rule wants more approvers than there are besides the person who asks.
    Unapprovable,
}

/// A rule that has a rate.
pub struct RatedRule {
    /// What its calls are counted under.
    pub key: String,
    /// What the audit log calls it.
    pub name: String,
    pub rate: CallRate,
}

/// Why arguments do not fit, in words for the model.
struct ArgumentErrors {
    words: String,
    only_missing: bool,
}

impl Gate {
    /// Judges a repaired call. It is judged again every time that it comes up, so an approval is
    /// only as good as the policy of the moment when the call runs.
    pub fn judge(&self, open: &OpenCall, conversation: &Conversation) -> CallVerdict {
        let call = &open.call;
        let Some(tool) = self.registry.get(&call.name) else {
            return CallVerdict::Invalid(format!(
                "{} is not available now. It did not run.",
                call.name
            ));
        };
        let written: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let arguments = written.as_object().cloned().unwrap_or_default();
        let required_approvals = match self.required_approvals(tool, &arguments, conversation) {
            Ok(required_approvals) => required_approvals,
            Err(why) => return CallVerdict::Deny(why),
        };
        let completion = match validate(tool, &written) {
            Ok(()) => None,
            Err(ArgumentErrors { words, only_missing }) => {
                let may_complete =
                    only_missing && !required_approvals.is_empty() && self.caller.may_ask();
                match Completion::of(&tool.spec.parameters, &written).filter(|_| may_complete) {
                    None => return CallVerdict::Invalid(words),
                    completion => completion,
                }
            }
        };
        if let Some(why) = tool.handler.forbidden_reason(&arguments) {
            return CallVerdict::Deny(why);
        }
        if tool.has_outside_effects() && self.caller.read_only {
            return CallVerdict::Deny(
                "You may only look things up: the person has not approved a plan yet.".into(),
            );
        }
        if tool.has_outside_effects() && conversation.planning && open.granted_by.is_empty() {
            return CallVerdict::Deny(
                "Not yet: put this in the plan, and wait for the person's Go.".into(),
            );
        }
        if !required_approvals.iter().all(|required| required.deciders.are_enough()) {
            return CallVerdict::Unapprovable;
        }
        if tool.handler.prepares() && open.prepared.as_ref() != Some(&call.arguments) {
            return CallVerdict::Unprepared;
        }
        completion
            .map(CallVerdict::Incomplete)
            .or_else(|| self.next_approval(tool, open, required_approvals, conversation))
            .unwrap_or_else(|| CallVerdict::Run(CallPermit { tool: tool.clone(), arguments }))
    }

    pub fn needs_preparation(&self, open: &OpenCall, conversation: &Conversation) -> bool {
        self.registry.get(&open.call.name).is_some_and(|tool| tool.handler.prepares())
            && matches!(self.judge(open, conversation), CallVerdict::Unprepared)
    }

    /// Whether the policy would let such a call run without approval.
    pub fn runs_without_approval(
        &self,
        tool: &str,
        mut arguments: Value,
        within: &Conversation,
    ) -> bool {
        let Some(tool) = self.registry.get(tool) else { return false };
        tool.handler.normalise(&mut arguments);
        let required_approvals =
            arguments.as_object().map(|arguments| self.required_approvals(tool, arguments, within));
        matches!(required_approvals, Some(Ok(required_approvals)) if required_approvals.is_empty())
    }

    /// The approvals that the call needs, or why it is forbidden. A subagent is checked as itself
    /// and as each agent above it, so it never has more rights than they do.
    fn required_approvals(
        &self,
        tool: &Arc<Tool>,
        arguments: &JsonObject,
        conversation: &Conversation,
    ) -> Result<Vec<RequiredApproval>, String> {
        let (requester, name) = (&self.caller.person, tool.name());
        if !self.caller.may_use(tool) {
            return Err(format!("You are a subagent that may not use {name}."));
        }
        let mut required_approvals = Vec::new();
        for rule in self.policy.rules_for(tool, &self.caller, arguments) {
            match rule.map(|(_, rule)| self.policy.judge(rule, requester)) {
                Some(RuleOutcome::Deny { reason }) => {
                    let reason = reason.map(|it| format!(" Its reason: {it}")).unwrap_or_default();
                    return Err(format!("The operator's policy forbids {name}.{reason}"));
                }
                Some(RuleOutcome::Ask(required)) => required_approvals.push(required),
                Some(RuleOutcome::Allow) => {}
                None if tool.properties.asks
                    && !tool.handler.is_harmless(arguments, conversation) =>
                {
                    required_approvals.push(RequiredApproval::of(requester));
                }
                None => {}
            }
        }
        required_approvals
            .extend(self.caller.needs_approval_for(tool).then(|| RequiredApproval::of(requester)));
        let outlasts = self.caller.unattended && tool.handler.outlasts_run(arguments);
        required_approvals.extend(outlasts.then(|| RequiredApproval::of(requester)));
        Ok(required_approvals)
    }

    /// The next approval that the call lacks. The requester's consent comes first, and then each
    /// rule's approvers.
    fn next_approval(
        &self,
        tool: &Tool,
        open: &OpenCall,
        mut required_approvals: Vec<RequiredApproval>,
        conversation: &Conversation,
    ) -> Option<CallVerdict> {
        let requester = &self.caller.person;
        let ask_requester = |ground| Some(CallVerdict::Ask(Deciders::only(requester), ground));
        if !open.granted_by.contains(requester) {
            if tool.personal && self.caller.place.kind != RoomKind::Direct {
                return ask_requester(AskReason::OwnAccount);
            }
            if let Some(Amendment::EditedBy(editor)) = &open.amended
                && editor.id != *requester
            {
                return ask_requester(AskReason::EditedBy(editor.clone()));
            }
        }
        let was_cut_off = conversation.is_uncertain(&open.call);
        let may_last = !was_cut_off
            && !tool.handler.prepares()
            && required_approvals.iter().all(|required| required.may_last);
        let allowed = conversation.allowed_by(tool.name(), &self.rule_name(&open.call));
        let granted_by: Vec<PersonId> =
            open.granted_by.iter().chain(allowed.iter().filter(|_| may_last)).cloned().collect();
        // Named approvers take the place of the requester's own approval, as they do in one rule.
        if required_approvals.iter().any(|required| required.is_named) {
            required_approvals.retain(|required| required.is_named);
        }
        match required_approvals
            .into_iter()
            .find(|required| !required.deciders.are_satisfied_by(&granted_by))
        {
            Some(RequiredApproval { deciders, .. }) => {
                let may_allow_here = may_last && self.caller.lineage.is_empty();
                Some(CallVerdict::Ask(deciders, AskReason::Policy { may_allow_here }))
            }
            None if was_cut_off && open.granted_by.is_empty() => {
                ask_requester(AskReason::Policy { may_allow_here: false })
            }
            None => None,
        }
    }

    /// The rule of each agent that has one for the call, from the top down, with its number.
    fn rules(&self, call: &ToolCall) -> Vec<(usize, &Rule)> {
        let tool = self.registry.get(&call.name).filter(|_| !self.policy.is_empty());
        let Some(tool) = tool else { return Vec::new() };
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        self.policy.rules_for(tool, &self.caller, &arguments).into_iter().flatten().collect()
    }

    /// The rule name that the call is audited under. A subagent's call can fall under several
    /// rules.
    pub fn rule_name(&self, call: &ToolCall) -> String {
        let mut names: Vec<_> =
            self.rules(call).iter().map(|(number, rule)| rule.name(*number)).collect();
        names.dedup();
        if names.is_empty() { "default".into() } else { names.join(RULE_SEPARATOR) }
    }

    pub fn rates(&self, call: &ToolCall) -> Vec<RatedRule> {
        let rated = self.rules(call).into_iter().filter_map(|(number, rule)| {
            Some(RatedRule { rate: rule.rate?, key: rule.key.clone(), name: rule.name(number) })
        });
        rated.collect()
    }

    /// Whether the policy would judge the tool's call by the same rules with other arguments.
    pub fn has_same_rule(&self, tool: &str, arguments: &JsonObject, others: &Value) -> bool {
        let (Some(tool), Some(others)) = (self.registry.get(tool), others.as_object()) else {
            return false;
        };
        let numbers = |arguments| {
            let rules = self.policy.rules_for(tool, &self.caller, arguments).into_iter();
            rules.map(|rule| rule.map(|(number, _)| number))
        };
        numbers(arguments).eq(numbers(others))
    }

    /// The people who would decide the call under each rule.
    pub fn approvers(&self, call: &ToolCall) -> Vec<Deciders> {
        let rules = self.rules(call).into_iter();
        let asking =
            rules.filter_map(|(_, rule)| match self.policy.judge(rule, &self.caller.person) {
                RuleOutcome::Ask(required) => Some(required.deciders),
                RuleOutcome::Allow | RuleOutcome::Deny { .. } => None,
            });
        asking.collect()
    }

    /// The call's details for an approval card, with the tool's preview of what it would do.
    pub fn approval_details(&self, call: &ToolCall, conversation: &Conversation) -> CallDetails {
        let (shown, tool) = (self.shown(call), self.registry.get(&call.name));
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let about = tool.and_then(|tool| tool.handler.preview_effect(&arguments, conversation));
        CallDetails { about: about.unwrap_or(shown.about), ..shown }
    }

    /// The call's details for a card.
    pub fn shown(&self, call: &ToolCall) -> CallDetails {
        let spec = self.registry.get(&call.name).map(|tool| &tool.spec);
        let about = spec
            .and_then(|spec| spec.description.trim().split_inclusive(". ").next()?.lines().next());
        CallDetails {
            tool: call.name.clone(),
            about: one_line(about.unwrap_or_default(), 150),
            arguments: call.arguments.clone(),
            readable: self.registry.get(&call.name).and_then(|tool| {
                tool.handler.readable(&serde_json::from_str(&call.arguments).ok()?)
            }),
            schema: spec.map(|spec| spec.parameters.clone()).unwrap_or_default(),
            signature: signature(call),
            rule: self.rule_name(call),
        }
    }
}

/// Whether a rule is one of those that [`Gate::rule_name`] names.
pub fn is_among(rule: &str, rules: &str) -> bool {
    rules.split(RULE_SEPARATOR).any(|it| it == rule)
}

fn validate(tool: &Tool, arguments: &Value) -> Result<(), ArgumentErrors> {
    let faults =
        tool.validator().into_iter().flat_map(|validator| validator.iter_errors(arguments));
    let faults: Vec<_> = faults.take(100).collect();
    if faults.is_empty() && arguments.is_object() {
        return Ok(());
    }
    let line = |fault: &ValidationError<'_>| {
        let at = Some(fault.instance_path().as_str()).filter(|at| !at.is_empty());
        format!("- {}: {}", at.unwrap_or("arguments"), clip(&fault.to_string(), 300))
    };
    let lacks = |fault: &ValidationError<'_>| {
        matches!(fault.kind(), ValidationErrorKind::Required { .. }) || fault.instance().is_null()
    };
    Err(ArgumentErrors {
        words: format!(
            "The call did not run, because its arguments do not fit the schema:\n{}\nThe schema is {}",
            faults.iter().take(8).map(line).collect::<Vec<_>>().join("\n"),
            clip(&tool.spec.parameters.to_string(), 1500)
        ),
        only_missing: faults.iter().all(lacks),
    })
}
