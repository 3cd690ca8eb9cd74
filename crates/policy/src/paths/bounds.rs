//! Bounds on the decisions for everything beneath a folder, found without walking it.

use super::{PathRules, normalise, segments};
use crate::lists::{Hits, List, RuleId, Slot};
use crate::{Access, Decision};

const GRANTS: [Slot; 2] = [List::Grant.rules(), List::WriteGrant.rules()];
const ESCALATIONS: [Slot; 2] = [List::Escalate.rules(), List::EscalateWrite.rules()];
const REFUSALS: [Slot; 4] =
    [List::Grant.exceptions(), List::WriteGrant.exceptions(), List::Deny.rules(), List::DenyWrite.rules()];

/// What holds for all beneath a folder, and the slots that may match some of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outlook {
    pub(super) sure: Hits,
    pub(super) maybe: u16,
}

impl Outlook {
    /// The outlook if those of `slots` that may match, do.
    fn supposing(mut self, slots: &[Slot]) -> Self {
        slots
            .iter()
            .filter(|slot| self.maybe & slot.bit() != 0)
            .for_each(|&slot| self.sure.record(slot, RuleId::MIN));
        self
    }
}

impl PathRules {
    /// The most permissive and the strictest decision that an absolute `folder`, or a path beneath it, might get.
    /// Unless `past_landmarks`, what lies at or beneath a deeper landmark is left out.
    pub(crate) fn range(&self, access: Access, folder: &[u8], past_landmarks: bool) -> (Decision, Decision) {
        let decide = |outlook: Outlook| self.outcome(access, &outlook.sure).decision;
        // Outside the root, any-depth rules count only where something is granted.
        let [without_any_depth, with_any_depth] = [false, true]
            .map(|any_depth| self.walk(b"/", folder, any_depth).0.outlook(&self.index, past_landmarks));
        let may_be_granted =
            self.read_grant(&without_any_depth.supposing(&GRANTS).sure).decision != Decision::Deny;
        let outlooks = [without_any_depth, with_any_depth].into_iter().take(1 + usize::from(may_be_granted));

        // An escalate rule is stricter than a grant but more permissive than none, so it is tried both ways.
        let hopes = outlooks.clone().map(|outlook| outlook.supposing(&GRANTS));
        let best = hopes
            .flat_map(|hope| [hope, hope.supposing(&ESCALATIONS)])
            .map(decide)
            .min()
            .unwrap_or(Decision::Allow);
        let fears =
            outlooks.flat_map(|outlook| [outlook.supposing(&REFUSALS), outlook.supposing(&ESCALATIONS)]);
        let worst = fears.map(decide).max().unwrap_or(Decision::Deny);

        let mut root = segments(self.root());
        let is_above_root =
            normalise(b"/", folder).iter().all(|name| root.next() == Some(name)) && root.next().is_some();
        if past_landmarks && is_above_root {
            let at_root = self.range(access, self.root(), true);
            return (best.min(at_root.0), worst.max(at_root.1));
        }
        (best, worst)
    }
}
