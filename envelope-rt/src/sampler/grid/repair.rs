//! Finds a better plane for a cell whose grid tangent slopes the wrong way, or is not finite.
//!
//! The best tangent is near the minimum of `f` less the logarithms of the distances to the cell's
//! finite edges. Any point's plane is a valid bound, so the search can stop anywhere.

use crate::Error;
use crate::backend::cells::{LARGEST_PLANE, Repair};
use crate::backend::partition::Partition;
use crate::mode::{LikelihoodTerms, Local, Standard};
use crate::threads::in_parallel;
use nalgebra::DVector;
use std::collections::HashMap;
use std::f64::consts::LN_2;
use std::sync::LazyLock;

const STEPS_PER_STAGE: usize = 60;
const STAGES: i32 = 8;
/// The squared error of the slopes, relative to the cell's own scale, at which to stop.
const CLOSE: f64 = 0.02;

/// Which cells are worth repairing, and the repairs that the pilot has already made.
pub struct Policy {
    /// The log weight above which a cell's candidates would cost more than its repair.
    pub limit: f64,
    /// The log weight of a cell that expects one candidate.
    negligible: f64,
    log_mass: f64,
    pub known: HashMap<u64, Repair>,
    /// A survey is given up if its repairs alone would take more than this, which is what another plan costs.
    pub rival_effort: f64,
}

impl Policy {
    /// For this many draws from a posterior of about this mass.
    pub fn new(cells: u64, draws: f64, log_mass: f64) -> Self {
        // Repairs run one point at a time on the host, so a large grid must gain more from each.
        let cost = (cells as f64 / 64.0).clamp(16.0, 4096.0);
        let negligible = log_mass - draws.ln();
        Policy {
            limit: negligible + cost.ln(),
            negligible,
            log_mass,
            known: HashMap::new(),
            rival_effort: f64::INFINITY,
        }
    }

    /// Whether a cell weighs over twice what it would for a normal posterior, or has no usable weight. A
    /// large weight alone is not enough, since the cell may just hold much of the posterior.
    pub fn is_bad(&self, partition: &Partition, cell: u64, log_weight: f64) -> bool {
        log_weight.is_nan() || log_weight > self.log_mass + partition.log_ideal(cell) + LN_2
    }

    /// Repairs cells that are given by their index in a table, their number and their log weight. Returns
    /// each improvement with that index.
    pub fn repair(
        &self,
        standard: &Standard,
        partition: &Partition,
        cells: &[(usize, u64, f64)],
    ) -> Result<Vec<(usize, Repair)>, Error> {
        let sharp = standard.scaling.fit.likelihood(&standard.rows)?;
        // This blur lowers a plane by about a quarter.
        let blur = LazyLock::new(|| {
            standard.view.spreads() * (0.5 / partition.axes.len().max(2) as f64).sqrt()
        });
        let repairer = |terms| Repairer { standard, partition, terms, negligible: self.negligible };
        let repair = |&(index, cell, log_weight): &(usize, u64, f64)| {
            let fresh = || {
                let plane: Vec<f64> =
                    [0.0].iter().chain(&standard.scaling.slopes).copied().collect();
                let mut best = Repair {
                    log_weight: partition.log_weight(cell, &plane).min(f64::INFINITY),
                    plane,
                };
                // A kink stalls Newton's method, but a blur fails where it reaches past a wall.
                let is_repaired = standard.scaling.fit.has_kinks && {
                    let blurred = repairer(LikelihoodTerms { blur: Some(&blur), ..sharp });
                    blurred.improve(cell, &mut best)
                        || !self.is_bad(partition, cell, best.log_weight)
                };
                if !is_repaired {
                    repairer(sharp).improve(cell, &mut best);
                }
                best
            };
            let best = self.known.get(&cell).cloned().unwrap_or_else(fresh);
            (log_weight.is_nan() || best.log_weight < log_weight).then_some((index, best))
        };
        let repairs = in_parallel(cells, repair).into_iter().flatten().collect();
        standard.rows.monitor.check().map(|()| repairs)
    }
}

struct Repairer<'a> {
    standard: &'a Standard,
    partition: &'a Partition,
    terms: LikelihoodTerms<'a>,
    negligible: f64,
}

