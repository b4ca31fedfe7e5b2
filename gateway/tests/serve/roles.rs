//! Roles, taken with the tokens of an issuer that the tests run.

use crate::harness::{Gateway, Install, start};
use crate::replicas::replicas;
use crate::stub::{Certificate, reply, serve};
use aws_sdk_sqs::error::ProvideErrorMetadata;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use bytes::Bytes;
use http::Request;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use qferry_conformance::{Credentials, sqs_client_with};
use qferry_servers::Postgres;
use serde_json::{Value, json};
use std::sync::Arc;

const ROLE: &str = "arn:aws:iam::000000000000:role/worker";
const SUBJECT: &str = "system:serviceaccount:shop:orders";

struct Key(&'static str, rcgen::KeyPair);

impl Key {
    fn new(id: &'static str) -> Self {
        Self(id, rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
    }

    fn as_set(&self) -> Value {
        let point = self.1.public_key_raw();
        let [x, y] = [&point[1..33], &point[33..]].map(|half| BASE64.encode(half));
        json!({ "keys": [{ "kty": "EC", "crv": "P-256", "kid": self.0, "x": x, "y": y }] })
    }

    fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.0.into());
        let private = EncodingKey::from_ec_der(self.1.serialized_der());
        jsonwebtoken::encode(&header, claims, &private).unwrap()
    }
}

/// Like a Kubernetes API server, it has an authority of its own and wants a bearer token.
struct Issuer {
    url: String,
    /// `None` while it is down.
    keys: Arc<Mutex<Option<Value>>>,
    certificate: Certificate,
}

impl Issuer {
    async fn start(key: &Key) -> Self {
        let (keys, certificate) = (Arc::new(Mutex::new(Some(key.as_set()))), Certificate::new());
        std::fs::write(format!("{}.token", certificate.cert_file), "sesame\n").unwrap();
        let published = Arc::clone(&keys);
        let answer = move |request: Request<Bytes>| {
            assert_eq!(request.headers()["authorization"], "Bearer sesame");
            let url = format!("https://{}", request.headers()["host"].to_str().unwrap());
            let document = match request.uri().path() {
                "/keys" => published.lock().clone(),
                _ => Some(json!({ "issuer": url, "jwks_uri": format!("{url}/keys") })),
            };
            async move { document.map(|it| reply(200, it.to_string())) }
        };
        Self { url: serve(Some(&certificate), answer).await, keys, certificate }
    }

    fn config(&self, subjects: &str) -> String {
        let (url, file) = (&self.url, &self.certificate.cert_file);
        format!(
            "queues = [{{ name = 'orders' }}, {{ name = 'payroll' }}]
             [[roles]]
             name = 'worker'
             issuer = '{url}'
             issuer_ca_file = '{file}'
             issuer_token_file = '{file}.token'
             subjects = ['{subjects}']
             allow = [{{ actions = ['sqs:SendMessage'], resources = ['orders'] }}]"
        )
    }

