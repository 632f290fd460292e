//! Stands in for the model while an evaluation case is replayed. It gives the answers of the
//! earlier turns, and then the recorded replies, or in a live replay calls the real model.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use teamhand_llm::{
    AssistantMessage, CallId, ErrorClass, Message, Model, ModelError, Reply, Request, ToolCall,
};

use super::case::{Case, RecordedReply};
use crate::domain::fence;

pub struct Replies {
    earlier: Mutex<VecDeque<String>>,
    /// The replies that are left. None for a live model.
    recorded: Option<Mutex<Vec<RecordedReply>>>,
}

impl Replies {
    pub fn new(case: &Case, live: bool) -> Arc<Self> {
        let earlier = Mutex::new(case.earlier.iter().map(|it| it.answer.clone()).collect());
        Arc::new(Self { earlier, recorded: (!live).then(|| case.replies.clone().into()) })
    }

    pub fn wrap(self: &Arc<Self>, real: Arc<dyn Model>) -> Arc<dyn Model> {
        Arc::new(ReplayModel { replies: self.clone(), real })
    }

    /// Takes the next reply for this request. None if the live model is to reply.
    fn next(&self, request: &Request<'_>) -> Option<Result<RecordedReply, ModelError>> {
        // A request without tools is for a summary. Any other is a step of the agent's loop.
        let is_a_step = !request.tools.is_empty();
        if let Some(text) = self.earlier.lock().pop_front_if(|_| is_a_step) {
            return Some(Ok(RecordedReply { text, ..RecordedReply::default() }));
        }
        let is_task =
            |text: &str| text[..fence::end_of_first_note(text)].contains("You are a subagent.");
        let task = match request.messages.first() {
            Some(Message::User { text, .. }) if is_task(text) => Some(text),
            _ => None,
        };
        let is_match = |reply: &RecordedReply| match (&reply.task, task) {
            (Some(words), Some(task)) => task.contains(&fence::escape_fences(words)),
            (words, task) => is_a_step && words.is_none() && task.is_none(),
        };
        let mut recorded = self.recorded.as_ref()?.lock();
        let next = recorded.iter().position(is_match).map(|at| recorded.remove(at));
        let used_up = || ModelError::new(ErrorClass::BadRequest, "the case has no more `replies`");
        Some(next.ok_or_else(used_up))
    }
}

struct ReplayModel {
    replies: Arc<Replies>,
    real: Arc<dyn Model>,
}

#[async_trait]
impl Model for ReplayModel {
    async fn complete(
        &self,
        request: Request<'_>,
        on_text: &mut (dyn for<'t> FnMut(&'t str) + Send),
    ) -> Result<Reply, ModelError> {
        let Some(reply) = self.replies.next(&request) else {
            return self.real.complete(request, on_text).await;
        };
        let RecordedReply { text, calls, .. } = reply?;
        on_text(&text);
        let calls = calls.into_iter().map(|call| ToolCall {
            id: CallId::new(""),
            name: call.tool,
            arguments: call.arguments.map_or("{}".into(), |it| it.0.to_string()),
            cut_off: false,
        });
        let message = AssistantMessage { text, calls: calls.collect(), reasoning: None };
        Ok(Reply { message, ..Reply::default() })
    }
}
