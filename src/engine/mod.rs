//! The agent loop and what it rests on: tools and their policy, approvals, subagents, budgets and
//! the workspace.
//!
//! It knows no feature and no platform. Features plug in through [`feature::Feature`].

pub mod access;
pub mod agent;
pub mod approvals;
pub mod budgets;
pub mod commands;
pub mod deactivation;
pub mod directory;
pub mod erase;
pub mod feature;
pub mod hooks;
pub mod jobs;
pub mod mentions;
pub mod providers;
pub mod rate_limit;
pub mod retention;
pub mod room_rules;
pub mod rooms;
pub mod runs;
pub mod scheduled_runs;
pub mod session;
pub mod small_model;
pub mod subagents;
pub mod thread_plan;
pub mod tools;
pub mod waits;
pub mod workspace;
