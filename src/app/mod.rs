//! Puts the program together: the command line, the configuration, the gateway, the console and the
//! runtime. This is the top layer: it may use every other, and none may use it.

mod audit_export;
pub mod cli;
pub mod config;
mod console;
mod eval;
mod feature_list;
mod gateway;
mod health;
pub mod runtime;
mod telemetry;
