//! Keeps a long loop as a loop, derivatives included.
//!
//! The body is lowered once, with inputs for the counter and for the values that it carries, and so gets the same
//! rewrites as any other code. A derivative of a carried value is one more carried value. A sum or a product of
//! positive terms is carried as its logarithm, which keeps a series' tails.

use super::range::Range;
use super::{Graph, Id, Input, Mode, Node, Value};
use crate::op::Op;
use crate::syntax::{Expr, Kind, Loop};
use std::collections::BTreeSet;

/// A loop of no more steps than this is unrolled.
const LONGEST_UNROLLED: usize = 32;
/// Up to this many steps, what a step computes without eta is hoisted into a table. A loop that cannot be kept can
/// still be unrolled up to here.
pub const MOST_ITERATIONS: usize = 256;
/// A point at which a series never settles runs all its steps, and that must not look like a hang.
pub const MOST_STEPS: usize = 100_000;
/// A loop with a `break` is taken to cost no more steps than this.
const USUAL_STEPS: usize = 64;

pub struct KeptLoop {
    pub steps: usize,
    /// The counter's first value, and what each step adds to it.
    pub first: f64,
    pub stride: f64,
    pub(super) carried: Vec<CarriedValue>,
    may_stop: bool,
}

#[derive(PartialEq)]
pub(super) struct CarriedValue {
    /// The local that it stems from, and the variables in which that has been differentiated.
    slot: usize,
    derivative: Vec<usize>,
    pub variables: u32,
}

impl KeptLoop {
    pub fn has_tables(&self) -> bool {
        self.steps <= MOST_ITERATIONS
    }

    pub fn counter_at(&self, step: usize) -> f64 {
        self.first + self.stride * step as f64
    }

    pub fn usual_steps(&self) -> usize {
        if self.may_stop { self.steps.min(USUAL_STEPS) } else { self.steps }
    }
}

/// A carried value's input, its initial value and its next one.
pub type Recurrence = [Id; 3];

/// A local that a loop changes.
#[derive(Clone, Copy)]
struct Changed {
    slot: usize,
    initial: Id,
    variables: u32,
    is_logarithm: bool,
}

/// One lowering of a loop's body.
struct Attempt {
    stop: Id,
    inputs: Vec<Id>,
    /// Each changed local after a step, on its own scale.
    nexts: Vec<Id>,
}

type Step<'s, 'a> = &'s dyn Fn(&mut Graph<'a>, Vec<Value>) -> Option<(Vec<Value>, Id)>;

impl<'a> Graph<'a> {
    pub fn inside(&self, id: Id) -> Option<usize> {
        self.entries[id.0].inside
    }

    pub fn kept_loop(&self, number: usize) -> &KeptLoop {
        &self.loops[number]
    }

    /// For the result of a kept loop: that loop's number, the condition that ends it early, and its recurrences.
    pub fn as_final(&self, id: Id) -> Option<(usize, Id, &[Recurrence])> {
        let Node::Op(Op::Final, operands) = self.node(id) else { return None };
        Some((self.inside(operands[1])?, operands[0], operands[1..].as_chunks().0))
    }

    /// The locals after the loop, or `None` if it should be unrolled instead.
    pub(super) fn keep_loop(
        &mut self,
        each: &Loop,
        ends: [f64; 2],
        locals: &[Value],
        step: Step<'_, 'a>,
    ) -> Option<Vec<Value>> {
        let steps = (ends[1] - ends[0]).ceil() as usize;
        let reads_eta = |kind: &Kind| match kind {
            Kind::Local(slot) => match &locals[*slot] {
                Value::One(id) => self.varies(*id),
                Value::Many(ids) => ids.iter().any(|&id| self.varies(id)),
                Value::Nothing => false,
            },
            _ => false,
        };
        let needs_unrolling = |kind: &Kind| matches!(kind, Kind::Return(_) | Kind::Index(..));
        // Short of the limit, a loop without eta is unrolled, since all of it is then hoisted.
        if !(LONGEST_UNROLLED + 1..=MOST_STEPS).contains(&steps)
            || self.is_in_loop
            || self.mode == Mode::Exact
            || each.body.contains(&needs_unrolling)
            || (steps <= MOST_ITERATIONS && !each.body.contains(&reads_eta))
        {
            return None;
        }
        let failures = self.failures.len();
        let iterations = self.iterations;
        self.is_in_loop = true;
        let after =
            self.lower_loop(each, ends, locals, step).filter(|_| self.failures.len() == failures);
        self.is_in_loop = false;
        self.iterations = iterations;
        self.failures.truncate(failures);
        after
    }

