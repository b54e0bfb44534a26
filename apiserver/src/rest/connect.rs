//! The `exec`, `attach` and `portforward` subresources of pods, whose connections go on to their kubelet.

use axum::response::Response;
use serde_json::{Value, json};

use super::Call;
use super::log::choose_container;
use crate::admission::review::Action;
use crate::error::{ApiError, Result};
use crate::kinds::Subresource;

/// The API's name for each option, and the kubelet's.
const STREAMS: [(&str, &str); 4] = [("stdin", "input"), ("stdout", "output"), ("stderr", "error"), ("tty", "tty")];

impl Call {
    pub(super) async fn connect(&mut self, subresource: Subresource) -> Result<Response> {
        let upgrade = self.upgrade.take();
        self.vet_request(Action::Connect, &self.target.name, self.connect_options(subresource)).await?;
        let (namespace, name, spec) = (self.target.namespace.as_str(), self.target.name.as_str(), self.pod_spec()?);
        let (path, parameters): (_, Vec<_>) = if subresource == Subresource::PortForward {
            (vec!["portForward", namespace, name], self.query.all("ports").map(|ports| ("port", ports)).collect())
        } else {
            let container = choose_container(&spec, name, self.query.text("container"));
            let streams = STREAMS.into_iter().filter(|(option, _)| self.query.flag(option) == Some(true));
            let command = self.query.all("command").map(|word| ("command", word));
            (
                vec![subresource.name(), namespace, name, container.map_err(ApiError::bad_request)?],
                streams.map(|(_, stream)| (stream, "1")).chain(command).collect(),
            )
        };
        let unscheduled = || ApiError::bad_request(format!("pod {name} does not have a host assigned"));
        let node = self.node(spec.node_name.as_ref().ok_or_else(unscheduled)?)?;
        let upgrade = upgrade.ok_or_else(|| ApiError::bad_request("Upgrade request required"))?;
        let answer = self.server.kubelets.get(&node, &path, &parameters, upgrade.headers.clone()).await?;
        Ok(upgrade.relay(answer))
    }

    /// The query as an object, for webhooks.
    fn connect_options(&self, subresource: Subresource) -> Value {
        let kind = match subresource {
            Subresource::Exec => "PodExecOptions",
            Subresource::Attach => "PodAttachOptions",
            _ => "PodPortForwardOptions",
        };
        let mut options = json!({"kind": kind, "apiVersion": "v1"});
        STREAMS
            .iter()
            .filter(|(name, _)| self.query.flag(name) == Some(true))
            .for_each(|(name, _)| options[name] = true.into());
        self.query.text("container").inspect(|container| options["container"] = json!(container));
        if subresource == Subresource::Exec {
            options["command"] = self.query.all("command").collect();
        }
        options
    }
}
