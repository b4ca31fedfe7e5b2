//! What a request about many queues reads only once.

use crate::consumers::Consumers;
use crate::family::Families;
use crate::origin::Origins;
use crate::rejection::Result;
use crate::state::Moves;

pub(crate) struct Estate<'a> {
    pub families: Families<'a>,
    pub consumers: Consumers<'a>,
    pub origins: Origins,
}

impl<'a> Estate<'a> {
    pub async fn new(moves: &'a Moves, to: &'a str) -> Result<Self> {
        Ok(Self {
            families: Families::new(moves, to).await?,
            consumers: Consumers::new(moves).await?,
            origins: Origins::default(),
        })
    }
}
