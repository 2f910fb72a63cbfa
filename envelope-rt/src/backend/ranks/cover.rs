//! Tests the candidates of a row-wise envelope against the rows of all ranks.
//!
//! Every rank makes each candidate from the same random numbers, and reads its own rows. Those reads are independent
//! Poisson processes, so together they are the process that one machine would run over all rows.

use crate::Error;
use crate::backend::cover::{CandidateTests, Cover, Fate, Finding};
use crate::threads::lock;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// The ranks meet after this many candidates, which bounds the memory for other ranks' directions.
const BATCH: usize = 1 << 15;
/// A candidate's fate is the last of these that any rank gives it.
const FATES: [Fate; 4] = [Fate::Accepted, Fate::Pending, Fate::Rejected, Fate::Refuting];

pub struct SplitTests {
    pub own: Box<dyn CandidateTests>,
    pub cover: Arc<Cover>,
}

impl SplitTests {
    /// Gives every rank the directions of the rows from whose half-spaces these candidates come.
    fn share_directions(&self, pass: u32, candidates: &[u64]) -> Result<(), Error> {
        let cover = &*self.cover;
        if cover.regions.iter().all(|region| region.half_spaces.is_empty()) {
            return Ok(());
        }
        let mut rows: Vec<usize> =
            candidates.par_iter().filter_map(|&own| cover.half_space_row(pass, own)).collect();
        rows.sort_unstable();
        rows.dedup();
        // The ranks hold the rows in order, so their directions arrive in the order of the list.
        let own = Vec::from_iter(rows.iter().filter_map(|&row| cover.own_direction(row))).concat();
        let all = cover.model.ranks().gather(&own).concat();
        *lock(&cover.guests) =
            rows.into_iter().zip(all.chunks(cover.table.axes).map(<[f64]>::to_vec)).collect();
        cover.model.ranks().check()
    }
}

impl CandidateTests for SplitTests {
    fn wave(&self) -> usize {
        self.own.wave()
    }

    fn screen(&mut self, pass: u32, candidates: Range<u64>) -> Result<Vec<(u64, Fate)>, Error> {
        let code = |fate: Fate| FATES.iter().take_while(|&&own| own != fate).count() as f64;
        let mut survivors = Vec::new();
        for first in candidates.clone().step_by(BATCH) {
            let batch = first..candidates.end.min(first + BATCH as u64);
            self.share_directions(pass, &Vec::from_iter(batch.clone()))?;
            let mut codes = vec![code(Fate::Rejected); (batch.end - first) as usize];
            for (candidate, fate) in self.own.screen(pass, batch.clone())? {
                codes[(candidate - first) as usize] = code(fate);
            }
            self.cover.model.ranks().reduce(&mut codes, f64::max);
            let fates = batch.zip(codes.into_iter().map(|code| FATES[code as usize]));
            survivors.extend(fates.filter(|&(_, fate)| fate != Fate::Rejected));
        }
        self.cover.model.ranks().check().map(|()| survivors)
    }

    fn examine(&mut self, pass: u32, candidates: &[u64]) -> Result<Vec<Finding>, Error> {
        let mut sums = Vec::new();
        for batch in candidates.chunks(BATCH) {
            self.share_directions(pass, batch)?;
            sums.extend(
                self.own.examine(pass, batch)?.into_iter().map(|own| [own.slack, own.holders]),
            );
        }
        self.cover.model.ranks().add_up(sums.as_flattened_mut());
        self.cover.model.ranks().check()?;
        Ok(sums.into_iter().map(|[slack, holders]| Finding { slack, holders }).collect())
    }

    fn locate(
        &mut self,
        pass: u32,
        candidates: &[u64],
        columns: &mut [&mut [f64]],
    ) -> Result<(), Error> {
        for (first, batch) in (0..).step_by(BATCH).zip(candidates.chunks(BATCH)) {
            self.share_directions(pass, batch)?;
            let mut pieces = Vec::from_iter(
                columns.iter_mut().map(|column| &mut column[first..][..batch.len()]),
            );
            self.own.locate(pass, batch, &mut pieces)?;
        }
        Ok(())
    }
}
