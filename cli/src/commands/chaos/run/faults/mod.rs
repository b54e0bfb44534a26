//! Inflicts a schedule of faults, and lifts them all again.

mod schedule;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_api::duration::format;
use coracle_apiserver::faults::{PATH, Rule};
use coracle_component::client::{Client, Error, Request};
use futures::future::join_all;
use http::Method;
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until};

pub use self::schedule::{Planned, Victims, schedule};
use super::history::Injection;
use super::recorder::{Recorder, in_time};
use crate::cluster::Node;
use crate::output::say;
use crate::target::{Fault, Target};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// Kill a component
    Kill,
    /// Freeze a component
    Pause,
    /// Cut a node's power
    Power,
    /// Drop the traffic of a node or a replica
    Partition,
    /// Break requests at the apiserver
    Api,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Inflict(Fault),
    CutPower { node: Node, duration: Duration },
    Break(Rule),
}

impl Action {
    fn duration(&self) -> Duration {
        match self {
            Self::Inflict(fault) => fault.duration(),
            Self::CutPower { duration, .. } | Self::Break(Rule { duration, .. }) => *duration,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let lasting = format(self.duration());
        match self {
            Self::Inflict(fault) => fault.fmt(formatter),
            Self::CutPower { node, .. } => write!(formatter, "Cut the power of {node} for {lasting}"),
            Self::Break(Rule { effect, clients, kinds, probability, .. }) => {
                let whose = clients.first().map_or("everybody".to_owned(), ToString::to_string);
                let (what, percent) = (kinds.first().map_or("every kind", String::as_str), probability * 100.0);
                write!(formatter, "Injected {effect} for {lasting}: {whose}, {what}, {percent:.0}%")
            }
        }
    }
}

pub struct Saboteur<'a> {
    target: &'a dyn Target,
    recorder: &'a Recorder,
    /// Every other fault ends by itself.
    powered_off: RefCell<BTreeSet<Node>>,
}

impl<'a> Saboteur<'a> {
    pub fn new(target: &'a dyn Target, recorder: &'a Recorder) -> Self {
        Self { target, recorder, powered_off: RefCell::default() }
    }

    /// No node stays off past `end`.
    pub async fn follow(&self, schedule: &[Planned], end: Instant) {
        join_all(schedule.iter().map(|planned| async move {
            sleep(planned.at).await;
            // Its victim may not have recovered from the last one yet.
            if let Err(error) = self.strike(planned, end).await {
                say(format_args!("{:>9}  Failed: {}: {error:#}", self.recorder.now(), planned.action));
            }
        }))
        .await;
    }

    async fn strike(&self, Planned { family, action, .. }: &Planned, end: Instant) -> Result<()> {
        let at = self.recorder.now();
        match action {
            Action::Inflict(fault) => self.target.inflict(fault).await?,
            Action::CutPower { node, .. } => {
                self.powered_off.borrow_mut().insert(*node);
                self.target.stop_node(*node).await?;
            }
            Action::Break(rule) => {
                let outcomes = self.ask_each_apiserver(|client| client.request(Method::POST, PATH.into()).json(rule));
                // It is a fault if any has taken it.
                outcomes.await.into_iter().reduce(Result::or).transpose()?;
            }
        }
        say(format_args!("{at:>9}  {action}"));
        self.recorder.history_mut().faults.push(Injection { at, family: *family, description: action.to_string() });
        if let Action::CutPower { node, duration } = action {
            sleep_until(end.min(Instant::now() + *duration)).await;
            self.power_on(*node).await?;
        }
        Ok(())
    }

    async fn power_on(&self, node: Node) -> Result<()> {
        self.target.start_node(node).await.with_context(|| format!("cannot start {node} again"))?;
        self.powered_off.borrow_mut().remove(&node);
        Ok(())
    }

    /// Tries every step, even after one has failed.
    pub async fn lift(&self) -> Result<()> {
        let lifted = self.target.lift_faults().await.context("cannot lift the faults");
        let nodes = self.powered_off.borrow().clone();
        let started = join_all(nodes.into_iter().map(|node| self.power_on(node))).await;
        let cleared = self.ask_each_apiserver(|client| client.request(Method::DELETE, PATH.into())).await;
        let cleared = cleared.into_iter().map(|outcome| match outcome {
            // An apiserver that was killed has forgotten its faults.
            Err(error) if error.is_transient() => Ok(()),
            outcome => outcome.context("cannot clear the API faults"),
        });
        started.into_iter().chain([lifted]).chain(cleared).collect()
    }

    async fn ask_each_apiserver(&self, request: impl Fn(&'a Client) -> Request<'a>) -> Vec<Result<(), Error>> {
        join_all(self.recorder.apiservers.iter().map(|(_, client)| in_time(request(client).send_ignoring_reply())))
            .await
    }
}
