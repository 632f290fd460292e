//! Builds the text that reports a run which was halted, for example at a limit or in a loop.

use rust_i18n::t;
use teamhand_protocol::Card;
use teamhand_text::clip;

use crate::{
    domain::{Conversation, Halt, Limits, PLAN_TOOL, TodoStatus},
    engine::budgets::Budgets,
};

/// Why the run was stopped, what it did, and what is left.
pub(super) fn report(
    halt: Halt,
    conversation: &Conversation,
    limits: &Limits,
    budgets: &Budgets,
) -> Vec<String> {
    let why = match halt {
        Halt::Steps => t!("halt.steps", limit = limits.steps_per_run),
        Halt::Rounds => t!("halt.rounds"),
        Halt::Tokens => t!("halt.tokens", limit = limits.tokens_per_run),
        Halt::Cost => t!("halt.cost", limit = limits.dollars_per_run),
        Halt::Budget(budget) => budgets.spent_notice(budget).into(),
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
    let completed = todos
        .clone()
        .filter(|todo| todo.status == TodoStatus::Completed)
        .map(|todo| todo.content.clone());
    let calls = run.into_iter().flat_map(|run| &run.done).filter(|(tool, _)| *tool != PLAN_TOOL);
    let done: Vec<_> =
        completed.chain(calls.map(|(tool, count)| format!("{tool} × {count}"))).collect();
    let left: Vec<_> =
        todos.filter(|todo| todo.status.is_open()).map(|todo| todo.content.as_str()).collect();

    let done = if done.is_empty() {
        t!("halt.nothing_done")
    } else {
        t!("halt.done", list = done.join("; "))
    };
    let left = if left.is_empty() {
        t!("halt.answer_left")
    } else {
        t!("halt.left", list = left.join("; "))
    };
    [why, done, left].iter().map(|row| clip(row, Card::MAX_ROW_CHARS).into_owned()).collect()
}
