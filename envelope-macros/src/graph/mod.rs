//! The expression graph that both back ends are printed from.
//!
//! Equal nodes are stored once, so a value and its derivatives share their work, and operands come
//! before their users. Rewrites happen as nodes are built.
//!
//! # What a rewrite may assume
//!
//! Wherever the declaration has a value in exact arithmetic, a rewrite must keep that value and its
//! derivatives. That includes rows and parameters that are 0 or negative, and results such as
//! `1 / (1 + 1/0)` that pass through an exact infinity. Each rewrite states what it needs beyond the
//! laws of real numbers. It is applied outright only if a [`Range`] proves that. Otherwise it stands in a
//! selection, beside the expression as written. All rewrites share three assumptions:
//!
//! - An expression that cancels against itself, as in `x - x` or `x / x`, or that is multiplied by a
//!   literal 0, may disappear even where it is undefined.
//! - Products of a few values that are free of eta neither overflow nor underflow.
//! - A free parameter is finite.
//! - The sign of a zero does not matter.

mod algebra;
mod call;
mod cancel;
mod cases;
pub mod constants;
mod difference;
mod differentiate;
mod factors;
mod finish;
mod fold;
mod log_scale;
mod logarithm;
pub mod loops;
mod lower;
mod parameter;
mod power;
pub mod quick;
pub mod range;
mod sum;
pub mod terms;
#[cfg(test)]
mod tests;

use crate::interpret;
use crate::library::{Library, ShardId};
use crate::op::Op;
use crate::syntax::Type;
use constants::ConstantNames;
use loops::KeptLoop;
use proc_macro2::Span;
use range::Range;
use std::collections::{BTreeSet, HashMap};

pub use lower::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// One of the row's predictors. Only a joint form has more than the first.
    Eta(usize),
    /// That predictor again, where it is known to lie in its domain.
    EtaInDomain(usize),
    /// The exponential that a quick form is given.
    Power,
    /// The pooled odds of the rows that a quick form has already seen.
    Odds,
    /// The counter of the kept loop with this number.
    Counter(usize),
    /// One of the values that such a loop carries from step to step.
    Carried(usize, usize),
    Observed(usize),
    Param(usize),
    /// A parameter of the shard being compiled.
    Argument {
        index: usize,
        is_flag: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a double.
    Number(u64),
    Flag(bool),
    Input(Input),
    Op(Op, Vec<Id>),
    Call(ShardId, Vec<Id>),
}

/// How often a node's value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Constant,
    Param,
    Row,
    Eta,
}

/// A node, with all that is known about it.
struct NodeRecord {
    node: Node,
    level: Level,
    range: Range,
    is_flag: bool,
    /// A bit for each of the graph's variables that it depends on.
    variables: u32,
    /// The kept loop within which it changes from step to step, if there is one.
    inside: Option<usize>,
    name: Option<LocalName>,
    site: CallSite,
}

/// The name of a variable that held a node.
#[derive(Clone)]
struct LocalName {
    text: String,
    is_built_in: bool,
}

/// The call in the declaration that a node stems from.
#[derive(Clone)]
pub struct CallSite {
    pub span: Span,
    pub name: std::rc::Rc<str>,
}

pub struct Graph<'a> {
    pub library: &'a Library,
    entries: Vec<NodeRecord>,
    ids: HashMap<Node, Id>,
    mode: Mode,
    /// The graph's one variable is this parameter. Otherwise its variables are the predictors.
    parameter: Option<usize>,
    /// The variable in which derivatives are being taken.
    variable: usize,
    /// Each free parameter's predictor and value.
    freed: Vec<(usize, Id)>,
    site: CallSite,
    depth: usize,
    iterations: usize,
    loops: Vec<KeptLoop>,
    /// Whether the body of a kept loop is being lowered.
    is_in_loop: bool,
    /// The differences whose logarithms are being worked out.
    open_differences: usize,
    memo: HashMap<(Property, Id), Option<Id>>,
    /// The conditions on the row that the author's code has branched on.
    row_conditions: Vec<Id>,
    /// The outcomes of some of them, in the case being lowered.
    assumed: Vec<(Id, bool)>,
    pub constants: ConstantNames,
    pub failures: Vec<syn::Error>,
}

