//! Builds the text that reports a run which was halted, for example at a limit or in a loop.

use rust_i18n::t;
use teamhand_protocol::Card;
use teamhand_text::clip;

use crate::{
    domain::{Halt, PLAN_TOOL, TodoStatus},
    engine::session::ActiveSession,
};

/// Why the run was stopped, what it did, and what is left.
pub(super) fn report(session: &ActiveSession<'_>, halt: Halt) -> Vec<String> {
    let (conversation, limits) = (session.state(), &session.limits);
    let why = match halt {
        Halt::Steps => t!("halt.steps", limit = limits.steps_per_run),
        Halt::Rounds => t!("halt.rounds"),
        Halt::Tokens => t!("halt.tokens", limit = limits.tokens_per_run),
        Halt::Cost => t!("halt.cost", limit = limits.dollars_per_run),
        Halt::Budget(budget) => session.journal.budgets().spent_notice(budget).into(),
        Halt::Time => t!("halt.time", limit = limits.seconds_per_run),
        Halt::SameCall => t!("halt.same_call"),
        Halt::BackAndForth => t!("halt.back_and_forth"),
        Halt::SameError => t!("halt.same_error"),
        Halt::EmptyReplies => t!("halt.empty_replies"),
        Halt::WorkersLost => t!("halt.workers_lost"),
        Halt::Undefined => t!("halt.undefined"),
    };
    let run = conversation.run.as_ref();
    let todos = conversation.plan.todos.iter().filter(|_| run.is_some_and(|run| run.follows_plan));
    let completed = todos.clone().filter(|todo| todo.status == TodoStatus::Completed);
    let calls = run.into_iter().flat_map(|run| &run.done).filter(|(tool, _)| *tool != PLAN_TOOL);
    let calls = calls.map(|(tool, count)| format!("{tool} × {count}"));
    let done = completed.map(|todo| todo.content.clone()).chain(calls).collect();
    let left = todos.filter(|it| it.status.is_open()).map(|it| it.content.clone()).collect();

    let list = |items: Vec<String>, key, if_empty| match items.is_empty() {
        true => t!(if_empty),
        false => t!(key, list = items.join("; ")),
    };
    let done = list(done, "halt.done", "halt.nothing_done");
    let left = list(left, "halt.left", "halt.answer_left");
    [why, done, left].iter().map(|row| clip(row, Card::MAX_ROW_CHARS).into_owned()).collect()
}
