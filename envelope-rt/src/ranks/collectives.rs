//! Sums and lists over all ranks. For a process alone, or in a broken call, each gives the rank's own part.

use super::group::{Group, Header, Ranks};
use crate::{Error, ErrorKind};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::Location;

/// A rank sends at most this many bytes at a time, which bounds the buffers and suits MPI's 32-bit counts.
const PIECE_BYTES: usize = 1 << 22;
/// Up to this many numbers go to every rank whole, which takes one exchange less than sharing out their sums.
const FEW_NUMBERS: usize = 256;

/// A hash that is the same in every process of one build.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Group {
    /// Each rank's bytes, after a meeting at which the headers gave their lengths.
    pub fn gather(&self, own: &[u8], headers: &[Header]) -> Vec<Vec<u8>> {
        let longest = headers.iter().map(|header| header.length).max().unwrap_or(0);
        let mut all =
            Vec::from_iter(headers.iter().map(|header| Vec::with_capacity(header.length)));
        for start in (0..longest).step_by(PIECE_BYTES) {
            let length = PIECE_BYTES.min(longest - start);
            let mut piece = own[start.min(own.len())..own.len().min(start + length)].to_vec();
            piece.resize(length, 0);
            let mut pieces = vec![0; length * all.len()];
            self.transport.all_gather(&piece, &mut pieces);
            for ((bytes, piece), header) in all.iter_mut().zip(pieces.chunks(length)).zip(headers) {
                bytes.extend(&piece[..header.length.saturating_sub(start).min(length)]);
            }
        }
        all
    }

    /// MPI's own reductions may add in any order, so each rank folds a share of the numbers itself.
    fn reduce(&self, numbers: &mut [f64], join: fn(f64, f64) -> f64) {
        let count = self.transport.place()[1];
        let fold = |parts: &[f64], length: usize| {
            let of_place = |place| parts[place..].iter().step_by(length).copied().reduce(join);
            Vec::from_iter((0..length).filter_map(of_place))
        };
        for piece in numbers.chunks_mut(PIECE_BYTES / size_of::<f64>()) {
            let length = piece.len();
            if length <= FEW_NUMBERS {
                let mut parts = vec![0.0; length * count];
                self.transport.all_gather(cast_slice(piece), cast_slice_mut(&mut parts));
                piece.copy_from_slice(&fold(&parts, length));
                continue;
            }
            let mut padded = piece.to_vec();
            padded.resize(length.next_multiple_of(count), 0.0);
            let mut parts = vec![0.0; padded.len()];
            self.transport.all_to_all(&padded, &mut parts);
            let share = fold(&parts, length.div_ceil(count));
            self.transport.all_gather(cast_slice(&share), cast_slice_mut(&mut padded));
            piece.copy_from_slice(&padded[..length]);
        }
    }
}

/// These are for this project's own crates, and must be called within [`Ranks::together`].
#[doc(hidden)]
impl Ranks {
    /// Each rank's items, in the order of the ranks.
    #[track_caller]
    pub fn gather<T: Pod>(&self, own: &[T]) -> Vec<Vec<T>> {
        let header =
            Header { tag: digest(Location::caller()), length: size_of_val(own), has_failed: false };
        let Some((group, headers)) =
            self.0.as_ref().and_then(|group| Some((group, group.meet(header)?)))
        else {
            return vec![own.to_vec()];
        };
        let typed = |bytes: Vec<u8>| {
            let mut items = vec![T::zeroed(); bytes.len() / size_of::<T>()];
            cast_slice_mut(&mut items).copy_from_slice(&bytes);
            items
        };
        group.gather(cast_slice(own), &headers).into_iter().map(typed).collect()
    }

    /// The texts of all ranks, in their order. None may hold a NUL.
    #[track_caller]
    pub fn gather_texts<'a>(&self, own: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let packed = String::from_iter(own.into_iter().flat_map(|text| [text, "\0"]));
        let all = self.gather(packed.as_bytes()).concat();
        String::from_utf8_lossy(&all).split_terminator('\0').map(str::to_owned).collect()
    }

    /// Replaces each number by that of the first rank joined with that of the second, and so on.
    #[track_caller]
    pub fn reduce(&self, numbers: &mut [f64], join: fn(f64, f64) -> f64) {
        self.reduce_for(0, numbers, join);
    }

    /// Also breaks the call unless the ranks have the same digest of what the numbers are about.
    #[track_caller]
    pub(crate) fn reduce_for(&self, subject: u64, numbers: &mut [f64], join: fn(f64, f64) -> f64) {
        let Some(group) = &self.0 else { return };
        let tag = digest((Location::caller(), subject, numbers.len()));
        if group.meet(Header { tag, length: 0, has_failed: false }).is_some() {
            group.reduce(numbers, join);
        }
    }

    #[track_caller]
    pub fn add_up(&self, numbers: &mut [f64]) {
        self.reduce(numbers, |sum, own| sum + own);
    }

    #[track_caller]
    pub fn sum(&self, mut own: f64) -> f64 {
        self.add_up(std::slice::from_mut(&mut own));
        own
    }

    #[track_caller]
    pub fn most(&self, mut own: f64) -> f64 {
        self.reduce(std::slice::from_mut(&mut own), f64::max);
        own
    }

    #[track_caller]
    pub fn total(&self, own: usize) -> usize {
        self.sum(own as f64) as usize
    }

    /// The least of the ranks' counts. Those that follow from timings must be agreed in this way.
    #[track_caller]
    pub fn fewest(&self, own: usize) -> usize {
        if self.is_alone() { own } else { -self.most(-(own as f64)) as usize }
    }

    #[track_caller]
    pub fn any(&self, own: bool) -> bool {
        self.total(own.into()) > 0
    }

    #[track_caller]
    pub fn all(&self, own: bool) -> bool {
        !self.any(!own)
    }

    /// Returns an error unless every rank has this digest of `what`.
    #[track_caller]
    pub fn require_same(&self, what: &str, digest: u64) -> Result<(), Error> {
        let all = self.gather(&[digest]);
        let Some(rank) = all.iter().position(|own| *own != all[0]) else { return self.check() };
        Err(Error::new(ErrorKind::Ranks, format!("ranks 0 and {rank} were given different {what}")))
    }
}
