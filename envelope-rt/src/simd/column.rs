//! The unit in which the CPU holds numbers: as many as the widest vector has lanes.

use super::lanes::{Lanes, MOST_LANES};

/// The points that are evaluated together.
pub const TILE_POINTS: usize = MOST_LANES;
/// The rows that are stored together.
pub const PANEL_ROWS: usize = MOST_LANES;

/// One number for each point of a tile, or for each row of a panel.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Column(pub [f64; MOST_LANES]);

impl Column {
    pub const ZERO: Column = Column([0.0; MOST_LANES]);

    #[inline(always)]
    pub fn get<V: Lanes>(&self, part: usize) -> V {
        V::load(&self.0[part * V::LANES..])
    }

    #[inline(always)]
    pub fn set<V: Lanes>(&mut self, part: usize, value: V) {
        value.store(&mut self.0[part * V::LANES..]);
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Column) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, term)| *sum += term);
    }
}

/// How many vectors cover this many lanes of a column.
#[inline(always)]
pub fn vectors<V: Lanes>(lanes: usize) -> usize {
    lanes.min(MOST_LANES).div_ceil(V::LANES)
}
