//! How a command ended, and how the model is told.

use serde::{Deserialize, Serialize};

use super::config::Limits;
use crate::tools::ToolError;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Stopped(Limit),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    Time,
    Memory,
    Disk,
    Output,
    Processes,
}

impl Ending {
    /// None for a success.
    pub fn note(self, limits: &Limits) -> Option<String> {
        let limit = match self {
            Self::Exited(0) => return None,
            Self::Exited(code) => return Some(format!("Exit code {code}")),
            Self::Signalled(signal) => return Some(format!("Killed by signal {signal}")),
            Self::Stopped(Limit::Time) => format!("time limit of {} s", limits.seconds),
            Self::Stopped(Limit::Memory) => {
                format!("memory limit of {} MiB", limits.memory_bytes >> 20)
            }
            Self::Stopped(Limit::Disk) => format!("disk limit of {} MiB", limits.disk_bytes >> 20),
            Self::Stopped(Limit::Output) => {
                format!("output limit of {} KiB", limits.output_bytes >> 10)
            }
            Self::Stopped(Limit::Processes) => {
                format!("limit of {} processes and threads", limits.processes)
            }
        };
        Some(format!("Stopped at the {limit}"))
    }
}

/// The sandbox itself failed, before or after the command was started.
pub enum Failure {
    Before(String),
    After(String),
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Before(cause) => Self::ForModel(format!("The sandbox did not start: {cause}")),
            Failure::After(cause) => Self::CutOff(format!("The sandbox was lost: {cause}")),
        }
    }
}
