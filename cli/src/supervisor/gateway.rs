//! Lets in the machines that were invited: judges their signing requests, and opens a tunnel to each.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use coracle_api::ObjectExt;
use coracle_api::certificate::{APPROVED, DENIED, SigningRequestExt};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Filter};
use coracle_component::informer::Informer;
use futures::future::join_all;
use http::Method;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::{Mutex, Notify};
use tracing::{info, warn};

use super::machines::Machines;
use super::shared::Shared;
use crate::joining::application::{self, Application, Purpose};
use crate::joining::{Terms, Token};

/// Costs nothing until a machine has been invited.
pub async fn keep(shared: &Shared, machines: &Mutex<Machines>) -> Infallible {
    shared.invited.notified().await;
    let mut retry = Backoff::reconnecting();
    loop {
        let Err(error) = serve(shared, machines).await;
        warn!("cannot attend to other machines, and will try again: {error:#}");
        retry.wait().await;
    }
}

async fn serve(shared: &Shared, machines: &Mutex<Machines>) -> Result<Infallible> {
    super::machines::apiserver_serves(shared.state.subscribe()).await;
    let client = Client::from_kubeconfig(&shared.folder.kubeconfig(), "coracle-supervisor").await?;
    let terms = Terms::of(&shared.folder, machines.lock().await.settings())?;
    let published = Informer::<ConfigMap>::start(&client, Filter::named(&Terms::key()));
    let labelled = Filter { labels: application::LABEL.to_owned(), ..Filter::default() };
    let (requests, changed) =
        (Informer::<CertificateSigningRequest>::start(&client, labelled), Arc::new(Notify::new()));
    let [on_request, on_terms] = [changed.clone(), changed.clone()];
    requests.on_change(move |_| on_request.notify_one());
    published.on_change(move |_| on_terms.notify_one());
    loop {
        // The restore of a snapshot, for one, can take them away.
        if !published.get(&Terms::key()).is_some_and(|map| terms.are_in(&map)) {
            terms.publish(&client).await?;
        }
        let open = requests.list().into_iter().filter(|request| !request.is(APPROVED) && !request.is(DENIED));
        let outcomes = join_all(open.map(|request| decide(request, &client, &terms, machines))).await;
        outcomes.into_iter().collect::<Result<()>>()?;
        changed.notified().await;
    }
}

async fn decide(
    request: Arc<CertificateSigningRequest>,
    client: &Client,
    terms: &Terms,
    machines: &Mutex<Machines>,
) -> Result<()> {
    let admit = async {
        let mut machines = machines.lock().await;
        let (application, key) = Application::judge(&request, &machines.settings().remote_nodes, terms.subnet)?;
        machines.admit(application, key).await.map(|()| application)
    };
    let verdict = admit.await;
    // The machine has its node's certificate by now, and no more need of the token.
    if let Ok(Application { node, purpose: Purpose::Serving, .. }) = verdict {
        Token::revoke(client, node).await?;
    }
    let (type_, message) = match verdict {
        Ok(Application { node, machine, .. }) => (APPROVED, format!("{node} at {machine} was invited")),
        Err(why) => (DENIED, format!("{why:#}")),
    };
    info!("{type_} the signing request {}: {message}", request.name());
    let (client, mut request) = (client.because(&message), Arc::unwrap_or_clone(request));
    request.status.get_or_insert_default().conditions.get_or_insert_default().push(
        CertificateSigningRequestCondition {
            type_: type_.to_owned(),
            status: "True".to_owned(),
            reason: Some("CoracleJoin".to_owned()),
            message: Some(message),
            ..Default::default()
        },
    );
    let path = format!("/apis/certificates.k8s.io/v1/certificatesigningrequests/{}/approval", request.name());
    match client.request(Method::PUT, path).json(&request).send_ignoring_reply().await {
        // It has changed, and so will be looked at again.
        Err(error) if error.is_conflict() || error.is_not_found() => Ok(()),
        other => Ok(other?),
    }
}
