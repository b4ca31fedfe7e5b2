//! Changing the configuration of a running gateway.

use crate::harness::{Api, Gateway, Install, eventually, start};
use crate::stub::Certificate;
use futures::future::join_all;
use serde_json::json;
use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;

/// Its secret is `<id>-secret`, as the SNS client expects.
fn key(id: &str) -> String {
    format!("[[credentials]]\naccess_key_id = '{id}'\nsecret_access_key = '{id}-secret'\n")
}

async fn is_let_in(api: &Api, key: &str) -> bool {
    api.try_sns(key, "ListTopics", &[]).await.is_ok()
}

/// It trusts only these certificates, and retries nothing.
fn trusting(gateway: &Gateway, certificates: &[&Certificate], keeps_connections: bool) -> Api {
    let root =
        |it: &&Certificate| reqwest::Certificate::from_pem(&fs::read(&it.cert_file).unwrap());
    let http =
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(keeps_connections.into());
    let http = http.tls_certs_only(certificates.iter().map(root).map(Result::unwrap));
    Api { http: http.build().unwrap(), url: gateway.url.clone() }
}

/// As Kubernetes does it: the files go into a new folder, and one symlink is swapped.
fn mount(install: &Install, version: &str, keys: &[&str], certificate: &Certificate) {
    let folder = install.path(version);
    fs::create_dir(&folder).unwrap();
    let keys: String = keys.iter().map(|id| key(id)).collect();
    let rest =
        "tls = { cert_file = 'mounted/cert', key_file = 'mounted/key' }\ntopics = [{ name = 't' }]";
    fs::write(folder.join("config"), format!("{rest}\n{keys}")).unwrap();
    fs::copy(&certificate.cert_file, folder.join("cert")).unwrap();
    fs::copy(&certificate.key_file, folder.join("key")).unwrap();
    symlink(version, install.path("next")).unwrap();
    fs::rename(install.path("next"), install.path("mounted")).unwrap();
}

#[tokio::test]
async fn a_key_and_a_certificate_are_rotated_under_load_and_no_call_fails() {
    let (install, old, new) = (Install::new(""), Certificate::new(), Certificate::new());
    mount(&install, "1", &["old"], &old);
    fs::remove_file(install.path("qferry.toml")).unwrap();
    symlink("mounted/config", install.path("qferry.toml")).unwrap();
    let gateway = install.start().await;

    let (key_in_use, calls) = (Cell::new(Some("old")), Cell::new(0));
    let client = async |keeps_connections| {
        let api = trusting(&gateway, &[&old, &new], keeps_connections);
        while let Some(key) = key_in_use.get() {
            api.try_sns(key, "Publish", &[("Message", "1")]).await.unwrap();
            calls.set(calls.get() + 1);
        }
    };
    let more_calls = async || {
        let before = calls.get();
        eventually(async || calls.get() > before + 20).await;
    };
    let rotation = async {
        more_calls().await;
        gateway.until_reloaded(|| mount(&gateway.install, "2", &["old", "new"], &new)).await;
        key_in_use.set(Some("new"));
        more_calls().await;
        gateway.until_reloaded(|| mount(&gateway.install, "3", &["new"], &new)).await;
        more_calls().await;
        key_in_use.set(None);
    };
    tokio::join!(rotation, join_all([true, true, false, false].map(client)));

    let api = trusting(&gateway, &[&new], false);
    assert!(is_let_in(&api, "new").await && !is_let_in(&api, "old").await);
    assert!(trusting(&gateway, &[&old], false).http.get(&gateway.url).send().await.is_err());

    // A certificate without its key changes nothing.
    fs::copy(&old.cert_file, gateway.install.path("3/cert")).unwrap();
    gateway.until_logged("must hold a certificate and its key").await;
    assert!(is_let_in(&api, "new").await);
    gateway.until_reloaded(|| drop(fs::copy(&old.key_file, gateway.install.path("3/key")))).await;
    assert!(is_let_in(&trusting(&gateway, &[&old], false), "new").await);
}

#[tokio::test]
async fn a_secret_that_is_replaced_in_its_file_stops_working() {
    let install = Install::new(
        "admin_token_file = 'token'\ncredentials = [{ access_key_id = 'a', secret_access_key_file = 'secret' }]",
    );
    fs::write(install.path("secret"), "a-secret\n").unwrap();
    fs::write(install.path("token"), "first").unwrap();
    let gateway = install.start().await;
    assert!(is_let_in(&gateway, "a").await);
    let replace = || {
        fs::write(gateway.install.path("secret"), "another").unwrap();
        fs::write(gateway.install.path("token"), "second").unwrap();
    };
    gateway.until_reloaded(replace).await;
    let refusal = gateway.try_sns("a", "ListTopics", &[]).await.unwrap_err();
    assert_eq!(refusal.1, "SignatureDoesNotMatch");
    for (token, status) in [("first", 401), ("second", 200)] {
        let scrape = gateway.http.get(gateway.metrics_url()).bearer_auth(token);
        assert_eq!(scrape.send().await.unwrap().status(), status);
    }
    assert!(!gateway.log().contains("a-secret") && !gateway.log().contains("another"));
}