/// How much may be changed while nodes are built.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Every rewrite applies.
    Rearranged,
    /// Inside a primitive every rounding is deliberate, so nothing is rearranged.
    Exact,
    /// Nothing is rearranged, the author's shards are inlined, and the built-in ones stay calls. These
    /// are the steps that the plain function takes.
    AsWritten,
}

/// What the graph works out at most once for each node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Property {
    Ln,
    /// The sum whose logarithm this is.
    Antilog,
    Complement,
    LogScale,
    Factors,
    Derivative(usize),
    Nearby(usize),
    Merged,
}

impl<'a> Graph<'a> {
    pub fn new(library: &'a Library, site: CallSite) -> Self {
        Graph {
            library,
            entries: Vec::new(),
            ids: HashMap::new(),
            mode: Mode::Rearranged,
            parameter: None,
            variable: 0,
            freed: Vec::new(),
            site,
            depth: 0,
            iterations: 0,
            loops: Vec::new(),
            is_in_loop: false,
            open_differences: 0,
            memo: HashMap::new(),
            row_conditions: Vec::new(),
            assumed: Vec::new(),
            constants: ConstantNames::default(),
            failures: Vec::new(),
        }
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.entries[id.0].node
    }

    pub fn level(&self, id: Id) -> Level {
        self.entries[id.0].level
    }

    pub fn varies(&self, id: Id) -> bool {
        self.level(id) == Level::Eta
    }

    pub fn is_flag(&self, id: Id) -> bool {
        self.entries[id.0].is_flag
    }

    /// The name of the argument or the `let` that held the node, if there was one.
    pub fn name(&self, id: Id) -> Option<&str> {
        self.entries[id.0].name.as_ref().map(|name| name.text.as_str())
    }

    /// A node keeps its first name, except that an author's name replaces one from a built-in shard.
    pub fn give_name(&mut self, id: Id, text: &str, is_built_in: bool) {
        let name = &mut self.entries[id.0].name;
        if name.as_ref().is_none_or(|old| old.is_built_in && !is_built_in) {
            *name = Some(LocalName { text: text.to_owned(), is_built_in });
        }
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        match self.node(id) {
            Node::Op(_, operands) | Node::Call(_, operands) => operands,
            _ => &[],
        }
    }

    pub fn constant(&self, id: Id) -> Option<f64> {
        match self.node(id) {
            Node::Number(bits) => Some(f64::from_bits(*bits)),
            Node::Flag(flag) => Some(f64::from(*flag)),
            _ => None,
        }
    }

    pub fn is(&self, id: Id, value: f64) -> bool {
        self.constant(id) == Some(value)
    }

    pub fn number(&mut self, value: f64) -> Id {
        self.intern(Node::Number(if value.is_nan() { f64::NAN } else { value }.to_bits()))
    }

    pub fn flag(&mut self, value: bool) -> Id {
        self.intern(Node::Flag(value))
    }

    pub fn input(&mut self, input: Input, range: Range) -> Id {
        let id = self.intern(Node::Input(input));
        self.entries[id.0].range = range;
        id
    }

