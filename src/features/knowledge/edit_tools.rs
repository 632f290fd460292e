//! `add_knowledge` and `remove_knowledge`: store a workspace file in a searchable collection that
//! others can read, or delete one that the person added. Both ask for approval by default.

use async_trait::async_trait;
use rust_i18n::t;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    DocumentInfo, StoredDocument,
    collections::TEAM,
    context::SessionKnowledge,
    intake::{Intake, IntakeOutcome},
    reading::{SourceContent, explain},
    storage,
};
use crate::{
    domain::Conversation,
    engine::{
        tools::{
            Agents, HandlerResult, InEvaluation, JsonObject, Offer, Purpose, ResultSource,
            SideEffects, Tool, ToolContext, ToolError, ToolHandler, ToolOutput, ToolProperties,
            typed,
        },
        workspace::{FileTree, Location, MemoryPermit, file_name, store_failed},
    },
    features::files::normalise_path,
};

const MAX_DOCUMENTS_PER_PERSON: usize = 500;

pub fn tools() -> [Tool; 2] {
    let properties = ToolProperties {
        purpose: Purpose::Work,
        side_effects: SideEffects::Idempotent,
        source: ResultSource::Outside,
        offer: Offer::OnDemand,
        asks: true,
        is_destructive: false,
        vouches_for_addresses: false,
        agents: Agents::MainOnly,
        in_evaluation: InEvaluation::Recorded,
    };
    let add = "Add an attached or stored file to the team's knowledge, where others' searches find it. \
        The person confirms on a card. Give `collection` only if they name one.";
    let remove = "Take a file that this person added out of the team's knowledge, by its name.";
    [
        Tool::built_in::<Addition>(("add_knowledge", add), properties, Add),
        Tool::built_in::<Removal>(("remove_knowledge", remove), properties, Remove),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Addition {
    path: String,
    #[serde(default)]
    collection: String,
    /// These two are filled in for the card. The digest binds the click to the file as it was then.
    #[serde(default)]
    #[schemars(skip)]
    readers: String,
    #[serde(default)]
    #[schemars(skip)]
    sha256: String,
}

struct Add;

#[async_trait]
impl ToolHandler for Add {
    fn normalise(&self, arguments: &mut Value) {
        normalise_path(arguments);
    }

    fn preview_effect(&self, arguments: &JsonObject, _: &Conversation) -> Option<String> {
        let Addition { path, readers, .. } = Addition::deserialize(arguments).ok()?;
        Some(t!("knowledge.add", name = file_name(&path), readers = readers).into())
    }

    fn previewed_arguments(&self) -> &'static [&'static str] {
        &["readers", "sha256"]
    }

    fn prepares(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: JsonObject,
        _: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        let Addition { path, collection, .. } =
            Addition::deserialize(arguments).map_err(|error| error.to_string())?;
        let open = context.state::<SessionKnowledge>()?;
        let (content, _memory) = content(context.tree, &path).await?;
        let (collection, sha256) = (choose(open, &collection)?, content.digest.clone());
        content.read().await.map_err(explain)?;
        let readers = open.knowledge.collections.readers_of(&collection);
        Ok(json!(Addition { path, collection, readers, sha256 }))
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        Ok(ToolOutput::text(add(typed(arguments)?, context).await?))
    }
}

async fn add(addition: Addition, context: &ToolContext<'_>) -> Result<String, String> {
    let Addition { path, collection, readers, sha256 } = addition;
    let (tree, open) = (context.tree, context.state::<SessionKnowledge>()?);
    let (content, _memory) = content(tree, &path).await?;
    let (collection, knowledge) = (choose(open, &collection)?, &open.knowledge);
    if content.digest != sha256 || knowledge.collections.readers_of(&collection) != readers {
        let why = "The file or its readers have changed since the card, so it was not added.";
        return Err(why.into());
    }
    let own = own_documents(tree).await?;
    let (name, owner) = (file_name(&path), &context.session.owner);
    let source = format!("chat:{owner}/{collection}/{name}");
    let others = own.iter().filter(|it| it.document_info.source != source);
    if others.count() >= MAX_DOCUMENTS_PER_PERSON {
        return Err(format!(
            "A person can add {MAX_DOCUMENTS_PER_PERSON} files. One has to be removed first."
        ));
    }
    let text = format!("{name} is in the collection {collection}, where a search finds it.");
    let added_by = Some(context.conversation.with.clone().ok_or("Nobody is known to be asking.")?);
    let document_info = DocumentInfo { source, name, collection, added_by, is_synced: false };
    let mut intake = Intake::new(knowledge, own);
    let outcome = intake.take(document_info, Ok(content)).await.map_err(store_failed)?;
    intake.finish().await.map_err(store_failed)?;
    match outcome {
        IntakeOutcome::Failed(why) => Err(why),
        IntakeOutcome::Stored { is_new: false, .. } => {
            Ok(text + " It replaced their file of that name.")
        }
        IntakeOutcome::Stored { .. } | IntakeOutcome::Unchanged => Ok(text),
    }
}

async fn own_documents(tree: &FileTree<'_>) -> Result<Vec<StoredDocument>, String> {
    storage::documents_added_by(tree.store, tree.audience.accounts()).await.map_err(store_failed)
}

async fn content(tree: &FileTree<'_>, path: &str) -> Result<(SourceContent, MemoryPermit), String> {
    let Location::Workspace(_) = Location::parse(path)? else {
        return Err("Only a file under /workspace/ can be added.".into());
    };
    let (bytes, memory) = tree.load(path).await?;
    Ok((SourceContent::new(path, bytes).await?, memory))
}

/// Chooses a collection that is readable here. With none named, it prefers a restricted one.
fn choose(session: &SessionKnowledge, wanted: &str) -> Result<String, String> {
    let (open, collections) = (session.readable.names(), &session.knowledge.collections);
    let narrow = Vec::from_iter(open.iter().filter(|name| !collections.is_open_to_team(name)));
    let chosen = match (wanted.trim(), &narrow[..]) {
        ("", []) => open.iter().find(|name| open.len() == 1 || *name == TEAM),
        ("", [only]) => Some(*only),
        (wanted, _) => open.iter().find(|name| *name == wanted),
    };
    chosen.cloned().ok_or_else(|| match open {
        [] => "No collection is open here, so nothing can be added.".into(),
        _ => format!("Ask which collection is meant. Open here: {}.", open.join(", ")),
    })
}

#[derive(Deserialize, JsonSchema)]
struct Removal {
    name: String,
    #[serde(default)]
    collection: String,
}

struct Remove;

#[async_trait]
impl ToolHandler for Remove {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let Removal { name, collection } = typed(arguments)?;
        let (tree, open) = (context.tree, context.state::<SessionKnowledge>()?);
        let own = own_documents(tree).await?;
        let mut own = Vec::from_iter(own.into_iter().map(|stored| stored.document_info));
        own.retain(|it| open.readable.names().contains(&it.collection));
        let is_meant = |it: &&DocumentInfo| {
            it.name == file_name(&name) && (collection.is_empty() || it.collection == collection)
        };
        let sources = Vec::from_iter(own.iter().filter(is_meant).map(|it| it.source.as_str()));
        if sources.is_empty() {
            let names = Vec::from_iter(own.iter().take(50).map(|it| &it.name));
            return Err(ToolError::ForModel(format!(
                "No such file of theirs is in a collection that is open here. There are {names:?}."
            )));
        }
        storage::remove_documents(tree.store, &sources).await.map_err(store_failed)?;
        // They are gone for readers now, and the next purge deletes what this one leaves.
        storage::purge_documents(tree.store).await.map_err(store_failed).ok();
        Ok(ToolOutput::text("It was removed."))
    }
}
