//! The blocks of a function's body.

use ahash::AHashMap;
use wavelift_components::target::{LaneMask, Opcode, OpcodeFlags, PhysReg, Target};
use wavelift_components::{
    Block, BlockId, InstructionFlags, Operand, Origin, PhysicalLiveIns, Span, Successor, Successors,
};

use super::cursor::Cursor;
use super::registers::RegisterTable;
use super::staging::{StagedBlock, Staging};
use crate::mir::error::Fault;
use crate::mir::ir::PointerResolver;
use crate::mir::{MAX_INSTRUCTIONS, MAX_NUMBER};

/// About how many bytes of text an instruction and an operand take, for sizing the staging vectors.
const BYTES_PER_INSTRUCTION: usize = 70;
const BYTES_PER_OPERAND: usize = 12;

pub(super) struct BodyReader<'a, 'r> {
    pub cursor: Cursor<'a>,
    pub target: Target,
    pub registers: &'r mut RegisterTable<'a>,
    pub pointers: PointerResolver<'a>,
    pub staging: Staging,
    /// Whether the instruction being read has an operand that nothing is known of.
    pub has_unknown_operand: bool,
    /// The name of each instruction that matches no description.
    pub unknown_names: Vec<Span>,
    /// Until all blocks are known, a `BlockId` holds the block's number, and this says where each was named.
    block_references: Vec<(u32, Span)>,
    /// The end of the last line that held a header or an instruction.
    content_end: usize,
    /// The `{` of the bundle being read.
    open_bundle: Option<Span>,
}

impl<'a, 'r> BodyReader<'a, 'r> {
    pub fn new(
        source: &'a str,
        body: Span,
        target: Target,
        registers: &'r mut RegisterTable<'a>,
        pointers: PointerResolver<'a>,
    ) -> Self {
        let bytes = body.range().len();
        let staging = Staging {
            instructions: Vec::with_capacity(bytes / BYTES_PER_INSTRUCTION),
            operands: Vec::with_capacity(bytes / BYTES_PER_OPERAND),
            ..Staging::default()
        };
        let (cursor, content_end) = (Cursor::new(source, body), body.start as usize);
        Self {
            cursor,
            target,
            registers,
            pointers,
            staging,
            has_unknown_operand: false,
            unknown_names: Vec::new(),
            block_references: Vec::new(),
            content_end,
            open_bundle: None,
        }
    }

    /// The function, the stretch of text that its blocks and instructions take up, and the unknown names.
    pub fn read(mut self) -> Result<(Staging, Span, Vec<Span>), Fault> {
        let start = self.cursor.at;
        while !self.cursor.is_done() {
            self.cursor.skip_spaces();
            if self.cursor.is_at_line_end() || self.cursor.peek() == b'#' {
                self.cursor.next_line();
            } else {
                self.read_line()?;
            }
        }
        self.require_closed_bundle()?;
        self.resolve_blocks()?;
        self.infer_successors();
        (self.staging.memory.scope_lists, self.staging.memory.type_parents) = self.pointers.finish();
        Ok((self.staging, Span::new(start, self.content_end), self.unknown_names))
    }

    /// Reads a line that is not blank. What stands alone on its line can later be copied as text.
    fn read_line(&mut self) -> Result<(), Fault> {
        let first_instruction = self.staging.instructions.len();
        let is_header = self.read_header_line()?;
        let mut is_plain = self.open_bundle.is_none();
        while !self.cursor.is_at_line_end() {
            is_plain &= self.read_instruction_or_brace()?;
        }
        self.cursor.next_line();
        let lines = self.cursor.span_from(std::mem::replace(&mut self.content_end, self.cursor.at));
        let block = self.staging.blocks.last_mut().expect("a line was read into a block");
        block.instructions.end = self.staging.instructions.len();
        match (is_header, &mut self.staging.instructions[first_instruction..]) {
            (true, []) if block.origin.lines != Span::EMPTY => block.origin.lines.end = lines.end,
            (true, _) => block.origin.lines = Span::EMPTY,
            (false, [only]) if is_plain => only.origin.lines = lines,
            (false, _) => {}
        }
        Ok(())
    }

    fn read_header_line(&mut self) -> Result<bool, Fault> {
        if self.cursor.starts_with("bb.") {
            self.read_label()?;
            return Ok(true);
        }
        let Some(block) = self.staging.blocks.last() else {
            return Err(self.cursor.fault("expected a block, such as `bb.0:`"));
        };
        let list = if block.instructions.is_empty() { self.cursor.peek_word() } else { "" };
        if !matches!(list, "successors" | "liveins") {
            return Ok(false);
        }
        self.cursor.at += list.len();
        self.cursor.expect(":")?;
        if list == "successors" {
            self.current_block().successors.get_or_insert_default();
        }
        while !self.cursor.is_at_line_end() {
            if list == "successors" { self.read_successor() } else { self.read_live_in() }?;
            self.cursor.skip_spaces();
            if !self.cursor.is_at_line_end() {
                self.cursor.expect(",")?;
            }
        }
        Ok(true)
    }

    fn current_block(&mut self) -> &mut StagedBlock {
        self.staging.blocks.last_mut().expect("a block was begun")
    }

