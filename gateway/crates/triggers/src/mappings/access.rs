//! Who may make or see a mapping, and whether its queue and its function can work together.

use crate::state::{Known, Triggers};
use qferry_control::records::TriggerRecord;
use qferry_delivery::functions::FunctionSettings;
use qferry_engine::audit;
use qferry_rules::accounts::Account;
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::policy::Target;
use qferry_rules::triggers::Hiding;
use std::sync::Arc;

/// What comes before the id in a mapping's ARN.
pub const MAPPING: &str = "event-source-mapping:";

/// What Lambda needs on a queue. The trigger does these in the name of whoever made it.
const CONSUMING: [&str; 3] = ["ReceiveMessage", "DeleteMessage", "GetQueueAttributes"];

pub struct Call<'a> {
    pub triggers: &'a Triggers,
    pub caller: Caller,
    /// The action's name in rules, such as `lambda:GetEventSourceMapping`.
    pub permission: &'a str,
}

impl Call<'_> {
    pub(super) fn account(&self) -> Result<&Account> {
        Ok(self.caller.namespace(&self.triggers.sqs.catalog.accounts)?)
    }

    /// The account and the region that the mapping is in.
    pub(super) fn owner_of(&self, record: &TriggerRecord) -> Arc<Account> {
        let accounts = &self.triggers.sqs.catalog.accounts;
        let of_queue = accounts.of(&record.queue);
        record
            .owner
            .as_ref()
            .and_then(|id| accounts.find(id, Some(&of_queue.region)).ok().cloned())
            .unwrap_or(of_queue)
    }

    pub(super) fn function(&self, given: &str) -> Result<Arc<FunctionSettings>> {
        self.triggers.functions.find(self.account()?, given).ok_or_else(|| {
            // Only a caller who may use this action at all learns which functions there are.
            let missing = Code::ResourceNotFound
                .because(format!("There is no function {given:?} in the gateway's [[functions]]."));
            self.authorize_listing().err().unwrap_or(missing)
        })
    }

    pub(super) fn authorize_listing(&self) -> Result<()> {
        self.triggers
            .access
            .load()
            .listable(&self.caller, self.permission, self.account()?)
            .map(drop)
    }

    /// A rule may name the function, by its name or its ARN, or the mapping's ARN.
    fn authorize(&self, record: &TriggerRecord) -> Result<()> {
        let account = &*self.owner_of(record);
        let names = [
            record.function.clone(),
            format!("function:{}", record.function),
            format!("{MAPPING}{}", record.id),
        ];
        let targets = names.each_ref().map(|name| Target { account, service: "lambda", name });
        self.triggers.access.load().authorize_own(&self.caller, self.permission, account, &targets)
    }

    fn is_in_own_account(&self, record: &TriggerRecord) -> bool {
        let owner = self.owner_of(record);
        self.account().is_ok_and(|own| (&own.id, &own.region) == (&owner.id, &owner.region))
    }

    pub(super) fn may_see(&self, record: &TriggerRecord) -> bool {
        self.is_in_own_account(record) && self.authorize(record).is_ok()
    }

    pub(super) fn find(&self, known: &Known, id: &str) -> Result<TriggerRecord> {
        let found = id.parse().ok().and_then(|id| known.by_id.get(&id)).map(|it| &it.record);
        let Some(record) = found.filter(|it| self.is_in_own_account(it)) else {
            self.authorize_listing()?;
            return Err(
                Code::ResourceNotFound.because(format!("There is no event source mapping {id:?}."))
            );
        };
        self.note(record);
        self.authorize(record).map(|()| record.clone())
    }

    pub(super) fn function_arn(&self, record: &TriggerRecord) -> String {
        let (account, at_aws) = (
            self.owner_of(record),
            self.triggers.functions.named(&record.function).and_then(|it| it.arn.clone()),
        );
        at_aws.unwrap_or_else(|| {
            account.arn_as("lambda", &account.id, &format!("function:{}", record.function))
        })
    }

    fn note(&self, record: &TriggerRecord) {
        audit::note_queue(&record.queue);
        audit::note_function(&self.function_arn(record));
    }

    /// The caller must be allowed to do all that the trigger will, and the trigger must be able to.
    pub(super) async fn admit(&self, record: &TriggerRecord) -> Result<()> {
        let (catalog, access) = (&self.triggers.sqs.catalog, self.triggers.access.load_full());
        self.note(record);
        self.authorize(record)?;
        let function = self.function(&record.function)?;
        function.authorize_call(&access, &self.caller, &self.function_arn(record))?;
        let (name, queue) = (&record.queue, catalog.fresh(&record.queue).await?);
        let policy = queue.as_ref().and_then(|it| it.attributes.policy.as_ref());
        for action in CONSUMING {
            access.authorize(
                &self.caller,
                action,
                &catalog.accounts.of(name),
                name.short(),
                policy,
            )?;
        }
        let queue = queue
            .ok_or_else(|| invalid(format!("The queue {:?} does not exist.", name.short())))?;
        if let Some(flaw) = record.settings.flaws(queue.attributes.fifo).first() {
            return Err(invalid(format!("{} {}.", flaw.parameter, flaw.rule)));
        }
        for side in queue.sides() {
            let hiding = Hiding::on(
                &side.card,
                side.attributes.visibility_seconds,
                function.timeout_seconds,
                record.settings.batch_window_seconds,
            );
            hiding.map_err(|why| invalid(format!("This queue's {why}.")))?;
        }
        Ok(())
    }
}
