//! Makes a tile of candidates from their numbers.

use crate::backend::cells::MOST_TRIALS;
use crate::backend::cover::{Cover, Region, call};
use crate::backend::cpu::tile::Transform;
use crate::backend::cpu::variates::Streams;
use crate::backend::random::Stream;
use crate::simd::{Column, Isa, Lanes, TILE_POINTS, Task};
use crate::threads::lock;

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
    /// One padded point, and its noise or the direction in which a half-space moves it.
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
        if cover.read_seed != cover.seed {
            self.read_choices = self.read_streams().uniforms(call::REGION)[1];
        }
        self.streams.normals(call::NOISE, &mut self.noise);
        isa.run(Transform {
            shift: &cover.regions[0].mean.as_slice()[..self.noise.len()],
            matrix: &cover.regions[0].root,
            is_upper: true,
            points: &self.noise,
            images: &mut self.points,
        });
        for lane in 0..count {
            self.regions[lane] = cover.pick(choices.0[lane]);
        }
        isa.run(Remake(self, count));
    }

    #[inline(always)]
    pub fn read_streams(&self) -> Streams {
        Streams { seed: self.cover.read_seed, ..self.streams }
    }

    /// Makes a candidate of a shell or of the tail, from the same noise.
    #[inline(always)]
    fn remake<R: Lanes>(&mut self, lane: usize) {
        let region = &self.cover.regions[self.regions[lane]];
        let width = self.noise.len();
        self.push.iter_mut().zip(&self.noise).for_each(|(slot, noise)| *slot = noise.0[lane]);
        let squares = dot::<R>(&self.push, &self.push);
        multiply::<R>(region.root.as_slice(), &self.push, &mut self.point, true);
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
            rise += self.enter_half_space::<R>(region, group_choice, row_choice, &mut stream);
        }
        self.bounds.0[lane] = region.floor + rise;
        for ((column, z), mean) in self.points.iter_mut().zip(&self.point).zip(&region.mean) {
            column.0[lane] = z + mean;
        }
    }

    /// Replaces the point's part along one row's direction by a draw from that row's half-space. Returns the
    /// change in the bound, or NaN for a point that only its group's widest half-space holds.
    #[inline(always)]
    fn enter_half_space<R: Lanes>(
        &mut self,
        region: &Region,
        group_choice: f64,
        row_choice: f64,
        stream: &mut Stream,
    ) -> f64 {
        let (group, row) = region.half_space(group_choice, row_choice);
        if row >= self.cover.model.all_records() {
            return f64::NAN;
        }
        let guest;
        let direction = match self.cover.own_direction(row) {
            Some(own) => own,
            None => {
                guest = lock(&self.cover.guests)[&row].clone();
                &guest
            }
        };
        multiply::<R>(region.covariance.as_slice(), direction, &mut self.push, false);
        let sd = dot::<R>(direction, &self.push).sqrt();
        let sign = if group % 2 == 0 { 1.0 } else { -1.0 };
        let old = dot::<R>(direction, &self.point) / sd;
        let new = sign * beyond(region.half_spaces[group][1], stream);
        let distance = (new - old) / sd;
        self.point.iter_mut().zip(&self.push).for_each(|(z, push)| *z += distance * push);
        let centre = dot::<R>(direction, region.mean.as_slice());
        if sign * (centre + sd * new) > region.inner {
            0.5 * (new * new - old * old)
        } else {
            f64::NAN
        }
    }
}

/// Makes again those of the first candidates that are not of the first region.
struct Remake<'a, 'b>(&'a mut Proposals<'b>, usize);

impl Task for Remake<'_, '_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let Remake(proposals, count) = self;
        for lane in 0..count {
            if proposals.regions[lane] > 0 {
                proposals.remake::<R>(lane);
            }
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

/// `image = matrix vector`, for a padded square matrix that is stored column by column.
#[inline(always)]
fn multiply<R: Lanes>(matrix: &[f64], vector: &[f64], image: &mut [f64], is_upper: bool) {
    let axes = image.len();
    for first in (0..axes).step_by(R::LANES) {
        let skipped = if is_upper { first / 2 * 2 } else { 0 };
        let mut sums = [R::splat(0.0); 2];
        let columns = matrix[skipped * axes..].chunks_exact(2 * axes);
        for (columns, factors) in columns.zip(vector[skipped..].as_chunks::<2>().0) {
            sums[0] = R::splat(factors[0]).mul_add(R::load(&columns[first..]), sums[0]);
            sums[1] = R::splat(factors[1]).mul_add(R::load(&columns[axes + first..]), sums[1]);
        }
        (sums[0] + sums[1]).store(&mut image[first..]);
    }
}

/// The product of two padded vectors.
#[inline(always)]
pub fn dot<R: Lanes>(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = R::splat(0.0);
    for (a, b) in a.chunks_exact(R::LANES).zip(b.chunks_exact(R::LANES)) {
        sum = R::load(a).mul_add(R::load(b), sum);
    }
    sum.total()
}
