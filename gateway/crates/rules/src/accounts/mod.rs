//! The accounts and regions that a gateway serves, and how a queue or a topic is named among them.

mod account;
mod full_name;
mod pattern;
mod settings;

pub use account::Account;
pub use full_name::FullName;
pub use pattern::Pattern;
pub use settings::AccountSettings;

use crate::error::{Result, invalid};
use crate::names::{Arn, can_be_alias};
use std::sync::Arc;

/// Every pair of an account and a region that is served.
#[derive(Clone, Debug)]
pub struct Accounts {
    home: Arc<Account>,
    /// The others, in the order of the configuration.
    further: Arc<[Arc<Account>]>,
}

impl Accounts {
    /// With none `declared` there is one namespace, and no region is ever compared.
    pub fn new(
        home_id: &str,
        aliases: &[String],
        home_region: &str,
        declared: &[AccountSettings],
    ) -> Self {
        let home_ids = std::iter::once(home_id.into()).chain(aliases.iter().cloned()).collect();
        let home = Account::home(home_ids, home_region, declared.is_empty());
        let mut further = Vec::new();
        for AccountSettings { id, regions } in declared {
            for region in regions.as_deref().unwrap_or(std::slice::from_ref(&home.region)) {
                if !(home.is_known_as(id) && *region == home.region) {
                    further.push(Arc::new(home.other(id, region)));
                }
            }
        }
        Self { home: home.into(), further: further.into() }
    }

    pub fn home(&self) -> &Arc<Account> {
        &self.home
    }

    /// Whether the configuration has `[[accounts]]`.
    pub fn are_declared(&self) -> bool {
        !self.home.is_only()
    }

