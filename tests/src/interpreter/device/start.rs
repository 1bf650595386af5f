//! What the runtime and the hardware set up before a wave's first instruction.
//!
//! This follows "Initial Kernel Execution State" in LLVM's AMDGPUUsage, and reads only the descriptor and the
//! metadata. What the compiler believed about its inputs plays no part.

use super::memory::{Global, Scratch, garbage_bytes, span};
use super::wave::{EXEC, FLAT_SCRATCH, Register, TTMP, Wave};
use super::{Argument, Kernel, Launch, Stop};
use crate::interpreter::word::{low_bits, mix};

/// The queue's scratch memory, of which each wave gets a part.
const SCRATCH: u64 = 0x7ff_ffff_f000;
/// The bits of the private segment buffer above its address: swizzled, unbounded, and indexed by the lane.
pub const SCRATCH_BUFFER: u128 = 1 << 63 | 0xffff_ffff << 64 | 1 << 119;
/// What a runtime adds for a stack of unknown depth.
const DYNAMIC_STACK: u32 = 16 << 10;
const AXES: [&str; 3] = ["x", "y", "z"];
/// The floating-point mode that the semantics assume.
const MODE: [(&str, u32); 4] = [
    ("float_round_mode_32", 0),
    ("float_round_mode_16_64", 0),
    ("float_denorm_mode_32", 3),
    ("float_denorm_mode_16_64", 3),
];

/// All points of a grid, with x running fastest.
pub fn coordinates([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..x * y * z).map(move |index| [index % x, index / x % y, index / x / y])
}

/// What all waves of a launch share.
pub struct Dispatch<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    /// The address of each buffer.
    pub buffers: Vec<u64>,
    pub lds_bytes: u32,
    private_bytes: u32,
    user_sgprs: Vec<u32>,
}

impl<'a> Dispatch<'a> {
    pub fn new(kernel: &'a Kernel, launch: &'a Launch, global: &mut Global) -> Result<Self, Stop> {
        if kernel.generation() < 9 {
            return Err(Stop::Unsupported(format!("{}, which is older than GFX9", kernel.gpu)));
        } else if let Some((name, _)) = MODE.iter().find(|(name, value)| kernel.field(name) != *value) {
            return Err(Stop::Unsupported(format!("{name} {}", kernel.field(name))));
        } else if launch.group_size.iter().product::<u32>() > kernel.max_group_size
            || kernel.required_group_size.is_some_and(|size| size != launch.group_size)
        {
            return Err(Stop::Fault(format!("the metadata forbids groups of {:?}", launch.group_size)));
        }
        let stack =
            kernel.field("private_segment_fixed_size") + DYNAMIC_STACK * kernel.field("uses_dynamic_stack");
        let mut dispatch = Self {
            kernel,
            launch,
            buffers: Vec::new(),
            lds_bytes: kernel.field("group_segment_fixed_size") + launch.dynamic_lds,
            private_bytes: stack.next_multiple_of(4),
            user_sgprs: Vec::new(),
        };
        let arguments = dispatch.argument_segment(global)?;
        dispatch.user_sgprs = dispatch.lay_out_user_sgprs(arguments, global)?;
        Ok(dispatch)
    }

    fn argument_segment(&mut self, global: &mut Global) -> Result<Vec<u8>, Stop> {
        // Scalar loads are widened past the last argument.
        let size = (self.kernel.field("kernarg_size") as usize + 1).next_multiple_of(64);
        let mut segment = garbage_bytes(mix(self.launch.seed, 1), size);
        let mut given = self.launch.arguments.iter();
        for parameter in &self.kernel.parameters {
            let mut bytes = match parameter.kind.strip_prefix("hidden_") {
                Some(kind) => self.hidden_argument(kind).to_le_bytes().to_vec(),
                None => match given.next().ok_or_else(|| Stop::Fault("too many parameters".into()))? {
                    Argument::Value(bytes) => bytes.clone(),
                    Argument::Buffer(bytes) => {
                        let address = global.allocate(bytes.clone(), true);
                        self.buffers.push(address);
                        address.to_le_bytes().to_vec()
                    }
                    Argument::Local(size) => {
                        let address = self.lds_bytes.next_multiple_of(128);
                        self.lds_bytes = address + size;
                        address.to_le_bytes().to_vec()
                    }
                },
            };
            bytes.resize(parameter.size, 0);
            span(&mut segment, parameter.offset as u64, parameter.size)
                .ok_or_else(|| Stop::Fault("a parameter lies outside of the argument segment".into()))?
                .copy_from_slice(&bytes);
        }
        Ok(segment)
    }

    /// Offsets and remainders are zero, and the runtime's own pointers null.
    fn hidden_argument(&self, kind: &str) -> u32 {
        let (name, last) = kind.rsplit_once('_').unwrap_or_default();
        match (name, AXES.iter().position(|axis| *axis == last)) {
            ("block_count", Some(axis)) => self.launch.groups[axis],
            ("group_size", Some(axis)) => self.launch.group_size[axis],
            _ if kind == "grid_dims" => 3,
            _ if kind == "dynamic_lds_size" => self.launch.dynamic_lds,
            _ => 0,
        }
    }

