//! The three meanings of `SqsManagedSseEnabled`.

pub const MANAGED: &str = "SqsManagedSseEnabled";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ManagedSse {
    Off,
    /// The attribute was never set. Messages are sealed only if the operator has a key, since
    /// sealed messages are lost if the control store is.
    #[default]
    ByDefault,
    /// A client or a declaration asked for it, so messages are sealed in any case.
    Asked,
}

impl ManagedSse {
    /// The stored value. The default is stored as `true`, so an explicit request is told apart by
    /// capitals.
    pub fn stored(self) -> &'static str {
        match self {
            Self::Off => "false",
            Self::ByDefault => "true",
            Self::Asked => "TRUE",
        }
    }
}
