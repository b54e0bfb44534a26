use super::*;

const TOKEN: &str = "abcdef.0123456789abcdef";

/// Whom the `token` stands for, when its Secret is a good one but for the `changes`.
async fn bearer(flags: &[String], token: &str, changes: Value) -> Value {
    let api = Api::start_with(flags).await;
    let mut secret = json!({
        "metadata": {"name": "bootstrap-token-abcdef"},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"},
    });
    json_patch::merge(&mut secret["stringData"], &changes);
    api.post("/api/v1/namespaces/kube-system/secrets", secret).await.ok();
    let review = api.post("/apis/authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": token}})).await.ok();
    review["status"]["user"].clone()
}

#[tokio::test]
async fn a_token_counts_only_while_its_secret_says_so() {
    let enabled = ["--enable-bootstrap-token-auth".to_owned()];
    let user = bearer(&enabled, TOKEN, json!({"auth-extra-groups": "system:bootstrappers:rack"})).await;
    assert_eq!(user["username"], "system:bootstrap:abcdef");
    assert_eq!(user["groups"], json!(["system:bootstrappers", "system:bootstrappers:rack", "system:authenticated"]));
    for (flags, token, changes) in [
        (&[][..], TOKEN, json!({})),
        (&enabled, "abcdef.0123456789abcdeg", json!({})),
        (&enabled, TOKEN, json!({"expiration": "2020-01-01T00:00:00Z"})),
        (&enabled, TOKEN, json!({"usage-bootstrap-authentication": null})),
        (&enabled, TOKEN, json!({"auth-extra-groups": "system:masters"})),
    ] {
        assert_eq!(bearer(flags, token, changes.clone()).await["username"], Value::Null, "{token} {changes}");
    }
}
