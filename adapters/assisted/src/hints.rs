//! Wake-ups through the broker. Any hint may be lost: the database's scans find the work too.

use crate::broker::HintChannel;
use crate::workers::{WakeSignal, step};
use qferry_contract::Host;
use std::time::Duration;
use tokio::time::sleep;

/// The least time between a replica's hints on a queue, which bounds their bill.
const ROUND: Duration = Duration::from_millis(50);

/// How long a link to the broker is kept for the next hint.
const KEEP_LINK_FOR: Duration = Duration::from_secs(60);

const LISTEN: Duration = Duration::from_secs(5);

pub async fn announce(hint_channel: HintChannel, host: Host, wake_signal: WakeSignal) {
    loop {
        step(&host.meter, hint_channel.announce()).await;
        sleep(ROUND).await;
        if !wake_signal.within(KEEP_LINK_FOR).await {
            return;
        }
    }
}

/// Listens while this replica has a receive waiting. Otherwise it would take others' hints.
pub async fn listen(
    hint_channel: HintChannel,
    host: Host,
    resource: String,
    wake_signal: WakeSignal,
) {
    while host.hints.is_watched(&resource) || wake_signal.within(ROUND).await {
        step(&host.meter, hint_channel.listen(LISTEN, || host.hints.wake(&resource))).await;
    }
}
