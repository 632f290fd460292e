//! Updates a conversation in memory for the events that take a tool call from being made to having
//! a result. An *allowance* approves a tool for the rest of the conversation, and
//! `uncertain` lists the calls that may or may not have taken effect.

use teamhand_llm::{CallId, Message, ToolResult};
use teamhand_text::clip;

use crate::domain::{
    Allowance, Amendment, ApprovedCall, CallStage, Choice, Conversation, Decision, Effort, Event,
    OpenCall, fence, signature,
};

const MAX_UNCERTAIN_CALLS: usize = 32;

impl Conversation {
    /// Applies an event about one open call. It is ignored if the call already has its result.
    pub(super) fn update_call(&mut self, call: &CallId, event: &Event) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        match event {
            Event::Asked { approval, outcome_unknown, .. } => {
                open.stage = CallStage::Waiting(approval.clone());
                if *outcome_unknown {
                    // A repeat needs its approvals and its answers afresh.
                    open.granted_by.clear();
                    open.answers.clear();
                    open.is_under_way = false;
                    let call = signature(&open.call);
                    self.mark_uncertain(call);
                }
            }
            Event::Queued { .. } => open.stage = CallStage::Queued,
            Event::AskedAfterRestore { approval, .. } => {
                open.stage = CallStage::Waiting(approval.clone());
                open.restore_confirmed = true;
            }
            Event::Inquired { approval, asking, .. } => {
                open.stage = CallStage::Waiting(approval.clone());
                open.asking = Some(asking.clone());
            }
            Event::Answered { inquiry, values, .. } => {
                (open.stage, open.asking) = (CallStage::Ready, None);
                open.answers.push((inquiry.clone(), values.clone()));
            }
            Event::Amended { arguments, how, .. } => {
                // Approvals and answers were for the old arguments.
                let OpenCall { mut call, made_in, step, late, prepared, .. } = std::mem::take(open);
                call.arguments.clone_from(arguments);
                let amended = Some(how.clone());
                *open = OpenCall {
                    call,
                    made_in,
                    step,
                    late,
                    prepared,
                    amended,
                    ..OpenCall::default()
                };
            }
            Event::Routed { server, .. } => {
                // A call from before servers were recorded keeps its approvals and answers.
                if open.server.replace(server.clone()).is_some_and(|before| before != *server) {
                    open.granted_by.clear();
                    open.answers.clear();
                }
                let tool = open.call.name.clone();
                self.drop_allowances_unless_for(tool, server.clone());
            }
            Event::Delegated { fan_out, .. } => open.stage = CallStage::Delegated(fan_out.clone()),
            Event::Deferred { wait, .. } => open.stage = CallStage::Deferred(wait.clone()),
            Event::ToolStarted { repeatable, .. } => {
                open.stage = CallStage::Started { repeatable: *repeatable };
                open.is_under_way = true;
                self.uncertain.retain(|it| *it != signature(&open.call));
            }
            _ => {}
        }
    }

    /// Makes the queued calls ready that no longer come after one which waits for a person.
    pub(super) fn release_queued_calls(&mut self) {
        for at in 0..self.calls.len() {
            let open = &self.calls[at];
            if open.stage == CallStage::Queued
                && self.calls_before(open).all(|it| it.waits_for().is_none())
            {
                self.calls[at].stage = CallStage::Ready;
            }
        }
    }

    pub(super) fn allow(&mut self, allowance: &Allowance) {
        if !self.allowances.contains(allowance) {
            self.allowances.push(allowance.clone());
        }
    }

    /// Also offers the call's tool, which saves the run a step to find it.
    pub(super) fn approve_ahead(&mut self, call: &ApprovedCall) {
        self.offered.retain(|tool| *tool != call.tool);
        self.offered.push(call.tool.clone());
        self.approved_ahead = Some(call.clone());
    }

    /// Gives a call its final arguments. Only an approval of exactly those counts from now on.
    pub(super) fn prepared(&mut self, call: &CallId, arguments: &str) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        open.call.arguments = arguments.into();
        open.prepared = Some(arguments.into());
        open.granted_by.clear();
        if self.approved_ahead.take_if(|approved| approved.covers(&open.call)).is_some() {
            open.granted_by.extend(self.with.iter().map(|person| person.id.clone()));
        }
    }

    fn drop_allowances_unless_for(&mut self, tool: String, server: String) {
        if self.servers.get(&tool).is_some_and(|before| *before != server) {
            self.allowances.retain(|allowance| allowance.tool != tool);
        }
        self.servers.insert(tool, server);
    }

    /// Adds a subagent's spending to the run, and its uncertain calls to this conversation's.
    pub(super) fn collected(&mut self, effort: Effort, uncertain: &[String]) {
        self.update_run(|run| run.uncharged = run.uncharged.plus(effort));
        uncertain.iter().for_each(|call| self.mark_uncertain(call.clone()));
    }

    fn mark_uncertain(&mut self, call: String) {
        self.uncertain.retain(|it| *it != call);
        self.uncertain.insert(0, call);
        self.uncertain.truncate(MAX_UNCERTAIN_CALLS);
    }

    pub(super) fn decided(&mut self, decision: &Decision) {
        self.failed.retain(|failed| failed.approval != decision.approval);
        if self.start_button.take_if(|open| *open == decision.approval).is_some() {
            self.planning &= decision.choice == Choice::Continue;
        }
        let waited =
            self.calls.iter_mut().find(|open| open.waits_for() == Some(&decision.approval));
        let Some(open) = waited else { return };
        if decision.choice == Choice::SignedIn {
            (open.stage, open.sign_ins) = (CallStage::Ready, open.sign_ins + 1);
        } else if decision.choice.approves() || decision.choice == Choice::RunAgain {
            open.stage = CallStage::Ready;
            open.granted_by.extend(decision.by.iter().map(|person| person.id.clone()));
        }
        // Ties the coming allowance to the MCP server that the approval request was about.
        if let (Choice::AllowHere, Some(server)) = (decision.choice, open.server.clone()) {
            let tool = open.call.name.clone();
            self.drop_allowances_unless_for(tool, server);
        }
    }

    /// Gives each open call a placeholder result, since a prompt needs one, and marks it `late`.
    pub(super) fn add_placeholder_results(&mut self) {
        let waiting = self.calls.iter_mut().filter(|open| !open.late).map(|open| {
            open.late = true;
            let awaited = match open.stage {
                CallStage::Delegated(_) => "its subagents, which are still at work",
                CallStage::Deferred(_) => "what it has set going",
                CallStage::Queued => "a person to decide on an earlier call",
                _ => "a person to decide on its card",
            };
            let text = fence::note(&format!(
                "No result yet: this call waits for {awaited}. You will be told the outcome. Do not \
                 make it again, and do not say that it was done."
            ));
            ToolResult { call: open.call.id.clone(), text, images: Vec::new(), is_error: false }
        });
        waiting.collect::<Vec<_>>().into_iter().for_each(|result| self.insert_result(result));
    }

    pub(super) fn tool_finished(&mut self, result: &ToolResult, worked_ms: u64) {
        self.update_run(|run| run.worked_ms += worked_ms);
        let Some(at) = self.calls.iter().position(|open| open.call.id == result.call) else {
            return;
        };
        let finished = self.calls.remove(at);
        let is_step_waiting =
            self.calls.iter().any(|it| it.is_in_step_of(&finished) && it.depends_on_person());
        let OpenCall { call, late, amended, .. } = finished;
        self.update_run(|run| run.record_result(&call, result));
        let mut result = result.clone();
        if let Some(how) = amended {
            let how = match how {
                Amendment::Completed => "The person completed".into(),
                Amendment::EditedBy(editor) => format!("{:?} edited", editor.name),
            };
            let notice =
                format!("{how} the arguments, which became {}", clip(&call.arguments, 2_000));
            result.text = format!("{}\n{}", fence::note(&notice), result.text);
        }
        if late {
            let how = if result.is_error { "did not succeed" } else { "is finished" };
            let arguments = clip(&call.arguments, 200);
            let heading = format!("Your earlier call {} {arguments} {how}:", call.name);
            let was_unread = self.unread_input;
            self.push_input(format!("{}\n{}", fence::note(&heading), result.text), result.images);
            // The model is resumed once for a step, with all of its results.
            self.unread_input = was_unread || !is_step_waiting;
        } else {
            self.insert_result(result);
            self.unread_results = true;
        }
    }

    /// Inserts a result of the last step in the order of its calls, ahead of any later message.
    fn insert_result(&mut self, result: ToolResult) {
        let Some((at, step)) = self.last_step() else { return };
        let rank = |id: &CallId| step.calls.iter().position(|call| call.id == *id);
        let earlier = self.messages[at + 1..].iter().take_while(
            |message| matches!(message, Message::Tool(other) if rank(&other.call) < rank(&result.call)),
        );
        self.messages.insert(at + 1 + earlier.count(), Message::Tool(result));
    }
}
