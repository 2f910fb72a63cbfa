//! Shares candidates among threads.

use super::examination::examine;
use super::proposals::Proposals;
use super::screening::{SCREENED_AT_ONCE, Screening};
use crate::Error;
use crate::backend::cover::{CandidateTests, Cover, Fate, Finding};
use crate::backend::cpu::tile::Transform;
use crate::simd::{Column, Isa, TILE_POINTS};
use crate::threads::{in_parallel, share_columns};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// A thread takes this many candidates at a time, which is enough to pay for its scratch space.
const SHARE: usize = 4 * SCREENED_AT_ONCE;

pub struct CpuCover {
    pub isa: Isa,
    pub cover: Arc<Cover>,
}

impl CandidateTests for CpuCover {
    fn wave(&self) -> usize {
        TILE_POINTS * rayon::current_num_threads()
    }

    fn screen(&mut self, pass: u32, candidates: Range<u64>) -> Result<Vec<(u64, Fate)>, Error> {
        let share = |start: u64| {
            let end = candidates.end.min(start + SHARE as u64);
            let mut screening = Screening::new(Proposals::new(self.isa, &self.cover, pass));
            let mut survivors = Vec::new();
            for first in (start..end).step_by(SCREENED_AT_ONCE) {
                screening.run(first..end.min(first + SCREENED_AT_ONCE as u64), &mut survivors);
            }
            survivors
        };
        Ok(in_parallel(candidates.clone().step_by(SHARE), share).concat())
    }

    fn examine(&mut self, pass: u32, candidates: &[u64]) -> Result<Vec<Finding>, Error> {
        let scratch = || Proposals::new(self.isa, &self.cover, pass);
        let tiles = candidates.par_chunks(TILE_POINTS).map_init(scratch, examine);
        Ok(tiles.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn locate(
        &mut self,
        pass: u32,
        candidates: &[u64],
        columns: &mut [&mut [f64]],
    ) -> Result<(), Error> {
        let Cover { centre, basis, .. } = &*self.cover;
        let shares = share_columns(columns, SHARE).into_iter().zip(candidates.chunks(SHARE));
        in_parallel(shares, |(mut columns, candidates)| {
            let mut proposals = Proposals::new(self.isa, &self.cover, pass);
            let mut images = vec![Column::ZERO; centre.len()];
            for (first, tile) in (0..).step_by(TILE_POINTS).zip(candidates.chunks(TILE_POINTS)) {
                proposals.make(tile.iter().copied());
                self.isa.run(Transform {
                    shift: centre.as_slice(),
                    matrix: basis,
                    is_upper: false,
                    points: &proposals.points,
                    images: &mut images,
                });
                for (column, image) in columns.iter_mut().zip(&images) {
                    column[first..][..tile.len()].copy_from_slice(&image.0[..tile.len()]);
                }
            }
        });
        Ok(())
    }
}
