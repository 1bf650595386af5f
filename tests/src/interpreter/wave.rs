//! The state of a running wave, and the reading and writing of its registers.

use wavelift::components::target::{Bank, PhysReg};

use super::memory::Memory;
use super::registers::{Kind, Place, Source};
use super::word::{Word, hash_text, lanes_of, low_bits, mix};
use super::{Event, Inputs, Program, Trace};

/// Poison reached something that can be observed.
pub struct Poisoned;

pub struct Wave<'a> {
    pub program: &'a Program<'a>,
    pub inputs: &'a Inputs,
    pub memory: Memory,
    pub trace: Trace,
    /// Each dword's value and poison.
    cells: Vec<[u32; 2]>,
}

impl<'a> Wave<'a> {
    pub fn new(program: &'a Program<'a>, inputs: &'a Inputs) -> Self {
        let mut wave = Self {
            program,
            inputs,
            memory: Memory::new(inputs, program.wave_size),
            trace: Trace { lanes: vec![Vec::new(); program.wave_size as usize + 1] },
            cells: vec![[0, u32::MAX]; program.cells.count],
        };
        for (&(reg, dword), &cell) in &program.cells.physical {
            for lane in 0..if reg.bank().is_vector() { program.wave_size } else { 1 } {
                wave.cells[cell + lane as usize] = [initial_value(inputs, reg, dword, lane), 0];
            }
        }
        wave.write_all(&program.exec, Word::of(inputs.exec & low_bits(program.wave_size)));
        wave
    }

    /// The active lanes.
    pub fn exec(&self) -> u64 {
        self.exec_word().value
    }

    pub fn exec_word(&self) -> Word {
        self.read_place(&self.program.exec, 0, 0)
            .with_field(32, 32, self.read_place(&self.program.exec, 1, 0))
            .and(low_bits(self.program.wave_size))
    }

    /// The lane from which a scalar takes a vector's value.
    pub fn first_lane(&self) -> u32 {
        self.exec().trailing_zeros() % 64
    }

    /// The active lanes, or only the first for what happens once.
    pub fn lanes(&self, is_per_lane: bool) -> u64 {
        if is_per_lane { self.exec() } else { 1 << self.first_lane() }
    }

    #[inline]
    fn read_place(&self, place: &Place, dword: usize, lane: u32) -> Word {
        let Some(&cell) = place.cells.get(dword) else { return Word::POISON.field(0, 32) };
        let [value, poison] = self.cells[cell + if place.is_per_lane() { lane as usize } else { 0 }];
        let word = Word { value: value.into(), poison: poison.into() };
        if place.bits < 32 { word.field(place.shift, place.bits) } else { word }
    }

    /// One dword of a source, as a lane sees it.
    #[inline]
    pub fn read(&self, source: &Source, dword: usize, lane: u32) -> Word {
        match source {
            Source::Register(place) if place.kind == Kind::Boolean => {
                let add = |mask: Word, lane| mask.with_field(lane, 1, self.read_place(place, 0, lane));
                lanes_of(self.exec()).fold(Word::of(0), add).field(32 * dword.min(1) as u32, 32)
            }
            Source::Register(place) => self.read_place(place, dword, lane),
            Source::Constant(value) => Word::of((value >> (32 * dword).min(63)) as u32 as u64),
            Source::Undefined { .. } => Word::POISON.field(0, 32),
        }
    }

    /// The lowest `bits` bits of a source, at most 64.
    #[inline]
    pub fn read_bits(&self, source: &Source, bits: u32, lane: u32) -> Word {
        let low = self.read(source, 0, lane);
        if bits > 32 { low.with_field(32, 32, self.read(source, 1, lane)) } else { low.field(0, bits) }
    }

    pub fn read_mask(&self, source: &Source) -> Word {
        self.read_bits(source, self.program.wave_size, self.first_lane())
    }