    /// The home comes first.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Account>> {
        std::iter::once(&self.home).chain(&*self.further)
    }

    /// The account in `region`, or with no region, in its first. An error says what is not served.
    pub fn find(
        &self,
        id: &str,
        region: Option<&str>,
    ) -> std::result::Result<&Arc<Account>, String> {
        let in_regions = || self.iter().filter(|account| account.is_known_as(id));
        if let Some(found) = in_regions().find(|it| region.is_none_or(|region| it.is_in(region))) {
            return Ok(found);
        }
        let regions: Vec<_> = in_regions().map(|account| account.region.as_str()).collect();
        Err(match region.filter(|_| !regions.is_empty()) {
            Some(region) => {
                format!("account {id} is served in {}, and not in {region:?}", regions.join(", "))
            }
            None if self.are_declared() => {
                format!("account {id:?} is not served here. [[accounts]] can add it")
            }
            None => {
                let advice =
                    if can_be_alias(id) { ", and account_aliases can add that one" } else { "" };
                format!(
                    "there are none in account {id:?}. This gateway's account is {}{advice}",
                    self.home.id
                )
            }
        })
    }

    /// For the `account` and `region` keys of the configuration, which default to the home account
    /// and to the account's first region.
    pub fn configured(
        &self,
        id: Option<&str>,
        region: Option<&str>,
    ) -> std::result::Result<&Arc<Account>, String> {
        let found = self.find(id.unwrap_or(&self.home.id), region)?;
        match region.filter(|region| *region != found.region) {
            Some(region) => {
                Err(format!("the region {region:?} is not served here. [[accounts]] can add it"))
            }
            None => Ok(found),
        }
    }

    /// The account that a stored queue or topic is in, even if that is no longer served.
    pub fn of(&self, name: &FullName) -> Arc<Account> {
        let Some((id, region)) = name.account_and_region() else { return Arc::clone(&self.home) };
        let served = self.further.iter().find(|it| it.id == id && it.region == region);
        served.cloned().unwrap_or_else(|| self.home.other(id, region).into())
    }

    /// `None` unless `arn` is a queue's, in an account and a region that are served.
    pub fn queue_in_arn(&self, arn: &str) -> Option<FullName> {
        let Arn { region, account, name } = Arn::of("sqs", arn)?;
        self.find(account, Some(region)).ok()?.queue(name).ok()
    }

    /// A queue as an operator gives it: by its ARN, or by its name if it is at home.
    pub fn queue(&self, name_or_arn: &str) -> Result<FullName> {
        self.resolve("sqs", name_or_arn).and_then(|(account, name)| account.queue(name))
    }

    /// As [`Self::queue`], for a topic.
    pub fn topic(&self, name_or_arn: &str) -> Result<FullName> {
        self.resolve("sns", name_or_arn).and_then(|(account, name)| account.topic(name))
    }

    fn resolve<'a>(&self, service: &str, text: &'a str) -> Result<(&Account, &'a str)> {
        let Some(Arn { region, account, name }) = Arn::of(service, text) else {
            return Ok((&self.home, text));
        };
        let found =
            self.find(account, Some(region)).map_err(|why| invalid(format!("{text}: {why}.")))?;
        Ok((found, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: &str = "000000000000";
    const OTHER: &str = "111111111111";

    fn estate() -> Accounts {
        let declared = |id: &str, regions: &[&str]| AccountSettings {
            id: id.into(),
            regions: Some(regions.iter().map(|it| it.to_string()).collect()),
        };
        Accounts::new(
            HOME,
            &["queue".into()],
            "r1",
            &[declared(OTHER, &["r2", "r1"]), declared(HOME, &["r2"])],
        )
    }

    #[test]
    fn a_name_is_bare_at_home_and_an_arn_elsewhere() {
        let accounts = estate();
        let full = |text: &str| accounts.queue(text).map(|name| name.to_string()).ok();
        assert_eq!(full("q").as_deref(), Some("q"));
        assert_eq!(full("arn:aws-cn:sqs:r1:queue:q").as_deref(), Some("q"));
        assert_eq!(full("arn:aws:sqs:r2:queue:q"), Some(format!("arn:aws:sqs:r2:{HOME}:q")));
        assert_eq!(full(&format!("arn:aws:sqs:r3:{OTHER}:q")), None);
        assert_eq!(full("arn:aws:sqs:r1:222222222222:q"), None);
        assert_eq!(accounts.find(OTHER, None).unwrap().region, "r2");
        assert_eq!(accounts.find(HOME, None).unwrap().region, "r1");
    }

    #[test]
    fn no_name_leads_into_another_account() {
        let (accounts, theirs) = (estate(), format!("arn:aws:sqs:r1:{OTHER}:q"));
        assert!(accounts.home().queue(&theirs).is_err());
        assert!(accounts.home().topic(&theirs.replace("sqs", "sns")).is_err());
        assert!(accounts.queue_in_arn(&format!("arn:aws:sqs:r1:{HOME}:{theirs}")).is_none());
        assert!(accounts.queue("q").unwrap().sibling(&theirs).is_none());
        let sibling = accounts.queue(&theirs).unwrap().sibling("dead").unwrap();
        assert_eq!(sibling.as_str(), format!("arn:aws:sqs:r1:{OTHER}:dead"));
    }

    #[test]
    fn a_pattern_spans_the_estate_unless_it_is_an_arn_or_a_plain_name() {
        let (accounts, theirs) = (estate(), format!("arn:aws:sqs:r2:{OTHER}:orders"));
        let names = ["orders", &theirs].map(|name| accounts.queue(name).unwrap());
        let matched = |text: &str| {
            names.each_ref().map(|it| Pattern::new(text).matches(&accounts, "sqs", it))
        };
        assert_eq!(matched("ord*"), [true, true]);
        assert_eq!(matched("orders"), [true, false]);
        assert_eq!(matched(&theirs), [false, true]);
        assert_eq!(matched("arn:aws:sqs:r1:*:*"), [true, false]);
        assert_eq!(matched("a*"), [false, false]);
    }

    #[test]
    fn one_namespace_ignores_regions() {
        let accounts = Accounts::new(HOME, &[], "r1", &[]);
        assert_eq!(
            accounts.queue_in_arn(&format!("arn:aws:sqs:r9:{HOME}:q")).unwrap().as_str(),
            "q"
        );
        assert!(accounts.configured(None, Some("r9")).is_err());
    }
}
