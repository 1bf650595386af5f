//! The target tables against facts from AMD's instruction set manuals and from MIR that llc prints.

use wavelift_components::target::*;

fn gpu(name: &str) -> Target {
    Target::new(name, "").unwrap()
}

fn named(name: &str) -> Opcode {
    Opcode::named(name).unwrap_or_else(|| panic!("no opcode {name}"))
}

#[test]
fn every_name_finds_its_id() {
    assert!(Opcode::all().all(|id| named(id.name()).layouts().any(|layout| layout == id)));
    assert!(RegClass::all().all(|id| RegClass::named(id.name()) == Some(id)));
    assert!(SubReg::all().skip(1).all(|id| SubReg::named(id.name()) == Some(id)));
    assert!(PhysReg::all().all(|id| PhysReg::named(id.name()) == Some(id)));
    assert!(RegMask::all().all(|id| RegMask::named(id.name()) == Some(id)));
    for wrong in ["", "copy", "COP", "COPY ", "COPY\0", "V_MOV_B32_e33", "é"] {
        assert_eq!(Opcode::named(wrong), None);
    }
    assert_eq!(SubReg::named(""), None);
    assert_eq!(PhysReg::named("noreg"), Some(PhysReg::NONE));
}

#[test]
fn ids_are_those_of_llvm() {
    // From llvm/Support/TargetOpcodes.def.
    let opcodes =
        [Opcode::PHI, Opcode::INLINEASM, Opcode::KILL, Opcode::DBG_VALUE, Opcode::COPY, Opcode::BUNDLE];
    assert_eq!(opcodes.map(|opcode| opcode.0), [0, 1, 7, 14, 20, 22]);
    assert!(matches!(named("REG_SEQUENCE"), Opcode::REG_SEQUENCE));
}

