//! Who makes a call, and which tools their room, their watch and their subagent definitions allow.

use std::sync::Arc;

use teamhand_protocol::{PersonId, Place};
use wildmatch::WildMatch;

use crate::{
    domain::{MAIN_AGENT, Memberships, Session, Unattended, WatchLimits},
    engine::{
        room_rules::{Allowlist, RoomSetup},
        subagents::{SubagentDefinition, SubagentDefinitions},
        tools::{Agents, Purpose, SideEffects, Tool, ToolProperties},
    },
};

#[derive(Clone)]
pub struct Caller {
    pub person: PersonId,
    pub place: Place,
    /// The subagents from the top down to the one that asks. Empty for the main agent.
    pub lineage: Vec<Arc<SubagentDefinition>>,
    pub may_delegate: bool,
    /// It is a subagent started before a plan was approved, so it may change no other system.
    pub read_only: bool,
    /// Set if nobody asked the bot for the work, so that nobody is there to answer a question.
    pub unattended: Option<Unattended>,
    pub room: Arc<RoomSetup>,
    /// The directory groups of the person and of those who approved their calls, if a rule needs them.
    pub memberships: Memberships,
    /// The tools that features have no use for in this session.
    pub hidden_tools: Vec<&'static str>,
}

impl Caller {
    pub fn new(session: &Session, definitions: &SubagentDefinitions) -> Self {
        let link = session.lineage.last();
        Self {
            lineage: session.lineage.iter().map(|link| definitions.get(&link.agent)).collect(),
            may_delegate: link.is_none_or(|link| link.orchestrates),
            read_only: link.is_some_and(|link| link.read_only),
            ..Self::main(session.owner.clone(), session.place.clone())
        }
    }

    /// The agent that a person talks to.
    pub fn main(person: PersonId, place: Place) -> Self {
        let (lineage, hidden_tools, room, memberships) = Default::default();
        Self {
            person,
            place,
            lineage,
            may_delegate: true,
            read_only: false,
            unattended: None,
            room,
            memberships,
            hidden_tools,
        }
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &str> {
        [MAIN_AGENT].into_iter().chain(self.lineage.iter().map(|role| role.name.as_str()))
    }

    pub fn may_ask(&self) -> bool {
        self.unattended.is_none() && self.lineage.iter().all(|role| role.may_ask)
    }

    /// The limits of the watch that started the work.
    pub fn watch(&self) -> Option<&WatchLimits> {
        self.unattended.as_ref()?.watch.as_ref()
    }

    pub fn is_listening(&self) -> bool {
        self.unattended.as_ref().is_some_and(Unattended::is_listening)
    }

    pub fn may_use(&self, tool: &Tool) -> bool {
        self.is_agent_for(tool) && self.room_allows(tool) && self.trigger_allows(tool)
    }

    pub fn room_allows(&self, tool: &Tool) -> bool {
        is_listed(&self.room.tools, tool)
    }

    /// Anybody in a room can start these runs, so they get nothing that is one person's own.
    fn trigger_allows(&self, tool: &Tool) -> bool {
        let ToolProperties { purpose, side_effects, .. } = tool.properties;
        match self.watch() {
            Some(watch) => {
                !tool.personal
                    && purpose != Purpose::Personal
                    && is_listed(&Allowlist::new(&watch.tools), tool)
            }
            None if self.is_listening() => {
                !tool.personal
                    && (side_effects == SideEffects::ReadOnly || purpose == Purpose::Control)
            }
            None => true,
        }
    }

    fn is_agent_for(&self, tool: &Tool) -> bool {
        match tool.properties.agents {
            Agents::MainOnly => self.lineage.is_empty(),
            Agents::ThatMayAsk => self.may_ask(),
            Agents::ThatMayDelegate => self.may_delegate,
            Agents::Attended => self.unattended.is_none() && self.lineage.is_empty(),
            Agents::Unattended => self.unattended.is_some() && self.lineage.is_empty(),
            Agents::All => true,
            Agents::IfListed => {
                self.lineage.iter().flat_map(|role| &role.tools).all(|list| covers(list, tool))
            }
        }
    }

    /// The tool patterns in the subagent's definition. The model is shown these from the start.
    pub fn own_tools(&self) -> &[WildMatch] {
        self.lineage.last().and_then(|role| role.tools.as_deref()).unwrap_or_default()
    }

    pub fn needs_approval_for(&self, tool: &Tool) -> bool {
        let may_change = tool.has_outside_effects()
            || tool.properties.asks && tool.properties.side_effects != SideEffects::ReadOnly;
        may_change && self.watch().is_some_and(|watch| watch.tools.is_none())
            || self.lineage.iter().flat_map(|role| &role.needs_approval).any(|it| covers(it, tool))
    }
}

fn covers(patterns: &[WildMatch], tool: &Tool) -> bool {
    patterns.iter().any(|pattern| tool.matches(pattern))
}

/// The tools by which a run steers itself need no place in a list.
fn is_listed(list: &Allowlist, tool: &Tool) -> bool {
    matches!(tool.properties.purpose, Purpose::Plan | Purpose::Control)
        || list.allows_by(|pattern| tool.matches(pattern))
}
