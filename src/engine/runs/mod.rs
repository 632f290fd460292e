//! The stored record of runs: each one's row, timeline, rating and sharing with the admins.

mod feedback;
mod list;
mod sharing;
mod timeline;
mod totals;
mod writes;

pub use self::{
    feedback::{is_run_shared, latest_run, rate_answer, rate_run, share_run},
    list::{
        claim_traces, events_before, events_of, mark_traced, rating, run_with_subagents, runs,
        runs_before,
    },
    sharing::disclosure,
    timeline::{StepKind, TimelineStep, timeline},
    totals::{causes, days, latest_names},
    writes::update_run_rows,
};