#[tokio::test]
async fn a_file_with_an_error_or_without_credentials_changes_nothing() {
    let gateway = start(&key("a")).await;
    let far_queue =
        "accounts = [{ id = '222222222222' }]\nqueues = [{ name = 'q', account = '222222222222' }]";
    for (config, complaint) in [
        (format!("lisen = 1\n{}", key("b")), "unknown key"),
        (
            format!("queues = [{{ name = 'q', attributes.DelaySeconds = -1 }}]\n{}", key("b")),
            "DelaySeconds must be",
        ),
        (format!("{far_queue}\n{}", key("b")), "A restart is needed for accounts"),
        (String::new(), "removing the last credential needs a restart"),
    ] {
        gateway.install.configure(&config);
        gateway.until_logged(complaint).await;
        eventually(async || gateway.metric("qferry_reload_failing").await == 1).await;
        assert!(is_let_in(&gateway, "a").await && !is_let_in(&gateway, "b").await, "{config}");
    }
    gateway.reload(&key("b")).await;
    assert!(is_let_in(&gateway, "b").await);
    eventually(async || gateway.metric("qferry_reload_failing").await == 0).await;
    assert_eq!(gateway.metric("qferry_reloads_total").await, 1);
}

#[tokio::test]
async fn a_file_that_is_still_being_written_is_not_applied_even_on_sighup() {
    let whole = key("a") + &key("b");
    let gateway = start(&whole).await;
    for round in 0..40 {
        gateway.install.configure(&format!("{}# {round}", key("a")));
        gateway.hang_up();
        assert!(is_let_in(&gateway, "b").await);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    gateway.reload(&whole).await;
    assert!(is_let_in(&gateway, "b").await);
    gateway.until_reloaded(|| gateway.hang_up()).await;
}

#[tokio::test]
async fn new_backends_and_routes_apply_and_other_keys_are_named() {
    let gateway = start("").await;
    gateway.create("old", json!({})).await;
    let poll = gateway.long_poll("old");
    gateway.until_parked("old", 1).await;
    gateway
        .reload(
            "limits.max_connections = 1\nbackends.disk = { kind = 'sqlite', data_dir = 'disk' }\n\
             routes = [{ match = 'old', backend = 'local', tolerate = ['estimated-counts'] }, \
                       { match = '*', backend = 'disk' }]",
        )
        .await;
    gateway.create("new", json!({})).await;
    gateway.send("new", "1").await;
    gateway.take("new", "1").await;
    gateway.send("old", "2").await;
    assert_eq!(poll.await.unwrap()[0]["Body"], "2");
    assert!(gateway.install.path("disk").exists());
    let (_, old) = gateway.admin("queues/old", None).await;
    assert!(old.to_string().contains("estimated-counts"), "{old}");
    assert!(gateway.log().contains(r#""keys":"limits.max_connections""#));
    assert_eq!(gateway.metric("qferry_keys_needing_restart").await, 1);

    // A backend that is removed goes on serving its queues.
    gateway.reload("").await;
    gateway.send("new", "3").await;
    assert!(gateway.log().contains(r#""keys":"backends.disk""#));
}

#[tokio::test]
async fn validate_online_shows_what_a_reload_would_change() {
    let topic = "topics = [{ name = 't', subscriptions = [{ protocol = 'sqs', endpoint = 'q' }] }]";
    let before = format!("queues = [{{ name = 'q', tags.team = 'a' }}]\n{topic}\n{}", key("a"));
    let mut gateway = start(&before).await;
    let (_, said) = gateway.install.validate_online();
    assert_eq!(said.lines().count(), 1, "{said}");
    gateway.process.terminate().await.unwrap();

    let queues = "queues = [{ name = 'q', attributes.DelaySeconds = 1 }, { name = 'r' }]";
    gateway.install.configure(&format!("cooldowns = false\n{queues}\n{}", key("b")));
    let (code, said) = gateway.install.validate_online();
    let expected = [
        "a reload applies credentials",
        "a reload applies queues",
        "a reload applies topics",
        "a restart is needed for cooldowns",
        "declared queue q: set attribute DelaySeconds",
        "declared queue q: remove tag team",
        "declared queue r: create it",
        "declared topic t: drain the sqs subscription to arn:aws:sqs:us-east-1:000000000000:q",
    ];
    assert_eq!((code, said.lines().take(8).collect::<Vec<_>>()), (0, expected.into()));
}
