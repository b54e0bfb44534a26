//! Collects every child that ends: the components, and the shims that a dead kubelet leaves to us.

use std::collections::HashMap;
use std::io;
use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub struct Reaper {
    awaited: Arc<Mutex<HashMap<Pid, oneshot::Sender<WaitStatus>>>>,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut child_ended = signal(SignalKind::child())?;
        let reaper = Self::default();
        let background = reaper.clone();
        tokio::spawn(async move {
            while child_ended.recv().await.is_some() {
                background.reap();
            }
        });
        Ok(reaper)
    }

    /// The child must be waited for through the receiver only.
    pub fn spawn(&self, command: &mut Command) -> io::Result<(Child, oneshot::Receiver<WaitStatus>)> {
        let child = command.spawn()?;
        let (sender, ended) = oneshot::channel();
        self.awaited.lock().insert(Pid::from_child(&child), sender);
        Ok((child, ended))
    }

    /// Does nothing once the child has been collected, since its PID may then be another's.
    pub fn signal(&self, pid: u32, signal: Signal) {
        let child = Pid::from_raw(pid.cast_signed()).filter(|child| self.awaited.lock().contains_key(child));
        if let Some(Err(error)) = child.map(|child| kill_process(child, signal)) {
            tracing::warn!(%error, pid, "cannot send {signal:?}");
        }
    }

    pub fn reap(&self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if let Some(waiter) = self.awaited.lock().remove(&pid) {
                waiter.send(status).ok();
            }
        }
    }
}
