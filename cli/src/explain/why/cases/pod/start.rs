//! A container that has not started: its image, its configuration, its volumes or its command.

use coracle_api::{ObjectExt, PodExt};
use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod, Secret};

use super::Member;
use crate::explain::Subject;
use crate::explain::why::answer::{Cause, Code};
use crate::explain::why::cases::absent;
use crate::explain::why::facts::{Facts, named, subject_of};
use crate::explain::why::fix::Fix;
use crate::explain::why::words::{self, between};
use crate::output::shell_word;

/// Why the kubelet has tried to start it, and could not.
pub fn refused(member: &Member) -> Option<Cause> {
    let waiting = member.waiting()?;
    let said = waiting.message.as_deref();
    let cannot_start =
        || member.cause(Code::CannotStart, "cannot be started").detail(words::quote("The kubelet says", said));
    match waiting.reason.as_deref()? {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => Some(image(member, said)),
        "CreateContainerConfigError" => Some(match missing(member.facts, member.pod, said.unwrap_or_default()) {
            Some(cause) => member.cause(Code::ConfigMissing, "cannot start without its configuration").because([cause]),
            None => cannot_start().fix(member.template().edit("Correct the container's settings.")),
        }),
        "CreateContainerError" | "RunContainerError" | "PostStartHookError" => {
            Some(cannot_start().fix(member.template().edit("Correct the container's settings.")))
        }
        _ => None,
    }
}

fn image(member: &Member, said: Option<&str>) -> Cause {
    let image = member.spec.image.as_deref().unwrap_or_default();
    // While it backs off, the status may no longer say what went wrong.
    let said = member.event("Failed", "Failed to pull").map(|event| event.message).or(said);
    let is_denied =
        ["unauthorized", "denied", "401", "403"].iter().any(|it| said.is_some_and(|said| said.contains(it)));
    let credentials = || member.template().edit("If the image is private, name a Secret for it in imagePullSecrets.");
    let import = "If the image is right but its registry is out of reach, import it. First set ARCHIVE to its file.";
    member
        .cause(Code::ImageUnavailable, &format!("cannot get its image {image}"))
        .detail(words::quote("The kubelet says", said))
        .fix(member.template().set_image(member.spec))
        .fixes(is_denied.then(credentials))
        .fixes(member.facts.coracle(import, "image import \"${ARCHIVE:?}\""))
}

/// For a pod whose containers are waiting, and give no reason.
pub fn preparing(facts: &Facts, pod: &Pod) -> Cause {
    let (subject, events) = (subject_of(pod), facts.events(pod));
    let describe = || facts.act("See all its events.", "describe", &subject, "").reading();
    // Whatever is newer than a failure shows that the kubelet has got past it.
    match events.iter().find(|event| !matches!(event.reason, "Scheduled" | "FailedScheduling")) {
        Some(event) if matches!(event.reason, "FailedMount" | "FailedAttachVolume" | "FailedMapVolume") => {
            let cause = Cause::new(Code::MountFailed, &subject, "It cannot start, because a volume cannot be mounted.");
            match missing(facts, pod, event.message) {
                Some(missing) => cause.because([missing]),
                None => cause.detail(words::quote("The kubelet says", Some(event.message))).fix(describe()),
            }
        }
        Some(event) if event.reason == "FailedCreatePodSandBox" => Cause::new(
            Code::CannotStart,
            &subject,
            "It cannot start, because its sandbox and network cannot be set up.",
        )
        .detail(words::quote("The kubelet says", Some(event.message)))
        .fix(describe()),
        last => Cause::new(Code::Starting, &subject, "Its containers are being started.")
            .detail(format!("It was created {} ago.", facts.age(pod.created())))
            .detail(words::quote("Its last event", last.map(|event| event.message))),
    }
}

/// The ConfigMap, Secret or key that the kubelet has `said` it lacks. Going by its words needs no Secret's values.
fn missing(facts: &Facts, pod: &Pod, said: &str) -> Option<Cause> {
    let subject = |is_secret, name| match is_secret {
        true => named::<Secret>(pod.namespace(), name),
        false => named::<ConfigMap>(pod.namespace(), name),
    };
    if let Some(key) = between(said, "couldn't find key ", " ") {
        let source = subject(said.contains(" in Secret "), said.rsplit_once('/')?.1);
        let field = if source.kind.name == "Secret" { "stringData" } else { "data" };
        let opening = shell_word(format!(r#"{{"{field}":{{{}:""#, serde_json::json!(key)));
        let add = format!(r#"--type merge -p {opening}"${{VALUE:?}}"'"}}}}'"#);
        let description = "Add the key. First set the shell variable VALUE.";
        let cause = Cause::new(Code::KeyMissing, &source, format!("It has no key {key}."));
        return Some(cause.fix(facts.act(description, "patch", &source, &add)));
    }
    let (before, name) = said.strip_suffix("\" not found")?.rsplit_once(" \"")?;
    let is_secret = before.to_lowercase().ends_with("secret");
    let source = (is_secret || before.to_lowercase().ends_with("configmap")).then(|| subject(is_secret, name))?;
    Some(match facts.metadata(&source) {
        Some(Some(_)) => Cause::new(Code::Starting, &source, "It was missing. It exists now, and will be tried again."),
        Some(None) => absent::explain(facts, &source).fixes(create(facts, pod, &source)),
        None => Cause::new(Code::NotFound, &source, "It does not exist.").fixes(create(facts, pod, &source)),
    })
}

fn create(facts: &Facts, pod: &Pod, source: &Subject) -> Option<Fix> {
    // Nothing validates the name in a volume, and kubectl would take this one for a flag.
    let name = Some(&source.key.name).filter(|name| !name.starts_with('-'))?;
    let containers = || pod.init_containers().iter().chain(pod.containers());
    let mut keys: Vec<_> = containers().flat_map(|container| keys_from(container, name)).collect();
    keys.sort_unstable();
    keys.dedup();
    let (description, content) = match keys.as_slice() {
        [key] => {
            ("First set the shell variable VALUE.", format!("--from-literal {}=\"${{VALUE:?}}\"", shell_word(key)))
        }
        [] if containers().all(|container| container.env_from.is_none()) => {
            ("First set FILES to the file or folder that it should hold.", "--from-file \"${FILES:?}\"".to_owned())
        }
        _ => ("First set ENV_FILE to a file of KEY=value lines.", "--from-env-file \"${ENV_FILE:?}\"".to_owned()),
    };
    let kind = if source.kind.name == "Secret" { "secret generic" } else { "configmap" };
    let needed = if keys.len() > 1 { format!(" The pod needs {}.", words::list(&keys)) } else { String::new() };
    let arguments = format!("create {kind} {} -n {} {content}", shell_word(name), shell_word(pod.namespace()));
    Some(facts.kubectl(format!("Create it. {description}{needed}"), arguments))
}

fn keys_from<'a>(container: &'a Container, source: &'a str) -> impl Iterator<Item = &'a str> {
    container.env.iter().flatten().filter_map(move |variable| {
        let from = variable.value_from.as_ref()?;
        let in_map = from.config_map_key_ref.as_ref().map(|it| (&it.name, &it.key));
        let (name, key) = in_map.or(from.secret_key_ref.as_ref().map(|it| (&it.name, &it.key)))?;
        (name == source).then_some(key.as_str())
    })
}
