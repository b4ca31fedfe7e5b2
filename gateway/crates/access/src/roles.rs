//! Whether a platform's token lets its holder take a role.

use crate::issuer::{Issuer, Source};
use crate::settings::Role;
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Validation, decode, decode_header};
use qferry_rules::accounts::Accounts;
use qferry_rules::error::{ApiError, Code, Result};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::Arc;

/// By [`Role::key`].
pub struct Roles(HashMap<String, (Role, Arc<Issuer>)>);

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    sub: String,
}

impl Roles {
    pub fn new(roles: &[Role], accounts: &Accounts) -> Self {
        let mut issuers = HashMap::new();
        let with_issuer = |role: &Role| {
            let issuer = issuers.entry(Source::of(role));
            let issuer = issuer.or_insert_with_key(|source| Arc::new(Issuer::new(source.clone())));
            (role.key(accounts), (role.clone(), Arc::clone(issuer)))
        };
        Self(roles.iter().map(with_issuer).collect())
    }

    /// Takes over the issuers that `earlier` has too, so that their keys need not be read again.
    pub fn keep_issuers_of(&mut self, earlier: &Self) {
        let known: HashMap<_, _> =
            earlier.0.values().map(|(role, issuer)| (Source::of(role), issuer)).collect();
        for (role, issuer) in self.0.values_mut() {
            if let Some(known) = known.get(&Source::of(role)) {
                *issuer = Arc::clone(known);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Role> {
        self.0.get(name).map(|(role, _)| role)
    }

    /// The role and the token's subject, if the role trusts the token.
    pub async fn admit(&self, name: &str, token: &str) -> Result<(&Role, String)> {
        let no_role = || Code::AccessDenied.because(format!("There is no role {name:?}."));
        let (role, issuer) = self.0.get(name).ok_or_else(no_role)?;
        let header = decode_header(token).map_err(|_| invalid("is not a signed JWT"))?;
        let keys = issuer.keys_for(header.kid.as_deref()).await.map_err(|_| {
            Code::IssuerUnreachable.because("The issuer's keys cannot be read. The log says why.")
        })?;

        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
        validation.set_issuer(&[&role.issuer]);
        validation.set_audience(&[&role.audience]);
        validation.validate_nbf = true;
        // The token names its own algorithm, so it is checked only against keys of that algorithm's
        // family.
        let keys = keys.iter().filter(|key| key.decoding.family() == header.alg.family());
        let mut verdicts = keys.map(|key| decode::<Claims>(token, &key.decoding, &validation));
        let is_other_key = |error: &Error| *error.kind() == ErrorKind::InvalidSignature;
        let verdict = verdicts.find(|verdict| !verdict.as_ref().is_err_and(is_other_key));
        let verdict = verdict.ok_or_else(|| invalid("is not signed by the role's issuer"))?;
        let subject = verdict.map_err(|error| refusal(&error, role))?.claims.sub;
        if !role.trusts(&subject) {
            let message = format!("{subject:?} is not among the subjects of role {name}.");
            return Err(Code::AccessDenied.because(message));
        }
        Ok((role, subject))
    }
}

fn invalid(why: &str) -> ApiError {
    Code::InvalidIdentityToken.because(format!("WebIdentityToken {why}."))
}

fn refusal(error: &Error, role: &Role) -> ApiError {
    match error.kind() {
        ErrorKind::ExpiredSignature => {
            Code::ExpiredIdentityToken.because("WebIdentityToken has expired.")
        }
        ErrorKind::ImmatureSignature => invalid("is not valid yet"),
        ErrorKind::InvalidIssuer => invalid(&format!("must have the issuer {}", role.issuer)),
        ErrorKind::InvalidAudience => invalid(&format!("must have the audience {}", role.audience)),
        ErrorKind::MissingRequiredClaim(claim) => invalid(&format!("has no {claim}")),
        _ => invalid("cannot be read"),
    }
}
