//! Secrets, and the keys that each well-known type must hold.

use coracle_api::ObjectExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Map, Value};

use super::config_map::{MAX_DATA_BYTES, forbid_changes};
use super::table::Printer;
use super::typed::{Rules, Selectable};
use super::zero::{Entries, Text, fill};
use super::{Kind, Part};
use crate::validation::{Field, syntax};

pub fn kind() -> Kind {
    Kind::of::<Secret>()
}

impl Rules for Secret {
    const FIELDS: &'static [Selectable<Self>] = &[("type", |secret| secret.type_.text().into())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("Type", "What the data is for.", |secret, _| secret.type_.text().into()),
        Printer::<Self>::text("Data", "The number of keys.", |secret, _| secret.data.entries().len().into()),
        Printer::AGE,
    ];

    fn set_defaults(&mut self) {
        fill(&mut self.type_, "Opaque");
        for (key, text) in self.string_data.take().into_iter().flatten() {
            self.data.get_or_insert_default().insert(key, ByteString(text.into_bytes()));
        }
    }

    fn validate(&self, at: Field) {
        let (data, data_at) = (self.data.entries(), at.child("data"));
        for key in data.keys() {
            data_at.key(key).follows(key, syntax::config_key);
        }
        data_at.max_bytes(data.values().map(|bytes| bytes.0.len()).sum(), MAX_DATA_BYTES);

        let require = |key| {
            if !data.contains_key(key) {
                data_at.key(key).required("");
            }
        };
        let require_json = |key| {
            require(key);
            // The parser's own message could quote the secret.
            if data.get(key).is_some_and(|json| serde_json::from_slice::<Option<Map<String, Value>>>(&json.0).is_err())
            {
                data_at.key(key).invalid("<secret contents redacted>", "must be a JSON object");
            }
        };
        match self.type_.text() {
            "kubernetes.io/service-account-token" => {
                let key = "kubernetes.io/service-account.name";
                at.child("metadata.annotations").key(key).present(self.annotation(key).unwrap_or_default());
            }
            "kubernetes.io/dockercfg" => require_json(".dockercfg"),
            "kubernetes.io/dockerconfigjson" => require_json(".dockerconfigjson"),
            "kubernetes.io/basic-auth" if !data.contains_key("username") && !data.contains_key("password") => {
                require("username");
                require("password");
            }
            "kubernetes.io/ssh-auth" if data.get("ssh-privatekey").is_none_or(|key| key.0.is_empty()) => {
                data_at.key("ssh-privatekey").required("");
            }
            "kubernetes.io/tls" => {
                require("tls.crt");
                require("tls.key");
            }
            _ => {}
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        at.child("type").immutable(self.type_.text(), old.type_.text());
        if old.immutable == Some(true) {
            let changes =
                [("immutable", self.immutable != old.immutable), ("data", self.data.entries() != old.data.entries())];
            forbid_changes(&changes, at);
        }
        self.validate(at);
    }
}
