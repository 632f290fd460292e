//! Decides which calls of a step have to wait for earlier ones.

use super::{Gate, SideEffects, Tool};
use crate::domain::{CallStage, Conversation, OpenCall};

impl Gate {
    /// Whether the call has to wait for an earlier one of its step, which waits for a person. Only a
    /// read may go first, and only if those calls cannot change what it sees.
    pub fn must_queue(&self, open: &OpenCall, conversation: &Conversation) -> bool {
        conversation
            .calls_before(open)
            .any(|it| it.depends_on_person() && self.must_follow(open, it))
    }

    /// Whether the call could depend on one that comes before it.
    pub fn must_follow(&self, open: &OpenCall, earlier: &OpenCall) -> bool {
        self.tool_of(open)
            .zip(self.tool_of(earlier))
            .is_none_or(|(it, earlier)| !it.can_overtake(earlier))
    }

    /// Whether the call is prepared from files that an earlier call of its step may yet change.
    pub(super) fn is_too_early_to_prepare(
        &self,
        open: &OpenCall,
        conversation: &Conversation,
    ) -> bool {
        let may_change_files = |earlier: &OpenCall| {
            !matches!(earlier.stage, CallStage::Delegated(_) | CallStage::Deferred(_))
                && self.tool_of(earlier).is_some_and(|it| {
                    it.server.is_none() && !it.only_reads() && !it.handler.prepares()
                })
        };
        self.tool_of(open).is_some_and(|tool| tool.handler.prepares())
            && conversation.calls_before(open).any(may_change_files)
    }

    fn tool_of(&self, open: &OpenCall) -> Option<&Tool> {
        self.registry.get(&open.call.name).map(|tool| &**tool)
    }
}

impl Tool {
    fn only_reads(&self) -> bool {
        self.properties.side_effects == SideEffects::ReadOnly
    }

    /// The built-in tools count as one system, and each MCP server as another.
    fn can_overtake(&self, earlier: &Self) -> bool {
        self.only_reads() && (earlier.only_reads() || self.server != earlier.server)
    }
}
