//! What the page's buttons do.

use std::time::Duration;

use anyhow::Result;
use coracle_api::Key;
use coracle_component::client::only_uid;
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;

use super::Dashboard;
use crate::target::Fault;

/// Long enough to see what stops happening without it. page/actions.js names it too.
const KILLED_FOR: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum Action {
    DeletePod { namespace: String, name: String, uid: String },
    Kill { name: String },
    StopNode { name: String },
    StartNode { name: String },
}

impl Action {
    /// Returns what to tell the user.
    pub async fn perform(self, dashboard: &Dashboard) -> Result<String> {
        let machinery = &dashboard.machinery;
        match self {
            Self::DeletePod { namespace, name, uid } => {
                let client = dashboard.connection().client.because("of a click in the dashboard");
                client.delete::<Pod>(&Key::new(namespace, &name), &only_uid(&uid)).await?;
                Ok(format!("Deleted pod/{name}"))
            }
            Self::Kill { name } => {
                let fault = Fault::Kill { component: name.clone(), duration: KILLED_FOR };
                machinery.inflict_on(&name, &fault).await.map(|()| fault.to_string())
            }
            Self::StopNode { name } => {
                machinery.set_power(name.parse()?, false).await.map(|()| format!("Stopped {name}"))
            }
            Self::StartNode { name } => {
                machinery.set_power(name.parse()?, true).await.map(|()| format!("Started {name}"))
            }
        }
    }
}
