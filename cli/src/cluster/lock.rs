//! The two locks on a cluster. The kernel releases both however their holders die.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Folder;

/// Longer than the slowest orderly stop.
const PATIENCE: Duration = Duration::from_secs(120);

/// Held by an `up` or a `down` while it changes the folder, so that such commands take turns.
pub struct Turn {
    _folder: File,
}

impl Turn {
    pub async fn wait(folder: &Folder) -> Result<Self> {
        let path = folder.path().display();
        let file = File::open(folder.path()).with_context(|| format!("cannot open {path}"))?;
        let locked = wait_for(file).await.with_context(|| format!("another command is still working on {path}"))?;
        Ok(Self { _folder: locked })
    }
}

/// Shared by the supervisor and its components, each of which inherits it as its standard input.
/// It is therefore free only once all of them have gone.
pub struct RunLock(File);

impl RunLock {
    pub async fn wait(folder: &Folder) -> Result<Self> {
        let locked = wait_for(open(folder)?).await;
        locked.map(Self).with_context(|| format!("some process that holds {} has not ended", folder.lock().display()))
    }

    pub fn bequeath(&self) -> io::Result<Stdio> {
        self.0.try_clone().map(Stdio::from)
    }

    /// Moves the lock off standard input, so that containers and other children do not hold it by accident.
    /// It is then held until the process has ended, even if dropped, since `down` takes its release for that end.
    pub fn inherit() -> Result<Self> {
        let inherit = || -> io::Result<Self> {
            let lock = io::stdin().as_fd().try_clone_to_owned()?;
            std::mem::forget(lock.try_clone()?);
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            Ok(Self(lock.into()))
        };
        inherit().context("cannot take over the cluster's lock")
    }
}

fn open(folder: &Folder) -> Result<File> {
    let path = folder.lock();
    File::options().create(true).append(true).open(&path).with_context(|| format!("cannot open {}", path.display()))
}

async fn wait_for(file: File) -> Result<File> {
    if file.try_lock().is_ok() {
        return Ok(file);
    }
    let locking = tokio::task::spawn_blocking(move || file.lock().map(|()| file));
    Ok(tokio::time::timeout(PATIENCE, locking).await???)
}
