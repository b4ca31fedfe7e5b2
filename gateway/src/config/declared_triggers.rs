//! Declared triggers, held against the queues that they would receive from.

use super::load::Inspection;
use qferry_profiles::input::{Fault, Key};
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::triggers::Hiding;
use qferry_triggers::declared::DeclaredTrigger;

impl Inspection {
    pub(super) fn declared_triggers(&self) -> Vec<Fault> {
        let fault = |(index, trigger)| {
            Some(Fault::error(Key::of("triggers").join(index).join("queue"), self.misfit(trigger)?))
        };
        self.config.triggers.iter().enumerate().filter_map(fault).collect()
    }

    /// Only a declared queue's visibility timeout is known here. On any other, the trigger itself
    /// reports the same.
    fn misfit(&self, trigger: &DeclaredTrigger) -> Option<String> {
        let function = self.config.functions.iter().find(|it| it.name == trigger.function)?;
        let name = trigger.full_name(&self.router.accounts).ok()?;
        let attributes =
            QueueAttributes::parse(name.short(), &self.declared_queue(&name)?.attributes()).ok()?;
        let card = self.router.choose(&name).ok()?.card;
        Hiding::on(
            &card,
            attributes.visibility_seconds,
            function.timeout_seconds,
            trigger.batch_window_seconds,
        )
        .err()
    }
}
