//! Takes a large buffer apart, so that it can be converted without being held twice.

/// About how many bytes a piece should have.
pub const LENGTH: usize = 1 << 20;

/// Returns the pieces that begin at these ascending positions. Each is freed when it is dropped.
pub fn split(mut bytes: Vec<u8>, starts: &[usize]) -> impl Iterator<Item = Vec<u8>> + use<> {
    // Only a buffer's end can be given back, so the last piece is cut first.
    let cut = |&start: &usize| {
        let piece = bytes.split_off(start);
        bytes.shrink_to_fit();
        piece
    };
    let backwards: Vec<_> = starts.iter().rev().map(cut).collect();
    backwards.into_iter().rev()
}
