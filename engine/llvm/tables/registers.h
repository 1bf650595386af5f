// Register classes, sub-register indices, physical registers and call masks.
#pragma once

#include "releases.h"
#include "variants.h"

// In the order of `Bank` in components/src/target/reg_class.rs.
enum Bank { Sgpr, Vgpr, Agpr, AnyVector, Mixed };

inline uint64_t classId(const TargetRegisterClass *Class) { return Class ? Class->getID() : Absent; }

inline const TargetRegisterClass &classNamed(const TargetRegisterInfo &Info, StringRef Name) {
  for (const TargetRegisterClass *Class : Info.regclasses())
    if (Name == Info.getRegClassName(Class))
      return *Class;
  fail("LLVM has no register class " + Name);
}

// By the names that MIR uses.
inline StringMap<unsigned> classIds(const TargetRegisterInfo &Info) {
  StringMap<unsigned> Ids;
  for (const TargetRegisterClass *Class : Info.regclasses())
    Ids[StringRef(Info.getRegClassName(Class)).lower()] = Class->getID();
  return Ids;
}

inline StringMap<unsigned> registerIds(const TargetRegisterInfo &Info) {
  StringMap<unsigned> Ids;
  for (unsigned Reg = 1; Reg < Info.getNumRegs(); ++Reg)
    Ids[StringRef(Info.getName(Reg)).lower()] = Reg;
  return Ids;
}

// The flags that say which files a class draws on are private, so compare with one class per bank.
inline Bank bankOf(const TargetRegisterInfo &Info, const TargetRegisterClass &Class) {
  auto Flags = [&](StringRef Name) { return classNamed(Info, Name).TSFlags; };
  unsigned Common = Flags("SGPR_32") & Flags("VGPR_32");
  unsigned FileBits = (Flags("SGPR_32") | Flags("AV_32")) & ~Common;
  const char *Witnesses[] = {"SGPR_32", "VGPR_32", "AGPR_32", "AV_32"};
  for (Bank Candidate : {Sgpr, Vgpr, Agpr, AnyVector})
    if ((Class.TSFlags & FileBits) == (Flags(Witnesses[Candidate]) & FileBits))
      return Candidate;
  return Mixed;
}

// A class that only other releases have is a subclass of its nearest superclass here, and knows no more than that
// does. It has no classes for its parts, since the superclass's might be too wide.
inline void writeClasses(TableFile &File, const TargetRegisterInfo &Info, const Additions &Added) {
  Names Texts;
  std::vector<SparseRow> PartClasses, Supporting;
  unsigned OwnCount = Info.getNumRegClasses(), Count = OwnCount + Added.Entries.size();
  auto Model = [&](unsigned Id) { return Info.getRegClass(Id < OwnCount ? Id : Added.Entries[Id - OwnCount].second); };
  for (unsigned Id = 0; Id < Count; ++Id) {
    const TargetRegisterClass *Class = Model(Id);
    bool IsOwn = Id < OwnCount;
    Texts.push_back(IsOwn ? StringRef(Info.getRegClassName(Class)).lower() : Added.Entries[Id - OwnCount].first);
    File.push("class.releases", 1, Added.releasesWith(Texts.back(), IsOwn));
    File.push("class.bank", 1, bankOf(Info, *Class));
    File.push("class.bits", 2, Info.getRegSizeInBits(*Class));
    File.push("class.lanes", 8, Class->getLaneMask().getAsInteger());
    File.push("class.disjoint", 1, Class->HasDisjunctSubRegs);
    File.push("class.allocatable", 1, !IsOwn || Class->isAllocatable());
    File.column("class.subclasses", 1, bitSet(Count, [&](unsigned Other) {
                  return IsOwn ? Class->hasSubClassEq(Model(Other)) : Other == Id;
                }));
    PartClasses.emplace_back();
    Supporting.emplace_back();
    for (unsigned Index = 1; Index < Info.getNumSubRegIndices(); ++Index) {
      if (const TargetRegisterClass *Part = Info.getSubRegisterClass(Class, Index); Part && IsOwn)
        PartClasses.back()[Index] = Part->getID();
      const TargetRegisterClass *Subclass = Info.getSubClassWithSubReg(Class, Index);
      if (Subclass && (IsOwn || Subclass == Class))
        Supporting.back()[Index] = IsOwn ? Subclass->getID() : Id;
    }
  }
  File.names("class", Texts);
  File.maps("class.part", PartClasses);
  File.maps("class.supporting", Supporting);
}

// Widths go in steps of 16 bits up to 1024. Step 0 stands for the 1-bit class of lane masks.
constexpr unsigned WidthSteps = 65;

inline void writeClassesByWidth(TableFile &File, const Variant &Mode) {
  auto &Info = reinterpret_cast<const SIRegisterInfo &>(Mode.registers());
  for (unsigned Step = 0; Step < WidthSteps; ++Step) {
    unsigned Bits = std::max(1u, 16 * Step);
    File.column("variant.class_for", 2,
                {classId(Info.getSGPRClassForBitWidth(Bits)), classId(Info.getVGPRClassForBitWidth(Bits)),
                 classId(Info.getAGPRClassForBitWidth(Bits)),
                 classId(Info.getVectorSuperClassForBitWidth(Bits))});
  }
}

