//! Signing in to Google.

use google_cloud_auth::credentials::{
    Builder, Credentials, external_account, impersonated, service_account,
};
use qferry_contract::{Error, ErrorKind, Result};

/// The credentials keep their token, and replace it before it ends.
pub fn credentials_from(json: Option<&str>) -> Result<Credentials> {
    // The library's own text can quote the key.
    let unusable = |why| Error::new(ErrorKind::Failed, format!("credentials: {why}"));
    let Some(json) = json else {
        return Builder::default().build().map_err(|_| unusable("the default ones cannot be read"));
    };
    let json: serde_json::Value = serde_json::from_str(json).map_err(|_| unusable("not JSON"))?;
    let built = match json["type"].as_str() {
        Some("service_account") => service_account::Builder::new(json).build(),
        Some("external_account") => external_account::Builder::new(json).build(),
        Some("impersonated_service_account") => impersonated::Builder::new(json).build(),
        _ => return Err(unusable("the type is not that of a service account or a federation")),
    };
    built.map_err(|_| unusable("a field is missing or wrong"))
}
