// Memory operands as flat facts: a base pointer and an offset, the object that the address lies in,
// alias scopes and access types. What is not understood is unknown, which only costs freedom to reorder.
#pragma once

#include "interface.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/MachineMemOperand.h"
#include "llvm/IR/GlobalVariable.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

namespace wavelift {
using namespace llvm;

class MemoryExport {
public:
  explicit MemoryExport(const DataLayout &Layout) : Layout(Layout) {}

  Range add(ArrayRef<MachineMemOperand *> Operands) {
    uint32_t Start = Accesses.size();
    for (const MachineMemOperand *Operand : Operands)
      Accesses.push_back(describe(*Operand));
    return {Start, uint32_t(Accesses.size())};
  }

  RawMemory view() const { return {Accesses, ScopeLists, Scopes, TypeParents}; }

private:
  // How many values one query may visit, and how deep a type tree may be.
  static constexpr unsigned MaxSteps = 32;

  RawAccess describe(const MachineMemOperand &Operand) {
    RawAccess Access;
    Access.Flags = Operand.isLoad() * Load | Operand.isStore() * Store | Operand.isVolatile() * Volatile |
                   isStrongerThanUnordered(Operand.getMergedOrdering()) * Ordered |
                   Operand.isInvariant() * Invariant | Operand.isDereferenceable() * Dereferenceable;
    Access.AddressSpace = Operand.getAddrSpace();
    if (LocationSize Size = Operand.getSize(); Size.hasValue() && !Size.isScalable())
      Access.Size = Size.getValue().getFixedValue();
    Access.Offset = Operand.getOffset();
    auto *Slot = dyn_cast_if_present<FixedStackPseudoSourceValue>(Operand.getPseudoValue());
    if (const Value *Pointer = Operand.getValue()) {
      const Value *Base = stripOffsets(Pointer, Access.Offset);
      Access.Pointer = id(Base);
      Access.Object = objectOf(Base);
    } else if (Slot && Slot->getFrameIndex() >= 0) {
      Access.Pointer = id(Slot);
      Access.Object = {ObjectKind::StackSlot, uint32_t(Slot->getFrameIndex())};
    }
    AAMDNodes Tags = Operand.getAAInfo();
    Access.Scopes = scopeList(Tags.Scope);
    Access.NoAlias = scopeList(Tags.NoAlias);
    // A tag is {base type, scalar type, offset}.
    Access.Type = child(Tags.TBAA, 0) ? scalarType(child(Tags.TBAA, 1), 0) : None;
    return Access;
  }

  // Numbers in the order of first use, so that nothing depends on addresses.
  uint32_t id(const void *Thing) { return Ids.try_emplace(Thing, Ids.size()).first->second; }

  // LLVM's own routine also looks through casts between address spaces, across which offsets do not compare.
  const Value *stripOffsets(const Value *Pointer, int64_t &Offset) const {
    for (unsigned Step = 0; Step < MaxSteps; ++Step) {
      auto *Element = dyn_cast<GEPOperator>(Pointer);
      if (!Element)
        break;
      APInt Bytes(Layout.getIndexTypeSizeInBits(Pointer->getType()), 0);
      int64_t Sum;
      if (!Element->accumulateConstantOffset(Layout, Bytes) || !Bytes.isSignedIntN(64) ||
          AddOverflow(Offset, Bytes.getSExtValue(), Sum))
        break;
      Offset = Sum;
      Pointer = Element->getPointerOperand();
    }
    return Pointer;
  }

  RawObject objectOf(const Value *Pointer) {
    auto [Known, IsNew] = Objects.try_emplace(Pointer);
    if (IsNew)
      Known->second = classify(onlyOrigin(Pointer));
    return Known->second;
  }

  // The one value that all ways back from a pointer end in, if there is one.
  static const Value *onlyOrigin(const Value *Pointer) {
    SmallSetVector<const Value *, MaxSteps> Seen;
    Seen.insert(getUnderlyingObject(Pointer, MaxSteps));
    const Value *Found = nullptr;
    for (unsigned Next = 0; Next < Seen.size(); ++Next) {
      if (!isa<PHINode, SelectInst>(Seen[Next])) {
        if (std::exchange(Found, Seen[Next]))
          return nullptr;
        continue;
      }
      for (const Value *Input : drop_begin(cast<User>(Seen[Next])->operands(), isa<SelectInst>(Seen[Next])))
        if (Seen.insert(getUnderlyingObject(Input, MaxSteps)) && Seen.size() > MaxSteps)
          return nullptr;
    }
    return Found;
  }

  RawObject classify(const Value *Origin) {
    if (auto *Parameter = dyn_cast_if_present<Argument>(Origin))
      return {Parameter->hasNoAliasAttr() ? ObjectKind::NoAliasArgument : ObjectKind::Argument,
              Parameter->getArgNo()};
    if (isa_and_present<AllocaInst>(Origin))
      return {ObjectKind::Alloca, id(Origin)};
    auto *Variable = dyn_cast_if_present<GlobalVariable>(Origin);
    if (!Variable)
      return {};
    // All LDS that is sized at launch starts at one address, whatever it is called.
    bool IsDynamic = Variable->isDeclaration() && Variable->getAddressSpace() == AMDGPUAS::LOCAL_ADDRESS;
    return {ObjectKind::Global, IsDynamic ? None : id(Variable)};
  }

  static const MDNode *child(const MDNode *Node, unsigned Index) {
    return Node && Index < Node->getNumOperands() ? dyn_cast_if_present<MDNode>(Node->getOperand(Index).get())
                                                  : nullptr;
  }

  // Each scope of a list names its domain second.
  uint32_t scopeList(const MDNode *List) {
    if (!List)
      return None;
    auto [Known, IsNew] = ListsByNode.try_emplace(List, None);
    if (!IsNew)
      return Known->second;
    uint32_t Start = Scopes.size();
    for (unsigned Index = 0; Index < List->getNumOperands(); ++Index) {
      const MDNode *Scope = child(List, Index), *Domain = child(Scope, 1);
      if (!Domain)
        return None;
      Scopes.push_back({id(Domain), id(Scope)});
    }
    ScopeLists.push_back({Start, uint32_t(Scopes.size())});
    return Known->second = ScopeLists.size() - 1;
  }

  // A scalar type is {name, parent, 0}, and a root {name}.
  uint32_t scalarType(const MDNode *Node, unsigned Depth) {
    if (auto Known = TypesByNode.find(Node); Known != TypesByNode.end())
      return Known->second;
    unsigned Fields = Node ? Node->getNumOperands() : 0;
    if (Fields == 0 || Fields > 3 || Depth == MaxSteps ||
        !isa_and_present<MDString>(Node->getOperand(0).get()))
      return None;
    uint32_t Parent = scalarType(child(Node, 1), Depth + 1);
    if (Fields > 1 && Parent == None)
      return None;
    TypeParents.push_back(Parent);
    return TypesByNode[Node] = TypeParents.size() - 1;
  }

  const DataLayout &Layout;
  std::vector<RawAccess> Accesses;
  std::vector<Range> ScopeLists;
  std::vector<RawScope> Scopes;
  std::vector<uint32_t> TypeParents;
  DenseMap<const void *, uint32_t> Ids;
  DenseMap<const Value *, RawObject> Objects;
  DenseMap<const MDNode *, uint32_t> ListsByNode, TypesByNode;
};

} // namespace wavelift
