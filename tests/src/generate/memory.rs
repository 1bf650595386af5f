//! Loads and stores, with alias facts that are true but are often left out.
//!
//! There are four buffers in global memory. The first two are `noalias` arguments, each with a scope and a
//! type of its own; the others are plain arguments that hold the same pointer. Offsets are few, so that
//! accesses do meet.

use super::builder::{Builder, Sort, Value};

/// Each buffer's argument, and the metadata that is true of it.
const BUFFERS: [(&str, &str, &str); 4] = [
    ("a", ", !alias.scope !3, !noalias !4", ", !tbaa !12"),
    ("b", ", !alias.scope !4, !noalias !3", ", !tbaa !13"),
    ("c", ", !noalias !5", ", !tbaa !11"),
    ("d", "", ""),
];
/// Results go this far beyond what other accesses touch.
const RESULTS_OFFSET: u32 = 256;

/// Where accesses may go, give or take an immediate offset.
#[derive(Clone)]
pub struct Address {
    /// Bytes from a buffer's start, or from that of local memory.
    offset: String,
    buffer: usize,
    /// The whole address in a pair of VGPRs, if it has been worked out.
    pointer: Option<String>,
    /// The number of its pointer in the IR.
    number: usize,
}

/// An access without its opcode's direction and width, and its data.
struct Form {
    /// Such as `GLOBAL`.
    family: &'static str,
    /// Such as `_SADDR`.
    ending: &'static str,
    /// The operands of a load; those of a store, with `#` in the place of the data.
    operands: [String; 2],
    space: u32,
}

impl Builder {
    /// Reads the arguments, and makes one value of each sort.
    pub fn begin(&mut self) {
        self.body += "  bb.0:\n    liveins: $vgpr0, $sgpr4_sgpr5\n\n";
        self.temporary("sgpr_64", "COPY $sgpr4_sgpr5".into());
        self.define(Sort::Vector, "COPY $vgpr0".into());
        let pointers = self.load_argument_tuple(4, 0);
        let shared = self.load_argument_tuple(2, 16);
        self.bases =
            vec![format!("{pointers}.sub0_sub1"), format!("{pointers}.sub2_sub3"), shared.clone(), shared];
        self.load_arguments();
        let lane = self.values[0].name.clone();
        let variable = self.temporary("vgpr_32", format!("V_NOT_B32_e32 {lane}, implicit $exec"));
        self.offer(variable, Sort::Vector, Some("vgpr_32"));
        self.compare();
        self.new_address();
        self.whole_values = vec![lane, self.addresses[0].offset.clone()];
        if self.target.generation() < 12 {
            self.descriptor = self.load_argument_tuple(4, 32);
        }
    }

    fn load_argument_tuple(&mut self, dwords: usize, offset: usize) -> String {
        let class = format!("sgpr_{}", 32 * dwords);
        let memory = format!("(dereferenceable invariant load (s{}), align 4, addrspace 4)", 32 * dwords);
        self.temporary(&class, format!("S_LOAD_DWORDX{dwords}_IMM %0, {offset}, 0 :: {memory}"))
    }

    pub fn load_arguments(&mut self) {
        let (dwords, offset) = (self.random.pick(&[2, 2, 4, 8]), 48 + 4 * self.random.below(16));
        let tuple = self.load_argument_tuple(dwords, offset);
        self.offer_dwords(&tuple, dwords, Sort::Scalar, None);
    }

    pub fn new_address(&mut self) {
        let (index, buffer, number) = (self.read(Sort::Vector), self.random.below(4), self.pointers.len());
        let offset = self.temporary("vgpr_32", format!("V_AND_B32_e32 16, {index}, implicit $exec"));
        let pointer = self.random.one_in(3).then(|| {
            let (register, part) =
                self.bases[buffer].split_once('.').unwrap_or((&self.bases[buffer], "sub0_sub1"));
            let [low, high] = [&part[..4], &part[5..]].map(|part| format!("{register}.{part}"));
            let high = self.temporary("vgpr_32", format!("COPY {high}"));
            self.add_with_carry([&low, &offset], ["0", &high])
        });
        let argument = BUFFERS[buffer].0;
        self.pointers.push(format!(
            "%i{number} = freeze i32 poison\n    \
             %p{number} = getelementptr i8, ptr addrspace(1) %{argument}, i32 %i{number}"
        ));
        self.addresses.push(Address { offset, buffer, pointer, number });
    }

    pub fn access(&mut self) {
        if self.random.one_in(5) {
            self.new_address();
        }
        let back = self.random.below(self.addresses.len().min(3));
        let index = if self.random.one_in(4) {
            self.random.below(self.addresses.len())
        } else {
            self.addresses.len() - 1 - back
        };
        let address = self.addresses[index].clone();
        match self.random.below(12) {
            0 => self.local_pair(&address),
            1 => self.invariant_load(&address),
            _ => self.plain_access(&address, None),
        }
    }

    pub fn load(&mut self) {
        let address = self.addresses[self.random.below(self.addresses.len())].clone();
        if self.random.one_in(6) {
            self.invariant_load(&address)
        } else {
            self.plain_access(&address, Some(false))
        }
    }

