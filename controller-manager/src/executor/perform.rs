//! Makes a plan's requests, records its events, and sorts out what each failure means.

use std::collections::HashSet;

use coracle_api::{ObjectExt, storage};
use coracle_component::client::{Client, Error, Filter, List, PartialObject, Patch};
use coracle_component::events::Recorder;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use serde_json::json;

use super::catch_up::{self, Write};
use crate::caches::Caches;
use crate::kind::Target;
use crate::plan::{Action, Event, Fact, Plan, Request, Verb, WRITTEN_NAME};

/// Requests of one plan in flight at once: enough to share the store's syncs, and leave room for other keys.
const CONCURRENCY: usize = 32;
const MOST_GONE: usize = 1024;

#[derive(Debug)]
pub enum Failure {
    /// The plan rested on something that is no longer so. A conflict, for one.
    Stale(String),
    /// The server did not answer.
    Outage(Error),
    Refused(Verb, Error),
    /// The namespace is being deleted, so nothing can be created there, now or later.
    Moot,
}

impl Failure {
    fn of(verb: Verb, error: Error) -> Self {
        match error {
            Error::Unreachable(_) | Error::Unanswered(_) => Self::Outage(error),
            _ if error.is_namespace_terminating() => Self::Moot,
            _ if matches!(error.code(), Some(404 | 409)) => Self::Stale(error.to_string()),
            _ => Self::Refused(verb, error),
        }
    }
}

pub struct Performer {
    pub client: Client,
    pub manager: Client,
    pub caches: Caches,
    pub recorder: Recorder,
    /// What the server has lately said is gone. A UID never comes back, so an owner's dependents need not each ask.
    pub gone: Mutex<HashSet<Target>>,
}

impl Performer {
    /// Returns once the caches show every write that was, or may have been, made.
    pub async fn carry_out(&self, plan: Plan) -> Result<(), Failure> {
        plan.events.into_iter().for_each(|event| self.record(event));
        let mut writes = Vec::new();
        let mut outcome = Ok(());
        for stage in plan.stages {
            outcome = self.run_stage(stage, &mut writes).await;
            if outcome.is_err() {
                break;
            }
        }
        let reported = self.run_stage(Vec::from_iter(plan.status), &mut writes).await;
        catch_up::wait_for(&self.manager, &self.caches, writes).await;
        outcome.and(reported)
    }

    /// Tries every action, so that one bad object does not hold up the others.
    async fn run_stage(&self, stage: Vec<Action>, writes: &mut Vec<Write>) -> Result<(), Failure> {
        let mut results = stream::iter(stage).map(|action| self.perform(action)).buffer_unordered(CONCURRENCY);
        let mut outcome = Ok(());
        while let Some((write, result)) = results.next().await {
            writes.extend(write);
            if outcome.is_ok() || matches!(result, Err(Failure::Refused(..))) {
                outcome = result;
            }
        }
        outcome
    }

    async fn perform(&self, action: Action) -> (Option<Write>, Result<(), Failure>) {
        let Action { request, reason, on_success, on_failure } = action;
        if matches!(&request, Request::Confirm(Fact::Gone(target)) if self.gone.lock().contains(target)) {
            return (None, Ok(()));
        }
        let client =
            if matches!(request, Request::Confirm(Fact::AsCached { .. })) { &self.manager } else { &self.client };
        match send(&client.because(&reason), &request).await {
            Ok(Reply::Written(object)) => {
                if let Some(event) = on_success {
                    self.record(Event { message: event.message.replace(WRITTEN_NAME, object.name()), ..event });
                }
                (Write::answered(&request, &object), Ok(()))
            }
            Ok(Reply::AlreadyGone) => (Write::answered(&request, &PartialObject::default()), Ok(())),
            Ok(Reply::Confirmed(true)) => {
                if let Request::Confirm(Fact::Gone(target)) = request {
                    self.remember_gone(target);
                }
                (None, Ok(()))
            }
            Ok(Reply::Confirmed(false)) => (None, Err(Failure::Stale(format!("the server denies {request:?}")))),
            Err(error) => {
                let write = error.outcome_is_unknown().then(|| Write::unanswered(&request)).flatten();
                let failure = Failure::of(request.verb(), error);
                if let (Failure::Refused(_, error), Some(event)) = (&failure, on_failure) {
                    self.record(Event { message: format!("{}: {error}", event.message), ..event });
                }
                (write, Err(failure))
            }
        }
    }

