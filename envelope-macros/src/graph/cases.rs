//! Lowers a declaration once for each case of a row, where a choice hides a constant.
//!
//! In `(upper - lower).ln()` a branch may set `upper` to 1, or a bound to infinity. Only within that
//! case can the rewrites see that this is `ln(1 - lower)`, or that a term has no derivative.

use super::{Graph, Id};
use crate::op::Op;

/// Each split may double the code, so their depth is capped.
const MOST_SPLITS: usize = 4;

impl Graph<'_> {
    pub fn by_cases(&mut self, lower: &impl Fn(&mut Self) -> Id) -> Id {
        // What was worked out for another case may rest on that case's assumptions.
        self.memo.clear();
        self.iterations = 0;
        let whole = lower(self);
        let nodes = self.reachable(&[whole], |_| true);
        let split = nodes.into_iter().find_map(|id| self.condition_worth_splitting(id));
        let Some(condition) =
            split.filter(|_| self.assumed.len() < MOST_SPLITS && self.failures.is_empty())
        else {
            return whole;
        };
        let [yes, no] = [true, false].map(|outcome| {
            self.assumed.push((condition, outcome));
            let case = self.by_cases(lower);
            self.assumed.pop();
            case
        });
        self.select(condition, yes, no)
    }

    fn condition_worth_splitting(&self, selection: Id) -> Option<Id> {
        let [condition, yes, no] = self.as_op(selection, Op::Select)?;
        let hides_constant = |arm| {
            self.constant(arm).is_some_and(|value| value.is_infinite() || self.varies(selection))
        };
        let is_open = self.row_conditions.contains(&condition)
            && self.assumed.iter().all(|(known, _)| *known != condition);
        (is_open && (hides_constant(yes) || hides_constant(no))).then_some(condition)
    }

    /// The outcome of one of the author's conditions in the current case, if that settles it.
    pub(super) fn outcome(&mut self, condition: Id) -> Option<bool> {
        if let Some([opposite]) = self.as_op(condition, Op::Not) {
            return self.outcome(opposite).map(|outcome| !outcome);
        }
        if !self.varies(condition)
            && self.inside(condition).is_none()
            && !self.row_conditions.contains(&condition)
        {
            self.row_conditions.push(condition);
        }
        self.assumed.iter().find(|(known, _)| *known == condition).map(|(_, outcome)| *outcome)
    }
}
