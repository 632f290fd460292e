//! Runs one SQLite statement, and copies out its rows.

use std::sync::Arc;

use anyhow::Context;
use rusqlite::{
    Connection,
    types::{Value, ValueRef},
};

use crate::store::timer::Timer;

pub struct Statement {
    pub text: &'static str,
    pub arguments: Vec<Value>,
    /// The timer, whose time is one more argument. It is read last, since the wait for a connection
    /// can be long.
    pub timer: Option<Arc<Timer>>,
    pub is_lengthy: bool,
    pub is_write: bool,
}

pub struct Outcome {
    pub rows: Vec<Row>,
    pub changed: u64,
}

pub struct Row {
    columns: Arc<[Box<str>]>,
    values: Vec<Value>,
}

impl Row {
    pub fn get(&self, column: &str) -> anyhow::Result<ValueRef<'_>> {
        let mut cells = self.columns.iter().zip(&self.values);
        let (_, value) = cells
            .find(|(name, _)| &***name == column)
            .with_context(|| format!("there is no column {column}"))?;
        Ok(value.into())
    }
}

impl Statement {
    pub fn run(self, connection: &Connection) -> rusqlite::Result<Outcome> {
        let mut prepared = connection.prepare_cached(self.text)?;
        let arguments = self.arguments.into_iter().chain(self.timer.map(|it| it.now().into()));
        for (number, argument) in (1..=prepared.parameter_count()).zip(arguments) {
            prepared.raw_bind_parameter(number, argument)?;
        }
        let (mut found, mut rows) = (prepared.raw_query(), Vec::<Row>::new());
        while let Some(row) = found.next()? {
            let columns = match rows.first() {
                Some(first) => first.columns.clone(),
                None => row.as_ref().column_names().map(Into::into).collect(),
            };
            let values = (0..columns.len()).map(|at| row.get(at)).collect::<Result<_, _>>()?;
            rows.push(Row { columns, values });
        }
        Ok(Outcome { rows, changed: connection.changes() })
    }
}
