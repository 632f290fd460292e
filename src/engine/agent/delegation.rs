//! The parent agent's side of subagents: starts and stops them, forwards people's replies, and
//! reads their reports from the store. Changes, and long reports as files, go through the journal.

use jiff::Timestamp;
use serde_json::{Value, json};
use teamhand_llm::CallId;
use teamhand_text::one_line;

use super::{calls::results, long_text};
use crate::{
    domain::{
        Brief, CallStage, Conclusion, Delegation, Event, FanOutId, Input, RequestMode, RunId,
        Subagent, SubagentState, SubagentTask, UserMessage, fence, random_code,
    },
    engine::{
        approvals::{self, Question},
        session::{ActiveSession, ensure_run, enter_run},
        subagents::{self, Spawn, Stopping},
        tools::Gate,
    },
    text::tokens,
};

/// What became of a message that may be the reply to a subagent's question.
pub(super) enum ReplyForwarding {
    Not,
    /// It is the value of the field that was asked for, and nothing else.
    Whole,
    /// The subagent has a copy. The note goes with the message, in the run that waits for that
    /// subagent.
    Copied {
        note: String,
        run: Option<RunId>,
    },
}

pub fn delegate(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    call: &CallId,
    tasks: Vec<(String, SubagentTask)>,
) {
    let (fan_out, parent) = (FanOutId::new(random_code(10)), session.journal.session());
    let run = ensure_run(session);
    let has_depth_left = parent.lineage.len() + 1 < session.limits.subagent_depth.get() as usize;
    for ((agent, SubagentTask { goal, context, role, .. }), number) in tasks.into_iter().zip(1..) {
        let state = session.state();
        let link = Delegation {
            by: parent.id,
            run: run.clone(),
            agent,
            orchestrates: has_depth_left
                && role.is_some_and(|it| it.eq_ignore_ascii_case("orchestrator")),
            read_only: state.planning || gate.caller.read_only,
        };
        let brief = Input::Briefed(Box::new(Brief {
            with: session.journal.requester(),
            task: if context.trim().is_empty() {
                goal.clone()
            } else {
                format!("{goal}\n\nContext:\n{context}")
            },
            at: Timestamp::now(),
            heritage: state.inherited_context(),
        }));
        session.journal.spawn(Spawn { fan_out: fan_out.clone(), number, goal, link, brief });
    }
    session.journal.record(Event::Delegated { call: call.clone(), fan_out });
}

pub async fn read_reports(
    session: &mut ActiveSession<'_>,
    gate: &Gate,
    fan_out: &FanOutId,
    max_tokens: u64,
) -> anyhow::Result<()> {
    // A stop or an earlier reading, if not yet stored, may have made these reports unwanted.
    session.journal.flush_if_changed().await?;
    let ended =
        subagents::unread_reports(session.journal.store(), session.journal.session().id, fan_out)
            .await?;
    let Some(first) = ended.first() else { return Ok(()) };
    let waited = session
        .state()
        .calls
        .iter()
        .find(|open| open.stage == CallStage::Delegated(fan_out.clone()));
    let (call, made_in) = waited.map(|open| (open.call.id.clone(), open.made_in.clone())).unzip();
    enter_run(session, made_in.flatten().or(first.session.lineage.last().map(|it| it.run.clone())));
    let share = max_tokens / ended.len() as u64;
    let reports: Vec<_> =
        ended.iter().map(|subagent| take_report(session, subagent, share)).collect();
    let reports = fence::data("delegate_task", &Value::from(reports).to_string());
    match call {
        Some(call) => {
            results::finish(&mut session.journal, gate, &call, reports, Vec::new(), false)
        }
        None => {
            let heading = fence::note(
                "Subagents that were started earlier have ended. Pass on what they report:",
            );
            session.journal.record(Event::Told { text: format!("{heading}\n{reports}") });
        }
    }
    Ok(())
}

fn take_report(session: &mut ActiveSession<'_>, subagent: &Subagent, max_tokens: u64) -> Value {
    let Subagent { goal, state, report, .. } = subagent;
    session.journal.collect(subagent.session.id, report);
    let mut text =
        report.conclusion.clone().map(|Conclusion { text, .. }| text).unwrap_or_default();
    if tokens::in_text(&text) > max_tokens {
        let start = tokens::head(&text, max_tokens / 2).to_owned();
        text = format!(
            "{start}… [read_file has all of it at {}]",
            long_text::save(&mut session.journal, text)
        );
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

pub fn stop_subagents(session: &mut ActiveSession<'_>, gate: &Gate) {
    session.journal.stop_subagents(Stopping::All);
    for open in session.state().calls.clone() {
        if matches!(open.stage, CallStage::Delegated(_)) {
            results::refuse(
                &mut session.journal,
                gate,
                &open.call.id,
                "The subagents were stopped. Part of their work may have been done.",
            );
        }
    }
}

/// Forwards a reply to the subagent that asked. People write to the thread, and so to the parent,
/// whichever of its subagents asked.
pub async fn forward_reply(
    session: &mut ActiveSession<'_>,
    reply: &UserMessage,
) -> anyhow::Result<ReplyForwarding> {
    let state = session.state();
    let has_own_question = state.calls.iter().any(|open| open.asking.is_some());
    if session.journal.is_subagent()
        || has_own_question
        || reply.manner != RequestMode::Plain
        || reply.text.is_empty()
    {
        return Ok(ReplyForwarding::Not);
    }
    let Some((subagent, question)) =
        approvals::open_subagent_question(session.journal.store(), session.journal.session())
            .await?
    else {
        return Ok(ReplyForwarding::Not);
    };
    let Question::Inquiry { inquiry, field } = question else { return Ok(ReplyForwarding::Not) };
    let copy = UserMessage {
        message: None,
        in_thread: false,
        files: Vec::new(),
        quote: None,
        ..reply.clone()
    };
    let run = subagent.lineage.first().map(|link| link.run.clone());
    session.journal.pass_on(subagent, Input::Heard(copy.into()));
    if reply.files.is_empty() && field.is_some_and(|at| inquiry.value_in(at, &reply.text).is_some())
    {
        return Ok(ReplyForwarding::Whole);
    }
    let instruction = "A subagent had asked the person the question below, and has been given their next message. \
        If that message only answers it, say in a few words that you passed it on, and do nothing else.";
    let note =
        format!("{}\n{}", fence::note(instruction), fence::data("subagent", &inquiry.question));
    Ok(ReplyForwarding::Copied { note, run })
}
