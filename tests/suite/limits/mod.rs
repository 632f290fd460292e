//! Tests rate limits, fair scheduling, full queues, budgets and pruning.

mod budgets;
mod queues;
mod rates;