#[test]
fn each_flag_holds_for_one_opcode_and_not_for_a_near_one() {
    let cases = "
        TERMINATOR S_MOV_B64_term S_MOV_B64
        BRANCH S_CBRANCH_SCC0 S_ENDPGM
        INDIRECT_BRANCH S_SETPC_B64 S_BRANCH
        BARRIER S_BRANCH S_BARRIER
        RETURN S_ENDPGM S_BRANCH
        CALL SI_CALL SI_RETURN
        MAY_LOAD GLOBAL_LOAD_DWORD GLOBAL_STORE_DWORD
        MAY_STORE GLOBAL_STORE_DWORD GLOBAL_LOAD_DWORD
        SIDE_EFFECTS S_BARRIER S_MOV_B32
        MAY_RAISE_FP_EXCEPTION V_ADD_F32_e32 V_ADD_U32_e32
        CONVERGENT V_READFIRSTLANE_B32 V_MOV_B32_e32
        REMATERIALIZABLE V_MOV_B32_e32 DS_READ_B32
        COMMUTABLE V_ADD_F32_e32 V_MOV_B32_e32
        MOVE_IMMEDIATE S_MOV_B32 S_NOT_B32
        VARIADIC REG_SEQUENCE COPY
        META IMPLICIT_DEF COPY
        NOT_DUPLICABLE EH_LABEL COPY
        COMPARE S_CMP_EQ_U32 S_ADD_U32
        CHEAP_AS_MOVE COPY V_MUL_LO_U32_e64
        GENERIC G_ADD COPY
        DEBUG DBG_VALUE_LIST EH_LABEL
        LABEL CFI_INSTRUCTION DBG_LABEL
        SALU S_MOV_B32 V_MOV_B32_e32
        VALU V_MOV_B32_e32 S_MOV_B32
        SOP1 S_MOV_B32 S_ADD_U32
        SOP2 S_ADD_U32 S_MOV_B32
        SOPC S_CMP_EQ_U32 S_CMPK_EQ_U32
        SOPK S_MOVK_I32 S_NOP
        SOPP S_NOP S_MOVK_I32
        VOP1 V_MOV_B32_e32 V_MOV_B32_e64
        VOP2 V_ADD_F32_e32 V_ADD_F32_e64
        VOPC V_CMP_EQ_U32_e32 V_ADD_F32_e32
        VOP3 V_ADD_F32_e64 V_ADD_F32_e32
        VOP3P V_PK_FMA_F16 V_MFMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_e64
        PACKED V_PK_FMA_F16 V_FMA_F16_gfx9_e64
        VINTRP V_INTERP_P1_F32 V_INTERP_P10_F32_inreg
        VINTERP V_INTERP_P10_F32_inreg V_INTERP_P1_F32
        SDWA V_ADD_F32_sdwa V_ADD_F32_dpp
        DPP V_ADD_F32_dpp V_ADD_F32_sdwa
        TRANS V_EXP_F32_e32 V_FLOOR_F32_e32
        MUBUF BUFFER_LOAD_DWORD_OFFEN TBUFFER_LOAD_FORMAT_X_OFFEN
        MTBUF TBUFFER_LOAD_FORMAT_X_OFFEN BUFFER_LOAD_DWORD_OFFEN
        SMEM S_LOAD_DWORD_IMM DS_READ_B32
        IMAGE IMAGE_SAMPLE_V1_V2 BUFFER_LOAD_DWORD_OFFEN
        IMAGE IMAGE_SAMPLE_V1_V2_gfx12 EXP
        IMAGE IMAGE_LOAD_V1_V2_gfx12 S_LOAD_DWORD_IMM
        EXPORT EXP LDS_PARAM_LOAD
        FLAT GLOBAL_LOAD_DWORD BUFFER_LOAD_DWORD_OFFEN
        FLAT_GLOBAL GLOBAL_LOAD_DWORD SCRATCH_LOAD_DWORD
        FLAT_SCRATCH SCRATCH_LOAD_DWORD FLAT_LOAD_DWORD
        DS DS_READ_B32 S_LOAD_DWORD_IMM
        LDS_DIRECT LDS_PARAM_LOAD EXP
        GWS DS_GWS_INIT DS_READ_B32
        WQM IMAGE_SAMPLE_V1_V2 IMAGE_SAMPLE_L_V1_V2
        DISABLE_WQM IMAGE_STORE_V1_V2 IMAGE_LOAD_V1_V2
        MAI V_MFMA_F32_32X32X1F32_e64 V_WMMA_F32_16X16X16_F16_twoaddr_w32
        WMMA V_WMMA_F32_16X16X16_F16_twoaddr_w32 V_DOT2_F32_F16
        WMMA V_SWMMAC_F32_16X16X32_F16_w32_twoaddr V_MFMA_F32_32X32X1F32_e64
        DOT V_DOT2_F32_F16 V_PK_FMA_F16
        ATOMIC GLOBAL_ATOMIC_ADD GLOBAL_STORE_DWORD
        ATOMIC GLOBAL_ATOMIC_ADD_RTN GLOBAL_LOAD_DWORD
        ATOMIC_RETURN GLOBAL_ATOMIC_ADD_RTN GLOBAL_ATOMIC_ADD
        SPILL SI_SPILL_V32_SAVE SCRATCH_STORE_DWORD
        TIED_SOURCE_NOT_READ GLOBAL_LOAD_SHORT_D16 GLOBAL_LOAD_USHORT
        NEVER_UNIFORM V_WRITELANE_B32 V_ADD_F32_e32";
    let mut checked = OpcodeFlags::empty();
    for case in cases.split_whitespace().collect::<Vec<_>>().chunks(3) {
        let flag = OpcodeFlags::from_name(case[0]).unwrap();
        assert!(named(case[1]).flags().contains(flag), "{case:?}");
        assert!(!named(case[2]).flags().contains(flag), "{case:?}");
        checked |= flag;
    }
    assert_eq!(checked, OpcodeFlags::all());
}

