//! Finds every SQL statement in the source, and has both databases prepare it.

use std::{collections::BTreeMap, fs, path::Path};

use proc_macro2::{TokenStream, TokenTree};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqlSafeStr};

use super::{TestStore, empty_stores};
use crate::store::{Dialect, open::SQLITE_FILE, sql::translate_standalone};

const VERBS: [&str; 5] = ["SELECT", "INSERT", "UPDATE", "DELETE", "WITH"];
/// These choose between the databases, so each of their statements has to suit only one.
const FOR_ONE_DATABASE: [&str; 5] = [
    "store/mod.rs",
    "store/shared_rates.rs",
    "store/backup/connection.rs",
    "store/backup/schema.rs",
    "features/knowledge/storage/vectors.rs",
];
/// Postgres reports this last, for a parameter that is bound and not used.
const UNUSED_PARAMETER: &str = "42P18";

struct Statement {
    file: String,
    text: String,
    is_read: bool,
}

/// The body of each macro, by its name.
type Macros = BTreeMap<String, TokenStream>;

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn every_statement_is_valid_on_both_databases_and_no_read_writes() {
    let [TestStore { folder, .. }, TestStore { url, .. }] = empty_stores().await;
    let sqlite = rusqlite::Connection::open(folder.path().join("data").join(SQLITE_FILE)).unwrap();
    let mut postgres = PgConnection::connect(url.as_str()).await.unwrap();

    postgres.execute("CREATE EXTENSION vector").await.unwrap();

    let (statements, mut faults) = (statements(), Vec::new());
    assert!(statements.len() > 300, "only {} statements were found", statements.len());
    for Statement { file, text, is_read } in statements {
        let on_sqlite = match sqlite.prepare(&translate_standalone(Dialect::Sqlite, &text)) {
            Ok(prepared) if is_read && !prepared.readonly() => Some("this read writes".into()),
            prepared => prepared.err().map(|error| error.to_string()),
        };
        let translated = AssertSqlSafe(translate_standalone(Dialect::Postgres, &text));
        let on_postgres = postgres.prepare(translated.into_sql_str()).await.err();
        let on_postgres = on_postgres
            .filter(|error| error.as_database_error().unwrap().code().unwrap() != UNUSED_PARAMETER)
            .map(|error| error.to_string());
        let errors = Vec::from_iter(on_sqlite.into_iter().chain(on_postgres));
        if errors.len() > usize::from(FOR_ONE_DATABASE.contains(&file.as_str())) {
            faults.push(format!("{file}: {errors:?}\n{text}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn statements() -> Vec<Statement> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut files, mut macros, mut statements) = (Vec::new(), Macros::new(), Vec::new());
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        if file.ends_with(".rs") && !file.contains("tests") {
            let code = fs::read_to_string(&path).unwrap().parse::<TokenStream>().unwrap();
            files.push((file, take_macros(code, &mut macros)));
        }
    }
    for (file, code) in files {
        let mut strings = Vec::new();
        find_strings(code, &macros, false, &mut strings);
        strings.retain(|(text, _)| {
            text.split_once(char::is_whitespace).is_some_and(|(verb, _)| VERBS.contains(&verb))
        });
        let statement = |(text, is_read)| Statement { file: file.clone(), text, is_read };
        statements.extend(strings.into_iter().map(statement));
    }
    statements
}

/// Moves a file's macros to `macros`. Those that build statements have one rule each.
fn take_macros(code: TokenStream, macros: &mut Macros) -> TokenStream {
    let (mut tokens, mut rest) = (code.into_iter(), Vec::new());
    while let Some(token) = tokens.next() {
        if !matches!(&token, TokenTree::Ident(word) if word == "macro_rules") {
            rest.push(token);
        } else if let (Some(name), Some(TokenTree::Group(rule))) = (tokens.nth(1), tokens.next())
            && let Some(TokenTree::Group(body)) = rule.stream().into_iter().nth(3)
        {
            macros.insert(name.to_string(), body.stream());
        }
    }
    rest.into_iter().collect()
}

/// Collects each constant string, with whether it is the argument of `Sql::read`.
fn find_strings(
    code: TokenStream,
    macros: &Macros,
    is_read: bool,
    found: &mut Vec<(String, bool)>,
) {
    let mut before = [String::new(), String::new()];
    for token in code {
        let word = match (&token, before.each_ref().map(String::as_str)) {
            // Backups build their statements from the schema, and their own tests run them all.
            (TokenTree::Group(_), ["format", "!"]) => String::new(),
            (TokenTree::Group(group), [name, "!"])
                if name == "concat" || macros.contains_key(name) =>
            {
                found.push((expand(name, group.stream(), macros, ""), is_read));
                String::new()
            }
            (TokenTree::Group(group), [_, name]) => {
                find_strings(group.stream(), macros, is_read || name == "read", found);
                String::new()
            }
            _ => {
                found.extend(string(&token).map(|text| (text, is_read)));
                token.to_string()
            }
        };
        before = [std::mem::take(&mut before[1]), word];
    }
}

/// The text that a macro gives. `outer` is the one argument of the macro that calls it.
fn expand(name: &str, arguments: TokenStream, macros: &Macros, outer: &str) -> String {
    let argument = concatenate(arguments, macros, outer);
    macros.get(name).map_or(argument.clone(), |body| concatenate(body.clone(), macros, &argument))
}

fn concatenate(code: TokenStream, macros: &Macros, argument: &str) -> String {
    let tokens = Vec::from_iter(code);
    let text = |item: &[TokenTree]| match item {
        [name, _, TokenTree::Group(group)] => {
            Some(expand(&name.to_string(), group.stream(), macros, argument))
        }
        [TokenTree::Punct(dollar), _] if dollar.as_char() == '$' => Some(argument.into()),
        _ => string(item.first()?),
    };
    tokens.split(|it| it.to_string() == ",").filter_map(text).collect()
}

fn string(token: &TokenTree) -> Option<String> {
    syn::parse2::<syn::LitStr>(token.clone().into()).ok().map(|literal| literal.value())
}
