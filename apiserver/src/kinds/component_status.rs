//! ComponentStatuses: the health of the control plane, worked out for each request.

use k8s_openapi::api::core::v1::{ComponentCondition, ComponentStatus};

use super::Kind;
use super::table::Printer;
use super::typed::Rules;
use super::zero::{Items, Text};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["cs".into()],
        measured: true,
        deprecation: Some("v1 ComponentStatus is deprecated in v1.19+"),
        ..Kind::of::<ComponentStatus>()
    }
}

fn health(component: &ComponentStatus, read: fn(&ComponentCondition) -> &str) -> &str {
    component.conditions.items().first().map_or("", read)
}

impl Rules for ComponentStatus {
    const NAMESPACED: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Status", "Whether it works.", |component, _| match health(component, |it| &it.status) {
            "True" => "Healthy".into(),
            "False" => "Unhealthy".into(),
            _ => "Unknown".into(),
        }),
        Printer::<Self>::text("Message", "What is known of it.", |it, _| health(it, |it| it.message.text()).into()),
        Printer::<Self>::text("Error", "What is wrong with it.", |it, _| health(it, |it| it.error.text()).into()),
    ];
}
