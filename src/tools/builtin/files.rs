//! `list_files`, `search_files`, `write_file`, `edit_file` and `delete_file`.
//!
//! A change is stored in one transaction with the call's result, so none can half happen or
//! happen twice.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    documents::Refusal,
    session::{Conversation, fence},
    store::File,
    text::{one_line, pages, tokens},
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    workspace::{
        Changes, Tree, off_thread,
        reading::{self, Reading, Unreadable},
    },
};

const MOST_LISTED: usize = 200;
const MOST_MATCHES: usize = 100;
const MOST_BYTES_SEARCHED: u64 = 64 << 20;
/// No further file is begun after this, since a document can be slow to read.
const TIME_FOR_A_SEARCH: Duration = Duration::from_secs(30);

pub fn tools() -> Vec<Tool> {
    let tool = |operation, about, names: &[&str], required: &[&str]| {
        let properties: Map<_, _> =
            names.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))).collect();
        let nature = if matches!(operation, Files::List | Files::Search) {
            Nature::ReadOnly
        } else {
            Nature::Idempotent
        };
        built_in(
            about,
            json!({"type": "object", "properties": properties, "required": required}),
            nature,
            Offer::OnDemand,
            operation,
        )
    };
    vec![
        tool(
            Files::List,
            (
                "list_files",
                "List the files under a folder, with their sizes. The default is /workspace.",
            ),
            &["path"],
            &[],
        ),
        tool(
            Files::Search,
            (
                "search_files",
                "Search the text files and documents under a folder for a regular expression, ignoring case. The default is /workspace.",
            ),
            &["pattern", "path"],
            &["pattern"],
        ),
        tool(
            Files::Write,
            ("write_file", "Create or replace a text file under /workspace/."),
            &["path", "content"],
            &["path", "content"],
        ),
        tool(
            Files::Edit,
            (
                "edit_file",
                "Change a text file under /workspace/: replace `old_text`, which must occur exactly once, with `new_text`.",
            ),
            &["path", "old_text", "new_text"],
            &["path", "old_text", "new_text"],
        ),
        tool(
            Files::Delete,
            ("delete_file", "Delete a file under /workspace/."),
            &["path"],
            &["path"],
        ),
    ]
}

#[derive(Clone, Copy)]
enum Files {
    List,
    Search,
    Write,
    Edit,
    Delete,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    path: String,
    pattern: String,
    content: String,
    old_text: String,
    new_text: String,
}

#[async_trait]
impl Runner for Files {
    fn normalise(&self, arguments: &mut Value) {
        // The default is written out, so that a rule on the path judges it.
        if let (Self::List | Self::Search, Some(given)) = (self, arguments.as_object_mut()) {
            given.entry("path").or_insert("/workspace".into());
        }
        super::normalise_path(arguments);
    }

    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let Arguments { path, pattern, content, old_text, new_text } = typed(arguments)?;
        let tree = context.tree;
        let found = |source, lines: String| {
            Output::text(fence::data(source, &tokens::shorten(&lines, context.result_tokens)))
        };
        let done = match self {
            Self::List => list(tree, &path).await.map(|lines| found("list_files", lines)),
            Self::Search => {
                search(tree, &path, &pattern).await.map(|lines| found("search_files", lines))
            }
            Self::Write => write(tree, &path, content.into()).await,
            Self::Edit => edit(tree, &path, &old_text, &new_text).await,
            Self::Delete => delete(tree, &path).await,
        };
        done.map_err(ToolError::ForModel)
    }
}

async fn list(tree: &Tree<'_>, path: &str) -> Result<String, String> {
    let files = tree.list(path).await?;
    let mut lines: Vec<_> = files
        .iter()
        .take(MOST_LISTED)
        .map(|(path, size)| format!("{path} ({size} bytes)"))
        .collect();
    match files.len() {
        0 => lines.push("No files.".into()),
        count if count > MOST_LISTED => {
            lines.push(format!("And {} more. List a folder further down.", count - MOST_LISTED))
        }
        _ => {}
    }
    lines.extend((path.trim() == "/").then(|| "/skills/ (a folder for each skill)".into()));
    Ok(lines.join("\n"))
}

