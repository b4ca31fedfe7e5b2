//! The origin's event source mappings. They go on working there, so they are only reported.

use super::{Import, Item, Kind, Result, Step, Stop};
use qferry_contract::Page;
use qferry_moves::carrying::Carried;
use qferry_rules::names::Arn;

impl Import<'_> {
    pub(super) async fn list_mappings(&mut self, token: Option<&str>) -> Result<()> {
        let Page { items, next } =
            match self.origin.ask_inventory(|from| from.queue_functions(token)).await {
                Ok(page) => page,
                // The queues and topics are worth having even if Lambda cannot be asked.
                Err(error) => {
                    self.progress.mappings_unknown = Some(error.message);
                    return Ok(());
                }
            };
        let triggers = self.catalog.store.triggers().await?;
        for mapping in items {
            let Some(name) = Arn::of("sqs", &mapping.queue_arn)
                .map(|it| it.name)
                .filter(|it| it.starts_with(&self.request.prefix))
            else {
                continue;
            };
            // A function may poll a queue of another account, which is not part of this import.
            let account =
                match self.account_for(&mapping.queue_arn, &mut Item::new(Kind::Queue, name)) {
                    Err(Stop::Refuse(_) | Stop::Skip(_)) => continue,
                    account => account?,
                };
            let queue = account.queue(name)?;
            if triggers.iter().all(|it| it.queue != queue) {
                self.progress.triggers.push(Carried::new(
                    &mapping,
                    &self.request.from,
                    &account,
                    &queue,
                ));
            }
        }
        self.progress.next.extend(
            next.filter(|it| !it.is_empty()).map(|token| Step::ListMappings { token: Some(token) }),
        );
        Ok(())
    }
}
