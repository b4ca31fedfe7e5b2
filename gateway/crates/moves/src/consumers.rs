//! Whether a move would leave a queue's functions without messages.

use crate::origin::Dependants;
use crate::state::Moves;
use qferry_contract::Result;
use qferry_control::records::TriggerRecord;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Card;
use qferry_rules::accounts::FullName;
use qferry_rules::triggers::Hiding;
use std::collections::BTreeMap;

/// The enabled triggers of each queue, read once for a request about many queues.
pub(crate) struct Consumers<'a> {
    moves: &'a Moves,
    triggers: BTreeMap<FullName, Vec<TriggerRecord>>,
}

impl<'a> Consumers<'a> {
    pub async fn new(moves: &'a Moves) -> Result<Self> {
        let mut triggers = BTreeMap::<_, Vec<_>>::new();
        for record in
            moves.catalog.store.triggers().await?.into_iter().filter(|it| it.settings.enabled)
        {
            triggers.entry(record.queue.clone()).or_default().push(record);
        }
        Ok(Self { moves, triggers })
    }

    pub fn has_trigger(&self, queue: &LiveQueue) -> bool {
        self.triggers.contains_key(&queue.record.name)
    }

    /// Why the queue cannot move to `target`. `at_aws` is left out if the operator leaves those behind.
    pub fn objections(
        &self,
        queue: &LiveQueue,
        target: &Card,
        at_aws: Option<&Dependants>,
    ) -> Vec<String> {
        let misfit = |trigger: &TriggerRecord| {
            let timeout = self.moves.functions.named(&trigger.function)?.timeout_seconds;
            let hiding = Hiding::on(
                target,
                queue.attributes.visibility_seconds,
                timeout,
                trigger.settings.batch_window_seconds,
            );
            Some(format!("its trigger of {} would stop: {}", trigger.function, hiding.err()?))
        };
        let misfits =
            self.triggers.get(&queue.record.name).into_iter().flatten().filter_map(misfit);
        let polling = at_aws
            .filter(|_| !self.has_trigger(queue))
            .into_iter()
            .flat_map(|it| it.functions.iter().flatten());
        let cut_off = polling.map(|function| {
            format!("{function} polls it at AWS, and would get no more messages. Add the trigger that `qferry plan` prints, or pass --leave-triggers")
        });
        misfits.chain(cut_off).collect()
    }
}