    fn remember_gone(&self, target: Target) {
        let mut gone = self.gone.lock();
        if gone.len() == MOST_GONE {
            gone.clear();
        }
        gone.insert(target);
    }

    fn record(&self, event: Event) {
        self.recorder.record(event.about.reference(), event.severity(), event.reason, event.message);
    }
}

enum Reply {
    Written(Box<PartialObject>),
    AlreadyGone,
    Confirmed(bool),
}

async fn send(client: &Client, request: &Request) -> Result<Reply, Error> {
    let call = match request {
        Request::Confirm(fact) => return holds(client, fact).await.map(Reply::Confirmed),
        Request::Create { kind, namespace, object } => {
            client.request(Method::POST, kind.resource().collection_path(namespace)).json(object)
        }
        Request::Replace { target, subresource, object } => {
            client.request(Method::PUT, path(target, *subresource)).json(object)
        }
        Request::Patch { target, subresource, patch } => {
            client.request(Method::PATCH, path(target, *subresource)).patch(&Patch::Merge(patch.clone()))
        }
        Request::Delete { target, cascade, revision, grace_seconds } => {
            let only = json!({"uid": target.uid, "resourceVersion": revision.map(|revision| revision.to_string())});
            let options =
                json!({"propagationPolicy": cascade, "preconditions": only, "gracePeriodSeconds": grace_seconds});
            client.request(Method::DELETE, target.path()).json(&options)
        }
        Request::DeleteAll { kind, namespace } => {
            let options = json!({"propagationPolicy": "Background"});
            client.request(Method::DELETE, kind.resource().collection_path(namespace)).json(&options)
        }
    };
    match call.send().await {
        Err(error) if error.is_not_found() && request.verb() == Verb::Delete => Ok(Reply::AlreadyGone),
        reply => reply.map(Reply::Written),
    }
}

fn path(target: &Target, subresource: Option<&str>) -> String {
    subresource.map_or_else(|| target.path(), |part| target.kind.resource().subresource_path(&target.key, part))
}

async fn holds(client: &Client, fact: &Fact) -> Result<bool, Error> {
    Ok(match fact {
        Fact::Alive(target) => read(client, target).await?.is_some_and(|object| !object.is_terminating()),
        Fact::Gone(target) => read(client, target).await?.is_none(),
        Fact::Unused(claim) => {
            let pods = client.list::<Pod>(&Filter::namespace(claim.namespace())).await?;
            !pods.items.iter().any(|pod| storage::holds(pod, claim))
        }
        Fact::AsCached { kind, key, revision } => {
            catch_up::look_up(client, kind, key).await?.map(|object| object.revision()) == *revision
        }
        Fact::Empty { kind, namespace } => {
            let list = client.request(Method::GET, kind.resource().collection_path(namespace)).query("limit", "1");
            let list: Option<List<PartialObject>> = list.list_metadata_only().send_optional().await?;
            list.is_none_or(|list| list.items.is_empty())
        }
        Fact::AnyAllowed(reviews) => {
            let answers = try_join_all(reviews.iter().map(|review| client.create(review))).await?;
            answers.iter().flat_map(|answer| &answer.status).any(|status| status.allowed)
        }
    })
}

/// `target` as the server has it now. Another object of its name is not it.
async fn read(client: &Client, target: &Target) -> Result<Option<PartialObject>, Error> {
    let object = client.request(Method::GET, target.path()).metadata_only().send_optional::<PartialObject>().await?;
    Ok(object.filter(|object| object.uid() == target.uid))
}
