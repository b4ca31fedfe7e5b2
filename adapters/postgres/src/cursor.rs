//! Where a claim begins its search, so that it does not step over what was claimed before.

use qferry_contract::Micros;

/// A transaction makes nothing due more than this before its own time. Cursors stay as far behind.
pub const LEEWAY: Micros = 5000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    /// No message without a group is due before this time.
    pub ungrouped: Micros,
    /// No group is ready before this time.
    pub grouped: Micros,
}

impl Cursor {
    pub const START: Self = Self { ungrouped: Micros::MIN, grouped: Micros::MIN };
}

#[derive(Clone, Copy)]
pub struct Search {
    pub from: Cursor,
    /// How far beyond now to look for the next message, if not without end.
    pub lookahead: Option<Micros>,
}

impl Search {
    pub const EVERYWHERE: Self = Self { from: Cursor::START, lookahead: None };
}
