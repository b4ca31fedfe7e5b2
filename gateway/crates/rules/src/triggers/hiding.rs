//! For how long a trigger hides its messages, within what a queue's profile offers.

use qferry_profiles::Card;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hiding {
    /// The visibility timeout of a claim, and of each extension.
    pub seconds: u32,
    /// How long a batch may be gathered for. A profile's longest timeout can shorten it.
    pub window_seconds: u32,
    pub can_extend: bool,
}

impl Hiding {
    /// The time for getting from a claim to the call, and from the call's end to the delete.
    pub const MARGIN_SECONDS: u32 = 6;

    /// A claim covers the whole call where it can. Then a message stays hidden even while a function
    /// goes on with the call of a replica that has died.
    pub fn on(
        card: &Card,
        queue_seconds: u32,
        call_seconds: u32,
        window_seconds: u32,
    ) -> Result<Self, String> {
        let (offered, work) = (&card.visibility, call_seconds.saturating_add(window_seconds));
        let wanted = queue_seconds
            .max(work.saturating_add(Self::MARGIN_SECONDS))
            .max(offered.min_seconds)
            .min(offered.max_seconds);
        let seconds = if offered.per_receive { wanted } else { queue_seconds };
        if !offered.changes && queue_seconds < work {
            return Err(format!(
                "profile {} cannot extend a visibility timeout, so the queue's must cover the function's timeout and the batch window. \
                 It is {queue_seconds} s, and they take {work} s",
                card.name
            ));
        }
        let window_seconds = window_seconds.min(seconds.saturating_sub(Self::MARGIN_SECONDS));
        Ok(Self { seconds, window_seconds, can_extend: offered.changes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_profiles::Library;

    #[test]
    fn a_claim_covers_the_call_as_far_as_the_profile_allows() {
        let library = Library::built_in();
        let on = |profile, queue, call, window| {
            Hiding::on(library.get(profile).unwrap(), queue, call, window)
                .map(|it| (it.seconds, it.window_seconds))
        };
        assert_eq!(on("sqlite-classic", 1, 30, 5), Ok((41, 5)));
        assert_eq!(on("sqlite-classic", 180, 30, 5), Ok((180, 5)));
        assert_eq!(on("servicebus-classic", 30, 900, 300), Ok((300, 294)));
        assert_eq!(on("queue-storage-classic", 35, 30, 5), Ok((41, 5)));
        assert!(on("queue-storage-classic", 34, 30, 5).unwrap_err().contains("cannot extend"));
    }
}
