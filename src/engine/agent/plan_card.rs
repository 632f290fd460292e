//! Records the model's plan in the session's journal, and posts it to the chat as a checklist.

use rust_i18n::t;
use teamhand_protocol::{Card, Content, Row};

use crate::{
    domain::{Event, Plan, TodoStatus},
    engine::session::Journal,
};

/// Records the plan, and posts or updates its card.
pub fn show_plan(journal: &mut Journal<'_>, plan: Plan) {
    let rows = plan.todos.iter().map(|todo| {
        let mark = match todo.status {
            TodoStatus::Pending => '○',
            TodoStatus::InProgress => '▸',
            TodoStatus::Completed => '✓',
            TodoStatus::Cancelled => '✕',
        };
        format!("{mark} {}", todo.content)
    });
    let rows = Vec::from_iter(rows).chunks(5).map(|lines| Row::text(lines.join("\n"))).collect();
    let card = Card { title: t!("plan.title").into(), rows, buttons: Vec::new() };
    let content = if plan.todos.is_empty() { Content::Nothing } else { Content::Card(card) };
    if !journal.is_subagent() {
        journal.post_in_slot(format!("plan/{}", plan.id), content);
    }
    journal.record(Event::Planned(plan));
}

pub fn cancel_plan(journal: &mut Journal<'_>) {
    let mut plan = journal.state().plan.clone();
    for todo in plan.todos.iter_mut().filter(|todo| todo.status.is_open()) {
        todo.status = TodoStatus::Cancelled;
    }
    if plan != journal.state().plan {
        show_plan(journal, plan);
    }
    journal.record(Event::PlanCancelled);
}
