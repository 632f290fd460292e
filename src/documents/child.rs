//! Both ends of `teamhand read-document`: the file goes to its standard input, and the outcome
//! comes back as JSON. A reader that panics, hangs or eats memory ends only that process.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use clap::ValueEnum;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Semaphore,
    time::timeout,
};

use super::{Document, Kind, LONGEST_TEXT, Refusal, cache};

const TIME_LIMIT: Duration = Duration::from_secs(30);
static AT_ONCE: Semaphore = Semaphore::const_new(2);

pub type Outcome = Result<Arc<Document>, Refusal>;

pub async fn read(kind: Kind, bytes: Vec<u8>) -> Outcome {
    let hashing = tokio::task::spawn_blocking(move || (cache::key(kind, &bytes), bytes));
    let (key, bytes) = hashing.await.map_err(|_| Refusal::Crashed)?;
    if let Some(known) = cache::get(&key) {
        return known;
    }
    let _turn = AT_ONCE.acquire().await;
    // The reader that we waited for may have had the same file.
    if let Some(known) = cache::get(&key) {
        return known;
    }
    let outcome = match timeout(TIME_LIMIT, run(kind, &bytes)).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => {
            tracing::warn!("cannot run a document reader: {error}");
            return Err(Refusal::Crashed);
        }
        Err(_) => {
            tracing::warn!("a document reader ({kind:?}) was stopped after {TIME_LIMIT:?}");
            Err(Refusal::TooSlow)
        }
    };
    cache::put(key, outcome.clone());
    outcome
}

async fn run(kind: Kind, bytes: &[u8]) -> io::Result<Outcome> {
    let mut child = Command::new(own_program()?)
        .arg("read-document")
        .args(kind.to_possible_value().as_ref().map(|name| name.get_name()))
        .env_clear()
        // The PDF library would start a thread for each core.
        .env("RAYON_NUM_THREADS", "1")
        .current_dir("/")
        // Ctrl-C in a terminal is not meant for it.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // A panic's message may quote the document.
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    // It reads to the end before it writes. If it dies first, its status says so.
    let _ = input.write_all(bytes).await;
    drop(input);
    let (mut json, most) = (Vec::new(), 2 * LONGEST_TEXT);
    if output.take(most as u64).read_to_end(&mut json).await? == most {
        return Ok(Err(Refusal::TooLarge));
    }
    let status = child.wait().await?;
    if !status.success() {
        tracing::warn!("a document reader ({kind:?}) ended with {status}");
        return Ok(Err(Refusal::Crashed));
    }
    let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(&json)).await?;
    Ok(parsed.unwrap_or(Err(Refusal::Crashed)))
}

fn own_program() -> io::Result<PathBuf> {
    // This name still leads to the running program after an upgrade has replaced its file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The child's whole life.
pub fn serve(kind: Kind) -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    confine()?;
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(io::stdout().write_all(&serde_json::to_vec(&kind.convert(&bytes))?)?)
}

#[cfg(target_os = "linux")]
fn confine() -> io::Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    // The limit on processor time ends a reader whose parent was killed.
    let seconds = 2 * TIME_LIMIT.as_secs();
    for (resource, most) in
        [(Resource::Core, 0), (Resource::Cpu, seconds), (Resource::Data, 1 << 30)]
    {
        let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    // Where memory runs short below that limit, the kernel should pick us and not the bot.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    Ok(())
}
