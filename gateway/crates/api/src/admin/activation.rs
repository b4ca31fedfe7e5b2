//! The route behind `qferry activate`.

use super::{Answer, Json};
use axum::extract::State;
use qferry_replica::Replica;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub struct Activation {
    pub was_passive: bool,
}

pub async fn activate(State(replica): State<Arc<Replica>>) -> Answer<Activation> {
    Ok(Json(Activation { was_passive: replica.catalog.passive.activate().await? }))
}
