//! Putting queues into waves.

/// The first wave is small, so that a mistake shows on a few queues.
const FIRST_WAVE: usize = 10;
const LATER_WAVES: usize = 100;

pub(super) struct Member {
    pub is_fifo: bool,
    /// The positions of the members that move with this one.
    pub family: Vec<usize>,
}

/// The wave of each member, counted from 1.
///
/// A queue's family is in its wave or an earlier one. FIFO queues come last and together, since a
/// wave that has one may wait for minutes.
pub(super) fn waves(members: &[Member]) -> Vec<u32> {
    let mut in_order: Vec<_> = members.iter().enumerate().collect();
    in_order.sort_by_key(|(_, member)| member.is_fifo);
    let (mut waves, mut wave, mut size, mut is_fifo) = (vec![0; members.len()], 1, 0, false);
    for (position, member) in in_order {
        let mut new = member.family.clone();
        new.push(position);
        new.retain(|it| waves.get(*it) == Some(&0));
        if new.is_empty() {
            continue;
        }
        let room = if wave == 1 { FIRST_WAVE } else { LATER_WAVES };
        if size > 0 && (size + new.len() > room || member.is_fifo != is_fifo) {
            (wave, size) = (wave + 1, 0);
        }
        (size, is_fifo) = (size + new.len(), member.is_fifo);
        new.into_iter().for_each(|it| waves.get_mut(it).into_iter().for_each(|slot| *slot = wave));
    }
    waves
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_wave_goes_first_fifo_goes_last_and_a_family_is_never_late() {
        let member = |is_fifo, family: &[usize]| Member { is_fifo, family: family.into() };
        let mut members = vec![member(true, &[])];
        members.extend((0..9).map(|_| member(false, &[])));
        members.push(member(false, &[119]));
        members.extend((0..109).map(|_| member(false, &[])));
        let waves = waves(&members);
        let size = |wave| waves.iter().filter(|it| **it == wave).count();
        assert_eq!([1, 2, 3, 4].map(size), [9, 100, 10, 1]);
        assert_eq!([waves[0], waves[10], waves[119]], [4, 2, 2]);
    }
}
