//! The parent agent's side of subagents: starts and stops them, forwards people's replies, and
//! reads their reports from the store. Changes, and long reports as files, go through the journal.
//! A fan-out is the group of subagents that one call started.

use jiff::Timestamp;
use serde_json::{Value, json};
use teamhand_llm::CallId;
use teamhand_text::one_line;

use super::{calls::results, long_text};
use crate::{
    domain::{
        Brief, CallStage, Delegation, Event, FanOutId, Input, RequestMode, RunId, Subagent,
        SubagentState, SubagentTask, UserMessage, fence, random_code,
    },
    engine::{
        approvals::{self, Question},
        session::{ActiveSession, Journal, ensure_run, enter_run},
        subagents::{self, Spawn, Stopping},
        tools::ToolOutput,
    },
    text::tokens,
};

/// What became of a message that may be the reply to a subagent's question.
pub(super) enum ReplyForwarding {
    /// It is not one, and no subagent has it.
    Not,
    /// It is the value of the field that was asked for, and nothing else.
    Whole,
    /// The subagent has a copy. The note goes with the message, in the run that waits for it.
    Copied { note: String, run: Option<RunId> },
}

/// Starts a subagent for each task, by the name of its definition. The call then waits for them.
pub fn delegate(
    session: &mut ActiveSession<'_>,
    call: &CallId,
    tasks: Vec<(String, SubagentTask)>,
) {
    let (fan_out, parent) = (FanOutId::new(random_code(10)), session.journal.session());
    let run = ensure_run(session);
    let has_depth_left = parent.lineage.len() + 1 < session.limits.subagent_depth.get() as usize;
    let read_only = session.state().planning || session.gate.caller.read_only;
    for ((agent, SubagentTask { goal, context, role, .. }), number) in tasks.into_iter().zip(1..) {
        let orchestrates =
            has_depth_left && role.is_some_and(|it| it.eq_ignore_ascii_case("orchestrator"));
        let link = Delegation { by: parent.id, run: run.clone(), agent, orchestrates, read_only };
        let task = match context.trim() {
            "" => goal.clone(),
            _ => format!("{goal}\n\nContext:\n{context}"),
        };
        let (with, inherited) =
            (session.journal.requester(), session.state().inherited_context(&task));
        let brief = Input::Briefed(Box::new(Brief { with, task, at: Timestamp::now(), inherited }));
        let spawn = Spawn { fan_out: fan_out.clone(), number, goal, link, brief };
        session.journal.pending.subagents.spawned.push(spawn);
    }
    session.journal.record(Event::Delegated { call: call.clone(), fan_out });
}

/// Gives the model the fan-out's unread reports, as the result of its call if that still waits.
pub async fn read_reports(
    session: &mut ActiveSession<'_>,
    fan_out: &FanOutId,
    max_tokens: u64,
) -> anyhow::Result<()> {
    let journal = &mut session.journal;
    // A stop or an earlier reading, if not yet stored, may have made these reports unwanted.
    journal.flush_if_changed().await?;
    let ended = subagents::unread_reports(journal.store(), journal.session().id, fan_out).await?;
    let Some(first) = ended.first() else { return Ok(()) };
    let stage = CallStage::Delegated(fan_out.clone());
    let waited = journal.state().calls.iter().find(|open| open.stage == stage);
    let (call, made_in) = waited.map(|open| (open.call.id.clone(), open.made_in.clone())).unzip();
    enter_run(session, made_in.flatten().or(first.session.lineage.last().map(|it| it.run.clone())));
    let share = max_tokens / ended.len() as u64;
    let reports = ended.iter().map(|subagent| take_report(&mut session.journal, subagent, share));
    let reports = fence::data("delegate_task", &Value::from_iter(reports).to_string());
    if let Some(call) = call {
        results::deliver(session, &call, ToolOutput::text(reports));
    } else {
        let note = "Subagents that were started earlier have ended. Pass on what they report:";
        session
            .journal
            .record(Event::ContextAdded { text: format!("{}\n{reports}", fence::note(note)) });
    }
    Ok(())
}

