//! What `validate --online` must not call valid without a word.

use crate::harness::{Install, start};
use qferry_servers::Postgres;
use serde_json::json;

#[tokio::test]
async fn a_stored_policy_with_a_flaw_is_named() {
    let database = Postgres::start().unwrap();
    let gateway = start(&format!("{}sns.backend = 'main'", database.config(None))).await;
    let deny =
        json!({ "Effect": "Deny", "Principal": "*", "Action": "sqs:PurgeQueue", "Resource": "*" });
    gateway.create("q", json!({ "Policy": json!({ "Statement": [deny] }).to_string() })).await;
    assert!(gateway.install.validate_online().1.contains("0 errors, 0 warnings"));

    // The release stored such statements.
    let spoil = "UPDATE qferry_control.queues SET record = replace(record, 'PurgeQueue', 'Purge')";
    database.sql(spoil).unwrap();
    let (code, said) = gateway.install.validate_online();
    assert!(
        code == 0 && said.contains("policy of queue q") && said.contains("sqs:Purge"),
        "{said}"
    );
}

#[tokio::test]
async fn a_parameter_of_a_url_that_would_be_ignored_is_named() {
    let database = Postgres::start().unwrap();
    for (parameters, code, words) in [
        ("sslmode=require&sslrootcrt=ca.pem", 1, "\"sslrootcrt\""),
        ("sslmod=require", 1, "\"sslmod\""),
        ("sslmode=bogus", 1, "sslmode must be one of"),
        ("connect_timeout=5", 0, "\"connect_timeout\" has no effect"),
        ("sslmode=disable&application_name=q", 0, "0 warnings"),
    ] {
        let config = qferry_servers::config_at(&format!("{}?{parameters}", database.url), None);
        let install = Install::new(&format!("{config}sns.backend = 'main'"));
        let (found, said) = install.validate_online();
        assert!(found == code && said.contains(words) && !said.contains("test-only"), "{said}");
    }
}
