//! Adding a group's messages to a claim's result.

use super::group;
use crate::Document;
use crate::claim_state::{ClaimState, Recipient};
use crate::records::Stored;

/// It also marks their groups as taken, so that a later round of the claim passes over them.
pub(super) fn deliver(
    state: &mut ClaimState<'_>,
    recipient: Recipient,
    messages: Vec<Document<Stored>>,
) {
    for message in messages {
        let head = message.data.lane.as_ref().map(|lane| group::head_key(state.place, lane).id);
        state.taken.extend(head);
        state.deliver(recipient, message);
    }
}
