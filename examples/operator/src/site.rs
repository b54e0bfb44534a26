//! The custom resource, and the objects that one stands for. Its schema is in crd.yaml.

use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize)]
#[kube(group = "example.com", version = "v1", kind = "Site", namespaced, status = "SiteStatus", schema = "disabled")]
pub struct SiteSpec {
    pub text: String,
    pub replicas: i32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteStatus {
    pub available: i32,
}

impl Site {
    pub fn page(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": self.owned(), "data": {"index.html": self.spec.text}})
    }

    pub fn servers(&self) -> Value {
        let labels = json!({"site": self.name_any()});
        let mount = json!({"name": "page", "mountPath": "/usr/share/nginx/html"});
        let pod = json!({
            "containers": [{"name": "nginx", "image": "nginx:1.14.2", "volumeMounts": [mount]}],
            "volumes": [{"name": "page", "configMap": {"name": self.name_any()}}],
        });
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"replicas": self.spec.replicas, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": self.owned(), "spec": spec})
    }

    fn owned(&self) -> Value {
        json!({"name": self.name_any(), "ownerReferences": [self.controller_owner_ref(&())]})
    }
}
