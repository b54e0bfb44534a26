//! The `log` subresource of pods, which their kubelet serves.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};

use super::Call;
use super::query::Query;
use crate::error::{ApiError, Result, Subject, ensure_valid};
use crate::response;
use crate::store::Key;
use crate::validation::FieldError;

const FLAGS: [&str; 3] = ["follow", "previous", "timestamps"];
const VALUES: [&str; 4] = ["sinceSeconds", "sinceTime", "tailLines", "limitBytes"];
/// How much of a kubelet's refusal is passed on.
const MAX_REFUSAL_BYTES: usize = 16 << 10;

impl Call {
    pub(super) async fn log(&self) -> Result<Response> {
        let (namespace, name) = (&self.target.namespace, &self.target.name);
        ensure_valid(Subject::core("PodLogOptions", name), &validate(&self.query)?)?;
        let spec = self.pod_spec()?;
        let container = choose_container(&spec, name, self.query.text("container")).map_err(ApiError::bad_request)?;
        let Some(node_name) = &spec.node_name else { return Ok(StatusCode::NO_CONTENT.into_response()) };
        let node = self.node(node_name)?;

        let flags = FLAGS.into_iter().filter(|flag| self.query.flag(flag) == Some(true)).map(|flag| (flag, "true"));
        let values = VALUES.into_iter().filter_map(|name| Some((name, self.query.text(name)?)));
        let parameters: Vec<_> = flags.chain(values).collect();
        let path = ["containerLogs", namespace, name, container];
        let answer = self.server.kubelets.get(&node, &path, &parameters, HeaderMap::new()).await?;
        match answer.status() {
            StatusCode::OK => Ok(response::with_type("text/plain", Body::from_stream(answer.bytes_stream()))),
            StatusCode::BAD_REQUEST => Err(ApiError::bad_request(refusal(answer).await)),
            StatusCode::NOT_FOUND => Err(ApiError::not_found(Subject::core("pods/log", name))),
            code => Err(ApiError::internal(format!("the kubelet answered {code}: {}", refusal(answer).await))),
        }
    }

    pub(super) fn pod_spec(&self) -> Result<PodSpec> {
        let pod = self.target.resource.storage.load(self.current(&self.key())?.json())?;
        pod.downcast_ref::<Pod>().and_then(|pod| pod.spec.clone()).ok_or_else(ApiError::no_such_path)
    }

    pub(super) fn node(&self, name: &str) -> Result<Node> {
        let node = self.server.store.get(&Key::new("nodes", "", name));
        Ok(serde_json::from_slice(node.ok_or_else(|| ApiError::not_found(Subject::core("nodes", name)))?.json())?)
    }
}

pub(super) fn choose_container<'a>(spec: &'a PodSpec, pod: &str, wanted: Option<&'a str>) -> Result<&'a str, String> {
    let lasting =
        spec.init_containers.iter().flatten().chain(&spec.containers).map(|container| container.name.as_str());
    let ephemeral = spec.ephemeral_containers.iter().flatten().map(|container| container.name.as_str());
    let names: Vec<_> = lasting.chain(ephemeral).collect();
    match (wanted, spec.containers.as_slice()) {
        (Some(wanted), _) if names.contains(&wanted) => Ok(wanted),
        (Some(wanted), _) => Err(format!("container {wanted} is not valid for pod {pod}")),
        (None, [only]) => Ok(&only.name),
        (None, _) => {
            Err(format!("a container name must be specified for pod {pod}, choose one of: [{}]", names.join(" ")))
        }
    }
}

fn validate(query: &Query) -> Result<Vec<FieldError>> {
    let mut errors = Vec::new();
    for (name, least, rule) in [
        ("tailLines", 0, "must be greater than or equal to 0"),
        ("limitBytes", 1, "must be greater than 0"),
        ("sinceSeconds", 1, "must be greater than 0"),
    ] {
        errors.extend(
            query.integer(name)?.filter(|&value| value < least).map(|value| FieldError::invalid(name, value, rule)),
        );
    }
    if let Some(time) = query.text("sinceTime") {
        time.parse::<Timestamp>().map_err(|error| ApiError::bad_request(format!("sinceTime: {error}")))?;
        if query.text("sinceSeconds").is_some() {
            errors.push(FieldError::forbidden("", "at most one of `sinceTime` or `sinceSeconds` may be specified"));
        }
    }
    Ok(errors)
}

async fn refusal(answer: reqwest::Response) -> String {
    match axum::body::to_bytes(Body::from_stream(answer.bytes_stream()), MAX_REFUSAL_BYTES).await {
        Ok(text) => String::from_utf8_lossy(&text).trim().to_owned(),
        Err(error) => format!("the kubelet's explanation could not be read: {error}"),
    }
}
