//! Registers sqlite-vec with SQLite. That needs `unsafe`, which most other crates forbid.

use std::ffi::{c_char, c_int};

use libsqlite3_sys::{sqlite3, sqlite3_api_routines, sqlite3_auto_extension};

type EntryPoint =
    unsafe extern "C" fn(*mut sqlite3, *mut *mut c_char, *const sqlite3_api_routines) -> c_int;

/// Gives sqlite-vec's functions to every connection that is opened from now on.
pub fn register() {
    // SAFETY: in C the function has the signature of an entry point; its crate declares it without
    // arguments. SQLite takes this call from any thread, and ignores a repeat.
    unsafe {
        let init = sqlite_vec::sqlite3_vec_init as unsafe extern "C" fn();
        let init = std::mem::transmute::<unsafe extern "C" fn(), EntryPoint>(init);
        sqlite3_auto_extension(Some(init));
    }
}
