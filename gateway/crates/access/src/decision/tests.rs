//! The evaluator against the IAM User Guide. Each test names the page that its table is from.

use super::*;
use crate::{Credential, Role, Session};
use qferry_rules::accounts::Accounts;
use qferry_rules::caller::Origin;
use serde_json::{Value, json};

const HOME: &str = "arn:aws:iam::000000000000";
const ALIAS: &str = "arn:aws:iam::123456789012";
const QUEUE: &str = "arn:aws:sqs:us-east-1:000000000000:orders";

/// `session` is the role `worker`, and `sns` delivers from the topic `events`.
const CALLERS: [&str; 8] =
    ["admin", "bob", "guest", "idle-guest", "none", "root", "session", "sns"];

#[derive(serde::Deserialize)]
struct Keys {
    credentials: Vec<Credential>,
    roles: Vec<Role>,
}

fn access() -> Access {
    let config = r#"
        
        roles = [{ name = "worker", issuer = "i", subjects = ["s"] }]
        credentials = [
            { access_key_id = "admin", secret_access_key = "s" },
            { access_key_id = "bob", secret_access_key = "s", allow = [{ actions = ["SQS:Send*"], resources = ["ord*"] }] },
            { access_key_id = "guest", secret_access_key = "s", principal = "arn:aws:iam::999999999999:role/g" },
            { access_key_id = "idle-guest", secret_access_key = "s", allow = [], principal = "arn:aws:iam::999999999999:user/i" },
            { access_key_id = "none", secret_access_key = "s", allow = [] },
            { access_key_id = "root", secret_access_key = "s", principal = "arn:aws:iam::000000000000:root" },
        ]"#;
    let Keys { credentials, roles } = toml::from_str(config).unwrap();
    let accounts = Accounts::new("000000000000", &["123456789012".into()], "us-east-1", &[]);
    Access::new(accounts, &credentials, &roles)
}

fn caller(access: &Access, name: &str) -> Caller {
    let origin = Origin { address: "192.0.2.7".parse().unwrap(), secure: false };
    let [key_id, role, session, issuer, subject] =
        ["K", "worker", "pod", "i", "s"].map(String::from);
    let session = Session { key_id, role, name: session, issuer, subject, expires_at: 0 };
    match name {
        "sns" => Caller::sns(access.accounts.home(), "events"),
        "session" => access.caller_in(session, origin).unwrap(),
        key => access.caller(access.credential(key), origin),
    }
}

fn policy(statements: &Value) -> Policy {
    Policy::parse(&json!({ "Statement": statements }).to_string()).unwrap()
}

fn allowed(action: &str, statements: &Value) -> String {
    let (access, policy) = (access(), policy(statements));
    let may = |name: &&str| {
        access
            .authorize(
                &caller(&access, name),
                action,
                access.accounts.home(),
                "orders",
                Some(&policy),
            )
            .is_ok()
    };
    CALLERS.into_iter().filter(may).collect::<Vec<_>>().join(" ")
}

/// The callers that could send without this statement, and cannot with it.
fn denied(denial: &Value) -> String {
    let left = allowed("SendMessage", &json!([statement("Allow", json!({})), denial]));
    let is_stopped = |name: &&str| *name != "idle-guest" && !left.split(' ').any(|it| it == *name);
    let stopped: Vec<_> = CALLERS.into_iter().filter(is_stopped).collect();
    if stopped.len() == CALLERS.len() - 1 { "all".into() } else { stopped.join(" ") }
}

/// A statement about every principal, action and resource, with `changes` applied. A null removes
/// an element.
fn statement(effect: &str, changes: Value) -> Value {
    let mut statement =
        json!({ "Effect": effect, "Principal": "*", "Action": "sqs:*", "Resource": QUEUE });
    let members = statement.as_object_mut().unwrap();
    for (name, value) in changes.as_object().unwrap() {
        members.remove(name.trim_start_matches("Not"));
        members.extend((!value.is_null()).then(|| (name.clone(), value.clone())));
    }
    statement
}

fn flaw(statement: &Value) -> String {
    let access = access();
    let checked = policy(statement).check(Target::queue(access.accounts.home(), "orders"));
    checked.err().map(|error| error.message).unwrap_or_default()
}

