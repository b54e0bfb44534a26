//! A Job that has failed, is suspended, or is getting nowhere.

use coracle_api::job::{COMPLETE, FAILED, FAILURE_TARGET, JobExt, SUCCESS_CRITERIA_MET};
use coracle_api::{ObjectExt, PodExt, condition};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::replicas::{controlled, is_moving};
use super::{component, pod, refusal};
use crate::explain::why::answer::{Cause, Code, Finding};
use crate::explain::why::facts::{Facts, subject_of};
use crate::explain::why::{template, words};
use crate::output::shell_word;

pub fn examine(facts: &Facts, job: &Job) -> Option<Finding> {
    let (subject, spec, status) = (subject_of(job), job.spec(), job.status());
    if job.has(COMPLETE) || job.has(SUCCESS_CRITERIA_MET) {
        let age = job.finished_at().map(|time| format!(" {} ago", facts.age(time)));
        return Some(Finding::Fine(format!("It succeeded{}.", age.unwrap_or_default())));
    }
    let pods = spec.selector.as_ref().and_then(|it| controlled::<Pod>(facts, job, it, |uid| uid == job.uid()));
    let (is_readable, pods) = (pods.is_some(), pods.unwrap_or_default());
    if job.has(FAILED) || job.has(FAILURE_TARGET) {
        return Some(failed(facts, job, &pods).into());
    }
    if job.is_suspended() {
        let resume = facts.merge("Resume it.", &subject, json!({"spec": {"suspend": false}}));
        return Some(Cause::new(Code::Suspended, &subject, "It is suspended, so it runs no pods.").fix(resume).into());
    }
    if spec.parallelism == Some(0) {
        let raise = facts.merge("Let it run one.", &subject, json!({"spec": {"parallelism": 1}}));
        return Some(
            Cause::new(Code::Suspended, &subject, "Its parallelism is 0, so it runs no pods.").fix(raise).into(),
        );
    }

    let running = if is_readable {
        pods.iter().filter(|pod| pod.is_active()).count()
    } else {
        status.active.unwrap_or(0).max(0) as usize
    };
    // Failures are retried, and matter only while no later try is running.
    let mut causes = pod::several(facts, pods.iter().copied().filter(|pod| pod.is_active() || running == 0));
    let progress = format!(
        "{} running, {} succeeded and {} failed",
        words::count(running, "pod"),
        status.succeeded.unwrap_or(0),
        status.failed.unwrap_or(0)
    );
    if running == 0 {
        causes.extend(refusal::latest(facts, &subject, job, None, &pods, 1));
        causes.extend(component::controller_manager(facts));
    } else if causes.is_empty() {
        return Some(Finding::Fine(format!("It has {progress}.")));
    }
    let manager = spec.managed_by.as_ref().filter(|name| *name != "kubernetes.io/job-controller");
    let message = match running > 0 && is_moving(facts, &causes, &pods) {
        true => "It has not finished, and its pods are still starting.",
        false => "It has not finished, and is not making progress.",
    };
    let cause = Cause::new(Code::JobStalled, &subject, message)
        .detail(format!("It has {}.", progress.replacen("running", "active", 1)))
        .details(manager.map(|name| format!("It is left to the controller {name}.")));
    Some(cause.because(causes).into())
}

fn failed(facts: &Facts, job: &Job, pods: &[&Pod]) -> Cause {
    let (subject, spec) = (subject_of(job), job.spec());
    let verdict = [FAILED, FAILURE_TARGET].iter().find_map(|type_| condition::find(job.conditions(), type_));
    let (why, said) = match verdict.and_then(|it| it.reason.as_deref()) {
        Some("BackoffLimitExceeded") => (
            format!("its pods failed more often than its backoffLimit of {} allows", spec.backoff_limit.unwrap_or(6)),
            None,
        ),
        Some("DeadlineExceeded") => {
            (format!("it ran past its activeDeadlineSeconds of {}", spec.active_deadline_seconds.unwrap_or(0)), None)
        }
        reason => (reason.unwrap_or("it gives no reason").to_owned(), verdict.and_then(|it| it.message.as_ref())),
    };
    let again = match job.controller().filter(|owner| owner.kind == "CronJob") {
        Some(cron) => {
            let [name, from, namespace] =
                [&format!("{}-again", job.name()), &format!("cronjob/{}", cron.name), job.namespace()].map(shell_word);
            facts.kubectl(
                "When that is put right, run it again.",
                format!("create job {name} --from {from} -n {namespace}"),
            )
        }
        None => template::recreate(facts, "A failed Job is not tried again, so replace it.", &subject),
    };
    Cause::new(Code::JobFailed, &subject, format!("It has failed: {why}."))
        .detail(words::quote("Its controller says", said))
        .details(pods.is_empty().then(|| "Its pods are gone, and their logs with them.".to_owned()))
        .because(pod::several(facts, pods.iter().copied().filter(|pod| pod.phase() == "Failed")))
        .fix(again)
}
