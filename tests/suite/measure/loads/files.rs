//! Large files, read and attached.
