//! Hamiltonian chains on the CPU, a tile at a time. `templates/tera/chains.cl.tera` does the same on a device.

use super::sharing::{PART_ROWS, parts};
use super::tile::Transform;
use super::variates::Streams;
use super::worker::Worker;
use crate::Error;
use crate::backend::chains::{
    CAUTION_RANGE, ChainSet, ChainTarget, DIVERGENCE, Events, Motion, Snapshot, call,
};
use crate::backend::results::Order;
use crate::backend::{Device, JobRequest};
use crate::simd::{Column, Isa, TILE_POINTS};
use crate::threads::{in_parallel, share_columns, try_in_parallel};
use nalgebra::DMatrix;
use std::sync::Arc;

/// With more rows than this, a tile also shares its rows among threads, since tiles are few.
const TALL_ROWS: usize = 4 * PART_ROWS;

/// Another device that evaluates the likelihood, if the CPU does not do that itself.
type OtherDevice = Option<Arc<dyn Device>>;

pub struct CpuChains {
    isa: Isa,
    evaluator: OtherDevice,
    target: Arc<ChainTarget>,
    count: usize,
    tiles: Vec<ChainTile>,
}

/// The states of up to a tile of chains.
struct ChainTile {
    first: usize,
    count: usize,
    points: Vec<Column>,
    kicks: Vec<Column>,
    values: Column,
}

/// Scratch space for one tile's paths. The worker holds the points, and then the kicks and the values.
struct Paths<'a> {
    evaluator: &'a OtherDevice,
    target: &'a ChainTarget,
    worker: Worker<'a>,
    momenta: Vec<Column>,
}

impl CpuChains {
    pub fn new(
        isa: Isa,
        evaluator: OtherDevice,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Self, Error> {
        let tile = |first: usize| {
            let count = TILE_POINTS.min(points.nrows() - first);
            let mut paths = Paths::new(isa, &evaluator, &target, count);
            for (own, column) in paths.worker.b.iter_mut().zip(points.column_iter()) {
                own.0[..count].copy_from_slice(&column.as_slice()[first..first + count]);
            }
            let values = paths.evaluate()?;
            let Worker { b: points, sums: mut kicks, .. } = paths.worker;
            kicks.pop();
            Ok(ChainTile { first, count, points, kicks, values })
        };
        let tiles = each_tile(&evaluator, (0..points.nrows()).step_by(TILE_POINTS), tile)?;
        target.monitor.check()?;
        Ok(CpuChains { isa, evaluator, target, count: points.nrows(), tiles })
    }
}

/// Tiles share the threads, unless they must take turns at another device.
fn each_tile<S: Send, T: Send>(
    evaluator: &OtherDevice,
    tiles: impl Iterator<Item = S>,
    work: impl Fn(S) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    if evaluator.is_some() { tiles.map(work).collect() } else { try_in_parallel(tiles, work) }
}

impl ChainSet for CpuChains {
    fn advance(
        &mut self,
        motion: Motion,
        first: u32,
        keeps: &[bool],
        columns: &mut [&mut [f64]],
    ) -> Result<Events, Error> {
        let CpuChains { isa, ref evaluator, ref target, count, ref mut tiles } = *self;
        let kept = keeps.iter().filter(|&&keeps| keeps).count();
        // A tile's pieces come column by column, and within a column, draw by draw.
        let mut shares = share_columns(
            columns.iter_mut().flat_map(|column| column.chunks_mut(count)),
            TILE_POINTS,
        );
        shares.resize_with(tiles.len(), Vec::new);
        let run = |(tile, mut pieces): (&mut ChainTile, Vec<&mut [f64]>)| {
            let mut paths = Paths::new(isa, evaluator, target, tile.count);
            let mut events = Events::default();
            let mut draw = 0;
            for (number, &keeps) in (first..).zip(keeps) {
                target.monitor.poll()?;
                events = events + paths.transition(tile, motion, number)?;
                if keeps {
                    let images = &mut paths.momenta;
                    let ChainTarget { centre, basis, .. } = &**target;
                    isa.run(Transform {
                        shift: centre.as_slice(),
                        matrix: basis,
                        is_upper: false,
                        points: &tile.points,
                        images,
                    });
                    for (piece, image) in pieces[draw..].iter_mut().step_by(kept).zip(&*images) {
                        piece.copy_from_slice(&image.0[..tile.count]);
                    }
                    draw += 1;
                }
            }
            target.monitor.check().map(|()| events)
        };
        let each = each_tile(evaluator, tiles.iter_mut().zip(shares), run)?;
        Ok(each.into_iter().fold(Events::default(), |a, b| a + b))
    }

