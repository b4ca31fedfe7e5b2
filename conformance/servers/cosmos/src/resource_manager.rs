//! A stand-in for the three calls of Azure Resource Manager that qferry makes.

use crate::exchange::{Call, Reply};
use crate::service::Service;
use anyhow::{Context, Result, bail, ensure};
use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

const PROGRESS: &str = "/operationStatus";

pub async fn answer(service: &Service, call: &Call) -> Result<Reply> {
    let proof = call.header("authorization").unwrap_or_default();
    ensure!(proof.starts_with("Bearer "), "Resource Manager takes only a bearer token");
    let path = call.path.trim_end_matches(PROGRESS).split_once("/sqlDatabases/");
    let names = path.and_then(|(_, rest)| rest.split_once("/containers/"));
    let (database, name) = names.context("the path names no container")?;
    let containers = format!("/dbs/{database}/colls");
    match call.method {
        Method::PUT => {
            service.accepted.lock().insert(name.into(), call.json()["properties"].take());
            let progress = service.url.join(&format!("{}{PROGRESS}", call.path))?;
            Reply::new(StatusCode::ACCEPTED, &json!({ "status": "Enqueued" }))
                .with("azure-asyncoperation", progress.as_str())
        }
        Method::GET if service.switches.lock().slow_creation => {
            Ok(Reply::new(StatusCode::OK, &json!({ "status": "Dequeued" })))
        }
        Method::GET => {
            let asked = service.accepted.lock().remove(name).context("no such operation")?;
            let create = Call::new(Method::POST, &containers, &asked["resource"]);
            let created = service.create_container(&create, asked["options"].clone()).await?;
            let report = match created.status.is_success() {
                true => json!({ "status": "Succeeded" }),
                false => json!({ "status": "Failed", "error": created.json() }),
            };
            Ok(Reply::new(StatusCode::OK, &report))
        }
        Method::DELETE => {
            let delete = Call::new(Method::DELETE, &format!("{containers}/{name}"), &Value::Null);
            service.execute(&delete).await?;
            Ok(Reply::new(StatusCode::ACCEPTED, &json!({ "status": "Enqueued" })))
        }
        _ => bail!("{} is not served", call.method),
    }
}
