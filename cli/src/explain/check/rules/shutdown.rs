//! Stopping a pod without dropping its requests.

use coracle_model::zero::{Items, Text};
use k8s_openapi::api::core::v1::{Container, LifecycleHandler};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::explain::check::finding::Severity::Warning;
use crate::explain::check::finding::{Finding, Rule};
use crate::explain::check::scene::Case;
use crate::explain::check::workload::{Member, Workload};

pub const NO_PRE_STOP: Rule = Rule {
    id: "no-pre-stop",
    severity: Warning,
    consequence: "It is told to stop while proxies still send it traffic, so every rollout and drain drops requests.",
    fix: "In the container, set lifecycle.preStop.sleep.seconds to 5.",
};
pub const PRE_STOP_USES_UP_GRACE: Rule = Rule {
    id: "pre-stop-uses-up-grace",
    severity: Warning,
    consequence: "The wait counts against the grace period, so the container is killed with no time to finish.",
    fix: "Set terminationGracePeriodSeconds to the wait plus the time that the program needs to stop.",
};
pub const GRACE_TOO_LONG_FOR_SPOT: Rule = Rule {
    id: "grace-too-long-for-spot",
    severity: Warning,
    consequence: "A spot node that is taken back gives its pods 15 s, whatever they ask for.",
    fix: "Set terminationGracePeriodSeconds to 15 or less, and see that the wait and the shutdown fit in it.",
};
pub const SHELL_AS_PID_1: Rule = Rule {
    id: "shell-as-pid-1",
    severity: Warning,
    consequence: "A shell that is PID 1 ignores TERM and does not pass it on. Each stop takes the whole grace period, \
                  and ends with a kill.",
    fix: "Start the script's last command with exec, or trap TERM.",
};

const SPOT_SECONDS: i64 = 15;
const SHELLS: [&str; 6] = ["sh", "bash", "ash", "dash", "zsh", "ksh"];
const GRACE: &str = "terminationGracePeriodSeconds";

pub fn review(case: Case) -> Vec<Finding> {
    let workload = case.workload;
    let of_members = workload.members().flat_map(|member| [grace_used_up(workload, &member), shell(workload, &member)]);
    [no_pre_stop(case), too_long_for_spot(case)].into_iter().chain(of_members).flatten().collect()
}

fn pre_stop(container: &Container) -> Option<&LifecycleHandler> {
    container.lifecycle.as_ref()?.pre_stop.as_ref()
}

fn no_pre_stop(Case { workload, service, .. }: Case) -> Option<Finding> {
    let service = service.filter(|_| workload.is_long_running())?;
    let targets = service.object.spec.iter().flat_map(|spec| spec.ports.items()).flat_map(|port| &port.target_port);
    let is_target = |member: &Member| {
        member.container.ports.items().iter().any(|port| {
            targets.clone().any(|target| match target {
                IntOrString::Int(number) => *number == port.container_port,
                IntOrString::String(name) => name == port.name.text(),
            })
        })
    };
    // Any other hook may well wait, in a way that cannot be seen from here.
    let waits = |member: &Member| pre_stop(member.container).is_some_and(|hook| wait(hook) != Some(0));
    let serving: Vec<_> = workload.members().filter(is_target).collect();
    // Ports need not be declared, and then any container may be the one that serves.
    let candidates = if serving.is_empty() { workload.members().collect() } else { serving };
    let member = candidates.first().filter(|_| !candidates.iter().any(waits))?;
    let message = format!("{member} is behind {} and has no preStop wait", service.manifest);
    Some(NO_PRE_STOP.at(member.place("lifecycle.preStop"), message).involving(service.manifest.place("spec.selector")))
}

