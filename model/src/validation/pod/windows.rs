//! The options of pods for Windows.

use k8s_openapi::api::core::v1::{PodSpec, WindowsSecurityContextOptions};

use crate::validation::{Field, syntax};
use crate::zero::Items;

const MAX_CREDENTIAL_BYTES: usize = 64 << 10;

pub fn validate(spec: &PodSpec, at: Field) {
    let shared = spec.security_context.as_ref().and_then(|context| context.windows_options.as_ref());
    shared.iter().for_each(|it| options(it, at.child("securityContext.windowsOptions")));
    let of_pod = shared.and_then(|it| it.host_process);
    let (mut on_host, mut all) = (0, 0);
    for (at, container) in
        at.each("initContainers", spec.init_containers.items()).chain(at.each("containers", &spec.containers))
    {
        let own = container.security_context.as_ref().and_then(|context| context.windows_options.as_ref());
        own.iter().for_each(|it| options(it, at.child("securityContext.windowsOptions")));
        let of_container = own.and_then(|it| it.host_process);
        if let Some((pod, own)) = of_pod.zip(of_container).filter(|(pod, own)| pod != own) {
            let detail = format!("pod hostProcess value must be identical if both are specified, was {pod}");
            at.child("securityContext.windowsOptions.hostProcess").invalid(own, detail);
        }
        on_host += usize::from(of_container.or(of_pod) == Some(true));
        all += 1;
    }
    if on_host > 0 && on_host < all {
        at.invalid("", "If pod contains any hostProcess containers then all containers must be HostProcess containers");
    }
    if on_host > 0 && spec.host_network != Some(true) {
        at.child("hostNetwork").invalid(false, "hostNetwork must be true if pod contains any hostProcess containers");
    }
}

fn options(options: &WindowsSecurityContextOptions, at: Field) {
    at.child("gmsaCredentialSpecName").follows_if_set(&options.gmsa_credential_spec_name, syntax::dns_subdomain);
    if options.gmsa_credential_spec.as_ref().is_some_and(|it| it.is_empty() || it.len() > MAX_CREDENTIAL_BYTES) {
        at.child("gmsaCredentialSpec")
            .inconsistent("gmsaCredentialSpec cannot be an empty string, and must be under 64 KiB");
    }
    at.child("runAsUserName").follows_if_set(&options.run_as_user_name, user_name);
}

/// `user` or `DOMAIN\user`.
fn user_name(name: &str) -> Vec<String> {
    let (domain, user) = name.split_once('\\').unwrap_or(("", name));
    let is_net_bios = domain.len() <= 15 && !domain.starts_with('.') && !domain.contains(|c| r#"/:*?"<>|"#.contains(c));
    let problem = match user {
        _ if name.contains(char::is_control) => "runAsUserName cannot contain control characters",
        _ if user.contains('\\') => "runAsUserName cannot contain more than one backslash",
        _ if !is_net_bios && !syntax::dns_subdomain(&domain.to_lowercase()).is_empty() => {
            "runAsUserName's Domain doesn't match the NetBios nor the DNS format"
        }
        "" => "runAsUserName's User cannot be empty",
        _ if user.len() > 104 => "runAsUserName's User length must not be longer than 104 characters",
        _ if user.chars().all(|c| c == '.' || c == ' ') => "runAsUserName's User cannot contain only periods or spaces",
        _ if user.contains(|c| r#""/:;|=,+*?<>@[]"#.contains(c)) => {
            r#"runAsUserName's User cannot contain the following characters: "/\:;|=,+*?<>@[]"#
        }
        _ => return Vec::new(),
    };
    vec![problem.into()]
}
