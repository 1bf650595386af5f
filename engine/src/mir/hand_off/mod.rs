//! Making up for what MIR does not carry from the llc that stopped to the one that resumes.
//!
//! Most of what would be lost is put back into the text, in a form that llc does read. The rest is a [`Loss`],
//! and whoever writes the MIR must refuse or make up for it. `docs/hand-off.md` lists both kinds.

mod fences;
mod frame;
mod linkage;
mod metadata;
mod poison;
mod user_sgprs;

use bevy_ecs::world::World;
use wavelift_components::Span;
use wavelift_components::target::Target;

use super::ir::IrFunction;
use super::read::Document;
use super::stream::span_of;
use super::write::Patch;
use super::{Location, Module, ReadError};
pub(super) use fences::{relaxation, renumber_fence_scopes};
pub(super) use linkage::ir_repairs;
pub(super) use metadata::{blank_hints, name_in, stale_documents};
pub(super) use poison::respell_poison;

/// What to do with a function that cannot go through text.
pub(super) const OTHER_ROUTES: &str = "build it from its IR, with `wavelift compile` or the plugin";

/// An error's message, for a user who has taken one of the [`OTHER_ROUTES`].
pub(crate) fn without_advice(message: &str) -> &str {
    message.trim_end_matches(OTHER_ROUTES).trim_end_matches("; ")
}

/// Something that a resumed llc would get wrong, whatever the MIR said.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an llc that resumes from MIR forgets {kind}")]
pub(crate) struct Loss {
    pub kind: LossKind,
    position: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LossKind {
    #[error("that the kernel has {0} user SGPRs, and so where its work-group ids arrive")]
    UserSgprCount(u32),
    #[error("which of the kernel's arguments are loaded into SGPRs at launch")]
    PreloadedArguments,
    #[error("how many named barriers the function needs")]
    NamedBarriers,
    #[error("how far apart the function's stack objects lie")]
    FrameLayout,
    #[error("which debug information belongs to a function that stands behind its caller")]
    MetadataNumbers,
}

impl Loss {
    /// The losses of the function in `world`.
    pub fn all(world: &World) -> Vec<Self> {
        world.get_resource::<Document>().map(|document| document.hand_off.losses.clone()).unwrap_or_default()
    }

    /// The error for writing `module` in spite of this.
    pub fn refusal(&self, module: &Module) -> ReadError {
        ReadError {
            message: format!("{self}; {OTHER_ROUTES}"),
            location: Location::of(module.source(), self.position),
        }
    }
}

/// What one function's document needs.
#[derive(Debug, Default)]
pub(super) struct HandOff {
    pub repairs: Vec<Patch>,
    losses: Vec<Loss>,
}

impl HandOff {
    /// `function_info` and `stack` are the values of the document's keys of those names.
    pub fn of(
        module: &Module,
        document: Span,
        ir: &IrFunction,
        target: Target,
        function_info: Span,
        stack: Span,
    ) -> Self {
        let (mut hand_off, source) = (Self::default(), module.source());
        hand_off.restore_user_sgprs(module, ir, target, &source[function_info.range()]);
        hand_off.keep_frame_layout(source, &source[stack.range()]);
        hand_off.mind_metadata(module, document);
        if module.ir.named_barriers.iter().any(|name| ir.uses_global(&source[name.range()])) {
            hand_off.lose(LossKind::NamedBarriers, span_of(source, ir.spelling));
        }
        hand_off
    }

    fn lose(&mut self, kind: LossKind, position: Span) {
        self.losses.push(Loss { kind, position });
    }
}
