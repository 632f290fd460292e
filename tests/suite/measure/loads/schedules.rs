//! Schedules that fall due together.
