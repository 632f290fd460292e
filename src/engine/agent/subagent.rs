//! Starts and ends a session that is a subagent, and records its report to the parent.

use anyhow::Context;
use rust_i18n::t;
use teamhand_llm::Message;
use teamhand_text::clip;

use super::{Worker, inputs, long_text, prompt};
use crate::{
    domain::{
        Brief, Conclusion, Conversation, Event, RequestMessage, RunOutcome, SubagentState, fence,
    },
    engine::{
        feature::{TaskContext, TaskOrigin},
        session::{ActiveSession, Journal, end_run, ensure_run},
    },
    text::inline_code,
};

/// Starts the subagent on its task (`brief`). None if a shutdown leaves it to the next worker.
pub async fn take_brief(worker: &mut Worker<'_>, brief: Brief) -> anyhow::Result<Option<()>> {
    let Brief { with, task, at, inherited } = brief;
    let role = worker.session.gate.caller.lineage.last().cloned();
    let role = role.context("a session without a parent was given a subagent's task")?;
    worker.started_by(inherited.unattended.clone()).await?;
    let origin = TaskOrigin::Parent(&role, &inherited);
    if worker.features.need_tools_for(origin) && inputs::wait_for_tools(worker).await?.is_none() {
        return Ok(None);
    }
    let session = &mut worker.session;
    session.journal.record(prompt::opening(with.clone(), &session.gate.caller, None));
    ensure_run(session);
    let TaskContext { background, instructions } = worker.context_for(&task, origin).await?;
    let context = [background, instructions, vec![fence::note("Your task follows.")]].concat();
    let journal = &mut worker.session.journal;
    let task = long_text::bound_message(journal, worker.models, task);
    let request = RequestMessage::task(with, task, at, context.join("\n"));
    journal.record(Event::Briefed { request, inherited });
    Ok(Some(()))
}

/// Whether it was cancelled, and nobody has asked it to go on since.
pub fn is_cancelled(state: &Conversation) -> bool {
    state.conclusion.as_ref().is_some_and(|it| it.state == SubagentState::Cancelled)
}

/// Records what the subagent reports to its parent.
pub fn conclude(journal: &mut Journal<'_>, state: SubagentState, text: String) {
    journal.record(Event::Concluded(Conclusion { state, text }));
}

pub fn conclude_cancelled(ActiveSession { journal, gate, .. }: &mut ActiveSession<'_>) {
    let cut_off =
        journal.state().calls.iter().map(|open| {
            t!("subagents.cut_off", tool = inline_code(&gate.title_of(&open.call.name)))
        });
    let text = Vec::from_iter([t!("subagents.was_cancelled")].into_iter().chain(cut_off)).join(" ");
    conclude(journal, SubagentState::Cancelled, text);
}

/// Ends the run as cancelled again, after a person has said what became of a call that the
/// cancellation interrupted. Their answer is reported, and does not restart the task.
pub fn stay_cancelled(session: &mut ActiveSession<'_>) {
    let last_message = match session.state().messages.last() {
        Some(Message::User { text, .. }) => fence::without_tags(text),
        _ => String::new(),
    };
    let text = format!("{}\n\n{}", t!("subagents.was_cancelled"), clip(&last_message, 4_000));
    conclude(&mut session.journal, SubagentState::Cancelled, text);
    end_run(session, RunOutcome::Stopped);
}
