//! Checking that an adapter and its cards agree.

use crate::{Backend, Error, ErrorKind, Result};
use qferry_profiles::{Capabilities, Card};
use std::sync::Arc;

/// Fails if one of `cards` claims an optional trait that `backend` lacks, or if `backend` has one
/// that none of them claims. The gateway would otherwise find out in the middle of a move, or never.
pub fn check_capabilities(cards: &[Arc<Card>], backend: &dyn Backend) -> Result<()> {
    let check = |name: &str, has_trait: bool, claims: fn(&Capabilities) -> bool| {
        let message = match (cards.iter().find(|card| claims(&card.capabilities)), has_trait) {
            (Some(card), false) => {
                let card = &card.name;
                format!("the capabilities of {card} need the {name} trait, which the adapter lacks")
            }
            (None, true) => {
                format!("the adapter has the {name} trait, and no card's capabilities say so")
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unusable, message))
    };
    check("Topics", backend.topics().is_some(), |can| can.topics)?;
    check("Inspect", backend.inspect().is_some(), |can| can.inspect)?;
    check("Handover", backend.handover().is_some(), Capabilities::needs_handover)?;
    check("Inventory", backend.inventory().is_some(), |can| can.inventory)
}
