//! Checks a tool call against its schema and the operator's policy, and returns a verdict: run it,
//! ask somebody first, or refuse it. It runs none.

use itertools::Itertools;
use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;
use teamhand_llm::ToolCall;
use teamhand_protocol::{PersonId, RoomKind};
use teamhand_text::clip;

use super::{
    CallPermit, Gate, JsonObject, Tool,
    policy::{CallRate, RequiredApproval, Rule, RuleAction, RuleOutcome, trace},
};
use crate::{
    domain::{Amendment, Completion, Conversation, OpenCall},
    engine::approvals::{AskReason, Deciders},
};

const RULE_SEPARATOR: &str = " & ";
/// What the model reads when it tries to act before the person has approved its plan.
pub const WAIT_FOR_GO: &str = "Not yet: put this in the plan, and wait for the person's Go.";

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

/// How the policy treats a call, whatever else may be wrong with it.
pub struct Explanation<'g> {
    /// Each rule that covers its tool, with its number.
    pub rules: Vec<(usize, &'g Rule, RuleOutcome)>,
    /// Who has to approve it, or why it is forbidden.
    pub approvals: Result<Vec<Deciders>, String>,
}

impl Gate {
    /// Judges a repaired call. It is judged again every time that it comes up, so an approval is
    /// only as good as the policy of the moment when the call runs.
    pub fn judge(&self, open: &OpenCall, conversation: &Conversation) -> CallVerdict {
        let ToolCall { name, arguments: text, .. } = &open.call;
        let Some(tool) = self.registry.get(name) else {
            return CallVerdict::Invalid(format!("{name} is not available now. It did not run."));
        };
        let written: Value = serde_json::from_str(text).unwrap_or_default();
        let arguments = written.as_object().cloned().unwrap_or_default();
        let required = match self.required_approvals(tool, &arguments, conversation) {
            Ok(required) => required,
            Err(why) => return CallVerdict::Deny(why),
        };
        let errors = tool.validator().into_iter().flat_map(|it| it.iter_errors(&written));
        let errors: Vec<_> = errors.take(100).collect();
        let mut completion = None;
        if !errors.is_empty() || !written.is_object() {
            if errors.iter().all(is_missing) && !required.is_empty() && self.caller.may_ask() {
                completion = Completion::of(&tool.spec.parameters, &written);
            }
            if completion.is_none() {
                return CallVerdict::Invalid(explain_errors(tool, &errors));
            }
        }
        if let Some(why) = tool.handler.forbidden_reason(&arguments) {
            return CallVerdict::Deny(why);
        }
        if tool.has_outside_effects() && self.caller.read_only {
            let why = "You may only look things up: the person has not approved a plan yet.";
            return CallVerdict::Deny(why.into());
        }
        if tool.has_outside_effects() && conversation.planning && open.granted_by.is_empty() {
            return CallVerdict::Deny(WAIT_FOR_GO.into());
        }
        if !required.iter().all(|approval| approval.deciders.are_enough()) {
            return CallVerdict::Unapprovable;
        }
        if tool.prepares(&arguments) && open.prepared.as_ref() != Some(text) {
            return CallVerdict::Unprepared;
        }
        completion
            .map(CallVerdict::Incomplete)
            .or_else(|| self.next_approval((tool, &arguments), open, required, conversation))
            .unwrap_or_else(|| CallVerdict::Run(CallPermit { tool: tool.clone(), arguments }))
    }

    pub fn needs_preparation(&self, open: &OpenCall, conversation: &Conversation) -> bool {
        let arguments = || serde_json::from_str(&open.call.arguments).unwrap_or_default();
        self.registry.get(&open.call.name).is_some_and(|tool| tool.prepares(&arguments()))
            && !self.is_too_early_to_prepare(open, conversation)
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
        let Some(arguments) = arguments.as_object() else { return false };
        self.required_approvals(tool, arguments, within).is_ok_and(|required| required.is_empty())
    }