async fn search(tree: &Tree<'_>, path: &str, pattern: &str) -> Result<String, String> {
    let regex = RegexBuilder::new(pattern).case_insensitive(true).size_limit(1 << 20).build();
    let regex = regex
        .map_err(|error| format!("The pattern is not a usable regular expression: {error}"))?;
    let (mut matches, mut searched) = (Vec::new(), 0);
    let (mut unread, began) = (Vec::new(), Instant::now());
    for (path, size) in tree.list(path).await? {
        searched += size;
        if matches.len() >= MOST_MATCHES
            || searched > MOST_BYTES_SEARCHED
            || began.elapsed() > TIME_FOR_A_SEARCH
        {
            matches.push(format!("Stopped before {path}. Narrow the pattern or the path."));
            break;
        }
        let (Ok((bytes, memory)), regex) = (tree.load(&path).await, regex.clone()) else {
            continue;
        };
        if reading::picture_format(&bytes).is_some() {
            continue;
        }
        let text = match reading::read(&path, bytes).await {
            Reading::Text(text) => text,
            Reading::Document(document) => {
                searched += (document.markdown.len() as u64).saturating_sub(size);
                document.markdown.clone()
            }
            Reading::Picture(_) | Reading::Unreadable(Unreadable::Document(Refusal::OtherKind)) => {
                continue;
            }
            Reading::Unreadable(why) => {
                unread.push(format!("{path} was not searched. {why}"));
                continue;
            }
        };
        let scan = move || {
            // Held here, since the scan goes on if its run is stopped.
            let _memory = memory;
            // Numbered as read_file numbers them, where a long line counts as several.
            let mut number = 1;
            let lines = text.split_inclusive('\n').filter_map(|line| {
                let first = number;
                number += pages::lines(line).count();
                let hit = regex.find(line)?;
                let skipped = pages::lines(&line[..line.ceil_char_boundary(hit.start() + 1)])
                    .count()
                    .saturating_sub(1);
                let around = &line[line.floor_char_boundary(hit.start().saturating_sub(80))..];
                Some(format!("{path}:{}: {}", first + skipped, one_line(around, 200)))
            });
            lines.take(MOST_MATCHES).collect::<Vec<_>>()
        };
        matches.extend(tokio::task::spawn_blocking(scan).await.unwrap_or_default());
    }
    if matches.is_empty() {
        matches.push("No matches.".into());
    }
    matches.extend(unread.into_iter().take(MOST_MATCHES));
    Ok(matches.join("\n"))
}

async fn write(tree: &Tree<'_>, path: &str, content: Vec<u8>) -> Result<Output, String> {
    let path = Tree::writable(path)?;
    let word = format!("Wrote {} bytes to {path}.", content.len());
    let changes = tree.admit(vec![File { path, content }], Vec::new()).await?;
    Ok(Output::text(fence::defuse(&word)).with(Effect::Change(changes)))
}

async fn edit(tree: &Tree<'_>, path: &str, old: &str, new: &str) -> Result<Output, String> {
    let path = Tree::writable(path)?;
    let ((bytes, _memory), old, new) = (tree.load(&path).await?, old.to_owned(), new.to_owned());
    write(tree, &path, off_thread(move || replace_once(bytes, &old, &new)).await??).await
}

fn replace_once(bytes: Vec<u8>, old: &str, new: &str) -> Result<Vec<u8>, String> {
    let mut text = String::from_utf8(bytes).map_err(|_| "The file is not UTF-8 text.")?;
    // read_file shows line ends as LF, and the file keeps those that it has.
    let spelled = |part: &str| {
        if text.contains("\r\n") {
            part.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            part.to_owned()
        }
    };
    let (old, new) = (spelled(old), spelled(new));
    match (text.find(&old), text.rfind(&old)) {
        (Some(first), Some(last)) if first == last => {
            text.replace_range(first..first + old.len(), &new);
            Ok(text.into())
        }
        (Some(_), _) => {
            Err("old_text occurs more than once. Give more of the text around it.".into())
        }
        (None, _) => {
            Err("old_text does not occur in the file. Read it, and copy the text exactly.".into())
        }
    }
}

async fn delete(tree: &Tree<'_>, path: &str) -> Result<Output, String> {
    let path = Tree::writable(path)?;
    if !tree.is_here(&path).await? {
        return Err(
            "This room has no such file. One from another room can be deleted only there.".into()
        );
    }
    Ok(Output::text("Deleted.")
        .with(Effect::Change(Changes { written: Vec::new(), deleted: vec![path] })))
}
