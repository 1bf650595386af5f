//! Chooses expressions, and keeps track of which are the same for a whole group.

use super::generate::Builder;
use super::operations::{
    ARITHMETIC, FROM_UINTS, MIXED_ASSEMBLY, Operation, SCALAR_ASSEMBLY, TO_UINT, UPDATES, VECTOR_ASSEMBLY,
};
use super::syntax::{Expression, Statement, Type, Variable};

/// Whether a value may differ between the work-items of a group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Uniform,
    Divergent,
}

pub fn apply<const N: usize>(operation: &'static Operation, inputs: [Expression; N]) -> Expression {
    Expression::Apply(operation, inputs.into())
}

impl Builder<'_> {
    /// An expression that differs no more than `spread` allows.
    pub fn expression(&mut self, kind: Type, spread: Spread, depth: u32) -> Expression {
        if depth == 0 {
            return self.leaf(kind, spread);
        }
        if kind == Type::Uint && self.has_assembly && self.random.one_in(8) {
            return self.assembly(spread);
        }
        let operation = self.operation(ARITHMETIC.iter().chain(&FROM_UINTS), kind);
        let mut input = |(position, &kind)| {
            // Vector instructions should have scalar operands too, and constants.
            let is_free = position > 0 && kind == Type::Uint;
            if is_free && self.random.one_in(8) {
                let bound = self.random.pick(&[64, 1 << 16, 1 << 32]);
                return Expression::Constant(1 + self.random.below(bound - 1) as u32);
            }
            let spread = if position > 0 && self.ids.is_some() && self.random.one_in(3) {
                Spread::Uniform
            } else {
                spread
            };
            let depth = self.random.below(depth as usize) as u32;
            self.expression(kind, spread, depth)
        };
        Expression::Apply(operation, operation.inputs.iter().enumerate().map(&mut input).collect())
    }

    fn operation(
        &mut self,
        table: impl Iterator<Item = &'static Operation>,
        kind: Type,
    ) -> &'static Operation {
        self.random.pick(&table.filter(|operation| operation.result == kind).collect::<Vec<_>>())
    }

    fn leaf(&mut self, kind: Type, spread: Spread) -> Expression {
        let fits = |&&(variable, its): &&(Variable, Spread)| {
            its == spread && self.function.variables[variable.0] == kind
        };
        let candidates: Vec<_> =
            self.state.iter().chain(&self.fixed).filter(fits).map(|(variable, _)| *variable).collect();
        if candidates.is_empty() {
            let operation = self.operation(FROM_UINTS.iter(), kind);
            return apply(operation, [(); 2].map(|()| self.leaf(Type::Uint, spread)));
        }
        Expression::Variable(self.random.pick(&candidates))
    }

    /// llc keeps only some uniform values in SGPRs, and hands the others to an `s` operand in a VGPR. So a scalar
    /// instruction gets the kernel's arguments alone.
    fn assembly(&mut self, spread: Spread) -> Expression {
        let argument =
            |it: &mut Self| Expression::Variable(Variable(it.random.below(it.function.parameters)));
        if spread == Spread::Uniform {
            apply(&SCALAR_ASSEMBLY, [argument(self), argument(self)])
        } else if self.ids.is_some() && self.random.one_in(4) {
            apply(&MIXED_ASSEMBLY, [self.leaf(Type::Uint, Spread::Uniform), self.leaf(Type::Uint, spread)])
        } else {
            let operation = self.operation(VECTOR_ASSEMBLY.iter(), Type::Uint);
            Expression::Apply(
                operation,
                operation.inputs.iter().map(|&kind| self.leaf(kind, spread)).collect(),
            )
        }
    }

    /// Changes a variable. One that is uniform stays so only if all work-items change it.
    pub fn update(&mut self, control: Spread) -> Statement {
        let candidates: Vec<_> =
            self.state.iter().copied().filter(|&(_, spread)| spread >= control).collect();
        let (variable, spread) = self.random.pick(&candidates);
        let kind = self.function.variables[variable.0];
        let value = self.expression(kind, spread, 2);
        match self.random.one_in(8) {
            true => Statement::Assign(variable, value),
            false => self.work_in(variable, value),
        }
    }

    /// Works variables into one another, so that many must be in registers at once.
    pub fn sweep(&mut self, control: Spread, count: usize) -> Vec<Statement> {
        let candidates: Vec<_> =
            self.state.iter().copied().filter(|&(_, spread)| spread >= control).collect();
        let mut step = |_| {
            let (variable, spread) = self.random.pick(&candidates);
            let spread = if self.ids.is_some() && self.random.one_in(3) { Spread::Uniform } else { spread };
            let value = self.leaf(self.function.variables[variable.0], spread);
            (!matches!(value, Expression::Variable(same) if same == variable))
                .then(|| self.work_in(variable, value))
        };
        (0..count).filter_map(&mut step).collect()
    }

    pub fn work_in(&mut self, variable: Variable, value: Expression) -> Statement {
        let operation = self.operation(UPDATES.iter(), self.function.variables[variable.0]);
        Statement::Assign(variable, apply(operation, [Expression::Variable(variable), value]))
    }

    pub fn divergent_uint(&mut self) -> Variable {
        self.uint(Spread::Divergent)
    }

    /// A variable that may be changed. The first of each spread is a `uint`.
    pub fn uint(&mut self, spread: Spread) -> Variable {
        let fits = |&&(variable, its): &&(Variable, Spread)| {
            its == spread && self.function.variables[variable.0] == Type::Uint
        };
        self.random.pick(&self.state.iter().filter(fits).map(|(variable, _)| *variable).collect::<Vec<_>>())
    }

    /// Each variable's value as a `uint`.
    pub fn all_as_uints(&self) -> Vec<Expression> {
        let convert = |&(variable, _): &(Variable, Spread)| {
            let conversion =
                TO_UINT.iter().find(|operation| operation.inputs == [self.function.variables[variable.0]]);
            let value = Expression::Variable(variable);
            conversion.map_or(value.clone(), |operation| apply(operation, [value]))
        };
        self.state.iter().map(convert).collect()
    }
}
