//! What the stores on the SQL engine leave in their tables.

use crate::rig::{AS_AWS, Rig};
use crate::trial::trial;
use libtest_mimic::Trial;
use qferry_contract::{Disposal, Settlement, seconds};

async fn the_sweep_leaves_nothing_behind(mut rig: Rig, emptied: &[&str]) {
    let many: Vec<String> =
        (0..2500).map(|number| format!("g{}:{number}", number % 1200)).collect();
    let queues =
        [rig.queue(Some(AS_AWS)).await, rig.queue(Some(AS_AWS)).await, rig.queue(None).await];
    for queue in &queues {
        rig.send(queue, &many.join(" ")).await;
    }
    let unreadable = rig.receive(&queues[2], 1).await.remove(0).receipt;
    let set_aside = [Settlement { receipt: unreadable, disposal: Disposal::SetAside }];
    rig.store.settle(&queues[2], &set_aside).await.unwrap();
    rig.store.purge(&queues[0]).await.unwrap();
    rig.store.retire(&queues[1]).await.unwrap();
    rig.sweep().await;
    assert_eq!(rig.rows_in("messages").await, 2499);
    rig.advance(seconds(600)).await;
    rig.sweep().await;
    // A store may keep the row of an emptied group for a minute.
    rig.advance(seconds(60)).await;
    rig.sweep().await;
    for table in emptied {
        assert_eq!(rig.rows_in(table).await, 0, "{table}");
    }
    assert_eq!(rig.rows_in("set_aside").await, 1);
    assert_eq!(rig.store.counts(&queues[2]).await.unwrap().visible, Some(0));
}

pub fn trials() -> Vec<Trial> {
    const IN_SQLITE: &[&str] = &["messages", "groups", "markers", "trash"];
    const IN_POSTGRES: &[&str] = &["messages", "small_envelopes", "groups", "markers", "trash"];
    // In memory, a purge removes its rows at once.
    const IN_MEMORY: &[&str] = &["messages", "groups", "markers"];
    let name = |kind| format!("{kind}::the_sweep_leaves_nothing_behind");
    let test = the_sweep_leaves_nothing_behind;
    vec![
        trial(name("sqlite"), async move || test(Rig::sqlite().await, IN_SQLITE).await),
        trial(name("postgres"), async move || test(Rig::postgres().await, IN_POSTGRES).await),
        trial(name("memory"), async move || test(Rig::memory(), IN_MEMORY).await),
    ]
}
