//! Updates a conversation in memory for the events that take a tool call from being made to having
//! a result. An *allowance* approves a tool for the rest of the conversation, and `doubted` lists
//! the calls that may or may not have taken effect.

use teamhand_llm::{CallId, Message, ToolCall, ToolResult};
use teamhand_text::clip;

use crate::domain::{
    conversation::{Amendment, CallStage, Conversation, OpenCall},
    decision::{ApprovalId, Choice, Decision},
    event::Asking,
    fence,
    inquiry::Inquiry,
    run::signature,
    subagent::{Effort, FanOutId},
};

const MAX_UNCERTAIN_CALLS: usize = 32;

impl Conversation {
    fn update_call(&mut self, call: &CallId, change: impl FnOnce(&mut OpenCall)) {
        self.calls.iter_mut().find(|open| open.call.id == *call).map(change);
    }

    pub(super) fn asked(&mut self, call: &CallId, approval: &ApprovalId, outcome_unknown: bool) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        open.stage = CallStage::Waiting(approval.clone());
        if outcome_unknown {
            // A repeat needs its approvals and its answers afresh.
            open.granted_by.clear();
            open.answers.clear();
            open.is_under_way = false;
            let call = signature(&open.call);
            self.mark_uncertain(call);
        }
    }

    pub(super) fn asked_after_restore(&mut self, call: &CallId, approval: &ApprovalId) {
        self.update_call(call, |open| {
            (open.stage, open.restore_confirmed) = (CallStage::Waiting(approval.clone()), true);
        });
    }

    pub(super) fn inquired(&mut self, call: &CallId, approval: &ApprovalId, asking: &Asking) {
        self.update_call(call, |open| {
            (open.stage, open.asking) =
                (CallStage::Waiting(approval.clone()), Some(asking.clone()));
        });
    }

    pub(super) fn answered(&mut self, call: &CallId, inquiry: &Inquiry, values: &[String]) {
        self.update_call(call, |open| {
            (open.stage, open.asking) = (CallStage::Ready, None);
            open.answers.push((inquiry.clone(), values.to_vec()));
        });
    }

    pub(super) fn amended(&mut self, call: &CallId, arguments: &str, how: &Amendment) {
        self.update_call(call, |open| {
            let call = ToolCall { arguments: arguments.to_owned(), ..open.call.clone() };
            let (amended, prepared) = (Some(how.clone()), open.prepared.take());
            let fresh = OpenCall::new(call, open.made_in.take());
            *open = OpenCall { late: open.late, amended, prepared, ..fresh };
        });
    }

    pub(super) fn prepared(&mut self, call: &CallId, arguments: &str) {
        self.update_call(call, |open| {
            open.call.arguments = arguments.to_owned();
            open.prepared = Some(arguments.to_owned());
            open.granted_by.clear();
        });
    }

    /// Records the call's MCP server, and drops approvals and answers that were for another. A call
    /// from before servers were recorded keeps them.
    pub(super) fn routed(&mut self, call: &CallId, server: &str) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        if open.server.replace(server.to_owned()).is_some_and(|before| before != server) {
            open.granted_by.clear();
            open.answers.clear();
        }
        let tool = open.call.name.clone();
        self.drop_allowances_unless_for(tool, server.to_owned());
    }

    fn drop_allowances_unless_for(&mut self, tool: String, server: String) {
        if self.servers.get(&tool).is_some_and(|before| *before != server) {
            self.allowances.retain(|allowance| allowance.tool != tool);
        }
        self.servers.insert(tool, server);
    }

    pub(super) fn delegated(&mut self, call: &CallId, fan_out: &FanOutId) {
        self.update_call(call, |open| open.stage = CallStage::Delegated(fan_out.clone()));
    }

    pub(super) fn collected(&mut self, effort: Effort, doubted: &[String]) {
        self.update_run(|run| run.owed = run.owed.plus(effort));
        doubted.iter().for_each(|call| self.mark_uncertain(call.clone()));
    }

    fn mark_uncertain(&mut self, call: String) {
        self.doubted.retain(|doubted| *doubted != call);
        self.doubted.insert(0, call);
        self.doubted.truncate(MAX_UNCERTAIN_CALLS);
    }

    pub(super) fn decided(&mut self, decision: &Decision) {
        self.failed.retain(|failed| failed.approval != decision.approval);
        if self.invitation.take_if(|open| *open == decision.approval).is_some() {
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
        // The allowance that follows is for the server that the card was about.
        if let (Choice::AllowHere, Some(server)) = (decision.choice, open.server.clone()) {
            let tool = open.call.name.clone();
            self.drop_allowances_unless_for(tool, server);
        }
    }

    /// Gives each open call a placeholder result, since every call in a prompt needs one.
    pub(super) fn add_placeholder_results(&mut self) {
        let waiting = self.calls.iter_mut().filter(|open| !open.late).map(|open| {
            open.late = true;
            let awaited = match open.stage {
                CallStage::Delegated(_) => "its subagents, which are still at work",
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

    pub(super) fn tool_started(&mut self, call: &CallId, repeatable: bool) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        (open.stage, open.is_under_way) = (CallStage::Started { repeatable }, true);
        self.doubted.retain(|doubted| *doubted != signature(&open.call));
    }

    pub(super) fn tool_finished(&mut self, result: &ToolResult, worked_ms: u64) {
        self.update_run(|run| run.worked_ms += worked_ms);
        let Some(at) = self.calls.iter().position(|open| open.call.id == result.call) else {
            return;
        };
        let OpenCall { call, late, amended, .. } = self.calls.remove(at);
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
            self.push_input(format!("{}\n{}", fence::note(&heading), result.text), result.images);
        } else {
            self.insert_result(result);
            self.results = true;
        }
    }

    /// Inserts a result of the last step in the order of its calls, ahead of any later message.
    fn insert_result(&mut self, result: ToolResult) {
        let step = self.messages.iter().enumerate().rev().find_map(|(at, message)| match message {
            Message::Assistant(assistant) => Some((at, assistant)),
            Message::User { .. } | Message::Tool(_) => None,
        });
        let Some((at, step)) = step else { return };
        let rank = |id: &CallId| step.calls.iter().position(|call| call.id == *id);
        let earlier = self.messages[at + 1..].iter().take_while(
            |message| matches!(message, Message::Tool(other) if rank(&other.call) < rank(&result.call)),
        );
        self.messages.insert(at + 1 + earlier.count(), Message::Tool(result));
    }
}
