//! Re-exports the document readers.

pub use teamhand_documents::{
    ReadError as Refusal, is_placeholder as is_gap, run_reader_process as serve, *,
};