    /// An HSA kernel dispatch packet, with the sizes filled in.
    fn packet(&self) -> Vec<u8> {
        let ([x, y, z], groups) = (self.launch.group_size, self.launch.groups);
        let grid = [x * groups[0], y * groups[1], z * groups[2]];
        let dwords = [3 << 16, x | y << 16, z, grid[0], grid[1], grid[2], self.private_bytes, self.lds_bytes];
        dwords.into_iter().chain([0; 8]).flat_map(u32::to_le_bytes).collect()
    }

    fn lay_out_user_sgprs(&self, arguments: Vec<u8>, global: &mut Global) -> Result<Vec<u32>, Stop> {
        let field = |name: &str| self.kernel.field(&format!("user_sgpr_{name}")) as usize;
        let preloaded = arguments.as_chunks().0.iter().map(|dword| u32::from_le_bytes(*dword));
        let preloaded: Vec<_> =
            preloaded.skip(field("kernarg_preload_offset")).take(field("kernarg_preload_length")).collect();
        let inputs: [(&str, u32, u128); 7] = [
            ("private_segment_buffer", 4, SCRATCH_BUFFER | u128::from(SCRATCH)),
            ("dispatch_ptr", 2, global.allocate(self.packet(), false).into()),
            ("queue_ptr", 2, global.allocate(Vec::new(), false).into()),
            ("kernarg_segment_ptr", 2, global.allocate(arguments, false).into()),
            ("dispatch_id", 2, 1),
            ("flat_scratch_init", 2, SCRATCH.into()),
            ("private_segment_size", 1, self.private_bytes.into()),
        ];
        let enabled = inputs.into_iter().filter(|(name, ..)| field(name) == 1);
        let dwords =
            enabled.flat_map(|(_, dwords, value)| (0..dwords).map(move |at| (value >> (32 * at)) as u32));
        let sgprs: Vec<_> = dwords.chain(preloaded).collect();
        match self.kernel.has_field("user_sgpr_count") && sgprs.len() > field("count") {
            true => Err(Stop::Fault("the descriptor enables more user SGPRs than it counts".into())),
            false => Ok(sgprs),
        }
    }

    /// The waves of one work-group.
    pub fn waves(&self, group: [u32; 3], seed: u64) -> Vec<Wave> {
        let (kernel, size) = (self.kernel, self.kernel.wave_size());
        let items: Vec<_> = coordinates(self.launch.group_size).collect();
        let count = items.len().div_ceil(size as usize) as u32;
        let has_scratch = kernel.field("enable_private_segment")
            | kernel.field("system_sgpr_private_segment_wavefront_offset");
        let scratch_bytes = has_scratch * self.private_bytes * size;
        let wave = |(items, index): (&[[u32; 3]], u32)| {
            let seed = mix(seed, index.into());
            let scratch = Scratch {
                address: SCRATCH + u64::from((index + 1) * scratch_bytes.next_multiple_of(1024)),
                bytes: garbage_bytes(seed, scratch_bytes as usize),
            };
            let mut wave = Wave::new(size, scratch, seed);
            wave.set_mask(EXEC, low_bits(items.len() as u32));
            self.set_scalars(&mut wave, group, index, count);
            (0..).zip(items).for_each(|(lane, &item)| self.set_item_id(&mut wave, lane, item));
            wave
        };
        items.chunks(size as usize).zip(0..).map(wave).collect()
    }

    fn set_scalars(&self, wave: &mut Wave, group: [u32; 3], index: u32, waves: u32) {
        let kernel = self.kernel;
        let given = |name: &str, value| (kernel.field(&format!("system_sgpr_{name}")) == 1).then_some(value);
        let mut ids = [0, 1, 2].map(|axis| given(&format!("workgroup_id_{}", AXES[axis]), group[axis]));
        if kernel.generation() >= 12 {
            wave.scalars[TTMP + 9] = group[0];
            wave.scalars[TTMP + 8] = index << 25;
            wave.scalars[TTMP + 7] = ids[1].unwrap_or(0) | ids[2].unwrap_or(0) << 16;
            ids = [None; 3];
        }
        let rest = [
            given("workgroup_info", u32::from(index == 0) << 31 | waves),
            given("private_segment_wavefront_offset", (wave.scratch.address - SCRATCH) as u32),
        ];
        wave.scalars[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        // The system SGPRs follow as many user SGPRs as the descriptor counts, whether or not those are set.
        let first = self.user_sgprs.len().max(kernel.field("user_sgpr_count") as usize);
        (first..).zip(ids.into_iter().chain(rest).flatten()).for_each(|(at, value)| wave.scalars[at] = value);
        if kernel.field("enable_private_segment") == 1 {
            wave.write(Register::Scalar { first: FLAT_SCRATCH, dwords: 2 }, 0, wave.scratch.address);
        }
    }

    fn set_item_id(&self, wave: &mut Wave, lane: u32, item: [u32; 3]) {
        let ids =
            item.into_iter().take(self.kernel.field("system_vgpr_workitem_id") as usize + 1).enumerate();
        let first = Register::Vector { first: 0, dwords: 3 };
        // gfx90a and its successors, which have an `accum_offset`, pack the ids as GFX11 does.
        if self.kernel.generation() >= 11 || self.kernel.has_field("accum_offset") {
            wave.set_dword(first, 0, lane, ids.map(|(axis, id)| id << (10 * axis)).sum());
        } else {
            ids.for_each(|(axis, id)| wave.set_dword(first, axis, lane, id));
        }
    }
}
