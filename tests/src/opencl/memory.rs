//! Chooses loads, stores and atomics that cannot race.
//!
//! The output and LDS are made of rows, in each of which a work-item owns four words. It writes only its own,
//! and reads other work-items' words of LDS only between two barriers with no store to LDS between them. The
//! output has some rows to work in, then one for atomics, then the results.

use std::collections::BTreeSet;

use super::expressions::{Spread, apply};
use super::generate::{Builder, Context};
use super::operations::{ADD, AND, MULTIPLY, SHIFT_RIGHT, XOR};
use super::syntax::{Atomic, Expression, Memory, Place, Shape, Statement, Type, Variable};

pub const INPUT_WORDS: u32 = 8 << 10;
pub const SCRATCH_ROWS: u32 = 2;

/// A row of LDS has room for 128 work-items.
const LDS_ROW: u32 = 512;
/// Each has words of its own.
const ATOMICS: [Atomic; 3] = [Atomic::Add, Atomic::Xor, Atomic::Max];

fn masked(value: Expression, mask: u32) -> Expression {
    apply(&AND, [value, Expression::Constant(mask)])
}

fn times_four(value: Expression) -> Expression {
    apply(&MULTIPLY, [value, Expression::Constant(4)])
}

impl Builder<'_> {
    /// Fills the private array and some rows of LDS.
    pub fn start_memory(&mut self) -> Vec<Statement> {
        let mut statements = Vec::new();
        if self.has_plain_array {
            for offset in 0..self.function.array {
                let place = Place { memory: Memory::Private, index: Expression::Constant(0), offset };
                let value = self.expression(Type::Uint, Spread::Divergent, 0);
                statements.push(Statement::Store(place, Shape::Words(1), vec![value]));
            }
        } else if self.function.array > 0 {
            let counter = self.declare(Type::Uint);
            let place = Place {
                memory: Memory::Private,
                index: times_four(Expression::Variable(counter)),
                offset: 0,
            };
            let values =
                self.values(4).into_iter().map(|value| apply(&ADD, [value, Expression::Variable(counter)]));
            let store = Statement::Store(place, Shape::Words(4), values.collect());
            statements.push(Statement::Loop(
                counter,
                Expression::Constant(self.function.array / 4),
                vec![store],
            ));
        }
        let rows = self.program.lds_words / LDS_ROW;
        if self.ids.is_some() && rows > 0 {
            // Most lie high, where an offset needs all of its bits.
            let chosen = [0, rows / 2, rows / 2]
                .map(|least| least + self.random.below((rows - least) as usize) as u32);
            let chosen: BTreeSet<_> = chosen.into_iter().chain([rows - 1]).collect();
            self.lds_rows = chosen.into_iter().map(|row| row * LDS_ROW).collect();
            for offset in self.lds_rows.clone() {
                statements.push(Statement::Store(
                    self.own(Memory::Local, offset),
                    Shape::Words(4),
                    self.values(4),
                ));
            }
            statements.push(Statement::Barrier);
        }
        statements
    }

    /// Stores every variable and a part of each memory. Also returns the rows that this takes.
    pub fn store_results(&mut self) -> (Vec<Statement>, u32) {
        let mut places: Vec<_> = self.lds_rows.iter().map(|&row| (self.own(Memory::Local, row), 4)).collect();
        let (array, words) = (self.function.array, if self.has_plain_array { 1 } else { 4 });
        places.extend((array > 0).then(|| (self.anywhere(Memory::Private, array, words), words)));
        let mut statements = Vec::new();
        let mut values = self.all_as_uints();
        for (place, words) in places {
            let variables: Vec<_> = (0..words).map(|_| self.declare(Type::Uint)).collect();
            values.extend(
                variables.iter().copied().map(Expression::Variable).reduce(|a, b| apply(&ADD, [a, b])),
            );
            statements.push(Statement::Load(variables, place, Shape::Words(words)));
        }
        values.resize(values.len().next_multiple_of(4), Expression::Constant(0));
        for (row, values) in (SCRATCH_ROWS + 1..).zip(values.chunks(4)) {
            let place = self.own(Memory::Output, row * self.program.output_row());
            statements.push(Statement::Store(place, Shape::Words(4), values.to_vec()));
        }
        (statements, values.len() as u32 / 4)
    }

    pub fn load_new_variables(&mut self, spread: Spread) -> Statement {
        let words = self.random.pick(&[1, 2, 4, 4]);
        let place = self.input(spread, words);
        let variables: Vec<_> = (0..words).map(|_| self.declare(Type::Uint)).collect();
        self.state.extend(variables.iter().map(|&variable| (variable, spread)));
        Statement::Load(variables, place, Shape::Words(words))
    }

    /// A load or a store in any memory.
    pub fn access(&mut self, context: Context) -> Vec<Statement> {
        let choice = self.random.below(6);
        let (shape, words) =
            if choice < 2 && self.has_plain_array { (Shape::Words(1), 1) } else { self.shape() };
        let within = (self.random.below(4 / words) * words) as u32;
        let place = match choice {
            0 | 1 if self.function.array > 0 => self.anywhere(Memory::Private, self.function.array, words),
            2 | 3 if !self.lds_rows.is_empty() && context.shares_lds => return self.load_neighbour(),
            2 | 3 if !self.lds_rows.is_empty() => self.own_row(Memory::Local, within),
            2..=4 if self.ids.is_none() => self.anywhere(Memory::Borrowed, 4, words),
            4 => self.own_row(Memory::Output, within),
            _ => self.input(Spread::Divergent, words),
        };
        match place.memory == Memory::Input || self.random.one_in(2) {
            true => self.load(place, shape, words),
            false => vec![Statement::Store(place, shape, self.values(words))],
        }
    }

    /// Stores to the same words of several rows, which LLVM merges, and a wider load from one of those rows.
    pub fn local_run(&mut self, context: Context) -> Vec<Statement> {
        if context.shares_lds {
            return self.load_neighbour();
        }
        let words = self.random.pick(&[1, 1, 2]);
        let places: Vec<_> = (0..2 + self.random.below(2)).map(|_| self.own_row(Memory::Local, 0)).collect();
        let loaded = places[self.random.below(places.len())].clone();
        let mut statements: Vec<_> = places
            .into_iter()
            .map(|place| Statement::Store(place, Shape::Words(words), self.values(words)))
            .collect();
        statements.extend(self.load(loaded, Shape::Words(2 * words), 2 * words));
        statements
    }

    /// Reads the words of another work-item, which mostly is in another wave.
    pub fn load_neighbour(&mut self) -> Vec<Statement> {
        let (shape, words) = self.shape();
        let chosen = masked(self.expression(Type::Uint, Spread::Divergent, 0), 63);
        let first = Expression::Constant(self.random.pick(&[0, self.program.items() - 64]));
        let index = times_four(apply(&ADD, [chosen, first]));
        let offset = self.random.pick(&self.lds_rows);
        self.load(Place { memory: Memory::Local, index, offset }, shape, words)
    }

    /// All work-items read one word of LDS, which leaves a uniform value in a VGPR.
    pub fn broadcast(&mut self) -> [Statement; 2] {
        let index = masked(self.expression(Type::Uint, Spread::Uniform, 0), 255);
        let place = Place { memory: Memory::Local, index, offset: self.random.pick(&self.lds_rows) };
        let (loaded, variable) = (self.declare(Type::Uint), self.uint(Spread::Uniform));
        [
            Statement::Load(vec![loaded], place, Shape::Words(1)),
            self.work_in(variable, Expression::Variable(loaded)),
        ]
    }

    pub fn atomic(&mut self) -> Statement {
        let kind = self.random.below(ATOMICS.len());
        // With a uniform address, LLVM first reduces the wave's values in a loop over its lanes.
        let spread = if self.random.one_in(4) { Spread::Uniform } else { Spread::Divergent };
        let index = masked(self.expression(Type::Uint, spread, 0), 15);
        let offset = SCRATCH_ROWS * self.program.output_row() + 16 * kind as u32;
        let value = self.expression(Type::Uint, Spread::Divergent, 1);
        Statement::Atomic(ATOMICS[kind], Place { memory: Memory::Output, index, offset }, value)
    }

    /// Four words that a callee may read and write.
    pub fn lendable(&mut self, context: Context) -> Place {
        match self.random.below(3) {
            0 | 1 if self.function.array > 0 && !self.has_plain_array => {
                self.anywhere(Memory::Private, self.function.array, 4)
            }
            _ if self.ids.is_none() => self.anywhere(Memory::Borrowed, 4, 4),
            1 | 2 if !self.lds_rows.is_empty() && !context.shares_lds => self.own_row(Memory::Local, 0),
            _ => self.own_row(Memory::Output, 0),
        }
    }

    fn load(&mut self, place: Place, shape: Shape, words: usize) -> Vec<Statement> {
        let variables: Vec<Variable> = (0..words).map(|_| self.declare(Type::Uint)).collect();
        let mut statements = vec![Statement::Load(variables.clone(), place, shape)];
        for loaded in variables {
            let variable = self.divergent_uint();
            statements.push(self.work_in(variable, Expression::Variable(loaded)));
        }
        statements
    }

    fn values(&mut self, count: usize) -> Vec<Expression> {
        (0..count).map(|_| self.expression(Type::Uint, Spread::Divergent, (count == 1).into())).collect()
    }

    /// A shape, and the words that it touches.
    fn shape(&mut self) -> (Shape, usize) {
        if self.random.one_in(6) {
            let (bits, is_signed) = (self.random.pick(&[8, 16]), self.random.one_in(2));
            return (
                Shape::Narrow { bits, is_signed, part: self.random.below(32 / bits as usize) as u32 },
                1,
            );
        }
        let words = self.random.pick(&[1, 1, 2, 4]);
        (Shape::Words(words), words)
    }

    fn input(&mut self, spread: Spread, words: usize) -> Place {
        let half = INPUT_WORDS / 2;
        let index = match self.ids {
            Some([_, global]) if spread == Spread::Divergent && !self.random.one_in(4) => {
                times_four(Expression::Variable(global))
            }
            _ => masked(self.expression(Type::Uint, spread, 0), half - words as u32),
        };
        let offset = self.random.pick(&[64, 1024, half as usize]);
        Place { memory: Memory::Input, index, offset: (self.random.below(offset / words) * words) as u32 }
    }

    /// Any `words` aligned words of a memory of `size`.
    fn anywhere(&mut self, memory: Memory, size: u32, words: usize) -> Place {
        let spread =
            if self.ids.is_some() && self.random.one_in(3) { Spread::Uniform } else { Spread::Divergent };
        let value = self.expression(Type::Uint, spread, 0);
        let value = match self.random.below(4) {
            0 => Expression::Constant(self.random.below(size as usize) as u32),
            1 => apply(&SHIFT_RIGHT, [value, Expression::Constant(9)]),
            _ => apply(&XOR, [value, Expression::Constant(self.random.below(size as usize) as u32)]),
        };
        Place { memory, index: masked(value, size - words as u32), offset: 0 }
    }

    fn own_row(&mut self, memory: Memory, within: u32) -> Place {
        let row = match memory {
            Memory::Local => self.random.pick(&self.lds_rows),
            _ => self.random.below(SCRATCH_ROWS as usize) as u32 * self.program.output_row(),
        };
        self.own(memory, row + within)
    }

    fn own(&self, memory: Memory, offset: u32) -> Place {
        let [local, global] = self.ids.expect("only the kernel has rows");
        Place {
            memory,
            index: times_four(Expression::Variable(if memory == Memory::Local { local } else { global })),
            offset,
        }
    }
}
