//! The two queues in which sessions wait for a worker.

/// They are apart so that a burst of schedules costs people nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    People,
    /// Schedules, webhooks and their subagents.
    Unattended,
}
