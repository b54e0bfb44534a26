use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::image::Keyring;

fn secret(format: &str, config: &Value) -> Secret {
    let data = [(format!(".{format}"), ByteString(config.to_string().into()))];
    Secret { type_: Some(format!("kubernetes.io/{format}")), data: Some(data.into()), ..Secret::default() }
}

#[test]
fn a_login_goes_only_to_the_place_it_is_for_and_the_most_specific_first() {
    let places =
        ["https://index.docker.io/v1/", "a.example", "a.example/team", "a.example:5000", "*.example", "b*-*.test"];
    let auths = Value::from_iter(places.map(|place| (place, json!({"username": place, "password": "p"}))));
    let mut keyring = Keyring::default();
    keyring.add(&secret("dockerconfigjson", &json!({"auths": auths}))).unwrap();
    for (image, expected) in [
        ("nginx", &["https://index.docker.io/v1/"][..]),
        ("a.example/team/web:1", &["a.example/team", "a.example", "*.example"]),
        ("a.example/other", &["a.example", "*.example"]),
        ("a.example:5000/team/web", &["a.example:5000"]),
        ("blue-1.test/web", &["b*-*.test"]),
        ("blue.test/web", &[]),
        ("deep.a.example/web", &[]),
        ("a.example.test/web", &[]),
    ] {
        assert_eq!(Vec::from_iter(keyring.logins(image).into_iter().map(|it| it.username)), expected, "{image}");
    }
}

#[test]
fn the_older_format_and_an_encoded_login_are_read() {
    let mut keyring = Keyring::default();
    keyring.add(&secret("dockercfg", &json!({"a.example": {"username": "x", "auth": "YWxpOm86cA=="}}))).unwrap();
    let login = keyring.logins("a.example/web").remove(0);
    assert_eq!([login.username, login.password], ["ali", "o:p"]);
}

#[test]
fn an_unusable_secret_is_refused_without_quoting_it() {
    for (format, config, complaint) in [
        ("tls", json!({}), "its type is"),
        ("dockerconfigjson", json!({"auths": "hunter2"}), "not a Docker configuration"),
        ("dockercfg", json!({"a.example": {"auth": "hunter2"}}), "not user:password"),
    ] {
        let error = Keyring::default().add(&secret(format, &config)).unwrap_err();
        assert!(error.contains(complaint) && !error.contains("hunter2"), "{error}");
    }
}
