//! Who makes a call, and what their subagent's definition leaves them.

use std::sync::Arc;

use teamhand_protocol::{PersonId, Place};
use wildmatch::WildMatch;

use crate::{
    session::Session,
    subagents::{Definition, Definitions},
    tools::Tool,
};

/// The name of the agent that people talk to, as against a subagent.
pub const MAIN_AGENT: &str = "main";

#[derive(Clone)]
pub struct Asker {
    pub person: PersonId,
    pub place: Place,
    /// The subagents from the top down to the one that asks. Empty for the main agent.
    pub lineage: Vec<Arc<Definition>>,
    pub may_delegate: bool,
    pub read_only: bool,
    /// A schedule or a webhook started the work, so nobody is there to answer a question.
    pub unattended: bool,
    /// A collection that is open here has a document in it.
    pub has_knowledge: bool,
}

impl Asker {
    pub fn new(session: &Session, definitions: &Definitions) -> Self {
        let link = session.lineage.last();
        Self {
            person: session.owner.clone(),
            place: session.place.clone(),
            lineage: session.lineage.iter().map(|link| definitions.get(&link.agent)).collect(),
            may_delegate: link.is_none_or(|link| link.orchestrates),
            read_only: link.is_some_and(|link| link.read_only),
            unattended: false,
            has_knowledge: false,
        }
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &str> {
        [MAIN_AGENT].into_iter().chain(self.lineage.iter().map(|role| role.name.as_str()))
    }

    pub fn may_ask(&self) -> bool {
        !self.unattended && self.lineage.iter().all(|role| role.may_ask)
    }

    pub(in crate::tools) fn may_use(&self, tool: &Tool) -> bool {
        match tool.name() {
            "memory" | "schedule" | "save_skill" | "add_knowledge" | "remove_knowledge" => {
                self.lineage.is_empty()
            }
            "clarify" => self.may_ask(),
            "delegate_task" => self.may_delegate,
            // Its plan, and its long results.
            "todo" | "read_file" => true,
            _ => self
                .lineage
                .iter()
                .all(|role| role.tools.as_ref().is_none_or(|it| covers(it, tool))),
        }
    }

    /// The patterns of the tools that its definition has it offered from the start.
    pub(in crate::tools) fn own_tools(&self) -> &[WildMatch] {
        self.lineage.last().and_then(|role| role.tools.as_deref()).unwrap_or_default()
    }

    pub(in crate::tools) fn needs_approval_for(&self, tool: &Tool) -> bool {
        self.lineage.iter().flat_map(|role| &role.needs_approval).any(|it| covers(it, tool))
    }
}

fn covers(patterns: &[WildMatch], tool: &Tool) -> bool {
    patterns.iter().any(|pattern| tool.matches(pattern))
}
