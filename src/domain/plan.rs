//! The checklist that the model keeps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Identifies the one message that shows the plan.
    pub id: String,
    pub todos: Vec<Todo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub id: String,
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

impl TodoStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::InProgress)
    }
}

impl Plan {
    pub fn open(&self) -> impl Iterator<Item = &Todo> {
        self.todos.iter().filter(|todo| todo.status.is_open())
    }

    /// The plan with those of its open items cancelled that are chosen.
    pub fn cancelling(&self, is_chosen: impl Fn(&Todo) -> bool) -> Self {
        let mut plan = self.clone();
        for todo in plan.todos.iter_mut().filter(|todo| todo.status.is_open() && is_chosen(todo)) {
            todo.status = TodoStatus::Cancelled;
        }
        plan
    }
}

pub(super) fn plan_text(plan: &Plan) -> String {
    json!({"todos": plan.todos}).to_string()
}
