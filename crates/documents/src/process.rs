//! Parses a document in a child process, `teamhand read-document`, and caches the outcome. The file
//! goes to its standard input, and JSON comes back. A reader that panics, hangs or runs out of
//! memory ends only that process. Where bubblewrap works, it runs in a sandbox.

use std::{
    io::{self, Read, Write},
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use clap::ValueEnum;
use sha2::{Digest, Sha256};
use teamhand_sandbox::{ReaderSandbox, Setup, confine_reader, own_program};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::{OnceCell, Semaphore},
    time::timeout,
};

use crate::{Cache, Document, Kind, MAX_TEXT_BYTES, ReadError};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
static READER_SLOTS: Semaphore = Semaphore::const_new(2);
/// Recent outcomes, by the content's hash, so only somebody who has the file can find its text.
static OUTCOMES: Cache<(Kind, [u8; 32]), Outcome> = Cache::new();
static SANDBOX: OnceLock<Option<ReaderSandbox>> = OnceLock::new();
/// A reader's environment. The PDF library would otherwise start a thread for each core.
const ENV: [(&str, &str); 1] = [("RAYON_NUM_THREADS", "1")];

pub type Outcome = Result<Arc<Document>, ReadError>;

/// Makes later calls to [`read`] use the sandbox, where that works.
pub fn use_sandbox(setup: Setup) {
    SANDBOX.get_or_init(|| ReaderSandbox::new(&setup));
}

/// The sandbox, once it has read a document of our own. A hostile one can therefore not get itself
/// read outside by failing. A failed probe is repeated for the next document.
async fn working_sandbox() -> Option<&'static ReaderSandbox> {
    static WORKING: OnceCell<&ReaderSandbox> = OnceCell::const_new();
    let sandbox = SANDBOX.get()?.as_ref()?;
    let probe = async || match run(Kind::Csv, b"a,b\n1,2\n", Some(sandbox)).await {
        Ok(Ok(_)) => Ok(sandbox),
        _ => Err(()),
    };
    let working = WORKING.get_or_try_init(probe).await;
    working.inspect_err(|()| tracing::info!("a document is read without a sandbox")).ok().copied()
}

/// Reads a document in a child process, or returns the cached outcome for the same bytes.
pub async fn read(kind: Kind, bytes: Vec<u8>) -> Outcome {
    let hashing =
        tokio::task::spawn_blocking(move || ((kind, Sha256::digest(&bytes).into()), bytes));
    let (key, bytes) = hashing.await.map_err(|_| ReadError::Crashed)?;
    if let Some(known) = OUTCOMES.get(&key) {
        return known;
    }
    let _slot = READER_SLOTS.acquire().await;
    // The reader that we waited for may have had the same file.
    if let Some(known) = OUTCOMES.get(&key) {
        return known;
    }
    let reading = async { run(kind, &bytes, working_sandbox().await).await };
    let outcome = match timeout(READ_TIMEOUT, reading).await {
        Ok(Ok(Err(ReadError::Crashed))) => {
            tracing::warn!("a document reader ({kind:?}) crashed");
            Err(ReadError::Crashed)
        }
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => {
            tracing::warn!("cannot run a document reader: {error}");
            return Err(ReadError::Crashed);
        }
        Err(_) => {
            tracing::warn!("a document reader ({kind:?}) was stopped after {READ_TIMEOUT:?}");
            Err(ReadError::TooSlow)
        }
    };
    OUTCOMES.put(key, outcome.clone(), outcome.as_ref().map_or(0, |it| it.markdown.len()));
    outcome
}

async fn run(kind: Kind, bytes: &[u8], sandbox: Option<&ReaderSandbox>) -> io::Result<Outcome> {
    let name = kind.to_possible_value().unwrap_or_default();
    let arguments = ["read-document", name.get_name()];
    let mut command = match sandbox {
        Some(sandbox) => sandbox.command(&arguments, &ENV)?,
        None => {
            let mut command = Command::new(own_program()?);
            command.args(arguments).env_clear().envs(ENV);
            command
        }
    };
    let mut child = command
        .current_dir("/")
        // Its own process group keeps Ctrl-C in a terminal from reaching it.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // Its errors are discarded, since a panic's message may quote the document.
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    // It reads to the end before it writes. If it dies first, its status says so.
    let _ = input.write_all(bytes).await;
    drop(input);
    let (mut json, max_bytes) = (Vec::new(), 2 * MAX_TEXT_BYTES);
    if output.take(max_bytes as u64).read_to_end(&mut json).await? == max_bytes {
        return Ok(Err(ReadError::TooLarge));
    }
    if !child.wait().await?.success() {
        return Ok(Err(ReadError::Crashed));
    }
    let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(&json)).await?;
    Ok(parsed.unwrap_or(Err(ReadError::Crashed)))
}

/// The child process's main function: reads a document from standard input, and prints the outcome.
pub fn run_reader_process(kind: Kind) -> anyhow::Result<()> {
    // The limit on processor time ends a reader whose parent was killed.
    confine_reader(2 * READ_TIMEOUT)?;
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(io::stdout().write_all(&serde_json::to_vec(&kind.convert(&bytes))?)?)
}
