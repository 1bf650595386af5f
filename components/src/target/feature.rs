//! The subtarget features that passes ask about. The generator has the same list.

use super::data::named_enum;

named_enum! {
    /// A subtarget feature of LLVM.
    ///
    /// `Xnack` holds unless it is turned off, on a GPU that supports it. `EnableFlatScratch` holds
    /// whenever the stack is reached by scratch instructions, on request or by architecture.
    Feature in "feature":
    AddNoCarryInsts = "add-no-carry-insts", ArchitectedFlatScratch = "architected-flat-scratch",
    ArchitectedSgprs = "architected-sgprs", BackOffBarrier = "back-off-barrier", CuMode = "cumode",
    DlInsts = "dl-insts", Dpp = "dpp", Dpp64bit = "dpp-64bit", DppSrc1Sgpr = "dpp-src1-sgpr",
    EnableFlatScratch = "enable-flat-scratch", FlatScratchInsts = "flat-scratch-insts",
    FlatSegmentOffsetBug = "flat-segment-offset-bug", FmaMixInsts = "fma-mix-insts", Gds = "gds",
    Gfx10_3Insts = "gfx10-3-insts", Gfx12Insts = "gfx12-insts", Gfx90aInsts = "gfx90a-insts",
    Gfx940Insts = "gfx940-insts", Gfx950Insts = "gfx950-insts",
    IeeeMinimumMaximumInsts = "ieee-minimum-maximum-insts", ImageInsts = "image-insts",
    Inv2PiInlineImm = "inv-2pi-inline-imm", KernargPreload = "kernarg-preload",
    LshlAddU64Inst = "lshl-add-u64-inst", MadMacF32Insts = "mad-mac-f32-insts", MaiInsts = "mai-insts",
    MfmaInlineLiteralBug = "mfma-inline-literal-bug", Movrel = "movrel", NoSdstCmpx = "no-sdst-cmpx",
    NsaEncoding = "nsa-encoding", PackedFp32Ops = "packed-fp32-ops",
    PseudoScalarTrans = "pseudo-scalar-trans", RealTrue16 = "real-true16",
    RestrictedSoffset = "restricted-soffset", SaluFloat = "salu-float",
    ScalarDwordx3Loads = "scalar-dwordx3-loads", ScalarStores = "scalar-stores", Sdwa = "sdwa",
    SrameccSupport = "sramecc-support", True16 = "true16", VgprAlign2 = "vgpr-align2",
    VgprIndexMode = "vgpr-index-mode", Vop3Literal = "vop3-literal", Vopd = "vopd", Vscnt = "vscnt",
    Wave32 = "wavefrontsize32", Wave64 = "wavefrontsize64", Xnack = "xnack", XnackSupport = "xnack-support",
}