#[test]
fn operands_have_names_ties_and_implicit_registers() {
    let store = opcode!("GLOBAL_STORE_DWORD_SADDR");
    let names =
        [OperandName::Vaddr, OperandName::Vdata, OperandName::Saddr, OperandName::Cpol, OperandName::Vdst];
    assert_eq!(names.map(|name| store.operand_index(name)), [Some(0), Some(1), Some(2), Some(4), None]);
    assert_eq!((store.def_count(), store.operand_count()), (0, 5));

    let fmac = opcode!("V_FMAC_F32_e32");
    assert_eq!([0, 1, 3, 9].map(|index| fmac.tied_to(index)), [Some(3), None, Some(0), None]);
    assert!(fmac.implicit_uses().eq([PhysReg::MODE, PhysReg::EXEC]));
    assert!(opcode!("S_ADD_U32").implicit_defs().eq([PhysReg::SCC]));
    assert!(opcode!("V_MFMA_F32_32X32X1F32_e64").is_early_clobber(0) && !fmac.is_early_clobber(0));
}

#[test]
fn operand_types_say_which_constants_fit() {
    // Opcode, operand, then: inline constants, literals, floating point, width.
    for (opcode, operand, expected) in [
        ("S_ADD_U32", 1, (true, true, false, Some(32))),
        ("S_AND_B64", 1, (true, true, false, Some(64))),
        ("V_ADD_U16_e32", 1, (true, true, false, Some(16))),
        ("V_ADD_F32_e32", 1, (true, true, true, Some(32))),
        ("V_ADD_F32_e32", 2, (false, false, false, None)),
        ("V_ADD_F64_e64", 2, (true, true, true, Some(64))),
        ("V_ADD_F16_e32", 1, (true, true, true, Some(16))),
        ("V_PK_FMA_F16", 2, (true, true, true, Some(32))),
        ("V_PK_MAX_U16", 2, (true, true, false, Some(32))),
        ("V_PK_ADD_F32", 2, (true, true, true, Some(64))),
        ("V_WRITELANE_B32", 2, (true, false, false, Some(32))),
        ("V_ADD_F32_sdwa", 2, (true, false, true, Some(32))),
        ("V_FMAMK_F32", 2, (false, true, true, Some(32))),
        ("V_FMAMK_F16", 2, (false, true, true, Some(16))),
        ("V_MFMA_F32_32X32X1F32_e64", 3, (true, false, true, Some(32))),
        ("V_MFMA_F64_16X16X4F64_e64", 3, (true, false, true, Some(64))),
    ] {
        let kind = named(opcode).operand_type(operand);
        let found = (kind.takes_inline_constant(), kind.takes_literal(), kind.is_float(), kind.bits());
        assert_eq!(found, expected, "{opcode} {operand}");
    }
    assert_eq!(opcode!("V_FMA_F32_e64").operand_type(1), OperandType::INPUT_MODIFIERS);
}

#[test]
fn opcodes_know_their_other_forms() {
    assert_eq!(opcode!("V_ADD_F32_e32").vop3_form(), Some(opcode!("V_ADD_F32_e64")));
    assert_eq!(opcode!("V_ADD_F32_e64").vop32_form(), Some(opcode!("V_ADD_F32_e32")));
    assert_eq!(opcode!("V_FMA_F32_e64").vop32_form(), None);
    assert_eq!(opcode!("V_SUB_F32_e32").commuted(), Some(opcode!("V_SUBREV_F32_e32")));
    assert_eq!(opcode!("V_CMP_GT_U32_e64").commuted(), Some(opcode!("V_CMP_LT_U32_e64")));
    assert_eq!(opcode!("GLOBAL_LOAD_DWORD_SADDR").vaddr_form(), Some(opcode!("GLOBAL_LOAD_DWORD")));
    assert_eq!(opcode!("SCRATCH_LOAD_DWORD_SADDR").vaddr_form(), Some(opcode!("SCRATCH_LOAD_DWORD")));
    assert_eq!(gpu("gfx900").valu_form(opcode!("S_AND_B32")), Some(opcode!("V_AND_B32_e64")));
    assert_eq!(gpu("gfx900").valu_form(opcode!("S_NOP")), None);
}

