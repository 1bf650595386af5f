//! A program as OpenCL C 2.0, which needs no header and no device library.

use std::fmt::{self, Display, Formatter};

use super::KERNEL;
use super::syntax::{
    Atomic, Expression, Function, Memory, Place, Program, Shape, Shuffle, Statement, Type, Variable,
};

const AXES: [char; 3] = ['x', 'y', 'z'];

impl Display for Program {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "// Seed {}: {:?} groups of {:?}.", self.seed, self.groups, self.group_size)?;
        out.write_str(include_str!("prelude.cl"))?;
        for (index, function) in self.functions.iter().enumerate() {
            let parameters: String =
                (0..function.parameters).map(|at| format!(", uint {}", Variable(at))).collect();
            writeln!(out)?;
            if function.result.is_some() {
                let linkage = if function.is_static { "static " } else { "" };
                write!(out, "{linkage}__attribute__((noinline)) uint callee{index}")?;
                writeln!(out, "(global const uint *in, uint *borrowed{parameters}) {{")?;
            } else {
                self.kernel_head(out, &parameters)?;
            }
            body(out, function)?;
        }
        Ok(())
    }
}

impl Program {
    fn kernel_head(&self, out: &mut Formatter, parameters: &str) -> fmt::Result {
        let [x, y, z] = self.group_size;
        let attributes = [
            self.requires_size.then(|| format!("reqd_work_group_size({x}, {y}, {z})")),
            self.vgpr_limit.map(|limit| format!("amdgpu_num_vgpr({limit})")),
            self.sgpr_limit.map(|limit| format!("amdgpu_num_sgpr({limit})")),
        ];
        attributes
            .iter()
            .flatten()
            .try_for_each(|attribute| writeln!(out, "__attribute__(({attribute}))"))?;
        writeln!(
            out,
            "kernel void {KERNEL}(global uint *out, global const uint *restrict in{parameters}) {{"
        )?;
        match self.lds_words {
            0 => Ok(()),
            words => writeln!(out, "  local uint lds[{words}] __attribute__((aligned(16)));"),
        }
    }
}

fn body(out: &mut Formatter, function: &Function) -> fmt::Result {
    if function.array > 0 {
        writeln!(out, "  uint array[{}] __attribute__((aligned(16)));", function.array)?;
    }
    for (index, kind) in function.variables.iter().enumerate().skip(function.parameters) {
        writeln!(out, "  {kind} {};", Variable(index))?;
    }
    block(out, &function.body, 1)?;
    function.result.iter().try_for_each(|result| writeln!(out, "  return {result};"))?;
    writeln!(out, "}}")
}