    fn lower_loop(
        &mut self,
        each: &Loop,
        ends: [f64; 2],
        locals: &[Value],
        step: Step<'_, 'a>,
    ) -> Option<Vec<Value>> {
        let mut changed = Vec::new();
        for slot in assigned(&each.body) {
            match locals[slot] {
                Value::One(initial) if !self.is_flag(initial) => {
                    changed.push(Changed {
                        slot,
                        initial,
                        variables: self.variables(initial),
                        is_logarithm: false,
                    });
                }
                Value::Nothing => {}
                _ => return None,
            }
        }
        let first = self.attempt(each, ends, locals, &changed, step)?;
        self.spread_variables(&first, &mut changed);
        for own in &mut changed {
            let starts_well =
                self.log_scale_if(own.initial).is_some_and(|holds| self.is(holds, 1.0));
            own.is_logarithm = self.rearranges() && own.variables != 0 && starts_well;
        }
        // Each round gives up on the logarithms that are not proved, which may cost others their proofs.
        let attempt = loop {
            let attempt = self.attempt(each, ends, locals, &changed, step)?;
            let mut is_settled = true;
            for (own, &next) in
                changed.iter_mut().zip(&attempt.nexts).filter(|(own, _)| own.is_logarithm)
            {
                match self.log_scale_in_rows(next) {
                    Some(holds) if self.is(holds, 1.0) => continue,
                    // Unrolled code can test the signs row by row, and so keeps more of the tails.
                    Some(_) if self.loops.last().is_some_and(KeptLoop::has_tables) => return None,
                    _ => own.is_logarithm = false,
                }
                is_settled = false;
            }
            if is_settled {
                break attempt;
            }
        };
        let mut recurrences = Vec::new();
        for ((own, &input), &next) in changed.iter().zip(&attempt.inputs).zip(&attempt.nexts) {
            let [initial, next] =
                [own.initial, next].map(|x| if own.is_logarithm { self.ln(x) } else { x });
            recurrences.push([input, initial, next]);
        }
        let mut after = locals.to_vec();
        for (own, &input) in changed.iter().zip(&attempt.inputs) {
            let last = self.final_value(input, attempt.stop, &recurrences);
            after[own.slot] =
                Value::One(if own.is_logarithm { self.built_in("exp", &[last]) } else { last });
        }
        Some(after)
    }

    fn attempt(
        &mut self,
        each: &Loop,
        [start, end]: [f64; 2],
        locals: &[Value],
        changed: &[Changed],
        step: Step<'_, 'a>,
    ) -> Option<Attempt> {
        let number = self.loops.len();
        let (first, stride) = if each.reversed { (end - 1.0, -1.0) } else { (start, 1.0) };
        let carried = |own: &Changed| CarriedValue {
            slot: own.slot,
            derivative: Vec::new(),
            variables: own.variables,
        };
        let carried = changed.iter().map(carried).collect();
        self.loops.push(KeptLoop {
            steps: (end - start).ceil() as usize,
            first,
            stride,
            carried,
            may_stop: false,
        });
        let mut locals = locals.to_vec();
        locals[each.counter] =
            Value::One(self.input(Input::Counter(number), Range::between(start, end - 1.0)));
        let mut inputs = Vec::new();
        for (index, own) in changed.iter().enumerate() {
            let input = self.input(Input::Carried(number, index), Range::UNKNOWN);
            locals[own.slot] =
                Value::One(if own.is_logarithm { self.built_in("exp", &[input]) } else { input });
            inputs.push(input);
        }
        self.iterations = 0;
        let (after, stop) = step(self, locals)?;
        self.loops[number].may_stop = !self.is(stop, 0.0);
        let nexts = changed.iter().map(|own| self.single(&after[own.slot])).collect();
        Some(Attempt { stop, inputs, nexts })
    }

    /// Finds the variables that each local comes to depend on, through the others too.
    fn spread_variables(&self, attempt: &Attempt, changed: &mut [Changed]) {
        for _ in 0..changed.len() {
            for (index, &next) in attempt.nexts.iter().enumerate() {
                let read = self.reachable(&[next], |id| self.inside(id).is_some());
                let others =
                    changed.iter().zip(&attempt.inputs).filter(|(_, input)| read.contains(input));
                changed[index].variables |=
                    others.fold(self.variables(next), |all, (own, _)| all | own.variables);
            }
        }
    }

    /// What the loop leaves in one carried value. It lists only the recurrences that this and `stop` need.
    fn final_value(&mut self, input: Id, stop: Id, recurrences: &[Recurrence]) -> Id {
        let mut needed: Vec<Recurrence> = Vec::new();
        let mut read = BTreeSet::from([input]);
        let is_listed = |needed: &[Recurrence], input| needed.iter().any(|own| own[0] == input);
        while let Some(&next) =
            recurrences.iter().find(|own| read.contains(&own[0]) && !is_listed(&needed, own[0]))
        {
            needed.push(next);
            read.extend(self.reachable(&[next[2], stop], |id| self.inside(id).is_some()));
        }
        self.intern(Node::Op(Op::Final, [&[stop], needed.as_flattened()].concat()))
    }

    pub(super) fn carried_slope(&mut self, number: usize, index: usize) -> Id {
        let carried = &mut self.loops[number].carried;
        let mut derivative = [&carried[index].derivative[..], &[self.variable]].concat();
        derivative.sort_unstable();
        let slope = CarriedValue { derivative, ..carried[index] };
        let known = carried.iter().position(|other| *other == slope);
        let index = known.unwrap_or(carried.len());
        carried.extend(known.is_none().then_some(slope));
        self.input(Input::Carried(number, index), Range::UNKNOWN)
    }

    /// The derivative of a loop's result, from those of its operands.
    pub(super) fn final_slope(&mut self, operands: &[Id], slopes: &[Id]) -> Id {
        if self.is(slopes[1], 0.0) {
            return slopes[1];
        }
        let all = [&operands[1..], &slopes[1..]].concat();
        self.final_value(
            slopes[1],
            operands[0],
            &Vec::from_iter(all.as_chunks().0.iter().copied().filter(|own| !self.is(own[0], 0.0))),
        )
    }
}

fn assigned(expr: &Expr) -> BTreeSet<usize> {
    let own = if let Kind::Assign(slot, _) = expr.kind { Some(slot) } else { None };
    expr.children().into_iter().flat_map(assigned).chain(own).collect()
}