#[test]
fn classes_have_banks_widths_and_relations() {
    for (class, bank, bits) in [
        (reg_class!("sreg_64_xexec"), Bank::Sgpr, 64),
        (reg_class!("vgpr_16"), Bank::Vgpr, 16),
        (reg_class!("vreg_1"), Bank::Vgpr, 1),
        (reg_class!("vreg_96_align2"), Bank::Vgpr, 96),
        (reg_class!("areg_1024_align2"), Bank::Agpr, 1024),
        (reg_class!("av_128_align2"), Bank::AnyVector, 128),
        (reg_class!("vs_32"), Bank::Mixed, 32),
    ] {
        assert_eq!((class.bank(), class.bits()), (bank, bits), "{class}");
    }
    let (any, aligned) = (reg_class!("vreg_64"), reg_class!("vreg_64_align2"));
    assert_eq!(any.lanes(), LaneMask(0xf));
    assert!(any.has_disjoint_sub_regs() && !reg_class!("vgpr_16").has_disjoint_sub_regs());
    assert!(any.is_allocatable() && !reg_class!("vs_32").is_allocatable());
    assert!(any.has_subclass(aligned) && !aligned.has_subclass(any));
    assert!(any.contains(phys_reg!("vgpr1_vgpr2")) && !aligned.contains(phys_reg!("vgpr1_vgpr2")));
    assert_eq!(any.common_subclass(reg_class!("av_64_align2")), Some(aligned));
    assert_eq!(any.common_subclass(reg_class!("sreg_64")), None);
    assert_eq!(any.sub_reg_class(sub_reg!("sub1")), Some(reg_class!("vgpr_32")));
    assert!(any.supports(sub_reg!("sub1")) && !any.supports(sub_reg!("sub2")));
}

#[test]
fn sub_registers_agree_with_the_parts_of_a_tuple() {
    let tuple = PhysReg::all().find(|&register| reg_class!("vreg_1024").contains(register)).unwrap();
    for outer in SubReg::all().skip(1) {
        assert_eq!(SubReg::covering(outer.bit_offset(), outer.bits()), Some(outer));
        assert_eq!(outer.lanes().0.count_ones(), outer.bits() / 16, "{outer}");
        assert_eq!(outer.lanes().0.trailing_zeros() / 2, outer.bit_offset() / 32, "{outer}");
        assert_eq!(outer.lanes().dwords(), outer.bits().div_ceil(32), "{outer}");
        let part = tuple.sub_reg(outer).unwrap();
        assert_eq!((part.hardware_index(), part.bits()), (Some(outer.bit_offset() / 32), outer.bits()));
        for inner in SubReg::all() {
            if let Some(piece) = part.sub_reg(inner) {
                assert_eq!(tuple.sub_reg(outer.compose(inner).unwrap()), Some(piece));
            }
        }
    }
    assert_eq!(sub_reg!("sub0_sub1").compose(sub_reg!("sub2")), None);
    assert_eq!([(8, 32), (0, 0), (2048, 32)].map(|(offset, bits)| SubReg::covering(offset, bits)), [None; 3]);
    assert_eq!((sub_reg!("sub1_hi16").lanes() | sub_reg!("sub2_sub3").lanes()).dwords(), 3);
}

#[test]
fn physical_registers_alias_through_units() {
    assert!(PhysReg::all().all(|register| register.units().is_sorted()));
    assert!(PhysReg::EXEC.overlaps(PhysReg::EXEC_HI) && !PhysReg::EXEC_LO.overlaps(PhysReg::EXEC_HI));
    assert!(PhysReg::VCC.covers(PhysReg::VCC_LO) && !PhysReg::VCC_LO.covers(PhysReg::VCC));
    assert!(phys_reg!("vgpr1_vgpr2").overlaps(phys_reg!("vgpr2_vgpr3")));
    assert!(!phys_reg!("vgpr1").overlaps(phys_reg!("agpr1")) && !PhysReg::NONE.overlaps(PhysReg::NONE));
    assert!(phys_reg!("sgpr_null").is_constant() && !PhysReg::M0.is_constant());
    assert_eq!(
        [PhysReg::VCC, phys_reg!("agpr3"), PhysReg::MODE].map(PhysReg::bank),
        [Bank::Sgpr, Bank::Agpr, Bank::Mixed]
    );
    assert_eq!(phys_reg!("sgpr_null").hardware_index(), None);
    let mask = RegMask::named("csr_amdgpu").unwrap();
    assert!(mask.preserves(phys_reg!("vgpr40")) && !mask.preserves(phys_reg!("vgpr39")));
}

