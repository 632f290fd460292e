//! Decides which of the team's documents a session may read, asking the chat platform if the person
//! may be a guest. Serves them under `/knowledge/`, and rewrites the citations in answers.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use rust_i18n::t;
use teamhand_llm::Message;
use teamhand_protocol::{Freshness, Membership, RoomKind};

use super::{
    DocumentId, Knowledge, collections::ReadableCollections,
    false_citations::without_false_citations, search_tool::SEARCH_TOOL, storage,
};
use crate::{
    domain::{CitationNumbering, Memberships},
    engine::{
        access::{AccessConfig, look_up_profile},
        feature::{NewTask, SessionState, TaskContext, TaskOrigin},
        rooms::drop_stale_caches,
        session::ActiveSession,
        workspace::{FileTree, Mount, store_failed},
    },
};

const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);
const FOLDER: &str = "knowledge";
const NO_DOCUMENT: &str =
    "There is no such document now. knowledge_search gives the current paths.";

/// One session's access to the knowledge, which it mounts at `/knowledge/`.
pub struct SessionKnowledge {
    pub knowledge: Arc<Knowledge>,
    pub readable: ReadableCollections,
    /// The person is a full member of the team.
    is_member: bool,
    has_documents: bool,
}

impl SessionKnowledge {
    /// Works out what the session may read. Team collections are closed to guests, outsiders and
    /// rooms that are shared with them.
    pub async fn new(
        knowledge: Arc<Knowledge>,
        access: &AccessConfig,
        session: &ActiveSession<'_>,
    ) -> anyhow::Result<Self> {
        let person = session.audience.person();
        let is_member = !access.may_admit_as_non_member(person) || is_full_member(session).await;
        let is_shared = session.journal.session().place.kind == RoomKind::Shared;
        let readable = readable_by(&knowledge, session, is_member && !is_shared).await?;
        let has_documents = storage::has_documents(session.journal.store(), &readable).await?;
        Ok(Self { knowledge, readable, is_member, has_documents })
    }
}

/// The collections that are open to the session, less those that its room's settings leave out.
async fn readable_by(
    knowledge: &Knowledge,
    session: &ActiveSession<'_>,
    is_team: bool,
) -> anyhow::Result<ReadableCollections> {
    let (ActiveSession { audience, platforms, .. }, mut known) = (session, Memberships::new());
    if knowledge.collections.needs_memberships(audience) {
        drop_stale_caches(*platforms, session.journal.store()).await?;
        platforms
            .directories()
            .look_up_groups(audience.person(), Freshness::WithinAMinute, &mut known)
            .await;
    }
    Ok(knowledge
        .collections
        .open_to(audience, is_team, &known)
        .within(&session.gate.caller.room.collections))
}

async fn is_full_member(session: &ActiveSession<'_>) -> bool {
    let (adapter, person) = (session.presenter.adapter, session.audience.person());
    let profile = look_up_profile(adapter, person, DIRECTORY_TIMEOUT).await;
    profile.is_ok_and(|it| matches!(it.membership, Membership::Member | Membership::Bot))
}

#[async_trait]
impl SessionState for SessionKnowledge {
    fn hidden_tools(&self) -> &'static [&'static str] {
        if self.has_documents { &[] } else { &[SEARCH_TOOL] }
    }

    fn mount(&self) -> Option<&dyn Mount> {
        Some(self)
    }

    /// Checks access again for a scheduled run, since its room may have been shared with outsiders
    /// after the schedule was made.
    async fn add_context(
        &mut self,
        session: &mut ActiveSession<'_>,
        task: &NewTask<'_>,
        _: &mut TaskContext,
    ) -> anyhow::Result<()> {
        if let TaskOrigin::ScheduledRun(room) = task.origin {
            // Membership is looked up again, since the first look-up may have timed out.
            let is_team =
                room != RoomKind::Shared && (self.is_member || is_full_member(session).await);
            self.readable = readable_by(&self.knowledge, session, is_team).await?;
        }
        Ok(())
    }

    /// Takes out sources that the model made up, numbers the others, and lists them.
    fn finish_answer(&self, session: &ActiveSession<'_>, answer: &mut String) {
        let state = session.state();
        let has_searched = !state.sources.is_empty()
            || state.run.as_ref().is_some_and(|run| run.done.contains_key(SEARCH_TOOL));
        if has_searched {
            let shown = state.messages.iter().filter_map(|message| match message {
                Message::User { text, .. } => Some(text.as_str()),
                Message::Tool(result) => Some(&result.text),
                Message::Assistant(_) => None,
            });
            let retrieved = Vec::from_iter(state.sources.iter().map(|source| source.name.as_str()));
            *answer = without_false_citations(answer, &Vec::from_iter(shown), &retrieved);
        }
        // A subagent's citation markers stay unnumbered, so that its parent can cite them.
        if session.journal.is_subagent() {
            return;
        }
        let mut numbering = CitationNumbering::new(&state.sources);
        let text = numbering.push(answer, true);
        let mut list = numbering.list(session.journal.session().place.platform);
        if !list.is_empty() {
            session.hooks.after_tool(&mut list);
        }
        *answer =
            if text.trim().is_empty() { t!("knowledge.nothing").into() } else { text + &list };
    }
}

#[async_trait]
impl Mount for SessionKnowledge {
    fn folder(&self) -> &'static str {
        FOLDER
    }

    async fn read(&self, tree: &FileTree<'_>, name: &str) -> Result<Vec<u8>, String> {
        let text = storage::document_text(tree.store, &self.readable, document_named(name)?).await;
        Ok(text.map_err(store_failed)?.ok_or(NO_DOCUMENT)?.into())
    }

    async fn version(
        &self,
        tree: &FileTree<'_>,
        name: &str,
    ) -> Result<Option<(usize, String)>, String> {
        let found =
            storage::document_version(tree.store, &self.readable, document_named(name)?).await;
        let (size, digest) = found.map_err(store_failed)?.ok_or(NO_DOCUMENT)?;
        Ok(Some((size, format!("{name}/{digest}"))))
    }

    /// Lists one document. Only a search leads to a document, so the folder has no listing.
    async fn list(&self, tree: &FileTree<'_>, name: &str) -> Result<Vec<(String, u64)>, String> {
        let file = self.version(tree, name).await?;
        Ok(Vec::from_iter(file.map(|(size, _)| (format!("/{FOLDER}/{name}"), size as u64))))
    }
}

pub fn document_path(id: DocumentId) -> String {
    format!("/{FOLDER}/{}.md", id.0)
}

/// Parses `ID.md`. Only one spelling is accepted, so that no other can bypass a rule on the path.
fn document_named(name: &str) -> Result<DocumentId, String> {
    let id = name.strip_suffix(".md").and_then(|id| id.parse().ok());
    let id = id.filter(|id: &i64| format!("{id}.md") == name);
    id.map(DocumentId).ok_or_else(|| {
        "That is no document's path. knowledge_search gives the paths under /knowledge/.".into()
    })
}
