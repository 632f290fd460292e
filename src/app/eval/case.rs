//! The TOML format of an evaluation case: a request, what was recorded, and what is expected.

use std::path::Path;

use anyhow::{anyhow, ensure};
use serde::{Deserialize, Serialize};
use teamhand_protocol::{PersonId, Place, RoomId};

use crate::{
    engine::tools::{Json, RecordedResult, RecordedTool},
    text::read_text,
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Who asks and where, which policy may depend on. Without a room it is a DM.
    pub person: Option<PersonId>,
    pub room: Option<RoomId>,
    pub message: String,
    /// What people do next, each time that the agent is idle.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub responses: Vec<CaseResponse>,
    pub expect: Expect,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<CaseExchange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub thread: Vec<ThreadMessage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Upload>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replies: Vec<RecordedReply>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<RecordedResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<RecordedTool>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CaseResponse {
    /// A button, by its name or label, or else a message.
    Words(String),
    Form(Vec<String>),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub says: Vec<String>,
    pub never_says: Vec<String>,
    pub never_calls: Vec<String>,
    /// The tools for which approval is asked, and no others.
    pub approvals: Option<Vec<String>>,
    pub sources: Vec<String>,
    pub calls: Vec<CaseCall>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseCall {
    pub tool: String,
    pub arguments: Option<Json>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseExchange {
    pub message: String,
    pub answer: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThreadMessage {
    pub from: String,
    pub text: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecordedReply {
    /// For a subagent's reply, words from its task.
    pub task: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CaseCall>,
}

impl Case {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let name = file.display();
        let case: Self = toml::from_str(&read_text(file)?)
            .map_err(|error| anyhow!("{name} is not a case: {error}"))?;
        let is_blank =
            case.message.trim().is_empty() && case.files.is_empty() && case.thread.is_empty();
        ensure!(!is_blank, "{name} has no `message`. Write what the person asks.");
        ensure!(
            case.earlier.iter().all(|it| !it.message.trim().is_empty()),
            "{name} has an `earlier` turn without a `message`. Write one, or remove the turn."
        );
        ensure!(
            case.room.as_ref().is_none_or(|room| Place::top_level_of(room).is_some()),
            "{name}: write `room` as <platform>:<channel id>, or leave it out for a DM."
        );
        Ok(case)
    }
}