    fn snapshot(&self, count: usize) -> Result<Snapshot, Error> {
        let tile = |chain: usize| &self.tiles[chain / TILE_POINTS];
        let width = self.target.centre.len();
        Ok(Snapshot {
            points: DMatrix::from_fn(count, width, |chain, k| {
                tile(chain).points[k].0[chain % TILE_POINTS]
            }),
            kicks: DMatrix::from_fn(count, width, |chain, k| {
                tile(chain).kicks[k].0[chain % TILE_POINTS]
            }),
            values: (0..count).map(|chain| tile(chain).values.0[chain % TILE_POINTS]).collect(),
        })
    }
}

/// Each lane's step, and the least and the most energy on its path so far. The most is NaN once `f` is not finite.
struct Courses {
    steps: Column,
    cosines: Column,
    sines: Column,
    lowest: Column,
    highest: Column,
}

impl Courses {
    fn is_lost(&self, lane: usize) -> bool {
        let range = self.highest.0[lane] - self.lowest.0[lane];
        range.is_nan() || range > DIVERGENCE
    }
}

impl<'a> Paths<'a> {
    fn new(isa: Isa, evaluator: &'a OtherDevice, target: &'a ChainTarget, count: usize) -> Self {
        let width = target.centre.len();
        let mut worker = Worker::new(isa, &target.model, width + 1).monitored_by(&target.monitor);
        worker.points = count;
        Paths { evaluator, target, worker, momenta: vec![Column::ZERO; width] }
    }

    /// Returns `f` at the worker's points, and leaves the kicks in its sums.
    fn evaluate(&mut self) -> Result<Column, Error> {
        let ChainTarget { model, prior_slopes, precisions, monitor, .. } = self.target;
        let worker = &mut self.worker;
        if let Some(device) = self.evaluator {
            let count = worker.points;
            let points =
                DMatrix::from_fn(count, model.coefficients, |chain, k| worker.b[k].0[chain]);
            // A path that has left the finite numbers is lost whatever its likelihood, since its prior is not finite.
            let points = points.map(|z| if z.is_finite() { z } else { 0.0 });
            let request = JobRequest::new(model, (&points).into(), Order::First)?;
            let mut columns =
                Vec::from_iter(worker.sums.iter_mut().map(|sums| &mut sums.0[..count]));
            device.clone().job(request)?.run(0, &mut columns, monitor)?;
        } else if model.active_rows() <= TALL_ROWS {
            worker.likelihood();
        } else {
            let of_part = |rows| {
                let mut own =
                    Worker::new(worker.isa, model, worker.sums.len()).monitored_by(monitor);
                own.points = worker.points;
                own.b.copy_from_slice(&worker.b);
                own.sum_rows(rows);
                own.sums
            };
            let parts = in_parallel(parts(0..model.active_rows()), of_part);
            worker.sums.fill(Column::ZERO);
            worker.sums[model.coefficients].0.fill(model.constants.constant());
            parts.iter().for_each(|part| {
                worker.sums.iter_mut().zip(part).for_each(|(sum, own)| sum.add(own))
            });
        }
        let mut values = worker.sums[model.coefficients];
        worker.isa.widely(
            #[inline(always)]
            || {
                let axes = prior_slopes.iter().zip(precisions);
                for ((kicks, points), (slope, precision)) in
                    worker.sums.iter_mut().zip(&worker.b).zip(axes)
                {
                    for lane in 0..TILE_POINTS {
                        let z = points.0[lane];
                        values.0[lane] += z * (slope + 0.5 * precision * z);
                        kicks.0[lane] += slope + (precision - 1.0) * z;
                    }
                }
            },
        );
        Ok(values)
    }

    /// Gives the momenta half a step's kick, and returns their kinetic energies.
    fn kick(&mut self, courses: &Courses) -> Column {
        let mut energies = Column::ZERO;
        self.worker.isa.widely(
            #[inline(always)]
            || {
                for (momenta, kicks) in self.momenta.iter_mut().zip(&self.worker.sums) {
                    for lane in 0..TILE_POINTS {
                        momenta.0[lane] -= 0.5 * courses.steps.0[lane] * kicks.0[lane];
                        energies.0[lane] += 0.5 * momenta.0[lane] * momenta.0[lane];
                    }
                }
            },
        );
        energies
    }

