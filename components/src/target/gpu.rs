//! A GPU in one mode, and what differs between them.
//!
//! The tables hold a variant for each combination of GPU, wave size, CU mode and true16 mode.

use std::fmt;

use bevy_ecs::resource::Resource;

use super::data::{Column, Names};
use super::sub_reg::WIDTH_STEPS;
use super::{Bank, Feature, Opcode, PhysReg, RegClass, Release};
use crate::reg_class;

const GPUS: Names = Names::named("gpu");
const GPU: Column<4> = Column::named("variant.gpu");
const GENERATION: Column<4> = Column::named("variant.generation");
const WAVE_SIZE: Column<4> = Column::named("variant.wave_size");
const FEATURES: Column<8> = Column::named("variant.features");
const CLASS_FOR: Column<2> = Column::named("variant.class_for");
const OPERAND_CLASS: Column<2> = Column::named("class_row.class");
const BEHAVIOUR: Column<2> = Column::named("opcode.behaviour");
const LATENCY: Column<2> = Column::named("behaviour.latency");
const MATRIX_CYCLES: Column<1> = Column::named("behaviour.matrix_cycles");
const SUPPORTED: Column<1> = Column::named("behaviour.supported");
const CONSTANT_BUS: Column<1> = Column::named("behaviour.constant_bus");
const VALU_FORM: Column<2> = Column::named("behaviour.valu_form");
const VARIANTS: usize = GPU.len();

/// GPUs that LLVM has dropped, with those that took their place. They differ in cache control, which llc sees to.
const DROPPED_GPUS: [(&str, &str); 2] = [("gfx940", "gfx942"), ("gfx941", "gfx942")];
/// What a target id may set, and the feature of the GPUs on which it may.
const SETTINGS: [(&str, Feature); 2] =
    [("sramecc", Feature::SrameccSupport), ("xnack", Feature::XnackSupport)];

/// Why there is no such target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// The tables do not have this GPU.
    #[error(
        "unknown GPU `{0}`: the known ones are {known}",
        known = Target::gpus().collect::<Vec<_>>().join(", ")
    )]
    UnknownGpu(String),
    /// The features ask for a wave size that the GPU lacks.
    #[error("{0} has no wave32 mode")]
    NoWave32(&'static str),
    /// The same for a wave of 64.
    #[error("{0} has no wave64 mode")]
    NoWave64(&'static str),
    /// What follows the GPU in a target id is no setting of that GPU's.
    #[error("`{setting}` is no setting of {gpu}; a target id is such as gfx90a:sramecc+:xnack-")]
    BadSetting {
        /// The GPU.
        gpu: &'static str,
        /// What stands between two colons.
        setting: String,
    },
    /// The features ask for both wave sizes.
    #[error("the features ask for both wavefrontsize32 and wavefrontsize64")]
    BothWaveSizes,
}

/// A GPU with its wave size and other modes.
#[derive(Resource, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    variant: u16,
    features: u64,
    release: Release,
}

/// What a list like `+a,-b` last says about a feature.
fn requested(features: &str, feature: Feature) -> Option<bool> {
    features.rsplit(',').map(str::trim).find_map(|item| match item.strip_suffix(feature.name())? {
        "+" | "" => Some(true),
        "-" => Some(false),
        _ => None,
    })
}

fn find_gpu(name: &str) -> Result<u16, TargetError> {
    let current = DROPPED_GPUS.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new);
    GPUS.find(current).ok_or_else(|| TargetError::UnknownGpu(name.to_owned()))
}

impl Target {
    /// The target for `-mcpu=gpu -mattr=features` in LLVM 22. `gpu` may be a target id, such as `gfx90a:xnack+`.
    ///
    /// Of the features, `wavefrontsize32`, `wavefrontsize64`, `cumode`, `real-true16`, `xnack` and
    /// `enable-flat-scratch` count, where the GPU has the choice. Others are ignored.
    pub fn new(gpu: &str, features: &str) -> Result<Self, TargetError> {
        Self::in_release(Release::default(), gpu, features)
    }

