//! A month's bill for many queues, in which each free allowance and each fixed charge counts once.

use super::Workload;
use super::bounds::hundredths;
use super::cost::{ALWAYS_LEFT_OUT, idle_units, units};
use crate::card::Card;
use crate::kind::BackendKind;
use crate::plan::{Charge, Plan};
use std::collections::{BTreeMap, BTreeSet};

/// Where a queue is, and how that is paid for.
#[derive(Clone, Copy)]
pub struct Billed<'a> {
    pub backend: &'a str,
    pub card: &'a Card,
    pub plan: &'a Plan,
}

#[derive(Clone, Default)]
pub struct Bill {
    /// The units of each charge, by the kind of backend, the item and the plan.
    lines: BTreeMap<(BackendKind, String, String), (Charge, f64)>,
    /// The backends and items whose fixed part has been counted.
    counted: BTreeSet<(String, String)>,
    left_out: BTreeSet<String>,
}

impl Bill {
    /// Adds a queue's traffic, and with `is_polled`, the gateway's polling of it. What the workload
    /// leaves open is priced at its least. Returns what the queue costs beyond all allowances.
    pub fn add(&mut self, at: Billed, workload: Option<&Workload>, is_polled: bool) -> f64 {
        let Billed { backend, card, plan } = at;
        if plan.needs_database {
            self.left_out.insert(format!("The database server of {backend}."));
        }
        self.left_out.extend(plan.leaves_out.iter().map(|what| format!("{}: {what}", plan.name)));
        let mut usd = 0.0;
        for charge in &plan.charges {
            let traffic = workload.map_or(0.0, |it| units(it, card, &charge.usage).low);
            let own = traffic + if is_polled { idle_units(&charge.usage) } else { 0.0 };
            let is_first = self.counted.insert((backend.into(), charge.item.clone()));
            let key = (card.backend, charge.item.clone(), plan.name.clone());
            let (_, sum) = self.lines.entry(key).or_insert_with(|| (charge.clone(), 0.0));
            *sum += own + if is_first { charge.usage.per_month } else { 0.0 };
            usd += charge.usd_for(charge.allowance() + own);
        }
        hundredths(usd)
    }

    pub fn usd(&self) -> f64 {
        let mut used = BTreeMap::<_, f64>::new();
        let priced = self.lines.iter().map(|((kind, item, _), (charge, units))| {
            // Plans of one vendor share an item's allowance, as SQS's standard and FIFO queues do.
            let earlier = used.entry((kind, item)).or_default();
            let spent = earlier.min(charge.allowance());
            *earlier += units;
            charge.usd_for(spent + units)
        });
        hundredths(priced.fold(0.0, |sum, usd| sum + usd))
    }

    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        ALWAYS_LEFT_OUT.into_iter().chain(self.left_out.iter().map(String::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Library;

    /// The bill for twenty queues on each profile, each with 300,000 small messages a month.
    fn forty(profiles: [&str; 2], is_polled: bool) -> f64 {
        let (library, mut bill) = (Library::built_in(), Bill::default());
        let workload = "type = 'classic'\nmessages_per_month = 300000\nmean_message_bytes = 100";
        let workload = toml::from_str(workload).unwrap();
        for card in profiles.map(|name| library.find(name).unwrap()).repeat(20) {
            bill.add(
                Billed { backend: "b", card, plan: &card.plans[0] },
                Some(&workload),
                is_polled,
            );
        }
        bill.usd()
    }

    #[test]
    fn an_allowance_and_a_fixed_charge_count_once() {
        // 36 million requests, of which one million are free.
        assert_eq!(forty(["aws-classic"; 2], false), 14.0);
        // 17 million at 0.50, and 18 million at 0.40.
        assert_eq!(forty(["aws-classic", "aws-fifo"], false), 15.7);
        // Each queue's polls add 131,400 requests.
        assert_eq!(forty(["aws-classic"; 2], true), 16.1);
        // 9.81, and 23 million operations at 0.80.
        assert_eq!(forty(["servicebus-classic"; 2], false), 28.21);
    }
}