/// The seconds that a hook sleeps, if it is plain to see that it does.
fn wait(hook: &LifecycleHandler) -> Option<i64> {
    if let Some(sleep) = &hook.sleep {
        return Some(sleep.seconds);
    }
    let line = hook.exec.as_ref()?.command.items().join(" ");
    let words: Vec<_> = words(&line).collect();
    let sleeps = words.windows(2).filter(|pair| program(pair[0]) == "sleep").filter_map(|pair| {
        let (number, unit) = pair[1].strip_suffix('m').map_or((pair[1].trim_end_matches('s'), 1.0), |it| (it, 60.0));
        Some((number.parse::<f64>().ok()? * unit).ceil() as i64)
    });
    sleeps.reduce(i64::saturating_add)
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    script.split(|it: char| it.is_whitespace() || ";&|()'\"".contains(it)).filter(|word| !word.is_empty())
}

fn program(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn grace_used_up(workload: &Workload, member: &Member) -> Option<Finding> {
    let grace = workload.grace_seconds();
    let wait = wait(pre_stop(member.container)?).filter(|wait| *wait > 0 && *wait >= grace)?;
    let message = format!("{member} waits {wait} s before it stops, and the grace period is {grace} s");
    Some(PRE_STOP_USES_UP_GRACE.at(member.place("lifecycle.preStop"), message))
}

fn too_long_for_spot(Case { workload, scene, .. }: Case) -> Option<Finding> {
    let (grace, place) = (workload.grace_seconds(), workload.place(GRACE));
    let source = if grace == 30 && !workload.manifest.wrote(&place.field) { ", the default" } else { "" };
    let message = format!("its grace period is {grace} s{source}");
    (scene.is_spot && grace > SPOT_SECONDS).then(|| GRACE_TOO_LONG_FOR_SPOT.at(place, message))
}

fn shell(workload: &Workload, member: &Member) -> Option<Finding> {
    let (spec, container) = (workload.spec(), member.container);
    let is_first_process = spec.share_process_namespace != Some(true) && spec.host_pid != Some(true);
    // A hook that does more than sleep may be what stops the program.
    let is_stopped_by_hook = pre_stop(container).is_some_and(|hook| hook.sleep.is_none() && !only_sleeps(hook));
    // With next to no grace period, a kill is what was asked for.
    if !is_first_process || is_stopped_by_hook || !workload.is_long_running() || workload.grace_seconds() <= 1 {
        return None;
    }
    let shell = Some(program(container.command.items().first()?)).filter(|name| SHELLS.contains(name))?;
    let arguments = container.command.items().iter().chain(container.args.items()).skip(1);
    let is_c_flag = |word: &&String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let script = arguments.skip_while(|word| !is_c_flag(word)).find(|word| !word.starts_with('-'))?;
    let message = format!("{member} runs a script in {shell}, with neither exec nor trap");
    keeps_its_shell(script).then(|| SHELL_AS_PID_1.at(member.place("command"), message))
}

fn only_sleeps(hook: &LifecycleHandler) -> bool {
    let line = hook.exec.as_ref().map(|exec| exec.command.items().join(" ")).unwrap_or_default();
    let mut commands = words(&line).filter(|word| !word.starts_with('-') && !SHELLS.contains(&program(word)));
    commands.next().map(program) == Some("sleep") && commands.count() == 1
}

/// Shells replace themselves with a lone command, but cannot be relied on to for the last of several.
fn keeps_its_shell(script: &str) -> bool {
    let joined = script.replace("\\\n", " ").replace(">&", ">").replace("&>", ">");
    let lines: Vec<_> = joined.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    // What is in quotes is an argument, as in `nginx -g 'daemon off;'`.
    let (mut bare, mut quote) = (String::new(), None);
    for character in lines.join(";").chars() {
        match quote {
            None if matches!(character, '\'' | '"') => quote = Some(character),
            None => bare.push(character),
            Some(open) if open == character => quote = None,
            Some(_) => {}
        }
    }
    bare.trim_end_matches(';').contains([';', '&', '|']) && !words(&bare).any(|word| matches!(word, "exec" | "trap"))
}
