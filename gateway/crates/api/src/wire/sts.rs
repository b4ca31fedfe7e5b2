//! STS: who a caller is, and temporary credentials for a platform's token.

use super::encode::Encoder;
use super::request::Input;
use axum::body::Body;
use http::Response;
use qferry_access::{Access, Role, Session, Sessions};
use qferry_contract::{Micros, seconds};
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, required};
use qferry_rules::identity::split_principal;
use qferry_rules::names::is_iam_name;
use qferry_rules::params::{Int, in_range};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

pub const GET_CALLER_IDENTITY: &str = "GetCallerIdentity";
pub const ASSUME_ROLE: &str = "AssumeRoleWithWebIdentity";

const MIN_SESSION_SECONDS: u32 = 900;

/// AWS takes tokens of up to 20,000 characters.
const MAX_UNSIGNED_BYTES: usize = 32 << 10;

pub fn get_caller_identity(caller: &Caller, encoder: Encoder) -> Result<Response<Body>> {
    let (account, _) = split_principal(&caller.principal);
    let user_id = caller.key_id.as_deref().unwrap_or(account);
    let arn = match caller.role {
        Some(_) => assumed_role_arn(&caller.principal, user_id),
        None => caller.principal.clone(),
    };
    let identity = json!({ "Account": account, "Arn": arn, "UserId": user_id });
    encoder.result(GET_CALLER_IDENTITY, &identity)
}

/// In the partition and the account of `iam_arn`.
fn assumed_role_arn(iam_arn: &str, user_id: &str) -> String {
    let (partition, (account, _)) =
        (iam_arn.split(':').nth(1).unwrap_or("aws"), split_principal(iam_arn));
    format!("arn:{partition}:sts::{account}:assumed-role/{}", user_id.replace(':', "/"))
}

/// Whether an unsigned Query request is worth parsing. Only `AssumeRoleWithWebIdentity` needs no
/// signature, since its token is the proof.
pub fn may_ask_for_a_role(body: &[u8]) -> bool {
    body.len() <= MAX_UNSIGNED_BYTES
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AssumeRole {
    role_arn: Option<String>,
    role_session_name: Option<String>,
    web_identity_token: Option<String>,
    duration_seconds: Option<Int>,
    policy: Option<IgnoredAny>,
    /// Some SDKs send an empty list, as an empty text.
    policy_arns: Option<serde_json::Value>,
}

pub async fn assume_role(
    access: &Access,
    sessions: &Sessions,
    input: Input,
    encoder: Encoder,
    now: Micros,
) -> Result<Response<Body>> {
    let request: AssumeRole = input.decode()?;
    if request.policy.is_some() || request.policy_arns.is_some_and(|arns| arns != "") {
        let message = "A session policy cannot narrow a role here. Add a role with less in allow.";
        return Err(Code::Validation.because(message));
    }
    let name = required("RoleSessionName", request.role_session_name)?;
    if name.len() < 2 || !is_iam_name(&name) {
        let message = "RoleSessionName must be 2 to 64 letters, digits and _+=,.@-";
        return Err(Code::Validation.because(message));
    }
    let arn = required("RoleArn", request.role_arn)?;
    let token = required("WebIdentityToken", request.web_identity_token)?;
    // A token file often ends in a line feed, and not every SDK drops it.
    let (role, subject) = access.roles.admit(&role_in(access, &arn)?, token.trim()).await?;
    let allowed = MIN_SESSION_SECONDS..=role.max_session_seconds;
    let duration = in_range("DurationSeconds", request.duration_seconds, allowed)
        .map_err(|error| Code::Validation.because(error))?;
    let expires_at = now + seconds(duration.unwrap_or(Role::usual_session_seconds()));

    let (key_id, issuer) = (Session::new_key_id(), role.issuer.clone());
    let session =
        Session { key_id, role: role.key(&access.accounts), name, issuer, subject, expires_at };
    tracing::info!(role = role.name, subject = session.subject, "a role was assumed");
    let expiration = jiff::Timestamp::from_microsecond(expires_at).unwrap_or_default();
    let result = json!({
        "Credentials": {
            "AccessKeyId": session.key_id,
            "SecretAccessKey": sessions.secret_of(&session.key_id),
            "SessionToken": sessions.token_of(&session),
            "Expiration": format!("{expiration:.0}"),
        },
        "AssumedRoleUser": {
            "Arn": assumed_role_arn(&role.arn(&access.accounts), &session.user_id()),
            "AssumedRoleId": session.user_id(),
        },
        "SubjectFromWebIdentityToken": session.subject,
        "Audience": role.audience,
        "Provider": role.issuer,
    });
    encoder.result(ASSUME_ROLE, &result)
}

/// The role's key. A role's path, as in `role/team/worker`, is no part of its name.
fn role_in(access: &Access, arn: &str) -> Result<String> {
    let ((account, resource), accounts) = (split_principal(arn), &access.accounts);
    let name = resource.strip_prefix("role/").and_then(|path| path.rsplit('/').next());
    let name = name.filter(|_| accounts.find(account, None).is_ok()).ok_or_else(|| {
        let arn = accounts.home().iam_arn("role/NAME");
        let others = if accounts.are_declared() { "[[accounts]]" } else { "account_aliases" };
        Code::Validation.because(format!("RoleArn must be {arn}, or name one of {others}."))
    })?;
    Ok(Role::key_of(accounts, account, name))
}