fn block(out: &mut Formatter, statements: &[Statement], depth: usize) -> fmt::Result {
    let indent = "  ".repeat(depth);
    for statement in statements {
        out.write_str(&indent)?;
        match statement {
            Statement::Assign(variable, value) => writeln!(out, "{variable} = {value};")?,
            Statement::Load(variables, place, shape) => match &variables[..] {
                [variable] => writeln!(out, "{variable} = {};", lvalue(place, *shape))?,
                _ => {
                    let parts: String = variables
                        .iter()
                        .enumerate()
                        .map(|(at, it)| format!(" {it} = loaded.s{at};"))
                        .collect();
                    writeln!(out, "{{ {shape} loaded = {};{parts} }}", lvalue(place, *shape))?;
                }
            },
            Statement::Store(place, shape, values) => {
                writeln!(out, "{} = ({shape})({});", lvalue(place, *shape), list(values))?;
            }
            Statement::Atomic(kind, place, value) => {
                let name = match kind {
                    Atomic::Add => "add",
                    Atomic::Xor => "xor",
                    Atomic::Max => "max",
                };
                writeln!(out, "__atomic_fetch_{name}({place}, {value}, __ATOMIC_RELAXED);")?;
            }
            Statement::Shuffle(result, shuffle, source) => {
                let dpp = |control| format!("update_dpp(0u, {source}, {control:#x}, 15, 15, true)");
                let call = match *shuffle {
                    Shuffle::Xor(mask) => format!("ds_bpermute((lane() ^ {mask}) * 4, {source})"),
                    Shuffle::Quad(lanes) => dpp(lanes),
                    Shuffle::RotateRight(by) => dpp(0x120 + by),
                };
                writeln!(out, "{result} += __builtin_amdgcn_{call};")?;
            }
            Statement::If(condition, then, otherwise) => {
                writeln!(out, "if ({condition}) {{")?;
                block(out, then, depth + 1)?;
                if !otherwise.is_empty() {
                    writeln!(out, "{indent}}} else {{")?;
                    block(out, otherwise, depth + 1)?;
                }
                writeln!(out, "{indent}}}")?;
            }
            Statement::Loop(counter, bound, body) => {
                writeln!(
                    out,
                    "_Pragma(\"nounroll\") for ({counter} = 0; {counter} < {bound}; {counter}++) {{"
                )?;
                block(out, body, depth + 1)?;
                writeln!(out, "{indent}}}")?;
            }
            Statement::BreakIf(condition) => writeln!(out, "if ({condition}) break;")?,
            Statement::Barrier => writeln!(out, "synchronise();")?,
            Statement::Call { result, callee, lent, arguments } => {
                writeln!(out, "{result} ^= callee{callee}(in, {lent}, {});", list(arguments))?;
            }
            Statement::Clobber { vgpr, sgpr } => writeln!(
                out,
                r#"__asm volatile("v_mov_b32 v{vgpr}, 0x7654321\ns_mov_b32 s{sgpr}, 0x1234567" ::: "v{vgpr}", "s{sgpr}");"#
            )?,
        }
    }
    Ok(())
}

fn list(values: &[Expression]) -> String {
    values.iter().map(Expression::to_string).collect::<Vec<_>>().join(", ")
}

fn lvalue(place: &Place, shape: Shape) -> String {
    let space = match place.memory {
        Memory::Input => "global const",
        Memory::Output => "global",
        Memory::Local => "local",
        Memory::Private => "private",
        Memory::Borrowed => "generic",
    };
    let part = if let Shape::Narrow { part, .. } = shape { part } else { 0 };
    format!("(({space} {shape} *)({place}))[{part}]")
}

impl Display for Place {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let name = match self.memory {
            Memory::Input => "in",
            Memory::Output => "out",
            Memory::Local => "lds",
            Memory::Private => "array",
            Memory::Borrowed => "borrowed",
        };
        write!(out, "{name} + {} + {}", self.index, self.offset)
    }
}

impl Display for Shape {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Words(1) => write!(out, "uint"),
            Self::Words(count) => write!(out, "uint{count}"),
            Self::Narrow { bits, is_signed, .. } => {
                write!(
                    out,
                    "{}{}",
                    if is_signed { 's' } else { 'u' },
                    if bits == 8 { "char" } else { "short" }
                )
            }
        }
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Bool => "bool",
            Self::Uint => "uint",
            Self::Ulong => "ulong",
            Self::Float => "float",
            Self::Double => "double",
        })
    }
}

impl Display for Variable {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "x{}", self.0)
    }
}

impl Display for Expression {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Constant(value) => write!(out, "{value}u"),
            Self::Variable(variable) => variable.fmt(out),
            Self::ItemId(axis) => write!(out, "__builtin_amdgcn_workitem_id_{}()", AXES[*axis]),
            Self::GroupId(axis) => write!(out, "__builtin_amdgcn_workgroup_id_{}()", AXES[*axis]),
            Self::GroupSize(axis) => write!(out, "(uint)__builtin_amdgcn_workgroup_size_{}()", AXES[*axis]),
            Self::Apply(operation, inputs) => {
                let mut pieces = operation.text.split('$');
                write!(out, "({})({}", operation.result, pieces.next().unwrap_or_default())?;
                for piece in pieces {
                    write!(out, "{}{}", inputs[usize::from(piece.as_bytes()[0] - b'0')], &piece[1..])?;
                }
                write!(out, ")")
            }
        }
    }
}
