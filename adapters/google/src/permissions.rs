//! Asking Google which permissions the gateway has on a resource.

use crate::connection::Connection;
use crate::error::classify;
use qferry_contract::Result;
use tonic::Code;

/// Resource Manager's method, for a resource named `projects/<id>`.
pub const PROJECT_PERMISSIONS: &str =
    "/google.cloud.resourcemanager.v3.Projects/TestIamPermissions";

/// `google.iam.v1.TestIamPermissionsRequest`.
#[derive(prost::Message)]
struct Asked {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    permissions: Vec<String>,
}

#[derive(prost::Message)]
struct Granted {
    #[prost(string, repeated, tag = "1")]
    permissions: Vec<String>,
}

/// Those of `needed` that the gateway lacks. `method` is a service's `TestIamPermissions`.
pub async fn lacking_permissions<'a>(
    connection: &Connection,
    method: &'static str,
    resource: &str,
    needed: &[&'a str],
) -> Result<Vec<&'a str>> {
    let permissions = needed.iter().copied().map(String::from).collect();
    let asked = Asked { resource: resource.into(), permissions };
    let request = connection.request(&format!("resource={resource}"), asked).await?;
    match connection.send(method, request).await {
        Ok(Granted { permissions }) => {
            let lacks = |name: &&str| !permissions.iter().any(|granted| granted == name);
            Ok(needed.iter().copied().filter(lacks).collect())
        }
        // An emulator has no permissions.
        Err(status) if status.code() == Code::Unimplemented => Ok(Vec::new()),
        Err(status) => Err(classify("TestIamPermissions", &status)),
    }
}