    fn read_label(&mut self) -> Result<(), Fault> {
        self.require_closed_bundle()?;
        let start = self.cursor.at;
        self.cursor.eat("bb.");
        let number = self.cursor.small_number()?;
        let position = self.cursor.span_from(start);
        if number > MAX_NUMBER {
            return Err(Fault::new(position, format!("block numbers above {MAX_NUMBER} are not supported")));
        }
        let label = self.cursor.balanced(b":")?;
        self.cursor.expect(":")?;
        let next_instruction = self.staging.instructions.len();
        self.staging.blocks.push(StagedBlock {
            block: Block { id: BlockId(self.staging.blocks.len() as u32), number, label },
            origin: Origin { position, lines: self.cursor.span_from(self.content_end) },
            successors: None,
            live_ins: PhysicalLiveIns::default(),
            instructions: next_instruction..next_instruction,
        });
        Ok(())
    }

    fn read_successor(&mut self) -> Result<(), Fault> {
        let mut successor = Successor::from(self.read_block_reference()?);
        self.cursor.skip_spaces();
        if self.cursor.eat("(") {
            self.cursor.skip_spaces();
            successor.weight = Some(self.cursor.small_number()?);
            self.cursor.expect(")")?;
        }
        self.current_block().successors.get_or_insert_default().0.push(successor);
        Ok(())
    }

    fn read_live_in(&mut self) -> Result<(), Fault> {
        self.cursor.expect("$")?;
        let reg = self.cursor.known("register", PhysReg::named)?;
        let lanes = if self.cursor.eat(":") { LaneMask(self.cursor.number()?) } else { LaneMask::ALL };
        self.current_block().live_ins.0.push((reg, lanes));
        Ok(())
    }

    /// Reads `%bb.3` or `%bb.3.name`.
    pub fn read_block_reference(&mut self) -> Result<BlockId, Fault> {
        let start = self.cursor.at;
        self.cursor.expect("%bb.")?;
        let number = self.cursor.small_number()?;
        if self.cursor.eat(".") {
            self.cursor.ir_name();
        }
        self.block_references.push((number, self.cursor.span_from(start)));
        Ok(BlockId(number))
    }

    /// Returns whether an instruction was read whose text can stand for it in the output.
    fn read_instruction_or_brace(&mut self) -> Result<bool, Fault> {
        if self.cursor.peek() == b'}' {
            self.open_bundle.take().ok_or_else(|| self.cursor.fault("no bundle is open"))?;
            self.cursor.expect("}")?;
            return Ok(false);
        }
        if self.staging.instructions.len() == MAX_INSTRUCTIONS {
            return Err(self
                .cursor
                .fault(format!("the function has more than {MAX_INSTRUCTIONS} instructions")));
        }
        let is_loadable = self.read_instruction()?;
        if let (Some(_), [.., previous, last]) = (self.open_bundle, &mut self.staging.instructions[..]) {
            previous.instruction.flags |= InstructionFlags::BUNDLED_WITH_NEXT;
            last.instruction.flags |= InstructionFlags::BUNDLED_WITH_PREVIOUS;
        }
        if self.cursor.peek() == b'{' {
            self.require_closed_bundle()?;
            self.open_bundle = Some(Span::new(self.cursor.at, self.cursor.at + 1));
            self.cursor.expect("{")?;
            return Ok(false);
        }
        if !self.cursor.is_at_line_end() && self.cursor.peek() != b'}' {
            return Err(self.cursor.fault("expected `,` or the end of the instruction"));
        }
        Ok(is_loadable)
    }

    fn require_closed_bundle(&self) -> Result<(), Fault> {
        self.open_bundle.map_or(Ok(()), |brace| Err(Fault::new(brace, "the bundle is not closed")))
    }

    /// Turns block numbers into indices.
    fn resolve_blocks(&mut self) -> Result<(), Fault> {
        let mut ids = AHashMap::with_capacity(self.staging.blocks.len());
        for StagedBlock { block, origin, .. } in &self.staging.blocks {
            if ids.insert(block.number, block.id).is_some() {
                return Err(Fault::new(
                    origin.position,
                    format!("block bb.{} is defined twice", block.number),
                ));
            }
        }
        if let Some(&(number, position)) =
            self.block_references.iter().find(|(number, _)| !ids.contains_key(number))
        {
            return Err(Fault::new(position, format!("there is no block bb.{number}")));
        }
        let lists = self.staging.blocks.iter_mut().filter_map(|block| block.successors.as_mut());
        for successor in lists.flat_map(|list| &mut list.0) {
            successor.block = ids[&successor.block.0];
        }
        for operand in &mut self.staging.operands {
            if let Operand::Block(block) = operand {
                *block = ids[&block.0];
            }
        }
        Ok(())
    }

    /// A block without a list leads to the blocks that it names, and to the next unless its end is a barrier.
    fn infer_successors(&mut self) {
        let Staging { blocks, instructions, operands, .. } = &mut self.staging;
        let count = blocks.len() as u32;
        for staged in blocks.iter_mut().filter(|block| block.successors.is_none()) {
            let instructions = &instructions[staged.instructions.clone()];
            let branches = instructions.iter().filter(|staged| staged.instruction.opcode != Opcode::PHI);
            let named =
                branches.flat_map(|staged| &operands[staged.operands.clone()]).filter_map(Operand::block);
            let mut flags = instructions.iter().map(|staged| staged.instruction.opcode.flags());
            let last = flags.rfind(|flags| !flags.contains(OpcodeFlags::DEBUG));
            let next = staged.block.id.0 + 1;
            let falls_through =
                next < count && !last.is_some_and(|flags| flags.contains(OpcodeFlags::BARRIER));
            let mut successors = Successors::default();
            for successor in named.chain(falls_through.then_some(BlockId(next))).map(Successor::from) {
                if !successors.0.contains(&successor) {
                    successors.0.push(successor);
                }
            }
            staged.successors = Some(successors);
        }
    }
}
