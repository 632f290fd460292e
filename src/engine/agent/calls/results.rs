//! Records the start and the end of a tool call in the journal and the audit log, and queues its
//! effects: chat messages, file changes and other writes to the store.

use rust_i18n::t;
use teamhand_llm::{CallId, Image, ToolCall, ToolResult};
use teamhand_protocol::Content;

use crate::{
    domain::{Event, fence},
    engine::{
        agent::plan_card,
        session::{ActiveSession, Journal},
        tools::{Effect, Gate, Tool, ToolOutput},
    },
    store::AuditKind,
};

pub fn start(session: &mut ActiveSession<'_>, gate: &Gate, call: &ToolCall, tool: &Tool) {
    let ActiveSession { journal, presenter, hooks, .. } = session;
    let repeatable = tool.is_repeatable();
    journal.record(Event::ToolStarted {
        call: call.id.clone(),
        tool: call.name.clone(),
        repeatable,
    });
    audit(journal, gate, AuditKind::Started, call);
    hooks.before_tool(call).for_each(|progress| presenter.show_call(journal, progress));
}

/// Ends a call with its output. The text is already scrubbed and, if external, marked as untrusted.
pub fn deliver(journal: &mut Journal<'_>, gate: &Gate, call: &CallId, output: ToolOutput) {
    let ToolOutput { mut text, images, is_error, effects, .. } = output;
    if is_error {
        text = format!("{text}\n{}", fence::note("The tool reports a failure."));
    }
    finish(journal, gate, call, text, images, is_error);
    for effect in effects {
        match effect {
            Effect::Record(event) => journal.record(*event),
            Effect::Plan(plan) => plan_card::show_plan(journal, plan),
            Effect::Change(changes) => journal.change_files(changes),
            Effect::Write(write) => journal.write_with_commit(write),
            Effect::Send(file) => journal.say(Content::File(file)),
            Effect::Tell(notice) => journal.say(Content::Notice(notice)),
            Effect::Post(outgoing) => journal.post(*outgoing),
        }
    }
}

/// Ends a call as a failure, with a note on why it has no result.
pub fn refuse(journal: &mut Journal<'_>, gate: &Gate, call: &CallId, why: &str) {
    finish(journal, gate, call, fence::note(why), Vec::new(), true);
}

/// Ends a call that was not allowed to start, and says if an earlier attempt may have taken effect.
pub fn decline(journal: &mut Journal<'_>, gate: &Gate, call: &ToolCall, why: &str) {
    let outcome = match journal.state().is_uncertain(call) {
        true => "It did not run again, but the attempt that was cut off may have taken effect.",
        false => "It did not run.",
    };
    refuse(journal, gate, &call.id, &format!("{why} {outcome}"));
}

/// Declines a call, and audits that it was denied.
pub fn deny(journal: &mut Journal<'_>, gate: &Gate, call: &ToolCall, why: &str) {
    audit(journal, gate, AuditKind::Denied, call);
    decline(journal, gate, call, why);
}

/// Denies a call that too few people could approve, and tells the person.
pub fn deny_unapprovable(journal: &mut Journal<'_>, gate: &Gate, call: &ToolCall) {
    journal.say(Content::Notice(t!("approval.too_few", tool = call.name).into()));
    deny(journal, gate, call, "Too few people besides the one who asks may approve this call.");
}

/// Ends a call as a success, with a note in place of its result.
pub fn confirm(journal: &mut Journal<'_>, gate: &Gate, call: &CallId, note: &str) {
    finish(journal, gate, call, fence::note(note), Vec::new(), false);
}

pub fn finish(
    journal: &mut Journal<'_>,
    gate: &Gate,
    call: &CallId,
    text: String,
    images: Vec<Image>,
    is_error: bool,
) {
    let under_way = journal.state().calls.iter().find(|it| it.call.id == *call && it.is_under_way);
    if let Some(call) = under_way.map(|open| open.call.clone()) {
        audit(
            journal,
            gate,
            if is_error { AuditKind::Failed } else { AuditKind::Succeeded },
            &call,
        );
    }
    let (result, worked_ms) =
        (ToolResult { call: call.clone(), text, images, is_error }, journal.take_elapsed_ms());
    journal.record(Event::ToolFinished { result, worked_ms });
}

pub fn audit(journal: &mut Journal<'_>, gate: &Gate, kind: AuditKind, call: &ToolCall) {
    journal.audit(kind, &call.name, gate.rule_name(call));
}
