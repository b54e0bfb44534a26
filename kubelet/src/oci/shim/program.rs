//! The last steps inside a container, for its first process and for an exec alike: taking up the
//! streams and executing the program. libcontainer's own say nothing when `exec` fails.

use std::convert::Infallible;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use oci_spec::runtime::Process;
use rustix::fs::{Mode, OFlags};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::oci::handover::Ends;
use crate::oci::sys;

/// The side of the process that will become the program.
pub struct Program {
    process: Process,
    streams: Streams,
    /// Closed by a successful `exec`; otherwise told why it failed.
    failure: PipeWriter,
}

enum Streams {
    Pipes {
        stdin: Option<PipeReader>,
        stdout: PipeWriter,
        stderr: PipeWriter,
    },
    /// A terminal must come from the container's own `/dev/pts`, so it is made inside and sent out.
    Terminal(UnixStream),
}

/// The side of the shim.
pub struct Starting {
    ends: Ends,
    terminal: Option<UnixStream>,
    stdin: bool,
    failure: PipeReader,
}

pub fn prepare(process: Process, stdin: bool, tty: bool) -> io::Result<(Program, Starting)> {
    let (failure, failure_writer) = io::pipe()?;
    let mut starting = Starting { ends: Ends::default(), terminal: None, stdin, failure };
    let streams = if tty {
        let (outer, inner) = UnixStream::pair()?;
        starting.terminal = Some(outer);
        Streams::Terminal(inner)
    } else {
        // Programs reopen these as /dev/stdout and the like, which only their owner may do.
        let pipe = || {
            let (reader, writer) = io::pipe()?;
            fchown(&reader, Some(process.user().uid()), Some(process.user().gid())).map(|()| (reader, writer))
        };
        let ((stdout_end, stdout), (stderr_end, stderr)) = (pipe()?, pipe()?);
        let (stdin, stdin_end) = stdin.then(pipe).transpose()?.unzip();
        starting.ends.stdin = stdin_end.map(OwnedFd::from);
        starting.ends.stdout = Some(stdout_end.into());
        starting.ends.stderr = Some(stderr_end.into());
        Streams::Pipes { stdin, stdout, stderr }
    };
    Ok((Program { process, streams, failure: failure_writer }, starting))
}

impl Starting {
    /// Waits until the program has been executed. Our own copy of the [`Program`] must be gone.
    pub fn finish(self) -> Result<Ends> {
        let failure = io::read_to_string(self.failure)?;
        ensure!(failure.is_empty(), "{failure}");
        let mut ends = self.ends;
        if let Some(socket) = self.terminal {
            let terminal = Ends::receive(socket).ok().and_then(|sent| sent.terminal).context("no terminal was made")?;
            ends.stdin = self.stdin.then(|| terminal.try_clone()).transpose()?;
            ends.stdout = Some(terminal.try_clone()?);
            ends.terminal = Some(terminal);
        }
        for end in [&ends.stdin, &ends.stdout, &ends.stderr].into_iter().flatten() {
            rustix::io::ioctl_fionbio(end, true)?;
        }
        Ok(ends)
    }
}

impl Program {
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The caller must lead a session of its own, for the terminal to control.
    pub fn execute(&self) -> Result<Infallible> {
        let (program, arguments) =
            self.process.args().as_deref().and_then(<[_]>::split_first).context("no command specified")?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear();
        match &self.streams {
            Streams::Pipes { stdin, stdout, stderr } => {
                stdin.iter().try_for_each(dup2_stdin)?;
                dup2_stdout(stdout).and_then(|()| dup2_stderr(stderr))?;
            }
            Streams::Terminal(shim) => {
                take_terminal(shim).context("cannot make a terminal")?;
                command.env("TERM", "xterm");
            }
        }
        command.envs(self.process.env().iter().flatten().filter_map(|variable| variable.split_once('=')));
        sys::reset_signals();
        // Our allocator turns them off, and that too survives `exec`.
        rustix::thread::disable_transparent_huge_pages(false).context("cannot allow huge pages")?;
        let error = command.exec();
        bail!("exec: {program:?}: {}", explain(program, &error))
    }

    /// Tells the shim why there will be no program, and ends the process.
    pub fn fail(&self, error: &anyhow::Error) -> ! {
        // Only a shim that is gone cannot be told.
        let _ = write!(&self.failure, "{error:#}");
        std::process::exit(1)
    }
}

fn take_terminal(shim: &UnixStream) -> io::Result<()> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let outer = rustix::fs::open("/dev/pts/ptmx", flags, Mode::empty())?;
    let inner = sys::open_terminal_peer(outer.as_fd())?;
    Ends { terminal: Some(outer), ..Ends::default() }.send(shim)?;
    rustix::process::ioctl_tiocsctty(&inner)?;
    Ok(dup2_stdin(&inner).and_then(|()| dup2_stdout(&inner)).and_then(|()| dup2_stderr(&inner))?)
}

fn explain(program: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound if !program.contains('/') => "executable file not found in $PATH".to_owned(),
        io::ErrorKind::NotFound if Path::new(program).exists() => "its interpreter is missing".to_owned(),
        io::ErrorKind::NotFound => format!("stat {program}: no such file or directory"),
        io::ErrorKind::PermissionDenied => "permission denied".to_owned(),
        io::ErrorKind::InvalidInput => "an argument or environment variable contains a NUL byte".to_owned(),
        _ => error.to_string(),
    }
}
