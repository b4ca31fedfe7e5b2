//! Which account and region a placement's native queue is in.
//!
//! A backend's credentials and region can change, and its name for a queue then leads to another
//! one. So the key-value store records where each placement was first found, and no other queue is
//! used for it.

use crate::backend::Aws;
use crate::resource::Resource;
use qferry_contract::{Error, ErrorKind, Result};

const MOST_CACHED_URLS: usize = 10_000;

impl Aws {
    /// A placement always has the same URL, so it is asked for once.
    pub(crate) async fn url_of(&self, resource: &str) -> Result<String> {
        if let Some(known) = self.urls.lock().get(resource) {
            return Ok(known.clone());
        }
        let parsed = Resource::parse(resource)?;
        let url = self.find(parsed.name).await?.ok_or_else(Error::fenced)?;
        let attributes = self.attributes(&url).await?;
        self.bind(&parsed, &url, attributes.get("QueueArn")).await.map(|()| url)
    }

    /// Fails unless the queue with this ARN is the placement's own. The first ARN that is seen for
    /// a placement becomes its own.
    pub(crate) async fn bind(
        &self,
        resource: &Resource<'_>,
        url: &str,
        arn: Option<&String>,
    ) -> Result<()> {
        let found = match arn.map_or(Vec::new(), |arn| arn.split(':').collect())[..] {
            [_, _, _, region, account, _] => format!("account {account} in {region}"),
            _ => return Err(crate::error::lacks("GetQueueAttributes", "QueueArn")),
        };
        let (key_values, key) =
            (&self.host.key_values, format!("aws-origin/{}", resource.placement));
        let read = async || {
            Ok::<_, Error>(key_values.read(std::slice::from_ref(&key)).await?.pop().flatten())
        };
        let noted = match read().await? {
            None if key_values.swap(&key, None, &found).await? => None,
            None => read().await?,
            noted => noted,
        };
        if let Some(noted) = noted.filter(|noted| *noted != found) {
            return Err(Error::new(
                ErrorKind::Unusable,
                format!(
                    "the queue {} is in {noted}, and this backend now leads to {found}. Give each account and region a backend of its own",
                    resource.name
                ),
            ));
        }
        let mut urls = self.urls.lock();
        if urls.len() >= MOST_CACHED_URLS {
            urls.clear();
        }
        urls.insert(resource.to_string(), url.into());
        Ok(())
    }
}