/// Marks a subagent's report as read, and returns it as the model gets it.
fn take_report(journal: &mut Journal<'_>, subagent: &Subagent, max_tokens: u64) -> Value {
    let Subagent { session, goal, state, report, .. } = subagent;
    journal.pending.subagents.collected.push((session.id, report.round));
    journal.record(Event::Collected {
        effort: report.since_retry,
        uncertain: report.uncertain.clone(),
    });
    if !report.rooms.is_empty() {
        let (rooms, messages) = (report.rooms.clone(), report.cited.clone());
        journal.record(Event::MessagesRead { rooms, messages });
    }
    journal.record_all(Event::addresses_read(report.addresses.clone()));
    if report.used_sign_in {
        results::mark_private(journal);
    }
    if !report.sources.is_empty() {
        journal.record(Event::Retrieved { sources: report.sources.clone() });
    }
    let mut text = report.conclusion.as_ref().map(|it| it.text.clone()).unwrap_or_default();
    if tokens::in_text(&text) > max_tokens && !report.rooms.is_empty() {
        // A file would stay readable once its rooms no longer are.
        let start = tokens::head(&text, max_tokens);
        text = format!("{start}… [Cut, since it is too long. For the rest, ask for less at once.]");
    } else if tokens::in_text(&text) > max_tokens {
        let start = tokens::head(&text, max_tokens / 2).to_owned();
        text = format!("{start}… [All of it is in the file {}]", long_text::save(journal, text));
    }
    let (success, effort) = (*state == SubagentState::Done, report.effort);
    json!({
        "goal": one_line(goal, 300),
        "success": success,
        (if success { "answer" } else { "error" }): text,
        "steps": effort.steps,
        "tool_calls": effort.calls,
        "tokens": effort.tokens,
        "seconds": effort.worked_ms.div_ceil(1000),
    })
}

pub fn stop_subagents(session: &mut ActiveSession<'_>) {
    session.journal.stop_subagents(Stopping::All);
    for open in session.state().calls.clone() {
        if matches!(open.stage, CallStage::Delegated(_)) {
            let why = "The subagents were stopped. Part of their work may have been done.";
            results::refuse(session, &open.call.id, why);
        }
    }
}

/// Forwards a reply to the subagent that asked. People write to the thread, and so to the parent,
/// whichever of its subagents asked.
pub async fn forward_reply(
    journal: &mut Journal<'_>,
    reply @ UserMessage { text, files, .. }: &UserMessage,
) -> anyhow::Result<ReplyForwarding> {
    let has_own_question = journal.state().calls.iter().any(|open| open.asking.is_some());
    let is_plain_text = reply.mode == RequestMode::Plain && !text.is_empty();
    if journal.is_subagent() || has_own_question || !is_plain_text {
        return Ok(ReplyForwarding::Not);
    }
    let asked = approvals::open_subagent_question(journal.store(), journal.session()).await?;
    let Some((subagent, Question::Inquiry { inquiry, field })) = asked else {
        return Ok(ReplyForwarding::Not);
    };
    let mut copy = UserMessage { message: None, in_thread: false, quote: None, ..reply.clone() };
    copy.files.clear();
    let run = subagent.lineage.first().map(|link| link.run.clone());
    journal.pending.subagents.passed_on.push((subagent, Input::Message(copy.into())));
    if files.is_empty() && field.is_some_and(|at| inquiry.value_in(at, text).is_some()) {
        return Ok(ReplyForwarding::Whole);
    }
    let instruction = "A subagent had asked the person the question below, and has been given their next message. \
        If that message only answers it, say in a few words that you passed it on, and do nothing else.";
    let note =
        format!("{}\n{}", fence::note(instruction), fence::data("subagent", &inquiry.question));
    Ok(ReplyForwarding::Copied { note, run })
}
