//! The kinds of `metrics.k8s.io`, which `kubectl top` reads.

use coracle_api::quantity::Quantity;
use coracle_api::usage::{NodeMetrics, PodMetrics, Usage};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use serde_json::Value;

use super::Kind;
use super::table::Printer;
use super::typed::Rules;
use crate::validation::resources::parsed;

const CPU: &str = "The CPU in use, averaged over the window.";
const MEMORY: &str = "The working set of memory.";
const WINDOW: &str = "The time over which CPU use is averaged.";

pub fn node_kind() -> Kind {
    Kind { measured: true, ..Kind::undescribed::<NodeMetrics>() }
}

pub fn pod_kind() -> Kind {
    Kind { measured: true, ..Kind::undescribed::<PodMetrics>() }
}

impl Rules for NodeMetrics {
    const NAMESPACED: bool = false;
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("cpu", CPU, |node, _| node.usage.cpu.0.as_str().into()),
        Printer::<Self>::text("memory", MEMORY, |node, _| node.usage.memory.0.as_str().into()),
        Printer::<Self>::text("Window", WINDOW, |node, _| node.window.as_str().into()),
    ];
}

impl Rules for PodMetrics {
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("cpu", CPU, |pod, _| total(pod, |usage| &usage.cpu)),
        Printer::<Self>::text("memory", MEMORY, |pod, _| total(pod, |usage| &usage.memory)),
        Printer::<Self>::text("Window", WINDOW, |pod, _| pod.window.as_str().into()),
    ];
}

fn total(pod: &PodMetrics, amount: fn(&Usage) -> &Text) -> Value {
    let amounts = pod.containers.iter().map(|container| parsed(amount(&container.usage)));
    amounts.fold(Quantity::default(), |sum, amount| sum + amount).to_string().into()
}
