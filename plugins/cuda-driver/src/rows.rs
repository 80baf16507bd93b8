//! Cuts a copy into rectangles of several rows.

/// The offset, width and height of at most two rectangles, for `len` bytes at `address`. No row ends
/// inside an element of up to 8 bytes, which a waiting kernel might see torn. So a copy of one
/// element has one row.
pub fn cut(address: usize, len: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    let element = 1 << (address | len | 8).trailing_zeros();
    let odd = match len / element {
        1 => 1,
        count => count % 2 * 3,
    };
    let even = len - odd * element;
    let both = [(0, even / 2, 2), (even, element, odd)];
    both.into_iter()
        .filter(|(_, width, height)| width * height > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_cover_a_copy_once_and_split_no_element() {
        for (address, len) in (0..16).flat_map(|address| (1..200).map(move |len| (address, len))) {
            let fits = |size: &usize| address % size == 0 && len % size == 0;
            let element = [8, 4, 2, 1].into_iter().find(fits).unwrap();
            let mut covered = 0;
            for rows @ (offset, width, height) in cut(address, len) {
                assert_eq!((offset, width % element), (covered, 0));
                assert!(height > 1 || len == element, "{len} bytes: {rows:?}");
                covered += width * height;
            }
            assert_eq!(covered, len);
        }
    }
}
