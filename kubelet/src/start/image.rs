//! Gets a container's image onto the node, as its pull policy says.

use std::time::{Duration, Instant};

use coracle_api::{Key, ObjectExt, duration};
use oci_client::Reference;

use super::FailureReason::{ErrImageNeverPull, ErrImagePull, ImageInspectError, InvalidImageName};
use super::{StartFailure, Starter};
use crate::image::Keyring;
use crate::pod::events::Events;
use crate::pod::member::Member;
use crate::runtime::{Image, Login, Runtime};

pub async fn ensure(starter: &Starter, member: Member<'_>, events: &Events) -> Result<Image, StartFailure> {
    let runtime = &*starter.node.runtime;
    let (name, policy) = (member.image(), member.spec.image_pull_policy.as_deref());
    let refuse = |reason, event, message: String| {
        events.warning(event, message.as_str());
        StartFailure::new(reason, member, message)
    };
    if let Err(error) = name.parse::<Reference>() {
        let message =
            format!("Failed to apply default image tag {name:?}: couldn't parse image name {name:?}: {error}");
        return Err(refuse(InvalidImageName, "InspectFailed", message));
    }

    if policy != Some("Always") {
        let present = runtime.image(name).await.map_err(|error| {
            refuse(ImageInspectError, "InspectFailed", format!("Failed to inspect image {name:?}: {error:#}"))
        })?;
        if let Some(image) = present {
            events.normal("Pulled", format!("Container image {name:?} already present on machine"));
            return Ok(image);
        }
        if policy == Some("Never") {
            let message = format!("Container image {name:?} is not present with pull policy of Never");
            return Err(refuse(ErrImageNeverPull, "ErrImageNeverPull", message));
        }
    }

    let logins = keyring(starter).await.logins(name);
    events.normal("Pulling", format!("Pulling image {name:?}"));
    let began = Instant::now();
    let image = pull(runtime, name, &logins).await.map_err(|error| {
        events.warning("Failed", format!("Failed to pull image {name:?}: {error:#}"));
        StartFailure::new(ErrImagePull, member, format!("{error:#}"))
    })?;
    let took = duration::format(Duration::from_millis(began.elapsed().as_millis().try_into().unwrap_or(u64::MAX)));
    let size = image.size_bytes;
    let message =
        format!("Successfully pulled image {name:?} in {took} ({took} including waiting). Image size: {size} bytes.");
    events.normal("Pulled", message);
    Ok(image)
}

/// Tries each login in turn, or pulls anonymously if there is none.
async fn pull(runtime: &dyn Runtime, name: &str, logins: &[Login]) -> anyhow::Result<Image> {
    let mut outcome = runtime.pull_image(name, logins.first()).await;
    for login in logins.iter().skip(1) {
        if outcome.is_err() {
            outcome = runtime.pull_image(name, Some(login)).await;
        }
    }
    outcome
}

/// A pull secret that cannot be used is told of and left out, since the image may not need it.
async fn keyring(Starter { node, pod, inputs, .. }: &Starter) -> Keyring {
    let references = pod.spec.as_ref().and_then(|spec| spec.image_pull_secrets.as_deref()).unwrap_or_default();
    let (mut keyring, mut unusable) = (Keyring::default(), Vec::new());
    for reference in references.iter().filter(|reference| !reference.name.is_empty()) {
        let secret = inputs.pull_secret(&node.client, Key::new(pod.namespace(), &reference.name)).await;
        if let Err(reason) = secret.and_then(|secret| keyring.add(&secret)) {
            tracing::info!("cannot use the pull secret {} of pod {}: {reason}", reference.name, pod.key());
            unusable.push(reference.name.as_str());
        }
    }
    if !unusable.is_empty() {
        let names = unusable.join(", ");
        let message = format!(
            "Unable to retrieve some image pull secrets ({names}); attempting to pull the image may not succeed."
        );
        Events::of_pod(&node.recorder, pod).warning("FailedToRetrieveImagePullSecret", message);
    }
    keyring
}
