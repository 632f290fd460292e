//! How a call goes from being made to having a result, and where that result is put.

use crate::{
    approvals::{ApprovalId, Choice, Decision},
    model::{CallId, Message, ToolResult},
    session::{Amendment, Conversation, OpenCall, Stage, fence, signature},
    text::clip,
};

const DOUBTS_KEPT: usize = 32;

impl Conversation {
    pub(super) fn asked(&mut self, call: &CallId, approval: &ApprovalId, outcome_unknown: bool) {
        let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call) else { return };
        open.stage = Stage::Waiting(approval.clone());
        if outcome_unknown {
            // A repeat needs its approvals and its answers afresh.
            open.granted_by.clear();
            open.answers.clear();
            open.is_under_way = false;
            let call = signature(&open.call);
            self.doubt(call);
        }
    }

    pub(super) fn doubt(&mut self, call: String) {
        self.doubted.retain(|doubted| *doubted != call);
        self.doubted.insert(0, call);
        self.doubted.truncate(DOUBTS_KEPT);
    }

    pub(super) fn decided(&mut self, decision: &Decision) {
        if self.invitation.take_if(|open| *open == decision.approval).is_some() {
            self.planning &= decision.choice == Choice::Continue;
        }
        let waited =
            self.calls.iter_mut().find(|open| open.waits_for() == Some(&decision.approval));
        let Some(open) = waited else { return };
        if decision.choice == Choice::SignedIn {
            (open.stage, open.sign_ins) = (Stage::Ready, open.sign_ins + 1);
        } else if decision.choice.approves() || decision.choice == Choice::RunAgain {
            open.stage = Stage::Ready;
            open.granted_by.extend(decision.by.iter().map(|person| person.id.clone()));
        }
    }

    pub(super) fn stand_in(&mut self) {
        let waiting = self.calls.iter_mut().filter(|open| !open.late).map(|open| {
            open.late = true;
            let awaited = match open.stage {
                Stage::Delegated(_) => "its subagents, which are still at work",
                _ => "a person to decide on its card",
            };
            let text = fence::note(&format!(
                "No result yet: this call waits for {awaited}. You will be told the outcome. Do not \
                 make it again, and do not say that it was done."
            ));
            ToolResult { call: open.call.id.clone(), text, images: Vec::new(), is_error: false }
        });
        waiting.collect::<Vec<_>>().into_iter().for_each(|result| self.place(result));
    }

    pub(super) fn tool_finished(&mut self, result: &ToolResult) {
        let Some(at) = self.calls.iter().position(|open| open.call.id == result.call) else {
            return;
        };
        let OpenCall { call, late, amended, .. } = self.calls.remove(at);
        self.in_run(|run| run.finished(&call, result));
        let mut result = result.clone();
        if let Some(how) = amended {
            let how = match how {
                Amendment::Completed => "The person completed".into(),
                Amendment::EditedBy(editor) => format!("{:?} edited", editor.name),
            };
            let word =
                format!("{how} the arguments, which became {}", clip(&call.arguments, 2_000));
            result.text = format!("{}\n{}", fence::note(&word), result.text);
        }
        if late {
            let how = if result.is_error { "did not succeed" } else { "is finished" };
            let arguments = clip(&call.arguments, 200);
            let heading = format!("Your earlier call {} {arguments} {how}:", call.name);
            self.show(format!("{}\n{}", fence::note(&heading), result.text), result.images);
        } else {
            self.place(result);
            self.results = true;
        }
    }

    /// Puts a result of the last step among its fellows, ahead of anything said since.
    fn place(&mut self, result: ToolResult) {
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
