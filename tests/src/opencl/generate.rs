//! Chooses a program's shape, its functions and their control flow.
//!
//! A function loads its variables, works on them in a nest of branches and loops, and then uses every one. So
//! all live from start to end, and their number sets the pressure.

use super::expressions::{Spread, apply};
use super::memory::SCRATCH_ROWS;
use super::operations::{ADD, AND, MULTIPLY};
use super::syntax::{Expression, Function, Program, Shuffle, Statement, Type, Variable};
use crate::generate::Random;

/// Sizes that fill one wave of 64 and half of another, or two.
const GROUP_SIZES: [[u32; 3]; 6] = [[96, 1, 1], [96, 1, 1], [128, 1, 1], [32, 3, 1], [16, 2, 3], [64, 2, 1]];
const GRIDS: [[u32; 3]; 5] = [[2, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2], [2, 2, 1]];
const TYPES: [Type; 10] = {
    use Type::*;
    [Uint, Uint, Uint, Uint, Uint, Ulong, Float, Float, Double, Bool]
};

/// The state of one function's generation.
pub struct Builder<'a> {
    pub random: &'a mut Random,
    pub program: &'a Program,
    pub function: Function,
    /// The variables that have values and may be changed.
    pub state: Vec<(Variable, Spread)>,
    /// Those that may only be read.
    pub fixed: Vec<(Variable, Spread)>,
    /// In the kernel, the work-item's number in its group and in the launch.
    pub ids: Option<[Variable; 2]>,
    /// Where the rows of LDS start that are in use.
    pub lds_rows: Vec<u32>,
    pub has_assembly: bool,
    /// Whether the private array is only accessed word by word, so that LLVM may keep it in registers.
    pub has_plain_array: bool,
}

/// Where a statement stands.
#[derive(Clone, Copy)]
pub struct Context {
    pub depth: u32,
    pub loops: u32,
    /// Whether all work-items of the group come here together.
    pub control: Spread,
    /// What the condition of a `break` may be.
    pub exits: Option<Spread>,
    /// Whether other work-items may be reading this one's LDS.
    pub shares_lds: bool,
}

impl Program {
    /// The program of a seed.
    pub fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let callees = random.pick(&[0, 0, 0, 1, 2]);
        let mut program = Self {
            seed,
            groups: random.pick(&GRIDS),
            group_size: random.pick(&GROUP_SIZES),
            arguments: (0..2 + random.below(6)).map(|_| random.below(1 << 32) as u32).collect(),
            requires_size: random.one_in(2),
            // A call takes registers up to `v31` and `s33`.
            vgpr_limit: random
                .pick(&[None, None, Some(24), Some(32), Some(48), Some(64)])
                .map(|limit| limit + 16 * callees.min(1)),
            sgpr_limit: random.pick(&[None, Some(40), Some(48)]).map(|limit| limit + 16 * callees.min(1)),
            lds_words: random.pick(&[0, 0, 2 << 10, 2 << 10, 12 << 10, 16 << 10]),
            output_rows: 0,
            functions: Vec::new(),
        };
        for _ in 0..callees {
            let callee = Builder::new(&mut random, &program).callee();
            program.functions.push(callee);
        }
        let (kernel, result_rows) = Builder::new(&mut random, &program).kernel();
        program.functions.push(kernel);
        program.output_rows = SCRATCH_ROWS + 1 + result_rows;
        program
    }
}

impl<'a> Builder<'a> {
    fn new(random: &'a mut Random, program: &'a Program) -> Self {
        let function = Function { array: random.pick(&[0, 8, 16, 16, 32]), ..Function::default() };
        let (has_assembly, has_plain_array) = (random.one_in(2), random.one_in(2));
        let [state, fixed] = Default::default();
        Self {
            random,
            program,
            function,
            state,
            fixed,
            ids: None,
            lds_rows: Vec::new(),
            has_assembly,
            has_plain_array,
        }
    }

    fn callee(mut self) -> Function {
        self.function.is_static = !self.random.one_in(3);
        // More than 32 dwords of arguments go on the stack.
        self.function.parameters = self.random.pick(&[1, 2, 3, 3, 5, 5, 8, 30]);
        self.state =
            (0..self.function.parameters).map(|_| (self.declare(Type::Uint), Spread::Divergent)).collect();
        let (variables, statements) = (self.random.pick(&[2, 4, 8, 12]), 3 + self.random.below(8));
        let mut body = self.start_variables(variables, Spread::Divergent);
        body.extend(self.start_memory());
        let context =
            Context { depth: 1, loops: 1, control: Spread::Divergent, exits: None, shares_lds: false };
        body.extend(self.block(statements, context));
        // From `v40` on, half of the VGPRs belong to the caller.
        if self.has_assembly || self.random.one_in(2) {
            body.extend((0..3).map(|_| self.clobber()));
        }
        let mix = |sum, next| apply(&ADD, [apply(&MULTIPLY, [sum, Expression::Constant(33)]), next]);
        Function { body, result: self.all_as_uints().into_iter().reduce(mix), ..self.function }
    }

