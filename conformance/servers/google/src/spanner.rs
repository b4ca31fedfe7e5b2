//! Setting up a database in Spanner's emulator, and looking into it.

use crate::grpc::Upstream;
use admin::google::longrunning::Operation;
use admin::google::spanner::admin::database::v1 as proto;
use anyhow::Result;
use googleapis_tonic_google_spanner_admin_database_v1 as admin;
use tonic::Code;

pub const INSTANCE: &str = "projects/test/instances/main";

const ADMIN: &str = "/google.spanner.admin.database.v1.DatabaseAdmin";

/// `google.spanner.admin.instance.v1.CreateInstanceRequest`. Its crate would be built for this alone.
#[derive(prost::Message)]
struct CreateInstance {
    #[prost(string, tag = "1")]
    parent: String,
    #[prost(string, tag = "2")]
    instance_id: String,
}

/// The emulator finishes each operation before it answers.
pub async fn create_database(emulator: &Upstream, id: &str) -> Result<()> {
    let instance = CreateInstance { parent: "projects/test".into(), instance_id: "main".into() };
    let method = "/google.spanner.admin.instance.v1.InstanceAdmin/CreateInstance";
    match emulator.call::<Operation>(method, &instance).await {
        Err(status) if status.code() != Code::AlreadyExists => return Err(status.into()),
        _ => {}
    }
    let request = proto::CreateDatabaseRequest {
        parent: INSTANCE.into(),
        create_statement: format!("CREATE DATABASE {id}"),
        ..Default::default()
    };
    Ok(emulator.call::<Operation>(&format!("{ADMIN}/CreateDatabase"), &request).await.map(drop)?)
}

pub async fn schema(emulator: &Upstream, database: &str) -> Result<Vec<String>> {
    let request = proto::GetDatabaseDdlRequest { database: database.into() };
    let schema: proto::GetDatabaseDdlResponse =
        emulator.call(&format!("{ADMIN}/GetDatabaseDdl"), &request).await?;
    Ok(schema.statements)
}

pub async fn change(emulator: &Upstream, database: &str, statement: String) -> Result<()> {
    let request = proto::UpdateDatabaseDdlRequest {
        database: database.into(),
        statements: vec![statement],
        ..Default::default()
    };
    Ok(emulator
        .call::<Operation>(&format!("{ADMIN}/UpdateDatabaseDdl"), &request)
        .await
        .map(drop)?)
}
