//! Tests the direction of imports in `src`: a layer imports only from those below it, and no
//! modules form a cycle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// From the top down.
const LAYERS: [&str; 6] = ["app", "features", "engine", "store", "domain", "text"];
/// The layers that are made of separate parts. Each of the others is one part.
const DIVIDED: [&str; 3] = ["app", "features", "engine"];

/// For each part, the parts that it imports, with one file that does so.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

#[test]
fn no_import_goes_upward_and_none_forms_a_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = Imports::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if file.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&file) {
            add_imports(&mut imports, file, &fs::read_to_string(&path).unwrap());
        }
    }
    assert!(imports["features::memory"].contains_key("engine::tools"));
    assert_eq!(violations(&imports), [""; 0]);
}

#[test]
fn an_upward_import_and_a_cycle_are_found_however_they_are_written() {
    let upward = ["store/a.rs imports from engine::agent, which is above it"];
    let cycle = ["engine::a is in a cycle", "engine::b is in a cycle"];
    let cases: [(&str, &str, &[&str]); 7] = [
        ("store/a.rs", "use crate::{domain::Run, text};", &[]),
        ("store/a.rs", "// crate::engine::agent\nconst A: &str = \"crate::app\";", &[]),
        ("store/a.rs", "use crate::{text, engine::{agent::Agent}};", &upward),
        ("store/a.rs", "fn a() { crate::engine::agent::run() }", &upward),
        ("store/a.rs", "mod tests { use super::super::super::engine::agent; }", &upward),
        ("engine/b/mod.rs", "use super::a::A;", &cycle),
        ("engine/b/c.rs", "use super::a::A;", &[]),
    ];
    for (file, source, expected) in cases {
        let mut imports = Imports::new();
        add_imports(&mut imports, "engine/a.rs", "use crate::engine::b::B;");
        add_imports(&mut imports, file, source);
        assert_eq!(violations(&imports), expected, "{source}");
    }
}

fn violations(imports: &Imports) -> Vec<String> {
    let depth = |part: &str| {
        let layer = LAYERS.iter().position(|it| part.split("::").next() == Some(it));
        layer.unwrap_or_else(|| panic!("{part} is in no layer"))
    };
    let mut found = Vec::new();
    for (part, imported) in imports {
        for (other, file) in imported.iter().filter(|(other, _)| depth(other) < depth(part)) {
            found.push(format!("{file} imports from {other}, which is above it"));
        }
        let (mut reached, mut next) = (BTreeSet::new(), vec![part]);
        while let Some(from) = next.pop() {
            let imported = imports.get(from).into_iter().flat_map(BTreeMap::keys);
            next.extend(imported.filter(|it| reached.insert(*it)));
        }
        if reached.contains(part) {
            found.push(format!("{part} is in a cycle"));
        }
    }
    found
}

fn add_imports(imports: &mut Imports, file: &str, source: &str) {
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let module: Vec<_> = module.split('/').map(String::from).collect();
    let mut paths = Vec::new();
    find_paths(source.parse().unwrap(), &module, &mut paths);
    let own = part_of(&module).unwrap();
    for other in paths.iter().filter_map(|path| part_of(path)).filter(|other| *other != own) {
        imports.entry(own.clone()).or_default().insert(other, file.into());
    }
}

fn part_of(path: &[String]) -> Option<String> {
    let length = if DIVIDED.contains(&path.first()?.as_str()) { 2 } else { 1 };
    Some(path[..length.min(path.len())].join("::"))
}

/// Finds each path that starts with `crate` or `super`, and makes it absolute.
fn find_paths(code: TokenStream, module: &[String], paths: &mut Vec<Vec<String>>) {
    let tokens = Vec::from_iter(code);
    for at in 0..tokens.len() {
        match (&tokens[..at], &tokens[at..]) {
            ([.., TokenTree::Ident(word), name], [TokenTree::Group(body), ..]) if word == "mod" => {
                find_paths(body.stream(), &[module, &[name.to_string()]].concat(), paths);
            }
            (_, [TokenTree::Group(group), ..]) => find_paths(group.stream(), module, paths),
            ([.., TokenTree::Ident(word), _, TokenTree::Punct(_)], _) if word == "super" => {}
            (_, [TokenTree::Ident(word), TokenTree::Punct(colon), ..])
                if (word == "crate" || word == "super") && colon.as_char() == ':' =>
            {
                follow_path(&tokens[at..], module.to_vec(), paths);
            }
            _ => {}
        }
    }
}

/// Reads one path from the start of `tokens`, or several if it ends in braces.
fn follow_path(tokens: &[TokenTree], mut path: Vec<String>, paths: &mut Vec<Vec<String>>) {
    for token in tokens {
        match token {
            TokenTree::Ident(word) if word == "crate" => path.clear(),
            TokenTree::Ident(word) if word == "super" => drop(path.pop()),
            TokenTree::Ident(word) if word == "self" => {}
            TokenTree::Ident(word) if word != "as" => path.push(word.to_string()),
            TokenTree::Punct(colon) if colon.as_char() == ':' => {}
            TokenTree::Group(list) if list.delimiter() == Delimiter::Brace && path.len() < 2 => {
                let items = Vec::from_iter(list.stream());
                for item in items.split(|it| it.to_string() == ",").filter(|it| !it.is_empty()) {
                    follow_path(item, path.clone(), paths);
                }
                return;
            }
            _ => break,
        }
    }
    paths.push(path);
}
