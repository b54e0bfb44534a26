//! Reads a pod's or an image's stop signal: `SIGQUIT`, `QUIT`, `3` or `SIGRTMIN+3`.

use anyhow::{Context, Result};

#[rustfmt::skip]
const NAMED: [(&str, i32); 30] = [
    ("HUP", libc::SIGHUP), ("INT", libc::SIGINT), ("QUIT", libc::SIGQUIT), ("ILL", libc::SIGILL),
    ("TRAP", libc::SIGTRAP), ("ABRT", libc::SIGABRT), ("BUS", libc::SIGBUS), ("FPE", libc::SIGFPE),
    ("KILL", libc::SIGKILL), ("USR1", libc::SIGUSR1), ("SEGV", libc::SIGSEGV), ("USR2", libc::SIGUSR2),
    ("PIPE", libc::SIGPIPE), ("ALRM", libc::SIGALRM), ("TERM", libc::SIGTERM), ("CHLD", libc::SIGCHLD),
    ("CONT", libc::SIGCONT), ("STOP", libc::SIGSTOP), ("TSTP", libc::SIGTSTP), ("TTIN", libc::SIGTTIN),
    ("TTOU", libc::SIGTTOU), ("URG", libc::SIGURG), ("XCPU", libc::SIGXCPU), ("XFSZ", libc::SIGXFSZ),
    ("VTALRM", libc::SIGVTALRM), ("PROF", libc::SIGPROF), ("WINCH", libc::SIGWINCH), ("IO", libc::SIGIO),
    ("PWR", libc::SIGPWR), ("SYS", libc::SIGSYS),
];

/// The signal's number; TERM's if the image names none.
pub fn parse(text: &str) -> Result<i32> {
    let upper = text.to_ascii_uppercase();
    let name = if text.is_empty() { "TERM" } else { upper.trim_start_matches("SIG") };
    let offset = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<i8>().ok().map(i32::from) };
    let number = match (name.strip_prefix("RTMIN"), name.strip_prefix("RTMAX")) {
        (Some(rest), _) => offset(rest).map(|offset| libc::SIGRTMIN() + offset),
        (_, Some(rest)) => offset(rest).map(|offset| libc::SIGRTMAX() + offset),
        _ => NAMED.iter().find(|(known, _)| *known == name).map(|(_, number)| *number).or(name.parse().ok()),
    };
    number
        .filter(|number| (1..=libc::SIGRTMAX()).contains(number))
        .with_context(|| format!("the stop signal {text:?} is not a signal"))
}
