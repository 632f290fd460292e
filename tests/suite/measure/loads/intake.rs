//! Full inboxes and events that cannot be read.
