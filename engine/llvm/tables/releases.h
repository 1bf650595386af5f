// What other releases of LLVM have, as text. describe.cpp writes it for those that ship headers.
//
//   release N       what follows is all that release N has
//   since N         what follows is added to LLVM 22's, in release N and all later ones
//   opcode NAME | DEFINITIONS | FLAG... | OPERAND... | IMPLICIT DEFINITION... | IMPLICIT USE...
//   derive OLD | NEW | EDIT...          LLVM 22's pseudos OLD, changed; each * in NEW is what it was in OLD
//   class NAME | SUPERCLASS...          the smallest first
//   register NAME | SUPER-REGISTER...   the smallest first
//
// An OPERAND is TYPE/NAME/CLASS/BITS/TIED TO/EARLY CLOBBER, with - for none; those at the end may be left out.
// Under `release`, TYPE and NAME are that release's own numbers. Under `since`, they are LLVM 22's number and a word.
// An EDIT is + to append an immediate, -NAME or -tied to drop an operand, or INDEX:CLASS.
#pragma once

#include "table_file.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <istream>

using namespace llvm;

// A set of releases has a bit for each, from this one on. `Release` in components/src/target agrees.
constexpr unsigned FirstRelease = 19, OwnRelease = 22, LastRelease = 24;

constexpr uint64_t releasesSince(unsigned First) {
  return ((2 << (LastRelease - FirstRelease)) - 1) & ~((1 << (First - FirstRelease)) - 1);
}

// A name, and each field after it as a list of words.
struct Described {
  std::string Name;
  std::vector<Names> Fields;
};

struct Release {
  uint64_t Set;
  bool IsComplete;
  std::vector<Described> Opcodes, Derivations, Classes, Registers;
};

inline std::vector<Release> readReleases(std::istream &Input) {
  const std::map<StringRef, std::vector<Described> Release::*> Lists = {
      {"opcode", &Release::Opcodes}, {"derive", &Release::Derivations},
      {"class", &Release::Classes}, {"register", &Release::Registers}};
  std::vector<Release> Releases;
  for (std::string Line; std::getline(Input, Line);) {
    auto [Kind, Rest] = StringRef(Line).split('#').first.trim().split(' ');
    if (unsigned Number; (Kind == "release" || Kind == "since") && !Rest.getAsInteger(10, Number)) {
      bool IsComplete = Kind == "release";
      Releases.push_back({IsComplete ? 1u << (Number - FirstRelease) : releasesSince(Number), IsComplete});
    } else if (!Releases.empty() && Lists.count(Kind)) {
      Described &Entry = (Releases.back().*Lists.at(Kind)).emplace_back(Described{Rest.split('|').first.trim().str()});
      for (StringRef Field : split(Rest.split('|').second, '|')) {
        SmallVector<StringRef> Words;
        SplitString(Field, Words);
        Entry.Fields.emplace_back(Words.begin(), Words.end());
      }
      Entry.Fields.resize(5);
    } else if (!Kind.empty()) {
      fail("cannot read the line " + Line);
    }
  }
  return Releases;
}

// The classes or registers that LLVM 22 lacks, each with the id of the smallest one around it that LLVM 22 has.
class Additions {
public:
  std::vector<std::pair<std::string, unsigned>> Entries;

  Additions(const StringMap<unsigned> &Ids, const std::vector<Release> &Releases,
            std::vector<Described> Release::*List) {
    for (const Release &Other : Releases)
      for (const auto &[Name, Fields] : Other.*List) {
        bool IsNew = !Ids.contains(Name) && !Sets.contains(Name);
        Sets[Name] |= Other.Set;
        auto Around = find_if(Fields[0], [&](const std::string &Larger) { return Ids.contains(Larger); });
        if (IsNew && Around != Fields[0].end())
          Entries.emplace_back(Name, Ids.lookup(*Around));
      }
  }

  uint64_t releasesWith(StringRef Name, bool IsOwn) const {
    return Sets.lookup(Name) | (IsOwn ? releasesSince(OwnRelease) : 0);
  }

private:
  StringMap<uint64_t> Sets;
};
