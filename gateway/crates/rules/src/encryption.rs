//! The three meanings of `SqsManagedSseEnabled`.

pub const MANAGED: &str = "SqsManagedSseEnabled";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ManagedSse {
    Off,
    /// Nobody has said. Messages are sealed only if the operator has a key, since a lost control
    /// store takes sealed messages with it.
    #[default]
    ByDefault,
    /// A client or a declaration asked for it, so messages are sealed in any case.
    Asked,
}

impl ManagedSse {
    /// Every queue that has the default is stored with `true`, so capitals mark the request.
    pub fn stored(self) -> &'static str {
        match self {
            Self::Off => "false",
            Self::ByDefault => "true",
            Self::Asked => "TRUE",
        }
    }
}