#[test]
fn features_choose_the_mode() {
    let with = |name, features| Target::new(name, features).unwrap();
    assert_eq!((gpu("gfx1100").wave_size(), gpu("gfx942").wave_size()), (32, 64));
    assert_eq!(with("gfx1100", "+dpp,-wavefrontsize32,+wavefrontsize64").wave_size(), 64);
    assert!(
        with("gfx1201", "+cumode").has(Feature::CuMode)
            && !with("gfx1201", "+cumode,-cumode").has(Feature::CuMode)
    );
    assert!(with("gfx1100", "+real-true16").has(Feature::RealTrue16));
    assert!(!with("gfx1100", "-real-true16").has(Feature::RealTrue16));
    assert!(gpu("gfx90a").has(Feature::Xnack) && !with("gfx90a", "-xnack").has(Feature::Xnack));
    assert!(!with("gfx1030", "+xnack").has(Feature::Xnack));
    assert!(gpu("gfx942").has(Feature::EnableFlatScratch) && !gpu("gfx90a").has(Feature::EnableFlatScratch));
    assert_eq!(Target::all().filter(|target| target.gpu() == "gfx1030").count(), 2);

    assert_eq!(Target::new("gfx900", "+wavefrontsize32"), Err(TargetError::NoWave32("gfx900")));
    assert_eq!(Target::new("gfx1100", "+wavefrontsize32,+wavefrontsize64"), Err(TargetError::BothWaveSizes));
    let message = Target::new("gfx9000", "").unwrap_err().to_string();
    assert!(message.contains("gfx9000") && message.contains("gfx1201"));
}

#[test]
fn classes_and_timing_differ_by_gpu() {
    let (vega, mi200, mi300, mi350) = (gpu("gfx900"), gpu("gfx90a"), gpu("gfx942"), gpu("gfx950"));
    assert_eq!(vega.class_for(Bank::Vgpr, 64), Some(reg_class!("vreg_64")));
    assert_eq!(mi200.class_for(Bank::Agpr, 64), Some(reg_class!("areg_64_align2")));
    assert_eq!(mi200.class_for(Bank::Sgpr, 32), Some(reg_class!("sreg_32")));
    assert_eq!([0, 40, 416, 2048].map(|bits| vega.class_for(Bank::Vgpr, bits)), [None; 4]);
    assert_eq!(vega.operand_class(opcode!("V_ADD_F64_e64"), 0), Some(reg_class!("vreg_64")));
    assert_eq!(mi200.operand_class(opcode!("V_ADD_F64_e64"), 0), Some(reg_class!("vreg_64_align2")));
    for target in Target::all() {
        assert_eq!(target.operand_class(opcode!("V_CNDMASK_B32_e64"), 5), Some(target.wave_mask_class()));
    }

    let mfma = opcode!("V_MFMA_F32_32X32X8F16_e64");
    assert_eq!((mi200.matrix_cycles(mfma), mi300.matrix_cycles(mfma)), (16, 8));
    assert_eq!(mi350.matrix_cycles(opcode!("V_MFMA_F32_16X16X128_F8F6F4_f8_f4_e64")), 8);
    assert_eq!(mi350.matrix_cycles(opcode!("V_MFMA_F32_16X16X128_F8F6F4_f6_f4_e64")), 4);
    assert_eq!(mi300.matrix_cycles(opcode!("V_ADD_F32_e32")), 0);
    assert_eq!([vega, gpu("gfx1030")].map(|target| target.latency(opcode!("GLOBAL_LOAD_DWORD"))), [80, 320]);
    assert_eq!(
        [vega, gpu("gfx1030")].map(|target| target.constant_bus_limit(opcode!("V_FMA_F32_e64"))),
        [1, 2]
    );
    assert!(mi300.supports(mfma) && !gpu("gfx1100").supports(mfma));
}