    /// Explains a repaired call as the first of a conversation. None if there is no such tool.
    pub fn explain(&self, call: &ToolCall) -> Option<Explanation<'_>> {
        let tool = self.registry.get(&call.name)?;
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let required = self.required_approvals(tool, &arguments, &Conversation::default());
        let approvals = required.and_then(|required| {
            tool.handler.forbidden_reason(&arguments).map_or(Ok(()), Err)?;
            let own = tool
                .handler
                .needs_own_click(&arguments)
                .then(|| Deciders::only(&self.caller.person));
            Ok(own.into_iter().chain(deciding(required).map(|it| it.deciders)).collect())
        });
        Some(Explanation { rules: trace(&self.policy, tool, &self.caller, &arguments), approvals })
    }

    /// The approvals that the call needs, or why it is forbidden. A subagent is checked as itself
    /// and as each agent above it, so it never has more rights than they do.
    fn required_approvals(
        &self,
        tool: &Tool,
        arguments: &JsonObject,
        conversation: &Conversation,
    ) -> Result<Vec<RequiredApproval>, String> {
        let (requester, name) = (&self.caller.person, tool.name());
        if !self.caller.may_use(tool) {
            return Err(match self.caller.lineage.is_empty() {
                _ if !self.caller.room_allows(tool) => {
                    format!("{name} is not available, since this room's settings leave it out.")
                }
                true => format!("{name} is not available in this run."),
                false => format!("You are a subagent that may not use {name}."),
            });
        }
        let asks = || match tool.properties.asks {
            true => !tool.handler.is_harmless(arguments, conversation),
            false => self.may_leak(tool, arguments, conversation),
        };
        let mut required = Vec::new();
        for rule in self.policy.rules_for(tool, &self.caller, arguments) {
            match rule {
                Some((_, rule)) if rule.action == RuleAction::Deny => {
                    return Err(rule.refusal(name));
                }
                Some((_, rule)) => required.extend(self.policy.approval_under(rule, requester)),
                None => required.extend(asks().then(|| RequiredApproval::of(requester))),
            }
        }
        let outlasts = self.caller.unattended.is_some() && tool.handler.outlasts_run(arguments);
        if let Some(deciders) = tool.handler.other_deciders(arguments) {
            required.push(RequiredApproval { deciders, is_named: true, may_last: false });
        } else if outlasts
            || tool.handler.needs_own_click(arguments)
            || self.caller.needs_approval_for(tool)
        {
            required.push(RequiredApproval::of(requester));
        }
        if self.caller.is_listening() && !required.is_empty() {
            return Err(format!("{name} needs approval, and nobody has asked you for anything."));
        }
        Ok(required)
    }

    /// The next approval that the call lacks. The requester's consent comes first, and then each
    /// rule's approvers.
    fn next_approval(
        &self,
        (tool, arguments): (&Tool, &JsonObject),
        open: &OpenCall,
        required: Vec<RequiredApproval>,
        conversation: &Conversation,
    ) -> Option<CallVerdict> {
        let requester = &self.caller.person;
        let ask_requester =
            |ask_reason| Some(CallVerdict::Ask(Deciders::only(requester), ask_reason));
        if !open.granted_by.contains(requester) {
            if tool.personal && self.caller.place.kind != RoomKind::Direct {
                return ask_requester(AskReason::OwnAccount);
            }
            if let Some(Amendment::EditedBy(editor)) = &open.amended
                && editor.id != *requester
            {
                return ask_requester(AskReason::EditedBy(editor.clone()));
            }
            if tool.handler.needs_own_click(arguments)
                && tool.handler.other_deciders(arguments).is_none()
            {
                return ask_requester(AskReason::Policy { may_allow_here: false });
            }
        }
        // An approval `may_last` for the conversation, but not for an interrupted or prepared call.
        let was_cut_off = conversation.is_uncertain(&open.call);
        let may_last =
            !was_cut_off && !tool.prepares(arguments) && required.iter().all(|it| it.may_last);
        let allowed = conversation.allowed_by(tool.name(), &self.rule_name(&open.call));
        let granted_by: Vec<PersonId> =
            open.granted_by.iter().chain(allowed.iter().filter(|_| may_last)).cloned().collect();
        match deciding(required).find(|it| {
            !it.deciders.are_satisfied_by(&granted_by, requester, &self.caller.memberships)
        }) {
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
    pub(super) fn rules(&self, call: &ToolCall) -> Vec<(usize, &Rule)> {
        let tool = self.registry.get(&call.name).filter(|_| !self.policy.is_empty());
        let Some(tool) = tool else { return Vec::new() };
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        self.policy.rules_for(tool, &self.caller, &arguments).into_iter().flatten().collect()
    }

    /// The rule name that the call is audited under. A subagent's call can have several, joined.
    pub fn rule_name(&self, call: &ToolCall) -> String {
        let names = self.rules(call).into_iter().map(|(number, rule)| rule.name(number));
        let joined = names.dedup().join(RULE_SEPARATOR);
        if joined.is_empty() { "default".into() } else { joined }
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
        let approval = |(_, rule)| self.policy.approval_under(rule, &self.caller.person);
        let others = || {
            self.registry
                .get(&call.name)?
                .handler
                .other_deciders(&serde_json::from_str(&call.arguments).ok()?)
        };
        self.rules(call)
            .into_iter()
            .filter_map(approval)
            .map(|it| it.deciders)
            .chain(others())
            .collect()
    }
}

/// Named approvers take the place of the requester's own approval, as they do in one rule.
fn deciding(required: Vec<RequiredApproval>) -> impl Iterator<Item = RequiredApproval> {
    let has_named = required.iter().any(|approval| approval.is_named);
    required.into_iter().filter(move |approval| approval.is_named || !has_named)
}

/// Whether a rule is one of those that [`Gate::rule_name`] names.
pub fn is_among(rule: &str, rules: &str) -> bool {
    rules.split(RULE_SEPARATOR).any(|it| it == rule)
}

fn is_missing(error: &ValidationError<'_>) -> bool {
    matches!(error.kind(), ValidationErrorKind::Required { .. }) || error.instance().is_null()
}

/// Tells the model why its arguments do not fit the tool's schema.
pub(super) fn explain_errors(tool: &Tool, errors: &[ValidationError<'_>]) -> String {
    let line = |error: &ValidationError<'_>| {
        let at = Some(error.instance_path().as_str()).filter(|at| !at.is_empty());
        format!("- {}: {}", at.unwrap_or("arguments"), clip(&error.to_string(), 300))
    };
    format!(
        "The call did not run, because its arguments do not fit the schema:\n{}\nThe schema is {}",
        errors.iter().take(8).map(line).join("\n"),
        clip(&tool.spec.parameters.to_string(), 1500)
    )
}