fn assert_denials(cases: impl IntoIterator<Item = (Value, &'static str)>) {
    for (changes, expected) in cases {
        let denial = statement("Deny", changes);
        assert_eq!((&*denied(&denial), &*flaw(&denial)), (expected, ""), "{denial}");
    }
}

/// "Policy evaluation logic" and "Cross-account policy evaluation logic".
#[test]
fn the_own_account_needs_one_allow_and_another_needs_two() {
    let by_rules = "admin bob root session";
    assert_eq!(allowed("SendMessage", &json!([])), by_rules);
    assert_eq!(allowed("ReceiveMessage", &json!([])), "admin root session");
    for (principal, expected) in [
        (json!("*"), "admin bob guest none root session sns"),
        (json!({ "AWS": "999999999999" }), "admin bob guest root session"),
        (json!({ "AWS": "arn:aws:iam::999999999999:user/i" }), by_rules),
        (json!({ "AWS": format!("{HOME}:root") }), by_rules),
        (json!({ "AWS": format!("{ALIAS}:user/none") }), "admin bob none root session"),
        (json!({ "Service": "sns.amazonaws.com" }), "admin bob root session sns"),
        (json!({ "Service": "s3.amazonaws.com" }), by_rules),
    ] {
        let grant = statement("Allow", json!({ "Principal": principal }));
        assert_eq!((&*allowed("SendMessage", &grant), &*flaw(&grant)), (expected, ""), "{grant}");
    }
    assert!(!allowed("DeleteQueue", &statement("Allow", json!({}))).contains("guest"));
}

/// "Principal" and "NotPrincipal".
#[test]
fn a_denial_finds_its_principals() {
    let session = "arn:aws:sts::000000000000:assumed-role/worker";
    assert_denials([
        (json!({}), "all"),
        (json!({ "Principal": { "AWS": "000000000000" } }), "admin bob none root session"),
        (json!({ "Principal": { "AWS": format!("{ALIAS}:user/team/bob") } }), "bob"),
        (json!({ "Principal": { "AWS": format!("{HOME}:role/worker") } }), "session"),
        (json!({ "Principal": { "AWS": format!("{session}/pod") } }), "session"),
        (json!({ "Principal": { "AWS": format!("{session}/other") } }), ""),
        (json!({ "Principal": { "Service": "sns.amazonaws.com" } }), "sns"),
        (
            json!({ "NotPrincipal": { "AWS": [format!("{HOME}:root"), format!("{HOME}:user/bob")] } }),
            "admin guest none session sns",
        ),
    ]);
}

/// "Action", "Resource" and their twins.
#[test]
fn a_denial_finds_its_actions_and_resources() {
    assert_denials([
        (json!({ "Action": "SQS:send*" }), "all"),
        (json!({ "Action": ["sqs:SendMessage", "sqs:SendMessageBatch"] }), "all"),
        (json!({ "Action": "sqs:ReceiveMessage" }), ""),
        (json!({ "NotAction": "sqs:SendMessage" }), ""),
        (json!({ "Resource": null }), "all"),
        (json!({ "Resource": "arn:aws:sqs:*" }), "all"),
        (json!({ "Resource": "arn:*" }), "all"),
        (json!({ "Resource": "arn:aws:sqs:*:ord?rs" }), "all"),
        (json!({ "Resource": "arn:aws-cn:sqs:cn-north-1:123456789012:orders" }), "all"),
        (json!({ "Resource": "arn:aws:sqs:*:*:other" }), ""),
        (json!({ "NotResource": "arn:aws:sqs:*:*:other" }), "all"),
        (json!({ "NotResource": "arn:aws:sqs:*:${aws:PrincipalAccount}:*" }), "guest sns"),
    ]);
}

/// "Global condition context keys" and "Condition operators".
#[test]
fn a_denial_sees_the_keys_of_the_request() {
    let keys = "admin bob guest none root session";
    let cases = [
        ("IpAddress", "aws:SourceIp", json!("192.0.2.0/24"), keys),
        ("NotIpAddress", "aws:SourceIp", json!(["192.0.2.7"]), "sns"),
        ("Bool", "aws:securetransport", json!(false), keys),
        ("Bool", "aws:PrincipalIsAWSService", json!("false"), keys),
        ("Bool", "aws:ViaAWSService", json!("false"), "all"),
        ("DateGreaterThan", "aws:CurrentTime", json!("2020-01-01T00:00:00Z"), "all"),
        ("DateLessThan", "aws:CurrentTime", json!("2020-01-01"), ""),
        ("DateLessThanEquals", "aws:EpochTime", json!("2200-01"), "all"),
        ("NumericGreaterThan", "aws:EpochTime", json!(1_600_000_000), "all"),
        ("StringEquals", "aws:PrincipalAccount", json!("999999999999"), "guest"),
        ("StringNotEquals", "aws:PrincipalAccount", json!("123456789012"), "guest sns"),
        ("StringNotEquals", "aws:ResourceAccount", json!("000000000000"), ""),
        ("StringNotEquals", "aws:ResourceAccount", json!("${aws:PrincipalAccount}"), "guest sns"),
        ("StringEquals", "aws:PrincipalType", json!("AssumedRole"), "guest session"),
        ("StringEquals", "aws:username", json!("bob"), "bob"),
        ("StringEqualsIfExists", "aws:username", json!("bob"), "bob guest root session sns"),
        ("StringLike", "aws:userid", json!("*:pod"), "session"),
        ("ArnLike", "aws:PrincipalArn", json!(format!("{ALIAS}:user/*o*")), "bob none"),
        ("ArnEquals", "aws:PrincipalArn", json!(format!("{ALIAS}:role/team/worker")), "session"),
        ("ArnNotEquals", "aws:SourceArn", json!("arn:aws:sns:eu-west-1:123456789012:events"), keys),
        ("Null", "aws:SourceAccount", json!("true"), keys),
        (
            "ForAnyValue:StringEquals",
            "aws:PrincipalServiceNamesList",
            json!("sns.amazonaws.com"),
            "sns",
        ),
        (
            "ForAllValues:StringEquals",
            "aws:PrincipalServiceNamesList",
            json!("s3.amazonaws.com"),
            keys,
        ),
    ];
    assert_denials(cases.map(|(operator, key, value, expected)| {
        (json!({ "Condition": { operator: { key: value } } }), expected)
    }));
}

#[test]
fn a_flawed_denial_cannot_be_set_and_a_stored_one_denies_what_it_probably_meant() {
    let when = |operator: &str, key: &str, value: &str| json!({ "Condition": { operator: { key: value } } });
    for (changes, reason, stored) in [
        (json!({ "Principal": null }), "needs a Principal", "all"),
        (
            json!({ "Principal": { "AWS": format!("{ALIAS}:user/*") } }),
            "no principal",
            "admin bob none",
        ),
        (json!({ "Principal": { "AWS": "bob" } }), "no principal", "bob"),
        (json!({ "Action": "sqs:SendMessageBatch" }), "no action", "all"),
        (json!({ "Action": "SendMessage" }), "no action", "all"),
        (json!({ "Action": "sqs:SendMesage" }), "no action", ""),
        (json!({ "Action": "sns:Publish" }), "no action", ""),
        (json!({ "Resource": "orders" }), "an ARN", "all"),
        (json!({ "Resource": "http://gateway/000000000000/orders" }), "an ARN", "all"),
        (
            json!({ "Resource": "arn:aws:sqs:us-east-1:555555555555:orders" }),
            "account_aliases",
            "all",
        ),
        (json!({ "Resource": [] }), "no resource", ""),
        (when("StringNotEquals", "aws:PrincipalOrgID", "o-1"), "lock everyone out", "all"),
        (when("StringEquals", "aws:SourceVpce", "vpce-1"), "never apply", ""),
        (when("StringEquals", "sns:Protocol", "http"), "never apply", ""),
        (when("StringEquals", "aws:username", "${aws:PrincipalTag/team}"), "variable", ""),
        (when("DateGreaterThan", "aws:CurrentTime", "yesterday"), "cannot compare", ""),
        (when("Bool", "aws:SecureTransport", "no"), "cannot compare", ""),
    ] {
        let denial = statement("Deny", changes);
        assert!(flaw(&denial).contains(reason), "{denial}: {}", flaw(&denial));
        assert_eq!(denied(&denial), stored, "{denial}");
    }
}

#[test]
fn a_flawed_grant_cannot_be_set_and_a_stored_one_grants_nothing() {
    for changes in [
        json!({ "NotPrincipal": { "AWS": format!("{HOME}:root") } }),
        json!({ "Principal": { "AWS": format!("{HOME}:user/*") } }),
        json!({ "NotAction": "sqs:SendMessageBatch" }),
        json!({ "Resource": "orders" }),
    ] {
        let grant = statement("Allow", changes);
        assert_ne!(flaw(&grant), "", "{grant}");
        assert_eq!(allowed("SendMessage", &grant), allowed("SendMessage", &json!([])), "{grant}");
    }
    let to_services = statement("Allow", json!({ "Principal": { "Service": "*" } }));
    assert_ne!(flaw(&to_services), "");
    assert_eq!(allowed("SendMessage", &to_services), "admin bob root session sns");
}

#[test]
fn a_policy_that_cannot_be_understood_is_refused() {
    let broken = [
        json!({ "Effect": "Maybe", "Action": "*" }),
        json!({ "Effect": "Deny" }),
        json!({ "Effect": "Deny", "Action": "*", "Conditions": {} }),
        json!({ "Effect": "Deny", "Action": "*", "Condition": { "Rhymes": { "k": "v" } } }),
        json!({ "Effect": "Deny", "Action": "*", "Condition": { "IpAddress": { "k": "v" } } }),
    ];
    for statement in broken {
        let error = Policy::parse(&json!({ "Statement": statement }).to_string()).unwrap_err();
        assert_eq!(error.code, Code::InvalidAttributeValue, "{statement}");
    }
}