inline void writeSubRegisters(TableFile &File, const TargetRegisterInfo &Info) {
  Names Texts;
  Row Covering(WidthSteps * WidthSteps, Absent);
  for (unsigned Index = 0; Index < Info.getNumSubRegIndices(); ++Index) {
    unsigned Offset = Index ? Info.getSubRegIdxOffset(Index) : 0;
    unsigned Bits = Index ? Info.getSubRegIdxSize(Index) : 0;
    Texts.push_back(Index ? Info.getSubRegIndexName(Index) : "");
    File.push("sub_reg.lanes", 8, Info.getSubRegIndexLaneMask(Index).getAsInteger());
    File.push("sub_reg.offset", 2, Offset);
    File.push("sub_reg.bits", 2, Bits);
    if (!Index)
      continue;
    if (Offset % 16 || Bits % 16 || Offset + Bits > 1024)
      fail(Texts.back() + " is not a run of 16-bit halves");
    uint64_t &Entry = Covering[Offset / 16 * WidthSteps + Bits / 16];
    if (std::exchange(Entry, Index) != Absent)
      fail(Texts.back() + " covers the same bits as another index");
  }
  File.names("sub_reg", Texts, TableFile::Overlaps);
  File.column("sub_reg.covering", 2, Covering);
}

// The N of a register or tuple whose name starts with sgprN, vgprN or agprN.
inline uint64_t hardwareIndex(StringRef Name) {
  unsigned Index;
  bool General = Name.consume_front("sgpr") || Name.consume_front("vgpr") || Name.consume_front("agpr");
  return General && !Name.consumeInteger(10, Index) ? Index : Absent;
}

// A register that only other releases have takes the units of the smallest one here that holds it.
inline void writePhysicalRegisters(TableFile &File, const TargetRegisterInfo &Info, const Additions &Added,
                                   unsigned ClassCount) {
  Names Texts;
  std::vector<Row> Units(Info.getNumRegs());
  Interner<Row> Memberships;
  Interner<SparseRow> Parts;
  for (unsigned Reg = 0; Reg < Info.getNumRegs(); ++Reg) {
    Texts.push_back(Reg ? StringRef(Info.getName(Reg)).lower() : "noreg");
    // Parts are stored as distances from the whole, which most tuples of a width share.
    SparseRow Distances;
    if (Reg) {
      for (MCRegUnit Unit : Info.regunits(Reg))
        Units[Reg].push_back(static_cast<unsigned>(Unit));
      for (MCSubRegIndexIterator Part(Reg, &Info); Part.isValid(); ++Part)
        Distances[Part.getSubRegIndex()] = uint16_t(Part.getSubReg().id() - Reg);
    }
    File.push("reg.parts", 2, Parts(Distances));
    File.push("reg.base_class", 2, Reg ? classId(Info.getPhysRegBaseClass(Reg)) : Absent);
    File.push("reg.constant", 1, Reg && Info.isConstantPhysReg(Reg));
    File.push("reg.index", 2, hardwareIndex(Texts.back()));
    File.push("reg.membership", 2, Memberships(bitSet(ClassCount, [&](unsigned Class) {
                return Class < Info.getNumRegClasses() && Info.getRegClass(Class)->contains(Reg);
              })));
  }
  for (const auto &[Name, Whole] : Added.Entries) {
    Texts.push_back(Name);
    Units.push_back(Row(Units[Whole]));
    File.push("reg.parts", 2, Parts({}));
    File.push("reg.base_class", 2, Absent);
    File.push("reg.constant", 1, Info.isConstantPhysReg(Whole));
    File.push("reg.index", 2, Absent);
    File.push("reg.membership", 2, Memberships(bitSet(ClassCount, [](unsigned) { return false; })));
  }
  File.names("reg", Texts, TableFile::Overlaps);
  File.lists("reg.units", 2, Units, TableFile::Overlaps);
  File.maps("parts", Parts.Values);
  File.matrix("membership.classes", 1, Memberships.Values);
  File.push("unit.count", 2, Info.getNumRegUnits());
}

inline void writeMasks(TableFile &File, const TargetRegisterInfo &Info, unsigned RegisterCount) {
  Names Texts;
  for (auto [Name, Mask] : zip(Info.getRegMaskNames(), Info.getRegMasks())) {
    Texts.push_back(StringRef(Name).lower());
    const uint32_t *Words = Mask;
    File.column("mask.preserved", 1, bitSet(RegisterCount, [&](unsigned Reg) {
                  return Reg < Info.getNumRegs() && Words[Reg / 32] >> Reg % 32 & 1;
                }));
  }
  File.names("mask", Texts);
}

inline void writeRegisters(TableFile &File, const std::vector<Variant> &Variants,
                           const std::vector<Release> &Releases) {
  const TargetRegisterInfo &Info = Variants.front().registers();
  Additions Classes(classIds(Info), Releases, &Release::Classes);
  Additions Registers(registerIds(Info), Releases, &Release::Registers);
  writeClasses(File, Info, Classes);
  writeSubRegisters(File, Info);
  writePhysicalRegisters(File, Info, Registers, Info.getNumRegClasses() + Classes.Entries.size());
  writeMasks(File, Info, Info.getNumRegs() + Registers.Entries.size());
  for (const Variant &Mode : Variants)
    writeClassesByWidth(File, Mode);
}
