//! `add_knowledge` and `remove_knowledge`: a person shares a file with a click, or takes it back.

use async_trait::async_trait;
use rust_i18n::t;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{normalise_path, outside, typed};
use crate::{
    knowledge::{Content, Filed, Filing, Intake, Outcome},
    session::Conversation,
    tools::{Context, Nature, Output, Runner, Tool, ToolError},
    workspace::{Location, Tree, file_name, memory::MemoryPermit, store_failed},
};

const MOST_OF_ONE_PERSON: usize = 500;

pub fn tools() -> [Tool; 2] {
    let schema = |required: &str| {
        let properties = json!({required: {"type": "string"}, "collection": {"type": "string"}});
        json!({"type": "object", "properties": properties, "required": [required]})
    };
    let add = "Add an attached or stored file to the team's knowledge, where others' searches find it. \
        The person confirms on a card. Give `collection` only if they name one.";
    let remove = "Take a file that this person added out of the team's knowledge, by its name.";
    [
        outside(("add_knowledge", add), schema("path"), Nature::Idempotent, Add),
        outside(("remove_knowledge", remove), schema("name"), Nature::Idempotent, Remove),
    ]
}

#[derive(Serialize, Deserialize)]
struct Addition {
    path: String,
    #[serde(default)]
    collection: String,
    /// These two are filled in for the card. The digest binds the click to the file as it was then.
    #[serde(default)]
    readers: String,
    #[serde(default)]
    sha256: String,
}

struct Add;

#[async_trait]
impl Runner for Add {
    fn normalise(&self, arguments: &mut Value) {
        normalise_path(arguments);
    }

    fn foresee(&self, arguments: &Map<String, Value>, _: &Conversation) -> Option<String> {
        let Addition { path, readers, .. } = Addition::deserialize(arguments).ok()?;
        Some(t!("knowledge.add", name = file_name(&path), readers = readers).into())
    }

    fn prepares(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Map<String, Value>,
        _: Option<Map<String, Value>>,
        context: &Context<'_>,
    ) -> Result<Value, String> {
        let Addition { path, collection, .. } =
            Addition::deserialize(arguments).map_err(|error| error.to_string())?;
        let (tree, (content, _memory)) = (context.tree, content(context.tree, &path).await?);
        let (collection, sha256) = (choose(tree, &collection)?, content.digest.clone());
        content.check().await?;
        let readers = tree.knowledge.collections.readers_of(&collection);
        Ok(json!(Addition { path, collection, readers, sha256 }))
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        add(typed(arguments)?, context).await.map(Output::text).map_err(ToolError::ForModel)
    }
}

async fn add(addition: Addition, context: &Context<'_>) -> Result<String, String> {
    let (Addition { path, collection, readers, sha256 }, tree) = (addition, context.tree);
    let ((content, _memory), collection) =
        (content(tree, &path).await?, choose(tree, &collection)?);
    if content.digest != sha256 || tree.knowledge.collections.readers_of(&collection) != readers {
        return Err(
            "The file or its readers have changed since the card, so it was not added.".into()
        );
    }
    let own =
        tree.store.documents_added_by(tree.audience.accounts()).await.map_err(store_failed)?;
    let (name, owner) = (file_name(&path), &context.session.owner);
    let source = format!("chat:{owner}/{collection}/{name}");
    if own.iter().filter(|filed| filed.filing.source != source).count() >= MOST_OF_ONE_PERSON {
        return Err(format!(
            "A person can add {MOST_OF_ONE_PERSON} files. One has to be removed first."
        ));
    }
    let word = format!("{name} is in the collection {collection}, and knowledge_search finds it.");
    let added_by = Some(context.conversation.with.clone().ok_or("Nobody is known to be asking.")?);
    let filing = Filing { source, name, collection, added_by, is_synced: false };
    let mut intake = Intake::new(tree.knowledge, own);
    let outcome = intake.take(filing, Ok(content)).await.map_err(store_failed)?;
    intake.finish().await.map_err(store_failed)?;
    match outcome {
        Outcome::Failed(why) => Err(why),
        Outcome::Stored { is_new: false, .. } => Ok(word + " It replaced their file of that name."),
        Outcome::Stored { .. } | Outcome::Unchanged => Ok(word),
    }
}

async fn content(tree: &Tree<'_>, path: &str) -> Result<(Content, MemoryPermit), String> {
    match Location::parse(path)? {
        Location::Workspace(_) => {
            let (bytes, memory) = tree.load(path).await?;
            Ok((Content::new(path, bytes).await?, memory))
        }
        _ => Err("Only a file under /workspace/ can be added.".into()),
    }
}

/// One of the collections that are open here. Unasked, it is the narrower one.
fn choose(tree: &Tree<'_>, wanted: &str) -> Result<String, String> {
    let (open, collections) = (tree.readable.names(), &tree.knowledge.collections);
    let narrow = Vec::from_iter(open.iter().filter(|name| !collections.is_teams(name)));
    let chosen = match (wanted.trim(), &narrow[..]) {
        ("", []) => open.iter().find(|name| open.len() == 1 || *name == crate::knowledge::TEAM),
        ("", [only]) => Some(*only),
        (wanted, _) => open.iter().find(|name| *name == wanted),
    };
    chosen.cloned().ok_or_else(|| match open {
        [] => "No collection is open here, so nothing can be added.".into(),
        _ => format!("Ask which collection is meant. Open here: {}.", open.join(", ")),
    })
}

#[derive(Deserialize)]
struct Removal {
    name: String,
    #[serde(default)]
    collection: String,
}

struct Remove;

#[async_trait]
impl Runner for Remove {
    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        remove(typed(arguments)?, context.tree).await.map(Output::text).map_err(ToolError::ForModel)
    }
}

async fn remove(Removal { name, collection }: Removal, tree: &Tree<'_>) -> Result<String, String> {
    let mut own =
        tree.store.documents_added_by(tree.audience.accounts()).await.map_err(store_failed)?;
    own.retain(|filed| tree.readable.names().contains(&filed.filing.collection));
    let is_meant = |Filed { filing, .. }: &&Filed| {
        filing.name == file_name(&name)
            && (collection.is_empty() || filing.collection == collection)
    };
    let sources = Vec::from_iter(own.iter().filter(is_meant).map(|it| it.filing.source.as_str()));
    if sources.is_empty() {
        let names = Vec::from_iter(own.iter().take(50).map(|filed| &filed.filing.name));
        return Err(format!(
            "No such file of theirs is in a collection that is open here. There are {names:?}."
        ));
    }
    tree.store.remove_documents(&sources).await.map_err(store_failed)?;
    tree.store.sweep_knowledge().await.map_err(store_failed)?;
    Ok("It was removed.".into())
}
