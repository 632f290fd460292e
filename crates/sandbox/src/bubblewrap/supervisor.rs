//! The first process in the sandbox. It writes the workspace, runs the command within its limits,
//! and sends back the output and files. The kernel shields a first process from the others'
//! signals, and kills them all when it ends.

use std::{
    io::{self, PipeReader, Read},
    net::{Ipv4Addr, TcpListener},
    os::fd::AsFd,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Resource, WaitOptions},
};

use super::{
    KILL_GRACE, files,
    protocol::{RunRequest, StageSocket, Start},
    syscalls, usage,
};
use crate::{
    WORKSPACE,
    changes::Finished,
    config::Limits,
    exit::{Exit, Limit},
};

const MEASURE_INTERVAL: Duration = Duration::from_millis(50);
const ENVIRONMENT: [(&str, &str); 6] = [
    ("HOME", "/tmp"),
    ("LANG", "C.UTF-8"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // What was printed is not lost when a limit stops the script.
    ("PYTHONUNBUFFERED", "1"),
    // Numerical libraries would start a thread for each of the host's cores.
    ("OMP_NUM_THREADS", "2"),
    ("OPENBLAS_NUM_THREADS", "2"),
];

/// The main function of the supervisor stage.
pub fn supervise() -> anyhow::Result<()> {
    // Outside a sandbox, signalling every process would hit all of the user's programs.
    ensure!(std::process::id() == 1, "the supervisor runs only as a sandbox's first process");
    close_inherited()?;
    // Keeps the command, which runs as our user, out of our memory, socket and program file.
    nix::sys::prctl::set_dumpable(false)?;
    let mut socket = StageSocket::open()?;
    let request: RunRequest = socket.receive()?;
    files::write_workspace(&request.workspace, &mut socket)?;
    restrict(&request.limits).context("cannot set the limits")?;

    let mut command = command(&request);
    let proxy = request.has_proxy.then(|| listen(&mut command)).transpose()?;
    socket.ready(proxy.as_ref().map(AsFd::as_fd))?;
    drop(proxy);
    let Start = socket.receive()?;

    let mut running = Running::start(command, request.limits)?;
    let exit = running.watch(&socket);
    running.kill_all()?;
    let Some(exit) = exit? else { return Ok(()) };
    let exit = running.attribute_to_limit(exit);
    let finished = Finished { exit, output: running.output, listing: files::list()? };
    socket.send(&finished)?;
    socket.send_from(finished.output.as_slice(), finished.output.len() as u64)?;
    Ok(files::serve(&mut socket)?)
}

/// Closes inherited descriptors: our program's file, and whatever Teamhand's parent left open.
fn close_inherited() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // This fails for the descriptor that listed the folder, which is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

/// Applies the kernel's limits and the system call filter, which the command inherits.
fn restrict(limits: &Limits) -> anyhow::Result<()> {
    syscalls::lower_limits([
        // One more for the supervisor, and one so that passing the limit can be measured.
        (Resource::Nproc, limits.processes + 2),
        // Programs reserve more than they use, so this only stops growth between measurements.
        (Resource::Data, limits.memory_bytes * 2 + (256 << 20)),
        (Resource::Fsize, limits.disk_bytes),
        (Resource::Nofile, 1024),
        (Resource::Msgqueue, 0),
        // At 1, unlike 0, the kernel also hands no dump to a crash reporter on the host.
        (Resource::Core, 1),
    ])?;
    syscalls::restrict()
}

fn command(request: &RunRequest) -> Command {
    // Short of memory or of CPU, the host favours everything else. The shell also keeps a script
    // from naming /proc/self/exe, which here is Teamhand's file, as its interpreter.
    let prelude = r#"echo 1000 >/proc/self/oom_score_adj; exec nice -- "$@""#;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", prelude, "sh"]).args(&request.command);
    command.envs(ENVIRONMENT).current_dir(WORKSPACE).stdin(Stdio::null());
    command
}

/// Opens the proxy's socket in the sandbox's network, and points the command at it. Teamhand
/// accepts its connections from outside.
fn listen(command: &mut Command) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}", listener.local_addr()?);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        command.env(name, &url).env(name.to_lowercase(), &url);
    }
    command.env("NODE_USE_ENV_PROXY", "1");
    Ok(listener)
}

