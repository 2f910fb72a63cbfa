//! The cells of an envelope. Each axis is cut into pieces, one for each tangent, and the cells are the
//! product of the pieces, with the first axis varying fastest.

use super::points::Grid;
use crate::Error;
use envelope_shards::truncated_log_mass;

#[derive(Clone, Copy)]
pub struct Piece {
    pub low: f64,
    pub high: f64,
    pub tangent: f64,
    /// The logarithm of its candidates per draw if the posterior is normal.
    pub log_ideal: f64,
}

pub struct Axis {
    pub prior_slope: f64,
    pub precision: f64,
    pub pieces: Vec<Piece>,
}

impl Axis {
    /// Its candidates per draw if the posterior is normal.
    pub fn ideal(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.log_ideal.exp()).sum()
    }
}

pub struct Partition {
    pub axes: Vec<Axis>,
    pub cells: u64,
}

impl Partition {
    /// The grid whose points are the cells' tangents.
    pub fn tangents(&self) -> Result<Grid, Error> {
        let tangents = |axis: &Axis| axis.pieces.iter().map(|piece| piece.tangent).collect();
        Grid::product(self.axes.iter().map(tangents).collect())
    }

    pub fn pieces_of(&self, mut cell: u64) -> impl Iterator<Item = (&Axis, &Piece)> {
        self.axes.iter().map(move |axis| {
            let count = axis.pieces.len() as u64;
            let piece = &axis.pieces[(cell % count) as usize];
            cell /= count;
            (axis, piece)
        })
    }

    /// The logarithm of a cell's weight under a plane. A plane is a constant and one slope per axis, and
    /// lies under the negative log-likelihood.
    pub fn log_weight(&self, cell: u64, plane: &[f64]) -> f64 {
        let masses = self.pieces_of(cell).zip(&plane[1..]).map(|((axis, piece), slope)| {
            truncated_log_mass(slope + axis.prior_slope, axis.precision, piece.low, piece.high)
        });
        masses.sum::<f64>() - plane[0]
    }

    pub fn log_ideal(&self, cell: u64) -> f64 {
        self.pieces_of(cell).map(|(_, piece)| piece.log_ideal).sum()
    }
}
