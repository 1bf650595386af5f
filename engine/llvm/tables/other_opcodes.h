// The opcodes that another release adds, or lays out otherwise. Each gets an entry after LLVM 22's.
//
// A release's numbers for operand types and names are private, and its classes do not vary by GPU. They are
// translated by what stands in the same place in LLVM 22, in most of the opcodes that both have.
#pragma once

#include "opcode_table.h"
#include "registers.h"
#include "roles.h"

#include "llvm/Support/Regex.h"

template <typename Value> class Votes {
public:
  void add(const std::string &Key, Value Choice) { ++Counts[Key][Choice]; }

  std::optional<Value> winner(const std::string &Key) const {
    auto Found = Counts.find(Key);
    if (Found == Counts.end())
      return std::nullopt;
    return max_element(Found->second, less_second())->first;
  }

private:
  std::map<std::string, std::map<Value, unsigned>> Counts;
};

class OtherOpcodes {
public:
  OtherOpcodes(OpcodeTable &Table, const std::vector<Variant> &Variants, const OperandNames &Operands,
               const Release &Other)
      : Table(Table), Variants(Variants), Operands(Operands), Other(Other),
        Classes(classIds(Variants.front().registers())), Registers(registerIds(Variants.front().registers())) {
    for (unsigned Id = 0; Id < Table.Entries.size(); ++Id)
      Ids[Table.Entries[Id].Name].push_back(Id);
    if (Other.IsComplete)
      for (const Described &Opcode : Other.Opcodes)
        vote(Opcode);
  }

  void merge() {
    for (const Described &Opcode : Other.Opcodes) {
      const std::vector<unsigned> &Known = Ids[Opcode.Name];
      const OpcodeEntry *Own = own(Opcode);
      OpcodeEntry Entry{Opcode.Name, shape(Opcode, Own), Own ? Own->Behaviour : 0, Other.Set};
      // The hardware writes what LLVM 22 says that it does. An instruction that does not show it stays unknown.
      if (Own && !all_of(Own->Form.ImplicitDefs, [&](uint64_t Reg) { return is_contained(Entry.Form.ImplicitDefs, Reg); }))
        continue;
      auto Same = find_if(Known, [&](unsigned Id) { return matches(Opcode, Entry.Form, Table.Entries[Id].Form); });
      for (unsigned Id : Known)
        Table.Entries[Id].Releases &= ~Other.Set;
      if (Same != Known.end()) {
        Table.Entries[*Same].Releases |= Other.Set;
        continue;
      }
      if (!Own)
        Entry.Behaviour = behaviourOfNearest(Entry);
      Table.Entries.push_back(Entry);
    }
    for (const Described &Derivation : Other.Derivations)
      derive(Derivation);
  }

private:
  enum Field { Definitions, Flags, Explicit, ImplicitDefs, ImplicitUses };
  enum Part { Type, Name, Class, Bits, TiedTo, EarlyClobber };

  OpcodeTable &Table;
  const std::vector<Variant> &Variants;
  const OperandNames &Operands;
  const Release &Other;
  StringMap<unsigned> Classes, Registers;
  StringMap<std::vector<unsigned>> Ids;
  Votes<uint64_t> Types, ClassRows;
  Votes<std::optional<unsigned>> OperandIds;

  static Names parts(StringRef Operand) {
    auto Words = split(Operand, '/');
    Names Parts;
    for (StringRef Word : Words)
      Parts.push_back(Word.str());
    Parts.resize(EarlyClobber + 1, "-");
    return Parts;
  }

  static int number(const std::string &Text) { return Text == "-" ? -1 : std::stoi(Text); }

  const OpcodeEntry *own(const Described &Opcode) {
    const std::vector<unsigned> &Known = Ids[Opcode.Name];
    return Known.empty() || Known.front() >= Table.OwnCount ? nullptr : &Table.Entries[Known.front()];
  }

  // Lane masks have one bit before LLVM 22, and a wave's worth from then on.
  bool isAsWide(const Names &Parts, const OperandShape &Operand) const {
    int Wanted = number(Parts[Bits]);
    auto Fits = [&](uint64_t Id) {
      const TargetRegisterInfo &Info = Variants.front().registers();
      return Id == Absent || int(Info.getRegSizeInBits(*Info.getRegClass(Id))) == Wanted;
    };
    return Wanted <= 1 || all_of(Table.ClassRows.Values[Operand.ClassRow], Fits);
  }

  void vote(const Described &Opcode) {
    const OpcodeEntry *Own = own(Opcode);
    if (!Own || Own->Form.Operands.size() != Opcode.Fields[Explicit].size())
      return;
    for (auto [Text, Operand] : zip(Opcode.Fields[Explicit], Own->Form.Operands)) {
      Names Parts = parts(Text);
      OperandIds.add(Parts[Name], Parts[Name] == "-" ? std::nullopt : Operand.Name);
      if (isAsWide(Parts, Operand)) {
        Types.add(Parts[Type], Operand.Type);
        ClassRows.add(Parts[Class], Operand.ClassRow);
      }
    }
  }

  OperandShape operand(const Names &Parts) {
    uint64_t ClassId = Classes.contains(Parts[Class]) ? Classes.lookup(Parts[Class]) : Absent;
    uint64_t ClassRow = ClassRows.winner(Parts[Class]).value_or(Table.ClassRows(Row(Variants.size(), ClassId)));
    OperandShape Operand{MCOI::OPERAND_UNKNOWN, std::nullopt, ClassRow, number(Parts[TiedTo]), Parts[EarlyClobber] == "1"};
    if (Other.IsComplete) {
      Operand.Type = Types.winner(Parts[Type]).value_or(Operand.Type);
      Operand.Name = OperandIds.winner(Parts[Name]).value_or(std::nullopt);
    } else {
      Operand.Type = number(Parts[Type]);
      if (Parts[Name] != "-")
        Operand.Name = Operands.Texts.Ids.at(Parts[Name]);
    }
    return Operand;
  }

