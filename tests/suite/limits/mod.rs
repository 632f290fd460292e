//! Rates, fair turns, full queues, budgets and pruning.

mod budgets;
mod queues;
mod rates;
