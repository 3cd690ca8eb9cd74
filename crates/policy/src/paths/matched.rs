//! Which lists match a path. That is enough to decide it, though not to say by which rule.

use std::ops::{BitOr, BitOrAssign};

use crate::lists::{Hits, List, RuleId, Slot};

/// A bit for each list that has a matching rule, and one for a match that only the cursor can follow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Matched(u8);

impl Matched {
    /// How many there are that are not [`Self::UNSURE`].
    pub(super) const SURE: usize = 1 << List::COUNT;
    /// An exception, or a pattern that goes on after a wildcard.
    pub(super) const UNSURE: Self = Self(1 << List::COUNT);
    const EVERY_LIST: Self = Self(Self::UNSURE.0 - 1);

    #[inline(always)]
    pub(super) fn of_slots(slots: u16) -> Self {
        let lists = slots as u8 & Self::EVERY_LIST.0;
        Self(lists) | if slots == u16::from(lists) { Self::default() } else { Self::UNSURE }
    }

    /// The one with this [index](Self::index).
    pub(super) fn at(index: usize) -> Self {
        Self(index as u8)
    }

    /// Hits in the same lists.
    pub(super) fn to_hits(self) -> Hits {
        let (mut hits, mut slots) = (Hits::NONE, self.0.into());
        while let Some(slot) = Slot::take_first(&mut slots) {
            hits.record(slot, RuleId::MIN);
        }
        hits
    }

    /// Below [`Self::SURE`], unless it is unsure.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }

    /// With all that could no longer change the answer counted in, so that none of it is looked for.
    #[inline(always)]
    pub(super) fn saturated(self) -> Self {
        let ends_search = Self::UNSURE | Self::of_slots(List::Deny.rules().bit());
        if self.0 & ends_search.0 == 0 { self } else { self | Self::EVERY_LIST }
    }

    #[inline(always)]
    pub(super) fn adds_to(self, known: Self) -> bool {
        self.0 & !known.0 != 0
    }
}

impl BitOr for Matched {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Matched {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
