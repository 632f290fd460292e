//! What the person sees of a run besides its answer: the checklist, and the report of a stop.

use rust_i18n::t;
use teamhand_protocol::{Card, Content, Row};

use super::Work;
use crate::{
    config::Limits,
    limits::Budgets,
    session::{Conversation, Event, Halt, Plan, TodoStatus},
    text::clip,
};

impl Work<'_> {
    /// Records the plan, and brings its one message up to date.
    pub(super) fn show_plan(&mut self, plan: Plan) {
        let rows = plan.todos.iter().map(|todo| {
            let mark = match todo.status {
                TodoStatus::Pending => '○',
                TodoStatus::InProgress => '▸',
                TodoStatus::Completed => '✓',
                TodoStatus::Cancelled => '✕',
            };
            format!("{mark} {}", todo.content)
        });
        let rows: Vec<_> =
            rows.collect::<Vec<_>>().chunks(5).map(|lines| Row::text(lines.join("\n"))).collect();
        let card = Card { title: t!("plan.title").into(), rows, buttons: Vec::new() };
        let content = if plan.todos.is_empty() { Content::Nothing } else { Content::Card(card) };
        if self.role().is_none() {
            self.journal.say_in_slot(format!("plan/{}", plan.id), content);
        }
        self.journal.record(Event::Planned(plan));
    }

    pub(super) fn cancel_plan(&mut self) {
        let mut plan = self.state().plan.clone();
        for todo in plan.todos.iter_mut().filter(|todo| todo.status.is_open()) {
            todo.status = TodoStatus::Cancelled;
        }
        if plan != self.state().plan {
            self.show_plan(plan);
        }
        self.journal.record(Event::PlanCancelled);
    }
}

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
        Halt::Budget(budget) => budgets.stop(budget).into(),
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
    let calls = run.into_iter().flat_map(|run| &run.done).filter(|(tool, _)| *tool != "todo");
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
    [why, done, left].iter().map(|row| clip(row, Card::ROW_LIMIT).into_owned()).collect()
}
