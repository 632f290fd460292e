//! Turns signals into a request for a clean stop.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// What Ctrl-C means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    StopsProcess,
    /// The terminal adapter takes it to mean `!stop`.
    IsForAdapter,
}

/// Returns a token that the first signal cancels. A second signal ends the process at once, which
/// is as safe as a crash.
pub fn stop_signal(interrupt: Interrupt) -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut ctrl_c) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Catches SIGXFSZ, so that a write past the limit on file size fails as on a full disk, and
    // does not end the process. The handler stays when the stream is dropped.
    #[cfg(target_os = "linux")]
    drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = ctrl_c.recv(), if interrupt == Interrupt::StopsProcess => {}
            }
            if stop.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping");
            stop.cancel();
        }
    });
    Ok(token)
}