    fn rotate(&mut self, Courses { cosines, sines, .. }: &Courses) {
        self.worker.isa.widely(
            #[inline(always)]
            || {
                for (points, momenta) in self.worker.b.iter_mut().zip(&mut self.momenta) {
                    for lane in 0..TILE_POINTS {
                        let z = points.0[lane];
                        points.0[lane] = z * cosines.0[lane] + momenta.0[lane] * sines.0[lane];
                        momenta.0[lane] = momenta.0[lane] * cosines.0[lane] - z * sines.0[lane];
                    }
                }
            },
        );
    }

    fn transition(
        &mut self,
        tile: &mut ChainTile,
        motion: Motion,
        number: u32,
    ) -> Result<Events, Error> {
        let addresses = std::array::from_fn(|lane| (tile.first + lane) as u64);
        let streams =
            Streams { isa: self.worker.isa, seed: self.target.seed, pass: number, addresses };
        let [lengths, cautions] = streams.uniforms(call::PATH);
        let [uniforms, shrinkages] = streams.uniforms(call::ACCEPTANCE);
        streams.normals(call::MOMENTUM, &mut self.momenta);
        let is_cautious = |lane: usize| cautions.0[lane] < motion.caution;

        let mut start = tile.values;
        for momenta in &self.momenta {
            start
                .0
                .iter_mut()
                .zip(momenta.0)
                .for_each(|(energy, momentum)| *energy += 0.5 * momentum * momentum);
        }
        let zero = Column::ZERO;
        let mut courses =
            Courses { steps: zero, cosines: zero, sines: zero, lowest: start, highest: start };
        let [least, most] = motion.angles;
        for lane in 0..tile.count {
            let shrinkage =
                if is_cautious(lane) { (-CAUTION_RANGE * shrinkages.0[lane]).exp() } else { 1.0 };
            courses.steps.0[lane] =
                shrinkage * (least + (most - least) * lengths.0[lane]) / f64::from(motion.steps);
            (courses.sines.0[lane], courses.cosines.0[lane]) = courses.steps.0[lane].sin_cos();
        }
        let (values, end) = self.follow(tile, motion.steps, &mut courses)?;

        let mut events = Events::default();
        let mut accepted = [false; TILE_POINTS];
        for (lane, is_accepted) in accepted[..tile.count].iter_mut().enumerate() {
            let is_wall = courses.highest.0[lane].is_nan();
            let passes =
                !motion.is_corrected || uniforms.0[lane].ln() < start.0[lane] - end.0[lane];
            *is_accepted = passes && !courses.is_lost(lane);
            let usual = u64::from(!is_cautious(lane));
            events = events
                + Events {
                    usual,
                    accepted: usual * u64::from(*is_accepted),
                    walls: usual * u64::from(is_wall),
                    divergences: u64::from(courses.is_lost(lane) && !is_wall),
                };
        }
        let ends =
            self.worker.b.iter().chain(&self.worker.sums[..tile.kicks.len()]).chain([&values]);
        for (own, end) in
            tile.points.iter_mut().chain(&mut tile.kicks).chain([&mut tile.values]).zip(ends)
        {
            own.0 =
                std::array::from_fn(|lane| if accepted[lane] { end.0[lane] } else { own.0[lane] });
        }
        Ok(events)
    }

    /// Follows the paths from the tile's states, and returns `f` and the energy at their ends.
    fn follow(
        &mut self,
        tile: &ChainTile,
        steps: u32,
        courses: &mut Courses,
    ) -> Result<(Column, Column), Error> {
        self.worker.b.copy_from_slice(&tile.points);
        self.worker.sums[..tile.kicks.len()].copy_from_slice(&tile.kicks);
        let [mut values, mut energies] = [Column::ZERO; 2];
        for _ in 0..steps {
            self.kick(courses);
            self.rotate(courses);
            // A lost path waits at its start, where the likelihood's quick form holds.
            for lane in (0..tile.count).filter(|&lane| courses.is_lost(lane)) {
                self.worker
                    .b
                    .iter_mut()
                    .zip(&tile.points)
                    .for_each(|(own, start)| own.0[lane] = start.0[lane]);
            }
            values = self.evaluate()?;
            energies = self.kick(courses);
            energies.add(&values);
            for lane in 0..tile.count {
                let energy = energies.0[lane];
                if !courses.is_lost(lane) {
                    courses.lowest.0[lane] = courses.lowest.0[lane].min(energy);
                    courses.highest.0[lane] = if energy.is_finite() {
                        courses.highest.0[lane].max(energy)
                    } else {
                        f64::NAN
                    };
                }
            }
        }
        Ok((values, energies))
    }
}