    fn claims(&self) -> Value {
        json!({ "iss": self.url, "aud": ["sts.amazonaws.com"], "sub": SUBJECT, "exp": now() + 600 })
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

/// The answer's XML, or its error code. `more` can replace a usual parameter.
async fn assume(gateway: &Gateway, token: &str, more: &[(&str, &str)]) -> Result<String, String> {
    let action = ("Action", "AssumeRoleWithWebIdentity");
    let usual =
        [action, ("RoleArn", ROLE), ("RoleSessionName", "pod"), ("WebIdentityToken", token)];
    let parameters: std::collections::BTreeMap<_, _> = usual.iter().chain(more).copied().collect();
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    let request = gateway.http.post(&gateway.url).body(form);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let xml = request.send().await.unwrap().text().await.unwrap();
    element(&xml, "Code").map(str::to_owned).map_or(Ok(xml), Err)
}

fn credentials_in(xml: &str) -> Credentials {
    let [id, secret, token] =
        ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|it| element(xml, it).unwrap());
    Credentials { session_token: Some(token.into()), ..Credentials::new(id, secret) }
}

async fn send(gateway: &Gateway, credentials: &Credentials, queue: &str) -> String {
    let client = sqs_client_with(&gateway.url, credentials);
    let sent = client.send_message().queue_url(queue).message_body("1").send().await;
    sent.map_or_else(|error| error.code().unwrap().into(), |_| "OK".into())
}

#[tokio::test]
async fn credentials_work_on_every_replica_for_what_the_role_allows() {
    let (key, database) = (Key::new("1"), Postgres::start().unwrap());
    let issuer = Issuer::start(&key).await;
    let [a, mut b] = replicas(&database, &issuer.config("system:serviceaccount:shop:*")).await;
    let (token, asked_at) = (key.sign(&issuer.claims()), now());
    let answer = assume(&a, &token, &[("DurationSeconds", "900")]).await.unwrap();
    let ends: jiff::Timestamp = element(&answer, "Expiration").unwrap().parse().unwrap();
    assert!((asked_at..=now()).contains(&(ends.as_second() - 900)), "{ends}");

    let session = credentials_in(&answer);
    assert_eq!(send(&b, &session, "orders").await, "OK");
    assert_eq!(send(&b, &session, "payroll").await, "AccessDenied");
    assert_eq!(b.try_send("orders", "1").await.unwrap_err().0, 403, "a role closes the gateway");
    let other = credentials_in(&assume(&b, &token, &[]).await.unwrap());
    let guessed = Credentials { secret_access_key: other.secret_access_key, ..session.clone() };
    assert_eq!(send(&b, &guessed, "orders").await, "SignatureDoesNotMatch");
    for session_token in [None, other.session_token] {
        let mixed = Credentials { session_token, ..session.clone() };
        assert_eq!(send(&b, &mixed, "orders").await, "InvalidClientTokenId");
    }
    assert!([&token, &session.secret_access_key].iter().all(|it| !a.log().contains(*it)));

    b.install.configure(&(database.config(None) + &issuer.config("someone-else")));
    b.restart().await;
    assert_eq!(send(&b, &session, "orders").await, "AccessDenied");
}

#[tokio::test]
async fn each_flaw_of_a_token_or_a_request_is_refused() {
    let key = Key::new("1");
    let issuer = Issuer::start(&key).await;
    let gateway = start(&issuer.config(SUBJECT)).await;
    for (claim, value, code) in [
        ("iss", json!("https://elsewhere.example"), "InvalidIdentityToken"),
        ("aud", json!("vault"), "InvalidIdentityToken"),
        ("aud", Value::Null, "InvalidIdentityToken"),
        ("exp", Value::Null, "InvalidIdentityToken"),
        ("nbf", json!(now() + 300), "InvalidIdentityToken"),
        ("exp", json!(now() - 300), "ExpiredTokenException"),
        ("sub", json!("system:serviceaccount:shop:other"), "AccessDenied"),
    ] {
        let mut claims = issuer.claims();
        claims[claim] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        assert_eq!(assume(&gateway, &key.sign(&claims), &[]).await.unwrap_err(), code, "{claims}");
    }
    let claims = issuer.claims();
    let public_as_secret = EncodingKey::from_secret(key.as_set().to_string().as_bytes());
    for forged in [
        Key::new("1").sign(&claims),
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public_as_secret).unwrap(),
        format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims.to_string())),
        "text".into(),
    ] {
        assert_eq!(assume(&gateway, &forged, &[]).await.unwrap_err(), "InvalidIdentityToken");
    }
    let token = key.sign(&claims);
    for (parameter, code) in [
        (("RoleArn", "arn:aws:iam::000000000000:role/admin"), "AccessDenied"),
        (("RoleArn", "arn:aws:iam::111111111111:role/worker"), "ValidationError"),
        (("RoleSessionName", "a:b"), "ValidationError"),
        (("DurationSeconds", "3601"), "ValidationError"),
        (("Policy", "{}"), "ValidationError"),
        (("PolicyArns.member.1.arn", "arn:aws:iam::aws:policy/ReadOnly"), "ValidationError"),
        (("Action", "ListQueues"), "MissingAuthenticationToken"),
    ] {
        assert_eq!(
            assume(&gateway, &token, &[parameter]).await.unwrap_err(),
            code,
            "{parameter:?}"
        );
    }
    assume(&gateway, &token, &[]).await.unwrap();
}

// `validate` blocks its thread, while the issuer must answer.
#[tokio::test(flavor = "multi_thread")]
async fn a_rotation_is_followed_and_known_keys_outlast_an_outage() {
    let (old, new) = (Key::new("old"), Key::new("new"));
    let issuer = Issuer::start(&old).await;
    let gateway = start(&issuer.config(SUBJECT)).await;
    let with = async |key: &Key| assume(&gateway, &key.sign(&issuer.claims()), &[]).await.err();
    assert_eq!(with(&old).await, None);
    assert_eq!(gateway.install.validate_online().0, 0);

    *issuer.keys.lock() = None;
    assert_eq!(with(&new).await.unwrap(), "IDPCommunicationError");
    assert_eq!(with(&old).await, None);

    *issuer.keys.lock() = Some(new.as_set());
    assert_eq!(with(&new).await, None);
    assert_eq!(with(&old).await.unwrap(), "InvalidIdentityToken");
}

#[tokio::test]
async fn keys_are_not_read_in_plain_text_from_another_machine() {
    let role = "roles = [{ name = 'r', issuer = 'http://issuer.invalid', subjects = ['*'] }]";
    assert!(Install::new(role).refusal_to_start().await.contains("https://"));
}

#[tokio::test]
async fn a_reload_changes_a_role_and_keeps_the_keys_of_an_issuer_that_is_down() {
    let key = Key::new("1");
    let issuer = Issuer::start(&key).await;
    let (gateway, token) = (start(&issuer.config(SUBJECT)).await, key.sign(&issuer.claims()));
    let session = credentials_in(&assume(&gateway, &token, &[]).await.unwrap());
    *issuer.keys.lock() = None;
    gateway.reload(&issuer.config("system:*")).await;
    assume(&gateway, &token, &[]).await.unwrap();
    assert_eq!(send(&gateway, &session, "orders").await, "OK");
    gateway.reload(&issuer.config("nobody")).await;
    assert_eq!(send(&gateway, &session, "orders").await, "AccessDenied");
}
