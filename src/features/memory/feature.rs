//! Registers memory with the engine: its tool, commands and session state, the job that has a model
//! extract memories from idle conversations, and deletion on erasure or expiry.

use anyhow::Context;
use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use teamhand_protocol::PersonId;

use super::{
    MemoryConfig,
    commands::{MemoryAction, MemoryCommand},
    context::SessionMemory,
    extraction, storage, tool,
};
use crate::{
    domain::ButtonValue,
    engine::{
        commands::{Action, Command, Response, SlashArgument},
        erase::REDIS_IS_DOWN,
        feature::{Feature, SessionState},
        jobs::{JobContext, POLL_INTERVAL, every},
        session::ActiveSession,
        tools::Tool,
    },
    store::{Cutoffs, Store, Tx, retention},
};

/// The memory feature. Holds the `[memory]` section of the configuration.
pub struct MemoryFeature(pub MemoryConfig);

#[async_trait]
impl Feature for MemoryFeature {
    fn tools(&self) -> Vec<Tool> {
        vec![tool::tool(&self.0)]
    }

    fn commands(&self) -> Vec<Command> {
        let command = |verb| {
            Command::new(verb, move |typed| {
                MemoryCommand::typed(verb, typed.arguments)
                    .map(MemoryAction::from)
                    .map_or(Response::Help, Response::act)
            })
        };
        vec![
            command("memory").in_help().with_slash(SlashArgument::None),
            command("forget").with_slash(SlashArgument::Required),
            command("share"),
            command("unshare"),
            command("undo"),
        ]
    }

    fn button(&self, value: &ButtonValue, _: Option<&[String]>) -> Option<Box<dyn Action>> {
        let ButtonValue::Memory { verb, code } = value else { return None };
        Some(Box::new(MemoryAction::from(MemoryCommand::pressed(verb, code)?)))
    }

    async fn session_state(
        &self,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Option<Box<dyn SessionState>>> {
        // Anybody in the room can trigger a watch, so it has none of its owner's memory.
        if session.gate.caller.watch().is_some() {
            return Ok(None);
        }
        Ok(Some(Box::new(SessionMemory::new(self.0.clone(), session.journal.is_subagent()))))
    }

    fn jobs<'a>(&'a self, context: &'a JobContext<'a>) -> Vec<LocalBoxFuture<'a, ()>> {
        vec![every(POLL_INTERVAL, "read quiet conversations", async || {
            extraction::read_quiet_sessions(context, &self.0).await
        })]
    }

    async fn erase(&self, tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<u64> {
        storage::erase(tx, person).await
    }

    async fn after_erasure(&self, store: &Store, accounts: &[PersonId]) -> anyhow::Result<()> {
        let scopes = Vec::from_iter(accounts.iter().map(storage::person_scope));
        store.cache.drop_memory(&scopes).await.context(REDIS_IS_DOWN)
    }

    async fn apply_retention(&self, store: &Store, cutoffs: &Cutoffs) -> anyhow::Result<()> {
        retention::prune(store, &["DELETE FROM undos WHERE created_at < $1"], cutoffs.leftovers)
            .await?;
        let Some(before) = cutoffs.archive else { return Ok(()) };
        while storage::delete_old_archive(store, before).await? > 0 {}
        Ok(())
    }
}
