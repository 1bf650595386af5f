// The container that components/src/target/data.rs reads in place: a directory of named columns,
// each a flat little-endian array. Lists, sparse maps and hashed names are built from columns.
#pragma once

#include "llvm/ADT/Twine.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <vector>

using Row = std::vector<uint64_t>;
using SparseRow = std::map<uint64_t, uint64_t>;
using Names = std::vector<std::string>;

// Stands for a missing opcode, class or index in a column of 16-bit values.
constexpr uint64_t Absent = 0xffff;

[[noreturn]] inline void fail(const llvm::Twine &Message) { llvm::reportFatalUsageError(Message); }

// Numbers distinct values in order of first appearance.
template <typename T> struct Interner {
  std::vector<T> Values;
  std::map<T, uint64_t> Ids;

  uint64_t operator()(const T &Value) {
    auto [Entry, IsNew] = Ids.try_emplace(Value, Values.size());
    if (IsNew)
      Values.push_back(Value);
    return Entry->second;
  }
};

// A set of numbers below Size, as bytes.
template <typename Predicate> Row bitSet(unsigned Size, Predicate Contains) {
  Row Bytes((Size + 7) / 8);
  for (unsigned Bit = 0; Bit < Size; ++Bit)
    Bytes[Bit / 8] |= uint64_t(bool(Contains(Bit))) << Bit % 8;
  return Bytes;
}

// Must agree with `hash` in data.rs: whole words first, then the remaining bytes as one word.
inline uint32_t hashName(const std::string &Name) {
  uint64_t Hash = Name.size();
  for (size_t Start = 0; Start <= Name.size(); Start += 8) {
    uint64_t Word = 0;
    for (size_t At = Start; At < std::min(Start + 8, Name.size()); ++At)
      Word |= uint64_t(uint8_t(Name[At])) << 8 * (At - Start);
    Hash = (llvm::rotl(Hash, 29) ^ Word) * 0x9e3779b97f4a7c15;
  }
  return Hash >> 40;
}

class TableFile {
public:
  // Whether lists may overlap in storage. The search is quadratic, and pays for register tuples,
  // whose names and units are windows on one long run.
  enum Sharing { EqualLists, Overlaps };

  // Appends a value to a column of Width-byte values.
  void push(const std::string &Name, unsigned Width, uint64_t Value) {
    if (!llvm::isUIntN(8 * Width, Value))
      fail("a value does not fit column " + Name);
    Columns[Name].Width = Width;
    append(Columns[Name].Bytes, Width, Value);
  }

  void column(const std::string &Name, unsigned Width, const Row &Values) {
    for (uint64_t Value : Values)
      push(Name, Width, Value);
  }

  // Rows of one length, end to end.
  void matrix(const std::string &Name, unsigned Width, const std::vector<Row> &Rows) {
    for (const Row &Values : Rows)
      column(Name, Width, Values);
  }

  void lists(const std::string &Name, unsigned Width, const std::vector<Row> &Rows,
             Sharing Share = EqualLists) {
    std::vector<size_t> LongestFirst(Rows.size());
    std::iota(LongestFirst.begin(), LongestFirst.end(), 0);
    std::stable_sort(LongestFirst.begin(), LongestFirst.end(),
                     [&](size_t A, size_t B) { return Rows[A].size() > Rows[B].size(); });
    Row Items;
    std::map<Row, size_t> Starts;
    for (size_t Index : LongestFirst)
      if (!Starts.count(Rows[Index]))
        Starts[Rows[Index]] = place(Items, Rows[Index], Share);
    column(Name + ".items", Width, Items);
    for (const Row &Values : Rows) {
      push(Name + ".start", 4, Starts[Values]);
      push(Name + ".length", 2, Values.size());
    }
  }

  // A map from 16 bits to 16 bits per row, as sorted keys beside their values.
  void maps(const std::string &Name, const std::vector<SparseRow> &Rows) {
    std::vector<Row> Keys(Rows.size()), Values(Rows.size());
    for (size_t Index = 0; Index < Rows.size(); ++Index)
      for (auto [Key, Value] : Rows[Index]) {
        Keys[Index].push_back(Key);
        Values[Index].push_back(Value);
      }
    lists(Name + ".keys", 2, Keys);
    lists(Name + ".values", 2, Values);
  }

  // Texts with an open-addressed hash table, at most half full, of their indices.
  void names(const std::string &Name, const Names &Texts, Sharing Share = EqualLists) {
    std::vector<Row> Rows;
    Row Slots(llvm::PowerOf2Ceil(2 * Texts.size()), Absent);
    for (const std::string &Text : Texts) {
      size_t Slot = hashName(Text) % Slots.size();
      while (Slots[Slot] != Absent)
        Slot = (Slot + 1) % Slots.size();
      if (!Text.empty())
        Slots[Slot] = Rows.size();
      Rows.emplace_back(Text.begin(), Text.end());
    }
    if (Texts.size() >= Absent)
      fail("too many names in " + Name);
    lists(Name, 1, Rows, Share);
    column(Name + ".slots", 2, Slots);
  }

  // The column count, then per column a padded name, width, offset and size, then the columns.
  void write(llvm::raw_ostream &Out) const {
    constexpr size_t NameBytes = 52, EntryBytes = NameBytes + 12;
    std::string Directory, Body;
    append(Directory, 4, Columns.size());
    for (const auto &[Name, Data] : Columns) {
      if (Name.size() >= NameBytes)
        fail("column name too long: " + Name);
      Directory += Name + std::string(NameBytes - Name.size(), '\0');
      append(Directory, 4, Data.Width);
      append(Directory, 4, 4 + Columns.size() * EntryBytes + Body.size());
      append(Directory, 4, Data.Bytes.size());
      Body += Data.Bytes;
    }
    Out << Directory << Body;
  }

private:
  struct Column {
    unsigned Width;
    std::string Bytes;
  };
  std::map<std::string, Column> Columns;

  static void append(std::string &Bytes, unsigned Width, uint64_t Value) {
    for (unsigned Byte = 0; Byte < Width; ++Byte)
      Bytes.push_back(char(Value >> 8 * Byte));
  }

  static size_t place(Row &Items, const Row &Values, Sharing Share) {
    size_t Shared = 0;
    if (Share == Overlaps) {
      auto Found = std::search(Items.begin(), Items.end(), Values.begin(), Values.end());
      if (Found != Items.end())
        return Found - Items.begin();
      Shared = std::min(Items.size(), Values.size());
      while (!std::equal(Items.end() - Shared, Items.end(), Values.begin()))
        --Shared;
    }
    Items.insert(Items.end(), Values.begin() + Shared, Values.end());
    return Items.size() - Values.size();
  }
};
