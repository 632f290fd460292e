//! The state of an MCP call whose server asks the person questions. It is stored as the open
//! question's `tool_state`, so any replica can resume the call. Its serde form must not change.

use std::collections::VecDeque;

use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamhand_mcp::{Answers, Elicitation, Request, Resume, WebUrl};
use teamhand_text::clip;

use crate::{
    domain::{Inquiry, SchemaForm},
    engine::tools::ToolError,
    text::code_block,
};

const MAX_QUESTIONS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct CallState {
    pub server: String,
    pub conversation: String,
    pub request: Request,
    /// Whether the call uses the person's own account.
    pub personal: bool,
    pub repeatable: bool,
    pub rounds: u32,
    #[serde(rename = "sequel")]
    pub resume: Resume,
    /// The answers of this round so far.
    pub responses: Answers,
    /// The person has refused once, and is not asked again.
    pub cancelled: bool,
    /// The unanswered questions of this round, with their keys.
    pub open: VecDeque<(String, ServerQuestion)>,
    /// Messages with links, which go by DM with the next inquiry and are never stored.
    #[serde(skip)]
    pub links: Vec<String>,
}

/// A question of the server's that the person has yet to answer.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerQuestion {
    Form(SchemaForm),
    Visit,
}

impl CallState {
    pub fn from_tool_state(tool_state: &Value) -> Option<Self> {
        Self::deserialize(tool_state).ok()
    }

    /// Takes the questions of a new round. Those that cannot be put to the person are declined.
    pub fn begin_round(
        &mut self,
        resume: Resume,
        questions: impl IntoIterator<Item = (String, Elicitation)>,
    ) {
        self.resume = resume;
        for (key, question) in questions {
            let has_room = self.open.len() < MAX_QUESTIONS;
            match question {
                _ if self.cancelled => self.respond(key, "cancel"),
                Elicitation::Form { message, schema } if has_room => {
                    match SchemaForm::new(message, schema) {
                        Some(form) => self.open.push_back((key, ServerQuestion::Form(form))),
                        None => self.respond(key, "decline"),
                    }
                }
                Elicitation::Url { message, url } if has_room => match WebUrl::try_from(url) {
                    Ok(WebUrl(url)) => {
                        let heading = t!("mcp.visit_dm", server = self.server);
                        let message = code_block(&clip(&message, 600));
                        self.links.push(format!("{heading}\n\n{message}\n\n<{url}>"));
                        self.open.push_front((key, ServerQuestion::Visit));
                    }
                    Err(_) => self.respond(key, "decline"),
                },
                _ => self.respond(key, "decline"),
            }
        }
    }

    /// Records the answer to the first open question. No values mean that the person refused.
    pub fn take_answer(&mut self, values: &[String]) {
        if values.is_empty() {
            self.cancelled = true;
            let open = std::mem::take(&mut self.open);
            return open.into_iter().for_each(|(key, _)| self.respond(key, "cancel"));
        }
        match self.open.pop_front() {
            Some((key, ServerQuestion::Visit)) => self.respond(key, "accept"),
            Some((key, ServerQuestion::Form(mut form))) => match form.fill(values) {
                Some(content) => {
                    _ = self.responses.insert(key, json!({"action": "accept", "content": content}))
                }
                None => self.open.push_front((key, ServerQuestion::Form(form))),
            },
            None => {}
        }
    }

    /// The inquiry for the first open question, with this state as its `tool_state`.
    pub fn next_inquiry(&mut self) -> Result<Option<Inquiry>, ToolError> {
        let Some((_, question)) = self.open.front() else { return Ok(None) };
        let inquiry = match question {
            ServerQuestion::Form(form) => form.inquiry(&t!("mcp.asks", server = self.server)),
            ServerQuestion::Visit => {
                let options = vec![t!("mcp.visited").into()];
                Inquiry::new(&t!("mcp.visit", server = self.server), options, Vec::new())
            }
        };
        let mut inquiry = inquiry.map_err(|why| {
            ToolError::CutOff(format!("The server's question cannot be shown. {why}"))
        })?;
        inquiry.by_dm = std::mem::take(&mut self.links);
        inquiry.tool_state = Some(json!(self));
        Ok(Some(inquiry))
    }

    fn respond(&mut self, key: String, action: &str) {
        self.responses.insert(key, json!({"action": action}));
    }
}