    /// The kernel, and how many rows its results take.
    fn kernel(mut self) -> (Function, u32) {
        self.function.parameters = self.program.arguments.len();
        self.fixed =
            (0..self.function.parameters).map(|_| (self.declare(Type::Uint), Spread::Uniform)).collect();
        let mut body = self.start_ids();
        let (uniform, divergent) =
            (self.random.pick(&[2, 4, 8, 24, 48]), self.random.pick(&[8, 16, 32, 48, 72]));
        body.extend(self.start_variables(uniform, Spread::Uniform));
        body.extend(self.start_variables(divergent, Spread::Divergent));
        body.extend(self.start_memory());
        let context =
            Context { depth: 0, loops: 0, control: Spread::Uniform, exits: None, shares_lds: false };
        for callee in 0..self.program.functions.len() {
            body.extend(self.block(4, context));
            body.push(self.call(callee, context));
        }
        let statements = 16 + self.random.below(40);
        body.extend(self.block(statements, context));
        body.extend(
            self.repeat(1, Spread::Uniform, context, |it, inner| it.sweep(inner.control, it.state.len() / 2)),
        );
        let (ending, rows) = self.store_results();
        body.extend(ending);
        (Function { body, ..self.function }, rows)
    }

    fn start_ids(&mut self) -> Vec<Statement> {
        let program = self.program;
        let size = |axis| match program.requires_size {
            true => Expression::Constant(program.group_size[axis]),
            false => Expression::GroupSize(axis),
        };
        let flatten = |sizes: [u32; 3], id: fn(usize) -> Expression, size: &dyn Fn(usize) -> Expression| {
            let axes = (0..3).rev().filter(|&axis| sizes[axis] > 1);
            axes.fold(Expression::Constant(0), |sum, axis| {
                apply(&ADD, [apply(&MULTIPLY, [sum, size(axis)]), id(axis)])
            })
        };
        let group =
            flatten(program.groups, Expression::GroupId, &|axis| Expression::Constant(program.groups[axis]));
        let [local, global] = [(); 2].map(|()| self.declare(Type::Uint));
        self.ids = Some([local, global]);
        self.fixed.extend([(local, Spread::Divergent), (global, Spread::Divergent)]);
        let first = apply(&MULTIPLY, [group, Expression::Constant(program.items())]);
        vec![
            Statement::Assign(local, flatten(program.group_size, Expression::ItemId, &size)),
            Statement::Assign(global, apply(&ADD, [first, Expression::Variable(local)])),
        ]
    }

    /// Gives `count` new variables their first values: loaded, or computed from what there is.
    fn start_variables(&mut self, count: usize, spread: Spread) -> Vec<Statement> {
        let (mut statements, end) = (Vec::new(), self.state.len() + count);
        let mut is_first = true;
        while self.state.len() < end {
            if std::mem::take(&mut is_first) || self.random.one_in(3) {
                statements.push(self.load_new_variables(spread));
            } else {
                let kind = self.random.pick(&TYPES);
                let (value, variable) = (self.expression(kind, spread, 1), self.declare(kind));
                statements.push(Statement::Assign(variable, value));
                self.state.push((variable, spread));
            }
        }
        statements
    }

    pub fn declare(&mut self, kind: Type) -> Variable {
        self.function.variables.push(kind);
        Variable(self.function.variables.len() - 1)
    }

    /// About `size` statements, nested ones included.
    fn block(&mut self, mut size: usize, context: Context) -> Vec<Statement> {
        let mut statements = Vec::new();
        while size > 0 {
            let nests = size > 2 && context.depth < 3 && self.random.one_in(4);
            let taken = if nests { 2 + self.random.below(size.min(14) - 1) } else { 1 };
            statements.extend(if nests { self.nest(taken, context) } else { self.simple(context) });
            size -= taken;
        }
        statements
    }