/// The command while it runs.
struct Running {
    id: u32,
    limits: Limits,
    /// The command's output. None once every writer has closed it.
    pipe: Option<PipeReader>,
    output: Vec<u8>,
    overflowed: bool,
    exit: Option<Exit>,
}

impl Running {
    fn start(mut command: Command, limits: Limits) -> anyhow::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let id = command.spawn().context("cannot start the command")?.id();
        Ok(Self { id, limits, pipe: Some(pipe), output: Vec::new(), overflowed: false, exit: None })
    }

    /// Waits until the command exits or reaches a limit. None if Teamhand hung up.
    fn watch(&mut self, socket: &StageSocket) -> io::Result<Option<Exit>> {
        let started = Instant::now();
        let mut measured = started;
        loop {
            self.read_output()?;
            self.reap()?;
            if self.exit.is_some() {
                return Ok(self.exit);
            }
            if is_readable(&socket.0, Duration::ZERO)? {
                return Ok(None);
            }
            let limit = if self.overflowed {
                Some(Limit::Output)
            } else if started.elapsed().as_secs() >= self.limits.seconds {
                Some(Limit::Time)
            } else if measured.elapsed() >= MEASURE_INTERVAL {
                measured = Instant::now();
                usage::limit_reached(&self.limits)?
            } else {
                None
            };
            if let Some(limit) = limit {
                return Ok(Some(Exit::Stopped(limit)));
            }
        }
    }

    /// Ends every other process, and returns when none is left.
    fn kill_all(&mut self) -> io::Result<()> {
        let signal_all = |signal| match kill(nix::unistd::Pid::from_raw(-1), signal) {
            Err(nix::Error::ESRCH) => Ok(()),
            sent => sent,
        };
        signal_all(Signal::SIGTERM)?;
        let asked = Instant::now();
        while self.reap()? {
            self.read_output()?;
            // Processes over the memory limit get no grace period, in which they could grow.
            if asked.elapsed() >= KILL_GRACE || usage::memory_is_over(&self.limits)? {
                signal_all(Signal::SIGKILL)?;
            }
        }
        while self.pipe.is_some() && self.read_output()? {}
        Ok(())
    }

    /// Attributes an exit to a limit, since a command can reach one and end before we notice.
    fn attribute_to_limit(&self, exit: Exit) -> Exit {
        match exit {
            Exit::Stopped(_) => exit,
            _ if self.overflowed => Exit::Stopped(Limit::Output),
            _ if usage::disk_is_full().unwrap_or_default() => Exit::Stopped(Limit::Disk),
            _ => exit,
        }
    }

    /// Waits briefly for output, and says whether any came.
    fn read_output(&mut self) -> io::Result<bool> {
        let Some(pipe) = &mut self.pipe else {
            std::thread::sleep(Duration::from_millis(2));
            return Ok(false);
        };
        if !is_readable(pipe, MEASURE_INTERVAL / 2)? {
            return Ok(false);
        }
        let mut chunk = [0; 1 << 16];
        let length = pipe.read(&mut chunk)?;
        let room = self.limits.output_bytes - self.output.len();
        self.output.extend(&chunk[..length.min(room)]);
        self.overflowed |= length > room;
        if length == 0 {
            self.pipe = None;
        }
        Ok(length > 0)
    }

    /// Collects the processes that have ended, and says whether any are left.
    fn reap(&mut self) -> io::Result<bool> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((id, status))) if id.as_raw_pid().unsigned_abs() == self.id => {
                    let signalled = status.terminating_signal().map(Exit::Signalled);
                    self.exit = self.exit.or(status.exit_status().map(Exit::Code)).or(signalled);
                }
                Ok(Some(_)) => {}
                Ok(None) => return Ok(true),
                Err(rustix::io::Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn is_readable(source: &impl AsFd, wait: Duration) -> io::Result<bool> {
    let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&wait)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}
