//! The part of authorization that needs the object: who may write this one, given what is in it.

use super::Call;
use crate::authorization::node::restriction::{self, Write};
use crate::authorization::{Access, Mode, escalation, node, signer};
use crate::error::{ApiError, Result};
use crate::kinds::zero::Text;
use crate::kinds::{Object, Subresource};

impl Call {
    /// A create has no `old`, and a delete no `new`.
    pub(super) fn guard(&self, new: Option<&dyn Object>, old: Option<&dyn Object>) -> Result<()> {
        let (server, target, access) = (&*self.server, &self.target, self.access());
        // A PUT or an apply that finds nothing to change has only been authorized to change it.
        if old.is_none() && !target.name.is_empty() {
            server.authorize(&self.user, &access)?;
        }
        if let Some(node) = node::name(&self.user).filter(|_| server.authorizer.uses(Mode::Node)) {
            let name = old.or(new).map_or("", |object| object.meta().name.text());
            restriction::check(node, Write { access: &access, new, old }, server)
                .map_err(|why| ApiError::forbidden(target.resource.subject(name), why))?;
        }
        Ok(())
    }

    /// What a write gives away is judged once policies and webhooks have had their say, since they may add to it.
    pub(super) fn guard_grants(&self, new: &dyn Object, old: Option<&dyn Object>) -> Result<()> {
        signer::check(&self.server, &self.user, &self.access(), new, old)?;
        escalation::check(&self.server, &self.user, &self.access(), new, old)
    }

    fn access(&self) -> Access<'_> {
        let (target, kind) = (&self.target, &self.target.resource.kind);
        Access {
            subresource: target.subresource.map_or("", Subresource::name),
            ..Access::to("create", &kind.group, &kind.plural).named(&target.namespace, &target.name)
        }
    }
}
