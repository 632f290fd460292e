//! A model that does not stop.
