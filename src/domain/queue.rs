//! The two queues in which sessions wait for a worker.

/// The queues are separate so that a burst of schedules does not delay people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    People,
    /// Schedules, webhooks and their subagents.
    Unattended,
}