    /// The nodes that `roots` need, operands first, looking no further than where `enter` holds.
    pub fn reachable(&self, roots: &[Id], enter: impl Fn(Id) -> bool) -> BTreeSet<Id> {
        let mut seen = BTreeSet::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if seen.insert(id) && enter(id) {
                pending.extend(self.operands(id));
            }
        }
        seen
    }

    /// The value of one node from those of its operands; NaN if that takes too long.
    pub fn apply(&self, id: Id, operands: &[f64]) -> f64 {
        match self.node(id) {
            Node::Op(op, _) => Some(op.apply(operands)),
            Node::Call(shard, _) => interpret::number(self.library, shard, operands),
            _ => self.constant(id),
        }
        .unwrap_or(f64::NAN)
    }

    /// Runs `build` with every operation kept as written.
    pub fn exactly<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        self.in_mode(Mode::Exact, build)
    }

    pub fn in_mode<T>(&mut self, mode: Mode, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.mode, mode);
        let result = build(self);
        self.mode = outer;
        result
    }

    fn rearranges(&self) -> bool {
        self.mode == Mode::Rearranged
    }

    /// Whether the node depends on the first predictor, which is the one that holds eta.
    pub fn reads_eta(&self, id: Id) -> bool {
        self.variables(id) & 1 == 1
    }

    fn variables(&self, id: Id) -> u32 {
        self.entries[id.0].variables
    }

    fn moves(&self, id: Id) -> bool {
        self.variables(id) >> self.variable & 1 == 1
    }

    fn range(&self, id: Id) -> Range {
        self.entries[id.0].range
    }

    fn as_op<const N: usize>(&self, id: Id, wanted: Op) -> Option<[Id; N]> {
        match self.node(id) {
            Node::Op(op, operands) if *op == wanted => operands.as_slice().try_into().ok(),
            _ => None,
        }
    }

    fn exponent_of(&self, id: Id) -> Option<Id> {
        self.argument_of(id, "exp")
    }

    fn argument_of(&self, id: Id, shard: &str) -> Option<Id> {
        match self.node(id) {
            Node::Call(called, arguments) if &**called == shard => arguments.first().copied(),
            _ => None,
        }
    }

    fn remember(
        &mut self,
        property: Property,
        id: Id,
        answer: impl FnOnce(&mut Self) -> Option<Id>,
    ) -> Option<Id> {
        if let Some(known) = self.memo.get(&(property, id)) {
            return *known;
        }
        // A value and its complement may refer to each other. This entry ends such a recursion.
        self.memo.insert((property, id), None);
        let found = answer(self);
        self.memo.insert((property, id), found);
        found
    }

    /// Records a mistake at the current site, and returns a stand-in for the value.
    fn fail(&mut self, problem: &str) -> Id {
        let message = format!("`{}` {problem}", self.site.name);
        if !self.failures.iter().any(|known| known.to_string() == message) {
            self.failures.push(syn::Error::new(self.site.span, message));
        }
        self.number(f64::NAN)
    }

    fn intern(&mut self, node: Node) -> Id {
        if let Some(id) = self.ids.get(&node) {
            return *id;
        }
        let (level, is_flag) = match &node {
            Node::Number(_) => (Level::Constant, false),
            Node::Flag(_) => (Level::Constant, true),
            Node::Input(Input::Param(_)) => (Level::Param, false),
            Node::Input(Input::Counter(number)) if self.loops[*number].has_tables() => {
                (Level::Param, false)
            }
            Node::Input(Input::Observed(_)) => (Level::Row, false),
            Node::Input(Input::Argument { is_flag, .. }) => (Level::Eta, *is_flag),
            Node::Input(_) => (Level::Eta, false),
            Node::Op(op, operands) => (self.highest_level(operands), op.gives_flag()),
            Node::Call(shard, arguments) => {
                let returns = self.library.get(shard).map(|shard| shard.routine.returns);
                (self.highest_level(arguments), returns == Some(Type::Flag))
            }
        };
        let variables = match (self.parameter, &node) {
            (_, Node::Op(_, operands) | Node::Call(_, operands)) => {
                operands.iter().fold(0, |all, &id| all | self.variables(id))
            }
            (_, Node::Input(Input::Counter(_))) => 0,
            (_, &Node::Input(Input::Carried(number, index))) => {
                self.loops[number].carried[index].variables
            }
            (Some(index), _) => u32::from(node == Node::Input(Input::Param(index))),
            (_, Node::Input(Input::Eta(index) | Input::EtaInDomain(index))) => 1 << index,
            _ => u32::from(level == Level::Eta),
        };
        let inside = match &node {
            Node::Input(Input::Counter(number) | Input::Carried(number, _)) => Some(*number),
            Node::Op(Op::Final, _) => None,
            Node::Op(_, operands) | Node::Call(_, operands) => {
                operands.iter().find_map(|&id| self.inside(id))
            }
            _ => None,
        };
        let id = Id(self.entries.len());
        let range = self.range_of(&node);
        let site = self.site.clone();
        self.ids.insert(node.clone(), id);
        self.entries.push(NodeRecord {
            node,
            level,
            range,
            is_flag,
            variables,
            inside,
            name: None,
            site,
        });
        id
    }

    /// The result is at least `Param`, since what could not be folded is computed when the model is built.
    fn highest_level(&self, operands: &[Id]) -> Level {
        operands.iter().map(|&id| self.level(id)).fold(Level::Param, Level::max)
    }
}