impl Repairer<'_> {
    /// Searches for a better plane than `best`, and returns whether the search converged.
    fn improve(&self, cell: u64, best: &mut Repair) -> bool {
        let view = &self.standard.view;
        let slopes = &self.standard.scaling.slopes;
        let pieces = || self.partition.pieces_of(cell).map(|(_, piece)| piece);
        let sides = pieces().enumerate().flat_map(|(k, p)| [(k, 1.0, p.low), (k, -1.0, p.high)]);
        let mut walls =
            Walls { sides: sides.filter(|side| side.2.is_finite()).collect(), soft: 0.3 };

        let tangent = DVector::from_iterator(slopes.len(), pieces().map(|piece| piece.tangent));
        let centre = DVector::zeros(slopes.len());
        let value = |z| view.value(&self.terms, z) + walls.value(z);
        let mut z = match &self.standard.scaling.corner {
            Some(corner) => corner.clone(),
            None if value(&tangent) < value(&centre) => tangent,
            None => centre,
        };
        // The cell may hold no point of the domain. Its walls then harden until its weight vanishes.
        for stage in 0..STAGES {
            let before = best.log_weight;
            let barrier = self.terms.barrier * if stage == 0 { 1.0 } else { 0.1 };
            let has_converged = self.descend(
                cell,
                &LikelihoodTerms { barrier, ..self.terms },
                &walls,
                &mut z,
                best,
            );
            let is_inside = walls.distances(&z).all(|(.., distance)| distance >= walls.soft);
            let is_final = is_inside && (stage > 0 || self.terms.edges.is_empty());
            let is_stuck = !has_converged && best.log_weight > before - 0.1 && stage > 0;
            if is_final || is_stuck || best.log_weight < self.negligible {
                return has_converged;
            }
            walls.soft /= 8.0;
        }
        false
    }

    fn descend(
        &self,
        cell: u64,
        terms: &LikelihoodTerms,
        walls: &Walls,
        z: &mut DVector<f64>,
        best: &mut Repair,
    ) -> bool {
        let view = &self.standard.view;
        for _ in 0..STEPS_PER_STAGE {
            let Some(mut local) = view.local(terms, z) else { break };
            self.offer(cell, &local, z, best);
            let stiffness = walls.add_to(&mut local, z) + view.prior_precision.diagonal();
            let error = local.gradient.component_div(&stiffness).dot(&local.gradient);
            if error < CLOSE || best.log_weight < self.negligible {
                return true;
            }
            let Some(factor) = local.factor() else { break };
            let value = |step: &DVector<f64>| {
                let next = &*z + step;
                view.value(terms, &next) + walls.value(&next)
            };
            let Some(step) = local.step(&-factor.solve(&local.gradient), value) else { break };
            *z += step;
        }
        false
    }

    fn offer(&self, cell: u64, local: &Local, z: &DVector<f64>, best: &mut Repair) {
        let (slopes, floor) = &local.plane;
        let height = floor + self.standard.model.constants.constant();
        let plane: Vec<f64> = [height - slopes.dot(z)].iter().chain(slopes).copied().collect();
        let log_weight = self.partition.log_weight(cell, &plane);
        if log_weight < best.log_weight && height.abs() < LARGEST_PLANE {
            *best = Repair { log_weight, plane };
        }
    }
}

/// A barrier at each finite edge of a cell: `-ln(distance)`, continued as a parabola below `soft`.
struct Walls {
    /// The axis, the inward direction, and the position.
    sides: Vec<(usize, f64, f64)>,
    soft: f64,
}

impl Walls {
    fn distances(&self, z: &DVector<f64>) -> impl Iterator<Item = (usize, f64, f64)> {
        self.sides.iter().map(move |&(k, inwards, at)| (k, inwards, inwards * (z[k] - at)))
    }

    /// The value, slope and curvature.
    fn barrier(&self, distance: f64) -> (f64, f64, f64) {
        let joint = distance.max(self.soft);
        let depth = 1.0 - distance / joint;
        (-joint.ln() + depth + 0.5 * depth * depth, -(1.0 + depth) / joint, 1.0 / (joint * joint))
    }

    fn value(&self, z: &DVector<f64>) -> f64 {
        self.distances(z).map(|(.., distance)| self.barrier(distance).0).sum()
    }

    /// Adds the barriers to `local`, and returns the curvature that this added to each axis.
    fn add_to(&self, local: &mut Local, z: &DVector<f64>) -> DVector<f64> {
        let mut stiffness = DVector::zeros(z.len());
        for (k, inwards, distance) in self.distances(z) {
            let (value, slope, curvature) = self.barrier(distance);
            local.value += value;
            local.noise += 1e-15 * value.abs();
            local.gradient[k] += inwards * slope;
            local.hessian[(k, k)] += curvature;
            stiffness[k] += curvature;
        }
        stiffness
    }
}
