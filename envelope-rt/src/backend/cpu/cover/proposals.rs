//! Makes a tile of candidates from their numbers.

use crate::backend::cells::MOST_TRIALS;
use crate::backend::cover::{AXIS_GROUP, Cover, Region, call};
use crate::backend::cpu::tile::Transform;
use crate::backend::cpu::variates::Streams;
use crate::backend::random::Stream;
use crate::simd::{Column, Isa, TILE_POINTS};

pub struct Proposals<'a> {
    pub cover: &'a Cover,
    pub streams: Streams,
    pub points: Vec<Column>,
    /// Each candidate's index in the cover's regions.
    pub regions: [usize; TILE_POINTS],
    /// For a candidate outside the first region, the bound on `f`. It is NaN if the candidate has missed its
    /// half-space.
    pub bounds: Column,
    /// The uniform variates that decide how many rows are read.
    pub read_choices: Column,
    noise: Vec<Column>,
    /// One padded point, and the direction in which a half-space moves it.
    point: Vec<f64>,
    push: Vec<f64>,
}

impl<'a> Proposals<'a> {
    pub fn new(isa: Isa, cover: &'a Cover, pass: u32) -> Self {
        let columns = vec![Column::ZERO; cover.centre.len()];
        Proposals {
            cover,
            streams: Streams { isa, seed: cover.seed, pass, addresses: [0; _] },
            points: columns.clone(),
            regions: [0; _],
            bounds: Column::ZERO,
            read_choices: Column::ZERO,
            noise: columns,
            point: vec![0.0; cover.table.axes],
            push: vec![0.0; cover.table.axes],
        }
    }

    /// Makes these candidates, of which there are at most a tile.
    pub fn make(&mut self, candidates: impl Iterator<Item = u64>) {
        let cover = self.cover;
        let isa = self.streams.isa;
        let count =
            self.streams.addresses.iter_mut().zip(candidates).map(|(to, from)| *to = from).count();
        let choices;
        [choices, self.read_choices] = self.streams.uniforms(call::REGION);
        self.streams.normals(call::NOISE, &mut self.noise);
        isa.run(Transform {
            shift: cover.regions[0].mean.as_slice(),
            matrix: cover.regions[0].root.as_slice(),
            is_upper: true,
            points: &self.noise,
            images: &mut self.points,
        });
        for lane in 0..count {
            self.regions[lane] = cover.pick(choices.0[lane]);
            if self.regions[lane] > 0 {
                isa.widely(
                    #[inline(always)]
                    || self.remake(lane),
                );
            }
        }
    }

    /// Makes a candidate of a shell or of the tail, from the same noise.
    #[inline(always)]
    fn remake(&mut self, lane: usize) {
        let region = &self.cover.regions[self.regions[lane]];
        let width = self.noise.len();
        let mut squares = 0.0;
        self.point.fill(0.0);
        for (column, noise) in region.root.as_slice().chunks_exact(width).zip(&self.noise) {
            add_scaled(&mut self.point, noise.0[lane], column);
            squares += noise.0[lane] * noise.0[lane];
        }
        let Streams { seed, pass, addresses, .. } = &self.streams;
        let mut stream = Stream::at(*seed, *pass, addresses[lane], call::ACCEPTANCE);
        let group_choice = stream.uniforms()[1];
        let [row_choice, radius_choice] = stream.uniforms();
        let mut rise = 0.5 * squares;
        if region.rate > 0.0 {
            let radius = region.inner - radius_choice.ln() / region.rate;
            self.point.iter_mut().for_each(|z| *z *= radius / squares.sqrt());
            rise = region.rate * (radius - region.inner)
                + (width - 1) as f64 * (radius / region.inner).ln();
        } else if !region.half_spaces.is_empty() {
            rise += self.enter_half_space(region, group_choice, row_choice, &mut stream);
        }
        self.bounds.0[lane] = region.floor + rise;
        for ((column, z), mean) in self.points.iter_mut().zip(&self.point).zip(&region.mean) {
            column.0[lane] = z + mean;
        }
    }

    /// Replaces the point's part along one row's direction by a draw from that row's half-space. Returns the
    /// change in the bound, or NaN for a point that only its group's widest half-space holds.
    #[inline(always)]
    fn enter_half_space(
        &mut self,
        region: &Region,
        group_choice: f64,
        row_choice: f64,
        stream: &mut Stream,
    ) -> f64 {
        let Region { half_spaces, group_rows, .. } = region;
        let group = half_spaces.partition_point(|&[share, _]| share <= group_choice);
        let group = group.min(half_spaces.len() - 1);
        let row = group / 2 * group_rows + (row_choice * *group_rows as f64) as usize;
        if row >= self.cover.table.rows {
            return f64::NAN;
        }
        let direction = self.cover.table.record(row).0;
        self.push.fill(0.0);
        let columns = region.covariance.as_slice().chunks_exact(self.noise.len());
        for (column, &factor) in columns.zip(direction) {
            add_scaled(&mut self.push, factor, column);
        }
        let sd = dot(direction, &self.push).sqrt();
        let sign = if group % 2 == 0 { 1.0 } else { -1.0 };
        let old = dot(direction, &self.point) / sd;
        let new = sign * beyond(half_spaces[group][1], stream);
        add_scaled(&mut self.point, (new - old) / sd, &self.push);
        let centre: f64 = direction.iter().zip(&region.mean).map(|(a, b)| a * b).sum();
        if sign * (centre + sd * new) > region.inner {
            0.5 * (new * new - old * old)
        } else {
            f64::NAN
        }
    }
}

/// A standard normal variate above an edge that is not negative, by the rejection sampler of Robert (1995).
fn beyond(edge: f64, stream: &mut Stream) -> f64 {
    let rate = 0.5 * (edge + (edge * edge + 4.0).sqrt());
    let trial = |_| {
        let [u, v] = stream.uniforms();
        let x = edge - u.ln() / rate;
        (v < (-0.5 * (x - rate) * (x - rate)).exp()).then_some(x)
    };
    (0..MOST_TRIALS).find_map(trial).unwrap_or(f64::NAN)
}

#[inline(always)]
fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The product of two padded vectors.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; AXIS_GROUP];
    for (a, b) in a.as_chunks::<AXIS_GROUP>().0.iter().zip(b.as_chunks::<AXIS_GROUP>().0) {
        for lane in 0..AXIS_GROUP {
            sums[lane] += a[lane] * b[lane];
        }
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
