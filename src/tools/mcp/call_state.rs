//! How far a call has come with a server's questions. It travels in the inquiry, so any process can
//! go on with it.

use std::collections::VecDeque;

use rmcp::model::{ElicitRequestParams, InputResponses};
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Request;
use crate::{
    approvals::{Form, Inquiry},
    config::WebUrl,
    text::{clip, code_block},
    tools::ToolError,
};

const MOST_QUESTIONS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Dialogue {
    pub server: String,
    pub conversation: String,
    pub request: Request,
    pub personal: bool,
    pub repeatable: bool,
    pub rounds: u32,
    pub sequel: Sequel,
    pub responses: InputResponses,
    /// The person has refused once, and is not asked again.
    pub cancelled: bool,
    pub open: VecDeque<(String, Question)>,
    /// What goes by DM with the next inquiry, and into no journal.
    #[serde(skip)]
    pub links: Vec<String>,
}

/// What happens once the open questions are answered.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    /// The request is sent as it was at first.
    Afresh,
    /// Modern: it is sent with the answers and this state.
    Resend(Option<String>),
    /// Legacy: the answer goes to the call that is parked under this ticket.
    Parked(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Form(Form),
    Visit,
}

impl Dialogue {
    pub fn new(
        server: &str,
        conversation: &str,
        request: Request,
        personal: bool,
        repeatable: bool,
    ) -> Self {
        let (server, conversation, sequel) =
            (server.to_owned(), conversation.to_owned(), Sequel::Afresh);
        let (rounds, responses, cancelled, open, links) = Default::default();
        Self {
            server,
            conversation,
            request,
            personal,
            repeatable,
            rounds,
            sequel,
            responses,
            cancelled,
            open,
            links,
        }
    }

    pub fn from_memo(memo: &Value) -> Option<Self> {
        Self::deserialize(memo).ok()
    }

    pub fn ticket(&self) -> Option<&str> {
        match &self.sequel {
            Sequel::Parked(ticket) => Some(ticket),
            Sequel::Afresh | Sequel::Resend(_) => None,
        }
    }

    pub fn begin_round(
        &mut self,
        sequel: Sequel,
        questions: impl IntoIterator<Item = (String, ElicitRequestParams)>,
    ) {
        self.sequel = sequel;
        for (key, question) in questions {
            let has_room = self.open.len() < MOST_QUESTIONS;
            match question {
                _ if self.cancelled => self.respond(key, "cancel"),
                ElicitRequestParams::FormElicitationParams {
                    message, requested_schema, ..
                } if has_room => match Form::new(message, json!(requested_schema)) {
                    Some(form) => self.open.push_back((key, Question::Form(form))),
                    None => self.respond(key, "decline"),
                },
                ElicitRequestParams::UrlElicitationParams { message, url, .. } if has_room => {
                    match WebUrl::try_from(url) {
                        Ok(WebUrl(url)) => {
                            let heading = t!("mcp.visit_dm", server = self.server);
                            self.links.push(format!(
                                "{heading}\n\n{}\n\n<{url}>",
                                code_block(&clip(&message, 600))
                            ));
                            self.open.push_front((key, Question::Visit));
                        }
                        Err(_) => self.respond(key, "decline"),
                    }
                }
                _ => self.respond(key, "decline"),
            }
        }
    }

    /// No values at all mean that the person would not answer.
    pub fn take_answer(&mut self, values: &[String]) {
        if values.is_empty() {
            self.cancelled = true;
            return std::mem::take(&mut self.open)
                .into_iter()
                .for_each(|(key, _)| self.respond(key, "cancel"));
        }
        match self.open.pop_front() {
            Some((key, Question::Visit)) => self.respond(key, "accept"),
            Some((key, Question::Form(mut form))) => match form.fill(values) {
                Some(content) => {
                    _ = self.responses.insert(key, json!({"action": "accept", "content": content}))
                }
                None => self.open.push_front((key, Question::Form(form))),
            },
            None => {}
        }
    }

    pub fn next_inquiry(&mut self) -> Result<Option<Inquiry>, ToolError> {
        let inquiry = match self.open.front() {
            Some((_, Question::Form(form))) => form.inquiry(&t!("mcp.asks", server = self.server)),
            Some((_, Question::Visit)) => Inquiry::new(
                &t!("mcp.visit", server = self.server),
                vec![t!("mcp.visited").into()],
                Vec::new(),
            ),
            None => return Ok(None),
        };
        let mut inquiry = inquiry.map_err(|why| {
            ToolError::CutOff(format!("The server's question cannot be shown. {why}"))
        })?;
        inquiry.by_dm = std::mem::take(&mut self.links);
        inquiry.memo = Some(json!(self));
        Ok(Some(inquiry))
    }

    fn respond(&mut self, key: String, action: &str) {
        self.responses.insert(key, json!({"action": action}));
    }
}
