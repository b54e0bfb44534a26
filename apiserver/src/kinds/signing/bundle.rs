//! ClusterTrustBundles: the authorities to trust, for a signer or for any purpose.

use std::collections::HashMap;

use coracle_api::ObjectExt;
use k8s_openapi::api::certificates::v1::ClusterTrustBundle;

use super::pem_blocks;
use crate::kinds::Part;
use crate::kinds::signing_request::validate_signer_name;
use crate::kinds::table::{self, Printer};
use crate::kinds::typed::{Rules, Selectable};
use crate::kinds::zero::Text;
use crate::validation::Field;
use crate::validation::syntax::{self, Rule};

const MAX_BYTES: usize = 1 << 20;

impl Rules for ClusterTrustBundle {
    const NAMESPACED: bool = false;
    /// The rest of the rule depends on the signer.
    const NAME: Rule = syntax::path_segment;
    const STORED_ONLY: Option<&'static str> = Some("No pod's volume is given it");
    const FIELDS: &'static [Selectable<Self>] = &[("spec.signerName", |bundle| bundle.spec.signer_name.text().into())];
    const COLUMNS: &'static [Printer<Self>] = &[
        Printer::NAME,
        Printer::<Self>::text("SignerName", "Its signer.", |bundle, _| {
            table::or(bundle.spec.signer_name.text(), "<none>")
        }),
    ];

    fn validate(&self, at: Field) {
        let (name, signer) = (self.name(), &self.spec.signer_name);
        let prefix = signer.as_ref().map(|signer| format!("{}:", signer.replace('/', ":"))).unwrap_or_default();
        match name.strip_prefix(&prefix) {
            _ if name.is_empty() => {}
            Some(rest) => at.child("metadata.name").follows(rest, syntax::dns_subdomain),
            None => {
                let detail =
                    format!("ClusterTrustBundle for signerName {} must be named with prefix {prefix}", signer.text());
                at.child("metadata.name").invalid(name, detail);
            }
        }
        signer.iter().for_each(|signer| validate_signer_name(signer, at.child("spec.signerName")));
        let (text, at) = (&self.spec.trust_bundle, at.child("spec.trustBundle"));
        if at.passes(|| at.max_bytes(text.len(), MAX_BYTES)) {
            problems(text).into_iter().for_each(|problem| at.invalid("<value omitted>", problem));
        }
    }

    fn validate_update(&self, _: Part, old: &Self, at: Field) {
        self.validate(at);
        at.child("spec.signerName").immutable(&self.spec.signer_name, &old.spec.signer_name);
    }
}

fn problems(bundle: &str) -> Vec<String> {
    let blocks = pem_blocks(bundle);
    if blocks.is_empty() {
        return vec!["at least one trust anchor must be provided".into()];
    }
    let mut seen = HashMap::new();
    let problems = blocks.iter().enumerate().filter_map(|(index, block)| match block.parse_x509() {
        _ if block.label != "CERTIFICATE" => Some(format!("entry {index} has bad block type: {}", block.label)),
        Err(_) => Some(format!("entry {index} does not parse as X.509")),
        Ok(certificate) if !certificate.is_ca() => Some(format!("entry {index} does not have the CA bit set")),
        Ok(_) => seen
            .insert(&block.contents, index)
            .map(|first| format!("duplicate trust anchor (indices [{first} {index}])")),
    });
    problems.collect()
}