    /// A lane's bit of a lane mask, or `$scc`.
    pub fn read_flag(&self, source: &Source, lane: u32) -> Word {
        match source {
            Source::Register(place) if place.kind != Kind::Scalar => {
                self.read_place(place, 0, lane).field(0, 1)
            }
            _ => self.read(source, lane as usize / 32, lane).field(lane % 32, 1),
        }
    }

    /// Writes one dword of one lane. Writing the first also applies an `undef` flag.
    #[inline]
    pub fn write(&mut self, place: &Place, dword: usize, lane: u32, mut word: Word) {
        let lane = if place.is_per_lane() { lane as usize } else { 0 };
        if dword == 0 {
            place.forgets.iter().for_each(|cell| self.cells[cell + lane] = [0, u32::MAX]);
        }
        let Some(cell) = place.cells.get(dword) else { return };
        let cell = &mut self.cells[cell + lane];
        if place.bits < 32 {
            word = Word::new(cell[0].into(), cell[1].into()).with_field(place.shift, place.bits, word);
        }
        *cell = [word.value as u32, word.poison as u32];
    }

    /// Writes up to 64 bits of one lane.
    #[inline]
    pub fn write_bits(&mut self, place: &Place, lane: u32, word: Word) {
        self.write(place, 0, lane, word);
        self.write(place, 1, lane, word.field(32, 32));
    }

    /// Writes a value that all lanes share: to a `vreg_1` it is a lane mask.
    pub fn write_all(&mut self, place: &Place, word: Word) {
        match place.kind {
            Kind::Scalar => self.write_bits(place, 0, word),
            Kind::Condition => self.write(place, 0, 0, word.field(0, 1)),
            Kind::Vector => lanes_of(self.exec()).for_each(|lane| self.write_bits(place, lane, word)),
            Kind::Boolean => {
                lanes_of(self.exec()).for_each(|lane| self.write(place, 0, lane, word.field(lane, 1)))
            }
        }
    }

    /// Poisons the active lanes of some physical vector registers.
    pub fn clobber_vectors(&mut self, is_clobbered: impl Fn(PhysReg) -> bool) {
        let lanes = lanes_of(self.exec());
        for (&(reg, _), &cell) in &self.program.cells.physical {
            if reg.bank().is_vector() && is_clobbered(reg) {
                lanes.clone().for_each(|lane| self.cells[cell + lane as usize] = [0, u32::MAX]);
            }
        }
    }

    /// The lanes to which a result that `lane` computed goes.
    pub fn receivers(&self, place: &Place, is_per_lane: bool, lane: u32) -> u64 {
        match (place.is_per_lane(), is_per_lane) {
            (true, true) => 1 << lane,
            (true, false) => self.exec(),
            (false, _) => (lane == self.first_lane()).into(),
        }
    }

    /// Lets a value be observed, which poison must not be.
    pub fn observe(&self, word: Word) -> Result<u64, Poisoned> {
        if word.poison == 0 || self.inputs.tolerates_poison { Ok(word.value) } else { Err(Poisoned) }
    }

    pub fn record_for_wave(&mut self, event: Event) {
        self.trace.lanes[self.program.wave_size as usize].push(event);
    }
}

fn initial_value(inputs: &Inputs, reg: PhysReg, dword: u32, lane: u32) -> u32 {
    if let Some((_, values)) = inputs.registers.iter().rfind(|(chosen, _)| *chosen == reg) {
        return values[lane as usize % values.len()];
    }
    let random = mix(mix(inputs.seed, hash_text(reg.name())), (dword * 64 + lane).into()) as u32;
    match reg.bank() {
        _ if reg == PhysReg::SCC => random & 1,
        Bank::Vgpr if inputs.is_launch && reg.hardware_index() == Some(0) => lane,
        // Half of all ids are zero, since the first work-group often has more to do.
        Bank::Sgpr | Bank::Vgpr if inputs.is_launch => {
            (mix(inputs.seed, reg.0.into()) % 6).saturating_sub(2) as u32
        }
        _ => random,
    }
}
