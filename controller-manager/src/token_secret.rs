//! Fills in each Secret of type `kubernetes.io/service-account-token`, and deletes it once its account is gone.

use std::sync::Arc;

use coracle_api::service_account::{LEGACY_ISSUER, LegacyClaims, user_name};
use coracle_api::{Key, ObjectExt};
use coracle_component::client::Filter;
use coracle_component::informer::Informer;
use coracle_component::jwt::SigningKey;
use coracle_component::queue::Queue;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};

use crate::executor::{Context, Controller, queue_changes};
use crate::kind::Target;
use crate::plan::{Action, Cascade, Event, Fact, Plan, Refusal, Request};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

pub struct TokenSecrets {
    secrets: Informer<Secret>,
    accounts: Informer<ServiceAccount>,
    key: Option<Arc<SigningKey>>,
    authority: String,
}

impl Controller for TokenSecrets {
    type Key = Key;
    const EVENT_SOURCE: &str = "serviceaccount-token-controller";

    fn new(context: &Context, queue: &Queue<Key>) -> Self {
        // Its own informer, so that this process holds the data of no other Secret.
        let secrets = Informer::start(&context.manager, Filter::fields("type=kubernetes.io/service-account-token"));
        queue_changes(queue, &secrets);
        let by_account = secrets.index("account", |secret| vec![account_of(secret).to_string()]);
        let (accounts, queue) = (context.caches.informer::<ServiceAccount>(), queue.clone());
        accounts.on_change(move |change| {
            by_account.get(&change.object().key().to_string()).iter().for_each(|secret| queue.add(secret.key()));
        });
        let (key, authority) = (context.credentials.token_key.clone(), context.credentials.root_ca(&context.client));
        Self { secrets, accounts, key, authority }
    }

    fn plan(&self, key: &Key, _: Option<Refusal>, _: Timestamp) -> Option<Plan> {
        let secret = self.secrets.get(key)?;
        Some(plan(&secret, self.accounts.get(&account_of(&secret)).as_deref(), self.key.as_deref()?, &self.authority))
    }
}

fn account_of(secret: &Secret) -> Key {
    Key::new(secret.namespace(), secret.annotation(ACCOUNT_NAME).unwrap_or_default())
}

fn plan(secret: &Secret, namesake: Option<&ServiceAccount>, key: &SigningKey, authority: &str) -> Plan {
    if secret.is_terminating() {
        return Plan::default();
    }
    let uid = secret.annotation(ACCOUNT_UID).filter(|uid| !uid.is_empty());
    let Some(account) = namesake.filter(|account| uid.is_none_or(|uid| uid == account.uid())) else {
        let (target, revision) = (Target::of(secret), Some(secret.revision()));
        let delete = Request::Delete { target, cascade: Cascade::Background, revision, grace_seconds: None };
        let confirm = Action::confirm(Fact::as_cached(account_of(secret), namesake));
        return Plan::default().then([confirm]).then([delete.because("its ServiceAccount is gone")]);
    };
    match filled_in(secret, account, key, authority) {
        Ok(wanted) if wanted == *secret => Plan::default(),
        Ok(wanted) => Plan::default().then([Request::replace(&wanted).because("it asks for a ServiceAccount's token")]),
        Err(error) => {
            let event = Event::warning(Target::of(secret), "FailedToSign", format!("{error:#}"));
            Plan { events: vec![event], ..Plan::default() }
        }
    }
}

fn filled_in(secret: &Secret, account: &ServiceAccount, key: &SigningKey, authority: &str) -> anyhow::Result<Secret> {
    let (mut wanted, namespace) = (secret.clone(), secret.namespace());
    wanted.metadata.annotations.get_or_insert_default().insert(ACCOUNT_UID.to_owned(), account.uid().to_owned());
    let data = wanted.data.get_or_insert_default();
    data.insert("ca.crt".to_owned(), ByteString(authority.into()));
    data.insert("namespace".to_owned(), ByteString(namespace.into()));
    if data.get("token").is_none_or(|token| token.0.is_empty()) {
        let claims = LegacyClaims {
            iss: LEGACY_ISSUER.to_owned(),
            sub: user_name(namespace, account.name()),
            namespace: namespace.to_owned(),
            secret: secret.name().to_owned(),
            account: account.name().to_owned(),
            account_uid: account.uid().to_owned(),
        };
        data.insert("token".to_owned(), ByteString(key.sign(&claims)?.into()));
    }
    Ok(wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Model, object};

    #[test]
    fn a_secret_is_filled_in_once_and_goes_with_its_own_account() {
        let key = SigningKey::from_pem(coracle_component::pki::generate_key().unwrap().as_bytes()).unwrap();
        let settle = |model: &mut Model| {
            model.settle(|model| {
                let plan = |secret: Arc<Secret>| plan(&secret, model.all().pop().as_deref(), &key, "PEM");
                model.all().pop().map(plan).unwrap_or_default()
            });
        };
        let secret = object::<Secret>("s", json!({"metadata": {"annotations": {ACCOUNT_NAME: "robot"}}}));
        let mut model = Model::of([secret, object::<ServiceAccount>("robot", json!({}))]);
        settle(&mut model);
        let data = model.all::<Secret>()[0].data.clone().unwrap();
        let text = |name: &str| String::from_utf8(data[name].0.clone()).unwrap();
        assert_eq!([text("ca.crt"), text("namespace")], ["PEM", "ns"]);
        let claims: LegacyClaims = key.public.open(&text("token")).unwrap();
        assert_eq!([claims.sub, claims.secret], ["system:serviceaccount:ns:robot", "s"]);

        model.delete("robot", Cascade::Background);
        let mut replaced = model.clone();
        replaced.put(object::<ServiceAccount>("robot", json!({"metadata": {"uid": "another"}})));
        for mut model in [model, replaced] {
            settle(&mut model);
            assert_eq!(model.names::<Secret>(), [""; 0]);
        }
    }
}
