//! ServiceAccounts.

use k8s_openapi::api::core::v1::{ObjectReference, ServiceAccount};

use super::table::Printer;
use super::typed::Rules;
use super::zero::Items;
use super::{Kind, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sa".into()],
        subresources: vec![Subresource::Token],
        delete_returns_object: true,
        ..Kind::of::<ServiceAccount>()
    }
}

impl Rules for ServiceAccount {
    const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME, Printer::AGE];

    fn set_defaults(&mut self) {
        // An account's secrets are in its own namespace, so all but their names would mislead.
        for secret in self.secrets.items_mut() {
            *secret = ObjectReference { name: secret.name.take(), ..Default::default() };
        }
    }
}