    fn nest(&mut self, size: usize, context: Context) -> Vec<Statement> {
        let is_together = context.control == Spread::Uniform;
        let spread =
            if self.ids.is_some() && self.random.one_in(3) { Spread::Uniform } else { Spread::Divergent };
        let control = context.control.max(spread);
        match self.random.below(6) {
            0 | 1 if is_together && !context.shares_lds && !self.lds_rows.is_empty() => {
                let shared = Context { shares_lds: true, exits: None, ..context };
                let mut statements = vec![Statement::Barrier];
                statements.extend(self.load_neighbour().into_iter().chain(self.block(size - 1, shared)));
                statements.extend(
                    self.load_neighbour().into_iter().chain(self.broadcast()).chain([Statement::Barrier]),
                );
                statements
            }
            2 | 3 if context.loops < 2 => self.repeat(3, spread, context, |it, inner| it.block(size, inner)),
            _ => {
                let condition = self.expression(Type::Bool, spread, 2);
                // Only the whole group may leave a loop that could hold a barrier.
                let exits = context.exits.filter(|&exits| exits >= control);
                let inner = Context { depth: context.depth + 1, control, exits, ..context };
                let first = if self.random.one_in(3) { size } else { size.div_ceil(2) };
                vec![Statement::If(condition, self.block(first, inner), self.block(size - first, inner))]
            }
        }
    }

    /// A loop with up to `mask` trips, or one more if it is uniform.
    fn repeat(
        &mut self,
        mask: u32,
        spread: Spread,
        context: Context,
        body: impl FnOnce(&mut Self, Context) -> Vec<Statement>,
    ) -> Vec<Statement> {
        let control = context.control.max(spread);
        let trips = apply(&AND, [self.expression(Type::Uint, spread, 1), Expression::Constant(mask)]);
        let trips = apply(&ADD, [trips, Expression::Constant((spread == Spread::Uniform).into())]);
        let [bound, counter, carried] = [(); 3].map(|()| self.declare(Type::Uint));
        // The same in all lanes that are still in the loop, but not in those that have left it.
        let step = if self.ids.is_some() {
            self.expression(Type::Uint, Spread::Uniform, 1)
        } else {
            Expression::Constant(77)
        };
        let scaled = apply(&MULTIPLY, [Expression::Variable(carried), Expression::Constant(5)]);
        let mut statements = vec![Statement::Assign(carried, apply(&ADD, [scaled, step]))];
        self.fixed.push((counter, control));
        statements.extend(body(
            self,
            Context {
                depth: context.depth + 1,
                loops: context.loops + 1,
                control,
                exits: Some(control),
                ..context
            },
        ));
        self.fixed.pop();
        let variable = self.divergent_uint();
        vec![
            Statement::Assign(bound, trips),
            Statement::Assign(carried, Expression::Constant(1)),
            Statement::Loop(counter, Expression::Variable(bound), statements),
            self.work_in(variable, Expression::Variable(carried)),
        ]
    }

    fn simple(&mut self, context: Context) -> Vec<Statement> {
        let callees = self.program.functions.len();
        let chosen = match self.random.below(20) {
            0..=5 => self.access(context),
            6 if !self.lds_rows.is_empty() => self.local_run(context),
            7 if self.ids.is_some() => vec![self.atomic()],
            8 if callees > 0 && context.loops < 2 => {
                let callee = self.random.below(callees);
                vec![self.call(callee, context)]
            }
            9 if self.has_assembly && self.random.one_in(2) => vec![self.clobber()],
            10 if context.control == Spread::Uniform => vec![self.shuffle()],
            11 | 12 => {
                let condition = context.exits.map(|spread| self.expression(Type::Bool, spread, 2));
                condition.map(Statement::BreakIf).into_iter().collect()
            }
            13 => self.sweep(context.control, 10),
            _ => Vec::new(),
        };
        if chosen.is_empty() { vec![self.update(context.control)] } else { chosen }
    }

    fn call(&mut self, callee: usize, context: Context) -> Statement {
        let count = self.program.functions[callee].parameters;
        let arguments = (0..count).map(|_| self.expression(Type::Uint, Spread::Divergent, 0)).collect();
        Statement::Call { result: self.divergent_uint(), callee, lent: self.lendable(context), arguments }
    }

    /// The kernel's registers are below every limit, and a callee's are among those that it must save.
    fn clobber(&mut self) -> Statement {
        let (vgpr, sgpr) = if self.ids.is_some() { (4, 16) } else { (40, 36) };
        Statement::Clobber {
            vgpr: vgpr + self.random.below(8) as u32,
            sgpr: sgpr + self.random.below(4) as u32,
        }
    }

    fn shuffle(&mut self) -> Statement {
        let shuffle = match self.random.below(3) {
            0 => Shuffle::Xor(1 + self.random.below(31) as u32),
            1 => Shuffle::Quad(self.random.below(256) as u32),
            _ => Shuffle::RotateRight(1 + self.random.below(15) as u32),
        };
        Statement::Shuffle(self.divergent_uint(), shuffle, self.divergent_uint())
    }
}
