//! A command run in a container, for a probe or a hook.

use std::time::Duration;

use k8s_openapi::api::core::v1::ExecAction;
use tokio::io::{self, AsyncRead, AsyncReadExt};

use super::Target;
use super::action::{Answer, MOST_OUTPUT_BYTES};
use crate::runtime::ExecSpec;
use crate::start::expand_with_literals;

pub async fn probe(target: &Target, action: &ExecAction, timeout: Duration) -> Result<Answer, String> {
    let command = expand_with_literals(&target.spec, action.command.as_deref().unwrap_or_default())?;
    // Dropping the run kills the command and whatever it has started.
    Ok(match tokio::time::timeout(timeout, run(target, &command)).await {
        Ok(Ok((0, _))) => Answer::Passed,
        Ok(Ok((_, output))) => Answer::Failed(output),
        Ok(Err(error)) => Answer::Errored(format!("{error:#}")),
        Err(_) => {
            let (command, timeout) = (command.join(" "), coracle_api::duration::format(timeout));
            Answer::Failed(format!("command timed out: {command:?} timed out after {timeout}"))
        }
    })
}

/// The exit code, and the start of the standard output followed by the standard error.
pub async fn run(target: &Target, command: &[String]) -> anyhow::Result<(i32, String)> {
    let spec = ExecSpec { command: command.to_vec(), ..ExecSpec::default() };
    let session = target.runtime.exec(&target.container, &spec).await?;
    let (code, mut output, errors) = tokio::try_join!(session.exit, head(session.stdout), head(session.stderr))?;
    output.extend(errors);
    output.truncate(MOST_OUTPUT_BYTES);
    Ok((code, String::from_utf8_lossy(&output).into_owned()))
}

/// Reads to the end, or a talkative command would block.
async fn head(mut stream: impl AsyncRead + Unpin) -> anyhow::Result<Vec<u8>> {
    let mut kept = Vec::new();
    (&mut stream).take(MOST_OUTPUT_BYTES as u64).read_to_end(&mut kept).await?;
    io::copy(&mut stream, &mut io::sink()).await?;
    Ok(kept)
}
