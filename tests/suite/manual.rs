//! Tests the documentation: its TOML samples load, its links resolve, and the commands that it
//! names exist.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::rig::{World, assert_has, bot::finish};

#[derive(Default)]
struct Page {
    path: PathBuf,
    links: Vec<String>,
    anchors: Vec<String>,
    /// Blocks with their labels, and spans with an empty one.
    code: Vec<(String, String)>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let markdown = std::fs::read_to_string(&path).unwrap();
        let mut page = Self { path, ..Self::default() };
        // The label and text of the block or heading that began last.
        let (mut label, mut text) = (String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (label, text) = (fence.to_string(), String::new());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented) | Tag::Heading { .. }) => {
                    (label, text) = (String::new(), String::new());
                }
                Event::Text(words) => text.push_str(&words),
                Event::Code(span) => {
                    text.push_str(&span);
                    page.code.push((String::new(), span.to_string()));
                }
                Event::End(TagEnd::CodeBlock) => page.code.push((label.clone(), text.clone())),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || matches!(it, '-' | '_');
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let inside = |folder: &str| {
        std::fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path())
    };
    let examples = inside("examples").map(|example| example.join("README.md"));
    let paths = inside(".").chain(inside("docs")).chain(examples);
    paths.filter(|path| is_markdown(path)).map(Page::read).collect()
}

fn is_markdown(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension == "md")
}

#[tokio::test]
async fn every_toml_sample_is_accepted() {
    let (world, variables) = (World::new().await, Regex::new(r"\$\{(\w+)\}").unwrap());
    let (mut configurations, mut cases) = (0, 0);
    for page in pages() {
        for (_, sample) in page.code.iter().filter(|(label, _)| label == "toml") {
            let mut command = if sample.starts_with("message = ") {
                cases += 1;
                world.write("teamhand.toml", "");
                world.write("case.toml", sample);
                world.command(&["eval", "case.toml"])
            } else {
                configurations += 1;
                world.write("teamhand.toml", sample);
                world.command(&["launch-plan"])
            };
            for name in variables.captures_iter(sample) {
                command.env(&name[1], "a value of some length");
            }
            let ran = finish(command, "").await;
            assert!(ran.succeeded, "{}:\n{sample}\n{ran:#?}", page.path.display());
        }
    }
    assert!(configurations > 0 && cases > 0);
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let (mut followed, mut broken) = (0, Vec::new());
    for page in pages() {
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            let (file, heading) = link.split_once('#').unwrap_or((link.as_str(), ""));
            let target = match file {
                "" => page.path.clone(),
                _ => page.path.parent().unwrap().join(file),
            };
            let resolves = match heading {
                "" => target.exists(),
                _ => {
                    is_markdown(&target)
                        && Page::read(target).anchors.iter().any(|it| it == heading)
                }
            };
            if !resolves {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 0 && broken.is_empty(), "{broken:#?}");
}

#[tokio::test]
async fn every_command_that_is_named_exists() {
    let call = Regex::new(r"(?m)(?:^|[ `(])teamhand ([a-z][a-z-]*)(?: ([a-z][a-z-]*))?").unwrap();
    let mut named: BTreeMap<(String, String), PathBuf> = BTreeMap::new();
    for page in pages() {
        for words in page.code.iter().flat_map(|(_, code)| call.captures_iter(code)) {
            let next = words.get(2).map_or("", |word| word.as_str());
            named.insert((words[1].to_owned(), next.to_owned()), page.path.clone());
        }
    }
    assert!(named.contains_key(&("skills".to_owned(), "add".to_owned())), "{named:#?}");

    let world = World::new().await;
    for ((command, next), page) in &named {
        let mut help = world.run(&["help", command.as_str()], "").await;
        // After any other command, the next word is an argument.
        if help.stdout.contains("\nCommands:") && !next.is_empty() {
            help = world.run(&["help", command.as_str(), next.as_str()], "").await;
        }
        assert!(help.succeeded, "{}: teamhand {command} {next}\n{help:#?}", page.display());
    }
}

#[tokio::test]
async fn the_binary_gives_examples_its_version_and_completions() {
    let world = World::new().await;
    assert_has!(world.run(&["--help"], "").await.stdout, "Examples:\n  teamhand init");
    let version = world.run(&["--version"], "").await.stdout;
    assert_eq!(version, concat!("teamhand ", env!("CARGO_PKG_VERSION"), "\n"));

    let script = world.run(&["completions", "bash"], "").await.stdout;
    assert_has!(script, "serve", "--config");
    for hidden in ["launch-plan", "sandbox-stage", "read-document"] {
        assert!(world.run(&["help", hidden], "").await.succeeded, "{hidden} is no command");
        assert!(!script.contains(hidden), "{hidden} is offered");
    }
}
