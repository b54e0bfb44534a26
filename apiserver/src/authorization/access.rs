//! What a request wants to do, in the terms that rules use.

use std::borrow::Cow;

use coracle_api::selector::FieldSelector;
use http::Method;
use http::request::Parts;
use percent_encoding::percent_decode_str;

use crate::error::{ApiError, Subject};
use crate::rest::Query;
use crate::user::User;

/// Whatever does not apply is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access<'a> {
    pub verb: &'a str,
    /// Set for a URL that is not a resource's, and then nothing below is.
    pub path: Option<&'a str>,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub field_selector: &'a str,
    pub label_selector: &'a str,
}

impl<'a> Access<'a> {
    pub fn to(verb: &'a str, group: &'a str, resource: &'a str) -> Self {
        Self { verb, group, resource, ..Self::default() }
    }

    pub fn named(self, namespace: &'a str, name: &'a str) -> Self {
        Self { namespace, name, ..self }
    }

    /// The value that the field selector demands of `field`.
    pub fn required_field(&self, field: &str) -> Option<String> {
        required_field(self.field_selector, field)
    }

    pub(super) fn refusal(&self, user: &User, reason: &str) -> ApiError {
        let Self { verb, path, group, resource, subresource, namespace, name, .. } = *self;
        let slash = if subresource.is_empty() { "" } else { "/" };
        let part = format!("{resource}{slash}{subresource}");
        let what = match (path, namespace) {
            (Some(path), _) => format!("path {path:?}"),
            (None, "") => format!("resource {part:?} in API group {group:?} at the cluster scope"),
            (None, _) => format!("resource {part:?} in API group {group:?} in the namespace {namespace:?}"),
        };
        let colon = if reason.is_empty() { "" } else { ": " };
        let why = format!("User {:?} cannot {verb} {what}{colon}{reason}", user.name);
        ApiError::forbidden(Subject { group, kind: resource, name }, why)
    }
}

fn required_field(selector: &str, field: &str) -> Option<String> {
    selector.parse::<FieldSelector>().ok()?.required_value(field).map(str::to_owned)
}

/// The decoded parts of a request, which its [`Access`] borrows.
pub(super) struct Asked<'a> {
    method: &'a Method,
    lower_method: String,
    path: Cow<'a, str>,
    segments: &'a [&'a str],
    query: Query,
    selected_name: Option<String>,
}

impl<'a> Asked<'a> {
    pub fn new(request: &'a Parts, segments: &'a [&'a str]) -> Self {
        let query = Query::parse(request.uri.query().unwrap_or_default());
        Self {
            method: &request.method,
            lower_method: request.method.as_str().to_lowercase(),
            path: percent_decode_str(request.uri.path()).decode_utf8_lossy(),
            selected_name: query.text("fieldSelector").and_then(|selector| required_field(selector, "metadata.name")),
            segments,
            query,
        }
    }

    pub fn access(&self) -> Access<'_> {
        let (group, rest) = match *self.segments {
            ["api", _, ref rest @ ..] if !rest.is_empty() => ("", rest),
            ["apis", group, _, ref rest @ ..] if !rest.is_empty() => (group, rest),
            _ => return Access { verb: &self.lower_method, path: Some(&self.path), ..Access::default() },
        };
        let (is_watch, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
        let (namespace, rest) = match *rest {
            // A namespace, and its own subresources, count as being inside it.
            ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize"] => (namespace, rest),
            ["namespaces", namespace, ref inside @ ..] => (namespace, inside),
            _ => ("", rest),
        };
        let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default());
        let verb = match (self.method, name) {
            _ if is_watch => "watch",
            (&Method::GET | &Method::HEAD, "") if self.query.flag("watch") == Some(true) => "watch",
            (&Method::GET | &Method::HEAD, "") => "list",
            (&Method::GET | &Method::HEAD, _) => "get",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, "") => "deletecollection",
            (&Method::DELETE, _) => "delete",
            _ => "",
        };
        let selects = name.is_empty() && matches!(verb, "list" | "watch" | "deletecollection");
        let name = match (verb, name) {
            ("list" | "watch", "") => self.selected_name.as_deref().unwrap_or_default(),
            _ => name,
        };
        let [field_selector, label_selector] =
            ["fieldSelector", "labelSelector"].map(|it| self.query.text(it).filter(|_| selects).unwrap_or_default());
        Access { verb, path: None, group, resource, subresource, namespace, name, field_selector, label_selector }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_counts_only_on_a_collection() {
        for (path, expected) in [("api/v1/watch/pods", "a=b"), ("api/v1/watch/namespaces/n/pods/a", "")] {
            let request = http::Request::get(format!("/{path}?fieldSelector=a%3Db")).body(()).unwrap().into_parts().0;
            assert_eq!(Asked::new(&request, &Vec::from_iter(path.split('/'))).access().field_selector, expected);
        }
    }

    #[test]
    fn a_url_gives_its_verb_group_resource_subresource_namespace_and_name() {
        let cases = [
            ("GET /api/v1/pods", "list||pods|||"),
            ("GET /api/v1/pods?watch=0", "list||pods|||"),
            ("GET /api/v1/watch/namespaces/n/pods/a", "watch||pods||n|a"),
            ("GET /api/v1/namespaces/n/pods/a?watch", "get||pods||n|a"),
            ("GET /api/v1/namespaces/n/pods?watch&fieldSelector=metadata.name%3Da", "watch||pods||n|a"),
            ("GET /api/v1/namespaces/n/pods?fieldSelector=metadata.name!%3Da", "list||pods||n|"),
            ("DELETE /api/v1/namespaces/n/pods?fieldSelector=metadata.name%3Da", "deletecollection||pods||n|"),
            ("POST /api/v1/namespaces/n/pods/a/proxy/x/y", "create||pods|proxy|n|a"),
            ("DELETE /api/v1/namespaces/n", "delete||namespaces||n|n"),
            ("PUT /api/v1/namespaces/n/finalize", "update||namespaces|finalize|n|n"),
            ("PATCH /apis/apps/v1/namespaces/n/deployments/a/scale", "patch|apps|deployments|scale|n|a"),
            ("GET /apis/apps/v1", "get /apis/apps/v1"),
            ("POST /version/", "post /version/"),
        ];
        for (line, expected) in cases {
            let (method, url) = line.split_once(' ').unwrap();
            let request = http::Request::builder().method(method).uri(url).body(()).unwrap().into_parts().0;
            let segments: Vec<_> = request.uri.path().trim_matches('/').split('/').collect();
            let asked = Asked::new(&request, &segments);
            let it = asked.access();
            let parts = [it.verb, it.group, it.resource, it.subresource, it.namespace, it.name];
            assert_eq!(it.path.map_or(parts.join("|"), |path| format!("{} {path}", it.verb)), expected, "{line}");
        }
    }
}
