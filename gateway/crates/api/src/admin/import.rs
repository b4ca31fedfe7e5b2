//! `POST /api/import`: one step of an import.

use super::{Answer, Failure, Json, read};
use crate::import::{Progress, Stop, take_step};
use axum::extract::State;
use bytes::Bytes;
use http::StatusCode;
use qferry_replica::Replica;
use std::sync::Arc;

pub async fn step(State(replica): State<Arc<Replica>>, body: Bytes) -> Answer<Progress> {
    take_step(&replica.catalog, &replica.sns, &read(&body)?).await.map(Json).map_err(|stop| {
        match stop {
            Stop::Later(why) => Failure(StatusCode::SERVICE_UNAVAILABLE, why),
            Stop::Skip(why) | Stop::Refuse(why) => Failure(StatusCode::BAD_REQUEST, why),
        }
    })
}
