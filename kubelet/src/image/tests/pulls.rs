use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Blobs, greetings, gzip, layer, new_store};
use crate::image::{Digest, Puller};
use crate::runtime::Login;

/// Serves its image to holders of a token. Anybody gets one for `team/web`, and `ali:open` for `team/private`.
struct Registry {
    address: String,
    blobs: Blobs,
    tagged: Digest,
    served: Mutex<Vec<String>>,
}

impl Registry {
    async fn start(blobs: Blobs, tagged: &Value) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let tagged = tagged["digest"].as_str().unwrap().parse().unwrap();
        let registry = Arc::new(Self { address, blobs, tagged, served: Mutex::default() });
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(registry.clone())).into_future(),
        );
        registry
    }

    fn name(&self, image: &str) -> String {
        format!("{}/{image}", self.address)
    }
}

async fn answer(State(registry): State<Arc<Registry>>, uri: Uri, headers: HeaderMap) -> Response {
    let asks_for = |repository| uri.query().is_some_and(|query| query.contains(&format!("team%2F{repository}%3Apull")));
    let is_ali = headers.get(header::AUTHORIZATION).is_some_and(|login| login == "Basic YWxpOm9wZW4=");
    if uri.path() == "/token" && (asks_for("web") || (asks_for("private") && is_ali)) {
        return json!({ "token": "sesame" }).to_string().into_response();
    }
    if headers.get(header::AUTHORIZATION).is_none_or(|token| token != "Bearer sesame") {
        let challenge = format!(r#"Bearer realm="http://{}/token",service="test""#, registry.address);
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)]).into_response();
    }
    registry.served.lock().push(uri.path().to_owned());
    let wanted = uri.path().rsplit('/').next().unwrap();
    let digest = if wanted == "1" { Some(registry.tagged.clone()) } else { wanted.parse().ok() };
    match digest.and_then(|digest| registry.blobs.0.get(&digest)) {
        Some(blob) => blob.clone().into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

#[tokio::test]
async fn pods_share_one_pull_of_an_index_behind_a_token() {
    let mut blobs = Blobs::default();
    let image = blobs.image(&[layer("low"), layer("high")]);
    let index = blobs.index(image);
    let registry = Registry::start(blobs, &index).await;
    let (_dir, store) = new_store();
    let (puller, name) = (Puller::new(store.clone(), None), registry.name("team/web:1"));

    let (first, second) = tokio::try_join!(puller.pull(&name, None), puller.pull(&name, None)).unwrap();
    assert_eq!(first, second);
    assert_eq!(first.digest, registry.tagged);
    assert_eq!(greetings(&store, &name), ["high", "low"]);
    assert_eq!(registry.served.lock().drain(..).count(), 5, "an index, a manifest, a configuration and two layers");

    puller.pull(&name, None).await.unwrap();
    assert_eq!(registry.served.lock().len(), 2, "a later pull asks what the tag means, and fetches no blob");
}

#[tokio::test]
async fn content_that_does_not_match_its_digest_is_not_kept() {
    let mut blobs = Blobs::default();
    let (image, other) = (blobs.image(&[layer("good")]), blobs.image(&[layer("evil")]));
    let index = blobs.index(image.clone());
    let digest = |descriptor: &Value| descriptor["digest"].as_str().unwrap().parse::<Digest>().unwrap();
    let layer = gzip(&layer("good"));
    for (victim, forgery, complaint) in [
        (Digest::of(&layer), vec![0; layer.len()], "digest"),
        (Digest::of(&layer), vec![0; 1 << 20], "exceeds its stated size"),
        (digest(&image), blobs.0[&digest(&other)].clone(), "digest"),
    ] {
        let mut blobs = blobs.clone();
        blobs.0.insert(victim.clone(), forgery);
        let registry = Registry::start(blobs, &index).await;
        let (_dir, store) = new_store();
        let error = Puller::new(store.clone(), None).pull(&registry.name("team/web:1"), None).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
        assert!(store.list().unwrap().is_empty() && !store.blob_path(&victim).exists());
    }
}

#[tokio::test]
async fn a_refusal_says_why() {
    let mut blobs = Blobs::default();
    let image = blobs.image(&[]);
    let registry = Registry::start(blobs, &image).await;
    let (_dir, store) = new_store();
    let puller = Puller::new(store, None);
    for (image, complaint) in [("team/web:2", "team/web:2: not found"), ("team/private:1", "pull access denied")] {
        let error = puller.pull(&registry.name(image), None).await.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn a_private_image_comes_only_to_a_pull_with_the_right_password() {
    let mut blobs = Blobs::default();
    let image = blobs.image(&[layer("private")]);
    let registry = Registry::start(blobs, &image).await;
    let (_dir, store) = new_store();
    let (puller, name) = (Puller::new(store.clone(), None), registry.name("team/private:1"));
    let [right, wrong] = ["open", "barley"].map(|word| Login { username: "ali".into(), password: word.into() });

    let (granted, refused) = tokio::join!(puller.pull(&name, Some(&right)), puller.pull(&name, Some(&wrong)));
    assert_eq!(granted.unwrap().digest, registry.tagged);
    assert!(refused.unwrap_err().to_string().contains("pull access denied"));
    assert_eq!(greetings(&store, &name), ["private"]);
}
