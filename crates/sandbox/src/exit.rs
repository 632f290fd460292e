//! How a command ended, and how the model is told.

use serde::{Deserialize, Serialize};

use crate::config::Limits;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signalled(i32),
    Stopped(Limit),
}

/// The limit at which a command was stopped.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Memory,
    Disk,
    Output,
    Processes,
}

impl Exit {
    /// A sentence for the model, or None for a success.
    pub fn note(self, limits: &Limits) -> Option<String> {
        let Limits { seconds, memory_bytes, disk_bytes, output_bytes, processes, .. } = limits;
        let limit = match self {
            Self::Code(0) => return None,
            Self::Code(code) => return Some(format!("Exit code {code}")),
            Self::Signalled(signal) => return Some(format!("Killed by signal {signal}")),
            Self::Stopped(Limit::Time) => format!("time limit of {seconds} s"),
            Self::Stopped(Limit::Memory) => format!("memory limit of {} MiB", memory_bytes >> 20),
            Self::Stopped(Limit::Disk) => format!("disk limit of {} MiB", disk_bytes >> 20),
            Self::Stopped(Limit::Output) => format!("output limit of {} KiB", output_bytes >> 10),
            Self::Stopped(Limit::Processes) => {
                format!("limit of {processes} processes and threads")
            }
        };
        Some(format!("Stopped at the {limit}"))
    }
}

/// Why a job has no result. The command can have had an effect only if the sandbox was lost.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("{0}")]
    Refused(String),
    #[error("The sandbox did not start: {0}")]
    NotStarted(String),
    #[error("The sandbox was lost: {0}")]
    Lost(String),
}