  // An opcode that LLVM 22 has too does the same, whatever its operands.
  Shape shape(const Described &Opcode, const OpcodeEntry *Own) {
    Shape Form;
    Form.DefCount = number(Opcode.Fields[Definitions].at(0));
    for (const std::string &Text : Opcode.Fields[Explicit])
      Form.Operands.push_back(operand(parts(Text)));
    for (auto [Field, List] : {std::pair(ImplicitDefs, &Form.ImplicitDefs), {ImplicitUses, &Form.ImplicitUses}})
      for (const std::string &Reg : Opcode.Fields[Field])
        List->push_back(Registers.at(Reg));
    if (Own) {
      std::tie(Form.Flags, Form.Roles, Form.AccessBytes) = std::tie(Own->Form.Flags, Own->Form.Roles, Own->Form.AccessBytes);
      return Form;
    }
    auto Grant = [&](const std::string &Role, bool Value) { Form.Roles |= uint64_t(Value) << Table.RoleNames.Ids.at(Role); };
    for (const std::string &Flag : Opcode.Fields[Flags])
      if (Table.FlagNames.Ids.count(Flag))
        Form.Flags |= uint64_t(1) << Table.FlagNames(Flag);
      else
        Grant(Flag, true);
    auto HasFlag = [&](const char *Flag) { return Table.has(Form, Flag); };
    Operation(Opcode.Name, HasFlag).roles(Grant);
    return Form;
  }

  void derive(const Described &Derivation) {
    Regex Old("^" + join(split(Derivation.Name, '*'), "(.*)") + "$");
    size_t Before = Table.Entries.size();
    for (unsigned Id = 0; Id < Table.OwnCount; ++Id) {
      SmallVector<StringRef> Found;
      std::string Name = Table.Entries[Id].Name;
      if (!Variants.front().instructions().get(Id).isPseudo() || !Old.match(Name, &Found))
        continue;
      OpcodeEntry Entry{"", Table.Entries[Id].Form, Table.Entries[Id].Behaviour, Other.Set};
      unsigned Wildcards = 0;
      for (char Letter : Derivation.Fields[0].at(0))
        Entry.Name += Letter == '*' ? Found[++Wildcards].str() : std::string(1, Letter);
      for (StringRef Edit : Derivation.Fields[1])
        edit(Entry.Form.Operands, Edit);
      if (Entry.Name == Name)
        Table.Entries[Id].Releases &= ~Other.Set;
      Table.Entries.push_back(Entry);
    }
    if (Table.Entries.size() == Before)
      fail("no opcode matches " + Derivation.Name);
  }

  void edit(std::vector<OperandShape> &List, StringRef Edit) {
    if (Edit == "+")
      List.push_back(operand(parts(std::to_string(MCOI::OPERAND_IMMEDIATE))));
    else if (Edit == "-tied")
      erase_if(List, [](const OperandShape &Operand) { return Operand.TiedTo >= 0; });
    else if (Edit.consume_front("-"))
      erase_if(List, [&](const OperandShape &Operand) { return Operand.Name == Operands.Texts.Ids.at(Edit.str()); });
    else
      List.at(number(Edit.str())).ClassRow = Table.ClassRows(Row(Variants.size(), Classes.at(Edit.split(':').second)));
  }

  bool matches(const Described &Opcode, const Shape &New, const Shape &Old) const {
    if (std::tie(New.DefCount, New.ImplicitDefs, New.ImplicitUses) != std::tie(Old.DefCount, Old.ImplicitDefs, Old.ImplicitUses) ||
        New.Operands.size() != Old.Operands.size())
      return false;
    for (auto [Text, Ours, Theirs] : zip(Opcode.Fields[Explicit], New.Operands, Old.Operands)) {
      bool IsRenamed = Ours.Name && Theirs.Name && Ours.Name != Theirs.Name;
      if (IsRenamed || Ours.TiedTo != Theirs.TiedTo || Ours.IsEarlyClobber != Theirs.IsEarlyClobber ||
          !isAsWide(parts(Text), Theirs))
        return false;
    }
    return true;
  }

  // Only times are taken over: those of the opcode on the same unit whose name begins most alike.
  uint64_t behaviourOfNearest(const OpcodeEntry &Entry) {
    auto Likeness = [&](const OpcodeEntry &Known) {
      auto IsAlike = [&](const char *Flag) { return Table.has(Known.Form, Flag) == Table.has(Entry.Form, Flag); };
      auto Differs = std::mismatch(Entry.Name.begin(), Entry.Name.end(), Known.Name.begin(), Known.Name.end());
      return std::pair(all_of(std::array{"SALU", "VALU", "MAI", "WMMA"}, IsAlike), Differs.first - Entry.Name.begin());
    };
    const OpcodeEntry *Nearest = nullptr;
    for (const OpcodeEntry &Known : ArrayRef(Table.Entries).take_front(Table.OwnCount))
      if (!Nearest || (Known.Name[0] == Entry.Name[0] && Likeness(Known) > Likeness(*Nearest)))
        Nearest = &Known;
    std::vector<Row> PerVariant = Table.Behaviours.Values[Nearest->Behaviour];
    for (Row &Facts : PerVariant)
      std::tie(Facts[2], Facts[4]) = std::pair(1, Absent);
    return Table.Behaviours(PerVariant);
  }
};