    /// As [`Self::new`], for any release.
    pub fn in_release(release: Release, target_id: &str, features: &str) -> Result<Self, TargetError> {
        let (gpu, settings) = Self::split_id(target_id)?;
        let id = find_gpu(gpu)?;
        // No GPU has 16-bit registers by default before LLVM 22.
        let defaults = if release < Release::Llvm22 { "-real-true16" } else { "" };
        let wants =
            |feature| [features, &settings, defaults].into_iter().find_map(|list| requested(list, feature));
        let wave32 = match (wants(Feature::Wave32), wants(Feature::Wave64)) {
            (Some(true), Some(true)) => return Err(TargetError::BothWaveSizes),
            (Some(true), _) => Some(true),
            (_, Some(true)) => Some(false),
            _ => None,
        };
        let modes = [Feature::CuMode, Feature::RealTrue16].map(|mode| (mode, wants(mode)));
        // Defaults come first, so the first best match keeps them where nothing is asked.
        let lacking = if wave32 == Some(true) { TargetError::NoWave32 } else { TargetError::NoWave64 };
        let mut target = Self::variants(id, release)
            .filter(|target| wave32.is_none_or(|wanted| wanted == (target.wave_size() == 32)))
            .min_by_key(|target| modes.iter().filter(|&&(mode, on)| on == Some(!target.has(mode))).count())
            .ok_or(lacking(GPUS.text(id)))?;

        let xnack = target.has(Feature::XnackSupport) && wants(Feature::Xnack) != Some(false);
        let flat_scratch = target.has(Feature::ArchitectedFlatScratch)
            || target.has(Feature::FlatScratchInsts) && wants(Feature::EnableFlatScratch) == Some(true);
        target.features |= u64::from(xnack) << Feature::Xnack as u16;
        target.features |= u64::from(flat_scratch) << Feature::EnableFlatScratch as u16;
        Ok(target)
    }

    /// The GPU in a target id, and the id's settings as a list of features: `gfx90a` and `+xnack` for `gfx90a:xnack+`.
    pub fn split_id(target_id: &str) -> Result<(&str, String), TargetError> {
        let mut parts = target_id.split(':');
        let gpu = parts.next().unwrap_or_default();
        let id = find_gpu(gpu)?;
        let as_feature = |setting: &str| {
            let name = setting.strip_suffix(['+', '-']).unwrap_or_default();
            let is_supported =
                |feature| Self::variants(id, Release::default()).any(|target| target.has(feature));
            match SETTINGS.iter().any(|&(known, feature)| known == name && is_supported(feature)) {
                true => Ok(format!("{}{name}", &setting[name.len()..])),
                false => Err(TargetError::BadSetting { gpu: GPUS.text(id), setting: setting.to_owned() }),
            }
        };
        Ok((gpu, parts.map(as_feature).collect::<Result<Vec<_>, _>>()?.join(",")))
    }

    fn variants(gpu: u16, release: Release) -> impl Iterator<Item = Self> {
        let own = (0..VARIANTS).filter(move |&variant| GPU.get(variant) == u32::from(gpu));
        own.map(move |variant| Self { variant: variant as u16, features: FEATURES.get(variant), release })
    }

    /// The release whose MIR and rules apply.
    #[inline]
    pub const fn release(self) -> Release {
        self.release
    }

