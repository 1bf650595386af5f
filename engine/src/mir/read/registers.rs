//! From the numbers and names of virtual registers to dense indices and classes.

use ahash::AHashMap;
use wavelift_components::target::{Bank, RegClass};
use wavelift_components::{RegisterName, Span, VirtualReg, VirtualRegister};

use super::Declaration;
use crate::mir::MAX_NUMBER;
use crate::mir::error::Fault;

/// What GlobalISel writes in the place of a class: nothing, or a register bank.
const NO_CLASS: [&str; 6] = ["", "_", "sgpr", "vgpr", "agpr", "vcc"];

/// How many entries are made ahead of need.
const DENSE_STEP: usize = 256;

/// A register number, whether or not the body uses it. Most listed registers were coalesced away.
#[derive(Clone, Copy, Default)]
struct Listing {
    reg: Option<VirtualReg>,
    class: Option<RegClass>,
    listed: Span,
    is_whole_wave: bool,
}

/// A register that the body mentions.
struct Mentioned {
    name: RegisterName,
    first_mention: Span,
    listing: Listing,
    low_level_type: Span,
    has_class_at_def: bool,
}

pub(super) struct RegisterTable<'a> {
    source: &'a str,
    /// Numbers below this are in `dense`, which so stays in proportion to the text.
    dense_limit: usize,
    dense: Vec<Listing>,
    sparse: AHashMap<u32, Listing>,
    named: AHashMap<&'a str, VirtualReg>,
    mentioned: Vec<Mentioned>,
    next_number: u32,
}

impl<'a> RegisterTable<'a> {
    pub fn new(source: &'a str, document_bytes: usize) -> Self {
        Self {
            source,
            dense_limit: document_bytes / 16,
            dense: Vec::new(),
            sparse: AHashMap::new(),
            named: AHashMap::new(),
            mentioned: Vec::new(),
            next_number: 0,
        }
    }

    #[inline]
    fn listing(&mut self, number: u32) -> &mut Listing {
        if (number as usize) < self.dense.len() {
            &mut self.dense[number as usize]
        } else {
            self.new_slot(number)
        }
    }

    #[cold]
    fn new_slot(&mut self, number: u32) -> &mut Listing {
        let index = number as usize;
        if index >= self.dense_limit {
            return self.sparse.entry(number).or_default();
        }
        self.dense.resize((index + DENSE_STEP).min(self.dense_limit), Listing::default());
        &mut self.dense[index]
    }

    #[inline]
    fn take_number(&mut self, number: u32, position: Span) -> Result<&mut Listing, Fault> {
        if number > MAX_NUMBER {
            return Err(Fault::new(
                position,
                format!("register numbers above {MAX_NUMBER} are not supported"),
            ));
        }
        self.next_number = self.next_number.max(number + 1);
        Ok(self.listing(number))
    }

    /// The class of that name; `None` for what stands in its place before instruction selection.
    pub fn class(&self, name: Span) -> Result<Option<RegClass>, Fault> {
        let text = &self.source[name.range()];
        match RegClass::named(text) {
            None if !NO_CLASS.contains(&text) => Err(Fault::unknown(name, "register class", text)),
            class => Ok(class),
        }
    }

    /// Takes an entry of `registers:`.
    #[inline]
    pub fn declare(
        &mut self,
        number: u32,
        position: Span,
        class: Option<RegClass>,
        class_name: Span,
    ) -> Result<(), Fault> {
        let listing = self.take_number(number, position)?;
        if !listing.listed.is_empty() {
            return Err(Fault::new(position, format!("register %{number} is listed twice")));
        }
        (listing.class, listing.listed) = (class, class_name);
        Ok(())
    }

    pub fn mark_whole_wave(&mut self, number: u32) {
        self.listing(number).is_whole_wave = true;
    }

    #[inline]
    pub fn numbered(&mut self, number: u32, position: Span) -> Result<VirtualReg, Fault> {
        let next = VirtualReg(self.mentioned.len() as u32);
        let listing = self.take_number(number, position)?;
        let (reg, listing) = (*listing.reg.get_or_insert(next), *listing);
        if reg == next {
            self.mention(RegisterName::Number(number), position, listing);
        }
        Ok(reg)
    }

    pub fn named(&mut self, name: Span) -> VirtualReg {
        let next = VirtualReg(self.mentioned.len() as u32);
        let reg = *self.named.entry(&self.source[name.range()]).or_insert(next);
        if reg == next {
            self.mention(RegisterName::Named(name), name, Listing::default());
        }
        reg
    }

    fn mention(&mut self, name: RegisterName, first_mention: Span, listing: Listing) {
        let low_level_type = Span::EMPTY;
        self.mentioned.push(Mentioned {
            name,
            first_mention,
            listing,
            low_level_type,
            has_class_at_def: false,
        });
    }

    /// Takes a `:class` in the body.
    pub fn set_class(&mut self, reg: VirtualReg, name: Span, is_def: bool) -> Result<(), Fault> {
        let text = &self.source[name.range()];
        let mentioned = &mut self.mentioned[reg.index()];
        mentioned.has_class_at_def |= is_def;
        match mentioned.listing.class {
            Some(known) if known.name() == text => Ok(()),
            Some(known) => {
                self.class(name)?;
                Err(Fault::new(name, format!("the register already has the class `{}`", known.name())))
            }
            None => {
                let generic = || Fault::new(name, "this is generic MIR; run instruction selection first");
                self.mentioned[reg.index()].listing.class = Some(self.class(name)?.ok_or_else(generic)?);
                Ok(())
            }
        }
    }

    pub fn set_low_level_type(&mut self, reg: VirtualReg, text: Span) {
        self.mentioned[reg.index()].low_level_type = text;
    }

    /// Whether any register is an AGPR, if only one that is listed and never mentioned.
    pub fn has_agpr_class(&self) -> bool {
        let listings =
            self.dense.iter().chain(self.sparse.values()).chain(self.mentioned.iter().map(|it| &it.listing));
        listings.filter_map(|listing| listing.class).any(|class| class.bank() == Bank::Agpr)
    }

    /// The registers, how each was declared, and the next free number.
    pub fn finish(self) -> Result<(Vec<VirtualRegister>, Vec<Declaration>, u32), Fault> {
        let complete = |(index, mentioned): (usize, Mentioned)| {
            let Mentioned { name, low_level_type, listing, .. } = mentioned;
            let class = listing
                .class
                .ok_or_else(|| Fault::new(mentioned.first_mention, "the register has no class"))?;
            let id = VirtualReg(index as u32);
            let is_fragile = listing.listed.is_empty() && !mentioned.has_class_at_def;
            Ok((
                VirtualRegister { id, class, name, low_level_type, is_whole_wave: listing.is_whole_wave },
                Declaration { class, listed: listing.listed, is_fragile },
            ))
        };
        let (registers, declarations) =
            self.mentioned.into_iter().enumerate().map(complete).collect::<Result<_, _>>()?;
        Ok((registers, declarations, self.next_number))
    }
}
