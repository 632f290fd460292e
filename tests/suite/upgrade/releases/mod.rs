//! Tests that need a released binary, and which `scripts/test` therefore skips.
//! `tests/stores/README.md` says how to run them.

mod old_replica;
mod write_fixtures;
