//! Translates one text of SQL for each database.
//!
//! Statements are written for Postgres, with four placeholders of our own: `NOW_MS` is the
//! database's wall clock, `TIMER_MS` is the [timer](crate::Timer), `ID_LIST` unpacks the JSON array
//! in `$1` into a column named `value`, and `AMONG_IDS` looks those values up in an index. Row
//! locks are left out for SQLite, where a transaction already holds the only write lock. The operator
//! `~` becomes `GLOB` there, so its pattern has to be made for the dialect.

use std::collections::BTreeMap;

use parking_lot::RwLock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// A statement as one database takes it.
#[derive(Clone, Copy)]
pub struct Translated {
    pub text: &'static str,
    /// How many arguments the caller must bind.
    pub parameters: usize,
    /// Whether the timer's time is bound after them.
    pub reads_timer: bool,
}

impl Dialect {
    /// Translates a statement, once `expand` has replaced the caller's own placeholders. The result
    /// is cached by the text's address.
    pub fn translate_cached(self, text: &'static str, expand: fn(&str) -> String) -> Translated {
        type Key = (usize, usize, Dialect);
        static CACHE: RwLock<BTreeMap<Key, Translated>> = RwLock::new(BTreeMap::new());
        let key = (text.as_ptr().addr(), text.len(), self);
        let cached = CACHE.read().get(&key).copied();
        cached.unwrap_or_else(|| {
            let text = expand(text);
            let parameters = parameter_count(&Self::Postgres.translate(&text, ""));
            let translated = self.translate(&text, &format!("${}", parameters + 1));
            let reads_timer = text.contains("TIMER_MS");
            let translated = || Translated { text: translated.leak(), parameters, reads_timer };
            *CACHE.write().entry(key).or_insert_with(translated)
        })
    }

    /// Translates a statement, with the expression `timer` for `TIMER_MS`.
    pub fn translate(self, text: &str, timer: &str) -> String {
        const POSTGRES_NOW: &str =
            "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)";
        let text = text.replace("TIMER_MS", timer);
        match self {
            Self::Sqlite => text
                .replace("NOW_MS", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
                .replace("AMONG_IDS", "IN (SELECT value FROM ID_LIST)")
                .replace("ID_LIST", "json_each($1)")
                .replace("json_each_text(", "json_each(")
                .replace("strpos(", "instr(")
                .replace(" ~ ", " GLOB ")
                .replace(" AS JSON)", " AS TEXT)")
                .replace("FOR UPDATE SKIP LOCKED", "")
                .replace("FOR UPDATE", "")
                .replace('$', "?"),
            Self::Postgres => text
                .replace("NOW_MS", POSTGRES_NOW)
                .replace("AMONG_IDS", "= ANY (ARRAY(SELECT value FROM ID_LIST))")
                .replace("ID_LIST", "json_array_elements_text(CAST($1 AS JSON))"),
        }
    }
}

/// The highest `$n` in the text.
fn parameter_count(text: &str) -> usize {
    let number = |after: &str| after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split('$').skip(1).filter_map(number).max().unwrap_or(0)
}
