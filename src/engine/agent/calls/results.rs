//! Records the start and the end of a tool call in the journal and the audit log, and queues its
//! effects: chat messages, file changes and other writes to the store.

use rust_i18n::t;
use teamhand_llm::{CallId, ToolCall, ToolResult};
use teamhand_protocol::Content;

use crate::{
    domain::{Event, OpenCall, RunOutcome, ThreadUpdate, fence},
    engine::{
        agent::plan_card,
        session::{ActiveSession, Journal, end_run},
        tools::{Effect, Tool, ToolOutput},
    },
    store::AuditKind,
    text::inline_code,
};

pub fn start(session: &mut ActiveSession<'_>, call: &ToolCall, tool: &Tool) {
    let repeatable = tool.is_repeatable();
    let started = Event::ToolStarted { call: call.id.clone(), tool: call.name.clone(), repeatable };
    session.journal.record(started);
    if tool.personal {
        mark_private(&mut session.journal);
    }
    audit(session, AuditKind::Started, call);
    let ActiveSession { journal, presenter, gate, .. } = session;
    presenter.show_call(journal, gate.progress_line(call));
}

/// Records that the model reads what came of the person's own sign-in.
pub fn mark_private(journal: &mut Journal<'_>) {
    if !journal.state().thread.used_sign_in {
        journal.record(Event::ThreadUpdated { update: ThreadUpdate::SignInUsed });
    }
}

/// Ends a call with its output. The text is already scrubbed and, if external, marked as untrusted.
pub fn deliver(session: &mut ActiveSession<'_>, call: &CallId, output: ToolOutput) {
    let ToolOutput { mut text, images, is_error, effects, .. } = output;
    if is_error {
        text = format!("{text}\n{}", fence::note("The tool reports a failure."));
    }
    finish(session, ToolResult { call: call.clone(), text, images, is_error });
    for effect in effects {
        let journal = &mut session.journal;
        match effect {
            Effect::Record(event) => journal.record(*event),
            Effect::Plan(plan) => plan_card::show_plan(journal, plan),
            Effect::Change(changes) => {
                for update in changes.versions().map(ThreadUpdate::FileWritten) {
                    journal.record(Event::ThreadUpdated { update });
                }
                journal.pending.files.push(changes)
            }
            Effect::Write(write) => journal.pending.of_features.push(write),
            Effect::Denied { tool, rule } => journal.audit(AuditKind::Denied, &tool, rule),
            Effect::Send(file) => journal.say(Content::File(file)),
            Effect::Tell(notice) => journal.say(Content::Notice(notice)),
            Effect::Post(outgoing) => journal.pending.outbox.push(*outgoing),
            Effect::EndSilently => end_run(session, RunOutcome::Silent),
        }
    }
}

/// Ends a call as a failure, with a note on why it has no result.
pub fn refuse(session: &mut ActiveSession<'_>, call: &CallId, why: &str) {
    fail(session, call, fence::note(why));
}

/// Ends a call as a failure, with a text already wrapped in the tags that mark its source.
pub fn fail(session: &mut ActiveSession<'_>, call: &CallId, text: String) {
    finish(session, ToolResult { call: call.clone(), text, images: Vec::new(), is_error: true });
}

/// Ends a call that was not allowed to start, and says if an earlier attempt may have taken effect.
pub fn decline(session: &mut ActiveSession<'_>, call: &ToolCall, why: &str) {
    let outcome = match session.state().is_uncertain(call) {
        true => "It did not run again, but the attempt that was cut off may have taken effect.",
        false => "It did not run.",
    };
    refuse(session, &call.id, &format!("{why} {outcome}"));
}

/// Declines a call, and audits that it was denied.
pub fn deny(session: &mut ActiveSession<'_>, call: &ToolCall, why: &str) {
    audit(session, AuditKind::Denied, call);
    decline(session, call, why);
}

/// Ends a call that was stopped before it began. If it had an approval, that is audited.
pub fn cancel(session: &mut ActiveSession<'_>, open: &OpenCall, why: &str) {
    match open.granted_by.is_empty() {
        true => decline(session, &open.call, why),
        false => deny(session, &open.call, why),
    }
}

/// Denies a call that too few people could approve, and tells the person.
pub fn deny_unapprovable(session: &mut ActiveSession<'_>, call: &ToolCall) {
    session.journal.say(Content::Notice(
        t!("approval.too_few", title = inline_code(&session.gate.title_of(&call.name))).into(),
    ));
    deny(session, call, "Too few people besides the one who asks may approve this call.");
}

/// Ends a call as a success, with a note in place of its result.
pub fn confirm(session: &mut ActiveSession<'_>, call: &CallId, note: &str) {
    deliver(session, call, ToolOutput::text(fence::note(note)));
}

fn finish(session: &mut ActiveSession<'_>, result: ToolResult) {
    let open = session.state().calls.iter().find(|it| it.call.id == result.call && it.is_under_way);
    if let Some(call) = open.map(|open| open.call.clone()) {
        let kind = if result.is_error { AuditKind::Failed } else { AuditKind::Succeeded };
        audit(session, kind, &call);
    }
    let worked_ms = session.journal.take_elapsed_ms();
    session.journal.record(Event::ToolFinished { result, worked_ms });
}

pub fn audit(session: &mut ActiveSession<'_>, kind: AuditKind, call: &ToolCall) {
    session.journal.audit(kind, &call.name, session.gate.rule_name(call));
}
