//! A recommendation, for people.

use super::Recommendation;
use super::proposal::{Proposal, Setting};
use crate::explain::style::{COMMAND, FAINT, GOOD, STRONG, WARNING, paint, plain};

pub fn render(Recommendation { object, namespace, watched_seconds, containers }: &Recommendation) -> String {
    if containers.is_empty() {
        let hint = paint(COMMAND, format_args!("coracle why {object} -n {namespace}"));
        return format!("No container of {} gave a sample in {watched_seconds}s. Try: {hint}\n", plain(object));
    }
    containers.iter().map(|proposal| container(proposal, *watched_seconds)).collect::<Vec<_>>().join("\n")
}

fn container(proposal: &Proposal, seconds: u64) -> String {
    let Proposal { name, samples, pods, .. } = proposal;
    let basis = format!("(samples: {samples}, pods: {pods}, watched: {seconds}s)");
    let mut lines = vec![
        format!("{} {}", paint(STRONG, format_args!("Container {name}")), paint(FAINT, basis)),
        paint(FAINT, format_args!("  {:16}{:10}{:10}BECAUSE", "", "NOW", "PROPOSED")),
        row("CPU request", &proposal.cpu_request),
        row("CPU limit", &proposal.cpu_limit),
        row("Memory request", &proposal.memory_request),
        row("Memory limit", &proposal.memory_limit),
        row("Time to start", &proposal.startup_budget),
        String::new(),
    ];
    lines.extend(proposal.cautions.iter().map(|caution| format!("  {}", paint(WARNING, caution))));
    lines.extend(proposal.command.iter().map(|command| format!("  {}", paint(COMMAND, command))));
    lines.extend(proposal.startup_probe.iter().map(|probe| {
        let (period, threshold) = (probe.period_seconds, probe.failure_threshold);
        format!("  Give it a startupProbe with periodSeconds: {period} and failureThreshold: {threshold}")
    }));
    lines.join("\n").trim_end().to_owned() + "\n"
}

fn row(label: &str, Setting { current, proposed, evidence }: &Setting) -> String {
    let [current, proposed] = [current, proposed].map(|value| value.as_deref().unwrap_or("none"));
    format!("  {label:16}{:9} {} {}", plain(current), paint(GOOD, format_args!("{proposed:9}")), plain(evidence))
}
