//! Holds each feature's state for one session, and calls their methods in turn.

use std::{any::Any, borrow::Cow, sync::Arc};

use teamhand_llm::Message;

use super::Agent;
use crate::{
    domain::{Conversation, Input},
    engine::{
        feature::{Features, NewTask, SessionState, TaskContext, TaskOrigin},
        session::ActiveSession,
        workspace::FileTree,
    },
};

pub struct FeatureStates(Vec<Box<dyn SessionState>>);

impl FeatureStates {
    pub async fn new(features: &Features, session: &ActiveSession<'_>) -> anyhow::Result<Self> {
        let mut states = Vec::new();
        for feature in features.iter() {
            states.extend(feature.session_state(session).await?);
        }
        Ok(Self(states))
    }

    pub fn system_texts(&self) -> Vec<Arc<str>> {
        self.0.iter().filter_map(|state| state.system_text()).collect()
    }

    pub fn hidden_tools(&self) -> Vec<&'static str> {
        self.0.iter().flat_map(|state| state.hidden_tools()).copied().collect()
    }

    /// The states, for tools to find theirs by its type.
    pub fn for_tools(&self) -> Vec<&(dyn Any + Send + Sync)> {
        self.0.iter().map(|state| &**state as _).collect()
    }

    /// The session's files, with the features' folders.
    pub fn file_tree<'t>(&'t self, agent: &'t Agent, session: &ActiveSession<'t>) -> FileTree<'t> {
        FileTree {
            store: agent.store(),
            session: session.journal.session(),
            conversation: session.journal.snapshot(),
            audience: session.audience.clone(),
            instructions: agent.prompts.instructions.as_deref(),
            mounts: self.0.iter().filter_map(|state| state.mount()).collect(),
            opened_private: Arc::default(),
        }
    }

    pub fn need_tools_for(&self, origin: TaskOrigin<'_>) -> bool {
        self.0.iter().any(|state| state.needs_tools_for(origin))
    }

    pub async fn context_for(
        &mut self,
        session: &mut ActiveSession<'_>,
        task: &NewTask<'_>,
    ) -> anyhow::Result<TaskContext> {
        let mut context = TaskContext::default();
        for state in &mut self.0 {
            state.add_context(session, task, &mut context).await?;
        }
        Ok(context)
    }

    pub fn take_input(&mut self, session: &mut ActiveSession<'_>, input: &Input) {
        self.0.iter_mut().for_each(|state| state.take_input(session, input));
    }

    pub fn before_step(&mut self) {
        self.0.iter_mut().for_each(|state| state.before_step());
    }

    /// Prepares each state for a model request, and returns a fingerprint. When that changes, the
    /// conversation gets a new prompt cache key.
    pub async fn before_request(
        &mut self,
        session: &mut ActiveSession<'_>,
    ) -> anyhow::Result<String> {
        let mut fingerprint = String::new();
        for state in &mut self.0 {
            fingerprint.extend(state.before_request(session).await?);
        }
        Ok(fingerprint)
    }

    pub async fn before_compaction(&self, session: &mut ActiveSession<'_>) -> anyhow::Result<()> {
        for state in &self.0 {
            state.before_compaction(session).await?;
        }
        Ok(())
    }

    /// The messages, with the text that features insert where the journal has only a reference.
    pub fn messages<'c>(&self, conversation: &'c Conversation) -> Cow<'c, [Message]> {
        let mut messages = Cow::Borrowed(&conversation.messages[..]);
        self.0.iter().for_each(|state| state.fill_in(conversation, &mut messages));
        messages
    }

    pub fn filled_in_tokens(&self) -> u64 {
        self.0.iter().map(|state| state.filled_in_tokens()).sum()
    }

    pub async fn withhold_answer(&self, session: &ActiveSession<'_>, answer: &str) -> bool {
        for state in &self.0 {
            if state.withholds_answer(session, answer).await {
                return true;
            }
        }
        false
    }

    pub fn after_answer(&self, session: &mut ActiveSession<'_>, answer: &str) {
        self.0.iter().for_each(|state| state.after_answer(session, answer));
    }

    /// Lets each feature edit the answer before it is posted.
    pub fn finish_answer(&self, session: &ActiveSession<'_>, mut answer: String) -> String {
        self.0.iter().for_each(|state| state.finish_answer(session, &mut answer));
        answer
    }
}
