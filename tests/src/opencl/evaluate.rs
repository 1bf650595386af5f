//! Runs a program on the host, a statement at a time for all work-items of a group.
//!
//! That is one of the orders that OpenCL allows. Each word of shared memory remembers who touched it since the
//! last barrier, so a program whose result could depend on the order is refused.

use super::syntax::{Atomic, Expression, Function, Memory, Place, Program, Shape, Shuffle, Statement, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Touch {
    None,
    /// By one work-item, which may have written it.
    Owned {
        item: usize,
        is_written: bool,
    },
    ReadByMany,
    Atomic,
}

#[derive(Clone, Copy)]
struct Cell {
    value: Option<u32>,
    touch: Touch,
}

const UNSET: Cell = Cell { value: None, touch: Touch::None };

/// All memories share one array of cells: the output, the input, LDS, and a stack of private arrays.
struct Machine<'a> {
    program: &'a Program,
    cells: Vec<Cell>,
    input: usize,
    local: usize,
    group: [u32; 3],
    /// The number in the launch of the group's first work-item.
    first_item: usize,
}

/// A call of a function by some work-items.
struct Frame<'a> {
    function: &'a Function,
    /// By work-item.
    variables: Vec<Vec<u64>>,
    borrowed: Vec<usize>,
    arrays: usize,
}

/// The output and the input after the launch.
pub fn run(program: &Program) -> [Vec<u32>; 2] {
    let [output, input] = program.initial_buffers();
    let cells = output.iter().chain(&input).map(|&word| Cell { value: Some(word), ..UNSET }).collect();
    let (local, items) = (output.len() + input.len(), program.items() as usize);
    let mut machine = Machine { program, cells, input: output.len(), local, group: [0; 3], first_item: 0 };
    for group in 0..program.groups.iter().product() {
        machine.group = [0, 1, 2].map(|axis| coordinate(group, program.groups, axis));
        machine.first_item = group as usize * items;
        machine.cells.truncate(local);
        machine.cells.resize(local + program.lds_words as usize, UNSET);
        let arguments = program.arguments.iter().map(|&value| value.into()).collect();
        let all: Vec<_> = (0..items).collect();
        machine.call(program.functions.len() - 1, &all, vec![arguments; items], Vec::new());
    }
    [0..output.len(), output.len()..local]
        .map(|range| machine.cells[range].iter().filter_map(|cell| cell.value).collect())
}

fn coordinate(index: u32, sizes: [u32; 3], axis: usize) -> u32 {
    index / sizes[..axis].iter().product::<u32>() % sizes[axis]
}

