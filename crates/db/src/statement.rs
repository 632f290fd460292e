//! A statement that is ready to run, and what it returns.

use std::{sync::Arc, time::Duration};

use crate::{Row, Timer, Translated};

/// An argument of a statement. None is NULL.
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub struct Statement {
    pub translated: Translated,
    pub arguments: Vec<Value>,
    pub timer: Arc<Timer>,
    /// How long Postgres may take.
    pub timeout: Duration,
    /// SQLite runs it on another thread.
    pub is_lengthy: bool,
    /// SQLite takes the write lock for it.
    pub is_write: bool,
}

impl Statement {
    /// The arguments, and then the timer's time if the text reads it. A driver calls this once it
    /// has a connection, since the wait for one can be long.
    pub(crate) fn into_arguments(self) -> impl Iterator<Item = Value> {
        let now = self.translated.reads_timer.then(|| Value::Integer(Some(self.timer.now())));
        self.arguments.into_iter().chain(now)
    }
}

#[derive(Default)]
pub struct Outcome {
    pub rows: Vec<Row>,
    /// How many rows a write changed.
    pub changed: u64,
}