    /// The names of the known GPUs.
    pub fn gpus() -> impl Iterator<Item = &'static str> + Clone {
        (0..GPUS.len() as u16).map(|id| GPUS.text(id))
    }

    /// Every GPU in each of its wave sizes, with other modes at their defaults.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::gpus()
            .flat_map(|gpu| ["+wavefrontsize32", "+wavefrontsize64"].map(|size| Self::new(gpu, size)))
            .flatten()
    }

    /// The GPU's name.
    pub const fn gpu(self) -> &'static str {
        GPUS.text(GPU.get(self.variant()) as u16)
    }

    /// Lanes in a wave: 32 or 64.
    #[inline]
    pub const fn wave_size(self) -> u32 {
        WAVE_SIZE.get(self.variant())
    }

    /// The major version of the instruction set: 9 for gfx942, 12 for gfx1201.
    #[inline]
    pub const fn generation(self) -> u32 {
        GENERATION.get(self.variant())
    }

    /// Whether a feature is on.
    #[inline]
    pub const fn has(self, feature: Feature) -> bool {
        self.features >> feature as u16 & 1 != 0
    }

    /// Whether there are accumulation registers.
    #[inline]
    pub const fn has_agprs(self) -> bool {
        self.has(Feature::MaiInsts)
    }

    /// Whether VGPRs and AGPRs are cut from one file.
    #[inline]
    pub const fn has_unified_vgprs(self) -> bool {
        self.has(Feature::Gfx90aInsts)
    }

    /// `EXEC`, or `EXEC_LO` in wave32.
    pub const fn exec(self) -> PhysReg {
        if self.wave_size() == 32 { PhysReg::EXEC_LO } else { PhysReg::EXEC }
    }

    /// `VCC`, or `VCC_LO` in wave32.
    pub const fn vcc(self) -> PhysReg {
        if self.wave_size() == 32 { PhysReg::VCC_LO } else { PhysReg::VCC }
    }

    /// The class of a value with a bit per lane, such as the result of a vector comparison.
    pub fn wave_mask_class(self) -> RegClass {
        if self.wave_size() == 32 { reg_class!("sreg_32_xm0_xexec") } else { reg_class!("sreg_64_xexec") }
    }

    /// The class that LLVM picks for a new register: an aligned one where the GPU needs that.
    pub fn class_for(self, bank: Bank, bits: u32) -> Option<RegClass> {
        let step = bits as usize / 16;
        if bank == Bank::Mixed || step >= WIDTH_STEPS || bits != (16 * step as u32).max(1) {
            return None;
        }
        CLASS_FOR
            .optional((self.variant() * WIDTH_STEPS + step) * Bank::Mixed as usize + bank as usize)
            .map(RegClass)
    }

    /// The class that an explicit operand requires, if any.
    #[inline]
    pub fn operand_class(self, opcode: Opcode, operand: usize) -> Option<RegClass> {
        OPERAND_CLASS.optional(opcode.operand(operand)?.class_row * VARIANTS + self.variant()).map(RegClass)
    }

    /// Cycles until the result is ready, in LLVM's scheduling model.
    ///
    /// A `COPY` counts as one of a 32-bit VGPR, and a `BUNDLE` as 0.
    #[inline]
    pub const fn latency(self, opcode: Opcode) -> u32 {
        LATENCY.get(self.behaviour(opcode)) as u32
    }

    /// Cycles for which a matrix instruction keeps the next one from starting; 0 for other opcodes.
    #[inline]
    pub const fn matrix_cycles(self, opcode: Opcode) -> u32 {
        MATRIX_CYCLES.get(self.behaviour(opcode)) as u32
    }

    /// False for a pseudo that has encodings, but none on this GPU's generation.
    ///
    /// This is LLVM's own test. GPUs that share an encoding family differ further by [`Feature`].
    #[inline]
    pub const fn supports(self, opcode: Opcode) -> bool {
        SUPPORTED.get(self.behaviour(opcode)) != 0
    }

    /// How many different SGPRs and literals a vector instruction may read.
    #[inline]
    pub const fn constant_bus_limit(self, opcode: Opcode) -> u32 {
        CONSTANT_BUS.get(self.behaviour(opcode)) as u32
    }

    /// The vector opcode that LLVM starts from when it moves a scalar one to the vector unit.
    /// The entry for `S_MOV_B32` is that for an immediate source.
    pub fn valu_form(self, opcode: Opcode) -> Option<Opcode> {
        VALU_FORM.optional(self.behaviour(opcode)).map(Opcode)
    }

    #[inline]
    const fn behaviour(self, opcode: Opcode) -> usize {
        BEHAVIOUR.get(opcode.index()) as usize * VARIANTS + self.variant()
    }

    #[inline]
    pub(super) const fn variant(self) -> usize {
        self.variant as usize
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} wave{}", self.gpu(), self.wave_size())
    }
}
