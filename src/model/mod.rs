//! Re-exports the model client.

pub use teamhand_llm::{
    AssistantMessage as Assistant, ConfiguredModel as Candidate, FinishReason as Ending,
    ModelSet as Roster, RecoveryAction as Remedy, *,
};
