//! The backends that the model and the rules are run on.

use crate::launchers::{self, Launcher, TimeSource};
use crate::rig::{Rig, new_clock};
use qferry_memory::{MemoryTable, Switches};
use qferry_profiles::{Card, QueueType};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Subject {
    Registered(Launcher),
    /// The simulator's backend, with every switch on. It is no kind that a gateway can be given.
    Memory,
    /// The rules of Firestore and Spanner, on a table in memory.
    MemoryTable,
}

impl Subject {
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds = qferry::config::Backend::BUILT.iter();
        kinds
            .map(|kind| Self::Registered(*launchers::of_kind(*kind)))
            .chain([Self::Memory, Self::MemoryTable])
    }

    pub fn cards(self) -> Vec<Card> {
        let in_memory = |of| Switches::all().card(&format!("memory-{of}"), of).unwrap();
        match self {
            Self::Registered(launcher) => launcher.cards(),
            Self::Memory => [QueueType::Classic, QueueType::Fifo].map(in_memory).into(),
            Self::MemoryTable => {
                let renamed =
                    |it: Card| Card { name: format!("memory-table-{}", it.queue_type), ..it };
                launchers::spanner::LAUNCHER.cards().into_iter().map(renamed).collect()
            }
        }
    }

    pub async fn open(self, card: &Card) -> Rig {
        match self {
            Self::Registered(launcher) => Rig::launch(launcher, card).await,
            Self::Memory => Rig::memory(),
            Self::MemoryTable => Rig::on_table(Arc::new(MemoryTable::default()), new_clock()).await,
        }
    }

    pub fn has_manual_clock(self) -> bool {
        !matches!(self, Self::Registered(launcher) if launcher.clock == TimeSource::Service)
    }

    pub fn scripts(self) -> usize {
        match self {
            Self::Registered(launcher) => launcher.scripts,
            Self::Memory => 16,
            Self::MemoryTable => 8,
        }
    }

    pub fn skips(self, test: &str) -> bool {
        matches!(self, Self::Registered(launcher) if launcher.skips(test))
    }

    pub fn breaks(self, rule: &str) -> bool {
        matches!(self, Self::Registered(launcher) if launcher.broken_rules.contains(&rule))
    }
}
