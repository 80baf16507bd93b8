//! Which calls UCC can do as the interface promises, and how each is put to it.
//!
//! Only what is the same on all members decides whether one is taken.

use bytemuck::{cast_slice, cast_slice_mut};
use oxshmem_framework::{
    Call, Element, GroupFacts, Operation, Operator, Reduction, Result, Span, SpanMut,
};

use crate::params::Choice;
use crate::sys::*;

/// A call in UCC's terms.
#[derive(Clone, Copy)]
pub struct Request {
    operation: ucc_coll_type_t,
    datatype: ucc_datatype_t,
    /// The bytes of an element.
    size: usize,
    operator: ucc_reduction_op_t,
}

/// UCC's type and operator, where they give what ours do.
fn translated(
    reduction: Reduction,
    needs_same_bits: bool,
) -> Option<(ucc_datatype_t, ucc_reduction_op_t)> {
    let operator = match reduction.operator() {
        Operator::AND => UCC_OP_BAND,
        Operator::OR => UCC_OP_BOR,
        Operator::XOR => UCC_OP_BXOR,
        Operator::MAX => UCC_OP_MAX,
        Operator::MIN => UCC_OP_MIN,
        Operator::SUM => UCC_OP_SUM,
        Operator::PROD => UCC_OP_PROD,
        _ => return None,
    };
    // UCC computes in C, where only unsigned numbers wrap around, and short ones become ints.
    let compares = matches!(operator, UCC_OP_MAX | UCC_OP_MIN);
    let datatype = match reduction.element() {
        _ if operator == UCC_OP_PROD && reduction.size() < 4 => return None,
        Element::I8 if compares => UCC_DT_INT8,
        Element::I16 if compares => UCC_DT_INT16,
        Element::I32 if compares => UCC_DT_INT32,
        Element::I64 if compares => UCC_DT_INT64,
        Element::I8 | Element::U8 => UCC_DT_UINT8,
        Element::I16 | Element::U16 => UCC_DT_UINT16,
        Element::I32 | Element::U32 => UCC_DT_UINT32,
        Element::I64 | Element::U64 => UCC_DT_UINT64,
        // UCC promises no order of operands, which decides how a sum is rounded and if a NaN wins.
        _ if needs_same_bits || !matches!(operator, UCC_OP_SUM | UCC_OP_PROD) => return None,
        Element::F32 => UCC_DT_FLOAT32,
        Element::F64 => UCC_DT_FLOAT64,
        _ => return None,
    };
    Some((datatype, operator))
}

/// Room that suits any element that is taken.
struct Aligned(Vec<u64>, usize);

impl Aligned {
    fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(8)], len)
    }

    fn copy_of(bytes: Span<'_>) -> Self {
        let mut copy = Self::new(bytes.len());
        copy.span_mut().copy_from(bytes);
        copy
    }

    fn span(&self) -> Span<'_> {
        cast_slice::<_, u8>(&self.0)[..self.1].into()
    }

    fn span_mut(&mut self) -> SpanMut<'_> {
        (&mut cast_slice_mut::<_, u8>(&mut self.0)[..self.1]).into()
    }
}

fn fill(dest: SpanMut<'_>, source: Span<'_>) {
    if dest.as_ptr().cast_const() != source.as_ptr() {
        dest.copy_from(source);
    }
}

impl Request {
    pub fn of(call: &Call<'_>, choice: Choice) -> Option<Self> {
        let is_packed = |shape: &oxshmem_framework::Strided| {
            [shape.dest_stride, shape.source_stride] == [shape.len as isize; 2]
        };
        let (bytes, len) = ((UCC_DT_UINT8, UCC_OP_SUM), call.dest.len());
        let (operation, (datatype, operator)) = match call.operation {
            _ if !call.is_on_host() => return None,
            Operation::ALLTOALLV => (UCC_COLL_TYPE_ALLTOALLV, bytes),
            // UCC 1.8's gather of unequal blocks needs a topology of GPUs.
            _ if !call.table.is_empty() || len == 0 => return None,
            Operation::BROADCAST => (UCC_COLL_TYPE_BCAST, bytes),
            Operation::GATHER => (UCC_COLL_TYPE_ALLGATHER, bytes),
            Operation::ALLTOALL if call.shape.is_some_and(is_packed) => {
                (UCC_COLL_TYPE_ALLTOALL, bytes)
            }
            Operation::REDUCE => (UCC_COLL_TYPE_ALLREDUCE, translated(call.reduction, true)?),
            Operation::REDUCE_SCATTER => (
                UCC_COLL_TYPE_REDUCE_SCATTER,
                translated(call.reduction, false)?,
            ),
            _ => return None,
        };
        let combines = matches!(
            operation,
            UCC_COLL_TYPE_ALLREDUCE | UCC_COLL_TYPE_REDUCE_SCATTER
        );
        let size = if combines { call.reduction.size() } else { 1 };
        let len = (operation != UCC_COLL_TYPE_ALLTOALLV).then_some(len);
        choice.has(operation, len).then_some(Self {
            operation,
            datatype,
            size,
            operator,
        })
    }

