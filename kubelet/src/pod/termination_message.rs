//! A container's last words: what it wrote to its `terminationMessagePath`, or else the end of its log.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use coracle_component::private_file;
use k8s_openapi::api::core::v1::Container as ContainerSpec;
use tokio::sync::mpsc;

use crate::runtime::{Container, Mount};
use crate::server::log_file::{LogFile, Selection};

const MOST_BYTES: u64 = 4 << 10;
const MOST_LOG_BYTES: usize = 2 << 10;
const MOST_LOG_LINES: u64 = 80;

/// The file that one run of a container may write to.
pub struct MessageFile(PathBuf);

impl MessageFile {
    pub fn of(pod_folder: &Path, container: &str, attempt: u32) -> Self {
        Self(pod_folder.join(format!("termination-message.{container}.{attempt}")))
    }

    /// Makes it, empty and open to any user of the container.
    pub fn provide(self, destination: &str) -> io::Result<Mount> {
        self.0.parent().map(private_file::create_dir).transpose()?;
        File::create(&self.0)?.set_permissions(Permissions::from_mode(0o666))?;
        Ok(Mount { source: self.0, destination: destination.to_owned(), ..Mount::default() })
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.0).or_else(unless_missing)
    }

    /// Adds the message to whatever the runtime has said of the exit.
    pub async fn add_to(&self, container: &mut Container, spec: &ContainerSpec) {
        let Some(exit) = &mut container.exit else { return };
        let falls_back = exit.code != 0 && spec.termination_message_policy.as_deref() == Some("FallbackToLogsOnError");
        let read = match (self.tail().or_else(unless_missing), &container.log_path) {
            (Ok(written), Some(log)) if written.is_empty() && falls_back => tail_of_log(log).await,
            (read, _) => read,
        };
        let message = match read {
            Ok(bytes) if bytes.is_empty() => return,
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => format!("Error on reading termination message: {error}"),
        };
        exit.message = Some(exit.message.take().map(|first| first + ": ").unwrap_or_default() + &message);
    }

    fn tail(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut tail) = (File::open(&self.0)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_BYTES)))?;
        file.take(MOST_BYTES).read_to_end(&mut tail)?;
        Ok(tail)
    }
}

fn unless_missing<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}

async fn tail_of_log(path: &Path) -> io::Result<Vec<u8>> {
    let log =
        LogFile::open(path, Selection { tail_lines: Some(MOST_LOG_LINES), ..Selection::default() }, false).await?;
    let (sender, mut chunks) = mpsc::channel::<io::Result<Vec<u8>>>(1);
    let gathering = async move {
        let mut tail = Vec::new();
        while let Some(chunk) = chunks.recv().await {
            tail.extend(chunk?);
            tail.drain(..tail.len().saturating_sub(MOST_LOG_BYTES));
        }
        Ok(tail)
    };
    tokio::join!(log.send(sender, std::future::ready(())), gathering).1
}
