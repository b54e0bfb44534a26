//! A container's `postStart` and `preStop` hooks. They have no time limit of their own.

use std::time::Duration;

use k8s_openapi::api::core::v1::{HTTPGetAction, LifecycleHandler};

use super::action::{self, Answer};
use super::{SCRIPTED_FAILURE, Target, WARM_UP_MILLISECONDS, exec, patiently};
use crate::runtime::HookKind;

const HOOK_AGENT: &str = "kube-lifecycle/1.37";

impl Target {
    /// Runs the hook and says why it failed, if it did. `pod` is how that message names the pod.
    pub async fn run_hook(&self, kind: HookKind, hook: &LifecycleHandler, pod: &str) -> Option<String> {
        let failure = self.perform(kind, hook, pod).await.err()?;
        // The details may hold a secret, and events are read more widely than pods.
        self.events.warning(&format!("Failed{kind:?}Hook"), format!("{kind:?}Hook failed"));
        Some(failure)
    }

    async fn perform(&self, kind: HookKind, hook: &LifecycleHandler, pod: &str) -> Result<(), String> {
        let failed = |what: String, error: String| {
            let failure = format!("{what} for Container {:?} in Pod {pod:?} failed - error: {error}", self.spec.name);
            tracing::info!("{kind:?} hook: {failure}");
            failure
        };
        match (self.runtime.scripted_hook(&self.container, kind), hook) {
            (Some(false), _) => Err(SCRIPTED_FAILURE.into()),
            (_, LifecycleHandler { sleep: Some(sleep), .. }) => {
                let pause = tokio::time::sleep(Duration::from_secs(sleep.seconds.try_into().unwrap_or(0)));
                self.exited.run_until_cancelled(pause).await;
                Ok(())
            }
            (Some(true), _) => Ok(()),
            // A command dies with its container, and that is a failure.
            (None, LifecycleHandler { exec: Some(action), .. }) => {
                let command = action.command.as_deref().unwrap_or_default();
                let line = command.join(" ");
                let (error, output) = match exec::run(self, command).await {
                    Ok((0, _)) => return Ok(()),
                    Ok((code, output)) => {
                        (format!("command '{line}' exited with {code}"), format!(": {output}, message: {output:?}"))
                    }
                    Err(error) => (format!("{error:#}"), ", message: \"\"".to_owned()),
                };
                // The output may hold a secret, so it stays out of the log.
                Err(failed(format!("Exec lifecycle hook ([{line}])"), error) + &output)
            }
            (None, LifecycleHandler { http_get: Some(get), .. }) => {
                let what = format!("HTTP lifecycle hook ({})", get.path.as_deref().unwrap_or_default());
                let answer = self.exited.run_until_cancelled(self.notify(kind, get)).await;
                match answer.unwrap_or(Answer::Passed) {
                    Answer::Passed | Answer::Warned(_) => Ok(()),
                    Answer::Failed(why) | Answer::Refused(why) | Answer::Errored(why) => Err(failed(what, why)),
                }
            }
            (None, _) => Err("Cannot run handler: invalid handler: a hook cannot use tcpSocket".into()),
        }
    }

    /// Unlike a probe, a hook is content with any status.
    async fn notify(&self, kind: HookKind, get: &HTTPGetAction) -> Answer {
        let pauses: &[u64] = if kind == HookKind::PostStart { &WARM_UP_MILLISECONDS } else { &[] };
        patiently(pauses, || async move {
            let response = action::get(get, &self.spec, self.address, HOOK_AGENT, None).await;
            response.err().unwrap_or(Answer::Passed)
        })
        .await
    }
}
