//! How fast people and models may go, and how much may be spent.

mod budgets;
mod providers;
mod queue;
mod rate;

pub use self::{
    budgets::{Amount, Budget, Budgets, Verdict, grouped},
    providers::Providers,
    queue::Queue,
    rate::Rate,
};
