//! The input is a policy. However it reads, one more statement that denies everything must win.

use crate::config::Config;
use qferry_access::Access;
use qferry_rules::caller::{Caller, Origin};
use qferry_rules::policy::{Policy, Target};
use serde_json::{Value, json};
use std::net::Ipv4Addr;
use std::sync::LazyLock;

static ACCESS: LazyLock<Access> = LazyLock::new(|| {
    let keys = "credentials = [{ access_key_id = 'key', secret_access_key = 's', allow = [] }]";
    toml::from_str::<Config>(keys).unwrap_or_default().access()
});

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(policy) = Policy::parse(text).or_else(|_| Policy::parse_for_topic(text)) else { return };
    let home = ACCESS.accounts.home();
    policy.flaws(Target::queue(home, "q"));
    let origin = Origin { address: Ipv4Addr::new(192, 0, 2, 7).into(), secure: true };
    let callers = [
        ACCESS.caller(ACCESS.credential("key"), origin),
        Caller::sns(home, "arn:aws:sns:us-east-1:000000000000:events"),
    ];
    let allows = |policy: &Policy| {
        let allowed =
            |it: &&Caller| ACCESS.authorize(it, "SendMessage", home, "q", Some(policy)).is_ok();
        callers.iter().filter(allowed).count()
    };
    // Neither caller has a rule of its own. An escape could spell the word in another way.
    assert!(allows(&policy) == 0 || text.contains("Allow") || text.contains('\\'));

    let Ok(Value::Object(mut written)) = serde_json::from_str(text) else { return };
    let mut statements = match written.remove("Statement").unwrap_or_default() {
        Value::Array(statements) => statements,
        single => vec![single],
    };
    statements.push(json!({ "Effect": "Deny", "Principal": "*", "Action": "*" }));
    if let Ok(stricter) = Policy::parse_for_topic(&json!({ "Statement": statements }).to_string()) {
        assert_eq!(allows(&stricter), 0);
    }
}