impl Machine<'_> {
    /// Returns each active work-item's result.
    fn call(
        &mut self,
        callee: usize,
        active: &[usize],
        mut variables: Vec<Vec<u64>>,
        borrowed: Vec<usize>,
    ) -> Vec<u64> {
        let (function, arrays) = (&self.program.functions[callee], self.cells.len());
        variables.iter_mut().for_each(|variables| variables.resize(function.variables.len(), 0));
        self.cells.resize(arrays + variables.len() * function.array as usize, UNSET);
        let mut frame = Frame { function, variables, borrowed, arrays };
        self.block(&mut frame, &function.body, &mut active.to_vec());
        self.cells.truncate(arrays);
        function
            .result
            .iter()
            .flat_map(|result| active.iter().map(|&item| self.value(&frame, result, item)))
            .collect()
    }

    /// Work-items that break out of a loop leave `active`.
    fn block(&mut self, frame: &mut Frame, statements: &[Statement], active: &mut Vec<usize>) {
        for statement in statements {
            if !active.is_empty() {
                self.statement(frame, statement, active);
            }
        }
    }

    fn statement(&mut self, frame: &mut Frame, statement: &Statement, active: &mut Vec<usize>) {
        let items = self.program.items() as usize;
        match statement {
            Statement::If(condition, then, otherwise) => {
                let (mut chosen, mut others) =
                    active.iter().partition(|&&item| self.value(frame, condition, item) != 0);
                self.block(frame, then, &mut chosen);
                self.block(frame, otherwise, &mut others);
                *active = [chosen, others].concat();
            }
            Statement::Loop(counter, bound, body) => {
                let mut running = active.clone();
                for trip in 0.. {
                    running.iter().for_each(|&item| frame.variables[item][counter.0] = trip);
                    running.retain(|&item| trip < self.value(frame, bound, item));
                    if running.is_empty() {
                        break;
                    }
                    self.block(frame, body, &mut running);
                }
            }
            Statement::BreakIf(condition) => active.retain(|&item| self.value(frame, condition, item) == 0),
            Statement::Barrier => {
                assert_eq!(active.len(), items, "a barrier in divergent code");
                self.cells[self.local..].iter_mut().for_each(|cell| cell.touch = Touch::None);
            }
            Statement::Shuffle(result, shuffle, source) => {
                assert_eq!(active.len(), items, "a shuffle in divergent code");
                let values: Vec<_> = frame.variables.iter().map(|variables| variables[source.0]).collect();
                for (item, variables) in (0u32..).zip(&mut frame.variables) {
                    let from = match *shuffle {
                        Shuffle::Xor(mask) => item ^ mask,
                        Shuffle::Quad(lanes) => item / 4 * 4 + lanes / 4u32.pow(item % 4) % 4,
                        Shuffle::RotateRight(by) => item / 16 * 16 + (item + 16 - by) % 16,
                    };
                    variables[result.0] = (variables[result.0] + values[from as usize]) & 0xffff_ffff;
                }
            }
            Statement::Call { result, callee, lent, arguments } => {
                let (mut values, mut borrowed) = (vec![Vec::new(); items], vec![0; items]);
                for &item in active.iter() {
                    values[item] =
                        arguments.iter().map(|argument| self.value(frame, argument, item)).collect();
                    borrowed[item] = self.address(frame, lent, item);
                }
                let results = self.call(*callee, active, values, borrowed);
                active
                    .iter()
                    .zip(results)
                    .for_each(|(&item, value)| frame.variables[item][result.0] ^= value);
            }
            _ => active.iter().for_each(|&item| self.for_item(frame, statement, item)),
        }
    }

    /// The statements that each work-item runs by itself.
    fn for_item(&mut self, frame: &mut Frame, statement: &Statement, item: usize) {
        match statement {
            Statement::Assign(variable, value) => {
                frame.variables[item][variable.0] = self.value(frame, value, item)
            }
            Statement::Load(variables, place, shape) => {
                for (address, variable) in (self.address(frame, place, item)..).zip(variables) {
                    let word = self.touch(address, item, false).expect("a load of what nothing has stored");
                    frame.variables[item][variable.0] = u64::from(match *shape {
                        Shape::Words(_) => word,
                        Shape::Narrow { bits, is_signed, part } => {
                            let top = word << (32 - bits * (part + 1));
                            if is_signed { (top as i32 >> (32 - bits)) as u32 } else { top >> (32 - bits) }
                        }
                    });
                }
            }
            Statement::Store(place, shape, values) => {
                for (address, value) in (self.address(frame, place, item)..).zip(values) {
                    let value = self.value(frame, value, item) as u32;
                    let word = self.touch(address, item, true);
                    *word = match *shape {
                        Shape::Words(_) => Some(value),
                        Shape::Narrow { bits, part, .. } => {
                            let mask = ((1 << bits) - 1) << (bits * part);
                            word.map(|word| word & !mask | value << (bits * part) & mask)
                        }
                    };
                }
            }
            Statement::Atomic(kind, place, value) => {
                let (address, value) =
                    (self.address(frame, place, item), self.value(frame, value, item) as u32);
                let cell = &mut self.cells[address];
                assert!(
                    matches!(cell.touch, Touch::None | Touch::Atomic),
                    "an atomic races with a plain access"
                );
                let update = |old: u32| match kind {
                    Atomic::Add => old.wrapping_add(value),
                    Atomic::Xor => old ^ value,
                    Atomic::Max => old.max(value),
                };
                *cell = Cell { value: cell.value.map(update), touch: Touch::Atomic };
            }
            _ => {}
        }
    }

    fn touch(&mut self, address: usize, item: usize, writes: bool) -> &mut Option<u32> {
        let (item, cell) = (self.first_item + item, &mut self.cells[address]);
        cell.touch = match cell.touch {
            Touch::None => Touch::Owned { item, is_written: writes },
            Touch::Owned { item: owner, is_written } if owner == item => {
                Touch::Owned { item, is_written: is_written || writes }
            }
            Touch::Owned { is_written: false, .. } | Touch::ReadByMany if !writes => Touch::ReadByMany,
            _ => panic!("work-item {item} races in the program of seed {}", self.program.seed),
        };
        &mut cell.value
    }

    fn address(&self, frame: &Frame, place: &Place, item: usize) -> usize {
        let array = frame.function.array as usize;
        let (start, words) = match place.memory {
            Memory::Output => (0, self.input),
            Memory::Input => (self.input, self.local - self.input),
            Memory::Local => (self.local, self.program.lds_words as usize),
            Memory::Private => (frame.arrays + item * array, array),
            Memory::Borrowed => (frame.borrowed[item], 4),
        };
        let index = self.value(frame, &place.index, item) as usize + place.offset as usize;
        assert!(index < words, "an access out of bounds in the program of seed {}", self.program.seed);
        start + index
    }

    fn value(&self, frame: &Frame, expression: &Expression, item: usize) -> u64 {
        match expression {
            Expression::Constant(value) => (*value).into(),
            Expression::Variable(variable) => frame.variables[item][variable.0],
            Expression::ItemId(axis) => coordinate(item as u32, self.program.group_size, *axis).into(),
            Expression::GroupId(axis) => self.group[*axis].into(),
            Expression::GroupSize(axis) => self.program.group_size[*axis].into(),
            Expression::Apply(operation, inputs) => {
                let input =
                    |at: usize| if at < inputs.len() { self.value(frame, &inputs[at], item) } else { 0 };
                (operation.evaluate)(input(0), input(1), input(2))
                    & match operation.result {
                        Type::Bool => 1,
                        Type::Uint | Type::Float => 0xffff_ffff,
                        Type::Ulong | Type::Double => u64::MAX,
                    }
            }
        }
    }
}
