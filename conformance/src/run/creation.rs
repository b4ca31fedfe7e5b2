//! The calls with which a case makes its queues.

use super::answer::{Answer, CallError, NO_SUCH_QUEUE, call, rejected};
use super::context::Context;
use super::queue::Queue;
use crate::fixture::{lasting_visibility, queue_attributes};
use anyhow::Result;

impl Context {
    /// A queue on which a received message stays hidden for the rest of the case.
    pub async fn queue(&self) -> Result<Queue> {
        Ok(self.create(&[]).await?)
    }

    /// A queue on which a received message soon comes back.
    pub async fn brief_queue(&self) -> Result<Queue> {
        Ok(self.create(&[("VisibilityTimeout", self.brief_visibility()?.to_string())]).await?)
    }

    pub async fn create(&self, attributes: &[(&str, String)]) -> Answer<Queue> {
        self.create_named(&self.fresh_name(), attributes).await
    }

    /// Tries a create that should fail. If it does, no queue may be left behind.
    pub async fn try_create(&self, attributes: &[(&str, String)]) -> Result<Answer<Queue>> {
        let name = self.fresh_name();
        let answer = self.create_named(&name, attributes).await;
        if answer.is_err() {
            rejected(self.find(&name).await, NO_SUCH_QUEUE, "looking up a queue that was refused")?;
        }
        Ok(answer)
    }

    pub async fn create_named(&self, name: &str, given: &[(&str, String)]) -> Answer<Queue> {
        self.names.lock().push(name.into());
        let mut attributes = queue_attributes(self.card(), lasting_visibility(self.card()));
        attributes.extend(given.iter().cloned());
        let visibility = attributes.get("VisibilityTimeout").and_then(|text| text.parse().ok());
        let attributes = attributes.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let request = self.client.create_queue().queue_name(name).set_attributes(Some(attributes));
        let created = call("CreateQueue", request.clone().send()).await;
        self.unfinished
            .lock()
            .extend(created.as_ref().is_err_and(CallError::is_overload).then_some(request));
        let url = created?.queue_url.unwrap_or_default();
        Ok(Queue { cx: self.clone(), name: name.into(), url, visibility: visibility.unwrap_or(0) })
    }
}
