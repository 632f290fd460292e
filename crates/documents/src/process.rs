//! Both ends of `teamhand read-document`: the file goes to its standard input, and the outcome
//! comes back as JSON. A reader that panics, hangs or eats memory ends only that process.
//! Where bubblewrap works, it runs in a sandbox.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use clap::ValueEnum;
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::{OnceCell, Semaphore},
    time::timeout,
};

use super::{Cache, Document, Kind, LONGEST_TEXT, Refusal};
use crate::{config::Settings, sandbox::ReaderSandbox};

const TIME_LIMIT: Duration = Duration::from_secs(30);
static AT_ONCE: Semaphore = Semaphore::const_new(2);
/// By the content's hash: only somebody who can read the file can find its text.
static OUTCOMES: Cache<(Kind, [u8; 32]), Outcome> = Cache::new();
static SANDBOX: OnceLock<Option<ReaderSandbox>> = OnceLock::new();
/// The PDF library would start a thread for each core.
const ENV: [(&str, &str); 1] = [("RAYON_NUM_THREADS", "1")];

pub type Outcome = Result<Arc<Document>, Refusal>;

/// Has this process's readers run in the sandbox, where that works.
pub fn use_sandbox(settings: &Settings) {
    SANDBOX.get_or_init(|| ReaderSandbox::new(settings));
}

/// The sandbox, once it has read a document of our own. A hostile one can therefore not get itself
/// read outside by failing. A failed trial is made again for the next document.
async fn working_sandbox() -> Option<&'static ReaderSandbox> {
    static WORKING: OnceCell<&ReaderSandbox> = OnceCell::const_new();
    let sandbox = SANDBOX.get()?.as_ref()?;
    let trial = async || match run(Kind::Csv, b"a,b\n1,2\n", Some(sandbox)).await {
        Ok(Ok(_)) => Ok(sandbox),
        _ => Err(()),
    };
    let working = WORKING.get_or_try_init(trial).await;
    working.inspect_err(|()| tracing::info!("a document is read without a sandbox")).ok().copied()
}

pub async fn read(kind: Kind, bytes: Vec<u8>) -> Outcome {
    let hashing =
        tokio::task::spawn_blocking(move || ((kind, Sha256::digest(&bytes).into()), bytes));
    let (key, bytes) = hashing.await.map_err(|_| Refusal::Crashed)?;
    if let Some(known) = OUTCOMES.get(&key) {
        return known;
    }
    let _turn = AT_ONCE.acquire().await;
    // The reader that we waited for may have had the same file.
    if let Some(known) = OUTCOMES.get(&key) {
        return known;
    }
    let reading = async { run(kind, &bytes, working_sandbox().await).await };
    let outcome = match timeout(TIME_LIMIT, reading).await {
        Ok(Ok(outcome)) => outcome.inspect_err(|why| {
            if *why == Refusal::Crashed {
                tracing::warn!("a document reader ({kind:?}) crashed");
            }
        }),
        Ok(Err(error)) => {
            tracing::warn!("cannot run a document reader: {error}");
            return Err(Refusal::Crashed);
        }
        Err(_) => {
            tracing::warn!("a document reader ({kind:?}) was stopped after {TIME_LIMIT:?}");
            Err(Refusal::TooSlow)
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
    if !child.wait().await?.success() {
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
    {
        confine()?;
        // A system that has no such filters still reads documents.
        crate::sandbox::restrict_system_calls().ok();
    }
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
