//! Sums of lengths, for a collect.

use oxshmem_framework::{Element, Error, Operand, Operator, Reduction, Result};

#[allow(unsafe_code, reason = "a reduction is a function over pointers")]
pub const LENGTHS: Reduction = {
    unsafe extern "C" fn add(out: *mut u8, a: *const u8, b: *const u8, count: usize) {
        let (out, a, b) = (out.cast::<u64>(), a.cast::<u64>(), b.cast::<u64>());
        for index in 0..count {
            // SAFETY: the caller's ranges hold `count` elements.
            unsafe {
                let sum = a
                    .add(index)
                    .read_unaligned()
                    .wrapping_add(b.add(index).read_unaligned());
                out.add(index).write_unaligned(sum);
            }
        }
    }
    // SAFETY: it adds elements of this type.
    unsafe { Reduction::new(Element::U64, 8, Operator::SUM, add) }
};

/// The first `total` bytes of a collect's `dest`.
pub fn room_for(dest: Operand<'_>, total: usize) -> Result<Operand<'_>> {
    if total > dest.len() {
        let address = dest.as_ptr();
        return Err(Error::failed(format_args!(
            "address {address:p} is not symmetric: the members' {total} bytes from there run past the end of symmetric memory"
        )));
    }
    Ok(dest.part(0..total))
}
