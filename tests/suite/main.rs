//! Conversations with the real binary. Only the chat platforms and the model are faked, at the wire.
#![allow(clippy::unwrap_used)]

mod rig;