    fn info(self, bytes: Span<'_>) -> ucc_coll_buffer_info_t {
        ucc_coll_buffer_info_t {
            buffer: bytes.as_ptr().cast_mut().cast(),
            count: (bytes.len() / self.size) as u64,
            datatype: self.datatype,
            mem_type: UCC_MEMORY_TYPE_HOST,
        }
    }

    /// Does `call`. `run` gets arguments whose memory is valid until it returns.
    ///
    /// Members need not all work in place or be aligned alike, so neither shows in the flags.
    pub fn perform(
        self,
        call: &Call<'_>,
        facts: GroupFacts,
        run: impl FnOnce(ucc_coll_args_t) -> Result<()>,
    ) -> Result<()> {
        let (dest, source) = (call.dest.span_mut(), call.source.span());
        let mut args = ucc_coll_args_t {
            mask: UCC_COLL_ARGS_FIELD_FLAGS.into(),
            coll_type: self.operation,
            op: self.operator,
            root: call.root.into(),
            ..Default::default()
        };
        if self.operation == UCC_COLL_TYPE_ALLTOALLV {
            let list = |index: usize| {
                call.table[index * facts.size as usize..]
                    .as_ptr()
                    .cast_mut()
                    .cast()
            };
            let info = |bytes: Span<'_>, first| ucc_coll_buffer_info_v_t {
                buffer: bytes.as_ptr().cast_mut().cast(),
                displacements: list(first),
                counts: list(first + 1),
                datatype: self.datatype,
                mem_type: UCC_MEMORY_TYPE_HOST,
            };
            args.flags =
                (UCC_COLL_ARGS_FLAG_COUNT_64BIT | UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT).into();
            (args.src.info_v, args.dst.info_v) = (info(source, 0), info(dest.read_only(), 2));
            return run(args);
        }
        let is_aligned = |bytes: Span<'_>| bytes.as_ptr().addr().is_multiple_of(self.size);
        let is_root = self.operation == UCC_COLL_TYPE_BCAST && call.root == facts.rank;
        // A broadcast's one buffer may be written on the root too, and a reduce-scatter's `dest` may
        // lie in its source.
        let is_skipped = is_root && call.skips_root;
        let is_staged = is_skipped
            || self.operation == UCC_COLL_TYPE_REDUCE_SCATTER
            || !is_aligned(dest.read_only());
        let mut staged = is_staged.then(|| Aligned::new(dest.len()));
        let out = staged.as_mut().map_or(dest, Aligned::span_mut);
        let mut copy = None;
        (args.src.info, args.dst.info) = (self.info(out.read_only()), self.info(out.read_only()));
        match self.operation {
            UCC_COLL_TYPE_BCAST if is_root => fill(out, source),
            UCC_COLL_TYPE_BCAST => {}
            UCC_COLL_TYPE_ALLGATHER | UCC_COLL_TYPE_ALLREDUCE => {
                let is_gather = self.operation == UCC_COLL_TYPE_ALLGATHER;
                fill(
                    if is_gather {
                        out.part(call.block(facts.rank))
                    } else {
                        out
                    },
                    source,
                );
                args.flags = UCC_COLL_ARGS_FLAG_IN_PLACE.into();
            }
            _ if is_aligned(source) => args.src.info = self.info(source),
            _ => args.src.info = self.info(copy.insert(Aligned::copy_of(source)).span()),
        }
        if let Err(error) = run(args) {
            // An adapter may go on using them.
            std::mem::forget((staged, copy));
            return Err(error);
        }
        if !is_skipped {
            fill(dest, out.read_only());
        }
        Ok(())
    }
}
