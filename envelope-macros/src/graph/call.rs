//! Decides, call by call, whether to see through a shard or keep it as a node.

use super::{Graph, Id, Mode, Node, Property, Value};
use crate::interpret;
use crate::library::{Shard, ShardId, is_authors};
use crate::op::Op;
use crate::syntax::shard::Stated;
use crate::syntax::{Expr, Type};

/// Higher whole powers go to `pow`, which rounds once.
const HIGHEST_EXPANDED_POWER: f64 = 64.0;

impl Graph<'_> {
    pub fn built_in(&mut self, name: &str, arguments: &[Id]) -> Id {
        let value = self.call(&name.into(), values(arguments));
        self.single(&value)
    }

    pub fn call(&mut self, id: &ShardId, arguments: Vec<Value>) -> Value {
        let Some(shard) = self.library.get(id) else { return Value::Nothing };
        if shard.is_constant {
            let routine = &shard.routine;
            let lower = |graph: &mut Self| Some(graph.lower(&shard, &routine.body, arguments));
            return self
                .define_constant(&routine.name, routine.built_in, lower)
                .unwrap_or(Value::Nothing);
        }
        let scalars: Option<Vec<Id>> = (arguments.iter())
            .map(|argument| if let Value::One(id) = argument { Some(*id) } else { None })
            .collect();
        let gives_many = matches!(shard.routine.returns, Type::Tuple(_) | Type::Table);
        match scalars {
            Some(scalars) if !gives_many => Value::One(self.scalar_call(id, &shard, &scalars)),
            _ => self.lower(&shard, &shard.routine.body, arguments),
        }
    }

    fn scalar_call(&mut self, id: &ShardId, shard: &Shard, arguments: &[Id]) -> Id {
        let constants: Option<Vec<f64>> = arguments.iter().map(|&id| self.constant(id)).collect();
        if let Some(value) = constants.and_then(|all| interpret::number(self.library, id, &all)) {
            let is_flag = shard.routine.returns == Type::Flag;
            return if is_flag { self.flag(value != 0.0) } else { self.number(value) };
        }
        // A whole power is a product for a base of any sign.
        if let ("f64_powf", &[base, power]) = (&**id, arguments)
            && let Some(n) = self.constant(power)
            && n == n.floor()
            && n.abs() <= HIGHEST_EXPANDED_POWER
        {
            return self.op(Op::Power(n as i32), &[base]);
        }
        let stated = &shard.stated;
        let seen_through = if !arguments.iter().any(|&argument| self.varies(argument)) {
            match (&**id, arguments) {
                ("depends_on_eta", _) => return self.flag(false),
                ("ln", &[x]) if self.rearranges() => {
                    if let Some(ln) = self.remember(Property::Ln, x, |graph| graph.ln_of_factors(x))
                    {
                        return ln;
                    }
                }
                _ => {}
            }
            None
        } else if self.mode == Mode::Exact {
            stated.inline.then_some(&shard.routine.body)
        } else if self.mode == Mode::AsWritten {
            (is_authors(id) && stated.derivatives.is_none()).then_some(&shard.routine.body)
        } else if let Some(better) = self.rewrite_call(id, arguments) {
            return better;
        } else if stated.derivatives.is_some() || stated.ln.is_some() || stated.complement.is_some()
        {
            None
        } else {
            Some(stated.formula.as_ref().unwrap_or(&shard.routine.body))
        };
        match seen_through {
            Some(expr) => self.instantiate(shard, expr, arguments),
            None => self.intern(Node::Call(id.clone(), arguments.to_vec())),
        }
    }

    pub fn instantiate(&mut self, shard: &Shard, expr: &Expr, arguments: &[Id]) -> Id {
        let value = self.lower(shard, expr, values(arguments));
        self.single(&value)
    }

    /// One of the expressions that a called shard states, at the call's arguments.
    pub(super) fn stated(
        &mut self,
        call: Id,
        pick: impl Fn(&Stated) -> Option<&Expr>,
    ) -> Option<Id> {
        let Node::Call(id, arguments) = self.node(call).clone() else { return None };
        let shard = self.library.get(&id)?;
        let expr = pick(&shard.stated)?;
        Some(self.at_site_of(call, |graph| graph.instantiate(&shard, expr, &arguments)))
    }

    /// Runs `build` so that its mistakes point at the call that `node` stems from.
    pub(super) fn at_site_of<T>(&mut self, node: Id, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.site, self.entries[node.0].site.clone());
        // The declaration's loops have been counted; what a shard states has its own allowance.
        let iterations = std::mem::take(&mut self.iterations);
        self.depth += 1;
        let result = build(self);
        self.depth -= 1;
        self.site = outer;
        self.iterations = iterations;
        result
    }
}

fn values(ids: &[Id]) -> Vec<Value> {
    ids.iter().copied().map(Value::One).collect()
}