    fn form(&mut self, address: &Address, bytes: usize) -> Form {
        let (offset, base, descriptor) = (&address.offset, &self.bases[address.buffer], &self.descriptor);
        let form = |family, ending, load: String, store: String, space| Form {
            family,
            ending,
            operands: [load, store].map(|start| format!("{start}, {bytes}, 0")),
            space,
        };
        match (self.random.below(6), &address.pointer) {
            (0 | 1, _) => form("DS", "_gfx9", offset.clone(), format!("{offset}, #"), 3),
            (2, Some(pointer)) => form("FLAT", "", pointer.clone(), format!("{pointer}, #"), 0),
            (2, None) if !descriptor.is_empty() => {
                let place = format!("{offset}, {descriptor}, 0");
                let form = form("BUFFER", "_OFFEN", place.clone(), format!("#, {place}"), 8);
                Form { operands: form.operands.map(|operands| operands + ", 0"), ..form }
            }
            (_, Some(pointer)) => form("GLOBAL", "", pointer.clone(), format!("{pointer}, #"), 1),
            _ => form("GLOBAL", "_SADDR", format!("{base}, {offset}"), format!("{offset}, #, {base}"), 1),
        }
    }

    /// Some of what is true of an access to global memory.
    fn facts(&mut self, address: &Address, bytes: usize, preposition: &str) -> String {
        let (_, scopes, access_type) = BUFFERS[address.buffer];
        let pointer = format!(" {preposition} %ir.p{} + {bytes}", address.number);
        [&pointer, access_type, scopes].into_iter().filter(|_| self.random.one_in(2)).collect()
    }

    fn plain_access(&mut self, address: &Address, is_store: Option<bool>) {
        let (dwords, is_store) =
            (self.random.pick(&[1, 1, 1, 2, 4]), is_store.unwrap_or_else(|| self.random.one_in(2)));
        let bytes = 4 * dwords * self.random.below(8 / dwords);
        let Form { family, ending, operands, space } = self.form(address, bytes);
        let (direction, preposition) = if is_store { ("store", "into") } else { ("load", "from") };
        let width = match (family, dwords) {
            ("DS", _) => format!("{}_B{}", if is_store { "WRITE" } else { "READ" }, 32 * dwords),
            (_, 1) => format!("{}_DWORD", direction.to_uppercase()),
            _ => format!("{}_DWORDX{dwords}", direction.to_uppercase()),
        };
        let facts = if space == 1 { self.facts(address, bytes, preposition) } else { String::new() };
        let volatile = if self.random.one_in(16) { "volatile " } else { "" };
        let implicit = if family == "FLAT" { "implicit $exec, implicit $flat_scr" } else { "implicit $exec" };
        let text = format!(
            "{family}_{width}{ending} {}, {implicit} :: ({volatile}{direction} (s{}){facts}, addrspace {space})",
            operands[usize::from(is_store)],
            32 * dwords,
        );
        if is_store {
            let copy = |this: &mut Self| format!("COPY {}", this.read(Sort::Vector));
            let data = if dwords == 1 { self.read(Sort::Vector) } else { self.tuple(dwords, copy) };
            self.emit(text.replace('#', &data));
        } else if dwords == 1 {
            self.define(Sort::Vector, text);
        } else {
            let tuple = self.temporary(self.tuple_class(dwords), text);
            self.offer_dwords(&tuple, dwords, Sort::Vector, None);
        }
    }

    fn local_pair(&mut self, address: &Address) {
        let (first, second, offset) = (self.random.below(4), 4 + self.random.below(4), &address.offset);
        let [low, high] = [(); 2].map(|()| self.read(Sort::Vector));
        let memory = "(store (s32), addrspace 3), (store (s32), addrspace 3)";
        self.emit(format!(
            "DS_WRITE2_B32_gfx9 {offset}, {low}, {high}, {first}, {second}, 0, implicit $exec :: {memory}"
        ));
    }

    /// Reads the arguments as a table. Nothing says that the address is valid everywhere.
    fn invariant_load(&mut self, address: &Address) {
        let (offset, memory) = (&address.offset, "(invariant load (s32), addrspace 4)");
        self.define(
            Sort::Vector,
            format!("GLOBAL_LOAD_DWORD_SADDR %0, {offset}, 48, 0, implicit $exec :: {memory}"),
        );
    }

    /// Stores the values from `first` on that nothing has read, and all variables among them.
    pub fn store_unread(&mut self, first: usize) {
        let unread = self.values[first..].iter().filter(|value| !value.is_read || value.variable.is_some());
        self.store_all(unread.cloned().collect());
    }

    /// Folds the values, a few at a time, into sums that are stored.
    pub fn store_all(&mut self, values: Vec<Value>) {
        for group in values.chunks(6) {
            let mut sum = self.values[0].name.clone();
            for Value { name, sort, .. } in group {
                let bit = format!("V_CNDMASK_B32_e64 0, 0, 0, 1, {name}, implicit $exec");
                let term = if *sort == Sort::Mask { &self.temporary("vgpr_32", bit) } else { name };
                sum = self.temporary("vgpr_32", format!("V_ADD_U32_e32 {term}, {sum}, implicit $exec"));
            }
            // Each sum has a place of its own, so that none hides another.
            let place = format!("V_MOV_B32_e32 {}, implicit $exec", RESULTS_OFFSET + 4 * self.registers);
            let place = self.temporary("vgpr_32", place);
            let (base, memory) = (&self.bases[0], "(store (s32), addrspace 1)");
            self.emit(format!(
                "GLOBAL_STORE_DWORD_SADDR {place}, {sum}, {base}, 0, 0, implicit $exec :: {memory}"
            ));
        }
    }
}
